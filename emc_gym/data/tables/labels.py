"""Labels from columns of yes and no, or from a column of names or of numbered classes."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from emc_gym.data.classes import one_hot
from emc_gym.data.errors import Option
from emc_gym.data.matching import key
from emc_gym.data.schema import CHANGE, Schema
from emc_gym.data.tables.cells import category_key
from emc_gym.data.tables.numbers import BLANK, NO, YES
from emc_gym.data.tables.table import RawTable

LABEL_PREFIX = re.compile(r"label: ?", re.IGNORECASE)
_ONE = re.compile(r"1([.,]0+)?(e\+?0+)?")
_ZERO = re.compile(r"0([.,]0+)?(e\+?0+)?")
_NUMBER = re.compile(r"[-+\d.,]*\d")
_WHOLE_NUMBER = re.compile(r"[-+]?\d{1,15}([.,]0{1,2}|\.0+(e\+?\d\d?)?)?")
_BRACKETED = re.compile(r"\[.*\]|\{.*\}|\((?:['\"].*)?\)|set\(\)")  # As Python prints lists, sets and tuples.
_NO_NAMES = ("", "none", "-")
_MOST_NAMES = 2000


class Labels(NamedTuple):
    """`values` is `[rows, L]`. `columns` has each label's column of yes and no, or None if it is from a list.

    Attributes:
        classes: The value that each label stands for, if one column gives one of them in each row.
        unknown: The names in the table that a model does not have.
    """

    names: list[str]
    values: np.ndarray
    columns: list[str | None]
    classes: np.ndarray | None = None
    unknown: tuple[str, ...] = ()


def read_labels(table: RawTable, columns: Sequence[str]) -> Labels:
    if len(columns) == 1 and holds_names(table, columns[0]):
        labels = _read_names(table, columns[0])
        return labels._replace(classes=np.array(labels.names) if one_each(labels.values) else None)
    if len(columns) == 1 and (numbered := _read_class_numbers(table, columns[0])):
        return numbered
    parts = [_read_beside_others(table, name) for name in columns]
    return Labels(
        names=[name for part in parts for name in part.names],
        values=np.hstack([part.values for part in parts]),
        columns=[column for part in parts for column in part.columns],
    )


def read_known_labels(table: RawTable, columns: Sequence[str], schema: Schema) -> Labels:
    """The labels of a settled schema, from these columns in place of its own. They need not all occur."""
    names = list(schema.label_names)
    positions = {category_key(name): position for position, name in enumerate(names)}
    values = np.full((len(table), len(names)), np.nan, np.float32)
    sources: list[str | None] = [None] * len(names)
    unknown: list[str] = []
    lists = []
    for column, stem in zip(columns, map(_stem, schema.label_columns), strict=True):
        of_a_word = [name for name in names if name.startswith(f"{stem}=") and name not in schema.label_columns]
        if stem in names and not holds_names(table, column):
            position = names.index(stem)
            values[:, position] = _read_answers(table, column).values[:, 0]
        elif of_a_word and len(columns) > 1:
            position = names.index(of_a_word[0])
            values[:, position] = _says_word(table, column, of_a_word[0].removeprefix(f"{stem}="))
        else:
            lists.append(column)
            continue
        sources[position] = column
    listed = np.array([source is None for source in sources])
    for column in lists:
        texts, codes = table.categories(column)
        found = np.full((len(texts), len(names)), np.nan, np.float32)
        for code, text in enumerate(texts):
            if text.casefold() not in BLANK:
                said = [text] if category_key(text) in positions else _split(text)
                found[code] = 0
                found[code, [positions[each] for each in map(category_key, said) if each in positions]] = 1
                unknown += [name for name in said if category_key(name) not in positions]
        values[:, listed] = np.fmax(values[:, listed], found[:, listed][codes])
    return Labels(names, values, sources, unknown=tuple(distinct_names(unknown)))


def in_event(table: RawTable, schema: Schema) -> np.ndarray | None:
    """For each new row: 1 if any label is true in it, NaN if that is unknown, and else 0. None if no column tells."""
    if not schema.label_columns or not all(map(table.find, schema.label_columns)):
        return None
    says = np.fmax.reduce(read_known_labels(table, schema.label_columns, schema).values, axis=1)
    # A log of events says nothing where there is none.
    return says if schema.onset == CHANGE and not schema.blank_is_no else np.nan_to_num(says)


def one_each(Y: np.ndarray) -> bool:
    """Does every row that is known have exactly one of several labels?"""
    counts = Y.sum(1)
    return Y.shape[1] > 1 and bool((np.isnan(counts) | (counts == 1)).all())


def holds_names(table: RawTable, column: str) -> bool:
    """Does it hold words, and nothing that reads as yes, no or a number?"""
    texts = [text for text in table.categories(column).texts if text.casefold() not in BLANK]
    answers = [text for text in texts if _answer(text) is not None or _NUMBER.fullmatch(text)]
    if len(answers) == len(texts):
        return False
    # Among names, a lone letter such as Y or F is a name too.
    return all(len(text) == 1 and text.isalpha() for text in answers)


def distinct_names(names: Iterable[str]) -> list[str]:
    """One spelling of each name, sorted."""
    spellings: dict[str, str] = {}
    for name in sorted(set(names)):
        spellings.setdefault(key(name), name)
    return sorted(spellings.values(), key=key)


def _answer(text: str) -> float | None:
    """1 for yes, 0 for no, NaN for a blank, and None for anything else."""
    word = text.casefold()
    if word in BLANK:
        return np.nan
    if word in (*YES, "t") or _ONE.fullmatch(word):
        return 1
    if word in (*NO, "f") or _ZERO.fullmatch(word):
        return 0
    return None


def _read_answers(table: RawTable, column: str) -> Labels:
    texts, codes = table.categories(column)
    answers = [_answer(text) for text in texts]
    if None in answers:
        bad = np.array([answer is None for answer in answers])[codes]
        problem = "is not 0/1, yes/no or true/false. If this is no label, see "
        table.refuse(column, bad, problem, Option("label_columns"), ".")
    return Labels([_stem(column)], np.array(answers, np.float32)[codes, None], [column])


def _says_word(table: RawTable, column: str, word: str) -> np.ndarray:
    texts, codes = table.categories(column)
    return np.array([np.nan if text.casefold() in BLANK else key(text) == key(word) for text in texts])[codes]


def _read_beside_others(table: RawTable, column: str) -> Labels:
    """A column of two words is one target, so it gives one label: `column=word`, of the rarer word."""
    if not holds_names(table, column):
        return _read_answers(table, column)
    labels = _read_names(table, column)
    if len(labels.names) != 2 or not one_each(labels.values):
        return labels
    rarer = int(np.nansum(labels.values, axis=0).argmin())
    return Labels([f"{_stem(column)}={labels.names[rarer]}"], labels.values[:, [rarer]], [column])


def _stem(column: str) -> str:
    return LABEL_PREFIX.sub("", column, count=1)


def _read_class_numbers(table: RawTable, column: str) -> Labels | None:
    """None unless it holds whole numbers, and not only 0 and 1. One stray number among those is a slip."""
    texts, codes = table.categories(column)
    if not all(text.casefold() in BLANK or _WHOLE_NUMBER.fullmatch(text) for text in texts):
        return None
    numbers = np.array([np.nan if text.casefold() in BLANK else float(text.replace(",", ".")) for text in texts])
    classes = np.unique(numbers[~np.isnan(numbers)]).astype(int)
    others = np.count_nonzero(((numbers < 0) | (numbers > 1))[codes])
    if not others or not 2 <= len(classes) <= _MOST_NAMES or (others == 1 and np.isin([0, 1], classes).all()):
        return None
    return Labels(
        [str(number) for number in classes], one_hot(numbers, classes)[codes], [column] * len(classes), classes
    )


def _read_names(table: RawTable, column: str) -> Labels:
    texts, codes = table.categories(column)
    lists = {code: _split(text) for code, text in enumerate(texts) if text.casefold() not in BLANK}
    names = distinct_names(name for listed in lists.values() for name in listed)
    if not 0 < len(names) <= _MOST_NAMES:
        raise ValueError(
            f"{table.source}, column {column!r} holds {len(names):,} names; it needs 1 to {_MOST_NAMES:,}."
        )
    positions = {key(name): position for position, name in enumerate(names)}
    values = np.full((len(texts), len(names)), np.nan, np.float32)  # A blank cell leaves every label unknown.
    for code, listed in lists.items():
        values[code] = 0
        values[code, [positions[key(name)] for name in listed]] = 1
    return Labels(names, values[codes], [None] * len(names))


def _split(text: str) -> list[str]:
    """The names in `a; b`, `a|b`, `a, b` or `['a', 'b']`."""
    if _BRACKETED.fullmatch(text):
        text = text.removeprefix("set")[1:-1]
    names = (name.strip().strip("'\"") for name in re.split(r"[;,|\n]", text))
    return [name for name in names if key(name) not in _NO_NAMES]
