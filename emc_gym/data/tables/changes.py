"""Whether labels that change along a series say when its events happen."""

import numpy as np

from emc_gym.data.tables.labels import Labels, one_each
from emc_gym.data.tables.rows import ParsedRows

_RESTING_SHARE = 0.9  # Of the series, which begin in the resting state.


def without_resting_state(labels: Labels, rows: ParsedRows) -> Labels:
    """If nearly all series begin in one class, such as `normal`, and some leave it, the others are events."""
    if labels.classes is None:
        return labels
    Y = labels.values[rows.positions]
    known = np.flatnonzero(~np.isnan(Y[:, 0]))
    classes = Y[known].argmax(axis=1)
    begins_id = np.diff(rows.id_codes[known], prepend=-1) != 0
    if not len(known) or not (np.diff(classes) != 0)[~begins_id[1:]].any():
        return labels
    counts = np.bincount(classes[begins_id])
    if counts.max() < _RESTING_SHARE * counts.sum():
        return labels
    kept = np.delete(np.arange(len(labels.names)), counts.argmax())
    return Labels([labels.names[k] for k in kept], labels.values[:, kept], [labels.columns[k] for k in kept])


def shows_onsets(labels: Labels, id_codes: np.ndarray, blank_is_no: bool) -> bool:
    """Does some label turn from no to yes in at least half of the series that have it? Fewer are taken for slips.

    Args:
        labels, id_codes: Of all the table's rows, in order of id and time.
    """
    Y = labels.values
    if one_each(Y) and labels.classes is not None and not blank_is_no:
        return False
    is_blank = np.isnan(Y)
    has_no_label = ~(Y == 1).any(axis=1)
    is_last = np.diff(id_codes, append=-1) != 0
    for label, column in enumerate(labels.columns):
        says_yes = Y[:, label] == 1
        # Rows that list different names only add up.
        says_no = (Y[:, label] == 0) & (has_no_label | (column is not None and labels.classes is None))
        # A table may well give each series' label in its last row alone.
        if blank_is_no and (says_yes & ~is_last).any():
            says_no |= is_blank[:, label] & has_no_label
        said = np.flatnonzero(says_yes | says_no)
        turns_yes = (np.diff(id_codes[said]) == 0) & says_no[said[:-1]] & says_yes[said[1:]]
        n_turning = len(np.unique(id_codes[said[1:][turns_yes]]))
        if n_turning and 2 * n_turning >= np.count_nonzero(np.bincount(id_codes[says_yes])):
            return True
    return False
