"""Finds the data sets that a run can use, and says which it cannot."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from emc_experiments.suites.specialists.settings import Settings
from emc_gym.data.public import data_folder

_ARCHIVE_FOLDER = "ucr"
_NO_AEON = 'Left out: the comparisons with MiniRocket, which need aeon. In a clone, run: `pip install ".[baselines]"`'


class Found(NamedTuple):
    files: list[Path]
    notes: list[str]


class ArchiveSet(NamedTuple):
    """Readings `[N, T, M]` and classes `[N]`, on the archive's own split."""

    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray

    @classmethod
    def read(cls, file: Path) -> "ArchiveSet":
        with np.load(file) as arrays:
            return cls(*(arrays[name] for name in cls._fields))


def labelled_files(names: Sequence[str], settings: Settings) -> Found:
    files = [data_folder() / f"{name}.npz" for name in names if settings.wants(name)]
    absent = ", ".join(f"`{file.name}`" for file in files if not file.exists())
    return Found([file for file in files if file.exists()], [_absence(absent)] if absent else [])


def archive_files(settings: Settings) -> Found:
    files = sorted((data_folder() / _ARCHIVE_FOLDER).glob("*.npz"))
    notes = [] if files else [_absence(f"`{_ARCHIVE_FOLDER}/*.npz`")]
    return Found([file for file in files if settings.wants(file.stem)], notes)


def if_aeon(found: Found) -> Found:
    """Files on which MiniRocket is the peer are of no use without aeon."""
    return found if find_spec("aeon") else Found([], [*found.notes, _NO_AEON])


def _absence(names: str) -> str:
    return f"Left out, because the data folder has no such file: {names}."
