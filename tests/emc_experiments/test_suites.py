"""The suites on small stand-ins for their data, with few epochs and steps."""

import json

import pytest
import torch
from matplotlib.image import imread

from emc_agents import SB3Agent, Training, make_agent
from emc_agents.stacking import StackedAgent
from emc_experiments import runs
from emc_experiments.suites import algorithms, paper, speed
from emc_experiments.suites.plain_rhc import PlainRHC, fit_plain
from emc_experiments.suites.published import PUBLISHED
from emc_gym import Dataset, load


@pytest.fixture(autouse=True)
def miniature(monkeypatch):
    def brief_agent(name, **settings):
        agent = make_agent(name, **settings)
        if isinstance(agent, StackedAgent):
            agent.training = Training(epochs=1)
        if isinstance(agent, SB3Agent):
            agent.steps = 1
        return agent

    def small(name, **shape):
        data = load("cascade" if name == "cascade" else "evidence", n_series=40, length=5, n_labels=2)
        return data if name in ("cascade", "evidence") else Dataset(data.X, data.Y, groups=range(40))

    monkeypatch.setattr(runs, "make_agent", brief_agent)
    monkeypatch.setattr(runs, "FRESH_SERIES", 300)
    for suite in (paper, algorithms):
        monkeypatch.setattr(suite, "load", small)


def test_the_paper_suite_puts_each_result_beside_the_published_one(tmp_path):
    report = paper.run(range(2), 1, tmp_path)
    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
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
    report = algorithms.run(range(1), 1, tmp_path)
    assert all(f"| {name} " in report for name in [*algorithms.ALGORITHMS, "L=50", "T=200", "har"])
    assert imread(tmp_path / "learning-curves.png").std() > 0


def test_the_speed_suite_runs_every_call(tmp_path, monkeypatch):
    def call_each(*calls, **_):
        return [(call(), seconds)[1] for seconds, call in enumerate(calls, start=1)]

    monkeypatch.setattr(speed, "time_together", call_each)
    monkeypatch.setattr(speed, "_EPOCHS", 1)
    monkeypatch.setattr(speed, "SB3Agent", lambda **settings: SB3Agent(steps=1, **settings))
    monkeypatch.setattr(speed, "_STOCK_STEPS", 1)
    lines = speed.run(range(1), 1, tmp_path).splitlines()[2:]
    assert len(lines) == 12
    assert "2.00×" in lines[0]


def test_the_plain_baseline_really_trains():
    train, val, _ = load("evidence", n_series=1000, length=5).split()
    torch.manual_seed(0)
    last = [PlainRHC(6, 6), fit_plain(train, val, epochs=15, batch_size=128)]
    X, Y = torch.tensor(val.X / train.X.std()), torch.tensor(val.Y)
    for network in last:  # Read to the end, so that the loss is the classifier's.
        network.policy.bias.data.fill_(-30)
    untrained, trained = (network(X, Y).item() for network in last)
    assert trained < untrained - 0.1
