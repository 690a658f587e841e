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
_LARGEST_GROUP = 0.75  # As a share of the series.
_BLOCKS = 6


def cross_fitting_folds(train: Dataset, seed: int) -> np.ndarray:
    """Each series' fold, `[N]`. A group stays whole, unless the groups are too few to learn without one."""
    unit = train.units
    if train.groups is not None and _too_few_groups(train.Y, unit):
        unit = _blocks(unit)
    count = _FOLDS if len(train) < _MANY_SERIES else _FOLDS_OF_MANY
    # From the seed itself, the shuffle could be that of `sampling_order`, and every sample would be one fold.
    return folds(len(train), unit, count, seed=int(np.random.SeedSequence(seed).generate_state(1)[0]))


def sampling_order(fold: np.ndarray) -> np.ndarray:
    """The series in an order whose every start is a sample: one of each fold, and then as stopping rules sample."""
    order = np.random.default_rng(0).permutation(len(fold))
    _, firsts = np.unique(fold[order], return_index=True)
    return np.concatenate((order[firsts], np.delete(order, firsts)))


def _too_few_groups(Y: np.ndarray, group: np.ndarray) -> bool:
    """Whether holding one out could leave few series, or a label's yes or no in fewer than two groups."""
    n_groups = group.max() + 1
    if np.bincount(group).max() > _LARGEST_GROUP * len(group):
        return True
    if n_groups >= _FEW_GROUPS:
        return False
    varying = Y[:, has_both_classes(Y, axis=0)]
    shown_by = [sum((varying[group == g] == value).any(0) for g in range(n_groups)) for value in (0, 1)]
    return bool((np.array(shown_by) <= _GROUPS_TO_LEARN_FROM).any())


def _blocks(group: np.ndarray) -> np.ndarray:
    """Each group cut into runs of consecutive series. Windows of a recording are most like their neighbours."""
    block = np.empty(len(group), int)
    for g in range(group.max() + 1):
        series = np.flatnonzero(group == g)
        block[series] = g * _BLOCKS + np.arange(len(series)) * _BLOCKS // len(series)
    return block
