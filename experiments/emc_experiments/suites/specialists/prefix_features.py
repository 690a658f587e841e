"""The features that a practitioner gives LightGBM: each variable's level, spread, extremes and trend so far."""

import numpy as np

_NEWEST_WEIGHT = 0.25  # In the moving average.
_PER_VARIABLE = 8


class RunningSummary:
    """The features of several series, updated one step at a time. They are NaN until a variable is first measured.

    Args:
        with_counts: Whether the number of readings of each variable is a feature. Without gaps it repeats the step.
    """

    def __init__(self, n_series: int, n_variables: int, with_counts: bool) -> None:
        self.size = (_PER_VARIABLE + with_counts) * n_variables + 1
        self._with_counts = with_counts
        self._steps_read = 0
        self._sums = np.zeros((3, n_series, n_variables))
        self._levels = np.full((5, n_series, n_variables), np.nan, np.float32)

    def read(self, x: np.ndarray) -> None:
        """The next step, `[N, M]`."""
        count, total, squares = self._sums
        lowest, highest, first, latest, average = self._levels
        measured = ~np.isnan(x)
        values = np.where(measured, x, 0).astype(np.float64)
        count += measured
        total += values
        squares += values**2
        np.fmin(lowest, x, out=lowest)
        np.fmax(highest, x, out=highest)
        np.copyto(first, x, where=np.isnan(first))
        np.copyto(latest, x, where=measured)
        moved = (1 - _NEWEST_WEIGHT) * average + _NEWEST_WEIGHT * latest
        average[:] = np.where(np.isnan(average), latest, moved)
        self._steps_read += 1

    def features(self, series: np.ndarray | slice = slice(None)) -> np.ndarray:
        """`[chosen series, size]`."""
        count, total, squares = self._sums[:, series]
        lowest, highest, first, latest, average = self._levels[:, series]
        with np.errstate(invalid="ignore"):
            mean = total / count
            spread = np.sqrt(np.maximum(squares / count - mean**2, 0))
        columns = [mean, spread, lowest, highest, latest, latest - first, average, latest - average]
        if self._with_counts:
            columns.append(count)
        columns.append(np.full((len(count), 1), self._steps_read - 1))
        return np.hstack(columns, dtype=np.float32)

    def keep_first(self, n_series: int) -> None:
        self._sums = self._sums[:, :n_series]
        self._levels = self._levels[:, :n_series]


def features_at(X: np.ndarray, series: np.ndarray, steps: np.ndarray, with_counts: bool) -> np.ndarray:
    """A row for each pair of `series` and `steps` (from 1). No series is read beyond the last step asked of it."""
    last_steps = np.zeros(len(X), int)
    np.maximum.at(last_steps, series, steps)
    # With the longest first, the series that are still needed are always the leading ones.
    order = np.argsort(-last_steps)
    place = np.argsort(order)

    summary = RunningSummary(len(X), X.shape[2], with_counts)
    table = np.empty((len(series), summary.size), np.float32)
    for step in range(1, last_steps.max() + 1):
        n_running = int((last_steps >= step).sum())
        summary.keep_first(n_running)
        summary.read(X[order[:n_running], step - 1])
        rows = np.flatnonzero(steps == step)
        table[rows] = summary.features(place[series[rows]])
    return table
