"""Rows of readings, once they have been parsed."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from emc_gym.data.tables.table import Locator

_ARRAYS_BY_ROW = ("id_codes", "times", "values", "feature_codes", "positions")


@dataclass(frozen=True)
class ParsedRows:
    """R rows of readings, in float64.

    Attributes:
        ids: The ids. `id_codes [R]` says which one each row has.
        values: `[R, features]`, without the static ones; or `[R, 1]` for events, with `feature_codes [R]` saying what
            each one measures. That is `ABSENT` for an event of none of the schema's variables.
        positions: `[R]`, where each row stood in its table, which `locator` puts into words.
        static: `[ids, static features]`.
        origins: `[ids]`, when each id's bins begin, if a column says so.
    """

    ids: list[str]
    id_codes: np.ndarray
    times: np.ndarray
    values: np.ndarray
    feature_codes: np.ndarray | None
    positions: np.ndarray
    locator: Locator
    static: np.ndarray
    origins: np.ndarray | None

    def __len__(self) -> int:
        return len(self.id_codes)

    def id_of(self, row: int | np.integer) -> str:
        return self.ids[self.id_codes[row]]

    def locate(self, row: int | np.integer) -> str:
        """Where the user can find this row."""
        return self.locator.describe(self.positions[row])

    def take(self, rows: np.ndarray | slice) -> Self:
        """The rows at these positions."""
        taken = {}
        for name in _ARRAYS_BY_ROW:
            if (array := getattr(self, name)) is not None:
                taken[name] = array[rows] if isinstance(rows, slice) else array.take(rows, axis=0)
        return replace(self, **taken)

    def without(self, unwanted: np.ndarray) -> Self:
        """Without the rows that this mask marks."""
        return self.take(np.flatnonzero(~unwanted)) if unwanted.any() else self

    def digests(self) -> np.ndarray:
        """For each row, a hash of its time and values, by which a repeat is known."""
        numbers = np.column_stack((self.times, self.values))
        numbers[np.isnan(numbers)] = np.inf  # NaN has many bit patterns, and no value is infinite.
        hashes = pd.util.hash_array(numbers.ravel()).reshape(numbers.shape)
        odd_weights = np.arange(1, 2 * numbers.shape[1], 2, dtype=np.uint64)  # So that the order of the values counts.
        return hashes @ odd_weights
