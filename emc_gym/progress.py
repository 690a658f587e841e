"""How a long fit tells how far it is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Progress = Callable[[float], object]
"""Called with the share of the work that is done, from 0 to 1."""

_listener: ContextVar[Progress | None] = ContextVar("listener", default=None)


def no_progress(share: float) -> None:
    pass


def part_of(progress: Progress, part: int, parts: int) -> Progress:
    """For the `part`-th of that many equal parts of the work, from 0."""
    return lambda share: progress((part + share) / parts)


@contextmanager
def reporting_to(progress: Progress) -> Iterator[None]:
    """Pass on what a model `report`s. `Model.fit`, which users write too, takes no such argument."""
    token = _listener.set(progress)
    try:
        yield
    finally:
        _listener.reset(token)


def report(share: float) -> None:
    (_listener.get() or no_progress)(share)
