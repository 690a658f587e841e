"""How series pass through anything that keeps a memory of each.

Such a reader takes rows: readings `x [R, M]`, and for each the row of the memory that is its series', `owner [R]`.
A series' rows come in order of time. That one form is a live step, a step of a batch, and whole series end to end.
"""

from collections.abc import Callable

import numpy as np

from emc_gym.data import Series
from emc_gym.data.series import starts_of
from emc_gym.jobs import each

ROWS_AT_ONCE = 256  # What is made of them stays in the CPU's cache.
_SERIES_IN_A_TASK = 256
_ROWS_IN_A_TASK = 8192
_EARLY_POWER = 1.5

Reader = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""From `x`, `owner`, the memory (which it changes) and a mask `[R]`, to a row of outputs for each that is wanted."""


def read_series(
    reader: Reader,
    memory_size: int,
    width: int,
    series: Series,
    steps: np.ndarray,
    rows_at_once: int = ROWS_AT_ONCE,
) -> np.ndarray:
    """A reader's outputs, each `width` wide, on whole series.

    Args:
        steps: `[N, K]`, the rising steps after which they are wanted, which gives `[N, K, width]`; one past a
            series' end counts as its last. Or `[N]`, for every step up to that one, which gives `[rows, width]`.
    """
    every_step = steps.ndim == 1
    steps = np.minimum(steps.T, series.lengths).T
    lengths = steps if every_step else steps.max(1)
    rows_before = starts_of(lengths)
    # The rows that are asked for, counted through all series, rise as the outputs do.
    asked = None if every_step else (rows_before[:, None] + steps - 1).ravel()
    outputs = np.empty((lengths.sum() if asked is None else len(asked), width), np.float32)

    def read_batch(batch: slice) -> None:
        owner = np.repeat(np.arange(len(lengths[batch])), lengths[batch])
        rows = rows_before[batch.start] + np.arange(len(owner))
        step = rows - rows_before[batch][owner] + 1
        x = series.readings[series.row(batch.start + owner, step)].astype(np.float64)
        memory = np.zeros((owner[-1] + 1, memory_size))
        for start in range(0, len(x), rows_at_once):
            part = slice(start, start + rows_at_once)
            first, stop = rows[part][0], rows[part][-1] + 1
            wanted = np.full(stop - first, every_step)
            if asked is None:
                outputs[first:stop] = reader(x[part], owner[part], memory, wanted)
                continue
            places = slice(*asked.searchsorted((first, stop)))
            wanted[asked[places] - first] = True
            found = reader(x[part], owner[part], memory, wanted)
            found.take(wanted.cumsum()[asked[places] - first] - 1, axis=0, out=outputs[places], mode="clip")

    task = np.arange(len(lengths)) // _SERIES_IN_A_TASK + rows_before // _ROWS_IN_A_TASK
    firsts = np.flatnonzero(np.diff(task, prepend=-1)).tolist()
    each(read_batch, map(slice, firsts, [*firsts[1:], len(lengths)]))
    return outputs if every_step else outputs.reshape(*steps.shape, width)


def read_steps(reader: Reader, memory_size: int, series: Series, index: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """A reader's outputs after `steps [R]` of the series `index [R]`, which are in order and each named once."""
    owner, step = series.places()
    wanted = np.zeros(len(owner), bool)
    wanted[starts_of(series.lengths)[index] + steps - 1] = True

    def read_batch(first: int) -> np.ndarray:
        rows = slice(*owner.searchsorted([first, first + _SERIES_IN_A_TASK]))
        x = series.readings[series.row(owner[rows], step[rows])].astype(np.float64)
        return reader(x, owner[rows] - first, np.zeros((_SERIES_IN_A_TASK, memory_size)), wanted[rows])

    return np.concatenate(each(read_batch, range(0, len(series), _SERIES_IN_A_TASK)))


def spread_steps(lengths: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`[N, count]` rising steps of each series, at random but for its last. Early ones, which decide most, are denser.

    Series that all have no more steps than that give every one.
    """
    if lengths.max() <= count:
        return np.minimum(np.arange(1, lengths.max() + 1), lengths[:, None])
    shares = (np.arange(count - 1) + rng.random((len(lengths), count - 1))) / (count - 1)
    return np.column_stack((early_steps(shares, lengths[:, None]), lengths))


def early_steps(shares: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Even `shares`, from 0 to 1, as steps that lie closer together near the start."""
    return np.maximum(np.ceil(shares**_EARLY_POWER * lengths), 1).astype(int)
