"""Writes the benchmark's files, so that a failure leaves the earlier version intact."""

from pathlib import Path

from emc_gym.files import atomic


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8"))
