"""What was understood of a user's data, in words."""

import numpy as np

from emc_experiments.tables import markdown_table
from emc_gym import Dataset
from emc_gym.data import Schema
from emc_gym.data.matching import listing
from emc_gym.data.schema import CHANGE, IN_LABEL_TABLE, IN_TIME, LAST_ROW, NO_ONSET, ZERO

_NAMES_SHOWN = 50
_ONSETS = {CHANGE: "where its label turns to yes", LAST_ROW: "at its recording's last row"}


def describe(data: Dataset) -> str:
    schema = data.schema or Schema()
    facts = [f"Series: {_series(data, schema)}", f"Steps: {_lengths(data)}{_step(schema)}"]
    if data.onsets is not None or schema.onset not in (None, NO_ONSET):
        facts.append(f"Events: {_events(data, schema)}")
    variables = schema.variables or data.feature_names
    facts.append(f"Variables: {len(variables)}: {listing(variables, _NAMES_SHOWN)}")
    kinds = {"Static variables": schema.static_columns, "Counted in each step": schema.counted, "Summed": schema.sum}
    facts += [f"{kind}: {listing(names, _NAMES_SHOWN)}" for kind, names in kinds.items() if names]
    facts += [f"Categories of {name!r}: {listing(values)}" for name, values in schema.categories]
    if ties := _count_ties(data, schema):
        facts.append(f"Tied times: {ties:,} rows have the time of the one before, and keep the file's order")
    facts.append(f"Missing: {np.isnan(data.readings).mean():.1%} of the readings")
    if spellings := _spellings(schema):
        facts.append(f"Spelling: {', '.join(spellings)}")
    if schema.left_out:
        facts.append(f"Left out: {', '.join(schema.left_out)}")

    parts = ["\n".join(f"- {fact}" for fact in facts), _label_table(data)]
    from_table = bool(schema.variables)
    if from_table and np.isnan(data.Y).any():
        parts.append("A blank label is unknown. If blank means no, pass --blank-is-no.")
    if any(entry.endswith(f"({IN_LABEL_TABLE})") for entry in schema.left_out):
        parts.append("If a column of the labels' table is known from the start, --static-columns makes it a variable.")
    return "\n\n".join(parts)


def _count_ties(data: Dataset, schema: Schema) -> int:
    if data.times is None or schema.step:
        return 0
    index, steps = data.places()
    times = data.times[data.row(index, steps)]
    return int(np.count_nonzero((times[1:] == times[:-1]) & (steps[1:] > 1)))


def _series(data: Dataset, schema: Schema) -> str:
    text = f"{len(data):,}"
    if schema.window:
        text += f" windows of {schema.window} steps"
        if n_short := np.count_nonzero(data.lengths < schema.window):
            text += f" ({n_short:,} last ones are shorter)"
    if schema.split == IN_TIME:
        text += ", split in time"
    elif data.groups is not None:
        text += f" in {len(set(data.groups)):,} groups, which splits keep whole"
    return text


def _events(data: Dataset, schema: Schema) -> str:
    source = f"each is {_ONSETS.get(schema.onset, f'dated by {schema.onset!r}')}" if schema.onset else ""
    if data.onsets is None:
        return f"{source}, and labels the window that holds it"
    has_onset = ~np.isnan(data.onsets)
    facts = [f"{np.count_nonzero(has_onset.any(axis=1)):,} series have an onset", source]
    if has_onset.any():
        facts.append(f"the median is at step {np.median(data.onsets[has_onset]):,.0f}")
    if n_first := np.count_nonzero(data.onsets == 1):
        facts.append(f"{n_first:,} are at the first step, which leaves no time to warn")
    if n_past := np.count_nonzero(data.onsets > data.lengths[:, None]):
        facts.append(f"{n_past:,} come after the series' last reading")
    if schema.restarts:
        facts.append("a recording starts afresh after each")
    return "; ".join(filter(None, facts))


def _lengths(data: Dataset) -> str:
    shortest = data.lengths.min()
    longest = data.lengths.max()
    span = f"{longest:,}" if shortest == longest else f"{shortest:,} to {longest:,}"
    return f"{span} a series (median {np.median(data.lengths):,.0f})"


def _step(schema: Schema) -> str:
    if schema.step:
        origin = "time 0" if schema.origin == ZERO else f"each id's {schema.origin_column or 'first row'}"
        return f"; a step is the mean over {schema.step}, counted from {origin}"
    if schema.average > 1:
        return f"; a step is the mean of {schema.average} rows"
    return "; a step is one row" if schema.variables else ""


def _spellings(schema: Schema) -> list[str]:
    spellings = []
    if schema.dates:
        spellings.append(f"{schema.dates} dates")
    if schema.decimal == ",":
        spellings.append("decimal commas")
    return spellings


def _label_table(data: Dataset) -> str:
    body = []
    for name, values in zip(data.label_names, data.Y.T, strict=True):
        yes = np.count_nonzero(values == 1)
        no = np.count_nonzero(values == 0)
        unknown = len(values) - yes - no
        frequency = f"{yes / (yes + no):.1%}" if yes + no else "–"
        body.append([name, f"{yes:,}", f"{no:,}", f"{unknown:,}", frequency])
    return markdown_table(["Class" if data.exclusive else "Label", "Yes", "No", "Unknown", "Frequency"], body)
