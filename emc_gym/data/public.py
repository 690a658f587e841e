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
from typing import NamedTuple

import numpy as np
from platformdirs import user_cache_path

from emc_gym.data import converters
from emc_gym.files import atomic


class Download(NamedTuple):
    url: str
    file_name: str
    sha256: str | None = None


@dataclass(frozen=True)
class PublicData:
    """Where a data set comes from. `shape` and `positives` check the files that have no known checksum."""

    credit: str
    downloads: tuple[Download, ...]
    convert: Callable[..., converters.Arrays]
    shape: tuple[int, int, int]
    positives: tuple[int, ...]


_RHC_ARRAYS = (
    "https://raw.githubusercontent.com/Thartvigsen/RecurrentHaltingChain/"
    "b475eae26ca45b9d57b90a7d2940144a5f8ac1c3/data/ExtraSensory"
)
_PHYSIONET = "https://physionet.org/files/challenge-2012/1.0.0"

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
}


def data_folder() -> Path:
    return Path(os.environ.get("EMC_GYM_DATA") or user_cache_path("emc-gym")).expanduser()


def public_file(name: str) -> Path:
    """The converted data set, made first if the data folder lacks it."""
    source = PUBLIC[name]
    _show_credit(source)
    path = data_folder() / f"{name}.npz"
    if not path.exists():
        arrays = _convert(source, _download(source, data_folder() / "downloads" / name))
        with atomic(path) as scratch:
            np.savez_compressed(scratch, **arrays)
    return path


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
            wanted = "; ".join(f"{each.url} as {path}" for each, path in zip(source.downloads, paths, strict=True))
            raise OSError(f"Could not download {download.file_name} ({cause}). Save {wanted}") from error
    return paths


def _convert(source: PublicData, paths: list[Path]) -> converters.Arrays:
    try:
        arrays = source.convert(*paths)
        positives = tuple(arrays["Y"].sum(axis=0).tolist())
        found = (arrays["X"].shape, positives)
        expected = (source.shape, source.positives)
        if found != expected:
            raise ValueError(f"expected shape and label counts {expected}, got {found}")
    except (ValueError, LookupError, EOFError, zipfile.BadZipFile, tarfile.TarError, zlib.error) as error:
        raise ValueError(
            f"The files in {paths[0].parent} are not the published ones ({error}). Delete them to download them again."
        ) from error
    return arrays
