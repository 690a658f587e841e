"""The optimum of the binary tasks, against brute force and against simulation."""

import itertools
from functools import cache

import numpy as np
import pytest

from emc_agents import Fixed, Optimal
from emc_agents.rules.optimal import best_fixed_step, has_optimum
from emc_gym import Cost, load
from emc_gym.data import BinaryTask


def brute_force(task, cost):
    """The least expected cost over whole histories of readings, knowing nothing of counts."""
    n_labels = task.n_labels
    truths = list(itertools.product((0, 1), repeat=n_labels))
    delay = np.broadcast_to(cost.delay, n_labels)

    def prior(truth):
        chance = 1.0
        for label, value in enumerate(truth):
            yes = task.prior[label]
            if task.flip is not None and label:
                yes = 1 - task.flip if truth[label - 1] else task.flip
            chance *= yes if value else 1 - yes
        return chance

    def weight(truth, onsets, history):
        chance = prior(truth) / len(task.onsets) ** n_labels
        for t, reading in enumerate(history):
            for label, vote in enumerate(reading):
                accuracy = task.accuracy[label] if t >= onsets[label] else 0.5
                chance *= accuracy if vote == truth[label] else 1 - accuracy
        return chance

    def error(locks, truth):
        wrong = [
            (cost.miss if y else cost.false_alarm) * (lock not in (None, y))
            for lock, y in zip(locks, truth, strict=True)
        ]
        return max(wrong) if cost.loss == "subset" else np.mean(wrong)

    @cache
    def after_reading(onsets, history, locks):
        weights = [weight(truth, onsets, history) for truth in truths]
        is_open = np.array([lock is None for lock in locks])

        def expected_error(locks):
            return sum(w * error(locks, truth) for w, truth in zip(weights, truths, strict=True))

        costs = []
        for halting in itertools.product(*[(False, True) if each else (False,) for each in is_open]):
            values = [(0, 1) if halts else (lock,) for halts, lock in zip(halting, locks, strict=True)]
            locked = min(itertools.product(*values), key=expected_error)
            if None not in locked:
                costs.append(expected_error(locked))
            elif len(history) < task.length:
                costs.append(before_reading(onsets, history, locked))
        return min(costs) + sum(weights) * ((delay * is_open).mean() + cost.shared_delay) / task.length

    def before_reading(onsets, history, locks):
        return sum(after_reading(onsets, (*history, reading), locks) for reading in truths)

    return sum(
        before_reading(onsets, (), (None,) * n_labels) for onsets in itertools.product(task.onsets, repeat=n_labels)
    )


@pytest.mark.parametrize("flip", [None, 0.15])
@pytest.mark.parametrize(
    ("onsets", "cost"),
    [
        ((0,), Cost(delay=0.05, shared_delay=0.08)),
        ((0,), Cost(delay=0.15, loss="subset")),
        ((0, 2), Cost(delay=[0.05, 0.2], miss=1.5)),
        ((1, 4), Cost(delay=[0.05, 0.1], shared_delay=0.05, loss="subset")),
    ],
)
def test_against_brute_force(flip, onsets, cost):
    task = BinaryTask(prior=(0.45, 0.6), accuracy=(0.78, 0.67), flip=flip, onsets=onsets, length=4)
    solved = Optimal(cost=cost).fit(task.sample(10)).label_costs_.mean()
    assert solved == pytest.approx(brute_force(task, cost), abs=1e-9)
    assert solved < best_fixed_step(task, cost)[1]


@pytest.mark.parametrize("name", ["cue", "shared", "chain"])
def test_against_simulation(name, score):
    data = load(name, n_series=60_000, seed=3)
    cost = data.task.cost
    optimal = Optimal(cost=cost).fit(data)
    step, fixed_cost = best_fixed_step(data.task, cost)
    assert score(optimal, data).cost == pytest.approx(optimal.label_costs_.mean(), abs=0.005)
    assert score(Fixed.at(step, optimal.model_, cost), data).cost == pytest.approx(fixed_cost, abs=0.005)


def test_sizes_beyond_the_solver_are_refused_but_can_be_played(score):
    data = load("chain", n_series=50, n_labels=40, length=100, noise_channels=2)
    assert not has_optimum(data, data.task.cost)
    assert has_optimum(load("cue", n_series=5, n_labels=40, length=100), Cost())
    assert not has_optimum(load("evidence", n_series=5), Cost(shared_delay=0.1))
    with pytest.raises(ValueError, match="small enough"):
        Optimal(cost=data.task.cost).fit(data)
    fixed = Fixed(model="bayes", cost=data.task.cost, budget=1.0).fit(data)
    assert score(fixed, data).metrics["hamming_loss"] < 0.15
