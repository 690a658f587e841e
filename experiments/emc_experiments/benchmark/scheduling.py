"""Runs cells through joblib, on this machine's cores or on a Dask cluster."""

import sysconfig
import traceback
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from joblib import Parallel, delayed, effective_n_jobs, parallel_config

from emc_experiments.benchmark.cells import Cell, source_file
from emc_experiments.rows import Row

_MODELS_PER_WORKER = 3  # In one wave. More would fill memory, and be lost in an interruption.
_CONNECTION_SECONDS = 10
_FIRST_WORKER_SECONDS = 3600  # A cluster's queue can be long.


class Failure(NamedTuple):
    message: str
    traceback: str


class _Job(NamedTuple):
    """Runs one cell, or trains the model that several cells share."""

    call: Callable[[], Any]
    cells: list[Cell]
    trains_model: bool = False


def run_cells(cells: Sequence[Cell], jobs: int, scheduler: str | None) -> Generator[tuple[Cell, list[Row] | Failure]]:
    """Each cell's outcome as it finishes.

    Work goes in waves: each trains a few shared models, beside the cells that need those of the wave before.
    """
    ready, trainings = _first_jobs(cells)
    with _backend(cells, jobs, scheduler):
        while ready or trainings:
            count = _models_in_wave(cells_are_ready=bool(ready))
            wave = trainings[:count] + ready
            trainings = trainings[count:]
            ready = []
            for job, outcome in _run_wave(wave):
                for cell in job.cells:
                    if job.trains_model and not isinstance(outcome, Failure):
                        ready.append(_Job(partial(cell.run, *outcome), [cell]))
                    else:
                        yield cell, outcome


def _first_jobs(cells: Sequence[Cell]) -> tuple[list[_Job], list[_Job]]:
    """The cells that can run at once, and the trainings that the others wait for."""
    ready = []
    trainings: dict[object, _Job] = {}
    for cell in cells:
        shared = cell.shared_model()
        if shared is None:
            ready.append(_Job(cell.run, [cell]))
        elif shared.key in trainings:
            trainings[shared.key].cells.append(cell)
        else:
            trainings[shared.key] = _Job(shared.fit, [cell], trains_model=True)
    return ready, list(trainings.values())


def _models_in_wave(cells_are_ready: bool) -> int:
    workers = effective_n_jobs(None)
    if workers > 1:
        return _MODELS_PER_WORKER * workers
    # A lone worker gains nothing by training ahead.
    return 0 if cells_are_ready else 1


def _run_wave(wave: Sequence[_Job]) -> Iterator[tuple[_Job, Any]]:
    parallel = Parallel(return_as="generator_unordered", batch_size=1, max_nbytes=None)
    attempts = (delayed(_attempt)(number, job.call) for number, job in enumerate(wave))
    for number, outcome in parallel(attempts):
        yield wave[number], outcome


def _attempt(number: int, call: Callable[[], Any]) -> tuple[int, Any]:
    try:
        return number, call()
    except (Exception, SystemExit) as error:  # One agent's fault must not stop the others.
        message = " ".join(f"{type(error).__name__}: {error}".splitlines())
        return number, Failure(message, traceback.format_exc())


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
        client.wait_for_workers(1, _FIRST_WORKER_SECONDS)
        # Agents seed the global generators and cap the process's threads, so two cells must not share a process.
        if max(client.nthreads().values()) > 1:
            raise ValueError("Each Dask worker must have one thread. Start them with --nthreads 1 --nworkers CORES.")
        for module in {module for cell in cells for module in cell.own_modules}:
            # A lone file travels to the workers. A package, or anything installed, must be there already.
            source = source_file(module)
            if source and source.stem == module and not source.is_relative_to(sysconfig.get_path("purelib")):
                client.upload_file(str(source))
        with parallel_config("dask", n_jobs=-1):
            yield
