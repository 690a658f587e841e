"""Errors that name reading options. Python users see keywords, and a command can spell the same options its own way."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Option:
    """A keyword of `load`, with the value that a message suggests, if any. It reads `step=` or `step='1h'`."""

    name: str
    value: object = None

    def __str__(self) -> str:
        return f"{self.name}=" if self.value is None else f"{self.name}={self.value!r}"


MessagePart = str | Option


class OptionError(ValueError):
    """A message in parts. Options stay apart from its text, so respelling them never touches a user's own names."""

    def __init__(self, *parts: MessagePart) -> None:
        super().__init__(*parts)

    def __str__(self) -> str:
        return self.message(str)

    def message(self, spell: Callable[[Option], str]) -> str:
        """The whole message, with each option as `spell` writes it."""
        return "".join(spell(part) if isinstance(part, Option) else part for part in self.args)


Report = Callable[[OptionError], None]
"""Told of what is wrong with the data but stops nothing, such as a live row that is skipped."""


def separated(options: Iterable[Option], separator: str) -> list[MessagePart]:
    """The parts of a message that lists these options."""
    parts: list[MessagePart] = []
    for option in options:
        parts += [separator, option]
    return parts[1:]
