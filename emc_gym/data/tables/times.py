"""Cells as times. Dates and durations become seconds, and plain numbers stay as they are."""

import re
import warnings
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from emc_gym.data.errors import Option, OptionError, separated
from emc_gym.data.tables.numbers import NumberReader
from emc_gym.data.tables.table import RawTable, as_text, is_text

_MINUTE = 60
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR
_MICROSECONDS = 1e6  # In a second.
_UNITS = {
    "ms|milliseconds?": 0.001,
    "s|secs?|seconds?": 1,
    "(?-i:m)|mins?|minutes?": _MINUTE,  # A capital M may mean months.
    "h|hrs?|hours?": _HOUR,
    "d|days?": _DAY,
    "w|weeks?": 7 * _DAY,
}
_CLOCK = re.compile(
    r"(?:(?P<days>-?\d+) days?,? \+?)?"
    r"(?P<minus>-?)(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)?"
)
_NUMBER = re.compile(r"(?!\d\d?\.\d\d?\.\d\d(\d\d)?\b)[-+−]?[\d.,\s]+([eE][-+]?\d+)?")  # But not 31.01.2024.
_YEAR_LAST = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b,?"
_ORDERS = {"day-first": r"\3-\2-\1", "month-first": r"\3-\1-\2", "year-first": r"\1-\2-\3"}
_WHOLE_DATE = (
    r"^\d{4}[-/.](?:0?\d|1[012])[-/.]\d\d?\b"  # 2024/01/31
    r"|\b\d\d?(?:st|nd|rd|th|\.)?[- ]?[a-z]{3,9}\.?[-, ]*\d\d(?:\d\d)?(?:$|[^:\d]|:\d\d:\d\d:)"  # 31 Jan 2024
    r"|[a-z]{3}\.? +\d\d?\D.*\d{4}"  # January 31, 2024
)
_ISO_DATE = r"\d{4}-\d\d-\d\d"
_ZONE = r"\d:\d\d(?::\d\d)?(?:\.\d+)? ?(?:[ap]m ?)?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?)$"
_REMEMBERED_DURATIONS = 4096  # Live rows bring the same few again and again.
_EPOCH = datetime(1970, 1, 1)


class TimeKind(StrEnum):
    NUMBER = "number"
    DURATION = "duration"
    DATE = "date"
    ZONED_DATE = "zoned date"


@lru_cache(_REMEMBERED_DURATIONS)
def duration(text: str) -> float:
    """The seconds in `90min`, `1.5 h`, `47:30`, `1:30:00 PM` or `2 days 01:00:00`; NaN for any other text."""
    clock = _CLOCK.fullmatch(text.lower().replace(",", ".").replace(". ", " "))
    if clock:
        return _clock_seconds(clock)
    for spellings, unit in _UNITS.items():
        amount = re.fullmatch(rf"(-?\d+(?:\.\d+)?) ?(?:{spellings})", text, re.IGNORECASE)
        if amount:
            return float(amount[1]) * unit
    return np.nan


def looks_like_time(text: str) -> bool:
    """Is it a date, or a time of day?"""
    return bool(re.search(f"{_WHOLE_DATE}|{_YEAR_LAST}|^{_ISO_DATE}", text, re.IGNORECASE) or _CLOCK.fullmatch(text))


def step_length(step: str, option: str = "step") -> float:
    """In seconds if it has a unit, and otherwise the plain number."""
    try:
        length = float(step)
    except ValueError:
        length = duration(step)
    if not 0 < length < np.inf:
        raise OptionError(
            Option(option), f" must be above 0, such as 30s, 15min, 1h, 1d or a plain number; got {step!r}."
        )
    return length


