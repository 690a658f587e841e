"""What classifier and regressor chains share: choosing an order and fitting along it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.metrics import check_scoring
from sklearn.utils import check_random_state

from emc_gym.chains import structure
from emc_gym.chains.base import LinkedEstimator
from emc_gym.chains.links import Chain
from emc_gym.chains.reliance import draw_reliance, reliance
from emc_gym.chains.structure import Order
from emc_gym.chains.training import Graph, Trainer, reusable

_ORDER_FOLDS = 3


class DirectedChain(LinkedEstimator):
    """Links in one order or, for a dynamic chain, in several with the best first."""

    order: Any
    cv: Any
    scoring: Any
    n_orders: int
    _chains: list[Chain]

    @property
    def order_(self) -> np.ndarray:
        return np.array([link.label for link in self._chains[0]])

    @property
    def estimators_(self) -> list[Any]:
        return [link.model for link in self._chains[0]]

    @property
    def parents_(self) -> list[list[int]]:
        return [link.parents.tolist() for link in sorted(self._chains[0], key=lambda link: link.label)]

    def reliance(self, X: Any) -> np.ndarray:
        """`[L, M + L]`: how far each label's link moves, on average, when one feature or label is shuffled."""
        X = self._features(X)
        return reliance(self._chains[0], X, hasattr(self, "classes_"), hasattr(self, "predict_proba"))

    def plot(self, X: Any, max_features: int = 12, ax: Any = None) -> Any:
        """Draw `reliance(X)` for the labels and the most used features. Returns the matplotlib axes."""
        table = self.reliance(X)
        features = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        labels = [name if isinstance(name, str) else f"y{name}" for name in self.label_names_]
        return draw_reliance(table, self._chains[0], features, labels, max_features, ax)

    def _fit_chains(self, trainer: Trainer, cv: Any, keep_all: bool = False) -> None:
        most = self._most_parents()
        by_dependence = self.structure == "tree" if self.order is None else self._ordered("dependence")
        strength = structure.dependence(trainer) if by_dependence or 0 < most < self.n_outputs_ - 1 else None

        def graph(order: Order) -> Graph:
            found = structure.graph(order, most, strength)
            self._check_graph(found)
            return found

        cv, self.order_scores_ = reusable(cv), {}
        if by_dependence and strength is not None:
            orders = [structure.by_dependence(strength)]
        elif self._ordered("predictability"):
            orders = [structure.by_predictability(trainer, trainer.validation_folds(cv, _ORDER_FOLDS, self._seed))]
        elif self._ordered("search") and self.n_outputs_ > 1:
            self.order_scores_ = self._search(trainer, cv, graph)
            orders = list(self.order_scores_)[: None if keep_all else 1]
        else:
            orders = [self._given_order()]
        self._chains = [trainer.chain(graph(order), cv) for order in orders]

    def _ordered(self, method: str) -> bool:
        return isinstance(self.order, str) and self.order == method

    def _check_graph(self, graph: Graph) -> None:
        """Refuse, before its links are fitted, a graph that could not be used."""

    def _given_order(self) -> Order:
        if self._ordered("random"):
            return tuple(check_random_state(self.random_state).permutation(self.n_outputs_).tolist())
        columns = list(range(self.n_outputs_))
        if self.order is None or isinstance(self.order, str):
            return tuple(columns)
        named = {name: column for column, name in enumerate(self.label_names_) if isinstance(name, str)}
        order = [named.get(label, label) for label in self.order]
        if len(order) != len(columns) or set(order) != set(columns):
            raise ValueError(
                f"order must list each of Y's {len(columns)} columns once, by position or name; got {self.order!r}."
            )
        return tuple(map(int, order))

    def _candidate(self) -> "DirectedChain":
        """The estimator that a search hands to the scorer."""
        return type(self)(**self.get_params(deep=False))

    def _search(self, trainer: Trainer, cv: Any, graph: Callable[[Order], Graph]) -> dict[Order, float]:
        """Each fold's trainer keeps its links, so an order fits only those that no earlier one had."""
        folds = trainer.validation_folds(cv, _ORDER_FOLDS, self._seed)
        parts = [(trainer.subset(train), test) for train, test in folds]
        candidate = self._lend_to(self._candidate())
        scorer = check_scoring(candidate, self.scoring)

        def score_fold(links: Graph, train: Trainer, test: np.ndarray) -> float:
            candidate._chains = [train.chain(links)]
            weights = {"sample_weight": trainer.weights[test]} if "sample_weight" in trainer.per_row else {}
            with config_context(enable_metadata_routing=False):
                return scorer(candidate, trainer.X[test], trainer.labels.T[test], **weights)

        def score(order: Order) -> float:
            mean = np.mean([score_fold(graph(order), *part) for part in parts])
            return float(f"{mean:.10g}")  # Rounding errors must not decide between equal orders.

        return structure.climb(score, self.n_outputs_, self.n_orders, self._seed)
