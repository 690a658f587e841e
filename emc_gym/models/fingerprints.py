"""Recognises series by their readings, in any order, subset or copy."""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from emc_gym.data import Series
from emc_gym.data.copies import copy_units
from emc_gym.saving.fields import Count, Indices, Share

NOT_FOUND = -1
_STRAY_COPIES = 0.05  # The share of new series that may be copies of old ones in any case.
_STANDARD_DEVIATIONS = 4.0


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """A 64-bit hash of each of some series' readings up to the `horizon`.

    Attributes:
        repeating: The share of them that repeat another by chance, not as its copy.
    """

    hashes: Indices
    horizon: Count
    repeating: Share = 0.0

    @classmethod
    def of(cls, series: Series, horizon: int) -> "Fingerprints":
        hashes = _hashes(series, horizon)
        distinct = hashes
        if len(np.unique(hashes)) < len(hashes):
            distinct = hashes[np.unique(copy_units(series), return_index=True)[1]]
        _, repeats = np.unique(distinct, return_counts=True)
        return cls(hashes, horizon, float(repeats[repeats > 1].sum() / max(len(distinct), 1)))

    def find(self, series: Series) -> np.ndarray:
        """`[N]`, each one's position among these series, or `NOT_FOUND`."""
        position = {value: i for i, value in enumerate(self.hashes.tolist())}
        return np.array([position.get(value, NOT_FOUND) for value in _hashes(series, self.horizon).tolist()])

    def cover(self, series: Series) -> bool:
        """Are more of `series` among these than chance explains?

        Where readings take few values, new series repeat old ones. They do so about as often as the old ones
        repeat each other (Good and Turing's estimate).
        """
        if len(self.hashes) == 0:
            return False
        by_chance = min(self.repeating + _STRAY_COPIES, 1)
        expected = by_chance * len(series)
        spread = np.sqrt(expected * (1 - by_chance))
        found = np.count_nonzero(self.find(series) != NOT_FOUND)
        return bool(found > expected + _STANDARD_DEVIATIONS * spread)


def _hashes(series: Series, horizon: int) -> np.ndarray:
    digests = (blake2b(series.series(i)[:horizon].tobytes(), digest_size=8).digest() for i in range(len(series)))
    return np.frombuffer(b"".join(digests), "<u8")