class TimeReader:
    """Reads one source's times. Its first cell settles their `kind`.

    Args:
        order: That of day, month and year, if the user gave it.
        usual: That of the training file, which settles dates that can be read either way.
    """

    def __init__(self, numbers: NumberReader, order: str | None = None, usual: str | None = None) -> None:
        self.kind: TimeKind | None = None
        self.order = order
        self._numbers = numbers
        self._usual = usual

    @property
    def are_dates(self) -> bool:
        return self.kind in (TimeKind.DATE, TimeKind.ZONED_DATE)

    def read(self, table: RawTable, name: str) -> np.ndarray:
        cells = table.column(name)
        settled = self.kind is not None
        self.kind = self.kind or _kind_of(cells)
        times = self._read_cells(table, name, cells)
        bad = np.isnan(times)
        if bad[0] and not settled:
            self.kind = None  # A faulty cell says nothing of those below it.
            table.refuse(name, np.arange(len(bad)) == 0, "is not a time, such as 3, 47:30 or 2024-01-31.")
        if bad.any():
            table.refuse(name, bad, f"is not a {self.kind} like those above it.")
        return times

    def check_unit(self, source: str, option: str, length: str) -> None:
        """A length of time must be of the same kind as the times."""
        has_unit = not np.isnan(duration(length))
        mismatch = f"{source}: the times are {self.kind}s, but the {option} is {length}. They need one"
        if self.kind is TimeKind.NUMBER and has_unit:
            raise ValueError(f"{mismatch} in their unit (3600 for an hour of seconds).")
        if self.kind is not TimeKind.NUMBER and not has_unit:
            raise ValueError(f"{mismatch} with a unit, such as 1h.")

    def typed(self, times: np.ndarray) -> Any:
        """Times as pandas holds those of the source's kind."""
        if self.kind in (None, TimeKind.NUMBER):
            return times
        elapsed = np.round(times * _MICROSECONDS).astype("timedelta64[us]")
        if self.kind is TimeKind.DURATION:
            return elapsed
        return pd.to_datetime(np.datetime64(_EPOCH) + elapsed, utc=self.kind is TimeKind.ZONED_DATE)

    def format(self, time: float) -> str:
        """A time as text, of the kind that the source has."""
        if self.kind is TimeKind.DURATION:
            sign = "-" if time < 0 else ""
            hours, rest = divmod(timedelta(seconds=abs(time)), timedelta(hours=1))
            minutes_and_seconds = str(rest).removeprefix("0:")
            return f"{sign}{hours:02}:{minutes_and_seconds}"
        if self.are_dates:
            zone = UTC if self.kind is TimeKind.ZONED_DATE else None
            return str(_EPOCH.replace(tzinfo=zone) + timedelta(seconds=time))
        return str(int(time)) if time.is_integer() else f"{time:.15g}"

    def _read_cells(self, table: RawTable, name: str, cells: pa.ChunkedArray) -> np.ndarray:
        """NaN for each cell that is not of the source's kind."""
        if not is_text(cells) and _kind_of(cells) is not self.kind:
            return np.full(len(cells), np.nan)
        if cells.type == pa.float32():  # Through text, 0.7 does not become 0.69999999.
            return cells.cast(pa.string()).cast(pa.float64()).to_numpy()
        if self.kind is TimeKind.NUMBER:
            return self._numbers.read(table, [name])[:, 0]
        if pa.types.is_duration(cells.type):
            return _seconds(cells, pa.duration("us"))
        if pa.types.is_temporal(cells.type):
            return _seconds(cells, pa.timestamp("us"))
        if self.kind is TimeKind.DURATION:
            texts, codes = table.categories(name)
            return np.array([duration(text) for text in texts])[codes]
        return self._read_dates(table, name)

    def _read_dates(self, table: RawTable, name: str) -> np.ndarray:
        zoned = self.kind is TimeKind.ZONED_DATE
        with suppress(pa.ArrowInvalid):  # Arrow reads strict ISO 8601, and pandas everything else.
            return _seconds(table.column(name), pa.timestamp("us", "UTC" if zoned else None))
        different, codes = table.categories(name)
        texts = pd.Series(different, dtype="string[pyarrow]")
        if not texts.str.match(_YEAR_LAST).any():
            return _parse_dates(texts, zoned)[codes]

        # The day, month and year may be in any order. Those orders fit that leave the fewest cells unread.
        by_order = {order: _parse_dates(_year_first(texts, order), zoned) for order in self._possible_orders(texts)}
        faults = {order: np.isnan(times).sum() for order, times in by_order.items()}
        fitting = [order for order in by_order if faults[order] == min(faults.values())]
        order = self._usual if self._usual in fitting else fitting[0]
        ambiguous = np.ptp([by_order[each] for each in fitting], axis=0) > 0
        if ambiguous.any() and order != self._usual:
            choice = separated((Option("dates", each) for each in fitting), " or ")
            table.refuse(name, ambiguous[codes], "can be read two ways. Pass ", *choice, ".")
        if ambiguous.any() or len(fitting) == 1:
            self.order = order
        return by_order[order][codes]

    def _possible_orders(self, texts: pd.Series) -> list[str]:
        if self.order:
            return [self.order]
        if texts.str.match(r"\d\d?\.").all():  # No country writes the month before a dot.
            return ["day-first"]
        return list(_ORDERS)


