"""What a frozen model said about series that it never trained on: all that a stopping rule learns from."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from emc_gym import Cost, Dataset, Model
from emc_gym.models import Paths
from emc_gym.models.blend import log_odds
from emc_gym.models.paths import checkpoints

_MAX_VALUES = 3_000_000
_FLOOR = 1e-7
_ENSEMBLE_LAG = 0.06


def margins(proba: np.ndarray, cost: Cost) -> np.ndarray:
    """The log-odds beyond the cost's decision threshold."""
    threshold = _threshold_log_odds(cost.miss, cost.false_alarm, proba.shape[-1])
    return (log_odds(proba, _FLOOR) - threshold).astype(np.float32)


@lru_cache(maxsize=16)
def _threshold_log_odds(miss: Any, false_alarm: Any, n_labels: int) -> np.ndarray:
    return log_odds(Cost(miss, false_alarm).thresholds(n_labels), _FLOOR)


@dataclass(frozen=True)
class Record:
    """N series at K checkpoints. After its end a series repeats its last step, so waiting changes nothing.

    Attributes:
        checkpoints: `[K]`, ending at the horizon.
        steps: `[K, N]`, the steps read by each checkpoint.
        proba: `[K, N, L]`.
        trusted: Whether the model is calibrated, so that its risk can stand in for its errors.
        out_of_fold: Whether most of it comes from single members of a cross-fitted model.
    """

    checkpoints: np.ndarray
    steps: np.ndarray
    proba: np.ndarray
    Y: np.ndarray
    cost: Cost
    trusted: bool
    out_of_fold: bool

    @classmethod
    def of(cls, model: Model, parts: list[Dataset], cost: Cost, at: np.ndarray | None = None) -> Self:
        at = checkpoints(parts[0], model.horizon) if at is None else at
        steps, proba = [], []
        for data in parts:
            paths = Paths(model, data)
            steps.append(np.minimum(at[:, None], paths.lengths))
            proba.append(paths.proba[paths.starts + steps[-1] - 1])
        return cls(
            at,
            np.hstack(steps),
            np.hstack(proba),
            np.vstack([data.Y for data in parts]),
            cost,
            model.calibrated,
            model.out_of_fold(parts[0]) is not None,
        )

    def subset(self, series: np.ndarray) -> Self:
        return replace(self, steps=self.steps[:, series], proba=self.proba[:, series], Y=self.Y[series])

    def sample(self, values: int = _MAX_VALUES) -> Self:
        """Random series with about that many probabilities in all, or at least 500 series."""
        count = max(values // self.proba[:, 0].size, 500)
        return self if count >= len(self.Y) else self.subset(np.random.default_rng(0).permutation(len(self.Y))[:count])

    @property
    def horizon(self) -> int:
        return int(self.checkpoints[-1])

    @cached_property
    def margin(self) -> np.ndarray:
        return margins(self.proba, self.cost)

    @cached_property
    def error(self) -> np.ndarray:
        """The error cost of deciding at each checkpoint, `[K, N, L]`; the model's own risk for an unknown label."""
        error = self.cost.error(self.cost.decide(self.proba), self.Y)
        return np.where(np.isnan(self.Y), self.cost.risk(self.proba), error).astype(np.float32)

    @cached_property
    def expected_error(self) -> np.ndarray:
        """The least noisy estimate of `error` that can be believed."""
        return self.cost.risk(self.proba).astype(np.float32) if self.trusted else self.error

    @cached_property
    def ranked_right_margins(self) -> tuple[np.ndarray, np.ndarray]:
        """The sizes of the right predictions' margins in rising order, `[K, N, L]`, and their number, `[K, L]`."""
        right = (self.margin > 0) == self.Y
        return np.sort(np.where(right, np.abs(self.margin), np.inf), axis=1), right.sum(1)

    @cached_property
    def running(self) -> np.ndarray:
        """`[K, N]`, True where a series has a later step."""
        return self.steps < self.steps[-1]

    def delay(self, price: float | None) -> np.ndarray:
        """The delay paid by each checkpoint, `[K, N]`: the cost's own, or at that `price` for the whole horizon."""
        return self.cost.delay_prices(self.horizon)[self.steps] if price is None else price * self.steps / self.horizon

    def at(self, table: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """A `table [K, N]` or `[K, N, L]` at each label's checkpoint `stops [N, L]`."""
        return np.take_along_axis(np.atleast_3d(table), stops[None], axis=0)[0]

    def aim(self, budget: float) -> float:
        """The earliness here at which the model will spend `budget` on new series."""
        # The mean of five members wavers less than one of them, so it reaches a level a little later.
        return budget - _ENSEMBLE_LAG * self.out_of_fold * (budget - 1 / self.horizon) * (1 - budget)

    def earliness(self, stops: np.ndarray) -> float:
        return float(self.at(self.steps, stops).mean() / self.horizon)
