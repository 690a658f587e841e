"""What the cells of a training table's column or event hold: numbers, categories, or nothing that can be learnt."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import StrEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emc_gym.data.tables.cells import blank_keys, category_key
from emc_gym.data.tables.numbers import NO, NOT_MEASURED, YES, is_number
from emc_gym.data.tables.table import as_text, is_text
from emc_gym.data.tables.times import looks_like_time

_MOST_CATEGORIES = 100
_MOST_WORDS = 5  # In a category, on average. Longer texts are sentences.
_TOP_ROWS = 50_000
_SAMPLED_CELLS = 50
_TEXTS_JUDGED = 2000
_AMOUNT = re.compile(r"([$€£<>(]?) ?[-+−]?[\d.,]*\d ?([^\s\d]{0,6})")  # Such as 12 mg, $3, <0.1 or (4.5).


class Kind(StrEnum):
    """The last three are the reasons for which a column is left out."""

    NUMBERS = "numbers"
    CATEGORIES = "categories"
    NOTHING = "nothing"
    TIME = "a time"
    TEXT = "text"
    ID = "an id"


def kind_of(cells: pa.ChunkedArray, missing: Sequence[str]) -> Kind:
    """Words among many numbers do not make categories, but faults, which the parser then reports."""
    if pa.types.is_temporal(cells.type):
        return Kind.TIME
    if cells.null_count == len(cells):
        return Kind.NOTHING
    if _begins_with_numbers(cells):
        return Kind.NUMBERS
    counts = _text_counts(cells)
    if set(counts) <= {""}:
        return Kind.NOTHING
    blanks = blank_keys(missing)
    known_words = {*NOT_MEASURED, *YES, *NO, *blanks}
    if all(category_key(text) in known_words for text in counts):
        return Kind.NUMBERS
    filled = Counter({text: count for text, count in counts.items() if category_key(text) not in blanks})
    if _are_mostly_numbers(filled):
        return Kind.NUMBERS
    if 2 * sum(map(looks_like_time, filled)) > len(filled):
        return Kind.TIME
    n_values = len(set(map(category_key, filled)))
    are_few = n_values <= min(_MOST_CATEGORIES, filled.total() / 2)
    are_short = np.mean([len(text.split()) for text in filled]) <= _MOST_WORDS
    return Kind.CATEGORIES if are_few and are_short else Kind.TEXT


def categories_in(cells: pa.ChunkedArray, missing: Sequence[str]) -> tuple[str, ...]:
    """One spelling of each value, sorted."""
    spellings: dict[str, str] = {}
    for text in sorted(as_text(cells.unique()).to_pylist()):
        spellings.setdefault(category_key(text), text)
    return tuple(spellings[each] for each in sorted(spellings.keys() - blank_keys(missing)))


def values_of_events(cells: pa.ChunkedArray, codes: np.ndarray, needed: set[int]) -> dict[int, pa.ChunkedArray]:
    """Enough of each code's `cells` to judge it by: the first, if those are numbers, and otherwise all of them.

    The codes in `needed` get all of theirs in any case.
    """
    top = dict(_grouped(cells[:_TOP_ROWS], codes[:_TOP_ROWS]))
    values = {code: own for code, own in top.items() if code not in needed and _begins_with_numbers(own)}
    is_unsettled = ~np.isin(np.arange(codes.max() + 1), list(values))
    if is_unsettled.any():
        rows = is_unsettled[codes]
        values |= _grouped(cells.filter(pa.array(rows)), codes[rows])
    return values


def _grouped(cells: pa.ChunkedArray, codes: np.ndarray) -> Iterator[tuple[int, pa.ChunkedArray]]:
    order = np.argsort(codes, kind="stable")
    in_order = cells.take(order)
    present, starts, counts = np.unique(codes[order], return_index=True, return_counts=True)
    for code, start, count in zip(present.tolist(), starts, counts, strict=True):
        yield code, in_order.slice(start, count)


def _begins_with_numbers(cells: pa.ChunkedArray) -> bool:
    """It spares most columns a count of all their cells."""
    top = cells[:_TOP_ROWS].drop_null()[:_SAMPLED_CELLS]
    if not is_text(cells):
        return len(top) > 0
    return 2 * sum(map(is_number, as_text(top).to_pylist())) > len(top)


def _text_counts(cells: pa.ChunkedArray) -> Counter[str]:
    """How often each of the first different texts occurs."""
    found = pc.value_counts(cells)[:_TEXTS_JUDGED]
    counts: Counter[str] = Counter()
    for text, count in zip(as_text(found.field("values")).to_pylist(), found.field("counts").to_pylist(), strict=True):
        counts[text] += count
    return counts


def _are_mostly_numbers(counts: Counter[str]) -> bool:
    """Half of the cells or of the different texts are; or most are amounts in one unit, which nobody means as words."""
    numbers = [text for text in counts if is_number(text)]
    if 2 * len(numbers) >= len(counts) or 2 * sum(counts[text] for text in numbers) >= counts.total():
        return True
    units = Counter(amount.groups() for amount in map(_AMOUNT.fullmatch, counts.keys() - numbers) if amount)
    return 2 * (len(numbers) + max(units.values(), default=0)) > max(len(counts), 2)
