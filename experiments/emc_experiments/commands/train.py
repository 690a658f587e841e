"""`emc-gym train`: from a user's files to a saved model, scored on series that it never saw."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from emc_experiments.commands.describing import describe
from emc_gym import Dataset, load
from emc_gym.data.schema import IN_TIME

_FITTED_SHARE = 0.8
_UNITS_TO_FIT = 2  # Series, or groups if there are any: one to learn from and one to tune on.
_DRAWS = 10
_DRAW_SPACING = 1_000_003  # Between their seeds, so that neighbouring seeds share no draw.
_NO_SCORES = "There are no held-out scores: fitting takes two groups or series, and scoring needs a third."


def train(
    sources: Sequence[str], reading: dict[str, Any], out: Path, page: Path | None, seed: int, **settings: Any
) -> Iterator[str]:
    """The report, each part as soon as it is known. `settings` are `EarlyClassifier`'s."""
    data = load(sources, **reading)
    yield describe(data)
    if not (data.Y == 0).any() and np.isnan(data.Y).any():
        raise ValueError("Every label is yes or blank, so there is nothing to learn. Does blank mean no? --blank-is-no")
    if data.exclusive and data.n_labels == 2 and settings.keys() & {"recall", "false_alarm_rate"}:
        data = data.subset(labels=np.nansum(data.Y, axis=0).argmin())
        yield f"The goal is for the rarer class, {data.label_names[0]!r}, which becomes the one label."
    fitted, held_out = _split(data, seed)

    # These load torch, which a faulty file need not wait for.
    from emc_agents import EarlyClassifier
    from emc_experiments.commands import scoring

    yield f"Fitting on {len(fitted):,} series."
    classifier = EarlyClassifier(random_state=seed, lead=reading.get("lead"), **settings).fit(fitted)
    classifier.save(out)
    if held_out is None:
        yield _NO_SCORES if page is None else f"{_NO_SCORES} So there is no page either."
        yield scoring.settings(classifier)
    else:
        in_time = data.schema is not None and data.schema.split == IN_TIME
        what = "held-out series, which are the latest" if in_time else "held-out series"
        yield from scoring.show(classifier.report(held_out), what, out, page)
    yield from scoring.promise(classifier)
    yield f"The model is in {out}"


def _split(data: Dataset, seed: int) -> tuple[Dataset, Dataset | None]:
    """The series to fit on, and those to score if any can be spared."""
    if _count_units(data) < _UNITS_TO_FIT:
        if len(data) == 1:
            raise ValueError("Training needs at least 2 series, and there is only 1. Cut it with a shorter --window.")
        raise ValueError("Training needs at least 2 groups, since no split may cut one in two. There is only 1.")
    if _count_units(data) == _UNITS_TO_FIT:
        return data, None
    # Chance may leave a rare label's positives all on one side, where it can be either learnt or scored.
    draws = []
    for draw in range(_DRAWS):
        draws.append(_divide(data, seed + draw * _DRAW_SPACING))
        if not _count_one_sided(data, draws[-1]):
            break
    return min(draws, key=partial(_count_one_sided, data))


def _count_one_sided(data: Dataset, parts: tuple[Dataset, Dataset]) -> int:
    """The labels whose yes or no is missing from a part, although it occurs more than once."""
    count = 0
    for answer in (0, 1):
        occurs = [np.any(answer == part.Y, axis=0) for part in parts]
        count += int(np.sum((np.sum(answer == data.Y, axis=0) > 1) & ~np.all(occurs, axis=0)))
    return count


def _divide(data: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    fitted, held_out = data.divide([_FITTED_SHARE], seed, keep_horizon=False)
    if _count_units(fitted) < _UNITS_TO_FIT:
        # One large group has filled the share. No part is ever empty, so a cut at the very end holds out one group.
        fitted, held_out = data.divide([1.0], seed, keep_horizon=False)
    return fitted, held_out


def _count_units(data: Dataset) -> int:
    return len(data) if data.groups is None else len(set(data.groups))
