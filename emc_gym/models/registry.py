"""Models by name. A model's module is imported only when it is asked for."""

import copy
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from emc_gym.data import Dataset
from emc_gym.models.base import Model

MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "lstm": ("emc_gym.models.recurrent.lstm:LSTM", {}),
    "bayes": ("emc_gym.models.bayes:Bayes", {}),
    "ensemble": ("emc_gym.models.summary.ensemble:Ensemble", {}),
    "forest": ("emc_gym.models.summary.staged:Forest", {}),
    "chain": ("emc_gym.models.summary.chain:ChainModel", {}),
    "lstm-deep": ("emc_gym.models.recurrent.lstm:LSTM", {"head_subsets": 2}),
    "lstm-untrained": ("emc_gym.models.recurrent.lstm:LSTM", {"pretraining": None}),
}
"""For each name, the class as `"module:Class"` and its arguments."""

_CACHED_MODELS = 16
_cache: dict[object, Model] = {}


def check_model_name(name: object) -> None:
    if not isinstance(name, str) or name not in MODELS:
        raise ValueError(
            f"model must be an emc_gym.Model, a scikit-learn classifier or one of: {', '.join(MODELS)}; got {name!r}."
        )


def make_model(model: Any) -> Model:
    """A `Model` as it is; and for a name or a scikit-learn classifier, an unfitted one."""
    if isinstance(model, Model):
        return model
    if hasattr(model, "get_params") and hasattr(model, "fit"):
        return resolve_name("emc_gym.models.summary.staged:SklearnModel")(model)
    check_model_name(model)
    location, arguments = MODELS[model]
    return resolve_name(location)(**arguments)


def fitted_model(model: Any, train: Dataset, val: Dataset | None, seed: int = 0) -> Model:
    """A fitted `Model` as it is, and otherwise a fitted copy. A named one is trained once in each process."""
    if isinstance(model, str):
        return copy.deepcopy(NamedFit(model, train, val, seed).cached())
    model = make_model(model)
    return model if model.is_fitted else copy.deepcopy(model).fit(train, val, seed)


@dataclass(frozen=True)
class NamedFit:
    """A named model, and what it is to be fitted on."""

    name: str
    train: Dataset
    val: Dataset | None
    seed: int

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for fits that give the same model."""
        groups = None if self.train.groups is None else self.train.groups.tobytes()
        val = None if self.val is None else self.val.fingerprint
        return self.name, self.train.fingerprint, groups, val, self.seed

    def run(self) -> Model:
        return make_model(self.name).fit(self.train, self.val, self.seed)

    def cached(self) -> Model:
        key = self.key
        if key not in _cache:
            _cache[key] = self.run()
            if len(_cache) > _CACHED_MODELS:
                del _cache[next(iter(_cache))]
        return _cache[key]
