"""How a user's file becomes series. A model remembers this, so that new files are read as its own were."""

from collections.abc import Iterable
from dataclasses import dataclass

from emc_gym.data.checks import whole_number
from emc_gym.data.errors import Option, OptionError

FIRST = "first"
ZERO = "zero"
CHANGE = "change"
LAST_ROW = "last-row"
NO_ONSET = "none"
IN_TIME = "time"
IN_LABEL_TABLE = "in the labels' table"  # A reason for which a column is left out.
_CHOICES = {
    "dates": ("day-first", "month-first", "year-first"),
    "decimal": (".", ","),
    "axes": ("NTM", "NMT"),
    "split": ("random", IN_TIME),
}


@dataclass(frozen=True)
class Schema:
    """The reading options of docs/files.md. Those that are None are settled by the training file, or do not apply.

    Attributes:
        id: The column of ids; `""` if each file is one series or recording, named after the file.
        variable: With `value`, the two columns of an event log.
        variables: The columns or events that are read, in the order of the `features`.
        origin: `"first"`, `"zero"`, or the column that says when each id's bins begin.
        left_out: Each column that was not taken for a variable or label, with the reason.
        categories: Each categorical variable, with its values.
        counted: The events that have no value.
        joined_by: The column of ids in a table of labels or static variables.
        longest_gap: The longest time between two rows of a training series.
        numeric_times: Its times were plain numbers, so that gap is in their own unit and not in seconds.
        onset: What dates the events: a `"change"` of the label, each recording's `"last-row"`, a column, or `"none"`.
        restarts: A recording starts afresh after each event.
        label_columns, label_names: The columns that held the labels, and the labels that they gave.
        split: `"time"` if the latest series are the ones to hold out.
    """

    id: str | None = None
    time: str = "time"
    variable: str | None = None
    value: str | None = None
    variables: tuple[str, ...] = ()
    step: str | None = None
    origin: str | None = None
    average: int = 1
    window: int | None = None
    missing: tuple[str, ...] = ()
    dates: str | None = None
    decimal: str | None = None
    axes: str = "NTM"
    left_out: tuple[str, ...] = ()
    encoding: str = "utf-8"
    columns: tuple[str, ...] = ()
    sum: tuple[str, ...] = ()
    static_columns: tuple[str, ...] = ()
    categories: tuple[tuple[str, tuple[str, ...]], ...] = ()
    counted: tuple[str, ...] = ()
    joined_by: str = "id"
    longest_gap: float | None = None
    numeric_times: bool = False
    onset: str | None = None
    restarts: bool = False
    label_columns: tuple[str, ...] = ()
    label_names: tuple[str, ...] = ()
    blank_is_no: bool = False
    split: str | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, got {getattr(self, name)!r}.")
        whole_number(self.average, "average")
        if self.window is not None:
            whole_number(self.window, "window")
        if self.step is not None and self.average > 1:
            raise OptionError(
                Option("step"), " averages by time and ", Option("average"), " by rows; give one of them."
            )
        if self.origin and self.step is None:
            raise OptionError(Option("origin"), " says where the first step begins; give ", Option("step"), " too.")
        if self.sum and self.step is None and self.average == 1:
            raise OptionError(Option("sum"), " adds up the rows of a bin; give ", Option("step"), " too.")
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise OptionError(Option("encoding", self.encoding), " is unknown. Try cp1252 or utf-16.") from None

    @property
    def origin_column(self) -> str | None:
        return None if self.origin in (FIRST, ZERO) else self.origin

    @property
    def onset_column(self) -> str | None:
        return None if self.onset in (CHANGE, LAST_ROW, NO_ONSET) else self.onset

    @property
    def has_onsets(self) -> bool:
        """A window only has the events in it, or does not."""
        return self.onset not in (None, NO_ONSET) and not self.window

    @property
    def features(self) -> tuple[str, ...]:
        """The names of a step's readings. The static ones come last."""
        return self.features_of(self.variables + self.static_columns)

    def features_of(self, variables: Iterable[str]) -> tuple[str, ...]:
        """A categorical variable has one for each of its values, such as `site=north`. Any other is its own."""
        categories = dict(self.categories)
        features: list[str] = []
        for name in variables:
            features += [f"{name}={value}" for value in categories[name]] if name in categories else [name]
        return tuple(features)

    def counts(self) -> tuple[str, ...]:
        """The features of an event log that are 0 in a bin without an event: sums, and counts of events or values."""
        if not self.variable:
            return ()
        added_up = {*self.sum, *self.counted, *dict(self.categories)}
        return self.features_of(name for name in self.variables if name in added_up)
