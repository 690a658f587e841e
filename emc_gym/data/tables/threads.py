"""Large tables are worked on in pieces that fit the processor's cache, and on several cores, as pandas reads them."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

Done = TypeVar("Done")


def each(work: Callable[[Any], Done], pieces: Iterable[Any]) -> list[Done]:
    """Pieces are taken a few at a time, so that those that are made on demand need little memory."""
    pieces, threads = iter(pieces), min(os.cpu_count() or 1, 8)
    batch = list(islice(pieces, 4 * threads))
    if len(batch) < 4:
        return list(map(work, batch))
    done: list[Done] = []
    with ThreadPoolExecutor(threads) as pool:
        while batch:
            done += pool.map(work, batch)
            batch = list(islice(pieces, 4 * threads))
    return done


def convert(work: Callable[[pa.Array], pa.Array], cells: pa.ChunkedArray, out: np.ndarray) -> np.ndarray:
    """Fill `out` with the result of `work` on each chunk of `cells`. A null becomes NaN."""

    def fill(job: tuple[pa.Array, np.ndarray]) -> None:
        with np.errstate(over="ignore"):  # Overflow gives inf, which is reported with its row.
            job[1][:] = work(job[0]).to_numpy(zero_copy_only=False)

    each(fill, zip(cells.chunks, np.split(out, np.cumsum(list(map(len, cells.chunks)), dtype=int)), strict=False))
    return out
