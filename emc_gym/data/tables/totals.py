"""A step's readings from its rows, for files and live rows alike."""

import numpy as np

from emc_gym.data.schema import Schema
from emc_gym.data.tables.rows import ParsedRows

_SUM = 0
_COUNT = 1
_LARGEST = float(np.finfo(np.float32).max)


class Totals:
    """Adds rows up in arrays `[steps, 2, features]`: the sum of each feature's measured values, and their count."""

    def __init__(self, schema: Schema) -> None:
        features = schema.features_of(schema.variables)
        self.width = len(features)
        self._counts = np.flatnonzero(np.isin(features, schema.counts()))
        self._sums = np.flatnonzero(np.isin(features, schema.features_of(schema.sum)))

    def zeros(self, n_steps: int) -> np.ndarray:
        return np.zeros((n_steps, 2, self.width))

    def add(self, totals: np.ndarray, steps: np.ndarray, rows: ParsedRows) -> None:
        """Add each row to its step. They are added in order, so that the sums do not depend on how rows arrive."""
        columns = np.arange(self.width) if rows.feature_codes is None else rows.feature_codes[:, None]
        measured = ~np.isnan(rows.values)
        cells = (steps[:, None] * (2 * self.width) + columns)[measured]
        flat = totals.reshape(-1)
        np.add.at(flat, cells, rows.values[measured])
        np.add.at(flat[self.width :], cells, 1.0)

    def values(self, totals: np.ndarray) -> np.ndarray:
        """`[steps, features]`: means, sums or counts. What was not measured is NaN, unless events are added up."""
        sums = totals[:, _SUM]
        with np.errstate(invalid="ignore"):  # 0 / 0 is NaN.
            values = sums / totals[:, _COUNT]
        if len(self._sums):
            values[:, self._sums] = np.where(totals[:, _COUNT, self._sums] > 0, sums[:, self._sums], np.nan)
        if len(self._counts):
            values[:, self._counts] = sums[:, self._counts]
        return values.clip(-_LARGEST, _LARGEST, out=values) if len(self._sums) else values


def as_readings(values: np.ndarray, static: np.ndarray) -> np.ndarray:
    """Each step's values and then its static ones, as a model reads them."""
    return np.concatenate((values, static), axis=1) if static.shape[1] else values
