"""No output of a command may replace one of its inputs."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

STANDARD_STREAM = "-"

Identity = tuple[int, int]  # A file's device and number, which are the same under all of its names.


def check_apart(outputs: Iterable[Path | str], inputs: Iterable[Any]) -> None:
    """Refuse an output that is one of the `inputs`, or a table in a folder among them. `-` is a standard stream."""
    written = {identity: output for output in outputs if (identity := _identity(output, sys.stdout))}
    if not written:
        return
    for file in _files(inputs):
        identity = _identity(file, sys.stdin)
        if identity in written:
            output = "Standard output" if written[identity] == STANDARD_STREAM else written[identity]
            raise ValueError(f"{output} is an input, and writing to it would destroy that. Choose another place.")


def _files(inputs: Iterable[Any]) -> Iterator[Path | str]:
    for source in filter(None, inputs):
        path = Path(source).expanduser()
        if source == STANDARD_STREAM:
            yield source
        elif path.is_dir():
            from emc_gym.data.tables.sources import files_in, may_be_table  # It imports pandas.

            yield from filter(may_be_table, files_in(path))
        else:
            yield path


def _identity(file: Path | str, stream: Any) -> Identity | None:
    """None for all but a regular file that exists. `-` stands for the `stream`."""
    with suppress(OSError, AttributeError):  # A stream may be closed, or be no file at all.
        status = os.fstat(stream.fileno()) if file == STANDARD_STREAM else os.stat(file)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None
