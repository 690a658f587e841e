"""Labels and groups, joined to their series by id."""

from collections.abc import Sequence

import numpy as np

from emc_gym.data.matching import listing
from emc_gym.data.tables.labels import Labels
from emc_gym.data.tables.rows import Rows
from emc_gym.data.tables.steps import Cut
from emc_gym.data.tables.table import Table


def join(table: Table, column: str, rows: Rows) -> np.ndarray:
    """For each row of a table of labels, its id's place in `rows.ids`, or −1. Every series must have a row."""
    table.require([column], "Labels are joined by id, never by position.")
    theirs, codes = table.required_texts(column, "an id")
    place = {name: i for i, name in enumerate(rows.ids)}
    places = np.array([place.get(name, -1) for name in theirs])
    if len(absent := np.flatnonzero(~np.isin(np.arange(len(rows.ids)), places))):
        spare = f", which instead has {listing(np.array(theirs)[places < 0], 3)}" if places.min() < 0 else ""
        raise ValueError(
            f"{rows.place(np.argmax(rows.owner == absent[0]))}: series {listing((rows.ids[i] for i in absent), 3)} "
            f"without labels in {table.source}{spare}. Add a row for each, blank if unknown."
        )
    return places[codes]


def labels_by_id(table: Table, labels: Labels, owner: np.ndarray, ids: Sequence[str]) -> np.ndarray:
    """`[ids, L]`. Lists of names in several rows add up, but a yes and a no contradict each other."""
    Y = np.full((len(ids) + 1, len(labels.names)), np.nan, np.float32)  # The last is for rows whose owner is −1.
    for values, agreed, column in zip(labels.values.T, Y.T, labels.columns, strict=True):
        agreed[owner[values == 0]] = 0
        agreed[owner[values == 1]] = 1
        if column and (bad := (values < agreed[owner]) & (owner >= 0)).any():
            name = ids[owner[bad.argmax()]]
            table.refuse(column, bad, f"contradicts another row of id {name!r}. Labels that change need a --window.")
    return Y[:-1]


def labels_by_window(Y: np.ndarray, rows: Rows, cut: Cut) -> np.ndarray:
    """From `Y` for each of `rows`: yes if any of a window's rows says so, and unknown if none says anything."""
    return np.fmax.reduceat(Y[np.searchsorted(rows.addresses, cut.line.rows.addresses)], cut.heads)


def groups_by_id(table: Table, column: str, owner: np.ndarray, ids: Sequence[str]) -> np.ndarray:
    names, codes = table.required_texts(column, "a group")
    groups = np.zeros(len(ids) + 1, codes.dtype)
    groups[owner[::-1]] = codes[::-1]
    if (bad := (groups[owner] != codes) & (owner >= 0)).any():
        table.refuse(column, bad, f"is a second group for id {ids[owner[bad.argmax()]]!r}; an id can have only one.")
    return np.array(names)[groups[:-1]]
