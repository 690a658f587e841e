import pickle

import numpy as np
import pytest

from emc_agents import EarlyClassifier
from emc_gym import Series


def test_streams_are_independent_and_agree_with_the_batch(default, ragged):
    batch, streams = default.decide(ragged), [default.stream() for _ in range(10)]
    for t in range(7):
        for i, stream in enumerate(streams):
            if t < ragged.lengths[i]:
                now = stream.update(ragged.series(i)[t])
                np.testing.assert_array_equal(now.halted, (batch.steps[i] <= t + 1) & (~batch.forced[i] | (t == 6)))
                assert (now.labels[~now.halted] == -1).all()
    for i, stream in enumerate(streams):
        last = stream.finish()
        assert stream.done is True
        for name in ("labels", "proba", "steps", "forced"):
            np.testing.assert_array_equal(getattr(last, name), getattr(batch, name)[i])


def test_ongoing_series_leave_their_open_labels_undecided(default, ragged):
    ended, ongoing = default.decide(ragged), default.decide(ragged, ongoing=True)
    expected = ~ended.forced | (ragged.lengths == 7)[:, None]
    assert 0 < expected.mean() < 1
    np.testing.assert_array_equal(ongoing.halted, expected)
    np.testing.assert_array_equal(ongoing.steps, ended.steps * expected)


def test_the_horizon_halts_everything_and_memory_stays_constant(ragged):
    stream = EarlyClassifier("threshold", model="forest", budget=1).fit(ragged).stream()
    sizes = []
    for t in range(1, 12):
        now = stream.update([0.1 * t, np.nan, 1, 2])
        assert stream.done == now.halted.all() == now.halted.any() == (t >= 7)
        sizes.append(len(pickle.dumps(stream)))
    assert now.steps.tolist() == [7] * 3
    assert now.forced.all()
    assert max(sizes) - min(sizes) < 100


def test_a_refused_reading_changes_nothing(default, ragged):
    stream, x = default.stream(3), ragged.series(0)[0]
    for reading, rows, message in (
        ([x[:3]], [0], r"shape \(1, 4\)"),
        ([x + np.inf], [0], "infinite"),
        ([x, x], [1, 1], "each row once"),
        ([x], [3], "rows from 0 to 2"),
    ):
        with pytest.raises(ValueError, match=message):
            stream.update(reading, rows)
    with pytest.raises(ValueError, match="no reading"):
        stream.finish()
    np.testing.assert_array_equal(stream.update([x, x, x]).proba[0], default.stream().update(x).proba)


@pytest.mark.parametrize("name", ["auto", "teaser", "elects"])
def test_a_stream_goes_on_from_its_saved_state(name, default, ragged, tmp_path):
    clf = default if name == "auto" else EarlyClassifier(name, model="lstm", budget=0.5).fit(ragged)
    data = ragged.subset(ragged.lengths >= 5)
    first, second = clf.stream(len(data)), clf.stream(len(data))
    for t in range(2):
        first.update(data.X[:, t])
    np.savez(tmp_path / "state.npz", **first.state())
    with np.load(tmp_path / "state.npz") as state:
        second.restore(state)
        with pytest.raises(ValueError, match="another model or number of series"):
            clf.stream(2).restore(state)
    for t in range(2, 5):
        second.update(data.X[:, t])
    expected = clf.decide(Series(data.X[:, :5], lengths=[5] * len(data)))
    np.testing.assert_array_equal(second.finish().steps, expected.steps)
    np.testing.assert_allclose(second.finish().proba, expected.proba, atol=1e-6)
