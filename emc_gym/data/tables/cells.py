"""One source's cells as the numbers of a schema's variables. A categorical one has a 0 or 1 for each of its values."""

import re
from collections.abc import Sequence

import numpy as np

from emc_gym.data.errors import Option, OptionError
from emc_gym.data.matching import ABSENT, key
from emc_gym.data.schema import Schema
from emc_gym.data.tables.numbers import BLANK, NumberReader
from emc_gym.data.tables.table import RawTable
from emc_gym.data.tables.times import TimeReader

MOST_VALUES = 250_000_000
UNSEEN = -2  # In place of a category's position, where `ABSENT` stands for a blank cell.
_ZERO_DECIMALS = re.compile(r"(?<=\d)[.,]0+$")


def category_key(text: str) -> str:
    """The same for all spellings of a category. A code stays itself when a program writes 3 as 3.0."""
    return _ZERO_DECIMALS.sub("", key(text))


def blank_keys(missing: Sequence[str]) -> set[str]:
    """The `category_key`s that say that nothing was measured. `None` does not, since it is often a category."""
    return set(map(category_key, (*BLANK, *missing)))


class CellReader:
    """
    Args:
        decimal, dates: What the user says of this source. The schema's only settle cells that it leaves in doubt.

    Attributes:
        unseen: For each categorical variable that has had values which the schema lacks, the first of them.
    """

    def __init__(self, schema: Schema, decimal: str | None = None, dates: str | None = None) -> None:
        self.numbers = NumberReader(decimal, schema.decimal)
        self.times = TimeReader(self.numbers, dates, schema.dates)
        self.unseen: dict[str, list[str]] = {}
        self._schema = schema
        self._blanks = dict.fromkeys(blank_keys(schema.missing), ABSENT)
        self._positions = {
            name: {category_key(value): position for position, value in enumerate(values)}
            for name, values in schema.categories
        }

    def is_categorical(self, name: str) -> bool:
        return name in self._positions

    def values(self, table: RawTable, names: Sequence[str]) -> np.ndarray:
        """`[rows, features]` of these columns."""
        numeric = [name for name in names if not self.is_categorical(name)]
        if len(numeric) == len(names):
            return self.numbers.read(table, names, self._schema.missing)
        n_values = len(table) * len(self._schema.features_of(names))
        if n_values > MOST_VALUES:
            problem = f"{table.source}: its categories would make {n_values:,} values; the limit is {MOST_VALUES:,}."
            raise OptionError(problem, " Leave some out with ", Option("ignore"), ".")
        columns = {}
        if numeric:
            columns = dict(zip(numeric, self.numbers.read(table, numeric, self._schema.missing).T, strict=True))
        return np.column_stack([columns[name] if name in columns else self._one_hot(table, name) for name in names])

    def positions(self, name: str, texts: Sequence[str]) -> np.ndarray:
        """Where each text stands among the values of a categorical variable; or `ABSENT` if blank, or `UNSEEN`."""
        known = self._positions[name]
        keys = map(category_key, texts)
        found = [self._blanks.get(each, known.get(each, UNSEEN)) for each in keys]
        if UNSEEN in found and name not in self.unseen:
            self.unseen[name] = [text for text, position in zip(texts, found, strict=True) if position == UNSEEN]
        return np.array(found, np.int32)

    def _one_hot(self, table: RawTable, name: str) -> np.ndarray:
        """An unseen value is none of the known ones, so it has 0 for all. A blank has NaN."""
        texts, codes = table.categories(name)
        positions = self.positions(name, texts)
        one_hot = (positions[:, None] == np.arange(len(self._positions[name]))).astype(float)
        one_hot[positions == ABSENT] = np.nan
        return one_hot[codes]
