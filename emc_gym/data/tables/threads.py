"""Large tables are worked on in pieces that fit the processor's cache, and on several cores, as pandas reads them."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import accumulate, chain, islice
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

Done = TypeVar("Done")
_FEW = 4  # Fewer pieces are not worth starting threads for.


def each(work: Callable[[Any], Done], pieces: Iterable[Any]) -> list[Done]:
    """Pieces are taken a few at a time, so that those that are made on demand need little memory."""
    pieces, threads = iter(pieces), min(os.cpu_count() or 1, 8)
    first = list(islice(pieces, _FEW))
    if len(first) < _FEW:
        return list(map(work, first))
    jobs: list[Future[Done]] = []
    with ThreadPoolExecutor(threads) as pool:
        for piece in chain(first, pieces):
            jobs.append(pool.submit(work, piece))
            if len(jobs) > 2 * threads:
                jobs[-2 * threads].result()
        return [job.result() for job in jobs]


def convert(work: Callable[[pa.Array], pa.Array], cells: pa.ChunkedArray, out: np.ndarray) -> np.ndarray:
    """Fill `out` with the result of `work` on each chunk of `cells`. A null becomes NaN."""

    def fill(job: tuple[pa.Array, np.ndarray]) -> None:
        with np.errstate(over="ignore"):  # Overflow gives inf, which is reported with its row.
            job[1][:] = work(job[0]).to_numpy(zero_copy_only=False)

    chunks = cells.chunks
    starts = accumulate(map(len, chunks), initial=0)
    each(fill, ((chunk, out[start : start + len(chunk)]) for chunk, start in zip(chunks, starts, strict=False)))
    return out
