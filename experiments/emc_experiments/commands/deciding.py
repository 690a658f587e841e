"""Decisions on whole series, with their names and times."""

from collections.abc import Iterator

import numpy as np

from emc_agents import EarlyClassifier
from emc_agents.estimator.outcomes import NO_CLASS, Decided, Outcome, Undecided
from emc_gym import Decisions, Series
from emc_gym.data.tables.cutting import recording_of


def decide(classifier: EarlyClassifier, series: Series, ongoing: bool) -> Iterator[Outcome]:
    """An outcome for every series and label. A series without a step has none to decide on."""
    decisions = decide_all(classifier, series, ongoing)
    return _outcomes(series, decisions, classifier.label_names_, classifier.agent_.cost.loss == "class")


def decide_all(classifier: EarlyClassifier, series: Series, ongoing: bool) -> Decisions | None:
    """With a row for each series that has a step; None if there is none."""
    has_steps = series.lengths > 0
    goes_on = _last_of_each_recording(series) & ongoing
    parts = {going_on: has_steps & (goes_on == going_on) for going_on in (False, True)}
    made = [classifier.decide_labels(series.subset(part), going_on) for going_on, part in parts.items() if part.any()]
    order = np.argsort(np.concatenate([np.flatnonzero(part) for part in parts.values()]))
    return Decisions.stacked(made, None, order) if made else None


def _last_of_each_recording(series: Series) -> np.ndarray:
    """Where a recording starts afresh after an event, the series before that has ended."""
    if series.ids is None or series.schema is None or not series.schema.restarts:
        return np.ones(len(series), bool)
    recordings = np.array([recording_of(name) for name in series.ids.tolist()])
    return np.append(recordings[1:] != recordings[:-1], True)


def _outcomes(
    series: Series, decisions: Decisions | None, label_names: tuple[str, ...], exclusive: bool
) -> Iterator[Outcome]:
    """`decisions` has a row for each series that has a step."""
    assert series.ids is not None
    assert series.times is not None
    row = 0  # That of the series in `decisions`.
    for index, name in enumerate(series.ids.tolist()):
        if decisions is None or not series.lengths[index]:
            yield from (Undecided(name, label_name) for label_name in ([NO_CLASS] if exclusive else label_names))
            continue
        steps = decisions.steps[row]
        times = series.times[series.row(index, np.maximum(steps, 1))].tolist()
        for label in [int(decisions.labels[row].argmax())] if exclusive else range(len(label_names)):
            if steps[label]:
                yield Decided.at(name, label_names[label], times[label], decisions, (row, label))
            else:
                yield Undecided(name, NO_CLASS if exclusive else label_names[label])
        row += 1
