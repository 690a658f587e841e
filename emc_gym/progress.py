"""How a long fit tells how far it is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any, TypeVar

Result = TypeVar("Result")

Progress = Callable[[float], object]
"""Called with the share of the work that is done, from 0 to 1."""

_listener: ContextVar[Progress | None] = ContextVar("listener", default=None)


def no_progress(share: float) -> None:
    pass


def part_of(progress: Progress, part: int, parts: int) -> Progress:
    """For the `part`-th of that many equal parts of the work, from 0."""
    return lambda share: progress((part + share) / parts)


def counted(task: Callable[[Any], Result], total: int, progress: Progress) -> Callable[[Any], Result]:
    """The `task`, telling what share of its `total` calls have ended."""
    ended = count(1)

    def run(item: Any) -> Result:
        result = task(item)
        progress(next(ended) / total)
        return result

    return run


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
