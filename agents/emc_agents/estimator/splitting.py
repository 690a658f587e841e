"""Decides which series train, which validate and which certify."""

import numpy as np

from emc_agents.guarantee import units
from emc_gym import Dataset

_VALIDATION_SHARE, _CERTIFYING_SHARE = 0.15, 0.25


def hold_out(data: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    """Training and validation series, with whole groups on one side."""
    train, val = data.divide([1 - _VALIDATION_SHARE], seed)
    return train, val


def set_aside(data: Dataset, given: Dataset | None, needed: int, seed: int) -> tuple[Dataset, Dataset]:
    """The series to learn from, and those that only certify: the `given` ones, or else a quarter to a half."""
    kind = "series" if data.groups is None and getattr(given, "groups", None) is None else "groups"
    if given is not None:
        if data.groups is not None and given.groups is None:
            raise ValueError("The training series have groups, so the guarantee needs validation=(X, Y, groups).")
        if data.groups is not None and given.groups is not None and (both := set(data.groups) & set(given.groups)):
            raise ValueError(f"Group {min(both)} is in both the training and the validation series.")
        if (count := units(given).max() + 1) < needed:
            raise ValueError(f"This guarantee needs {needed} labelled validation {kind}, but there are {count}.")
        return data, given
    unit = units(data)
    count = unit.max() + 1
    if count < 2 * needed:
        raise ValueError(
            f"This guarantee needs {needed} labelled {kind} to certify on and as many to train on, {2 * needed} "
            f"in all, but there are {count}. Give more, or allow a larger max_accuracy_loss or a lower confidence."
        )
    chosen = np.random.default_rng(seed).permutation(count)[: max(needed, int(_CERTIFYING_SHARE * count))]
    certifying = np.isin(unit, chosen)
    apart = certifying if data.groups is None else np.isin(data.groups, data.groups[certifying])
    return data.subset(~apart), data.subset(certifying)
