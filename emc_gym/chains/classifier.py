"""Classifier chains (Read et al., 2009) with probabilistic inference (Dembczyński, Cheng and Hüllermeier, 2010)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from emc_gym.chains import search
from emc_gym.chains.base import LinkedClassifier, with_probabilities
from emc_gym.chains.directed import DirectedChain
from emc_gym.chains.fitting import Graph, LinkFitter
from emc_gym.chains.links import ALL, Chain, Matrix, Rows, has_probabilities
from emc_gym.chains.search import MAX_EXACT_MODE


class ClassifierChain(LinkedClassifier, DirectedChain):
    """P(y | x) as a product of binary classifiers, each of which reads X and earlier labels.

    `predict` searches for the joint mode. `predict_proba` gives the marginals: exact up to 12 labels, and a
    seeded estimate from `n_paths` draws beyond.

    Args:
        estimator: The base classifier. Without `predict_proba` it allows greedy inference only.
        order: Y's columns by position or name; `"random"`; `"dependence"`, which puts each label near those that
            it depends on; `"predictability"`, the easiest first; or `"search"`, which climbs on a validation
            score. By default Y's own order, or `"dependence"` for a tree.
        structure: Which earlier labels a link reads: `"full"`, `"none"` (binary relevance), `"tree"` (one), or a
            number k for at most k. It takes those that share most information with its own.
        inference: `"greedy"`, `"beam"`, `"exact"` (refused past 20 labels) or `"monte-carlo"`. `"auto"` is exact
            where it can be and a beam beyond.
        beam_width: The paths that a beam keeps.
        n_paths: The paths that Monte Carlo draws.
        n_orders: The most orders that a search tries.
        scoring: What a search maximises: a scikit-learn scorer or its name. By default subset accuracy on
            the known labels. A scorer is given only the rows in which all are known.
        dynamic: Keep all orders of the search, and answer each sample with the one whose mode is likeliest.
        cv: If given, links are trained on their parents' out-of-fold predictions, not on the true labels.
        random_state: Seeds the order, the draws, and a base model that has no seed of its own.

    Attributes:
        order_: Y's columns in the order of the chain.
        estimators_: The fitted links in that order. Each reads X and then its parents.
        parents_: For each column of Y, the columns that its link reads.
        order_scores_: After a search, each order tried with its validation score, best first.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        order: Any = None,
        structure: str | int = "full",
        inference: str = "auto",
        beam_width: int = 10,
        n_paths: int = 1024,
        n_orders: int = 20,
        scoring: Any = None,
        dynamic: bool = False,
        cv: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.order = order
        self.structure = structure
        self.inference = inference
        self.beam_width = beam_width
        self.n_paths = n_paths
        self.n_orders = n_orders
        self.scoring = scoring
        self.dynamic = dynamic
        self.cv = cv
        self.random_state = random_state

    @with_probabilities
    def joint_log_proba(self, X: Any, Y: Any) -> np.ndarray:
        """log P(y | x) of each row of `Y`, `[N]`."""
        X = self._check_features(X)
        Y = self._check_targets(Y)
        if len(Y) != X.shape[0] or np.isnan(Y).any():
            raise ValueError(f"Y must have a row without NaN for each of the {X.shape[0]} rows of X.")
        return self._from_best_order(X, lambda chain, rows: search.log_proba(chain, X[rows], Y[rows] == 1))

    @with_probabilities
    def sample(self, X: Any, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Independent draws from P(y | x), `[N, n_samples, L]`. The seed defaults to the chain's."""
        X = self._check_features(X)
        uniforms = self._random_uniforms(X, n_samples, self._sampling_rng(random_state))

        def draw(chain: Chain, rows: Rows) -> np.ndarray:
            paths, _ = search.draw(chain, X[rows], uniforms[:, rows])
            return paths.transpose(1, 2, 0)

        return self._format_output(self._from_best_order(X, draw))

    def _fit(self, fitter: LinkFitter) -> None:
        if self.dynamic and not (self._order_is("search") and has_probabilities(self.estimator)):
            raise ValueError('dynamic=True needs order="search" and an estimator with predict_proba.')
        self._fit_chains(fitter, self.cv, keep_all=self.dynamic)

    def _check_graph(self, graph: Graph) -> None:
        self._choose_inference(len(search.parent_labels(graph.values())))

    def _choose_inference(self, n_parents: int) -> str:
        """The search to use if `n_parents` of the labels are parents."""
        if not has_probabilities(self.estimator):
            if self.inference not in ("auto", "greedy"):
                raise ValueError(
                    f"inference={self.inference!r} needs probabilities, but {self.estimator!r} has no predict_proba. "
                    'Wrap it in CalibratedClassifierCV, or use inference="greedy".'
                )
            return "greedy"
        if self.inference == "exact" and n_parents >= MAX_EXACT_MODE:
            raise ValueError(
                f"Exact inference takes a full chain of at most {MAX_EXACT_MODE} labels, or a sparser one in which at "
                f"most {MAX_EXACT_MODE - 1} are parents; this has {self.n_outputs_} labels, "
                f'{n_parents} of them parents. Use inference="beam" or "monte-carlo".'
            )
        if self.inference == "auto":
            return "exact" if n_parents < MAX_EXACT_MODE else "beam"
        return self.inference

    def _mode(self, chain: Chain, X: Matrix) -> np.ndarray:
        parents = search.parent_labels(link.parents for link in chain)
        match self._choose_inference(len(parents)):
            case "greedy":
                return search.greedy(chain, X)
            case "beam":
                return search.beam(chain, X, self.beam_width)
            case "exact":
                return search.exact(chain, X)
            case "monte-carlo":
                return search.monte_carlo(chain, X, search.sobol_uniforms(self._seed, len(chain), self.n_paths))
        raise ValueError(f"inference must be auto, greedy, beam, exact or monte-carlo; got {self.inference!r}.")

    def _predict(self, X: Matrix) -> np.ndarray:
        return self._from_best_order(X, lambda chain, rows: self._mode(chain, X[rows]))

    def _marginals(self, X: Matrix) -> np.ndarray:
        return self._from_best_order(X, lambda chain, rows: search.marginals(chain, X[rows], self.n_paths, self._seed))

    def _from_best_order(self, X: Matrix, answer: Callable[[Chain, Rows], np.ndarray]) -> np.ndarray:
        """Each row's answer from the order that gives its mode the highest probability."""
        if len(self._chains) == 1:
            return answer(self._chains[0], ALL)
        confidence = [search.log_proba(chain, X, self._mode(chain, X)) for chain in self._chains]
        best = np.argmax(confidence, axis=0)
        rows_of = {index: np.flatnonzero(best == index) for index in np.unique(best)}
        answers = np.concatenate([answer(self._chains[index], rows) for index, rows in rows_of.items()])
        answered_rows = np.concatenate(list(rows_of.values()))
        return answers[answered_rows.argsort()]
