"""The optimum of a binary task under any cost, by dynamic programming over the votes and the locked decisions.

A label's state is its cue and its count of votes for. A lock is 0 for an open label, and 1 or 2 for one decided
as no or yes. Costs are kept multiplied by the likelihood of the state, so an expectation is a plain weighted sum.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from itertools import product
from typing import Any

import numpy as np

from emc_agents.policy import Observation, Policy
from emc_gym import Cost
from emc_gym.data import BinaryTask
from emc_gym.logistic import sigmoid
from emc_gym.models import Bayes
from emc_gym.saving.fields import Indices

_OPEN, _NO, _YES = range(3)
_CASES_PER_LABEL = 5  # Locked either way, waiting, or halting either way.
_MAX_WORK = 500_000_000  # States times cases: a few seconds.


@dataclass(eq=False)
class ActionTable(Policy):
    """Looks up which labels to halt.

    Attributes:
        actions: For each group of labels that was solved together and each step, `[locks, states]` of bit masks.
    """

    task: BinaryTask
    actions: list[list[Indices]]

    has_dial = False

    def halts(self, seen: Observation, state: Any) -> tuple[np.ndarray, Any]:
        step = seen.step[:, 0]
        leads, cues = self.task.leads_and_cues(seen.features)
        votes = np.maximum(seen.step - np.take(self.task.onsets, cues), 0)
        states = cues * (seen.step + 1) + np.clip((votes + leads) // 2, 0, votes)
        locks = np.where(seen.halted > 0, self._locked_values(seen, leads), _OPEN)
        halt = np.zeros(leads.shape, bool)
        for labels, tables in zip(
            np.split(np.arange(self.task.n_labels), len(self.actions)), self.actions, strict=True
        ):
            for t in np.unique(step):
                cells = np.ix_(step == t, labels)
                lock = np.ravel_multi_index(tuple(locks[cells].T), [3] * len(labels))
                place = np.ravel_multi_index(tuple(states[cells].T), [_n_states(self.task, t)] * len(labels))
                halt[cells] = tables[t - 1][lock, place][:, None] >> np.arange(len(labels)) & 1
        return halt, None

    def _locked_values(self, seen: Observation, leads: np.ndarray) -> np.ndarray:
        """Only subset loss needs them. It shows a halted label's marginal if that was a yes, and else the rest."""
        marginals = sigmoid(Bayes(self.task).log_odds(leads * self.task.vote_weight))
        return np.where((seen.proba > 0.5) == (marginals > 0.5), _YES, _NO)


def is_solvable(task: BinaryTask, cost: Cost) -> bool:
    size = len(_groups(task, cost)[0])
    work = sum((_CASES_PER_LABEL * _n_states(task, t)) ** size for t in range(1, task.length + 1))
    return work <= _MAX_WORK


