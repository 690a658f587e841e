"""`emc-gym retune`: a saved model at another operating point, without a new fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from emc_agents.estimator.report_inputs import read_labelled
from emc_experiments.commands.opening import open_model
from emc_experiments.commands.scoring import promise, settings


def retune(
    model: Path,
    sources: Sequence[str],
    reading: dict[str, Any],
    goal: dict[str, Any],
    prices: dict[str, Any],
    out: Path,
    module: str | None,
) -> Iterator[str]:
    """It is tuned on the labelled `sources`, if there are any. The prices that are not given stay as they are."""
    old = open_model(model, module)
    if prices:
        goal = goal | {"cost": replace(old.cost_, **prices)}
    validation = None
    if sources:
        training = old.schema_, old.feature_names_, old.lead_ is not None, old.dtype_
        validation = read_labelled(sources, *training, **reading)
    new = old.retune(validation, **goal)
    new.save(out)
    yield f"Tuned on {f'{len(validation):,} new series' if validation else 'the probabilities that train recorded'}."
    yield settings(new)
    yield from promise(new)
    yield f"The model is in {out}"
