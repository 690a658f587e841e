"""How a user's file becomes series. A model remembers this, so that new files are read as its own were."""

from dataclasses import dataclass

from emc_gym.data.checks import whole_number
from emc_gym.data.errors import Option, OptionError

_CHOICES = {
    "origin": ("first", "zero"),
    "dates": ("day-first", "month-first", "year-first"),
    "decimal": (".", ","),
    "axes": ("NTM", "NMT"),
}


@dataclass(frozen=True)
class Schema:
    """The reading options of docs/files.md. Those that are None are settled by the training file, or do not apply.

    Attributes:
        id: The column of ids; `""` if each file is one series or recording, named after the file.
        variable: With `value`, the two columns of an event log.
        variables: The variables' names, in the order of the readings.
        left_out: Each column that was not taken for a variable or label, with the reason.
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
