"""Writing files so that a failure leaves the earlier version intact."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A scratch path to write to, which replaces `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
        scratch = Path(folder, path.name)
        yield scratch
        scratch.replace(path)
