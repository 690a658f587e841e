"""The Markdown that the parts share."""

from collections.abc import Sequence

from emc_experiments.tables import MISSING


def section(title: str, paragraphs: Sequence[str]) -> str:
    return "\n\n".join([f"## {title}", *paragraphs])


def ratio(ours: float, peer: float) -> str:
    return f"{ours / peer:.2f}×" if peer else MISSING


def cpu_cells(ours: float, peer: float) -> list[str]:
    """The cells under `cpu_header`."""
    return [f"{ours:.1f} s", f"{peer:.1f} s", ratio(ours, peer)]


def cpu_header(peer: str) -> list[str]:
    return ["Our fit", f"{peer}'s fit", "CPU ratio"]
