"""The default model of `EarlyClassifier`: trees and networks, cross-fitted and blended."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from emc_gym.data import Dataset, Series
from emc_gym.data.splitting import folds
from emc_gym.models.fingerprints import NOT_FOUND
from emc_gym.models.paths import Paths
from emc_gym.models.summary.base import SummaryModel
from emc_gym.models.summary.examples import Examples
from emc_gym.models.summary.fold_forest import FoldForest, cross_fit_forest
from emc_gym.models.summary.networks import PoolingNetworks
from emc_gym.saving.fields import TRANSIENT, require_shape

_FOLDS = 5
_SCALING_ROWS = 20_000
_MIN_EXAMPLES_PER_TREE = 1000
_MAX_EXAMPLES_PER_TREE = 6000
# The mean of five members wavers less than one of them, so it reaches a policy's levels a little later.
_LAG = 0.06


class _ViewSettings(NamedTuple):
    examples_per_series: int  # For each tree.
    noise: float  # On the network's inputs. With two levels, one suits noisy data and the other precise data.


_WHOLE_SERIES = _ViewSettings(examples_per_series=2, noise=0.05)
_LATEST_READING = _ViewSettings(examples_per_series=8, noise=0.3)

# The blend's weights in the absence of evidence, in the order of `_join`.
_PRIOR = {
    "trees on the whole series": 0.4,
    "trees on the latest reading": 0.1,
    "their mean so far": 0.2,
    "their sum": 0.05,
    "their peak": 0.05,
    "network on the whole series": 0.2,
    "network on the latest reading": 0.3,
}


@dataclass(eq=False, repr=False)
class Ensemble(SummaryModel):
    """Two views of a series, the features of all of it and of its latest reading, each given to trees and networks.

    Each of the four is trained five times, each time without one fold, and the model averages the five. The
    training series thereby get honest probabilities, on which the blend and the stopping rule are fitted.

    Attributes:
        out_of_fold_proba: `[N, K, L]`, those probabilities at the checkpoints. They are not saved.
    """

    forests: list[FoldForest] = field(init=False, repr=False)
    networks: list[PoolingNetworks] = field(init=False, repr=False)
    out_of_fold_proba: np.ndarray | None = field(init=False, repr=False, default=None, metadata=TRANSIENT)

    calibrated = True

    @property
    def needs_validation(self) -> bool:
        return False

    @property
    def own_memory_size(self) -> int:
        return 2 * self.n_labels + sum(networks.memory_size for networks in self.networks)

    def check_loaded(self) -> None:
        super().check_loaded()
        self.blend.check_shape(self.n_labels, len(_PRIOR))
        views = self._views(np.zeros(self.features.size))
        for view, forest, networks in zip(views, self.forests, self.networks, strict=True):
            forest.trees.check_width(len(view))
            require_shape(forest.base_rates, self.n_labels)
            networks.check_shape(len(view), self.n_labels)

    def fit(self, train: Dataset, val: Dataset | None = None, seed: int = 0) -> Self:
        from emc_gym.models.summary.network_training import cross_fit_networks  # Only training needs torch.

        fold = folds(len(train), train.groups, _FOLDS, seed)
        self._fit_features(train, filtered=True)
        rng = np.random.default_rng(seed)
        views = self._views(self.features.at(train, self.checkpoints))
        reached = self.checkpoints <= train.lengths[:, None]
        scaling_rows = tuple(rng.permutation(np.argwhere(reached))[:_SCALING_ROWS].T)

        self.forests = []
        self.networks = []
        by_trees = []
        by_networks = []
        for view, settings in zip(views, (_WHOLE_SERIES, _LATEST_READING), strict=True):
            examples = Examples(view, reached, train.Y, self.base_rates, fold)
            per_tree = np.clip(
                settings.examples_per_series * len(train), _MIN_EXAMPLES_PER_TREE, _MAX_EXAMPLES_PER_TREE
            )
            forest, scores = cross_fit_forest(examples, per_tree, rng)
            self.forests.append(forest)
            by_trees.append(scores)
            untrained = PoolingNetworks.untrained(view[scaling_rows], self.n_labels, examples.n_folds, rng)
            networks, scores = cross_fit_networks(untrained, examples, settings.noise, rng)
            self.networks.append(networks)
            by_networks.append(scores)
        self._calibrate(by_trees, by_networks, train)
        return self

    def out_of_fold(self, series: Series) -> np.ndarray:
        return self._training_rows(series) != NOT_FOUND

    def honest_paths(self, series: Series) -> Paths:
        if self.out_of_fold_proba is None:
            return super().honest_paths(series)
        training_row = self._training_rows(series)
        paths = Paths.empty(series.last_steps(self.horizon), 0, self.n_labels)
        index, t = series.places(self.horizon)
        seen = training_row[index] != NOT_FOUND
        checkpoint = self.checkpoints.searchsorted(t[seen], "right") - 1
        paths.proba[seen] = self.out_of_fold_proba[training_row[index[seen]], checkpoint]
        if not seen.all():
            paths.proba[~seen] = self.paths(series.subset(training_row == NOT_FOUND)).proba
        return paths

    def honest_earliness(self, earliness: float, series: Series) -> float:
        # There is no lag where everything halts at the first step, or at the last.
        lag = _LAG * (earliness - 1 / self.horizon) * (1 - earliness)
        return earliness - lag * float(self.out_of_fold(series).mean())

    def _training_rows(self, series: Series) -> np.ndarray:
        """Each series' row of `out_of_fold_proba`, or `NOT_FOUND`."""
        if self.out_of_fold_proba is None or self.training_series is None:
            return np.full(len(series), NOT_FOUND)
        return self.training_series.find(series)

    def _views(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return features, features[..., self.features.recent]

    def _calibrate(self, by_trees: list[np.ndarray], by_networks: list[np.ndarray], train: Dataset) -> None:
        """Fit the blend to each member's out-of-fold scores `[N, K, L]`."""
        scores = np.empty((*by_trees[0].shape, len(_PRIOR)), np.float32)
        memory = np.zeros((len(train), 2 * self.n_labels))
        for k in range(len(self.checkpoints)):
            scores[:, k] = self._join([s[:, k] for s in by_trees], [s[:, k] for s in by_networks], k + 1, memory)
        self._fit_blend(scores, self.checkpoints, train, np.array(list(_PRIOR.values())))
        proba = [self._proba(scores[:, k], np.full(len(train), t)) for k, t in enumerate(self.checkpoints)]
        self.out_of_fold_proba = np.stack(proba, axis=1, dtype=np.float32)

    def _scores(self, features: np.ndarray, t: np.ndarray, memory: np.ndarray) -> np.ndarray:
        views = self._views(features)
        count = self.checkpoints.searchsorted(t)[:, None] + 1
        by_trees = [forest(view) for forest, view in zip(self.forests, views, strict=True)]
        by_networks = []
        start = 2 * self.n_labels  # What comes before is `_join`'s.
        for networks, view in zip(self.networks, views, strict=True):
            by_networks.append(networks.step(view, count, memory[:, start : start + networks.memory_size]).mean(0))
            start += networks.memory_size
        return self._join(by_trees, by_networks, count, memory)

    def _join(
        self, by_trees: list[np.ndarray], by_networks: list[np.ndarray], count: np.ndarray | int, memory: np.ndarray
    ) -> np.ndarray:
        """The blend's scores `[B, L, 7]`. The trees' scores of single readings are pooled over time in `memory`."""
        whole, latest = (scores - self.base_log_odds for scores in by_trees)
        total = memory[:, : self.n_labels]
        peak = memory[:, self.n_labels : 2 * self.n_labels]
        total += latest
        peak[:] = np.where(count == 1, latest, np.maximum(peak, latest))
        return np.stack((whole, latest, total / count, total / np.sqrt(count), peak, *by_networks), axis=2)
