"""Alarms for sepsis: `EarlyClassifier` beside LightGBM on every hour's prefix features, at one false-alarm rate."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from emc_agents import EarlyClassifier
from emc_experiments.suites.specialists.boosting import MOST_TREES, PATIENCE, SETTINGS
from emc_experiments.suites.specialists.prefix_features import RunningSummary
from emc_experiments.tables import number, to_markdown
from emc_gym import Dataset, load
from emc_gym.data.series import starts_of

_LEAD = 12
_FALSE_ALARM_RATE = 0.1
_CUTS = 0.6, 0.7  # Of 5,000 stays, 3,000 train, 500 validate and 1,500 test.
_PEER_SETTINGS = SETTINGS | {"learning_rate": 0.03, "min_data_in_leaf": 200}

Method = Callable[[Dataset, Dataset, Dataset, int], np.ndarray]
"""From the three parts and a seed to each test series' first alarm, or NaN."""


class Outcome(NamedTuple):
    caught: float
    false_alarms: float
    warning: float
    seconds: float


def run(seeds: Sequence[int], workers: int, out: Path, data: Dataset | None = None) -> str:
    """`data`, with onsets and one label, takes the place of the sepsis set."""
    data = load("sepsis", lead=_LEAD) if data is None else data
    lines = []
    for title, method in {"EarlyClassifier": ours, "LightGBM": peer}.items():
        outcomes = Parallel(workers)(delayed(measure)(method, data, seed) for seed in seeds)
        means = Outcome(*np.mean(outcomes, axis=0))
        caught = [outcome.caught for outcome in outcomes]
        line = {
            "Method": title,
            "Caught by the onset": f"{means.caught:.3f} ({min(caught):.2f} to {max(caught):.2f})",
            "False alarms": number(means.false_alarms, ".3f"),
            "Median warning": number(means.warning, ".0f"),
            "CPU seconds": number(means.seconds, ".1f"),
        }
        lines.append(line)
    return to_markdown(pd.DataFrame(lines))


def measure(method: Method, data: Dataset, seed: int) -> Outcome:
    """The time is that of fitting and deciding."""
    train, val, test = data.divide(_CUTS, seed)
    started = time.process_time()
    alarms = method(train, val, test, seed)
    seconds = time.process_time() - started
    assert test.onsets is not None
    has_event = test.Y[:, 0] == 1
    warning = (test.onsets[:, 0] - alarms)[has_event]
    in_time = warning >= 0
    median = float(np.median(warning[in_time])) if in_time.any() else np.nan
    return Outcome(in_time.mean(), np.isfinite(alarms[~has_event]).mean(), median, seconds)


def ours(train: Dataset, val: Dataset, test: Dataset, seed: int) -> np.ndarray:
    """It cross-fits, so it needs no series held out and learns from both parts."""
    classifier = EarlyClassifier(false_alarm_rate=_FALSE_ALARM_RATE, random_state=seed, n_jobs=1, progress=False)
    decisions = classifier.fit(train.joined(val)).decide_labels(test)
    return np.where(decisions.labels == 1, decisions.steps, np.nan)[:, 0]


def peer(train: Dataset, val: Dataset, test: Dataset, seed: int) -> np.ndarray:
    """The validation series stop the boosting and set the level."""
    settings = _PEER_SETTINGS | {"seed": seed}
    training_rows = lightgbm.Dataset(*_examples(train), params=settings)
    validation_rows = lightgbm.Dataset(*_examples(val), reference=training_rows, params=settings)
    stopping = lightgbm.early_stopping(PATIENCE, verbose=False)
    booster = lightgbm.train(settings, training_rows, MOST_TREES, [validation_rows], callbacks=[stopping])

    def risks(data: Dataset) -> list[np.ndarray]:
        return np.split(np.asarray(booster.predict(_features(data), num_threads=1)), data.lengths.cumsum()[:-1])

    level = np.quantile([risk.max() for risk in risks(val.subset(val.Y[:, 0] == 0))], 1 - _FALSE_ALARM_RATE)
    return np.array([(risk > level).argmax() + 1 if risk.max() > level else np.nan for risk in risks(test)])


def _examples(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Every reading up to the onset, and whether the event comes within the lead."""
    before = data.before_onsets()
    return _features(before), before.comes_soon(*before.places())[:, 0]


def _features(data: Dataset) -> np.ndarray:
    """A row for each step of each series, in order."""
    summary = RunningSummary(len(data), data.n_features, with_counts=True)
    table = np.empty((data.lengths.sum(), summary.size), np.float32)
    first_rows = starts_of(data.lengths)
    for step, running, x in data.walk(None):
        summary.keep_first(len(running))
        summary.read(x)
        table[first_rows[running] + step - 1] = summary.features()
    return table
