"""The folds on which the ensemble is cross-fitted."""

import numpy as np

from emc_gym.data import Dataset
from emc_gym.data.splitting import folds
from emc_gym.metrics import has_both_classes

_FOLDS = 12  # Members that cost a fit for each fold join them into halves or thirds.
_MANY_SERIES = 1500  # From here on, so many folds would only cost time.
_FOLDS_OF_MANY = 6
_FEW_GROUPS = 8
_GROUPS_TO_LEARN_FROM = 2
_BLOCKS = 6


def cross_fitting_folds(train: Dataset, seed: int) -> np.ndarray:
    """Each series' fold, `[N]`. A group stays whole, unless the groups are too few to learn without one."""
    unit = train.units
    if train.groups is not None and _too_few_groups(train.Y, unit):
        unit = _blocks(unit)
    elif unit.max() == 0:  # All are copies of one series.
        unit = np.arange(len(train))
    return folds(len(train), unit, _FOLDS if len(train) < _MANY_SERIES else _FOLDS_OF_MANY, seed)


def _too_few_groups(Y: np.ndarray, group: np.ndarray) -> bool:
    """Whether holding one out could leave a label's yes or no in fewer than two groups."""
    n_groups = group.max() + 1
    if n_groups >= _FEW_GROUPS:
        return False
    varying = Y[:, has_both_classes(Y, axis=0)]
    shown_by = [sum((varying[group == g] == value).any(0) for g in range(n_groups)) for value in (0, 1)]
    return n_groups == 1 or bool((np.array(shown_by) <= _GROUPS_TO_LEARN_FROM).any())


def _blocks(group: np.ndarray) -> np.ndarray:
    """Each group cut into runs of consecutive series. Windows of a recording are most like their neighbours."""
    block = np.empty(len(group), int)
    for g in range(group.max() + 1):
        series = np.flatnonzero(group == g)
        block[series] = g * _BLOCKS + np.arange(len(series)) * _BLOCKS // len(series)
    return block
