"""NumPy's files. Nothing in them is unpickled."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from emc_gym.data.series import Series
from emc_gym.files import check_zip_expansion

KEYWORDS = ("X", "Y", "onsets", "lead", "lengths", "horizon", "groups", "label_names", "feature_names")
_ZIP_SIGNATURE = b"PK\x03\x04"


def holds_arrays(path: Path) -> bool:
    """Is this one of NumPy's files? A zip archive under an unknown suffix is taken for a `.npz`."""
    suffix = path.suffix.lower()
    if suffix in (".npz", ".npy"):
        return True
    if suffix in (".xlsx", ".xlsm", ".zip"):
        return False
    return path.is_file() and _is_zip(path)


def read_array_series(path: Path, axes: str, dtype: np.dtype | None = None) -> Series:
    """The series in a `.npz` or `.npy` file, without any labels. Ids and times are positions, from 0."""
    arrays = read_arrays(path, axes)
    series = Series(arrays["X"], lengths=arrays.get("lengths"), feature_names=arrays.get("feature_names"), dtype=dtype)
    _, steps = series.places()
    return Series.from_rows(
        series.readings,
        series.lengths,
        feature_names=series.feature_names,
        ids=np.arange(len(series)),
        times=steps - 1.0,
    )


def read_arrays(path: Path, axes: str = "NTM", needed: tuple[str, ...] = ("X",)) -> dict[str, Any]:
    """`Dataset`'s arguments from a `.npz` file. A `.npy` file holds just the first of those `needed`."""
    suffix = ".npy" if path.suffix.lower() == ".npy" else ".npz"
    check_zip_expansion(path)
    try:
        with path.open("rb") as stream:
            arrays = {needed[0]: np.lib.format.read_array(stream)} if suffix == ".npy" else _read_npz(stream, needed)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        if "allow_pickle" in str(error):
            raise ValueError(
                f"{path}: holds Python objects, which are unsafe to load. Save names and groups with "
                ".astype(str), and series of unequal length as a padded X with `lengths`."
            ) from None
        raise ValueError(f"{path}: not a {suffix} file, or a damaged one ({error}).") from None
    except LookupError as error:
        raise ValueError(f"{path}: {error}") from None
    if axes == "NMT" and np.ndim(arrays["X"]) == 3:
        arrays["X"] = arrays["X"].swapaxes(1, 2)
    return arrays


def _read_npz(stream: Any, needed: tuple[str, ...]) -> dict[str, Any]:
    with np.lib.npyio.NpzFile(stream) as file:
        if not all(name in file for name in needed):
            raise LookupError(f"needs arrays named {' and '.join(needed)}, but holds: {', '.join(file) or 'nothing'}.")
        # [()] unwraps a stored scalar, such as the horizon, and leaves any other array as it is.
        return {name: file[name][()] for name in KEYWORDS if name in file}


def _is_zip(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE
