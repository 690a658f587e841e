"""Spreads independent tasks over threads. A task's result never depends on how many there are."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from numbers import Integral
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_helpers: ContextVar[ThreadPoolExecutor | None] = ContextVar("helpers", default=None)


@contextmanager
def jobs(n_jobs: Any) -> Iterator[None]:
    """Let `each` use that many threads. As in scikit-learn, −1 is every core, −2 all but one, and None is 1."""
    count = _thread_count(n_jobs)
    helpers = ThreadPoolExecutor(count - 1) if count > 1 else None
    token = _helpers.set(helpers)
    try:
        yield
    finally:
        _helpers.reset(token)
        if helpers is not None:
            helpers.shutdown(cancel_futures=True)


def each(task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`task` of every item. Outside `jobs` they run one after another.

    Helpers take items from the front and the caller from the back. So a task may call `each` itself,
    and the threads never outnumber the jobs.
    """
    items = list(items)
    helpers = _helpers.get()
    if helpers is None or len(items) < 2:
        return [task(item) for item in items]
    futures = [helpers.submit(copy_context().run, task, item) for item in items[:-1]]
    own = {len(futures): task(items[-1])}
    for i in reversed(range(len(futures))):
        if futures[i].cancel():
            own[i] = task(items[i])
    return [own[i] if i in own else futures[i].result() for i in range(len(items))]


def _thread_count(n_jobs: Any) -> int:
    if n_jobs is None:
        return 1
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a number of threads, or −1 for every core; got {n_jobs!r}.")
    from joblib import effective_n_jobs  # It heeds a container's limit.

    return int(effective_n_jobs(int(n_jobs)))
