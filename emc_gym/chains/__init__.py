"""Classifier and regressor chains as scikit-learn estimators. docs/chains.md is the manual."""

from typing import Any

from emc_gym.chains.classifier import ClassifierChain
from emc_gym.chains.regressor import ProbabilisticRegressorChain, RegressorChain
from emc_gym.chains.relatives import DependencyNetwork, EnsembleOfChains, LabelStacking

__all__ = [
    "ChainHead",
    "ClassifierChain",
    "DependencyNetwork",
    "EnsembleOfChains",
    "LabelStacking",
    "ProbabilisticRegressorChain",
    "RegressorChain",
]


def __getattr__(name: str) -> Any:
    if name != "ChainHead":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from emc_gym.chains.head import ChainHead  # Only this needs torch.

    return ChainHead
