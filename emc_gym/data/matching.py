"""Variables and labels matched by name to those that a model knows."""

import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from emc_gym.data.checks import EndToEnd, column_names
from emc_gym.data.dataset import Dataset


def key(name: str) -> str:
    """A name without what people vary freely: case, spaces, and how a letter is encoded."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def listing(names: Iterable[object], most: int = 8) -> str:
    shown = [repr(str(name)) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "") or "none"


def are_named(names: Sequence[str], kind: str = "feature") -> bool:
    """Did anyone choose these names?"""
    return tuple(names) != column_names(None, len(names), kind)


def positions(wanted: Sequence[str], given: Iterable[object], optional: bool = False) -> list[int]:
    """Where each of the `wanted` names stands among those `given`; −1 if it is absent and that is allowed."""
    exact = {str(name): i for i, name in enumerate(given)}
    loose = {key(name): i for name, i in exact.items() if name not in wanted}
    found = [exact.get(name, loose.get(key(name), -1)) for name in wanted]
    if max(found) < 0 or (min(found) < 0 and not optional):
        absent = [name for name, i in zip(wanted, found, strict=True) if i < 0]
        raise ValueError(f"The model needs {listing(absent)}, but was given {listing(exact)}.")
    return found


def with_variables(data: Dataset, names: Sequence[str]) -> Dataset:
    """`data` with these variables in this order. One that an event log never mentions was not measured."""
    if tuple(names) == data.feature_names or not (are_named(names) and are_named(data.feature_names)):
        return data
    columns = np.array(positions(names, data.feature_names, optional=bool(data.schema and data.schema.variable)))
    readings = np.where(columns < 0, np.float32("nan"), data.readings[np.ix_(data.rows(), columns)])
    return Dataset(
        EndToEnd(readings, data.lengths),
        data.Y,
        horizon=data.horizon,
        groups=data.groups,
        label_names=data.label_names,
        feature_names=names,
        ids=data.ids,
    )


def with_labels(data: Dataset, names: Sequence[str]) -> Dataset:
    """`data` with these labels in this order."""
    if tuple(names) == data.label_names or not (are_named(names, "label") and are_named(data.label_names, "label")):
        return data
    return data.subset(labels=positions(names, data.label_names))
