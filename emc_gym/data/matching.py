"""Names of variables and labels, matched to those that a model knows."""

import unicodedata
from collections.abc import Iterable, Sequence

from emc_gym.data.checks import column_names

ABSENT = -1


def key(name: str) -> str:
    """A name without what people vary freely: case, spaces, and how a letter is encoded."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def listing(names: Iterable[object], most: int = 8) -> str:
    shown = [repr(str(name)) for name in names]
    text = ", ".join(shown[:most])
    if len(shown) > most:
        text += f" and {len(shown) - most:,} more"
    return text or "none"


def are_named(names: Sequence[str], kind: str = "feature") -> bool:
    """Did anyone choose these names?"""
    return tuple(names) != column_names(None, len(names), kind)


def need_matching(wanted: Sequence[str], given: Sequence[str], kind: str) -> bool:
    """Columns go by name if both sides have names and those differ, and otherwise by position."""
    return tuple(wanted) != tuple(given) and are_named(wanted, kind) and are_named(given, kind)


def positions(wanted: Sequence[str], given: Iterable[object], optional: bool = False) -> list[int]:
    """Where each of the `wanted` names stands among those `given`. If they are `optional`, some may be `ABSENT`."""
    exact = {str(name): i for i, name in enumerate(given)}
    loose = {key(name): i for name, i in exact.items() if name not in wanted}
    found = [exact.get(name, loose.get(key(name), ABSENT)) for name in wanted]
    absent = [name for name, i in zip(wanted, found, strict=True) if i == ABSENT]
    if len(absent) == len(wanted) or (absent and not optional):
        raise ValueError(f"The model needs {listing(absent)}, but was given {listing(exact)}.")
    return found
