"""Turns what a caller gives the estimator into data sets and readings."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from emc_gym import Dataset
from emc_gym.data import checks

if TYPE_CHECKING:
    from emc_agents.estimator.classifier import EarlyClassifier


def labelled(X: Any, Y: Any, groups: Any = None, horizon: int | None = None) -> Dataset:
    """The series to learn from."""
    if not isinstance(X, Dataset):
        if Y is None:
            raise ValueError("fit requires y to be passed, but the target y is None. Only a Dataset holds its labels.")
        return Dataset(X, Y, groups=groups, horizon=horizon, label_names=getattr(Y, "columns", None))
    if Y is not None:
        raise ValueError("A Dataset holds its own labels, so leave Y out.")
    data = copy.copy(X).subset()
    if groups is not None:
        data.groups = checks.group_ids(groups, len(data))
    if horizon is not None:
        data._horizon = checks.whole_number(horizon, "horizon")
    return data


def validation_series(validation: Any, train: Dataset) -> Dataset:
    """From a `Dataset`, `(X, Y)` or `(X, Y, groups)`."""
    if isinstance(validation, Dataset):
        return validation
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise ValueError("validation must be a Dataset, (X, Y) or (X, Y, groups).")
    return labelled(*validation)


def unlabelled(X: Any, classifier: "EarlyClassifier") -> Dataset:
    """The series to decide, with unknown labels."""
    data = X if isinstance(X, Dataset) else Dataset(X, np.full(len(X) if np.iterable(X) else 0, np.nan))
    if data.n_features != classifier.n_features_in_:
        raise ValueError(
            f"X has {data.n_features} features, but EarlyClassifier is expecting {classifier.n_features_in_} "
            "features as input. Its shape must be [series, steps, variables]."
        )
    return data


def readings(x: Any, feature_names: tuple[str, ...], n_series: int | None) -> np.ndarray:
    """One step of a stream as `[B, M]`. `n_series` is None for a single series."""
    values = checks._numbers(x, "A reading")
    shape = (len(feature_names),) if n_series is None else (n_series, len(feature_names))
    if values.shape != shape:
        raise ValueError(f"A reading must have shape {shape}, one value for each variable; got {values.shape}.")
    values = values.reshape(-1, len(feature_names))
    if np.isinf(values).any():
        name = feature_names[np.isinf(values).any(0).argmax()]
        raise ValueError(f"{name} is infinite or too large for float32. Use NaN for a reading that was not measured.")
    return values
