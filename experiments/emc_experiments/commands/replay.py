"""Which rows of a replayed input have been read before.

A monitor forgets the series that it has finished, and an event may well come twice, so the rows alone cannot tell.
A journal on disk therefore has a digest of every row in order, and a replay is a stretch of input that follows it.
"""

import os
from collections.abc import Sequence
from hashlib import blake2b
from pathlib import Path

import numpy as np

from emc_gym.data.tables.pipes import Row

_DIGEST = np.dtype("<u8")
_SCANNED_AT_ONCE = 1 << 20  # Digests.


def journal_path(state: Path) -> Path:
    return state.with_name(f"{state.name}.rows")


class Journal:
    """
    Args:
        n_rows: The rows that had been read at the checkpoint. Those that were noted after it are dropped.

    Attributes:
        n_rows: The rows that have been read in all.
        n_replayed: Those of this run that had been read before.
    """

    def __init__(self, path: Path, n_rows: int) -> None:
        self.n_rows = n_rows
        self.n_replayed = 0
        self._file = path.open("a+b")
        self._file.truncate(n_rows * _DIGEST.itemsize)
        # Where in the journal the input may have got to. None until its first row, and empty once the replay is over.
        self._places: list[int] | None = None

    def unread(self, rows: Sequence[Row]) -> Sequence[Row]:
        """The next `rows` of the input, without those that are replayed. The others are noted as read."""
        if not rows:
            return rows
        texts = (text.encode(errors="backslashreplace") for _, text in rows)
        digests = np.frombuffer(b"".join(blake2b(text, digest_size=8).digest() for text in texts), _DIGEST)
        if self._places is None:
            self._places = self._find(digests[0])
        matched = {place: self._count_matching(place, digests) for place in self._places}
        self._places = [place + count for place, count in matched.items() if count == len(rows)]
        n_replayed = max(matched.values(), default=0)
        self._file.write(digests[n_replayed:].tobytes())
        self.n_replayed += n_replayed
        self.n_rows += len(rows) - n_replayed
        return rows[n_replayed:]

    def sync(self) -> None:
        self._file.flush()
        os.fsync(self._file)

    def close(self) -> None:
        self._file.close()

    def _find(self, digest: np.uint64) -> list[int]:
        places = []
        for start in range(0, self.n_rows, _SCANNED_AT_ONCE):
            places += (start + np.flatnonzero(self._read(start, _SCANNED_AT_ONCE) == digest)).tolist()
        return places

    def _count_matching(self, place: int, digests: np.ndarray) -> int:
        noted = self._read(place, len(digests))
        differing = np.flatnonzero(noted != digests[: len(noted)])
        return int(differing[0]) if len(differing) else len(noted)

    def _read(self, start: int, count: int) -> np.ndarray:
        self._file.seek(start * _DIGEST.itemsize)
        return np.frombuffer(self._file.read(count * _DIGEST.itemsize), _DIGEST)
