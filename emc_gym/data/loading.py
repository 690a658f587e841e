"""Data sets by name or by path."""

import os
import zipfile
import zlib
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from emc_gym.data.dataset import Dataset
from emc_gym.data.public import PUBLIC, public_file
from emc_gym.data.tasks import TASKS

_OPTIONAL_ARRAYS = ("lengths", "horizon", "groups", "label_names", "feature_names")


def load(source: str | os.PathLike[str], **options: Any) -> Dataset:
    """Load a data set by name or from a `.npz` file.

    Args:
        source: A generated task (`"evidence"`, `"cascade"`), a public data set (`"har"`,
            `"extrasensory"`, `"icu"`), or the path of a file with the arrays `X` and `Y` and,
            optionally, any of `Dataset`'s keywords.
        **options: For a generated task: `n_series` (20,000), `length` (20), `n_labels` (6),
            `noise_channels` (0) and `seed` (0). Otherwise: `Dataset`'s keywords, which replace the file's.
    """
    if isinstance(source, str) and source in TASKS:
        return _generate(source, **options)
    path = public_file(source) if isinstance(source, str) and source in PUBLIC else Path(source).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"{str(source)!r} is neither a file nor one of: {', '.join([*TASKS, *PUBLIC])}.")
    try:
        return Dataset(**_read_npz(path) | options)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


@lru_cache(maxsize=2)
def _generate(name: str, n_series: int = 20_000, seed: int = 0, **shape: int) -> Dataset:
    return TASKS[name].resized(**shape).sample(n_series, seed)


def _read_npz(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
            if "X" not in file or "Y" not in file:
                raise ValueError(f"needs arrays named X and Y, but holds: {', '.join(file) or 'nothing'}.")
            # [()] unwraps a stored scalar, such as the horizon, and leaves any other array as it is.
            return {name: file[name][()] for name in ("X", "Y", *_OPTIONAL_ARRAYS) if name in file}
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"not a .npz file, or a damaged one ({error}).") from None
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise ValueError(
            "holds Python objects, which are unsafe to load. Save names and groups with "
            ".astype(str), and series of unequal length as a padded X with `lengths`."
        ) from None