def _clock_seconds(clock: re.Match[str]) -> float:
    hours = int(clock["hours"])
    if clock["half"]:
        hours %= 12
    if clock["half"] == "pm":
        hours += 12
    seconds = hours * _HOUR + int(clock["minutes"]) * _MINUTE + float(clock["seconds"] or 0)
    if clock["minus"]:
        seconds = -seconds
    return int(clock["days"] or 0) * _DAY + seconds


def _kind_of(cells: pa.ChunkedArray) -> TimeKind:
    if pa.types.is_duration(cells.type):
        return TimeKind.DURATION
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        return TimeKind.ZONED_DATE
    if pa.types.is_temporal(cells.type):
        return TimeKind.DATE
    first = as_text(cells.slice(0, 1))[0].as_py()
    if not is_text(cells) or _NUMBER.fullmatch(first):
        return TimeKind.NUMBER
    if not np.isnan(duration(first)):
        return TimeKind.DURATION
    return TimeKind.ZONED_DATE if re.search(_ZONE, first, re.IGNORECASE) else TimeKind.DATE


def _seconds(cells: pa.ChunkedArray, in_microseconds: pa.DataType) -> np.ndarray:
    """The cells as seconds, by way of a type of date or duration that counts microseconds."""
    counts = cells.cast(in_microseconds, safe=False).cast(pa.int64())
    return counts.to_numpy() / _MICROSECONDS


def _year_first(texts: pd.Series, order: str) -> pd.Series:
    """Dates such as 31/01/2024 as 2024-01-31. Two-digit years are from 1969 to 2068."""
    texts = texts.str.replace(_YEAR_LAST, _ORDERS[order], regex=True)
    texts = texts.str.replace(r"^(69|[7-9]\d)-", r"19\1-", regex=True)
    return texts.str.replace(r"^(\d\d)-(\d)", r"20\1-\2", regex=True)


def _parse_dates(texts: pd.Series, zoned: bool) -> np.ndarray:
    """Seconds; NaN for text that is not a whole date, or that differs from the rest in having a time zone."""
    texts = texts.where(texts.str.contains(_ZONE, case=False) == zoned, "")
    seconds = _to_seconds(texts, "ISO8601")
    # The lenient parser would fill in a missing day or year, and swap a month above 12 with the day.
    rest = np.isnan(seconds) & texts.str.contains(_WHOLE_DATE, case=False).to_numpy(bool)
    with warnings.catch_warnings(action="ignore"):
        seconds[rest] = _to_seconds(texts[rest], "mixed")
    return seconds


def _to_seconds(texts: pd.Series, date_format: str) -> np.ndarray:
    dates = pd.to_datetime(texts, format=date_format, utc=True, errors="coerce")
    since_epoch = dates.to_numpy("datetime64[us]") - np.datetime64(_EPOCH)
    return since_epoch / np.timedelta64(1, "s")
