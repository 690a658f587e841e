"""The default model of `EarlyClassifier`: trees and networks, cross-fitted and blended."""

import numpy as np

from emc_gym.data import Dataset
from emc_gym.models.fold_forest import cross_fit_forest
from emc_gym.models.network import Disturbance, PoolingNetworks
from emc_gym.models.summarising import SummarisingModel
from emc_gym.models.summary import Summary
from emc_gym.storage import storable

_FOLDS = 5
_SCALING_ROWS = 20_000
# In the order of `_join`: the prefix forest; the reading forest's latest, mean, sum and peak; the two networks.
_PRIOR = np.array([0.4, 0.1, 0.2, 0.05, 0.05, 0.2, 0.3])
_EXAMPLES_PER_SERIES = 2, 8  # For each tree of the two forests.
_EXAMPLES_PER_TREE = 1000, 6000
# The two networks differ here too, so that one of them suits noisy data and the other precise data.
_DISTURBANCES = Disturbance(0.05, 0.1, 0.2), Disturbance(0.3, 0.1, 0.2)


@storable("ensemble")
class Ensemble(SummarisingModel):
    """Two views of a series, the summary of all of it and its latest reading, each given to trees and to networks.

    Each of the four is trained five times, each time without one fold, and the model averages the five. The
    training series thereby get honest probabilities, on which the blend and the stopping rule are fitted.
    Folds keep groups whole, unless `grouped` is False.
    """

    calibrated = True
    transient = ("_trained_on", "_out_of_fold")
    _trained_on = None

    def __init__(self, train: Dataset, seed: int = 0, grouped: bool = True) -> None:
        from emc_gym.models.network_training import cross_fit_networks  # Only training needs torch.

        super().__init__(train, Summary(train, filtered=True))
        rng = np.random.default_rng(seed)
        fold = _folds(len(train), train.groups if grouped else None, rng)
        table, reached = self.summary.at(train, self.steps), self.steps <= train.lengths[:, None]
        views = table, table[:, :, self.summary.recent]

        sample = tuple(rng.permutation(np.argwhere(reached))[:_SCALING_ROWS].T)
        self.forests, self.networks, by_trees, by_networks = [], [], [], []
        for view, examples, disturbance in zip(views, _EXAMPLES_PER_SERIES, _DISTURBANCES, strict=True):
            series, rows = (view, reached, train.Y), np.clip(examples * len(train), *_EXAMPLES_PER_TREE)
            forest, scores = cross_fit_forest(*series, self.base_rates, fold, rows, rng)
            networks = PoolingNetworks(view[sample], self.n_labels, fold.max() + 1, rng)
            self.forests.append(forest)
            self.networks.append(networks)
            by_trees.append(scores)
            by_networks.append(cross_fit_networks(networks, *series, self.base_log_odds, fold, disturbance, rng))
        self.own_memory = 2 * self.n_labels + sum(networks.memory_size for networks in self.networks)

        scores = np.empty((*reached.shape, self.n_labels, len(_PRIOR)), np.float32)
        memory = np.zeros((len(train), 2 * self.n_labels))
        for k in range(len(self.steps)):
            scores[:, k] = self._join([s[:, k] for s in by_trees], [s[:, k] for s in by_networks], k + 1, memory)
        self._calibrate(scores, self.steps, train, _PRIOR)
        proba = [self._proba(scores[:, k], np.full(len(train), t)) for k, t in enumerate(self.steps)]
        self._trained_on, self._out_of_fold = train.fingerprint, np.stack(proba, axis=1, dtype=np.float32)

    def out_of_fold(self, data: Dataset) -> np.ndarray | None:
        if self._trained_on is None or len(data) != len(self._out_of_fold) or data.fingerprint != self._trained_on:
            return None
        lengths = data.last_steps(self.horizon)
        series = np.repeat(np.arange(len(data)), lengths)
        t = np.arange(len(series)) - (lengths.cumsum() - lengths)[series] + 1
        return self._out_of_fold[series, self.steps.searchsorted(t, "right") - 1]

    def _scores(self, features: np.ndarray, t: np.ndarray, memory: np.ndarray) -> np.ndarray:
        views, count = (features, features[:, self.summary.recent]), self.steps.searchsorted(t)[:, None] + 1
        by_trees = [forest(view) for forest, view in zip(self.forests, views, strict=True)]
        by_networks, start = [], 2 * self.n_labels
        for networks, view in zip(self.networks, views, strict=True):
            by_networks.append(networks.step(view, count, memory[:, start : start + networks.memory_size]).mean(0))
            start += networks.memory_size
        return self._join(by_trees, by_networks, count, memory)

    def _join(
        self, by_trees: list[np.ndarray], by_networks: list[np.ndarray], count: np.ndarray | int, memory: np.ndarray
    ) -> np.ndarray:
        """The blend's scores `[B, L, 7]`. The verdicts on single readings are pooled over time in `memory`."""
        prefix, latest = (scores - self.base_log_odds for scores in by_trees)
        total, peak = memory[:, : self.n_labels], memory[:, self.n_labels : 2 * self.n_labels]
        total += latest
        peak[:] = np.where(count == 1, latest, np.maximum(peak, latest))
        return np.stack((prefix, latest, total / count, total / np.sqrt(count), peak, *by_networks), axis=2)


def _folds(n_series: int, groups: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    _, unit = np.unique(np.arange(n_series) if groups is None else groups, return_inverse=True)
    if unit.max() == 0:
        kind = "series" if groups is None else "groups"
        raise ValueError(f"Cross-fitting needs at least 2 {kind}, but all the training data is one.")
    return rng.permutation(unit.max() + 1)[unit] % _FOLDS
