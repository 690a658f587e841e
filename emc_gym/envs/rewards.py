"""Rewards, as a function of the decisions and the truth."""

from typing import Any

import numpy as np

from emc_gym.cost import Cost
from emc_gym.data import Dataset
from emc_gym.envs.runner import Runner
from emc_gym.models import Model

REWARDS = ("outcome", "shaped", "risk")

# The rows of a reward table.
_FOR_NO = 0  # The reward for deciding 0.
_EXTRA_FOR_YES = 1  # What deciding 1 adds to that.
_KNOWN = 2  # 1 if the label is known; an unknown one earns and pays nothing of its own.

_TRUTHS = np.array([0.0, 1.0, np.nan])
_UNKNOWN = 2  # Its place among those.


class Rewards:
    """Pays each label `1 − 2·cost` over an episode: delay at each step read, the outcome when it halts.

    The labels that are open at a step divide its shared delay among them. So a halted label earns nothing more.
    Arrays have the label axis first, as in `Episode`.

    Args:
        expected: Pay by the model's expected error in place of the realised one.
    """

    def __init__(self, cost: Cost, n_labels: int, horizon: int, expected: bool = False) -> None:
        truths = np.tile(_TRUTHS[:, None], n_labels)
        for_no = 1 - 2 * cost.own_error(np.array(0), truths)
        for_yes = 1 - 2 * cost.own_error(np.array(1), truths)
        self._cost = cost
        self._expected = expected
        self._by_truth = np.nan_to_num([for_no, for_yes - for_no, ~np.isnan(truths)]).reshape(3, -1)
        self._unscaled_step_reward = -2 * np.diff(cost.delay_prices(horizon), axis=0, prepend=0)
        self._shared_step_price = 2 * cost.shared_delay / horizon
        self.scale_delay(1.0)

    def scale_delay(self, factor: float) -> None:
        """Charge `factor` times the cost's `delay`. The shared delay stays as it is."""
        self._step_reward = factor * self._unscaled_step_reward

    def table(self, data: Dataset) -> np.ndarray:
        """The reward table `[3, L, N]` of these series."""
        truth = np.where(np.isnan(data.Y), _UNKNOWN, data.Y).astype(np.intp).T
        return self._by_truth.take(truth * data.n_labels + np.arange(data.n_labels)[:, None], axis=1)

    def of_step(self, table: np.ndarray, runner: Runner, was_open: np.ndarray, halting: np.ndarray) -> np.ndarray:
        """The label rewards of the step in which the runner has just locked the labels `halting`."""
        episode = runner.episode
        rewards = self._for_reading(table, episode.t, was_open)
        if np.count_nonzero(halting):
            rewards += self._for_locking(table, runner, halting, episode.labels)
        return rewards

    def of_halting(self, table: np.ndarray, runner: Runner) -> np.ndarray:
        """Those of the present step if every open label were to halt."""
        episode = runner.episode
        rewards = self._for_reading(table, episode.t, episode.open)
        rewards += self._for_locking(table, runner, episode.open, self._all_decided(runner))
        return rewards

    def _all_decided(self, runner: Runner) -> np.ndarray:
        return runner.decide(runner.marginals)

    def _for_reading(self, table: np.ndarray, t: Any, was_open: np.ndarray) -> np.ndarray:
        rewards = table[_KNOWN] * was_open
        rewards *= self._step_reward[t].T
        if self._shared_step_price:
            rewards -= _divided(self._shared_step_price, table, among=was_open)
        return rewards

    def _for_locking(self, table: np.ndarray, runner: Runner, halting: np.ndarray, decided: np.ndarray) -> np.ndarray:
        """What these decisions earn, delay aside: the paper's ±1 under the default error prices."""
        if self._expected:
            return table[_KNOWN] * (1 - 2 * self._cost.risk(runner.marginals.T).T) * halting
        return (table[_FOR_NO] + table[_EXTRA_FOR_YES] * decided) * halting


class SubsetRewards(Rewards):
    """A known label earns 1 as it halts. The labels whose halt first makes the set wrong divide that error."""

    def _all_decided(self, runner: Runner) -> np.ndarray:
        assert runner.conditioning is not None
        return runner.conditioning.decided(runner.episode, runner.episode.open, runner.marginals)

    def _for_locking(self, table: np.ndarray, runner: Runner, halting: np.ndarray, decided: np.ndarray) -> np.ndarray:
        known = table[_KNOWN]
        earlier = ~(runner.episode.open | halting)
        if self._expected:
            assert runner.conditioning is not None
            right_before, right_after = (
                runner.conditioning.chance(runner.marginals, decided, locked & (known > 0))
                for locked in (earlier, earlier | halting)
            )
            first_failure = right_before - right_after
        else:
            wrong = table[_FOR_NO] + table[_EXTRA_FOR_YES] * decided < known
            first_failure = (wrong & halting).any(0) & ~(wrong & earlier).any(0)
        return known * halting - _divided(2 * self._cost.largest_price() * first_failure, table, among=halting)


class ClassRewards(SubsetRewards):
    """The labels halt together, and each pays for the one decision."""

    def _for_locking(self, table: np.ndarray, runner: Runner, halting: np.ndarray, decided: np.ndarray) -> np.ndarray:
        if self._expected:
            error = self._cost.risk(runner.proba.T)
        else:
            error = self._cost.error(decided.T, (table[_EXTRA_FOR_YES] > 0).T)
        return table[_KNOWN] * halting * (1 - 2 * error.T)


class AlarmRewards(Rewards):
    """Watching is free, and a label earns `1 − 2·cost` as it halts. Its table holds the truth and the onset."""

    def __init__(self, cost: Cost, n_labels: int, lead: int) -> None:
        super().__init__(cost, n_labels, lead)
        self._lead = lead

    def table(self, data: Dataset) -> np.ndarray:
        assert data.onsets is not None
        return np.array([np.nan_to_num(data.Y).T, data.onsets.T, ~np.isnan(data.Y).T])

    def _all_decided(self, runner: Runner) -> np.ndarray:
        return runner.episode.open

    def _for_reading(self, table: np.ndarray, t: Any, was_open: np.ndarray) -> np.ndarray:
        return np.zeros(was_open.shape)

    def _for_locking(self, table: np.ndarray, runner: Runner, halting: np.ndarray, decided: np.ndarray) -> np.ndarray:
        truth, onset, known = table
        cost = self._cost.of_alarms(decided.T, truth.T, (onset - runner.episode.t).T, self._lead)
        return known * halting * (1 - 2 * cost.T)


def make_rewards(cost: Cost, model: Model, expected: bool) -> Rewards:
    if model.lead is not None:
        return AlarmRewards(cost, model.n_labels, model.lead)
    kind = {"hamming": Rewards, "subset": SubsetRewards, "class": ClassRewards}[cost.loss]
    return kind(cost, model.n_labels, model.horizon, expected)


def _divided(price: Any, table: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Equal parts of what a series owes: the `price`, once for each of its known labels."""
    return among * (price * np.add.reduce(table[_KNOWN]) / np.maximum(np.add.reduce(among), 1))
