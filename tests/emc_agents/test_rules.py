import numpy as np
import pytest

from emc_agents import Fixed, Optimal, Threshold, ThresholdPerLabel
from emc_agents.rules.optimal import best_fixed_step
from emc_gym import Cost, Dataset, load
from emc_gym.models import Bayes


def test_the_optimum_has_its_known_cost(evidence, score):
    train, val, fresh = evidence
    agent = Optimal().fit(train, val)
    np.testing.assert_allclose(agent.label_costs_, [0.1331, 0.2095, 0.2615, 0.1955, 0.2740, 0.2187], atol=1e-4)
    assert round(agent.label_costs_.mean(), 4) == 0.2154
    assert score(agent, fresh).cost == pytest.approx(0.2154, abs=0.003)
    assert best_fixed_step(train.task, Cost()) == (11, pytest.approx(0.2882, abs=1e-4))


def test_the_optimum_follows_other_prices(evidence, score):
    train, val, fresh = evidence
    cost = Cost(miss=[4, 1, 2, 1, 3, 1], false_alarm=1.5, delay=lambda share: share**2)
    optimal = Optimal(cost=cost).fit(train, val)
    rival = ThresholdPerLabel(model="bayes", cost=cost).fit(train, train)
    fixed = Fixed(model="bayes", cost=cost).fit(train, train)
    assert score(optimal, fresh).cost == pytest.approx(optimal.label_costs_.mean(), abs=0.006)
    assert score(optimal, fresh).cost < score(rival, fresh).cost < score(fixed, fresh).cost
    assert score(fixed, fresh).cost == pytest.approx(best_fixed_step(train.task, cost)[1], abs=0.008)


def test_the_optimum_is_refused_where_it_is_unknown(ragged):
    for data in (ragged, load("cascade", n_series=10)):
        with pytest.raises(ValueError, match="only for the evidence task"):
            Optimal().fit(data, data)


@pytest.mark.parametrize(("rule", "least"), [(Threshold, 0.8), (ThresholdPerLabel, 0.95)])
def test_thresholds_close_their_share_of_the_gap(evidence, score, rule, least):
    train, val, fresh = evidence
    assert (0.2882 - score(rule(model="bayes").fit(train, val), fresh).cost) / (0.2882 - 0.2154) > least


@pytest.mark.parametrize("delay", [0.0, 0.1, 0.6])
def test_fixed_finds_the_step_that_brute_force_does(ragged, lively, score, delay):
    agent = Fixed(model=lively, cost=Cost(miss=2, delay=delay)).fit(ragged, ragged)
    tuned, costs = score(agent, ragged).cost, []
    for step in range(1, 8):
        agent.policy_.step = step
        costs.append(score(agent, ragged).cost)
    assert tuned == pytest.approx(min(costs))


def test_threshold_finds_the_level_that_brute_force_does(score):
    data = load("evidence", n_series=8, length=4)
    agent = Threshold(model="bayes").fit(data)

    def expected_cost():
        """On a calibrated model the rules minimise this, not the cost that these few labels happen to give."""
        decisions = score(agent, data).decisions
        return np.minimum(decisions.proba, 1 - decisions.proba).mean() + 0.3 * decisions.earliness

    tuned, proba, costs = expected_cost(), agent.model_.paths(data).proba, []
    for level in [0, *np.unique(np.maximum(proba, 1 - proba)) + 1e-6]:
        agent.policy_.level = np.array([level])
        costs.append(expected_cost())
    assert tuned == pytest.approx(min(costs))


def test_a_label_unseen_in_validation_still_waits(evidence, score):
    train, val, fresh = evidence
    blind = Dataset(val.X, val.Y * [np.nan, 1, 1, 1, 1, 1])
    model = Bayes(train.task)
    model.calibrated = False
    assert score(ThresholdPerLabel(model=model).fit(blind), fresh).decisions.steps[:, 0].mean() > 3
