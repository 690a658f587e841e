"""The suites on small stand-ins for their data, with few epochs and steps."""

import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch

from emc_agents import AGENTS, EarlyClassifier, SB3Agent, Training, make_agent
from emc_agents.recurrent.stacking import StackedAgent
from emc_agents.sb3 import ALGORITHMS
from emc_experiments.benchmark import cells, plan
from emc_experiments.cli import main
from emc_experiments.rows import Row, read_rows, to_frame
from emc_experiments.suites import early, guarantee, leaderboard, paper, speed
from emc_experiments.suites.published import PUBLISHED
from emc_experiments.suites.speed import deployment
from emc_experiments.suites.speed.plain_rhc import PlainRHC, fit_plain
from emc_experiments.suites.speed.workload import Shape, Workload
from emc_experiments.suites.timing import time_together
from emc_gym import Dataset, load
from emc_gym.models import MODELS


def small(source, **shape):
    name = source[0] if isinstance(source, list) else source
    data = load("cascade" if name == "cascade" else "evidence", n_series=40, length=10, n_labels=2)
    return data if name in ("cascade", "evidence") else Dataset(data.X, data.Y, groups=range(40))


@pytest.fixture(autouse=True)
def miniature(monkeypatch):
    def brief_agent(name, **settings):
        agent = make_agent(name, **settings)
        if isinstance(agent, StackedAgent):
            agent.training = Training(epochs=1)
        if isinstance(agent, SB3Agent):
            agent.steps = 1
        return agent

    monkeypatch.setattr(cells, "make_agent", brief_agent)
    monkeypatch.setattr(cells, "FRESH_SERIES", 300)
    for model in ("ensemble", "forest"):
        monkeypatch.setitem(MODELS, model, MODELS["lstm-untrained"])
    for module in (plan, paper, deployment):
        monkeypatch.setattr(module, "load", small)


def suite(name, out, seeds):
    assert main(["benchmark", "--suite", name, "--seeds", str(seeds), "--jobs", "1", "--out", str(out)]) == 0
    return (out / "report.md").read_text(encoding="utf-8"), json.loads((out / "results.json").read_text())["rows"]


def values(rows, score, **fields):
    return np.array([row["scores"][score] for row in rows if fields.items() <= row.items()])


def test_the_paper_suite_puts_each_result_beside_the_published_one(tmp_path, tables_in, drawn):
    report, rows = suite("paper", tmp_path, 2)
    har = tables_in(report)[0].set_index(["Budget", "Method"]).sort_index()
    micro_f1 = values(rows, "micro_f1", dataset="har", agent="e-lstm", budget=0.4)
    assert har.at[("0.4", "E-LSTM"), "Micro-F1"] == f"{micro_f1.mean():.3f} (0.67)"
    assert "of 36 cells" in report
    assert "Jaccard" not in report
    assert {row["tag"] for row in rows} == {"", "sweep", "no mask", "subjects apart"}
    assert len(PUBLISHED) == 180
    assert PUBLISHED["extrasensory", 0.6, "macro_f1", "rhc"] == 0.47

    lams, plotted = drawn(tmp_path / "figure4-lambda.png")[1].lines[0].get_data()
    assert len(lams) == 11
    expected = [values(rows, "micro_f1", dataset="har", tag="sweep", lam=lam).mean() for lam in lams]
    assert list(plotted) == pytest.approx(expected)
    bars = drawn(tmp_path / "figures5-6-labels.png")[0].patches
    assert [bar.get_width() for bar in bars] == pytest.approx(small("har").Y.mean(axis=0))


def test_the_algorithms_suite_reports_every_algorithm(tmp_path, drawn):
    report, rows = suite("algorithms", tmp_path, 1)
    assert all(f"| {name} " in report for name in [*ALGORITHMS, "L=50", "T=200", "har"])
    (panel,) = drawn(tmp_path / "learning-curves.png")
    curves = {line.get_label(): list(line.get_ydata()) for line in panel.lines}
    assert curves.keys() == {f"{name} + bayes" for name in ALGORITHMS}
    (dqn,) = (row for row in rows if row["dataset"] == "evidence" and row["agent"] == "dqn")
    assert curves["dqn + bayes"] == [cost for _, cost, _ in dqn["curve"]]


def test_the_leaderboard_has_every_agent():
    found = plan.cells(plan.read_plan(Path(paper.__file__).with_name("leaderboard.toml")))
    for dataset, left_out in (("evidence", set()), ("har", {"optimal"}), ("extrasensory", {"optimal"})):
        assert {cell.agent for cell in found if cell.dataset == dataset} == set(AGENTS) - left_out


def test_the_leaderboard_marks_the_best(tmp_path, tables_in):
    def row(dataset, agent, seed, cost):
        return Row(dataset, agent, "own", "", None, None, seed, {"cost": cost, "earliness": 0.5}, 3, [], [])

    rows = [row("d", "a", seed, 0.1 * seed + 0.5) for seed in range(3)]
    rows += [row("d", "b", seed, 0.1 * seed) for seed in range(3)]
    rows += [row("e", "a", 0, 0.25)]
    (table,) = tables_in(leaderboard.report(to_frame(rows), tmp_path))
    assert table.to_numpy().tolist() == [["b", "**0.1000**, 3 s", "–"], ["a", "0.6000, 3 s", "**0.2500**, 3 s"]]


