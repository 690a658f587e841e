import itertools

import numpy as np
import pytest
from scipy.special import ndtr

from emc_agents import make_agent
from emc_agents.rules.auto import Auto
from emc_agents.rules.hindsight import Hindsight
from emc_agents.rules.record import Record
from emc_gym import Cost, Dataset, load
from emc_gym.envs import Problem
from emc_gym.models import Bayes

RULES = ["backward-induction", "economy", "mori", "teaser"]


@pytest.mark.parametrize(
    ("name", "least"),
    [("backward-induction", 0.98), ("auto", 0.98), ("elects", 0.9), ("mori", 0.85), ("teaser", 0.3)],
)
def test_the_rules_close_their_share_of_the_gap(name, least, evidence, score):
    train, val, fresh = evidence
    optimal = score(make_agent("optimal").fit(train, val), fresh).cost
    fixed = score(make_agent("fixed", model="bayes").fit(train, train), fresh).cost
    reached = score(make_agent(name, model="bayes").fit(train, val), fresh).cost
    assert (fixed - reached) / (fixed - optimal) >= least


def test_backward_induction_follows_other_prices_without_trusting_the_model(evidence, score):
    train, _, fresh = evidence
    cost = Cost(miss=[4, 1, 2, 1, 3, 1], false_alarm=1.5, delay=lambda share: share**2)
    model = Bayes(train.task)
    model.calibrated = False
    optimal = score(make_agent("optimal", cost=cost).fit(train, train), fresh).cost
    assert (
        score(make_agent("backward-induction", model=model, cost=cost).fit(train, train), fresh).cost < optimal + 0.004
    )


@pytest.mark.parametrize("name", RULES)
def test_a_rule_plays_as_it_learnt_on_long_and_unequal_series(name, score):
    whole = load("evidence", n_series=200, length=150, n_labels=2)
    data = Dataset(whole.X, whole.Y, lengths=np.random.default_rng(0).integers(1, 151, 200), horizon=150)
    agent = make_agent(name, model=Bayes(whole.task), budget=0.25).fit(data, data)
    record = Record.of(Problem(data, agent.model_, agent.cost))
    assert len(record.checkpoints) <= 65
    played = score(agent, data).decisions
    every_step = Record.of(Problem(data, agent.model_, agent.cost), at=np.arange(1, 151)).play(agent.policy_)
    for field in ("steps", "labels", "proba"):
        np.testing.assert_array_equal(getattr(played, field), getattr(every_step, field))
    assert played.earliness == pytest.approx(0.25, abs=0.02)
    between = ~played.forced & ~np.isin(played.steps, record.checkpoints)
    assert between.any() == (name != "teaser")


def test_economy_matches_its_forecast_in_closed_form(evidence, score):
    train, val, fresh = evidence
    agent = make_agent("economy", model="bayes").fit(train, val)
    record = Record.of(Problem(fresh, agent.model_, agent.cost))
    stops = np.full(fresh.Y.shape, 19)
    for k in reversed(range(19)):
        p, margin, later = record.proba[k], record.margin[k], np.inf
        for ahead, variance in enumerate((4 * train.task.signal[k + 1 :] ** 2).cumsum(0), 1):
            spread = np.sqrt(variance) + 1e-9
            error = p * ndtr(-margin / spread - spread / 2) + (1 - p) * ndtr(margin / spread - spread / 2)
            later = np.minimum(later, error + 0.3 * ahead / 20)
        stops[np.minimum(p, 1 - p) <= later] = k
    exact = (np.take_along_axis(record.error, stops[None], 0) + 0.3 * (stops + 1) / 20).mean()
    assert score(agent, fresh).cost == pytest.approx(exact, abs=0.004)


def test_moris_rule_is_a_line_in_risk_and_time(score):
    data, cost = load("evidence", n_series=300), Cost(miss=3)
    agent = make_agent("mori", model="bayes", cost=cost, slopes=[0.6]).fit(data, data)
    risk = cost.risk(agent.model_.paths(data).proba.reshape(300, 20, 6))
    halts = risk <= agent.policy_.level * (1 + 0.6 * (np.arange(1, 21)[:, None] / 10 - 1))
    halts[:, -1] = True
    assert (score(agent, data).decisions.steps == halts.argmax(1) + 1).mean() > 0.999


def test_teaser_waits_for_a_streak_of_equal_predictions(score):
    data = load("evidence", n_series=100, n_labels=3)
    agent = make_agent("teaser", model="bayes").fit(data, data)
    agent.policy_.streak, agent.policy_.least_margin = 3, np.zeros((20, 3))
    votes = agent.model_.paths(data).proba.reshape(100, 20, 3) > 0.5
    streak = (votes[:, 2:] == votes[:, 1:-1]) & (votes[:, 2:] == votes[:, :-2])
    np.testing.assert_array_equal(score(agent, data).decisions.steps, streak.argmax(1) + 3)


def test_hindsight_is_the_brute_force_minimum(score):
    data, cost = load("evidence", n_series=30, length=4, n_labels=2), Cost(miss=2)
    agent = Hindsight(model="bayes", cost=cost).fit(data, data)
    proba = agent.model_.paths(data).proba.reshape(30, 4, 2)
    choices = map(np.array, itertools.product(range(4), repeat=2))
    costs = [cost.total(cost.decide(proba[:, k, [0, 1]]), data.Y, k + 1, 4).mean(1) for k in choices]
    assert score(agent, data).cost == pytest.approx(np.min(costs, axis=0).mean())
    assert score(Hindsight(model="bayes", budget=0.3).fit(data, data), data).earliness == pytest.approx(0.3, abs=0.01)
    with pytest.raises(ValueError, match="is a bound"):
        agent.predict(np.zeros(5))


def test_the_default_prefers_the_rule_that_can_see_late_evidence():
    data = load("evidence", n_series=2000)
    costs = Auto(model="bayes", budget=0.3).fit(data, data).costs_
    assert costs["backward-induction"] < costs["mori"] <= costs["threshold"]
