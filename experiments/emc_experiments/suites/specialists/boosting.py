"""The peer for labels: LightGBM on prefix features, halted by one confidence threshold."""

from typing import Self

import lightgbm
import numpy as np

from emc_experiments.suites.specialists.prefix_features import RunningSummary, features_at
from emc_gym import Dataset, Decisions

SETTINGS = {
    "objective": "binary",
    "learning_rate": 0.06,
    "num_leaves": 15,
    "feature_fraction": 0.2,
    "extra_trees": True,
    "lambda_l2": 10,
    "max_bin": 63,
    "feature_pre_filter": False,
    "num_threads": 1,
    "verbose": -1,
}
MOST_TREES = 600
PATIENCE = 40
_TRAINING_ROWS = 20_000
_FEWEST_STEPS = 6  # Of each training series. A validation series gives this many.
_SERIES_IN_A_LEAF = 4
THRESHOLDS = 1 - np.geomspace(0.5, 1e-5, 400)


class BoostingPeer:
    """One model for each label, trained on a sample of the steps. It needs series of one length and known labels."""

    def __init__(self, budget: float, seed: int = 0) -> None:
        self.budget = budget
        self.seed = seed

    def fit(self, train: Dataset, val: Dataset) -> Self:
        """The validation series stop the boosting and set the threshold."""
        self.with_counts_ = bool(np.isnan(train.X).any())
        self.models_ = self._boost(train, val)
        self.threshold_ = threshold_nearest(self.budget, self._paths(val.X))
        return self

    def decide(self, X: np.ndarray) -> Decisions:
        return halt_at(self.threshold_, self._paths(X))

    def proba_until(self, X: np.ndarray, last_steps: np.ndarray) -> np.ndarray:
        """`[steps of all series, L]`, for each series up to its own last step."""
        series, earlier_steps = np.nonzero(np.arange(X.shape[1]) < last_steps[:, None])
        return self._proba(features_at(X, series, earlier_steps + 1, self.with_counts_))

    def play(self, readings: np.ndarray) -> np.ndarray:
        """The probabilities `[T, L]` of one live series `[T, M]`, each found before the next reading comes."""
        summary = RunningSummary(1, readings.shape[1], self.with_counts_)
        path = []
        for x in readings:
            summary.read(x[None])
            path.append(self._proba(summary.features()))
        return np.vstack(path)

    def _proba(self, features: np.ndarray) -> np.ndarray:
        return np.column_stack([np.asarray(model.predict(features, num_threads=1)) for model in self.models_])

    def _paths(self, X: np.ndarray) -> np.ndarray:
        n_series, length, _ = X.shape
        return self.proba_until(X, np.full(n_series, length)).reshape(n_series, length, -1)

    def _boost(self, train: Dataset, val: Dataset) -> list[lightgbm.Booster]:
        rng = np.random.default_rng(self.seed)
        length = train.X.shape[1]
        per_series = min(max(_TRAINING_ROWS // len(train), _FEWEST_STEPS), length)
        train_series = np.arange(len(train)).repeat(per_series)
        train_steps = 1 + np.ravel([rng.permutation(length)[:per_series] for _ in range(len(train))])
        val_series = np.arange(len(val)).repeat(_FEWEST_STEPS)
        val_steps = 1 + rng.integers(length, size=len(val_series))

        # The features are binned once, for all labels.
        settings = SETTINGS | {"seed": self.seed, "min_data_in_leaf": _SERIES_IN_A_LEAF * per_series}
        train_table = features_at(train.X, train_series, train_steps, self.with_counts_)
        val_table = features_at(val.X, val_series, val_steps, self.with_counts_)
        train_rows = lightgbm.Dataset(train_table, params=settings, free_raw_data=False).construct()
        val_rows = lightgbm.Dataset(val_table, reference=train_rows, params=settings).construct()

        models = []
        for label in range(train.n_labels):
            train_rows.set_label(train.Y[train_series, label])
            val_rows.set_label(val.Y[val_series, label])
            stopping = lightgbm.early_stopping(PATIENCE, verbose=False)
            models.append(lightgbm.train(settings, train_rows, MOST_TREES, [val_rows], callbacks=[stopping]))
        return models


def halt_at(threshold: float, paths: np.ndarray) -> Decisions:
    """Each label of `paths [N, T, L]` halts once it is that sure either way, or else at the end."""
    steps = 1 + (_surest_so_far(paths) < threshold).sum(axis=1)
    proba = np.take_along_axis(paths, steps[:, None] - 1, axis=1).squeeze(1)
    return Decisions((proba > 0.5).astype(np.int8), proba, steps, paths.shape[1])


def threshold_nearest(budget: float, paths: np.ndarray) -> float:
    """The one of `THRESHOLDS` whose earliness on `paths [N, T, L]` is nearest the budget."""
    n_series, length, n_labels = paths.shape
    # Each value below a threshold is one more step read, so one sort serves all thresholds.
    further_steps = np.searchsorted(np.sort(_surest_so_far(paths), axis=None), THRESHOLDS)
    earliness = (1 + further_steps / (n_series * n_labels)) / length
    return float(THRESHOLDS[np.abs(earliness - budget).argmin()])


def _surest_so_far(paths: np.ndarray) -> np.ndarray:
    """`[N, T − 1, L]`. The last step is left out, because every label halts there."""
    return np.maximum.accumulate(np.maximum(paths, 1 - paths)[:, :-1], axis=1)
