"""Large tables are worked on in pieces that fit the processor's cache, and on several cores, as pandas reads them."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import pyarrow as pa

Done = TypeVar("Done")
_FEW = 4


def each(work: Callable[[Any], Done], pieces: Sequence[Any]) -> list[Done]:
    if len(pieces) <= _FEW:
        return list(map(work, pieces))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        return list(pool.map(work, pieces))


def each_chunk(work: Callable[[pa.Array], pa.Array], cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pa.chunked_array(each(work, cells.chunks or [cells.combine_chunks()]))
