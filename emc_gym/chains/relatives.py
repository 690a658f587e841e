"""The classifier chain's relatives: ensembles, stacking and undirected networks."""

from typing import Any

import numpy as np
from scipy.special import expit
from scipy.stats import mode
from sklearn.utils import check_random_state

from emc_gym.chains import search, structure
from emc_gym.chains.base import SEED_LIMIT, LinkedClassifier
from emc_gym.chains.classifier import ClassifierChain
from emc_gym.chains.fitting import NO_PARENTS, LinkFitter, reusable_cv
from emc_gym.chains.links import Link, Matrix, has_probabilities, join

_STACKING_FOLDS = 5
_SWEEPS_PER_BURN_IN_SWEEP = 4
_HASH_LIMIT = 2**62  # A label set's hash stays below this, so it fits in 64 bits.


class EnsembleOfChains(LinkedClassifier):
    """Chains in random orders (Read et al., 2009). `predict` is their vote on each label, and a tie counts as 1.

    `predict_proba` is the mean of their marginals. `structure`, `inference` and `cv` are as in `ClassifierChain`.

    Attributes:
        estimators_: The fitted `ClassifierChain`s.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        n_chains: int = 10,
        structure: str | int = "full",
        inference: str = "auto",
        cv: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_chains = n_chains
        self.structure = structure
        self.inference = inference
        self.cv = cv
        self.random_state = random_state

    def _fit(self, fitter: LinkFitter) -> None:
        settings = {
            "order": "random",
            "structure": self.structure,
            "inference": self.inference,
            "cv": reusable_cv(self.cv),
        }
        seeds = check_random_state(self.random_state).randint(SEED_LIMIT, size=self.n_chains).tolist()
        self.estimators_ = [ClassifierChain(self.estimator, random_state=seed, **settings) for seed in seeds]
        for chain in self.estimators_:  # Sharing the fitter, they check the data once and fit equal links once.
            self._copy_fitted_attributes(chain)
            chain._fit(fitter)
            if hasattr(self, "feature_names_in_"):
                chain.feature_names_in_ = self.feature_names_in_

    def _predict(self, X: Matrix) -> np.ndarray:
        return np.mean([chain._predict(X) for chain in self.estimators_], axis=0) >= 0.5

    def _marginals(self, X: Matrix) -> np.ndarray:
        return np.mean([chain._marginals(X) for chain in self.estimators_], axis=0)


class LabelStacking(LinkedClassifier):
    """Two levels: the first predicts each label alone, and the second reads X and all of the first's predictions.

    Args:
        cv: The folds whose out-of-fold predictions train the second level.
    """

    def __init__(self, estimator: Any, *, cv: Any = _STACKING_FOLDS, random_state: Any = None) -> None:
        self.estimator = estimator
        self.cv = cv
        self.random_state = random_state

    def _fit(self, fitter: LinkFitter) -> None:
        labels = range(self.n_outputs_)
        cv = reusable_cv(_STACKING_FOLDS if self.cv is None else self.cv)
        self._first = fitter.fit_links(dict.fromkeys(labels, NO_PARENTS))
        predicted = [fitter.out_of_fold(label, fitter.X, fitter.folds(cv, label)) for label in labels]
        inputs = join(fitter.X, np.array(predicted))
        self._second = [Link(label, np.array(labels), fitter.fit_model(label, inputs)) for label in labels]

    def _first_level(self, X: Matrix) -> np.ndarray:
        """Its predictions as one path for each row, `[L, N, 1]`."""
        return search.greedy(self._first, X).T[..., None]

    def _predict(self, X: Matrix) -> np.ndarray:
        paths = self._first_level(X)
        return np.hstack([link.predict(X, paths) for link in self._second])

    def _marginals(self, X: Matrix) -> np.ndarray:
        paths = self._first_level(X)
        return expit(np.hstack([link.log_odds(X, paths) for link in self._second]))


class DependencyNetwork(LinkedClassifier):
    """An undirected network, in which each link reads all other labels. It is queried by Gibbs sampling.

    `predict` is the label set drawn most often, and `predict_proba` the mean over the draws.

    Args:
        structure: `"full"`, or a number k for the k labels that share most information with a link's own.
        n_paths: The samplers that run side by side for each row.
        n_sweeps: The sweeps over all labels that each sampler records, after a quarter as many of burn-in.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        structure: str | int = "full",
        n_paths: int = 64,
        n_sweeps: int = 20,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.structure = structure
        self.n_paths = n_paths
        self.n_sweeps = n_sweeps
        self.random_state = random_state

    def sample(self, X: Any, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """The last states of independent samplers, `[N, n_samples, L]`."""
        X = self._check_features(X)
        rng = self._sampling_rng(random_state)
        paths, _ = search.draw(self._start, X, self._random_uniforms(X, n_samples, rng))
        for _ in range(self.n_sweeps):
            paths, _ = search.draw(self._links, X, self._random_uniforms(X, n_samples, rng), start=paths)
        return self._format_output(paths.transpose(1, 2, 0))

    def _fit(self, fitter: LinkFitter) -> None:
        if not has_probabilities(self.estimator):
            raise ValueError(f"Gibbs sampling needs probabilities, but {self.estimator!r} has no predict_proba.")
        labels = tuple(range(self.n_outputs_))
        max_parents = self._max_parents()
        dependence = structure.pairwise_dependence(fitter)
        graph = {}
        for label in labels:
            others = [other for other in labels if other != label]
            graph[label] = structure.choose_parents(label, others, max_parents, dependence)
        self._links = fitter.fit_links(graph)
        # Tightly bound labels trap a sampler where it starts, so it starts from a draw of a directed chain.
        self._start = fitter.fit_links(structure.graph(labels, max_parents, dependence))

    def _gibbs(self, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """The recorded paths and their log-odds, both `[L, N, n_sweeps · n_paths]`."""

        def uniforms(sweep: int) -> np.ndarray:
            return search.sobol_uniforms(self._seed + sweep, self.n_outputs_, self.n_paths)

        burn_in = self.n_sweeps // _SWEEPS_PER_BURN_IN_SWEEP
        recorded_paths = []
        recorded_log_odds = []
        paths, _ = search.draw(self._start, X, uniforms(0))
        for sweep in range(1, burn_in + self.n_sweeps + 1):
            paths, log_odds = search.draw(self._links, X, uniforms(sweep), start=paths)
            if sweep > burn_in:
                recorded_paths.append(paths)
                recorded_log_odds.append(log_odds)
        return np.dstack(recorded_paths), np.dstack(recorded_log_odds)

    def _predict(self, X: Matrix) -> np.ndarray:
        label_hashes = np.random.default_rng(0).integers(_HASH_LIMIT // self.n_outputs_, size=self.n_outputs_)

        def commonest_set(batch: Matrix) -> np.ndarray:
            paths, _ = self._gibbs(batch)
            hashes = np.einsum("l,lnw->nw", label_hashes, paths)  # One number stands for each label set.
            commonest = mode(hashes, axis=1, keepdims=True).mode
            return search.select_paths(paths, (hashes == commonest).argmax(axis=1))

        return search.in_batches(commonest_set, X, self.n_paths * self.n_outputs_)

    def _marginals(self, X: Matrix) -> np.ndarray:
        def mean_proba(batch: Matrix) -> np.ndarray:
            _, log_odds = self._gibbs(batch)
            return expit(log_odds).mean(axis=2).T

        return search.in_batches(mean_proba, X, self.n_paths * self.n_outputs_)
