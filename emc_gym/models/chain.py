"""A classifier chain with logistic links, over statistics of the series so far."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from emc_gym.chains import ClassifierChain, search
from emc_gym.chains.links import Affine, Link, as_affine
from emc_gym.data import Dataset
from emc_gym.models.prefix import PrefixModel
from emc_gym.storage import storable

_C = 0.1
_PARENTS = search.MAX_EXACT_MARGINALS - 1  # A full chain wherever its marginals are exact, and a linear cost beyond.
_PATHS = 64


@storable("linear-chain")
class LinearChain:
    """A fitted chain of linear links, kept as arrays."""

    def __init__(self, chain: ClassifierChain) -> None:
        self.links: list[tuple[Any, ...]] = [
            (label, np.array(chain.parents_[label], int), *as_affine(model))  # type: ignore[misc]
            for label, model in zip(chain.order_.tolist(), chain.estimators_, strict=True)
        ]

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        chain = [Link(label, parents, Affine(*affine)) for label, parents, *affine in self.links]
        return search.marginals(chain, features.astype(np.float64), _PATHS, seed=0)


@storable("chain")
class ChainModel(PrefixModel):
    """The model named `"chain"`: a logistic chain for each stage, whose marginals are the probabilities.

    Args:
        structure: As in `ClassifierChain`. `"none"` gives the same links without the dependence.
    """

    def __init__(self, train: Dataset, val: Dataset, seed: int = 0, structure: str | int = _PARENTS) -> None:
        super().__init__(logistic_chain(structure), train, val, seed)

    def _fitted(self, estimator: Any, features: np.ndarray, Y: np.ndarray) -> LinearChain:
        return LinearChain(super()._fitted(estimator, features, Y))


def logistic_chain(structure: str | int) -> ClassifierChain:
    return ClassifierChain(LogisticRegression(C=_C, max_iter=1000), structure=structure)
