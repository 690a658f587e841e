"""The one cost that drives rewards, stopping rules and scores."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from numbers import Real
from typing import Any

import numpy as np

from emc_gym import logistic
from emc_gym.saving.fields import Finite

LOSSES = ("hamming", "subset", "class")
DEFAULT_DELAY = 0.3


@dataclass(frozen=True)
class Cost:
    """A label costs `miss` or `false_alarm` if it is wrong, plus `delay · τ / horizon`. A series costs their mean.

    Args:
        miss: The price of deciding 0 when the truth is 1: a number, or one per label.
        false_alarm: The price of deciding 1 when the truth is 0: a number, or one per label.
        delay: The price of reading to the horizon: a number, one per label, or an increasing function
            of `τ / horizon`.
        shared_delay: Adds `shared_delay · (the last label's τ) / horizon`.
        loss: With `"subset"`, a series costs one error if any known label is wrong, in place of the mean error.
            With `"class"` the labels are mutually exclusive: they halt together, and one of them is decided.
            The wrong one costs the mean of its `false_alarm` and the true one's `miss`.

    Where events have onsets, `of_alarms` says how the same prices apply.
    The methods take arrays whose last axis is the label.
    """

    miss: Any = 1.0
    false_alarm: Any = 1.0
    delay: float | Sequence[float] | Callable[[float], float] = DEFAULT_DELAY
    shared_delay: float = 0.0
    loss: str = "hamming"

    def __post_init__(self) -> None:
        for name in ("miss", "false_alarm"):
            self._keep_prices(name, np.greater, "a positive number, or one per label")
        if not callable(self.delay):
            self._keep_prices("delay", np.greater_equal, "a number of at least 0, one per label, or a function")
        if not (isinstance(self.shared_delay, Real) and 0 <= self.shared_delay < np.inf):
            raise ValueError(f"shared_delay must be a number of at least 0; got {self.shared_delay!r}.")
        object.__setattr__(self, "shared_delay", float(self.shared_delay))
        if self.loss not in LOSSES:
            raise ValueError(f"loss must be one of {', '.join(LOSSES)}; got {self.loss!r}.")
        if self.loss == "subset" and np.ptp(np.append(self.miss, self.false_alarm)) > 0:
            raise ValueError('With loss="subset" every wrong set has one price, so miss and false_alarm must be equal.')
        if self.loss == "class" and isinstance(self.delay, tuple):
            raise ValueError("Classes halt together, so they have one delay, not one each.")

    def _keep_prices(self, name: str, compare_with_zero: np.ufunc, expected: str) -> None:
        """Check a field, and store it as a float or a tuple, which can be hashed."""
        price = np.asarray(getattr(self, name))
        is_numeric = price.dtype.kind in "iuf" and price.ndim <= 1 and price.size > 0
        if not is_numeric or not np.all(compare_with_zero(price, 0) & (price < np.inf)):
            raise ValueError(f"{name} must be {expected}; got {getattr(self, name)!r}.")
        object.__setattr__(self, name, tuple(map(float, price)) if price.ndim else float(price))

    @property
    def couples_labels(self) -> bool:
        """Whether one label's best halt can depend on what the others do."""
        return self.shared_delay > 0 or self.loss != "hamming"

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
        """A label's own delay if it halts at step τ, indexed by τ from 0: `[horizon + 1]`, or `[horizon + 1, L]`."""
        shares = np.arange(horizon + 1) / horizon
        if not callable(self.delay):
            return np.multiply.outer(shares, self.delay)
        prices = np.array([0.0, *map(self.delay, shares[1:])])
        if not np.isfinite(prices).all() or (np.diff(prices) < 0).any():
            raise ValueError("The delay curve must be finite, at least 0 and never fall between 0 and 1.")
        return prices

    def delays(self, steps: np.ndarray, horizon: int) -> np.ndarray:
        """What each label pays for halting at these `steps`, with what its series pays for the last of them."""
        own = self.delay_prices(horizon)[steps] if callable(self.delay) else steps / horizon * np.asarray(self.delay)
        if not self.shared_delay:
            return own
        return own + self.shared_delay * steps.max(-1, keepdims=True) / horizon

    def of_label(self, label: int) -> "Cost":
        """That label's own prices, with nothing that it shares."""
        prices = {name: getattr(self, name) for name in ("miss", "false_alarm", "delay")}
        return Cost(**{name: price[label] if isinstance(price, tuple) else price for name, price in prices.items()})

    def tabulated(self, horizon: int) -> "Cost":
        """The same cost up to `horizon`, with a delay function replaced by its values, which can be stored."""
        if not callable(self.delay):
            return self
        return replace(self, delay=DelayTable(tuple(self.delay_prices(horizon))))

    def thresholds(self, n_labels: int) -> np.ndarray:
        """The probability above which deciding 1 is cheaper than deciding 0, `[L]`."""
        return _thresholds(self.miss, self.false_alarm, n_labels)

    def decide(self, proba: np.ndarray) -> np.ndarray:
        """The cheaper hard label under `proba`; 0 on a tie. Of classes, the cheapest one."""
        if self.loss == "class":
            cheapest = self._class_risks(proba).argmin(-1, keepdims=True)
            return (cheapest == np.arange(proba.shape[-1])).astype(np.int8)
        return self.decision_rule(proba.shape[-1])(proba).astype(np.int8)

    def decision_rule(self, n_labels: int, batch_axes: int = 0) -> Callable[[np.ndarray], np.ndarray]:
        """Each label's own decision, as booleans, for probabilities with that many more axes after the label's."""
        thresholds = self.thresholds(n_labels).reshape(n_labels, *[1] * batch_axes)
        return partial(np.less, thresholds)

    def risk(self, proba: np.ndarray) -> np.ndarray:
        """The expected cost of each label's own error on deciding now, if `proba` is right. Classes share theirs."""
        if self.loss == "class":
            return self._class_risks(proba).min(-1, keepdims=True).repeat(proba.shape[-1], axis=-1)
        miss, false_alarm = self.error_prices(proba.shape[-1])
        return np.minimum(miss * proba, false_alarm * (1 - proba))

    def largest_risk(self, n_labels: int) -> np.ndarray:
        """`[L]`, which no `risk` exceeds."""
        if self.loss == "class":
            return np.full(n_labels, self.largest_price() * (1 - 1 / n_labels))
        return self.risk(self.thresholds(n_labels))

    def margin(self, proba: np.ndarray) -> np.ndarray:
        """The log-odds beyond the decision threshold. Classes have one column: those against their `risk`."""
        n_labels = proba.shape[-1]
        if self.loss != "class":
            return logistic.margin(proba, self.thresholds(n_labels))
        risk = self._class_risks(proba).min(-1, keepdims=True) / self.largest_price()
        return logistic.margin(1 - risk, np.array(1 / n_labels))

    def per_decision(self, values: np.ndarray) -> np.ndarray:
        """Of `values [..., L]` that classes share, only the first column."""
        return np.ascontiguousarray(values[..., :1]) if self.loss == "class" else values

    def _class_risks(self, proba: np.ndarray) -> np.ndarray:
        """The expected cost of deciding each class."""
        miss, false_alarm = self.error_prices(proba.shape[-1])
        missed = miss * proba
        return (missed.sum(-1, keepdims=True) - missed + false_alarm * (1 - proba)) / 2

    def own_error(self, decided: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """The price of each hard label in `decided` that is wrong; NaN where `Y` is unknown."""
        miss, false_alarm = self.error_prices(Y.shape[-1])
        return np.where(decided, false_alarm * (1 - Y), miss * Y)

    def error(self, decided: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """The error cost of each label: its own, or under the other losses its series'. NaN where `Y` is unknown."""
        own = self.own_error(decided, Y)
        if self.loss == "hamming":
            return own
        if self.loss == "class":
            # Where the true class is none of these, there is no price of missing it, so the other counts twice.
            return (own.sum(-1, keepdims=True) / (1 + Y.sum(-1, keepdims=True))).repeat(Y.shape[-1], axis=-1)
        return np.where(np.isnan(own), np.nan, np.fmax.reduce(own, axis=-1, keepdims=True))

    def largest_price(self) -> float:
        """Of any error."""
        return float(max(np.max(self.miss), np.max(self.false_alarm)))

    def total(self, decided: np.ndarray, Y: np.ndarray, steps: np.ndarray, horizon: int) -> np.ndarray:
        """The error and delay cost of each label, with what its series shares; NaN where `Y` is unknown."""
        return self.error(decided, Y) + self.delays(steps, horizon)

    def of_alarms(self, raised: np.ndarray, Y: np.ndarray, warning: np.ndarray, lead: int) -> np.ndarray:
        """`total` where events have onsets. `warning` is the onset less the step at which the label halted.

        An alarm is free `lead` steps ahead. A later one pays `delay` for the share of the lead that it lost, and
        one after the onset is a miss as well. An earlier one pays up to `false_alarm`, at twice the lead.
        """
        miss, false_alarm = self.error_prices(Y.shape[-1])
        in_time = (raised == 1) & (warning >= 0)
        ahead = np.where(in_time, warning, 0)
        lateness = self.delays(np.maximum(lead - ahead, 0).astype(int), lead)
        error = np.where(in_time, false_alarm * np.clip(ahead / lead - 1, 0, 1), miss)
        return Y * (error + lateness) + (1 - Y) * false_alarm * (raised == 1)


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


@lru_cache
def _thresholds(miss: Any, false_alarm: Any, n_labels: int) -> np.ndarray:
    false_alarms = _per_label("false_alarm", false_alarm, n_labels)
    thresholds = (false_alarms / (_per_label("miss", miss, n_labels) + false_alarms)).astype(np.float32)
    thresholds.flags.writeable = False
    return thresholds


def check_cost(cost: object, n_labels: int) -> None:
    if not isinstance(cost, Cost):
        raise TypeError(f"cost must be an emc_gym.Cost, such as Cost(delay=0.3); got {cost!r}.")
    methods = [name for name, value in vars(Cost).items() if inspect.isfunction(value) and not name.startswith("_")]
    if any(getattr(type(cost), name) is not getattr(Cost, name) for name in methods):
        raise TypeError(
            f"{type(cost).__name__} overrides a method of Cost, but rewards and stopping rules work from its fields, "
            "and would disagree with the scores. Use miss, false_alarm, delay, shared_delay and loss."
        )
    cost.error_prices(n_labels)
    if isinstance(cost.delay, tuple):
        _per_label("delay", cost.delay, n_labels)
