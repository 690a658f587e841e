"""What classifier and regressor chains share: choosing an order and fitting along it."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from emc_gym.chains import structure
from emc_gym.chains.base import LinkedEstimator
from emc_gym.chains.fitting import Graph, LinkFitter, reusable_cv
from emc_gym.chains.links import Chain, has_probabilities
from emc_gym.chains.order_search import CrossValidation, hill_climb
from emc_gym.chains.reliance import Output, draw_reliance, reliance
from emc_gym.chains.structure import Order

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
        X = self._check_features(X)
        output: Output = "value"
        if is_classifier(self):
            output = "probability" if has_probabilities(self.estimator) else "label"
        return reliance(self._chains[0], X, output)

    def plot(self, X: Any, max_features: int = 12, ax: Any = None) -> Any:
        """Draw `reliance(X)` for the labels and the most used features. Returns the matplotlib axes."""
        table = self.reliance(X)
        features = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        labels = [name if isinstance(name, str) else f"y{name}" for name in self.label_names_]
        return draw_reliance(table, self._chains[0], features, labels, max_features, ax)

    def _fit_chains(self, fitter: LinkFitter, cv: Any, keep_all: bool = False) -> None:
        """Choose the order and fit its links. With `keep_all`, those of every order that a search tried."""
        cv = reusable_cv(cv)
        max_parents = self._max_parents()
        by_dependence = self._order_is("dependence") or (self.order is None and self.structure == "tree")
        chooses_parents = 0 < max_parents < self.n_outputs_ - 1
        dependence = structure.pairwise_dependence(fitter) if by_dependence or chooses_parents else None

        def graph_of(order: Order) -> Graph:
            graph = structure.graph(order, max_parents, dependence)
            self._check_graph(graph)
            return graph

        self.order_scores_: dict[Order, float] = {}
        if by_dependence and dependence is not None:
            orders = [structure.order_by_dependence(dependence)]
        elif self._order_is("predictability"):
            folds = fitter.validation_folds(cv, _ORDER_FOLDS, self._seed)
            orders = [structure.order_by_predictability(fitter, folds)]
        elif self._order_is("search") and self.n_outputs_ > 1:
            folds = fitter.validation_folds(cv, _ORDER_FOLDS, self._seed)
            validation = CrossValidation(fitter, folds, self.scoring, self._with_links)
            self.order_scores_ = hill_climb(
                lambda order: validation.score(graph_of(order)), self.n_outputs_, self.n_orders, self._seed
            )
            orders = list(self.order_scores_)
        else:
            orders = [self._given_order()]
        if not keep_all:
            orders = orders[:1]
        self._chains = [fitter.fit_links(graph_of(order), cv) for order in orders]

    def _order_is(self, method: str) -> bool:
        return isinstance(self.order, str) and self.order == method

    def _check_graph(self, graph: Graph) -> None:
        """Refuse, before its links are fitted, a graph that could not be used."""

    def _given_order(self) -> Order:
        if self._order_is("random"):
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

    def _with_links(self, chain: Chain) -> "DirectedChain":
        """A fitted estimator with these links, which a search hands to the scorer."""
        candidate = self._unfitted_candidate()
        self._copy_fitted_attributes(candidate)
        candidate._chains = [chain]
        return candidate

    def _unfitted_candidate(self) -> "DirectedChain":
        return type(self)(**self.get_params(deep=False))
