"""The one cost that drives rewards, stopping rules and scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from numbers import Real
from typing import Any

import numpy as np

from emc_gym.saving.fields import Finite


@dataclass(frozen=True)
class Cost:
    """A label costs `miss` or `false_alarm` if it is wrong, plus `delay · τ / horizon`.

    Args:
        miss: The price of deciding 0 when the truth is 1: a number, or one per label.
        false_alarm: The price of deciding 1 when the truth is 0: a number, or one per label.
        delay: The price of reading to the horizon, or an increasing function of `τ / horizon`.

    The methods take arrays whose last axis is the label.
    """

    miss: Any = 1.0
    false_alarm: Any = 1.0
    delay: float | Callable[[float], float] = 0.3

    def __post_init__(self) -> None:
        for name in ("miss", "false_alarm"):
            price = np.asarray(getattr(self, name))
            is_numeric = price.dtype.kind in "iuf" and price.ndim <= 1
            if not is_numeric or not np.all((price > 0) & (price < np.inf)):
                raise ValueError(f"{name} must be a positive number, or one per label; got {getattr(self, name)!r}.")
            hashable = tuple(map(float, price)) if price.ndim else float(price)
            object.__setattr__(self, name, hashable)
        if not callable(self.delay) and not (isinstance(self.delay, Real) and 0 <= self.delay < np.inf):
            raise ValueError(f"delay must be a number of at least 0, or a function; got {self.delay!r}.")

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "Cost":
        """The inverse of `dataclasses.asdict`, which is how an env's spec writes a cost as JSON."""
        arguments = dict(fields)
        if isinstance(arguments.get("delay"), Mapping):
            arguments["delay"] = DelayTable(tuple(arguments["delay"]["prices"]))
        return cls(**arguments)

    def error_prices(self, n_labels: int) -> tuple[np.ndarray, np.ndarray]:
        """`miss` and `false_alarm`, each `[L]`."""
        return _per_label("miss", self.miss, n_labels), _per_label("false_alarm", self.false_alarm, n_labels)

    def delay_prices(self, horizon: int) -> np.ndarray:
        """The delay paid by a label that halts at step τ, indexed by τ. Entry 0 is 0."""
        shares = np.arange(1, horizon + 1) / horizon
        curve = [self.delay(share) for share in shares] if callable(self.delay) else self.delay * shares
        prices = np.array([0.0, *curve])
        if not np.isfinite(prices).all() or (np.diff(prices) < 0).any():
            raise ValueError("The delay curve must be finite, at least 0 and never fall between 0 and 1.")
        return prices

    def tabulated(self, horizon: int) -> "Cost":
        """The same cost up to `horizon`, with a delay function replaced by its values, which can be stored."""
        if not callable(self.delay):
            return self
        return replace(self, delay=DelayTable(tuple(self.delay_prices(horizon))))

    def thresholds(self, n_labels: int) -> np.ndarray:
        """The probability above which deciding 1 is cheaper than deciding 0, `[L]`."""
        miss, false_alarm = self.error_prices(n_labels)
        return (false_alarm / (miss + false_alarm)).astype(np.float32)

    def decide(self, proba: np.ndarray) -> np.ndarray:
        """The cheaper hard label under `proba`; 0 on a tie."""
        return self.decision_rule(proba.shape[-1])(proba).astype(np.int8)

    def decision_rule(self, n_labels: int, batch_axes: int = 0) -> Callable[[np.ndarray], np.ndarray]:
        """`decide`, as booleans, for probabilities with that many more axes after the label's."""
        thresholds = self.thresholds(n_labels).reshape(n_labels, *[1] * batch_axes)
        return partial(np.less, thresholds)

    def risk(self, proba: np.ndarray) -> np.ndarray:
        """The expected error cost of deciding now, if `proba` is right."""
        miss, false_alarm = self.error_prices(proba.shape[-1])
        return np.minimum(miss * proba, false_alarm * (1 - proba))

    def error(self, decided: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """The error cost of the hard labels `decided`; NaN where `Y` is unknown."""
        miss, false_alarm = self.error_prices(Y.shape[-1])
        return np.where(decided, false_alarm * (1 - Y), miss * Y)

    def largest_price(self) -> float:
        """Of any error."""
        return float(max(np.max(self.miss), np.max(self.false_alarm)))

    def total(self, decided: np.ndarray, Y: np.ndarray, steps: np.ndarray, horizon: int) -> np.ndarray:
        """The error and delay cost of each label; NaN where `Y` is unknown."""
        return self.error(decided, Y) + self.delay_prices(horizon)[steps]


@dataclass(frozen=True)
class DelayTable:
    """A delay curve through `prices`, which lie evenly from 0 to the horizon."""

    prices: tuple[Finite, ...]

    def __call__(self, share: float) -> float:
        step = share * (len(self.prices) - 1)
        before = min(int(step), len(self.prices) - 2)
        return float(np.interp(step - before, (0, 1), self.prices[before : before + 2]))


@lru_cache
def _per_label(name: str, price: float | tuple[float, ...], n_labels: int) -> np.ndarray:
    """Cached, since rewards and policies ask at every step."""
    if isinstance(price, tuple) and len(price) != n_labels:
        raise ValueError(f"{name} has {len(price)} prices but there are {n_labels} labels.")
    prices = np.full(n_labels, price)
    prices.flags.writeable = False
    return prices


def check_cost(cost: object, n_labels: int) -> None:
    if not isinstance(cost, Cost):
        raise TypeError(f"cost must be an emc_gym.Cost, such as Cost(delay=0.3); got {cost!r}.")
    cost.error_prices(n_labels)
