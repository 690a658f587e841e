"""Models by name. A model's module is imported only when it is asked for."""

import copy
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from emc_gym.data import Dataset
from emc_gym.models.base import Model
from emc_gym.models.recurrent.torch_model import TorchModel

_LSTM = "emc_gym.models.recurrent.lstm:LSTM"
_MODULES = "emc_gym.models.recurrent.modules"

MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "lstm": (_LSTM, {}),
    "bayes": ("emc_gym.models.bayes:Bayes", {}),
    "ensemble": ("emc_gym.models.summary.ensemble:Ensemble", {}),
    "forest": ("emc_gym.models.summary.staged:Forest", {}),
    "chain": ("emc_gym.models.summary.chain:ChainModel", {}),
    "lstm-deep": (_LSTM, {"head_subsets": 2}),
    "lstm-untrained": (_LSTM, {"pretraining": None}),
    "raw": ("emc_gym.models.recurrent.raw:Raw", {}),
    "gru": (f"{_MODULES}:GRU", {}),
    "tcn": (f"{_MODULES}:TCN", {}),
    "transformer": (f"{_MODULES}:Transformer", {}),
    "wide-deep": (f"{_MODULES}:WideDeep", {}),
}
"""For each name, a `Model` class or a torch module as `"module:Class"`, and its settings."""

_TORCH_MODEL_SETTINGS = ("reads_mask", "pretraining")  # Any others are the module's.
_CACHED_MODELS = 16
_cache: dict[object, Model] = {}


def make_model(model: Any, **settings: Any) -> Model:
    """A `Model` as it is, and otherwise an unfitted one.

    Args:
        model: A name; the import path of a torch module or a `Model`, `"my_module:Net"`; a dict of either as
            `name`, and its settings; or a scikit-learn classifier.
        settings: Arguments of the class behind the name or path, such as `hidden_size`.
    """
    if isinstance(model, Model):
        return model
    if hasattr(model, "get_params") and hasattr(model, "fit"):
        return resolve_name("emc_gym.models.summary.staged:SklearnModel")(model)
    if isinstance(model, dict) and "name" in model:
        settings = model | settings
        model = settings.pop("name")
    if not isinstance(model, str) or (model not in MODELS and ":" not in model):
        raise ValueError(
            "model must be an emc_gym.Model, such as TorchModel(Net), a scikit-learn classifier or one of: "
            f"{', '.join(MODELS)}; or give module:Class. Got {model!r}."
        )
    location, defaults = MODELS.get(model, (model, {}))
    try:
        return _from_class(resolve_name(location), defaults | settings)
    except (ImportError, AttributeError, TypeError) as error:
        raise ValueError(f"Cannot make the model {model!r}: {error}.") from None


def _from_class(cls: Any, settings: dict[str, Any]) -> Model:
    if isinstance(cls, type) and issubclass(cls, Model):
        return cls(**settings)
    ours = {name: settings.pop(name) for name in _TORCH_MODEL_SETTINGS if name in settings}
    return TorchModel(cls, settings, **ours)


def fitted_model(model: Any, train: Dataset, val: Dataset | None, seed: int = 0) -> Model:
    """A fitted `Model` as it is, and otherwise a fitted copy. One of `MODELS` is trained once in each process."""
    if isinstance(model, str) and model in MODELS:
        return copy.deepcopy(NamedFit(model, train, val, seed).cached())
    model = make_model(model)
    return model if model.is_fitted else copy.deepcopy(model).fit(train, val, seed)


@dataclass(frozen=True)
class NamedFit:
    """A model by name, perhaps with settings, and what it is to be fitted on."""

    name: str | dict[str, Any]
    train: Dataset
    val: Dataset | None
    seed: int

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for fits that give the same model."""
        groups = None if self.train.groups is None else self.train.groups.tobytes()
        val = None if self.val is None else self.val.fingerprint
        return repr(self.name), self.train.fingerprint, groups, val, self.seed

    def run(self) -> Model:
        return make_model(self.name).fit(self.train, self.val, self.seed)

    def cached(self) -> Model:
        key = self.key
        if key not in _cache:
            _cache[key] = self.run()
            if len(_cache) > _CACHED_MODELS:
                del _cache[next(iter(_cache))]
        return _cache[key]
