"""Writing files so that a failure leaves the earlier version intact, and so that text stays text."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A scratch path to write to, which replaces `path` once the block has succeeded."""
    if _is_device(path):
        yield path
        return
    path = path.resolve()  # A link keeps pointing at its file.
    with _scratch_folder(path) as folder:
        scratch = Path(folder, path.name)
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written)
        if path.exists():
            shutil.copymode(path, scratch)
        scratch.replace(path)


def check_writable(path: Path) -> None:
    """Fail now as `atomic` would later."""
    if not _is_device(path):
        _scratch_folder(path.resolve()).cleanup()


def spreadsheet_text(text: str) -> str:
    """A cell of a CSV file that a spreadsheet will not run as a formula."""
    return f"'{text}" if re.match(r"[=@\t\r]|[-+](?![\d.]+\Z)", text) else text


def _is_device(path: Path) -> bool:
    """Such as /dev/null or a named pipe, which must never be replaced."""
    return path.is_char_device() or path.is_fifo()


def _scratch_folder(path: Path) -> TemporaryDirectory[str]:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file to write.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return TemporaryDirectory(prefix=".partial-", dir=path.parent)
    except OSError as error:
        raise type(error)(f"Cannot write {path}: {error.strerror}.") from None
