import numpy as np
import pytest

from emc_agents import EarlyClassifier
from emc_gym import Cost, Dataset, Series

LEAD = 5


def wearing(n_series, seed, longest=40, strength=1.0):
    """Each of two variables climbs over the 8 steps before its label's event, and jumps after it."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(longest // 2, longest + 1, n_series)
    Y = rng.random((n_series, 2)) < (0.4, 0.15)
    onsets = np.where(Y, rng.integers(10, lengths[:, None] + 3, Y.shape), np.nan)
    X = []
    for length, onset in zip(lengths, onsets, strict=True):
        ahead = np.nan_to_num(onset - np.arange(1, length + 1)[:, None], nan=np.inf)
        X.append(rng.normal(size=ahead.shape) + strength * np.clip(8 - ahead, 0, 8) / 2 + 20 * (ahead < 0))
    return Dataset(X, Y, onsets=onsets, lengths=lengths)


def rates(classifier, data):
    decisions = classifier.decide(data)
    caught = (decisions.labels == 1) & (decisions.steps <= data.onsets)
    return caught.sum(0) / data.Y.sum(0), (decisions.labels * (1 - data.Y)).sum(0) / (1 - data.Y).sum(0)


@pytest.fixture(scope="module")
def train():
    return wearing(400, 0)


@pytest.fixture(scope="module")
def fresh():
    return wearing(600, 1)


@pytest.fixture(scope="module")
def fitted(train):
    return EarlyClassifier(lead=LEAD).fit(train)


def test_the_default_warns_shortly_before_the_event(fitted, fresh):
    caught, false_alarms = rates(fitted, fresh)
    assert (caught > 0.85).all()
    assert (false_alarms < 0.1).all()
    decisions = fitted.decide(fresh)
    assert LEAD - 3 <= np.nanmedian(fresh.onsets - decisions.steps) <= LEAD + 1
    assert (fitted.lead_, fitted.agent_.model_.step_limit) == (LEAD, None)


def test_the_probability_is_that_of_the_event_within_the_lead(fitted, fresh):
    proba = fitted.agent_.model_.paths(fresh).proba
    ahead = np.concatenate([o - np.arange(1, n + 1)[:, None] for o, n in zip(fresh.onsets, fresh.lengths, strict=True)])
    for low, high in ((0, 0.1), (0.3, 0.7), (0.9, 1)):
        chosen = (proba > low) & (proba <= high) & ~(ahead < 0)
        assert proba[chosen].mean() == pytest.approx((ahead[chosen] <= LEAD).mean(), abs=0.08)


def test_readings_after_the_onset_teach_nothing():
    data = wearing(60, 2).subset(labels=[0])
    others = [data.series(i).copy() for i in range(len(data))]
    for readings, onset in zip(others, np.nan_to_num(data.onsets[:, 0], nan=99).astype(int), strict=True):
        readings[onset:] = -1000
    changed = Dataset(others, data.Y, onsets=data.onsets, lengths=data.lengths)
    first, second = (EarlyClassifier(lead=LEAD).fit(each).agent_.model_.paths(data).proba for each in (data, changed))
    np.testing.assert_array_equal(first, second)


def test_no_is_said_only_at_the_end_however_long_the_series(fitted):
    long = wearing(60, 3, longest=200)
    decisions = fitted.decide(long)
    quiet = decisions.labels == 0
    np.testing.assert_array_equal(decisions.forced, quiet)
    assert (decisions.steps == long.lengths[:, None])[quiet].all()
    late = long.onsets > fitted.horizon_ + 20
    assert (long.onsets - decisions.steps < 10)[late & (decisions.steps <= long.onsets)].mean() > 0.6
    np.testing.assert_array_equal(fitted.decide(long, ongoing=True).labels, np.where(quiet, -1, 1))


def test_a_stream_and_a_loaded_classifier_decide_the_same(fitted, tmp_path):
    long = wearing(8, 4, longest=120)
    expected = fitted.decide(long)
    fitted.save(tmp_path / "alarms.emc")
    stream = EarlyClassifier.load(tmp_path / "alarms.emc").stream()
    for i in range(len(long)):
        stream.restart()
        for x in long.series(i):
            assert 0 not in stream.update(x).labels
        decisions = stream.finish()
        np.testing.assert_array_equal(decisions.labels, expected.labels[i])
        np.testing.assert_array_equal(decisions.steps, expected.steps[i])


def test_each_label_meets_its_own_rate(fitted, fresh):
    _, false_alarms = rates(fitted.retune(false_alarm_rate=[0.01, 0.0]), fresh)
    assert (false_alarms < 0.04).all()
    weak = EarlyClassifier(lead=LEAD, false_alarm_rate=[0.1, 0.3]).fit(wearing(800, 5, strength=0.3))
    fresh = wearing(1500, 6, strength=0.3)
    np.testing.assert_allclose(rates(weak, fresh)[1], [0.1, 0.3], atol=0.06)
    np.testing.assert_allclose(rates(weak.retune(recall=[0.9, 0.5]), fresh)[0], [0.9, 0.5], atol=0.1)
    assert weak.retune(budget=0.4).decide(fresh).earliness == pytest.approx(0.4, abs=0.05)


def test_series_that_all_fail_are_not_warned_at_once(public_data):
    rows = np.loadtxt(public_data / "raw" / "cmapss_train_FD001.txt.gz")
    engines = [rows[rows[:, 0] == engine, 2:] for engine in range(1, 101)]
    data = Dataset(engines, np.ones(100), onsets=[len(engine) for engine in engines])
    train, test = data.divide([0.7])
    classifier = EarlyClassifier(lead=30).fit(train)
    decisions = classifier.decide(test)
    assert decisions.labels.all()
    assert (test.onsets - decisions.steps < 50).mean() >= 0.9
    with pytest.raises(ValueError, match="series without the label"):
        classifier.retune(false_alarm_rate=0.1)


def test_the_lead_is_by_default_a_quarter_of_the_median_onset():
    data = Dataset(
        np.random.default_rng(0).normal(size=(6, 30, 1)), [1, 1, 1, 0, 0, 0], onsets=[9, 20, 33] + [None] * 3
    )
    classifier = EarlyClassifier().fit(data)
    assert classifier.lead_ == 5
    assert classifier.decide(Series(np.zeros((1, 50, 1)))).halted.all()
    assert len(classifier.plot(data).axes) == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "lstm"}, "LSTM cannot learn from onsets"),
        ({"model": "forest"}, "Forest cannot learn from onsets"),
        ({"agent": "rhc"}, "RHC cannot learn from onsets"),
        ({"agent": "mori"}, "Mori cannot learn from onsets"),
        ({"max_accuracy_loss": 0.1}, "give recall or false_alarm_rate"),
        ({"cost": Cost(loss="subset")}, "an alarm of its own"),
        ({"horizon": 10}, "leave horizon out"),
        ({"lead": 0}, "lead must be a whole number"),
    ],
)
def test_what_cannot_apply_to_onsets_is_refused(train, settings, message):
    with pytest.raises(ValueError, match=message):
        EarlyClassifier(**settings).fit(train)


def test_onsets_are_needed_wherever_alarms_are_judged(fitted, train):
    with pytest.raises(ValueError, match="have no onsets"):
        EarlyClassifier(lead=3).fit(train.with_onsets(None))
    with pytest.raises(ValueError, match="need onsets"):
        fitted.score(train.with_onsets(None))
    with pytest.raises(ValueError, match="both the training and the validation"):
        EarlyClassifier().fit(train, validation=wearing(9, 7).with_onsets(None))
