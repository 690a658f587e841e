"""Models by name, trained on the training split."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from emc_gym.data import Dataset
from emc_gym.models.base import Model
from emc_gym.models.bayes import Bayes
from emc_gym.models.lstm import LSTM

_CACHE_SIZE = 16


def _lstm(train: Dataset, val: Dataset, seed: int) -> Model:
    from emc_gym.models.supervised import pretrained_lstm  # Keeps torch out of `import emc_gym`.

    return pretrained_lstm(train, val, seed)


def _bayes(train: Dataset, val: Dataset, seed: int) -> Model:
    if train.task is None:
        raise ValueError('The exact posterior, model="bayes", is known only for the generated tasks.')
    return Bayes(train.task)


def _ensemble(train: Dataset, val: Dataset, seed: int) -> Model:
    from emc_gym.models.ensemble import Ensemble

    # The folds imitate the caller's split: if that parts groups, new series will come from known groups too.
    parted = val.groups is not None and train.groups is not None and np.isin(val.groups, train.groups).any()
    return Ensemble(train, seed, grouped=not parted or val.fingerprint == train.fingerprint)


def _forest(train: Dataset, val: Dataset, seed: int) -> Model:
    from emc_gym.models.prefix import Forest  # Keeps scikit-learn out of `import emc_gym`.

    return Forest(train, val, seed)


def _chain(train: Dataset, val: Dataset, seed: int) -> Model:
    from emc_gym.models.chain import ChainModel

    return ChainModel(train, val, seed)


def _deep_lstm(train: Dataset, val: Dataset, seed: int) -> Model:
    from emc_gym.models.deep import DeepLSTM
    from emc_gym.models.supervised import pretrained_lstm

    return pretrained_lstm(train, val, seed, kind=DeepLSTM)


MODELS: dict[str, Callable[[Dataset, Dataset, int], Model]] = {
    "lstm": _lstm,
    "bayes": _bayes,
    "ensemble": _ensemble,
    "forest": _forest,
    "chain": _chain,
    "lstm-deep": _deep_lstm,
    "lstm-untrained": lambda train, val, seed: LSTM(train, seed=seed),
}
CROSS_FITTED = {"ensemble"}  # These give out-of-fold paths for their training series.
_trained: dict[tuple[object, ...], Model] = {}


def check_model_name(name: object) -> None:
    if not isinstance(name, str) or name not in MODELS:
        raise ValueError(
            f"model must be an emc_gym.Model, a scikit-learn classifier or one of: {', '.join(MODELS)}; got {name!r}."
        )


def trained_model(model: Any, train: Dataset, val: Dataset, seed: int = 0) -> Model:
    """A model object as it is; a scikit-learn classifier, fitted as a `PrefixModel`; or for a name,
    a copy of that model, trained once per process.
    """
    if isinstance(model, Model):
        return model
    if hasattr(model, "get_params") and hasattr(model, "predict"):
        from emc_gym.models.prefix import PrefixModel

        return PrefixModel(model, train, val, seed)
    check_model_name(model)
    if (key := cache_key(model, train, val, seed)) not in _trained:
        remember(key, MODELS[model](train, val, seed))
    return copy.deepcopy(_trained[key])


def cache_key(name: str, train: Dataset, val: Dataset, seed: int) -> tuple[object, ...]:
    """All that decides a named model."""
    groups = (None if data.groups is None else data.groups.tobytes() for data in (train, val))
    return name, train.fingerprint, val.fingerprint, *groups, seed


def remember(key: tuple[object, ...], model: Model) -> None:
    """Put a model into this process's cache, even if another process trained it."""
    if key not in _trained and len(_trained) == _CACHE_SIZE:
        del _trained[next(iter(_trained))]
    _trained[key] = model