def solve(task: BinaryTask, cost: Cost) -> tuple[ActionTable, np.ndarray]:
    """The policy, and each label's expected cost."""
    actions, costs = zip(*(_solve_together(*part) for part in _parts(task, cost)), strict=True)
    return ActionTable(task, list(actions)), np.repeat(costs, task.n_labels // len(costs))


def fixed_step_errors(task: BinaryTask, cost: Cost) -> np.ndarray:
    """`[T]`, the expected error cost of halting every label at each step."""
    return np.mean([_fixed_step_errors(*part) for part in _parts(task, cost)], axis=0)


def _groups(task: BinaryTask, cost: Cost) -> list[list[int]]:
    labels = list(range(task.n_labels))
    return [labels] if cost.couples_labels or task.flip is not None else [[label] for label in labels]


def _parts(task: BinaryTask, cost: Cost) -> Iterator[tuple[BinaryTask, Cost]]:
    """The problems that can be solved apart: each label alone if nothing ties them, or else the whole."""
    groups = _groups(task, cost)
    if len(groups) == 1:
        yield task, cost
        return
    for (label,) in groups:
        own = replace(task, prior=(task.prior[label],), accuracy=(task.accuracy[label],), cost=Cost())
        yield own, cost.of_label(label)


@lru_cache(maxsize=16)
def _solve_together(task: BinaryTask, cost: Cost) -> tuple[list[np.ndarray], float]:
    locks = _all_locks(task)
    errors_by_truth = _errors_by_truth(locks, cost)
    choices = [_choices(lock) for lock in locks]
    is_open = locks == _OPEN
    step_prices = np.diff(cost.delay_prices(task.length), axis=0)

    actions = []
    ahead = np.where(is_open.any(1), np.inf, 0)[:, None]  # The cost to come for each lock, once this step's are made.
    for t in range(task.length, 0, -1):
        joint = _joint(task, t)
        errors = errors_by_truth @ joint
        through = errors + ahead
        value = np.empty_like(errors)
        action = np.empty(errors.shape, np.min_scalar_type(2**task.n_labels - 1))
        for lock, options in enumerate(choices):
            costs = np.array([_as_locked(errors, through, outcomes) for outcomes in options.values()])
            action[lock] = np.array(list(options))[costs.argmin(0)]
            value[lock] = costs.min(0) - errors[lock]
        actions.append(action)
        reading = (is_open * step_prices[t - 1]).mean(1) + is_open.any(1) * cost.shared_delay / task.length
        ahead = _before_reading(value + reading[:, None] * joint.sum(0), task, t)
    return actions[::-1], float(ahead[0].sum())


def _as_locked(errors: np.ndarray, through: np.ndarray, outcomes: list[int]) -> np.ndarray:
    """The cost through whichever of these locks the env makes, which is the one with the least expected error."""
    least = errors[outcomes[0]]
    cost = through[outcomes[0]]
    for lock in outcomes[1:]:
        cost = np.where(errors[lock] < least, through[lock], cost)
        least = np.minimum(least, errors[lock])
    return cost


def _fixed_step_errors(task: BinaryTask, cost: Cost) -> list[float]:
    locks = _all_locks(task)
    errors_by_truth = _errors_by_truth(locks[(locks != _OPEN).all(1)], cost)
    errors = []
    for t in range(1, task.length + 1):
        error = (errors_by_truth @ _joint(task, t)).min(0, keepdims=True)
        for step in range(t, 0, -1):
            error = _before_reading(error, task, step)
        errors.append(float(error.sum()))
    return errors


def _all_locks(task: BinaryTask) -> np.ndarray:
    return np.array(list(product((_OPEN, _NO, _YES), repeat=task.n_labels)))


def _all_truths(n_labels: int) -> np.ndarray:
    return np.array(list(product((0, 1), repeat=n_labels)))


def _errors_by_truth(locks: np.ndarray, cost: Cost) -> np.ndarray:
    """`[locks, truths]`, the error cost of a series if its open labels turn out right."""
    truths = _all_truths(locks.shape[1])
    decided = np.where(locks[:, None] == _OPEN, truths, locks[:, None] == _YES)
    return cost.error(decided, truths).mean(2)


def _choices(lock: np.ndarray) -> dict[int, list[int]]:
    """For each set of labels that can halt, as a bit mask, the locks that it can lead to."""
    choices: dict[int, list[int]] = {}
    for after in product(*[(_OPEN, _NO, _YES) if value == _OPEN else (value,) for value in lock]):
        halting = sum(1 << label for label in np.flatnonzero(after != lock).tolist())
        choices.setdefault(halting, []).append(int(np.ravel_multi_index(after, [3] * len(lock))))
    return choices


def _n_states(task: BinaryTask, t: int) -> int:
    """Of one label after t steps."""
    return len(task.onsets) * (t + 1)


def _joint(task: BinaryTask, t: int) -> np.ndarray:
    """`[truths, states]`, the probability of each truth and one sequence of votes, over that of fair coins."""
    votes_for = np.arange(t + 1)
    votes_against = np.maximum(t - np.array(task.onsets), 0)[:, None] - votes_for
    likelihoods = []
    for accuracy in task.accuracy:
        if_no, if_yes = (
            (2 * chance) ** votes_for * (2 - 2 * chance) ** votes_against * (votes_against >= 0)
            for chance in (1 - accuracy, accuracy)
        )
        likelihoods.append(np.array([if_no.ravel(), if_yes.ravel()]) / len(task.onsets))
    return task.probability(_all_truths(task.n_labels))[:, None] * reduce(np.kron, likelihoods)


def _before_reading(values: np.ndarray, task: BinaryTask, t: int) -> np.ndarray:
    """`[locks, states]` after step t, to the same before it."""
    voting = (t > np.array(task.onsets))[:, None]
    values = values.reshape(len(values), *[_n_states(task, t)] * task.n_labels)
    for _ in range(task.n_labels):
        by_cue = np.moveaxis(values, 1, -1)
        by_cue = by_cue.reshape(*by_cue.shape[:-1], len(task.onsets), t + 1)
        before = np.where(voting, (by_cue[..., :-1] + by_cue[..., 1:]) / 2, by_cue[..., :-1])
        values = before.reshape(*before.shape[:-2], -1)
    return values.reshape(len(values), -1)
