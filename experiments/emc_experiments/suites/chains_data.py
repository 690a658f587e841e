"""The tables of the chains suite: the Mulan collection's (Tsoumakas et al.) where present, and generated ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from emc_gym.data.public import data_folder

LINK = LogisticRegression(max_iter=1000)
_HIDDEN_CAUSES = 3
_FEATURE_SPREAD = 2.0  # The standard deviation of the features' share of a label's margin.
_NOISE_SPREAD = 0.5


class TrainTest(NamedTuple):
    X: np.ndarray
    Y: np.ndarray
    X_test: np.ndarray
    Y_test: np.ndarray


def generated(n_labels: int, n_samples: int = 1000, n_features: int = 20) -> TrainTest:
    """Labels that share hidden causes, so that they depend on each other even given the features."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2 * n_samples, n_features))
    hidden = rng.normal(size=(2 * n_samples, _HIDDEN_CAUSES))
    feature_weights = rng.normal(0, _FEATURE_SPREAD / n_features**0.5, (n_features, n_labels))
    hidden_weights = rng.normal(size=(_HIDDEN_CAUSES, n_labels))
    margins = X @ feature_weights + hidden @ hidden_weights
    Y = (margins + rng.normal(0, _NOISE_SPREAD, margins.shape) > 0).astype(int)
    return TrainTest(X[:n_samples], Y[:n_samples], X[n_samples:], Y[n_samples:])


def mulan_arrays(names: Sequence[str]) -> dict[str, dict[str, np.ndarray]]:
    """The arrays of those sets that the data folder holds."""
    found = {}
    for name in names:
        if _path(name).exists():
            with np.load(_path(name)) as file:
                found[name] = dict(file)
    return found


def mulan_table(arrays: dict[str, np.ndarray]) -> TrainTest:
    """Mulan's own split, standardised by its training part."""
    train = arrays["is_train"]
    X = StandardScaler().fit(arrays["X"][train]).transform(arrays["X"])
    return TrainTest(X[train], arrays["Y"][train], X[~train], arrays["Y"][~train])


def missing_note(names: Sequence[str]) -> str:
    missing = [name for name in names if not _path(name).exists()]
    if not missing:
        return ""
    return (
        f"Left out, for want of their files: {', '.join(missing)}. They are in the Mulan collection "
        f"(github.com/tsoumakas/mulan). Save each as {_path('NAME')}, with the arrays X, Y and, for emotions and "
        "scene, the boolean is_train. EMC_GYM_DATA sets the data folder."
    )


def _path(name: str) -> Path:
    return data_folder() / "tabular" / f"{name}.npz"
