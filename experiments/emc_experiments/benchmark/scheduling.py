"""Runs cells through joblib, on this machine's cores or on a Dask cluster."""

import sysconfig
import traceback
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from joblib import Parallel, delayed, effective_n_jobs, parallel_config

from emc_experiments.benchmark.cells import Cell, SharedModel, agent_file
from emc_experiments.benchmark.results import Row

_MODELS_PER_WORKER = 3  # In one wave. More would fill memory, and be lost in an interruption.
_CONNECTION_SECONDS, _WORKER_SECONDS = 10, 3600


class Failure(NamedTuple):
    message: str
    traceback: str


def run_cells(cells: Sequence[Cell], jobs: int, scheduler: str | None) -> Generator[tuple[Cell, list[Row] | Failure]]:
    """Each cell's outcome as it finishes.

    Work goes in waves: each trains a few shared models, beside the cells that need those of the wave before.
    """
    ready: list[tuple[Cell, Callable[[], Any]]] = []
    waiting: dict[object, tuple[SharedModel, list[Cell]]] = {}
    for cell in cells:
        if shared := cell.shared_model():
            waiting.setdefault(shared.key, (shared, []))[1].append(cell)
        else:
            ready.append((cell, cell.run))
    queue = list(waiting.values())
    with _backend(cells, jobs, scheduler):
        while ready or queue:
            workers = effective_n_jobs(None)
            count = _MODELS_PER_WORKER * workers if workers > 1 else int(not ready)
            training, queue = queue[:count], queue[count:]
            wave: list[tuple[Any, Callable[[], Any]]] = [(users, shared.fit) for shared, users in training]
            wave, ready = wave + ready, []
            parallel = Parallel(return_as="generator_unordered", batch_size=1, max_nbytes=None)
            for number, outcome in parallel(delayed(_attempt)(i, task) for i, (_, task) in enumerate(wave)):
                owner = wave[number][0]
                if isinstance(owner, Cell):
                    yield owner, outcome
                elif isinstance(outcome, Failure):
                    yield from ((cell, outcome) for cell in owner)
                else:
                    ready += [(cell, partial(cell.run, *outcome)) for cell in owner]


def _attempt(number: int, task: Callable[[], Any]) -> tuple[int, Any]:
    try:
        return number, task()
    except (Exception, SystemExit) as error:  # One agent's fault must not stop the others.
        return number, Failure(" ".join(f"{type(error).__name__}: {error}".splitlines()), traceback.format_exc())


@contextmanager
def _backend(cells: Sequence[Cell], jobs: int, scheduler: str | None) -> Iterator[None]:
    if scheduler is None:
        with parallel_config("loky", n_jobs=jobs, inner_max_num_threads=1), warnings.catch_warnings():
            # joblib replaces a worker whose memory has grown, as a cache of models makes it. No work is lost.
            warnings.filterwarnings("ignore", "A worker stopped while")
            yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise ImportError('--scheduler needs Dask. In a clone, run: pip install ".[cluster]"') from None
    with Client(scheduler, timeout=_CONNECTION_SECONDS) as client:
        client.wait_for_workers(1, _WORKER_SECONDS)
        # Agents seed the global generators and cap the process's threads, so two cells must not share a process.
        if max(client.nthreads().values()) > 1:
            raise ValueError("Each Dask worker must have one thread. Start them with --nthreads 1 --nworkers CORES.")
        for module in {cell.agent.partition(":")[0] for cell in cells if ":" in cell.agent}:
            # A lone file travels to the workers. A package, or anything installed, must be there already.
            source = agent_file(f"{module}:")
            if source and source.stem == module and not source.is_relative_to(sysconfig.get_path("purelib")):
                client.upload_file(str(source))
        with parallel_config("dask", n_jobs=-1):
            yield
