"""Which columns of a training table are variables and which are labels, and why the others are neither."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emc_gym.data.errors import MessagePart, Option, OptionError
from emc_gym.data.matching import key, listing
from emc_gym.data.schema import IN_LABEL_TABLE, LAST_ROW, Schema
from emc_gym.data.tables.kinds import Kind, categories_in, kind_of, values_of_events
from emc_gym.data.tables.labels import LABEL_PREFIX, distinct_names, holds_names
from emc_gym.data.tables.parsing import unsorted_ids
from emc_gym.data.tables.table import RawTable, end_to_end

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?id|id[\W_].*|(record|patient|subject)id|subject|group|index|unnamed: \d+)|.*[a-z]I[dD]"
)
_LABEL_NAME = re.compile(r"labels?([\W_].*)?", re.IGNORECASE)
_REMARK_NAME = re.compile(r"(.*[\W_])?(note|comment|remark)s?", re.IGNORECASE)
_VALUE_NAME = re.compile(r"(value|val|reading|result|measurement)s?([\W_]?num)?", re.IGNORECASE)
_VARIABLE_NAME = re.compile(r"(.*[\W_])?(variable|parameter|item|sensor|signal|channel|metric|tag)([\W_]?name)?", re.I)
_TIME_NAMES = ("time", "timestamp", "date", "datetime")
_MOST_NAMED_CATEGORIES = 2000
_SAMPLED_ROWS = 10_000


class Roles:
    """Picks columns other than those of `ids`, the time, the origin and the onset.

    Args:
        ignored, categorical: The names that those options pick.

    Attributes:
        left_out: Those that it has passed over, each with the reason.
        categories, counted: As in `Schema`, of the variables that it has picked.
    """

    def __init__(self, schema: Schema, ids: Sequence[str], ignored: Sequence[str], categorical: Sequence[str]) -> None:
        self.left_out: dict[str, str] = {}
        self.categories: dict[str, tuple[str, ...]] = {}
        self.counted: list[str] = []
        self._schema = schema
        self._id_keys = set(map(key, ids))
        self._ignored = set(ignored)
        self._categorical = set(categorical)
        self._label_columns: list[str] = []
        self._labels_among_readings: list[str] = []

    def labels(self, table: RawTable, chosen: Sequence[str], own_table: bool, optional: bool = False) -> list[str]:
        """In a table of their own, every column that can be; among the readings, those named `label` or `label:…`."""
        names = self._free_columns(table)
        if chosen:
            names = matching(chosen, names, "label_columns")
        elif own_table:
            names = [name for name in names if not _matches_any(self._schema.static_columns, name)]
            names = self._leave_out(names, {name: Kind.ID for name in names if _ID_NAME.fullmatch(name)})
            if len(names) > 1:
                # Beside other columns, one of words is a remark unless its name says otherwise.
                remarks = [name for name in names if not _LABEL_NAME.fullmatch(name) and holds_names(table, name)]
                names = self._leave_out(names, dict.fromkeys(remarks, Kind.TEXT))
        else:
            names = [name for name in names if LABEL_PREFIX.match(name) or key(name) in ("label", "labels")]
        if not names and not optional:
            advice: list[MessagePart] = [" Name their columns with ", Option("label_columns")]
            if not own_table:
                advice += [", or give a table of ", Option("labels")]
                advice += [", or ", Option("onset", LAST_ROW), " if each recording ends in its event"]
            raise OptionError(f"Found no labels in {table.source}, among {listing(table.names)}.", *advice, ".")
        self._label_columns = names
        if not own_table:
            self._labels_among_readings = names
        return names

    def static(
        self, readings: RawTable, joined: Sequence[RawTable], own_table: RawTable | None, labels: Sequence[str]
    ) -> list[str]:
        """The columns that the schema names, in any table; or else all that can be, in their `own_table` if any."""
        chosen = self._schema.static_columns
        if chosen:
            tables = [*joined, readings]
            names = distinct_names(name for table in tables for name in self._free_columns(table))
            names = matching(chosen, names, "static_columns")
        elif own_table is None:
            return []
        else:
            tables = [own_table]
            changing = set(map(key, self._candidates(readings)))
            names = distinct_names(self._free_columns(own_table))
            self.pass_over([f"static {name}" for name in names if key(name) in changing], "also in the readings")
            names = [name for name in names if key(name) not in changing]

        def cells_of(name: str) -> pa.ChunkedArray:
            return next(table for table in tables if table.find(name)).column(name)

        names = [name for name in names if name not in self._ignored]
        found = self._variables(names, chosen, [*labels, *self._label_columns], cells_of)
        if not found:
            raise ValueError(f"{tables[0].source} has no static variable. Left out: {self._passed_over()}.")
        return found

    def variables(self, table: RawTable, labels: Sequence[str], static: Sequence[str]) -> list[str]:
        """Columns, or the names in an event log. None of the `labels` or `static` variables can be chosen."""
        schema = self._schema
        names = self._candidates(table)
        taken = {*map(key, self._labels_among_readings), *map(key, static)}
        names = [name for name in names if key(name) not in taken and name not in self._ignored]
        if schema.variables:
            names = matching(schema.variables, names, "variables")

        if schema.variable:
            found = self._variables(names, schema.variables, labels, self._event_values(table).__getitem__, events=True)
            used = {*taken, key(schema.variable), key(schema.value or "")}
            self.pass_over([name for name in self._free_columns(table) if key(name) not in used], "beside the events")
        else:
            found = self._variables(names, schema.variables, labels, table.column)
            found = self._leave_out(found, dict.fromkeys(self._other_ids(table, found), Kind.ID))
        if not found:
            raise ValueError(f"{table.source} has no variable. Left out: {self._passed_over()}.")
        if not schema.variable and not schema.variables:
            self._check_not_event_log(table, names, found)
        return found

    def pass_over_rest(self, label_table: RawTable, static: Sequence[str]) -> None:
        """Note the columns of the labels' table that are neither labels nor `static` variables."""
        used = set(map(key, [*self._label_columns, *static]))
        self.pass_over([name for name in self._free_columns(label_table) if key(name) not in used], IN_LABEL_TABLE)

    def pass_over(self, names: Sequence[str], reason: str) -> None:
        for name in names:
            if name not in self._ignored:
                self.left_out.setdefault(name, reason)

    def _variables(
        self,
        names: Sequence[str],
        chosen: Sequence[str],
        labels: Sequence[str],
        cells_of: Callable[[str], pa.ChunkedArray],
        events: bool = False,
    ) -> list[str]:
        """The `names` that are variables. If they were `chosen` by patterns, no name is held against them."""
        label_keys = set(map(key, labels))
        reasons: dict[str, str] = {}
        for name in names:
            guessing = not chosen and name not in self._categorical
            if key(name) in self._id_keys or (guessing and _ID_NAME.fullmatch(name)):
                reasons[name] = Kind.ID
            elif guessing and key(name) in _TIME_NAMES:
                reasons[name] = Kind.TIME
            elif key(name) in label_keys or _LABEL_NAME.fullmatch(name):
                reasons[name] = "a label"
            else:
                kind = self._kind(name, cells_of(name), by_name=key(name) in map(key, chosen))
                if kind is Kind.CATEGORIES:
                    self._add_categories(name, cells_of(name))
                elif kind is Kind.NOTHING and events:
                    self.counted.append(name)
                elif kind in (Kind.TIME, Kind.TEXT):
                    reasons[name] = kind
        return self._leave_out(names, reasons)

    def _kind(self, name: str, cells: pa.ChunkedArray, by_name: bool) -> Kind:
        if name in self._categorical:
            return Kind.CATEGORIES
        kind = kind_of(cells, self._schema.missing)
        if by_name:  # A time is then refused as no number.
            return {Kind.TEXT: Kind.CATEGORIES, Kind.TIME: Kind.NUMBERS}.get(kind, kind)
        return Kind.TEXT if kind is Kind.CATEGORIES and _REMARK_NAME.fullmatch(name) else kind

    def _add_categories(self, name: str, cells: pa.ChunkedArray) -> None:
        values = categories_in(cells, self._schema.missing)
        if not 0 < len(values) <= _MOST_NAMED_CATEGORIES:
            limits = f"a categorical variable needs 1 to {_MOST_NAMED_CATEGORIES:,}"
            raise ValueError(f"{name!r} has {len(values):,} different values; {limits}.")
        self.categories[name] = values

    def _event_values(self, table: RawTable) -> dict[str, pa.ChunkedArray]:
        """For each name in an event log, its values under any of its spellings."""
        assert self._schema.variable is not None
        texts, codes = table.categories(self._schema.variable)
        if self._schema.value is None:
            return dict.fromkeys(texts, pa.chunked_array([], pa.string()))
        needed = {code for code, text in enumerate(texts) if key(text) in map(key, self._categorical)}
        by_key: dict[str, list[pa.ChunkedArray]] = {}
        for code, cells in values_of_events(table.column(self._schema.value), codes, needed).items():
            by_key.setdefault(key(texts[code]), []).append(cells)
        return {text: end_to_end(by_key[key(text)]) for text in texts}

    def _other_ids(self, table: RawTable, names: Sequence[str]) -> list[str]:
        """Columns of words, such as a patient's name, in which most ids have one value that is theirs alone."""
        asked_for = [*self._categorical, *(name for name in self._schema.variables if "*" not in name)]
        found = []
        for name in names:
            if name in self.categories and not _matches_any(asked_for, name):
                ids, id_codes = unsorted_ids(table, self._schema.id)
                texts, codes = table.categories(name)
                pairs = pc.unique(id_codes.astype(np.int64) * len(texts) + codes)
                if len(pairs) == len(ids) and 2 * len(texts) > len(ids):
                    found.append(name)
        return found

    def _check_not_event_log(self, table: RawTable, names: Sequence[str], found: Sequence[str]) -> None:
        """Read as a wide table, a log would have all its variables mixed into its one column of numbers."""
        numeric = [name for name in found if name not in self.categories]
        if len(numeric) != 1:
            return
        (value,) = numeric
        for name in names:
            is_words = name in self.categories or self.left_out.get(name) == Kind.TEXT
            if not is_words or name in self._categorical:
                continue
            texts = table.categories(name).texts
            named_so = _VALUE_NAME.fullmatch(value) or _VARIABLE_NAME.fullmatch(name)
            if len(texts) > 1 and "" not in texts and (named_so or self._times_are_mostly_tied(table)):
                if_so = (" If so, pass ", Option("variable", name), " and ", Option("value", value))
                if_not = ("; if not, ", Option("categorical", name), " or ", Option("ignore", name), ".")
                raise OptionError(f"{table.source} may be an event log.", *if_so, *if_not)

    def _times_are_mostly_tied(self, table: RawTable) -> bool:
        id_codes = unsorted_ids(table, self._schema.id).codes[:_SAMPLED_ROWS].tolist()
        times = table.column(self._schema.time)[:_SAMPLED_ROWS].to_pylist()
        return 2 * len(set(zip(id_codes, times, strict=True))) <= len(times)

    def _candidates(self, readings: RawTable) -> list[str]:
        events = self._schema.variable
        return distinct_names(readings.categories(events).texts) if events else self._free_columns(readings)

    def _passed_over(self) -> str:
        return listing(f"{name} ({reason})" for name, reason in self.left_out.items())

    def _free_columns(self, table: RawTable) -> list[str]:
        schema = self._schema
        times = (table.find(schema.time), table.find(schema.origin_column), table.find(schema.onset_column))
        return [name for name in table.names if name and name not in times and key(name) not in self._id_keys]

    def _leave_out(self, names: Sequence[str], reasons: dict[str, str]) -> list[str]:
        """The names against which there is no reason. The others are noted."""
        self.left_out |= reasons
        return [name for name in dict.fromkeys(names) if name not in reasons]


def matching(patterns: Sequence[str], names: Sequence[str], option: str) -> list[str]:
    """The `names` that an option's patterns pick, in the patterns' order. `*` stands for any text."""
    picked = []
    for pattern in patterns:
        found = [pattern] if pattern in names else [name for name in names if _matches_any([pattern], name)]
        if not found:
            raise OptionError(Option(option), f" names {pattern!r}, but there are only {listing(names)}.")
        picked += found
    return list(dict.fromkeys(picked))


def _matches_any(patterns: Sequence[str], name: str) -> bool:
    wildcards = (key(pattern).replace("[", "[[]").replace("?", "[?]") for pattern in patterns)  # Only * is special.
    return any(fnmatchcase(key(name), wildcard) for wildcard in wildcards)
