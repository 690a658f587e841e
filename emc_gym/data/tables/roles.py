"""Which columns of a training table are variables and which are labels, and why the others are neither."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from emc_gym.data.errors import MessagePart, Option, OptionError
from emc_gym.data.matching import key, listing
from emc_gym.data.tables.labels import LABEL_PREFIX, distinct_names, holds_names
from emc_gym.data.tables.numbers import NO, NOT_MEASURED, YES
from emc_gym.data.tables.table import RawTable

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?id|id[\W_].*|(record|patient|subject)id|subject|group|index|unnamed: \d+)|.*[a-z]I[dD]"
)
_LABEL_NAME = re.compile(r"labels?([\W_].*)?", re.IGNORECASE)
_TIME_NAMES = ("time", "timestamp", "date", "datetime")
_STARTS_AS_NUMBER = re.compile(r"\W*\d")
_SAMPLED_CELLS = 20


class Roles:
    """Picks columns other than those of `ids` and `time`, and keeps in `left_out` those that it passes over."""

    def __init__(self, ids: Sequence[str], time: str, ignore: Sequence[str]) -> None:
        self.left_out: list[str] = []
        self._id_keys = set(map(key, ids))
        self._time = time
        self._ignore = ignore
        self._labels_among_readings: list[str] = []

    def labels(self, table: RawTable, chosen: Sequence[str], own_table: bool) -> list[str]:
        """In a table of their own, every column that can be; among the readings, those named `label` or `label:…`."""
        names = self._free_columns(table)
        if chosen:
            names = _matching(chosen, names, "label_columns")
        elif own_table:
            names = self._leave_out(names, {name: "an id" for name in names if _ID_NAME.fullmatch(name)})
            if len(names) > 1:
                # Beside other columns, one of words is a remark unless its name says otherwise.
                remarks = [name for name in names if not _LABEL_NAME.fullmatch(name) and holds_names(table, name)]
                names = self._leave_out(names, dict.fromkeys(remarks, "text"))
        else:
            names = [name for name in names if LABEL_PREFIX.match(name) or key(name) in ("label", "labels")]
        if not names:
            advice: list[MessagePart] = [" Name their columns with ", Option("label_columns")]
            if not own_table:
                advice += [", or give a table of ", Option("labels")]
            raise OptionError(f"Found no labels in {table.source}, among {listing(table.names)}.", *advice, ".")
        if not own_table:
            self._labels_among_readings = names
        return names

    def variables(
        self, table: RawTable, event_column: str | None, chosen: Sequence[str], labels: Sequence[str]
    ) -> list[str]:
        """Columns, or the names in an event log. None of the `labels` can be chosen."""
        names = distinct_names(table.categories(event_column).texts) if event_column else self._free_columns(table)
        ignored = _matching(self._ignore, [*names, *table.names], "ignore")
        taken = {*ignored, *self._labels_among_readings}
        names = [name for name in names if name not in taken]
        if chosen:
            names = _matching(chosen, names, "variables")

        label_keys = set(map(key, labels))
        guessing = not chosen
        reasons = {}
        for name in names:
            if key(name) in self._id_keys or (guessing and _ID_NAME.fullmatch(name)):
                reasons[name] = "an id"
            elif guessing and key(name) in _TIME_NAMES:
                reasons[name] = "a time"
            elif key(name) in label_keys or _LABEL_NAME.fullmatch(name):
                reasons[name] = "a label"
            elif guessing and not event_column and not _holds_numbers(table, name):
                reasons[name] = "text"
        found = self._leave_out(names, reasons)
        if not found:
            raise ValueError(f"{table.source} has no variable. Left out: {listing(self.left_out)}.")
        if len(found) == 1:
            _check_not_event_log(table, [name for name in reasons if reasons[name] == "text"], found[0])
        return found

    def _free_columns(self, table: RawTable) -> list[str]:
        time = table.find(self._time)
        return [name for name in table.names if name and name != time and key(name) not in self._id_keys]

    def _leave_out(self, names: Sequence[str], reasons: dict[str, str]) -> list[str]:
        """The names against which there is no reason. The others are noted."""
        self.left_out += [f"{name} ({reason})" for name, reason in reasons.items()]
        return [name for name in dict.fromkeys(names) if name not in reasons]


def _matching(patterns: Sequence[str], names: Sequence[str], option: str) -> list[str]:
    """The `names` that an option's patterns pick, in the patterns' order. `*` stands for any text."""
    picked = []
    for pattern in patterns:
        wildcard = key(pattern).replace("[", "[[]").replace("?", "[?]")  # Only * is special.
        found = [pattern] if pattern in names else [name for name in names if fnmatchcase(key(name), wildcard)]
        if not found:
            raise OptionError(Option(option), f" names {pattern!r}, but there are only {listing(names)}.")
        picked += found
    return list(dict.fromkeys(picked))


def _holds_numbers(table: RawTable, name: str) -> bool:
    """False only for words throughout. A column with any number is read as numbers, and its words are reported."""
    if any(map(_STARTS_AS_NUMBER.match, table.sample(name, _SAMPLED_CELLS).to_pylist())):
        return True
    texts = {text.casefold() for text in table.categories(name).texts}
    return any(map(_STARTS_AS_NUMBER.match, texts)) or texts <= {*NOT_MEASURED, *YES, *NO}


def _check_not_event_log(table: RawTable, text_columns: Sequence[str], only_variable: str) -> None:
    """Read as a wide table, a log would have all its variables mixed into one."""
    for name in text_columns:
        texts = table.categories(name).texts
        if len(texts) > 1 and "" not in texts:
            if_so = (" If so, pass ", Option("variable", name), " and ", Option("value", only_variable))
            if_not = ("; if not, ", Option("ignore", name), ".")
            raise OptionError(f"{table.source} may be an event log.", *if_so, *if_not)
