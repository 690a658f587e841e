"""Cells as times. Dates and durations become seconds, and plain numbers stay as they are."""

import re
import warnings
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from emc_gym.data.tables.numbers import Numbers
from emc_gym.data.tables.table import Table, as_text, is_text
from emc_gym.data.tables.threads import convert

_UNITS = {
    "ms|milliseconds?": 0.001,
    "s|secs?|seconds?": 1,
    "m|mins?|minutes?": 60,
    "h|hrs?|hours?": 3600,
    "d|days?": 86400,
    "w|weeks?": 604800,
}
_CLOCK = re.compile(r"(?:(-?\d+) days?,? \+?)?(-?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?")
_NUMBER = re.compile(r"(?!\d\d?\.\d\d?\.\d\d(\d\d)?\b)[-+−]?[\d.,\s]+([eE][-+]?\d+)?")
_YEAR_LAST = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b,?"
_ORDERS = {"day-first": r"\3-\2-\1", "month-first": r"\3-\1-\2", "year-first": r"\1-\2-\3"}
_WHOLE_DATE = (
    r"^\d{4}[-/.](?:0?\d|1[012])[-/.]\d\d?\b"  # 2024/01/31
    r"|\b\d\d?(?:st|nd|rd|th|\.)?[- ]?[a-z]{3,9}\.?[-, ]*\d\d(?:\d\d)?(?:$|[^:\d]|:\d\d:\d\d:)"  # 31 Jan 2024
    r"|[a-z]{3}\.? +\d\d?\D.*\d{4}"  # January 31, 2024
)
_ZONE = r"\d:\d\d(?::\d\d)?(?:\.\d+)? ?(?:[ap]m ?)?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?)$"
_EPOCH = datetime(1970, 1, 1)


def duration(text: str) -> float:
    """The seconds in `90min`, `1.5 h`, `47:30`, `1:30:00 PM` or `2 days 01:00:00`; NaN for any other text."""
    if clock := _CLOCK.fullmatch(text.lower().replace(",", ".").replace(". ", " ")):
        days, sign, hours, minutes, seconds, half = clock.groups()
        hour = int(hours) % 12 + 12 * (half == "pm") if half else int(hours)
        return int(days or 0) * 86400 + (-1 if sign else 1) * (hour * 3600 + int(minutes) * 60 + float(seconds or 0))
    for spellings, unit in _UNITS.items():
        if amount := re.fullmatch(rf"(-?\d+(?:\.\d+)?) ?(?!(?-i:M)$)(?:{spellings})", text, re.IGNORECASE):
            return float(amount[1]) * unit
    return np.nan


def step_length(step: str) -> tuple[float, bool]:
    """A step's length, and whether it has a unit."""
    try:
        length, has_unit = float(step), False
    except ValueError:
        length, has_unit = duration(step), True
    if not 0 < length < np.inf:
        raise ValueError(f"--step must be above 0, such as 30s, 15min, 1h, 1d or a plain number; got {step!r}.")
    return length, has_unit


