"""Labels from columns of yes and no, or from a column of names."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from emc_gym.data.matching import key
from emc_gym.data.tables.numbers import BLANK, NO, YES
from emc_gym.data.tables.table import Table

LABEL_PREFIX = re.compile(r"label: ?", re.IGNORECASE)
_NO_NAMES = ("", "none", "-")
_MOST_NAMES = 2000


class Labels(NamedTuple):
    """`values` is `[rows, L]`. `columns` has each label's column of yes and no, or None if it is from a list."""

    names: list[str]
    values: np.ndarray
    columns: list[str | None]


@lru_cache(maxsize=256)
def answer(text: str) -> float | None:
    """1 for yes, 0 for no, NaN for a blank, and None for anything else."""
    word = text.casefold()
    if word in BLANK:
        return np.nan
    if word in (*YES, "t") or re.fullmatch(r"1([.,]0+)?(e\+?0+)?", word):
        return 1
    return 0 if word in (*NO, "f") or re.fullmatch(r"0([.,]0+)?(e\+?0+)?", word) else None


def holds_names(table: Table, column: str) -> bool:
    """Does it hold words, and nothing that reads as yes, no or a number?"""
    texts = [text for text in table.distinct(column)[0] if text.casefold() not in BLANK]
    answers = [answer(text) is not None or re.fullmatch(r"[-+\d.,]*\d", text) for text in texts]
    # Among names, a lone letter is a name too.
    letters = [text.isalpha() and len(text) == 1 for text in texts]
    return not all(answers) and all(letter or not found for letter, found in zip(letters, answers, strict=True))


def read_labels(table: Table, columns: Sequence[str]) -> Labels:
    parts = [(_names if holds_names(table, name) else _answers)(table, name) for name in columns]
    names = [name for part in parts for name in part.names]
    return Labels(names, np.hstack([part.values for part in parts]), [name for part in parts for name in part.columns])


def _answers(table: Table, column: str) -> Labels:
    texts, codes = table.distinct(column)
    answers = [answer(text) for text in texts]
    if None in answers:
        bad = np.array([found is None for found in answers])[codes]
        table.refuse(column, bad, "is not 0/1, yes/no or true/false. If this is no label, see --label-columns.")
    return Labels([LABEL_PREFIX.sub("", column, count=1)], np.array(answers, np.float32)[codes, None], [column])


def _names(table: Table, column: str) -> Labels:
    texts, codes = table.distinct(column)
    cells = [None if text.casefold() in BLANK else _split(text) for text in texts]
    spellings = {key(name): name for name in sorted({name for cell in cells for name in cell or ()}, reverse=True)}
    if not 0 < len(spellings) <= _MOST_NAMES:
        raise ValueError(
            f"{table.source}, column {column!r} holds {len(spellings):,} names; it needs 1 to {_MOST_NAMES:,}."
        )
    position = {name: i for i, name in enumerate(sorted(spellings))}
    values = np.zeros((len(cells), len(position)), np.float32)
    for row, cell in zip(values, cells, strict=True):
        if cell is None:
            row[:] = np.nan
        else:
            row[[position[key(name)] for name in cell]] = 1
    return Labels([spellings[name] for name in position], values[codes], [None] * len(position))


def _split(text: str) -> list[str]:
    """The names in `a; b`, `a|b`, `a, b` or `['a', 'b']`."""
    if re.fullmatch(r"\[.*\]|\{.*\}|\((?:['\"].*)?\)|set\(\)", text):
        text = text.removeprefix("set")[1:-1]
    names = (name.strip().strip("'\"") for name in re.split(r"[;,|\n]", text))
    return [name for name in names if key(name) not in _NO_NAMES]
