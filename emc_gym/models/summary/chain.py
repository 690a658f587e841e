"""A classifier chain with logistic links, over statistics of the series so far."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from emc_gym.chains import ClassifierChain, search
from emc_gym.chains.links import Affine, Link, as_affine
from emc_gym.models.summary.staged import StagedModel
from emc_gym.saving.fields import Count, Indices, Whole

_INVERSE_PENALTY = 0.1
_MAX_ITERATIONS = 1000
_PARENTS = search.MAX_EXACT_MARGINALS - 1  # A full chain wherever its marginals are exact, and a linear cost beyond.


@dataclass(frozen=True, eq=False)
class LinearChain:
    """A fitted chain of linear links, kept as arrays.

    Attributes:
        links: In the chain's order: a label, its parents, and the weights and intercept of its `Affine`.
        sampled_paths: For the marginals, where the labels are too many for exact ones.
    """

    links: list[tuple[Whole, Indices, Any, Any]]
    sampled_paths: Count = 64

    @classmethod
    def of(cls, chain: ClassifierChain) -> "LinearChain":
        links: list[Any] = []
        for label, model in zip(chain.order_.tolist(), chain.estimators_, strict=True):
            affine = as_affine(model)
            assert affine is not None
            links.append((label, np.array(chain.parents_[label], int), *affine))
        return cls(links)

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        chain = [Link(label, parents, Affine(*affine)) for label, parents, *affine in self.links]
        return search.marginals(chain, features.astype(np.float64), self.sampled_paths, seed=0)


@dataclass(eq=False, repr=False)
class ChainModel(StagedModel):
    """The model named `"chain"`: a logistic chain for each stage, whose marginals are the probabilities.

    Args:
        structure: As in `ClassifierChain`. `"none"` gives the same links without the dependence.
    """

    structure: str | int = _PARENTS

    def _estimator(self) -> ClassifierChain:
        return logistic_chain(self.structure)

    def _kept(self, fitted: ClassifierChain) -> LinearChain:
        return LinearChain.of(fitted)


def logistic_chain(structure: str | int) -> ClassifierChain:
    return ClassifierChain(LogisticRegression(C=_INVERSE_PENALTY, max_iter=_MAX_ITERATIONS), structure=structure)
