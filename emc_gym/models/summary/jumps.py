"""Steps to learn from that include the moment at which something happens."""

import numpy as np

from emc_gym.data import Series
from emc_gym.models.summary.reading import spread_steps

ONE_AT_THE_JUMP = 6  # Of every so many of a series' steps.
_SAMPLE = 20_000


def telling_steps(series: Series, lengths: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`spread_steps`, of which a few are instead each series' largest jump and the steps after it.

    In a long series, random steps seldom fall just after an event. A model that saw only those would notice
    the event as late as its slowest feature does.
    """
    n_at_jump = count // ONE_AT_THE_JUMP
    if lengths.max() <= count or not n_at_jump:
        return spread_steps(lengths, count, rng)
    after_jump = np.minimum(_largest_jumps(series, lengths)[:, None] + np.arange(n_at_jump), lengths[:, None])
    return np.sort(np.hstack((spread_steps(lengths, count - n_at_jump, rng), after_jump)))


def _largest_jumps(series: Series, lengths: np.ndarray) -> np.ndarray:
    """`[N]`, the first step up to its length at which one of a series' variables moves furthest, for that variable."""
    index, step = series.places(int(lengths.max()))
    read = step <= lengths[index]
    index, step = index[read], step[read]
    rows = series.row(index, step)
    jump = np.zeros(len(rows))
    firsts = np.flatnonzero(step == 1)
    for values in series.readings.T:
        change = np.abs(np.diff(values[rows], prepend=np.nan))
        change[firsts] = np.nan
        moved = change[change > 0]
        if len(moved):
            # A variable that seldom moves counts for more when it does.
            np.fmax(jump, change / np.median(moved[:_SAMPLE]) * np.sqrt(len(change) / len(moved)), out=jump)
    is_largest = jump == np.maximum.reduceat(jump, firsts)[index]
    return np.minimum.reduceat(np.where(is_largest, step, lengths[index]), firsts)
