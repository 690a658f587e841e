"""Deciding in batches and live beside the peers, and what a second thread does for our fit."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import track

from emc_agents import EarlyClassifier
from emc_experiments.suites.specialists import budgeted, ours
from emc_experiments.suites.specialists.boosting import BoostingPeer
from emc_experiments.suites.specialists.cells import timed
from emc_experiments.suites.specialists.rocket import RocketPeer, RocketStage
from emc_experiments.suites.specialists.sections import ratio, section
from emc_experiments.suites.specialists.settings import BUDGET, DELAY, Settings
from emc_experiments.suites.specialists.sources import ArchiveSet, archive_files, if_aeon, labelled_files
from emc_experiments.suites.specialists.warm_up import warm_up_ours
from emc_experiments.suites.timing import Call, Comparison, comparison_table, duration
from emc_experiments.tables import escape_markdown, markdown_table
from emc_gym import load

_ROUNDS = 3
_LIVE_SERIES = 10
_TITLE = "Speed"
_ABOUT = (
    "The first seed's fits, on one thread. `decide` takes {n_series:,} series, which repeat the test set. "
    "At the same steps, the peer gives each series' probabilities at every step up to our last halt in it. "
    "MiniRocket would have to transform the whole prefix at each, so that time is an estimate: "
    "one mid-series stage, times the mean number of steps. It is too high where series halt well before the middle. "
    "At its own halts, MiniRocket is measured as it is scored, with a stage at every 5%."
)


class _Timings(NamedTuple):
    comparisons: list[Comparison]
    fit_seconds: tuple[float, float]  # On one thread, and on two.


def report(settings: Settings) -> str:
    """Timing wants the machine to itself, so this part uses no workers."""
    labelled = labelled_files(budgeted.DATASETS, settings)
    archive = if_aeon(archive_files(settings))
    notes = labelled.notes + archive.notes
    cases = [(file, _beside_boosting) for file in labelled.files]
    cases += [(file, _beside_rocket) for file in _largest_and_smallest(archive.files)]
    if not cases:
        return section(_TITLE, notes)

    comparisons = []
    fits = []
    # A bar that refreshed itself would take time from the calls being timed.
    for file, measure in track(cases, "speed", auto_refresh=False, console=Console(stderr=True)):
        timings = measure(file, settings)
        comparisons += timings.comparisons
        fits.append([escape_markdown(file.stem), *map(duration, timings.fit_seconds), ratio(*timings.fit_seconds)])
    fit_table = markdown_table(["Wall time of our fit", "`n_jobs=1`", "`n_jobs=2`", "Speed"], fits)
    about = _ABOUT.format(n_series=settings.speed_series)
    return section(_TITLE, [comparison_table(comparisons), about, fit_table, *notes])


def _largest_and_smallest(files: list[Path]) -> list[Path]:
    """By the number of training values."""
    by_size = sorted(files, key=lambda file: ArchiveSet.read(file).X_train.size, reverse=True)
    return by_size[:1] + by_size[1:][-1:]


def _beside_boosting(file: Path, settings: Settings) -> _Timings:
    seed = settings.seeds[0]
    train, val, test = load(file).split(seed)
    warm_up_ours(len(train))
    classifier, fit_seconds = _time_fits(lambda n_jobs: ours.for_labels(seed, n_jobs).fit(train, validation=val))
    peer = BoostingPeer(BUDGET, seed).fit(train, val)

    X = _tiled(test.X, settings.speed_series)
    last_steps = classifier.decide(X).steps.max(axis=1)
    batch, peer_batch = settings.timer(
        partial(classifier.decide, X), partial(peer.proba_until, X, last_steps), rounds=_ROUNDS
    )
    live = _live_series(X, last_steps)
    step, peer_live = _time_live_step(classifier, live, lambda: [peer.play(series) for series in live], settings)
    comparisons = [
        Comparison(f"{file.stem}, `decide`", "LightGBM at the same steps", batch, peer_batch),
        Comparison(f"{file.stem}, one live step", "LightGBM on one row", step, peer_live / sum(map(len, live))),
    ]
    return _Timings(comparisons, fit_seconds)


def _beside_rocket(file: Path, settings: Settings) -> _Timings:
    seed = settings.seeds[0]
    X_train, y_train, X_test, _ = ArchiveSet.read(file)
    warm_up_ours(len(X_train))
    classifier, fit_seconds = _time_fits(lambda n_jobs: ours.for_classes(seed, n_jobs).fit(X_train, y_train))
    peer = RocketPeer(DELAY).fit(X_train, y_train)
    middle: RocketStage = min(peer.stages_, key=lambda stage: abs(stage.step - X_train.shape[1] / 2))

    X = _tiled(X_test, settings.speed_series)
    last_steps = classifier.decide(X).steps
    batch, one_stage, peer_batch = settings.timer(
        partial(classifier.decide, X), partial(middle.scores, X), partial(peer.decide, X), rounds=_ROUNDS
    )
    live = _live_series(X, last_steps)
    step, peer_step = _time_live_step(classifier, live, partial(middle.scores, X[:1]), settings)
    name = escape_markdown(file.stem)
    estimate = one_stage * last_steps.mean()
    comparisons = [
        Comparison(f"{name}, `decide`", "MiniRocket at the same steps, estimated", batch, estimate),
        Comparison(f"{name}, `decide`", "MiniRocket at its own halts", batch, peer_batch),
        Comparison(f"{name}, one live step", "MiniRocket on one mid-series prefix", step, peer_step),
    ]
    return _Timings(comparisons, fit_seconds)


def _time_fits(fit: Callable[[int], EarlyClassifier]) -> tuple[EarlyClassifier, tuple[float, float]]:
    """The classifier that uses one thread, and the wall seconds of a fit on one and on two."""
    classifier, on_one = timed(partial(fit, 1), time.perf_counter)
    _, on_two = timed(partial(fit, 2), time.perf_counter)
    return classifier, (on_one, on_two)


def _tiled(X: np.ndarray, n_series: int) -> np.ndarray:
    return X[np.arange(n_series) % len(X)]


def _live_series(X: np.ndarray, last_steps: np.ndarray) -> list[np.ndarray]:
    """A few series, each cut at its last halt: a stream ignores later readings, which would flatter it."""
    return [series[:step] for series, step in zip(X[:_LIVE_SERIES], last_steps[:_LIVE_SERIES], strict=True)]


def _time_live_step(
    classifier: EarlyClassifier, live: list[np.ndarray], peer_call: Call, settings: Settings
) -> tuple[float, float]:
    """The seconds of one `update`, without the restarts between series, and those of `peer_call`."""
    stream = classifier.stream()

    def play() -> None:
        for series in live:
            stream.restart()
            for x in series:
                stream.update(x)

    playing, restarting, peer_seconds = settings.timer(play, stream.restart, peer_call, rounds=_ROUNDS)
    return (playing - len(live) * restarting) / sum(map(len, live)), peer_seconds
