import numpy as np
import pytest

from emc_agents import EarlyClassifier
from emc_gym import Cost


def with_a_rare_label(n_series, seed):
    """Two common labels with weak evidence, and one of 2% that is plain from step 4."""
    rng = np.random.default_rng(seed)
    Y = (rng.random((n_series, 3)) < (0.4, 0.5, 0.02)).astype(int)
    X = rng.normal(size=(n_series, 10, 3))
    X[:, :, :2] += 0.6 * Y[:, None, :2]
    X[:, 3:, 2] += 8 * Y[:, 2:]
    return X, Y


TRAIN = with_a_rare_label(1500, 0)
FRESH = with_a_rare_label(4000, 1)


def rates(classifier):
    X, Y = FRESH
    said = classifier.predict(X)
    return (said * Y).sum(0) / Y.sum(0), (said * (1 - Y)).sum(0) / (1 - Y).sum(0)


@pytest.fixture(scope="module")
def fitted():
    return EarlyClassifier().fit(*TRAIN)


@pytest.fixture(scope="module")
def loaded(fitted, tmp_path_factory):
    path = tmp_path_factory.mktemp("goals") / "model.emc"
    fitted.save(path)
    return EarlyClassifier.load(path)


def test_a_rare_label_is_caught_unless_the_prices_are_given(fitted):
    assert rates(fitted)[0][2] > 0.9
    assert fitted.cost_.miss[:2] == (1, 1)
    assert fitted.cost_.miss[2] * TRAIN[1][:, 2].mean() >= 0.2
    plain = fitted.retune(cost=Cost())
    assert plain.cost_ == Cost()
    assert rates(plain)[0][2] < 0.1


def test_a_near_universal_label_is_denied_where_it_is_absent():
    X, Y = with_a_rare_label(600, 2)
    classifier = EarlyClassifier().fit(X, 1 - Y[:, 2:])
    assert (classifier.predict(FRESH[0])[FRESH[1][:, 2] == 1] == 0).mean() > 0.9


def test_a_rare_class_is_found_and_equal_classes_keep_their_prices():
    X, Y = with_a_rare_label(600, 3)
    classifier = EarlyClassifier().fit(X, np.where(Y[:, 2], 2, Y[:, 0]))
    assert (classifier.predict(FRESH[0])[FRESH[1][:, 2] == 1] == 2).mean() > 0.75
    assert EarlyClassifier().fit(X[:40], np.arange(40) % 10).cost_ == Cost(loss="class")


def test_a_guarantee_does_not_spend_its_loss_on_the_rare_label():
    classifier = EarlyClassifier(max_accuracy_loss=0.1).fit(*with_a_rare_label(700, 4))
    assert rates(classifier)[0][2] > 0.75
    assert classifier.certificate_.exact
    assert classifier.retune(max_accuracy_loss=0.05).certificate_.exact


def test_one_long_series_changes_neither_the_budget_nor_the_delay():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=150)
    X = [rng.normal(size=(12 if i else 600, 1)) + y[i] for i in range(150)]
    classifier = EarlyClassifier(budget=0.2).fit(X, y)
    decisions = classifier.decide(X)
    share = decisions.steps.sum() / sum(map(len, X))
    assert decisions.earliness == pytest.approx(share)
    assert share == pytest.approx(0.2, abs=0.04)
    assert 2 < classifier.retune(cost=None).decide(X[1:]).steps.mean() < 8


def test_retuning_gives_what_a_fit_to_that_goal_gives(fitted, loaded):
    before = fitted.decide(FRESH[0]).steps
    expected = EarlyClassifier(budget=0.6).fit(*TRAIN).decide(FRESH[0])
    for classifier in (fitted, loaded):
        np.testing.assert_array_equal(classifier.retune(budget=0.6).decide(FRESH[0]).steps, expected.steps)
    assert fitted.budget is None
    np.testing.assert_array_equal(fitted.decide(FRESH[0]).steps, before)


def test_recall_and_false_alarms_are_met_for_each_label(loaded, tmp_path):
    keen = loaded.retune(recall=[0.9, 0.6, 0.9])
    np.testing.assert_allclose(rates(keen)[0][:2], [0.9, 0.6], atol=0.06)
    keen.save(tmp_path / "keen.emc")
    wary = EarlyClassifier.load(tmp_path / "keen.emc").retune(false_alarm_rate=0.05)
    assert wary.recall is None
    np.testing.assert_allclose(rates(wary)[1][:2], 0.05, atol=0.03)


def test_a_guarantee_from_out_of_fold_probabilities_says_so(loaded):
    X, Y = FRESH
    certified = loaded.retune(max_accuracy_loss=0.03, confidence=0.99)
    assert not certified.certificate_.exact
    at_end = loaded.retune(budget=1.0).predict(X)
    assert ((at_end == Y) & (certified.predict(X) != Y)).mean() < 0.03
    assert loaded.retune((X[:600], Y[:600]), max_accuracy_loss=0.03).certificate_.exact


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ({}, "retune takes a goal"),
        ({"lead": 3}, "retune takes a goal"),
        ({"recall": 0.8, "budget": 0.5}, "give one of them"),
        ({"recall": 80}, "from 0 to 1"),
        ({"false_alarm_rate": [0.1, 0.1]}, "one for each label"),
        ({"budget": 0.01}, "budget must lie between"),
        ({"recall": 0.8, "cost": Cost(loss="subset")}, "each label alone"),
    ],
)
def test_a_goal_that_makes_no_sense_is_refused(loaded, goal, message):
    with pytest.raises(ValueError, match=message):
        loaded.retune(**goal)
