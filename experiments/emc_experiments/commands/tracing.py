"""`emc-gym predict --trace`: the probability of every label at every step, as CSV."""

import csv
from collections.abc import Callable
from functools import lru_cache
from typing import TextIO

import numpy as np

from emc_agents import EarlyClassifier
from emc_experiments.commands.deciding import decide_all
from emc_gym import Series
from emc_gym.files import spreadsheet_text
from emc_gym.jobs import jobs

COLUMNS = ("series", "label", "step", "time", "probability", "decision")
_SERIES_AT_ONCE = 2048
_CACHED_TIMES = 4096


def write_trace(
    file: TextIO, classifier: EarlyClassifier, series: Series, ongoing: bool, format_time: Callable[[float], str]
) -> None:
    """`decision` is blank until the step at which it is made. The probabilities go on after that."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(COLUMNS)
    decisions = decide_all(classifier, series, ongoing)
    if decisions is None:
        return
    assert series.ids is not None
    assert series.times is not None
    label_names = list(map(spreadsheet_text, classifier.label_names_))
    cached_time = lru_cache(_CACHED_TIMES)(format_time)
    with_steps = np.flatnonzero(series.lengths)
    halts = np.where(decisions.halted, decisions.steps, series.lengths.max() + 1)
    for first in range(0, len(with_steps), _SERIES_AT_ONCE):
        rows = slice(first, first + _SERIES_AT_ONCE)
        with jobs(classifier.n_jobs):
            paths = classifier.agent_.model_.paths(series.subset(with_steps[rows]), halts[rows])
        for place, index in enumerate(with_steps[rows]):
            name = spreadsheet_text(str(series.ids[index]))
            steps = np.arange(1, paths.outputs.lengths[place] + 1)
            times = list(map(cached_time, series.times[series.row(index, steps)].tolist()))
            for label, path in enumerate(paths.at(place, steps).T.tolist()):
                halt = halts[first + place, label]
                decision = decisions.labels[first + place, label]
                writer.writerows(
                    (name, label_names[label], step, time, f"{proba:.6f}", decision if step >= halt else "")
                    for step, (time, proba) in enumerate(zip(times, path, strict=True), 1)
                )
    file.flush()
