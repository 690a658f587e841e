"""Writing files so that nothing is lost and text stays text, and the limit on what a compressed file may hold."""

import os
import re
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_MOST_LINKS = 40  # As many as Linux follows.
_ALWAYS_EXPANDED = 10**9  # Bytes.
_MOST_EXPANSION = 20
_FORMULA = re.compile(r"[=@\t\r]|[-+](?![\d.]+\Z)")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A scratch path to write to, which replaces `path` once the block has succeeded. A stream is added to instead."""
    if is_stream(path):
        with TemporaryDirectory() as folder:
            scratch = Path(folder, path.name)
            yield scratch
            with scratch.open("rb") as written, path.open("ab") as stream:
                shutil.copyfileobj(written, stream)
        return
    path = path.resolve()  # A link keeps pointing at its file.
    scratch = _scratch_file(path)
    try:
        yield scratch
        with scratch.open("r+b") as finished:
            os.fsync(finished)
        if path.exists():
            shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Fail now as `atomic` would later."""
    if not is_stream(path):
        _scratch_file(path.resolve()).unlink()


def is_stream(path: Path) -> bool:
    """Is it a device, a pipe, or a name such as /dev/stdout for a file that is already open? None may be replaced."""
    descriptors = Path("/dev/fd").resolve()
    for _ in range(_MOST_LINKS):
        if path.parent.resolve() == descriptors:
            return True
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return path.is_char_device() or path.is_fifo()


def spreadsheet_text(text: str) -> str:
    """A cell of a CSV file that a spreadsheet will not run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def expansion_limit(path: Path) -> int:
    """The most bytes to which a compressed file may expand."""
    return max(_ALWAYS_EXPANDED, _MOST_EXPANSION * path.stat().st_size)


def check_expansion(path: Path, expanded: int) -> None:
    limit = expansion_limit(path)
    if expanded > limit:
        raise ValueError(
            f"{path} expands to more than {limit / 1e9:,.1f} GB, the limit for a compressed file of its size. "
            "Store it without compression, or in parts."
        )


def check_zip_expansion(path: Path) -> None:
    """`zipfile` gives no more of a member than its stated size. Damage is left for the file's reader to report."""
    try:
        with zipfile.ZipFile(path) as archive:
            expanded = sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
        return
    check_expansion(path, expanded)


def _scratch_file(path: Path) -> Path:
    """An empty file beside `path`. On Windows, one from a temporary folder would stay closed to other users."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file to write.")
    # Without the file's suffix, so that one which a crash leaves behind is not taken for a result.
    scratch = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # What will replace a private file is private from the start.
        mode = path.stat().st_mode & 0o666 | 0o600 if path.exists() else 0o666
        scratch.touch(mode, exist_ok=False)
    except OSError as error:
        raise type(error)(f"Cannot write {path}: {error.strerror}.") from None
    return scratch
