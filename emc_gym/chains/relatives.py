"""The classifier chain's relatives: ensembles, stacking and undirected networks."""

from typing import Any

import numpy as np
from scipy.special import expit
from scipy.stats import mode
from sklearn.utils import check_random_state

from emc_gym.chains import search, structure
from emc_gym.chains.base import LinkedClassifier
from emc_gym.chains.classifier import ClassifierChain
from emc_gym.chains.links import Link, Matrix, join
from emc_gym.chains.training import NO_PARENTS, Trainer, reusable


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
        self.estimator, self.n_chains, self.structure = estimator, n_chains, structure
        self.inference, self.cv, self.random_state = inference, cv, random_state

    def _fit(self, trainer: Trainer) -> None:
        settings = {
            "order": "random",
            "structure": self.structure,
            "inference": self.inference,
            "cv": reusable(self.cv),
        }
        seeds = check_random_state(self.random_state).randint(2**31, size=self.n_chains).tolist()
        self.estimators_ = [ClassifierChain(self.estimator, random_state=seed, **settings) for seed in seeds]
        for chain in self.estimators_:  # Sharing the trainer, they check the data once and fit equal links once.
            self._lend_to(chain)._fit(trainer)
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

    def __init__(self, estimator: Any, *, cv: Any = 5, random_state: Any = None) -> None:
        self.estimator, self.cv, self.random_state = estimator, cv, random_state

    def _fit(self, trainer: Trainer) -> None:
        labels, cv = range(self.n_outputs_), reusable(5 if self.cv is None else self.cv)
        self._first = trainer.chain(dict.fromkeys(labels, NO_PARENTS))
        guesses = [trainer.out_of_fold(label, trainer.X, trainer.folds(cv, label)) for label in labels]
        inputs = join(trainer.X, np.array(guesses))
        self._second = [Link(label, np.array(labels), trainer.fit(label, inputs)) for label in labels]

    def _predict(self, X: Matrix) -> np.ndarray:
        guesses = search.greedy(self._first, X).T[..., None]
        return np.hstack([link.predict(X, guesses) for link in self._second])

    def _marginals(self, X: Matrix) -> np.ndarray:
        guesses = search.greedy(self._first, X).T[..., None]
        return expit(np.hstack([link.log_odds(X, guesses) for link in self._second]))


class DependencyNetwork(LinkedClassifier):
    """An undirected network, in which each link reads all other labels. It is queried by Gibbs sampling.

    `predict` is the label set drawn most often, and `predict_proba` the mean over the draws.

    Args:
        structure: `"full"`, or a number k for the k labels that share most information with a link's own.
        n_paths: The samplers that run side by side for each row.
        n_sweeps: The sweeps over all labels that each sampler records, after a quarter as many to settle.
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
        self.estimator, self.structure = estimator, structure
        self.n_paths, self.n_sweeps, self.random_state = n_paths, n_sweeps, random_state

    def sample(self, X: Any, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """The last states of independent samplers, `[N, n_samples, L]`."""
        X, rng = self._features(X), np.random.default_rng(self.random_state if random_state is None else random_state)
        paths, _ = search.draw(self._start, X, self._fresh_luck(X, n_samples, rng))
        for _ in range(self.n_sweeps):
            paths, _ = search.draw(self._links, X, self._fresh_luck(X, n_samples, rng), paths)
        return self._answer(paths.transpose(1, 2, 0))

    def _fit(self, trainer: Trainer) -> None:
        if not hasattr(self.estimator, "predict_proba"):
            raise ValueError(f"Gibbs sampling needs probabilities, but {self.estimator!r} has no predict_proba.")
        labels, most, strength = tuple(range(self.n_outputs_)), self._most_parents(), structure.dependence(trainer)
        others = {i: structure.strongest(i, labels[:i] + labels[i + 1 :], most, strength) for i in labels}
        self._links = trainer.chain(others)
        # Tightly bound labels trap a sampler where it starts, so it starts from a draw of a directed chain.
        self._start = trainer.chain(structure.graph(labels, most, strength))

    def _gibbs(self, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """The recorded paths and their log-odds, both `[L, N, n_sweeps · n_paths]`."""
        sweeps = 1 + self.n_sweeps // 4 + self.n_sweeps
        first, *later = (search.even_luck(self._seed + sweep, self.n_outputs_, self.n_paths) for sweep in range(sweeps))
        history = [search.draw(self._start, X, first)]
        for luck in later:
            history.append(search.draw(self._links, X, luck, history[-1][0]))
        paths, log_odds = zip(*history[-self.n_sweeps :], strict=True)
        return np.dstack(paths), np.dstack(log_odds)

    def _predict(self, X: Matrix) -> np.ndarray:
        codes = np.random.default_rng(0).integers(2**62 // self.n_outputs_, size=self.n_outputs_)

        def commonest(rows: slice) -> np.ndarray:
            paths, _ = self._gibbs(X[rows])
            keys = np.einsum("l,lnw->nw", codes, paths)  # One number stands for each label set.
            return paths[:, np.arange(len(keys)), (keys == mode(keys, axis=1, keepdims=True).mode).argmax(1)].T

        return search.in_batches(commonest, X, self.n_paths * self.n_outputs_)

    def _marginals(self, X: Matrix) -> np.ndarray:
        width = self.n_paths * self.n_outputs_
        return search.in_batches(lambda rows: expit(self._gibbs(X[rows])[1]).mean(2).T, X, width)
