"""Labels and groups, joined to their series by id. An id's code is its position among the readings' ids."""

from collections.abc import Sequence

import numpy as np

from emc_gym.data.errors import Option
from emc_gym.data.matching import ABSENT, listing
from emc_gym.data.tables.labels import Labels
from emc_gym.data.tables.rows import ParsedRows
from emc_gym.data.tables.table import RawTable

_IDS_SHOWN = 3


def join(table: RawTable, column: str, rows: ParsedRows) -> np.ndarray:
    """For each row of a table of labels, its id's code, or `ABSENT`. Every series must have a row."""
    table.require([column], " Labels are joined by id, never by position.")
    labelled_ids, codes = table.required_categories(column, "an id")
    code_of = {name: code for code, name in enumerate(rows.ids)}
    labelled = set(labelled_ids)
    unlabelled = [name for name in rows.ids if name not in labelled]
    if unlabelled:
        first_row = np.argmax(rows.id_codes == code_of[unlabelled[0]])
        problem = f"{rows.locate(first_row)}: series {listing(unlabelled, _IDS_SHOWN)} without labels in {table.source}"
        spare = [name for name in labelled_ids if name not in code_of]
        if spare:
            problem += f", which instead has {listing(spare, _IDS_SHOWN)}"
        raise ValueError(f"{problem}. Add a row for each, blank if unknown.")
    return np.array([code_of.get(name, ABSENT) for name in labelled_ids])[codes]


def labels_by_id(table: RawTable, labels: Labels, id_codes: np.ndarray, ids: Sequence[str]) -> np.ndarray:
    """`[ids, L]`. Lists of names in several rows add up, but a yes and a no contradict each other."""
    Y = np.full((len(ids), len(labels.names)), np.nan, np.float32)
    used = id_codes != ABSENT
    for label, column in enumerate(labels.columns):
        says_no = used & (labels.values[:, label] == 0)
        says_yes = used & (labels.values[:, label] == 1)
        Y[id_codes[says_no], label] = 0
        Y[id_codes[says_yes], label] = 1
        overruled = says_no & (Y[id_codes, label] == 1)
        if column is not None and overruled.any():
            problem = f"contradicts another row of id {ids[id_codes[overruled.argmax()]]!r}."
            advice = (" Labels that change need a ", Option("window"), ", or ", Option("onset"), " for events.")
            table.refuse(column, overruled, problem, *advice)
    return Y


def groups_by_id(table: RawTable, column: str, id_codes: np.ndarray, ids: Sequence[str]) -> np.ndarray:
    """Each id's group, on which all of its rows must agree."""
    names, group_codes = table.required_categories(column, "a group")
    used = id_codes != ABSENT
    present, first_rows = np.unique(id_codes[used], return_index=True)
    groups = np.zeros(len(ids), group_codes.dtype)
    groups[present] = group_codes[used][first_rows]
    differing = used & (group_codes != groups[id_codes])
    if differing.any():
        name = ids[id_codes[differing.argmax()]]
        table.refuse(column, differing, f"is a second group for id {name!r}; an id can have only one.")
    return np.array(names)[groups]
