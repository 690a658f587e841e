"""What was understood of a user's data, in words."""

import numpy as np

from emc_experiments.tables import markdown_table
from emc_gym import Dataset
from emc_gym.data import Schema
from emc_gym.data.matching import listing

_NAMES = 50


def describe(data: Dataset) -> str:
    schema, shortest, longest = data.schema or Schema(), data.lengths.min(), data.lengths.max()
    lengths = f"{longest:,}" if shortest == longest else f"{shortest:,} to {longest:,}"
    lopsided = data.horizon > 5 * np.median(data.lengths)
    facts = {
        "Series": f"{len(data):,}"
        + (f" windows of {schema.window} steps" if schema.window else "")
        + (f" in {len(set(data.groups)):,} groups, which splits keep whole" if data.groups is not None else ""),
        "Steps": f"{lengths} a series (median {np.median(data.lengths):,.0f}){_step(schema)}",
        "Horizon": "earliness is a share of the longest series; --horizon sets less" if lopsided else "",
        "Variables": f"{data.n_features}: {listing(data.feature_names, _NAMES)}",
        "Missing": f"{np.isnan(data.readings).mean():.1%} of the readings",
        "Spelling": ", ".join(filter(None, [schema.dates and f"{schema.dates} dates", _comma(schema)])),
        "Left out": ", ".join(schema.left_out),
    }
    yes, no, unknown = (np.count_nonzero(found, axis=0) for found in (data.Y == 1, data.Y == 0, np.isnan(data.Y)))
    body = [
        [name, f"{yes[i]:,}", f"{no[i]:,}", f"{unknown[i]:,}", f"{yes[i] / known:.1%}" if known else "–"]
        for i, (name, known) in enumerate(zip(data.label_names, yes + no, strict=True))
    ]
    parts = [
        "\n".join(f"- {title}: {fact}" for title, fact in facts.items() if fact),
        markdown_table(["Label", "Yes", "No", "Unknown", "Frequency"], body),
        "A blank label is unknown. If blank means no, pass --blank-is-no."
        if unknown.any() and schema.variables
        else "",
    ]
    return "\n\n".join(filter(None, parts))


def _step(schema: Schema) -> str:
    if schema.step:
        origin = "time 0" if schema.origin == "zero" else "each id's first row"
        return f"; a step is the mean over {schema.step}, counted from {origin}"
    if schema.average > 1:
        return f"; a step is the mean of {schema.average} rows"
    return "; a step is one row" if schema.variables else ""


def _comma(schema: Schema) -> str:
    return "decimal commas" if schema.decimal == "," else ""
