"""Agents on tasks where the state, the joint action or the chain matters."""

import numpy as np
import pytest

from emc_agents import Agent, EarlyClassifier, Optimal, Training, make_agent
from emc_agents.rules.look_ahead import LookAhead
from emc_experiments.benchmark.cells import against_the_optimum
from emc_gym import Cost, load

SIMPLE_RULES = ["threshold", "line-per-label", "backward-induction", "together"]
MARGINALS = {"name": "bayes", "reads_decisions": False}


@pytest.fixture
def gap_closed(score):
    def measure(task, name, model="bayes", n_series=4000, **settings):
        data = load(task, n_series=n_series)
        agent = make_agent(name, model=model, cost=data.task.cost, **settings).fit(*data.split()[:2])
        fresh = data.task.fresh(20_000, seed=0)
        return against_the_optimum(score(agent, fresh).cost, fresh, agent.cost)["gap_closed"]

    return measure


@pytest.mark.parametrize(("task", "model"), [("cue", "bayes"), ("shared", "bayes"), ("chain", MARGINALS)])
def test_no_simple_rule_comes_near_the_optimum(task, model, gap_closed):
    assert 0.3 < max(gap_closed(task, rule, model) for rule in SIMPLE_RULES) < 0.8


@pytest.mark.parametrize("task", ["cue", "chain"])
def test_the_look_ahead_rule_does(task, gap_closed):
    assert gap_closed(task, "look-ahead") > 0.9


def test_auto_finds_the_look_ahead_rule_under_shared_delay():
    data = load("shared", n_series=4000)
    auto = make_agent("auto", model="bayes", cost=data.task.cost).fit(data)
    assert isinstance(auto.rule_, LookAhead)
    assert auto.costs_["look-ahead"] < auto.costs_["together"] < auto.costs_["threshold"]


def test_ppo_learns_to_halt_labels_jointly(gap_closed):
    assert gap_closed("shared", "ppo", n_series=20_000, steps=400_000) > 0.82


def test_rhc_gains_by_reading_its_decisions(score):
    data = load("chain", n_series=4000)
    fresh = data.task.fresh(20_000, seed=0)
    reading, not_reading = (
        make_agent("rhc", cost=data.task.cost, reads_mask=reads, training=Training(epochs=12)).fit(*data.split()[:2])
        for reads in (True, False)
    )
    assert score(reading, fresh).cost < score(not_reading, fresh).cost - 0.01


def test_halting_together_is_optimal_if_all_delay_is_shared(score):
    data = load("shared", n_series=10_000)
    cost = Cost(delay=0, shared_delay=0.25)
    fresh = data.task.fresh(20_000, seed=0)
    together = score(make_agent("together", model="bayes", cost=cost).fit(data), fresh)
    assert (np.ptp(together.decisions.steps, axis=1) == 0).all()
    assert together.cost == pytest.approx(score(Optimal(cost=cost).fit(data), fresh).cost, abs=0.003)


@pytest.mark.parametrize("name", ["threshold-per-label", "line-per-label", "backward-induction", "economy", "elects"])
def test_rules_heed_each_labels_own_delay(name, score):
    data = load("evidence", n_series=3000, n_labels=2)
    cost = Cost(delay=[1.0, 0.05])
    result = score(make_agent(name, model="bayes", cost=cost).fit(data), data)
    urgent, patient = result.decisions.steps.mean(0)
    assert 3 * urgent < patient
    assert result.cost == pytest.approx(score(Optimal(cost=cost).fit(data), data).cost, abs=0.02)


EVERYTHING = Cost(delay=[0.1, 0.2, 0.3], shared_delay=0.1, loss="subset")
SETTINGS = {"rhc": {"training": {"epochs": 2}}, "earliest": {"training": {"epochs": 2}}}
SETTINGS |= {name: {"steps": 8000} for name in ("ppo", "dqn")}


@pytest.mark.parametrize("name", ["auto", "together", "look-ahead", "economy", "teaser", "elects", *SETTINGS])
def test_ragged_data_under_a_budget_saved_and_streamed(name, ragged, tmp_path):
    clf = EarlyClassifier(make_agent(name, model="lstm", **SETTINGS.get(name, {})), cost=EVERYTHING, budget=0.35)
    clf.fit(ragged).save(tmp_path / "model.emc")
    loaded = EarlyClassifier.load(tmp_path / "model.emc")
    decisions = clf.decide(ragged)
    assert decisions.earliness == pytest.approx(0.35, abs=0.17)  # It was tuned on nine series.
    np.testing.assert_array_equal(loaded.decide(ragged).steps, decisions.steps)
    for index in range(5):
        stream = loaded.stream()
        for reading in ragged.series(index):
            stream.update(reading)
        np.testing.assert_array_equal(stream.finish().labels, decisions.labels[index])


def test_the_optimal_policy_is_saved(score, tmp_path):
    data = load("chain", n_series=200, n_labels=2)
    agent = Optimal(cost=data.task.cost).fit(data)
    agent.save(tmp_path / "optimal.emc")
    assert score(Agent.load(tmp_path / "optimal.emc"), data).cost == score(agent, data).cost


def test_hindsight_refuses_a_cost_that_it_does_not_bound(ragged):
    with pytest.raises(ValueError, match="no bound"):
        make_agent("hindsight", cost=Cost(shared_delay=0.1)).fit(ragged)
