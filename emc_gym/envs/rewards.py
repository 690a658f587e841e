"""Rewards, as a function of the decisions and the truth."""

from typing import Any

import numpy as np

from emc_gym.cost import Cost

REWARDS = ("outcome", "shaped", "risk")

# The rows of a reward table.
_FOR_NO = 0  # The reward for deciding 0.
_EXTRA_FOR_YES = 1  # What deciding 1 adds to that.
_KNOWN = 2  # 1 if the label is known; an unknown one earns and pays nothing.

_TRUTHS = np.array([0.0, 1.0, np.nan])
_UNKNOWN = 2  # Its place among those.


class Rewards:
    """Pays each label `1 − 2·cost` over an episode: delay at each step read, the outcome when it halts.

    Arrays have the label axis first, as in `Episode`.

    Attributes:
        step_price: What reading step t takes from a label's reward, indexed by t.
    """

    def __init__(self, cost: Cost, n_labels: int, horizon: int) -> None:
        truths = np.tile(_TRUTHS[:, None], n_labels)
        for_no = 1 - 2 * cost.error(np.array(0), truths)
        for_yes = 1 - 2 * cost.error(np.array(1), truths)
        self._by_truth = np.nan_to_num([for_no, for_yes - for_no, ~np.isnan(truths)]).reshape(3, -1)
        self._unscaled_step_price = 2 * np.diff(cost.delay_prices(horizon), prepend=0)
        self.scale_delay(1.0)

    def scale_delay(self, factor: float) -> None:
        self.step_price = factor * self._unscaled_step_price
        self._step_reward = -self.step_price

    def table(self, Y: np.ndarray) -> np.ndarray:
        """The reward table `[3, L, ...]` of the labels `Y [..., L]`."""
        truth = np.moveaxis(np.where(np.isnan(Y), _UNKNOWN, Y).astype(np.intp), -1, 0)
        n_labels = len(truth)
        label = np.arange(n_labels).reshape(-1, *[1] * (truth.ndim - 1))
        return self._by_truth.take(truth * n_labels + label, axis=1)

    def outcome(self, table: np.ndarray, decided: np.ndarray, proba: np.ndarray) -> np.ndarray:
        """What these decisions earn, delay aside: the paper's ±1 under the default error prices."""
        return table[_FOR_NO] + table[_EXTRA_FOR_YES] * decided

    def of_step(
        self,
        table: np.ndarray,
        t: Any,
        was_open: np.ndarray,
        halting: np.ndarray,
        decided: np.ndarray,
        proba: np.ndarray,
    ) -> np.ndarray:
        """The label rewards of step `t`."""
        rewards = table[_KNOWN] * was_open
        rewards *= self._step_reward[t]
        if np.count_nonzero(halting):
            rewards += self.outcome(table, decided, proba) * halting
        return rewards

    def of_halting(self, table: np.ndarray, t: Any, decided: np.ndarray, proba: np.ndarray) -> np.ndarray:
        """Those of step `t` if every label is open and halts."""
        return self.outcome(table, decided, proba) + table[_KNOWN] * self._step_reward[t]


class RiskRewards(Rewards):
    """Pays by the model's expected error in place of the realised one."""

    def __init__(self, cost: Cost, n_labels: int, horizon: int) -> None:
        super().__init__(cost, n_labels, horizon)
        self._cost = cost

    def outcome(self, table: np.ndarray, decided: np.ndarray, proba: np.ndarray) -> np.ndarray:
        return table[_KNOWN] * (1 - 2 * self._cost.risk(proba.T).T)