class Times:
    """Reads one source's times. Its first cell settles their `kind`: number, duration, date or zoned date.

    Args:
        order: That of day, month and year, if the user gave it.
        usual: That of the training file, which settles dates that can be read either way.
    """

    def __init__(self, numbers: Numbers, order: str | None = None, usual: str | None = None) -> None:
        self.kind, self.order = "", order
        self._numbers, self._usual = numbers, usual

    def read(self, table: Table, name: str) -> np.ndarray:
        cells = table.column(name)
        self.kind = self.kind or _kind(cells)
        if cells.type == pa.float32():  # Through text, 0.7 does not become 0.69999999.
            times = cells.cast(pa.string()).cast(pa.float64()).to_numpy()
        elif self.kind == "number":
            times = self._numbers.read(table, name, np.empty(len(cells)))
        elif pa.types.is_temporal(cells.type):
            times = _seconds(cells, (pa.duration if self.kind == "duration" else pa.timestamp)("us"))
        elif self.kind == "duration":
            texts, codes = table.distinct(name)
            times = np.array([duration(text) for text in texts])[codes]
        else:
            times = self._dates(table, name)
        if (bad := np.isnan(times)).any():
            like = f"a {self.kind} like those above it" if bad.argmax() else "a time, such as 3, 47:30 or 2024-01-31"
            table.refuse(name, bad, f"is not {like}.")
        return times

    def spell(self, time: float) -> str:
        if self.kind in ("", "number"):
            return str(int(time)) if time.is_integer() else f"{time:.15g}"
        if self.kind == "duration":
            hours, rest = divmod(timedelta(seconds=abs(time)), timedelta(hours=1))
            return f"{'-' if time < 0 else ''}{hours:02}{str(rest)[1:]}"
        return str((_EPOCH + timedelta(seconds=time)).replace(tzinfo=UTC if self.kind == "zoned date" else None))

    def _dates(self, table: Table, name: str) -> np.ndarray:
        zoned = self.kind == "zoned date"
        with suppress(pa.ArrowInvalid):  # Strict ISO 8601 is quick.
            return _seconds(table.column(name), pa.timestamp("us", "UTC" if zoned else None))
        different, codes = table.distinct(name)
        texts = pd.Series(different, dtype="str")
        if not texts.str.match(_YEAR_LAST).any():
            return _parse_dates(texts, zoned)[codes]
        # No country writes the month before a dot.
        orders = [self.order] if self.order else ["day-first"] if texts.str.match(r"\d\d?\.").all() else _ORDERS
        readings = {order: _parse_dates(_reordered(texts, order), zoned) for order in orders}
        fewest_faults = min(np.isnan(times).sum() for times in readings.values())
        fitting = {order: times for order, times in readings.items() if np.isnan(times).sum() == fewest_faults}
        order = self._usual if self._usual in fitting else next(iter(fitting))
        unsure = np.ptp(list(fitting.values()), axis=0) > 0
        if unsure.any() and order != self._usual:
            table.refuse(name, unsure[codes], f"can be read two ways. Pass --dates {' or --dates '.join(fitting)}.")
        if unsure.any() or len(fitting) == 1:
            self.order = order
        return fitting[order][codes]


def _kind(cells: pa.ChunkedArray) -> str:
    if pa.types.is_duration(cells.type):
        return "duration"
    first = as_text(cells.slice(0, 1))[0].as_py()
    if _NUMBER.fullmatch(first) or not (is_text(cells) or pa.types.is_temporal(cells.type)):
        return "number"
    if not np.isnan(duration(first)):
        return "duration"
    return "zoned date" if re.search(_ZONE, first, re.IGNORECASE) else "date"


def _seconds(cells: pa.ChunkedArray, microseconds: pa.DataType) -> np.ndarray:
    def seconds(chunk: pa.Array) -> pa.Array:
        return pc.divide(chunk.cast(microseconds, safe=False).view(pa.int64()).cast(pa.float64(), safe=False), 1e6)

    return convert(seconds, cells, np.empty(len(cells)))


def _reordered(texts: pd.Series, order: str) -> pd.Series:
    """Dates such as 31/01/2024 with the year first. Two-digit years are from 1969 to 2068."""
    texts = texts.str.replace(_YEAR_LAST, _ORDERS[order], regex=True)
    return texts.str.replace(r"^(69|[7-9]\d)-", r"19\1-", regex=True).str.replace(
        r"^(\d\d)-(\d)", r"20\1-\2", regex=True
    )


def _parse_dates(texts: pd.Series, zoned: bool) -> np.ndarray:
    """Seconds; NaN for text that is not a whole date, or that differs from the rest in having a time zone."""
    texts = texts.where(texts.str.contains(_ZONE, case=False) == zoned)
    dates = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    # The lenient parser would fill in a missing day or year, and swap a month above 12 with the day.
    rest = dates.isna() & texts.str.contains(_WHOLE_DATE, case=False)
    with warnings.catch_warnings(action="ignore"):
        dates[rest] = pd.to_datetime(texts[rest], format="mixed", utc=True, errors="coerce").dt.as_unit("us")
    return (dates - pd.Timestamp(0, tz=UTC)).dt.total_seconds().to_numpy()
