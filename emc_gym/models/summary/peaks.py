"""How much higher a fold's members peak than the deployed ones, which are their mean and so jitter less.

An alarm goes by a series' peak. A level that was set on the folds' peaks would be too high for the deployed model.
"""

import numpy as np

from emc_gym.data import Dataset
from emc_gym.data.series import starts_of
from emc_gym.logistic import log_odds, sigmoid

_QUANTILES = np.linspace(0.8, 0.98, 10)  # Of the peaks without an event: where alarm levels usually lie.
_FEWEST_SERIES = 100
_FLOOR = 1e-7


def excess(by_a_fold: np.ndarray, deployed: np.ndarray, data: Dataset) -> np.ndarray:
    """`[L]` in log-odds, from the probabilities `[steps of all series, L]` that both give for training series.

    Both have seen those, a fold's members more so. That lowers their peaks, so this errs towards 0.
    """
    starts = starts_of(data.lengths)
    peaks = log_odds(np.maximum.reduceat(np.array([by_a_fold, deployed]), starts, axis=1), _FLOOR)
    found = np.zeros(data.n_labels)
    for label in np.flatnonzero((data.Y == 0).sum(0) >= _FEWEST_SERIES):
        theirs, ours = np.quantile(peaks[:, data.Y[:, label] == 0, label], _QUANTILES, axis=1).T
        found[label] = max((theirs - ours).mean(), 0)
    return found


def lowered(proba: np.ndarray, by: np.ndarray) -> np.ndarray:
    return sigmoid(log_odds(proba, _FLOOR) - by)
