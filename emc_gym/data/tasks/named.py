"""Tasks by name, or by import path."""

import re
from pathlib import Path
from pkgutil import resolve_name

from emc_gym.cost import Cost
from emc_gym.data.tasks.base import Task
from emc_gym.data.tasks.binary import BinaryTask
from emc_gym.data.tasks.gaussian import GaussianTask

_IMPORT_PATH = re.compile(r"\w[\w.]+:\w+")  # One letter before the colon is a drive.

TASKS: dict[str, Task] = {
    "evidence": GaussianTask(
        prior=(0.5, 0.4, 0.3, 0.5, 0.4, 0.3),
        strength=(0.5, 0.35, 0.25, 0.5, 0.35, 0.6),
        onset=(0, 0, 0, 4, 4, 8),
    ),
    "cascade": GaussianTask(prior=(0.5,) * 6, strength=(0.5,) * 6, onset=(0, 3, 6, 9, 12, 15), flip=0.1),
    "cue": BinaryTask(
        prior=(0.5, 0.45, 0.4, 0.55),
        accuracy=(0.8, 0.8, 0.85, 0.75),
        onsets=(1, 5, 12),
        cost=Cost(delay=0.4),
    ),
    "shared": BinaryTask(
        prior=(0.5, 0.45, 0.4, 0.55),
        accuracy=(0.7, 0.66, 0.74, 0.68),
        cost=Cost(delay=0.12, shared_delay=0.18),
    ),
    "chain": BinaryTask(
        prior=(0.48, 0.5, 0.5, 0.5),
        accuracy=(0.74, 0.58, 0.6, 0.7),
        flip=0.14,
        cost=Cost(delay=0.6, loss="subset"),
    ),
}


def names_task(source: object) -> bool:
    """Whether it is one of `TASKS`, or has the form of an import path and is not a file."""
    if not isinstance(source, str):
        return False
    return source in TASKS or (_IMPORT_PATH.fullmatch(source) is not None and not Path(source).exists())


def find_task(name: str) -> Task:
    """One of `TASKS`; or `"my_module:name"`, which is a `Task` or a subclass that needs no arguments."""
    if name in TASKS:
        return TASKS[name]
    try:
        found = resolve_name(name)
        task = found() if isinstance(found, type) and issubclass(found, Task) else found
    except (ImportError, AttributeError, TypeError) as error:
        raise ValueError(f"{name!r} is not a file, and cannot be imported as a task: {error}.") from None
    if not isinstance(task, Task):
        raise ValueError(f"{name!r} must be an emc_gym.data.Task; got {task!r}.")
    return task
