"""Public data sets: downloaded from their publishers on first use, converted once and cached."""

import os
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from platformdirs import user_cache_path

from emc_gym.data import converters
from emc_gym.data.arrays import read_arrays
from emc_gym.files import atomic


class Download(NamedTuple):
    url: str
    file_name: str
    sha256: str | None = None


@dataclass(frozen=True)
class PublicData:
    """Where a data set comes from. `shape` and `positives` check the files that have no known checksum.

    Attributes:
        gather: If given, it makes one table of the files, which is what is cached and what `convert` takes.
    """

    credit: str
    downloads: tuple[Download, ...]
    convert: Callable[..., converters.Arrays]
    shape: tuple[int, int, int]
    positives: tuple[int, ...]
    gather: Callable[..., Any] | None = None


_RHC_ARRAYS = (
    "https://raw.githubusercontent.com/Thartvigsen/RecurrentHaltingChain/"
    "b475eae26ca45b9d57b90a7d2940144a5f8ac1c3/data/ExtraSensory"
)
_PHYSIONET = "https://physionet.org/files/challenge-2012/1.0.0"
_SEPSIS_STAYS = "https://physionet.org/files/challenge-2019/1.0.0/training/training_setB"
_FILES_NAMED = 2  # In a message.

PUBLIC = {
    "har": PublicData(
        "UCI HAR: Anguita, Ghio, Oneto, Parra and Reyes-Ortiz, ESANN 2013. Cite it; commercial use is prohibited.",
        (
            Download(
                "https://archive.ics.uci.edu/static/public/240/human+activity+recognition+using+smartphones.zip",
                "human+activity+recognition+using+smartphones.zip",
            ),
        ),
        converters.har,
        (490, 15, 79),
        (122, 114, 110, 121, 128, 140),
    ),
    "extrasensory": PublicData(
        "ExtraSensory: Vaizman, Ellis and Lanckriet, IEEE Pervasive Computing 2017, labelled by its "
        "participants; windowed by Hartvigsen et al., KDD 2020. Citation is required.",
        (
            Download(
                f"{_RHC_ARRAYS}/data.npy",
                "data.npy",
                "e424c6bd915107022a4e161c8fd06189df3e600fd582a2ce8ca7229f6b238c3d",
            ),
            Download(
                f"{_RHC_ARRAYS}/labels.npy",
                "labels.npy",
                "32dc6b0bb6194348c26daf6c1b6d7871ef65a7905d74a74fa8b2a9364c06086e",
            ),
        ),
        converters.extrasensory,
        (1000, 10, 40),
        (408, 587, 261, 317, 690, 553, 197, 158, 292, 174, 479),
    ),
    "icu": PublicData(
        "PhysioNet/CinC Challenge 2012, set A: Silva, Moody, Scott, Celi and Mark, Computing in "
        "Cardiology 2012. Open Data Commons Attribution License 1.0.",
        (
            Download(f"{_PHYSIONET}/set-a.tar.gz", "set-a.tar.gz"),
            Download(f"{_PHYSIONET}/Outcomes-a.txt", "Outcomes-a.txt"),
        ),
        converters.icu,
        (3856, 48, 37),
        (544, 1009, 1175, 941),
    ),
    "sepsis": PublicData(
        "PhysioNet/CinC Challenge 2019, the first 5,000 stays of set B: Reyna et al., Critical Care Medicine 2020. "
        "Cite it and PhysioNet.",
        tuple(Download(f"{_SEPSIS_STAYS}/p{stay}.psv", f"p{stay}.psv") for stay in range(100_001, 105_001)),
        converters.sepsis,
        (5000, 336, 40),
        (279,),
        converters.sepsis_rows,
    ),
}


def data_folder() -> Path:
    return Path(os.environ.get("EMC_GYM_DATA") or user_cache_path("emc-gym")).expanduser()


def public_file(name: str) -> Path:
    """The converted data set, made first if the data folder lacks it."""
    source = PUBLIC[name]
    _show_credit(source)
    path = data_folder() / cached_name(name)
    if not path.exists():
        arrays, table = _convert(source, _download(source, data_folder() / "downloads" / name))
        with atomic(path) as scratch:
            if table is None:
                with scratch.open("wb") as file:
                    np.savez_compressed(file, **arrays)
            else:
                table.to_parquet(scratch)
    return path


def cached_name(name: str) -> str:
    return f"{name}.npz" if PUBLIC[name].gather is None else f"{name}.parquet"


def public_arrays(name: str) -> converters.Arrays:
    """`Dataset`'s arguments."""
    path = public_file(name)
    if PUBLIC[name].gather is not None:
        import pandas as pd  # Slow to import.

        return PUBLIC[name].convert(pd.read_parquet(path))
    arrays = read_arrays(path, needed=("X", "Y"))
    # These are not padded: an hour without a reading at the end of a stay is a step like any other.
    n_series, n_steps = arrays["X"].shape[:2]
    return {"lengths": np.full(n_series, n_steps)} | arrays


@cache
def _show_credit(source: PublicData) -> None:
    """Once for each data set in a process."""
    print(source.credit, file=sys.stderr)


def _download(source: PublicData, folder: Path) -> list[Path]:
    import pooch  # Slow to import, and needed once.

    paths = [folder / download.file_name for download in source.downloads]
    folder.mkdir(parents=True, exist_ok=True)
    for download in source.downloads:
        try:
            pooch.retrieve(download.url, download.sha256, download.file_name, folder)
        except (OSError, ValueError) as error:
            # pooch reports a wrong checksum with a plain ValueError.
            cause = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
            files = [f"{each.url} as {path}" for each, path in zip(source.downloads, paths, strict=True)]
            wanted = "; ".join(files) if len(files) <= _FILES_NAMED else f"{files[0]}, and so on up to {files[-1]}"
            raise OSError(f"Could not download {download.file_name} ({cause}). Save {wanted}") from error
    return paths


def _convert(source: PublicData, paths: list[Path]) -> tuple[converters.Arrays, Any]:
    """The checked arrays, and the table that they come from if there is one."""
    try:
        table = None if source.gather is None else source.gather(*paths)
        arrays = source.convert(*paths) if table is None else source.convert(table)
        X = arrays["X"]
        positives = tuple(arrays["Y"].sum(axis=0).tolist())
        found = ((len(X), max(map(len, X)), X[0].shape[1]), positives)
        expected = (source.shape, source.positives)
        if found != expected:
            raise ValueError(f"expected shape and label counts {expected}, got {found}")
    except (ValueError, LookupError, EOFError, zipfile.BadZipFile, tarfile.TarError, zlib.error) as error:
        raise ValueError(
            f"The files in {paths[0].parent} are not the published ones ({error}). Delete them to download them again."
        ) from error
    return arrays, table
