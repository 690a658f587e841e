"""How a long fit tells how far it is."""

from collections.abc import Callable

Progress = Callable[[float], object]
"""Called with the share of the work that is done, from 0 to 1."""


def no_progress(share: float) -> None:
    pass


def part_of(progress: Progress, part: int, parts: int) -> Progress:
    """For the `part`-th of that many equal parts of the work, from 0."""
    return lambda share: progress((part + share) / parts)
