"""Rewards, as a function of an episode's records and the truth."""

from typing import Any

import numpy as np

from emc_gym.cost import Cost

REWARDS = ("outcome", "shaped", "risk")


class Rewards:
    """Pays each label `1 − 2·cost` over an episode: delay at each step read, the outcome when it halts.

    Arrays have the label axis first and then `batch_axes` more, as in `Episode`.
    """

    def __init__(self, cost: Cost, n_labels: int, horizon: int, batch_axes: int) -> None:
        self._cost = cost
        self._thresholds = cost.thresholds(n_labels).reshape(n_labels, *[1] * batch_axes)
        truths = np.tile([[0.0], [1.0], [np.nan]], n_labels)
        for_0, for_1 = (1 - 2 * cost.error(np.array(decided), truths) for decided in (0, 1))
        self._stakes = np.nan_to_num([for_0, for_1 - for_0, ~np.isnan(truths)]).reshape(3, -1)
        self._step_price = self.step_price = 2 * np.diff(cost.delay_prices(horizon), prepend=0)

    def scale_delay(self, factor: float) -> None:
        self.step_price = factor * self._step_price

    def stakes(self, Y: np.ndarray) -> np.ndarray:
        """`Y [..., L]` to `[3, L, ...]`: the pay for deciding 0, the extra for deciding 1, and 1 where Y is known."""
        # The three are worked out for a truth of 0, 1 and unknown, and looked up.
        truth = np.moveaxis(np.where(np.isnan(Y), 2, Y).astype(np.intp), -1, 0)
        label = np.arange(len(truth)).reshape(-1, *[1] * (truth.ndim - 1))
        return self._stakes.take(truth * len(truth) + label, axis=1)

    def outcome(self, stakes: np.ndarray, proba: np.ndarray) -> np.ndarray:
        """What halting on `proba` earns, delay aside: the paper's ±1 under the default error prices."""
        return stakes[0] + stakes[1] * (proba > self._thresholds)

    def paid(
        self, stakes: np.ndarray, proba: np.ndarray, t: Any, was_open: np.ndarray, halting: np.ndarray
    ) -> np.ndarray:
        """The label rewards of step `t`."""
        rewards = stakes[2] * was_open
        rewards *= -self.step_price[t]
        if np.count_nonzero(halting):
            rewards += self.outcome(stakes, proba) * halting
        return rewards

    def potential(self, stakes: np.ndarray, proba: np.ndarray, t: Any, is_open: np.ndarray) -> np.ndarray:
        """The pay for halting every open label now: the potential that shaping uses."""
        return self.paid(stakes, proba, t, is_open, is_open)


class RiskRewards(Rewards):
    """Pays by the model's expected error in place of the realised one."""

    def outcome(self, stakes: np.ndarray, proba: np.ndarray) -> np.ndarray:
        return stakes[2] * (1 - 2 * self._cost.risk(proba.T).T)