def test_the_early_suite_pairs_the_further_seeds(tmp_path, tables_in):
    report, rows = suite("early", tmp_path, 3)
    ours = values(rows, "hamming_loss", dataset="extrasensory", model="ensemble", budget=0.4)
    theirs = values(rows, "hamming_loss", dataset="extrasensory", model="forest", budget=0.4)
    (means,) = tables_in(report)
    line = means.set_index(["Data", "Budget"]).sort_index().loc["extrasensory, ungrouped", "0.4"]
    assert line["Defaults"].startswith(f"{ours.mean():.3f} at ")
    assert line["Forest baseline"].startswith(f"{theirs.mean():.3f} at ")

    report = early.report(to_frame(read_rows(tmp_path / "results.json")), tmp_path, table_seeds=1)
    line = tables_in(report)[1].query("Data == 'extrasensory' and Budget == '0.4'").squeeze()
    assert line["Hamming loss"].startswith(f"{(ours - theirs)[1:].mean():+.3f} ± ")


def test_the_step_ratio_reads_the_curve_at_the_baselines_error():
    def point(earliness, error):
        scores = {"earliness": earliness, "hamming_loss": error}
        return [Row("d", "a", "m", "", earliness, None, seed, scores, 0, [], []) for seed in range(3)]

    curve = to_frame(point(0.3, 0.1) + point(0.1, 0.3))
    assert early.step_ratio(curve, to_frame(point(0.5, 0.2))) == pytest.approx((0.4, 0.4, 0.4))


def test_the_guarantee_suite_counts_broken_promises(tables_in):
    outcomes = [guarantee.Outcome(loss, 0.5, 0.2, 0.1) for loss in (0.0, 0.02, 0.021, 0.3, 0.009)]
    (table,) = tables_in(guarantee.table({"case": outcomes}))
    assert table.iloc[0].tolist() == ["case", "0.0700", "2 of 5", "0.500", "0.200", "0.100"]


def test_the_guarantee_suite_measures_the_errors_that_waiting_would_have_avoided():
    train, val, test = load("evidence", n_series=2000, length=4, n_labels=2).split()
    hasty = EarlyClassifier("fixed", model="bayes", budget=0.25).fit(train, validation=val)
    patient = EarlyClassifier("fixed", model="bayes", budget=1).fit(train, validation=val)
    wrong = hasty.predict(test) != test.Y
    wrong_at_end = patient.predict(test) != test.Y
    outcome = guarantee.measure(hasty, test)
    assert outcome == pytest.approx(((wrong & ~wrong_at_end).mean(), 0.25, wrong.mean(), wrong_at_end.mean()))
    assert outcome.loss > guarantee.MAX_LOSS


def test_the_guarantee_suite_finds_the_promise_kept(tmp_path, monkeypatch, tables_in):
    monkeypatch.setattr(guarantee, "load", lambda name, **_: load("evidence", n_series=1200, length=4, n_labels=2))
    (table,) = tables_in(guarantee.run(range(1), 1, tmp_path, draws_per_seed=2, certifying=[200]))
    assert table.loc[0, ["Data", "Above 0.02"]].tolist() == ["evidence, 200 certify", "0 of 2"]


@pytest.mark.skipif(not (find_spec("aeon") and find_spec("tslearn")), reason="needs the extra `baselines`")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["AeonThreshold", "TslearnNonMyopic"])
def test_other_libraries_learn_and_near_their_budget(name, score):
    train, val, test = load("evidence", n_series=600, length=6, n_labels=1).split()
    result = score(make_agent(f"emc_experiments.suites.peers:{name}", budget=0.7).fit(train, val), test)
    assert result.metrics["hamming_loss"] < 0.2
    assert result.earliness == pytest.approx(0.7, abs=0.15)


@pytest.mark.skipif(find_spec("aeon") is not None, reason="the extra `baselines` is installed")
def test_a_missing_extra_names_its_install_command(tmp_path, capsys):
    assert main(["benchmark", "--suite", "libraries", "--out", str(tmp_path)]) == 1
    assert 'pip install ".[baselines]"' in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_speed_suite_runs_every_call(tmp_path, tables_in):
    tiny = Shape(n_series=40, length=4, n_features=3, n_labels=2)
    workload = Workload(
        timer=lambda *calls, **_: time_together(*calls, rounds=0, seconds=0),
        shape=tiny,
        epochs=1,
        ppo_steps=1,
        stock_ppo_steps=64,
        datasets=["har"],
        scaling_shapes={"tiny": tiny},
        scaling_rl_steps=1,
        scaling_stock_ppo_steps=64,
    )
    envs, deployed, sizes, scaling = tables_in(speed.run(range(1), 1, tmp_path, workload))
    assert envs.columns.tolist() == deployed.columns.tolist() == ["What", "Time", "Baseline", "Its time", "Speed"]
    assert sizes["Stored size"].tolist() == ["har"]
    timed = " ".join([*envs["What"], *deployed["What"], *scaling["What"]])
    assert {name for name in AGENTS if f"`{name}`" not in timed} == {"optimal", "hindsight", "threshold"}
    assert all(what in timed for what in ("RHC", "load the last model", "Stream of", "Chain, fit", "`load`"))


def test_the_plain_baseline_really_trains():
    train, val, _ = load("evidence", n_series=1000, length=5).split()
    torch.manual_seed(0)
    networks = [PlainRHC(6, 6), fit_plain(train, val, epochs=15, batch_size=128)]
    X = torch.tensor(val.X / train.X.std())
    Y = torch.tensor(val.Y)
    for network in networks:  # Read to the end, so that the loss is the classifier's.
        network.policy.bias.data.fill_(-30)
    untrained, trained = (network(X, Y).item() for network in networks)
    assert trained < untrained - 0.1
