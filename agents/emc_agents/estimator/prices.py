"""The prices that a classifier uses unless it is given some."""

import numpy as np

from emc_gym import Cost, Dataset
from emc_gym.cost import DEFAULT_DELAY

_RARE = 0.2  # Never saying yes to a rarer label costs at least what it would at this frequency.
_CAUTION = 1.5  # Towards a frequency of 0 it costs this many times that, since few positives make a model timid.
_DIGITS = 2


def default_cost(data: Dataset) -> Cost:
    """`Cost()`, but no label is cheapest given up for being rare, and delay goes by the mean length."""
    known = np.maximum((~np.isnan(data.Y)).sum(0), 1)
    frequency = (data.Y == 1).sum(0) / known
    if data.onsets is not None:  # Delay goes by the lead, and an alarm far ahead of a common event has its price.
        return Cost(miss=_compact(_raised(frequency, _RARE)))
    delay = DEFAULT_DELAY * (data.horizon / float(data.last_steps(data.horizon).mean()))
    if data.exclusive:
        # Among many classes all are infrequent. The wrong one costs the mean of a miss and a false alarm.
        miss = 2 * _raised(frequency, _RARE * 2 / data.n_labels) - 1
        return Cost(miss=_compact(miss), delay=delay, loss="class")
    return Cost(_compact(_raised(frequency, _RARE)), _compact(_raised((data.Y == 0).sum(0) / known, _RARE)), delay)


def _raised(frequency: np.ndarray, least: float) -> np.ndarray:
    """Each price: 1 from the `least` frequency up, and for what never happens, which cannot be learnt."""
    shortfall = least / np.where(frequency > 0, np.minimum(frequency, least), least)
    return 1 + _CAUTION * (shortfall - 1)


def _compact(prices: np.ndarray) -> float | np.ndarray:
    prices = prices.round(_DIGITS)
    return float(prices[0]) if np.ptp(prices) == 0 else prices
