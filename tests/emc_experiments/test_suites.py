"""The suites on small stand-ins for their data, with few epochs and steps."""

import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from emc_agents.stacking import StackedAgent
from matplotlib.image import imread

from emc_agents import AGENTS, SB3Agent, Training, make_agent
from emc_agents.sb3 import ALGORITHMS
from emc_experiments.benchmark import cells, plan
from emc_experiments.benchmark.results import Row, Summary
from emc_experiments.cli import main
from emc_experiments.suites import early, guarantee, leaderboard, paper, speed
from emc_experiments.suites.published import PUBLISHED
from emc_experiments.suites.speed import calls, deployment, scaling, targets
from emc_experiments.suites.speed.plain_rhc import PlainRHC, fit_plain
from emc_gym import Dataset, load
from emc_gym.models import MODELS, named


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
    monkeypatch.setattr(named, "_trained", {})
    for model in ("ensemble", "forest"):
        monkeypatch.setitem(MODELS, model, MODELS["lstm-untrained"])
    for module in (plan, paper, deployment):
        monkeypatch.setattr(module, "load", small)


def suite(name, out, seeds):
    assert main(["benchmark", "--suite", name, "--seeds", str(seeds), "--jobs", "1", "--out", str(out)]) == 0
    return (out / "report.md").read_text(encoding="utf-8"), json.loads((out / "results.json").read_text())["rows"]


def test_the_paper_suite_puts_each_result_beside_the_published_one(tmp_path):
    report, rows = suite("paper", tmp_path, 2)
    cell = [r["scores"]["micro_f1"] for r in rows if (r["dataset"], r["agent"], r["budget"]) == ("har", "e-lstm", 0.4)]
    (line,) = (line for line in report.split("Table 3")[0].splitlines() if line.startswith("| 0.4    | E-LSTM"))
    assert line.split(" | ")[-2].strip() == f"{sum(cell) / 2:.3f} (0.67)"
    assert "of 36 cells" in report
    assert "Jaccard" not in report
    assert {row["tag"] for row in rows} == {"", "sweep", "no mask", "subjects apart"}
    for figure in ("figure4-lambda.png", "figures5-6-labels.png"):
        assert imread(tmp_path / figure).std() > 0
    assert (len(PUBLISHED), PUBLISHED["extrasensory", 0.6, "macro_f1", "rhc"]) == (180, 0.47)


def test_the_algorithms_suite_reports_every_algorithm(tmp_path):
    report, _ = suite("algorithms", tmp_path, 1)
    assert all(f"| {name} " in report for name in [*ALGORITHMS, "L=50", "T=200", "har"])
    assert imread(tmp_path / "learning-curves.png").std() > 0


def test_the_leaderboard_has_every_agent():
    found = plan.cells(plan.read_plan(Path(paper.__file__).with_name("leaderboard.toml")))
    for dataset, left_out in (("evidence", set()), ("har", {"optimal"}), ("extrasensory", {"optimal"})):
        assert {cell.agent for cell in found if cell.dataset == dataset} == set(AGENTS) - left_out


def test_the_leaderboard_marks_the_best(tmp_path):
    def row(agent, seed, cost):
        return Row("d", agent, "own", "", None, None, seed, {"cost": cost, "earliness": 0.5}, 3, [], [])

    rows = [row(agent, seed, 0.1 * seed + extra) for seed in range(3) for agent, extra in (("a", 0.5), ("b", 0))]
    assert [line.split("|")[2].strip() for line in leaderboard.report(rows, tmp_path).splitlines()[2:]] == [
        "**0.1000**, 3 s",
        "0.6000, 3 s",
    ]


def test_the_early_suite_pairs_the_further_seeds(tmp_path, monkeypatch):
    monkeypatch.setattr(early, "_TABLE_SEEDS", 1)
    report, rows = suite("early", tmp_path, 3)
    ours, theirs = (
        np.mean(
            [r["scores"]["hamming_loss"] for r in rows if r["seed"] and key == (r["dataset"], r["model"], r["budget"])]
        )
        for key in (("extrasensory", "ensemble", 0.4), ("extrasensory", "forest", 0.4))
    )
    assert report.split("| extrasensory | 0.4 ")[1].split("|")[2].split()[0] == f"{ours - theirs:+.3f}"


def test_the_step_ratio_reads_the_curve_at_the_baselines_error():
    def point(earliness, error):
        scores = {"earliness": earliness, "hamming_loss": error}
        return Summary(Row("d", "a", "m", "", None, None, seed, scores, 0, [], []) for seed in range(3))

    assert early.step_ratio([point(0.1, 0.3), point(0.3, 0.1)], point(0.5, 0.2)) == pytest.approx((0.4, 0.4, 0.4))


def test_the_guarantee_suite_counts_broken_promises(tmp_path, monkeypatch):
    monkeypatch.setattr(guarantee, "load", lambda name, **_: load("evidence", n_series=1200, length=4, n_labels=2))
    monkeypatch.setattr(guarantee, "_DRAWS_PER_SEED", 2)
    monkeypatch.setattr(guarantee, "_CERTIFYING", (200,))
    assert "| 0 of 2 " in guarantee.run(range(1), 1, tmp_path)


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
def test_the_speed_suite_runs_every_call(tmp_path, monkeypatch):
    def call_each(*calls, **_):
        return [(call(), seconds)[1] for seconds, call in enumerate(calls, start=1)]

    monkeypatch.setattr(scaling, "_brief", call_each)
    monkeypatch.setattr(scaling, "SIZES", {"tiny": (40, 4, 3, 2)})
    monkeypatch.setattr(deployment, "_DATA", ["har"])
    monkeypatch.setattr(targets, "SB3Agent", lambda **settings: SB3Agent(steps=1, **settings))
    monkeypatch.setattr(calls, "PPO", lambda *given, ppo=calls.PPO, **more: ppo(*given, n_steps=64, **more))
    for module in (targets, deployment):
        monkeypatch.setattr(module, "time_together", call_each)
    for module, name in (
        (targets, "_EPOCHS"),
        (targets, "_STOCK_STEPS"),
        (scaling, "_STOCK_STEPS"),
        (scaling, "_RL_STEPS"),
    ):
        monkeypatch.setattr(module, name, 1)
    report = speed.run(range(1), 1, tmp_path)
    assert "2.00×" in report.splitlines()[2]
    assert all(f"`{name}`" in report for name in set(AGENTS) - {"optimal", "hindsight"})
    assert all(what in report for what in ("stored size", "load the last model", "Stream of", "Chain, fit", "`load`"))


def test_the_plain_baseline_really_trains():
    train, val, _ = load("evidence", n_series=1000, length=5).split()
    torch.manual_seed(0)
    last = [PlainRHC(6, 6), fit_plain(train, val, epochs=15, batch_size=128)]
    X, Y = torch.tensor(val.X / train.X.std()), torch.tensor(val.Y)
    for network in last:  # Read to the end, so that the loss is the classifier's.
        network.policy.bias.data.fill_(-30)
    untrained, trained = (network(X, Y).item() for network in last)
    assert trained < untrained - 0.1
