import numpy as np
import pytest

from emc_agents import EarlyClassifier, Policy, make_agent
from emc_agents.guarantee import Guarantee
from emc_agents.tuning import Budget, LeastCost, search
from emc_gym import Cost, Decisions, load

HORIZON = 100_000
Y = np.ones((200, 1))


def decisions(share_read, share_wrong=0.0):
    labels = (np.arange(200) >= 200 * share_wrong).astype(np.int8)[:, None]
    return Decisions(labels, labels.astype(np.float32), np.full((200, 1), max(round(share_read * HORIZON), 1)), HORIZON)


@pytest.mark.parametrize("budget", [0.01, 0.37, 0.99])
@pytest.mark.parametrize("centre", [-0.8, 0.0, 0.65])
def test_a_budget_is_met_where_the_dial_is_flat_almost_everywhere(budget, centre):
    def at(dial):
        return decisions(np.clip(0.5 - 40 * (dial - centre), 0, 1))

    assert at(search(Budget(Cost(), False, budget), at, Y)).earliness == pytest.approx(budget, abs=0.001)


def test_the_least_cost_is_that_of_the_closed_form():
    # The error is (1 − s)² after reading the share s, so with a delay of 0.6 the best share is 0.7.
    def at(dial):
        share = (1 - dial) / 2
        proba = np.full((200, 1), (1 - share) ** 2 / 100)
        return Decisions(proba > 0.5, proba, decisions(share).steps, HORIZON)

    goal = LeastCost(Cost(miss=100, false_alarm=100, delay=0.6), trust=1.0)
    assert at(search(goal, at, Y)).earliness == pytest.approx(0.7, abs=0.003)


def test_a_guarantee_never_looks_past_its_first_failure():
    tried = []

    def at(dial):
        tried.append(dial)
        return decisions((1 - dial) / 2, share_wrong=0.5 if 0.2 < dial < 0.3 else 0)

    assert search(Guarantee(0.05, 0.9, decisions(1), np.arange(200)), at, Y) == 0.2
    assert tried == pytest.approx(np.linspace(-1, 0.205, 242))


class Impatient(Policy):
    def halts(self, seen, state):
        return seen.risk <= (1 + self.dial) / 4, state


def test_a_users_policy_meets_every_goal(score):
    data = load("evidence", n_series=3000, length=10)
    fresh = data.task.sample(5000, seed=1)
    assert EarlyClassifier(Impatient(), model="bayes", budget=0.4).fit(data).decide(fresh).earliness == pytest.approx(
        0.4, abs=0.01
    )
    ours, built_in = (
        score(make_agent(each, model="bayes").fit(data), fresh).cost for each in (Impatient(), "threshold")
    )
    assert ours == pytest.approx(built_in, abs=0.002)
    certificate = EarlyClassifier(Impatient(), model="bayes", max_accuracy_loss=0.03).fit(data).certificate_
    assert 0.01 < certificate.observed_loss < 0.03
