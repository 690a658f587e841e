"""A whole table's readings in order of id and time, without the rows that are none."""

import re

import numpy as np
import pandas as pd

from emc_gym.data.errors import Option, OptionError
from emc_gym.data.matching import ABSENT, listing
from emc_gym.data.schema import Schema
from emc_gym.data.tables.parsing import Parser, read_ids
from emc_gym.data.tables.rows import ParsedRows
from emc_gym.data.tables.table import RawTable

TOTAL = re.compile(r"(?:(?:grand |sub-?)?totals?|sum|summe|gesamt(?:summe|ergebnis)?|average|mean):?", re.IGNORECASE)
_FEWEST_SUMMED_ROWS = 10  # With fewer, a time may well equal the sum of the others by chance.
_IDS_SHOWN = 3


def read_rows(table: RawTable, parser: Parser) -> tuple[ParsedRows, list[str]]:
    """The rows in order, with tied times as they stood; and what was left out, with the reasons."""
    parser.check_columns(table)
    table.require_rows()
    rows = parser.parse(table, read_ids(table, parser.id_column(table)))
    _check_no_totals(rows, len(table.sheets))
    _check_joined(rows, parser)
    left_out = list(table.left_out)
    if rows.feature_codes is not None:
        rows = rows.without(rows.feature_codes == ABSENT)
    if rows.origins is not None:
        early = rows.times < rows.origins[rows.id_codes]
        rows = rows.without(early)
        if early.any():
            left_out.append(f"{early.sum():,} rows (before their id's {parser.schema.origin})")
    rows = _sorted(rows)
    if drops_repeats(rows, parser.schema):
        repeats = _repeats(rows)
        if repeats.any():
            left_out.append(f"{repeats.sum():,} rows (repeats, such as {rows.locate(repeats.argmax())})")
        rows = rows.without(repeats)
    return rows, left_out


def drops_repeats(rows: ParsedRows, schema: Schema) -> bool:
    """Among events and amounts to add up, the same row twice means that it happened twice."""
    return rows.feature_codes is None and not schema.sum


def _check_no_totals(rows: ParsedRows, n_sheets: int) -> None:
    """A row of totals has an id of its own, which is named so or whose time is the sum of all the others."""
    named = (code for code, name in enumerate(rows.ids) if TOTAL.fullmatch(name))
    totals = [code for code in named if 0 < np.count_nonzero(rows.id_codes == code) <= n_sheets]
    last = rows.id_codes[-1]
    if np.count_nonzero(rows.id_codes == last) == 1 and len(rows) > _FEWEST_SUMMED_ROWS:
        others = rows.times[:-1]
        if rows.times[-1] > others.max() and np.isclose(rows.times[-1], others.sum(), rtol=1e-9):
            totals.append(last)
    if totals:
        row = np.argmax(rows.id_codes == totals[0])
        raise ValueError(f"{rows.locate(row)}: {rows.id_of(row)!r} is a row of totals, not a series. Remove it.")


def _check_joined(rows: ParsedRows, parser: Parser) -> None:
    for table in parser.joined:
        absent = [rows.ids[code] for code in np.flatnonzero(table.codes(rows.ids) == ABSENT)]
        if absent:
            ids = listing(absent, _IDS_SHOWN)
            raise ValueError(f"{table.source} has no row for series {ids}. Add one for each, blank if unknown.")


def _sorted(rows: ParsedRows) -> ParsedRows:
    same_id = rows.id_codes[1:] == rows.id_codes[:-1]
    falls = (rows.id_codes[1:] < rows.id_codes[:-1]) | (same_id & (rows.times[1:] < rows.times[:-1]))
    if not falls.any():
        return rows
    # One whole number for each id and time sorts several times as fast as the two do with `lexsort`.
    keys, different_times = pd.factorize(rows.times, sort=True)
    keys += np.multiply(rows.id_codes, len(different_times), dtype=np.int64)
    position_bits = len(rows).bit_length()
    if keys.max() >> (63 - position_bits):
        return rows.take(np.argsort(keys, kind="stable"))
    # Where each row's position fits in too, a plain sort does the same, and is several times as fast again.
    keys <<= position_bits
    keys |= np.arange(len(rows), dtype=np.uint32)
    keys.sort()
    keys &= (1 << position_bits) - 1
    return rows.take(keys)


def _repeats(rows: ParsedRows) -> np.ndarray:
    """A mask of the sorted rows that say the same as an earlier one of their id and time."""
    repeats = np.zeros(len(rows), bool)
    ties = np.flatnonzero((rows.id_codes[1:] == rows.id_codes[:-1]) & (rows.times[1:] == rows.times[:-1]))
    if not len(ties):
        return repeats
    tied = np.union1d(ties, ties + 1)
    repeats[tied] = pd.DataFrame({"id": rows.id_codes[tied], "digest": rows.take(tied).digests()}).duplicated()

    # Within a file, ties have an order. Between files they have none, and more likely two series share an id.
    sheets = rows.locator.sheet_of(rows.positions)
    clashes = ties[(sheets[ties] != sheets[ties + 1]) & ~repeats[ties + 1]]
    if len(clashes):
        row = clashes[0]
        problem = (
            f"{rows.locate(row + 1)} is a duplicate: id {rows.id_of(row)!r} has the same time in {rows.locate(row)}."
        )
        raise OptionError(
            problem, " Remove one or, if they are different series, tell them apart by ", Option("id"), "."
        )
    return repeats
