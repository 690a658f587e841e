"""Which columns of a training table are variables and which are labels, and why the others are neither."""

import re
from collections.abc import Callable, Sequence

from emc_gym.data.matching import key, listing
from emc_gym.data.tables.labels import LABEL_PREFIX, holds_names
from emc_gym.data.tables.numbers import NO, NOT_MEASURED, YES
from emc_gym.data.tables.table import Table, picked_by

_ID = re.compile(
    r"(?i:(.*[\W_])?id|id[\W_].*|(record|patient|subject)id|subject|group|index|unnamed: \d+)|.*[a-z]I[dD]"
)
_NUMBER = re.compile(r"\W*\d")
_LABEL = re.compile(r"labels?([\W_].*)?", re.IGNORECASE)


class Roles:
    """Picks columns other than those of `ids` and `time`, and keeps in `left_out` those that it passes over."""

    def __init__(self, ids: Sequence[str], time: str, ignore: Sequence[str]) -> None:
        self.left_out: list[str] = []
        self._label_columns: list[str] = []
        self._ids, self._time, self._ignore = set(map(key, ids)), time, ignore

    def labels(self, table: Table, chosen: Sequence[str], own_table: bool) -> list[str]:
        """In a table of their own, every column that can be; among the readings, those named `label` or `label:…`."""
        names = self._free(table)
        if chosen:
            names = picked_by(chosen, names, "--label-columns")
        elif not own_table:
            names = [name for name in names if LABEL_PREFIX.match(name) or key(name) in ("label", "labels")]
        elif len(names := self._sift(names, lambda name: "an id" if _ID.fullmatch(name) else "")) > 1:
            # Beside other columns, one of words is a remark unless its name says otherwise.
            names = self._sift(names, lambda name: "text" * (not _LABEL.fullmatch(name) and holds_names(table, name)))
        if not names:
            advice = "Name their columns with --label-columns" + ", or give a table of --labels" * (not own_table)
            raise ValueError(f"Found no labels in {table.source}, among {listing(table.names)}. {advice}.")
        self._label_columns = [] if own_table else names
        return names

    def variables(
        self, table: Table, event_column: str | None, chosen: Sequence[str], labels: Sequence[str]
    ) -> list[str]:
        """Columns, or the names in an event log. None of the `labels` can be chosen."""
        names = _event_names(table, event_column) if event_column else self._free(table)
        ignored = picked_by(self._ignore, [*names, *table.names], "--ignore")
        names = [name for name in names if name not in {*ignored, *self._label_columns}]
        label_keys = set(map(key, labels))

        def reason(name: str) -> str:
            if key(name) in self._ids or (not chosen and _ID.fullmatch(name)):
                return "an id"
            if not chosen and key(name) in ("time", "timestamp", "date", "datetime"):
                return "a time"
            if key(name) in label_keys or _LABEL.fullmatch(name):
                return "a label"
            return "text" if not (chosen or event_column or _holds_numbers(table, name)) else ""

        found = self._sift(picked_by(chosen, names, "--variables") if chosen else names, reason)
        if not found:
            raise ValueError(f"{table.source} has no variable. Left out: {listing(self.left_out)}.")
        if len(found) == 1 and not chosen:  # Read as a wide table, a log would have its variables mixed into one.
            for name in (name for name in names if reason(name) == "text"):
                if len(texts := table.distinct(name)[0]) > 1 and texts[0]:
                    raise ValueError(
                        f"{table.source} may be an event log. If so, pass --variable {name!r} --value {found[0]!r}; "
                        f"if not, --ignore {name!r}."
                    )
        return found

    def _free(self, table: Table) -> list[str]:
        time = table.find(self._time)
        return [name for name in table.names if name and name != time and key(name) not in self._ids]

    def _sift(self, names: Sequence[str], reason: Callable[[str], str]) -> list[str]:
        reasons = {name: reason(name) for name in names}
        self.left_out += [f"{name} ({why})" for name, why in reasons.items() if why]
        return [name for name, why in reasons.items() if not why]


def _event_names(table: Table, column: str) -> list[str]:
    spellings = sorted(table.distinct(column)[0], reverse=True)
    return sorted({key(name): name for name in spellings}.values(), key=key)


def _holds_numbers(table: Table, name: str) -> bool:
    """False only for words throughout. A column with any number is read as numbers, and its words are reported."""
    if any(_NUMBER.match(text) for text in table.sample(name, 20).to_pylist()):
        return True
    texts = [text.casefold() for text in table.distinct(name)[0]]
    return any(map(_NUMBER.match, texts)) or set(texts) <= {*NOT_MEASURED, *YES, *NO}
