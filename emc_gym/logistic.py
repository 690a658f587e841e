"""Between probabilities and log-odds."""

from functools import lru_cache

import numpy as np

_HALF = np.array(0.5, np.float32)  # NumPy takes twice as long over a Python float on small arrays.
_MARGIN_FLOOR = 1e-7  # About float32's resolution below 1.


def sigmoid(values: np.ndarray) -> np.ndarray:
    """The logistic function by way of tanh, which NumPy vectorises and which cannot overflow."""
    result = values * _HALF
    np.tanh(result, out=result)
    result *= _HALF
    result += _HALF
    return result


def log_odds(proba: np.ndarray, floor: float = 0.0) -> np.ndarray:
    """With `proba` squeezed to lie at least `floor` from 0 and 1."""
    squeezed = floor + (1 - 2 * floor) * proba.astype(np.float64)
    return np.log(squeezed / (1 - squeezed))


def margin(proba: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """How far the log-odds of `proba [..., L]` lie beyond those of the decision `thresholds [L]`."""
    return (log_odds(proba, _MARGIN_FLOOR) - _log_odds_of(*thresholds.ravel().tolist())).astype(np.float32)


@lru_cache
def _log_odds_of(*thresholds: float) -> np.ndarray:
    """Cached, since a live step asks for the same ones every time."""
    return log_odds(np.array(thresholds), _MARGIN_FLOOR)
