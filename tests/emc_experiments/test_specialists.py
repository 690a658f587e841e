"""The specialists suite: its peers against brute force, and its tables on tiny files."""

import json
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from emc_experiments.cli import main
from emc_experiments.suites import specialists
from emc_experiments.suites.specialists import boosting, budgeted, rocket, sources
from emc_experiments.suites.specialists.generated import generate
from emc_experiments.suites.specialists.prefix_features import features_at
from emc_experiments.suites.specialists.ridge import LeaveOneOutRidge
from emc_experiments.suites.timing import time_together
from emc_gym import Dataset

needs_aeon = pytest.mark.skipif(not find_spec("aeon"), reason="needs the extra `baselines`")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty data folder."""
    folder = tmp_path / "data"
    (folder / "ucr").mkdir(parents=True)
    monkeypatch.setenv("EMC_GYM_DATA", str(folder))
    return folder


def plain_series(n_series=60):
    """Each of two labels stands out in its own variable from the first step."""
    rng = np.random.default_rng(0)
    Y = rng.integers(0, 2, (n_series, 2))
    return (rng.normal(size=(n_series, 10, 2)) + 8 * Y[:, None]).astype(np.float32), Y


def write_labelled(file):
    X, Y = plain_series()
    np.savez(file, X=X, Y=Y, groups=np.arange(len(X)) // 2)


def once(*calls, **_):
    return time_together(*calls, rounds=0, seconds=0)


def summary_by_hand(readings):
    seen = readings[~np.isnan(readings)]
    if len(seen) == 0:
        return [np.nan] * 8 + [0]
    latest = average = seen[0]
    for value in readings[np.isfinite(readings).argmax() :]:
        latest = latest if np.isnan(value) else value
        average = 0.75 * average + 0.25 * latest
    trends = [latest - seen[0], average, latest - average]
    return [seen.mean(), seen.std(), seen.min(), seen.max(), latest, *trends, len(seen)]


def test_prefix_features_are_those_of_each_prefix():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8, 7, 3)).astype(np.float32)
    X[rng.random(X.shape) < 0.4] = np.nan
    series = rng.integers(1, 8, 30)
    steps = rng.integers(1, 8, 30)
    expected = [
        [*np.transpose([summary_by_hand(variable) for variable in X[i, :step].T]).ravel(), step - 1]
        for i, step in zip(series, steps, strict=True)
    ]
    np.testing.assert_allclose(features_at(X, series, steps, with_counts=True), expected, atol=1e-5)
    without_counts = np.delete(expected, [-4, -3, -2], axis=1)
    np.testing.assert_allclose(features_at(X, series, steps, with_counts=False), without_counts, atol=1e-5)


def test_the_threshold_is_the_nearest_to_the_budget():
    paths = np.random.default_rng(0).random((10, 6, 2))

    def steps_by_hand(threshold):
        def halt(path):
            return next((t for t, proba in enumerate(path, 1) if max(proba, 1 - proba) >= threshold), len(path))

        return np.array([[halt(path) for path in series.T] for series in paths])

    expected = min(boosting.THRESHOLDS, key=lambda threshold: abs(steps_by_hand(threshold).mean() / 6 - 0.47))
    assert boosting.threshold_nearest(0.47, paths) == expected
    decisions = boosting.halt_at(expected, paths)
    np.testing.assert_array_equal(decisions.steps, steps_by_hand(expected))
    locked = paths[np.arange(10)[:, None], decisions.steps - 1, np.arange(2)]
    np.testing.assert_array_equal(decisions.labels, locked > 0.5)


def test_the_boosting_peer_learns_and_gives_the_same_live():
    train, val, test = Dataset(*plain_series(100)).split()
    peer = boosting.BoostingPeer(budget=0.2).fit(train, val)
    assert (peer.decide(test.X).labels == test.Y).mean() > 0.9
    live = np.vstack([peer.play(test.X[0, :3]), peer.play(test.X[1, :7])])
    np.testing.assert_allclose(peer.proba_until(test.X[:2], np.array([3, 7])), live)


def test_the_ridge_matches_refitting_without_each_series():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(12, 30))
    Y = rng.integers(0, 2, (12, 2))
    ridge = LeaveOneOutRidge(penalties=[0.3]).fit(features, Y)
    scaled = (features - ridge.mean_) / ridge.spread_
    design = np.column_stack([scaled / np.sqrt(30), np.ones(12)])

    def weights(kept):
        return np.linalg.solve(design[kept].T @ design[kept] + 0.3 * np.eye(31), design[kept].T @ (2 * Y[kept] - 1))

    np.testing.assert_allclose(ridge.held_out_, [design[i] @ weights(np.arange(12) != i) for i in range(12)])
    np.testing.assert_allclose(ridge.scores(features), design @ weights(slice(None)))


def test_the_line_is_the_cheapest():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 3, 30)
    shares = np.array([0.25, 0.5, 0.75, 1])
    odds = np.exp(rng.normal(size=(30, 4, 3)) + 3 * shares[:, None] * np.eye(3)[truth][:, None])
    paths = odds / odds.sum(axis=2, keepdims=True)

    def cost_by_hand(line):
        total = 0
        for path, right in zip(paths, truth, strict=True):
            stage = next((k for k in range(4) if path[k].max() >= line.start - line.fall * shares[k]), 3)
            total += (path[stage].argmax() != right) + 0.5 * shares[stage]
        return total

    costs = [cost_by_hand(line) for line in rocket.LINES]
    assert cost_by_hand(rocket.cheapest_line(paths, truth, shares, delay=0.5)) == min(costs) < costs[0]


def test_each_generated_label_shows_in_its_variable():
    X, Y = generate(400, 64, 4)
    rhythm = np.abs(np.fft.rfft(X[:, :, 1]))[:, 8]
    signs = [X[:, :, 0].mean(axis=1), rhythm, X[:, 32:, 2].max(axis=1), X[:, :, 3].std(axis=1)]
    assert all(np.corrcoef(sign, label)[0, 1] > 0.7 for sign, label in zip(signs, Y.T, strict=True))


def test_a_run_keeps_each_sides_numbers_and_resumes(folder, tmp_path, monkeypatch, tables_in):
    write_labelled(folder / "har.npz")
    report = specialists.run(range(1), 1, tmp_path, parts=["budgeted"])
    (table,) = tables_in(report)
    assert table["Data"].tolist() == ["har", "har, ungrouped"]
    assert "`bpi2012.npz`, `aras.npz`, `icu.npz`, `extrasensory.npz`" in report
    assert (tmp_path / "budgeted.md").read_text(encoding="utf-8") == report + "\n"
    for side, column in (("ours", "Ours"), ("peer", "LightGBM")):
        numbers = json.loads((tmp_path / side / "budgeted" / "har-0.json").read_text())
        assert numbers["hamming_loss"] < 0.2
        assert table.at[0, column] == f"{numbers['hamming_loss']:.4f} at {numbers['earliness']:.3f}"

    (tmp_path / "ours" / "budgeted" / "har-0.json").unlink()
    monkeypatch.setattr(budgeted, "_ours", lambda cell: {"hamming_loss": 0.5, "earliness": 0.25, "seconds": 1})
    monkeypatch.setattr(budgeted, "_peer", lambda cell: pytest.fail("The peer was fitted again."))
    (resumed,) = tables_in(specialists.run(range(1), 1, tmp_path, parts=["budgeted"]))
    assert resumed["Ours"].tolist() == ["0.5000 at 0.250", table.at[1, "Ours"]]
    assert resumed["LightGBM"].equals(table["LightGBM"])


def test_without_aeon_only_lightgbm_is_timed(folder, tmp_path, monkeypatch, tables_in):
    write_labelled(folder / "icu.npz")
    (folder / "ucr" / "Unread.npz").touch()
    monkeypatch.setattr(sources, "find_spec", lambda name: None)
    report = specialists.run(range(1), 1, tmp_path, parts=["archive", "speed"], speed_series=20, timer=once)
    deciding, fitting = tables_in(report)
    assert deciding["What"].tolist() == ["icu, `decide`", "icu, one live step"]
    assert fitting.iloc[:, 0].tolist() == ["icu"]
    assert report.count('pip install ".[baselines]"') == 2


@needs_aeon
@pytest.mark.filterwarnings("ignore")
def test_the_comparisons_with_minirocket(folder, tmp_path, tables_in):
    write_labelled(folder / "ptbxl.npz")
    X, Y = plain_series()
    y = np.array(["a", "b"])[Y[:, 0]]
    X[:, ::2, 0] = 0  # MiniRocket sees shapes, not levels.
    np.savez(folder / "ucr" / "Plain.npz", X_train=X[:30], y_train=y[:30], X_test=X[30:], y_test=y[30:])
    parts = ["archive", "waveforms", "speed"]
    report = specialists.run(range(1), 1, tmp_path, parts=parts, speed_series=20, timer=once)
    costs, aucs, deciding, _ = tables_in(report)
    assert costs["Data"].tolist() == ["Plain", "Mean"]
    ours, peer = costs.loc[0, ["Ours", "MiniRocket"]].astype(float)
    assert max(ours, peer) < 0.3
    assert f"on {int(ours < peer)} of 1 sets" in report
    assert float(aucs.set_index("Method").at["Ours", "After all steps"]) > 0.9
    assert deciding["Baseline"].str.startswith("MiniRocket").tolist() == [True] * 3


def test_the_command_reports_scale_and_says_what_it_left_out(folder, tmp_path, monkeypatch, tables_in):
    monkeypatch.setitem(specialists.run.__kwdefaults__, "scale_shapes", [(20, 6, 2)])
    assert main(["benchmark", "--suite", "specialists", "--out", str(tmp_path)]) == 0
    report = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert all(name in report for name in ("`ucr/*.npz`", "`ptbxl.npz`", "`har.npz`"))
    (table,) = tables_in(report)
    shape, _, seconds, peak = table.iloc[0]
    assert shape == "20 × 6 × 2"
    assert seconds.endswith(" s")
    if sys.platform == "linux":
        assert 0.02 < float(peak) < 2


def test_an_unknown_part_is_refused(tmp_path):
    with pytest.raises(ValueError, match="archive, waveforms"):
        specialists.run(range(1), 1, tmp_path, parts=["ucr"])
