"""Labelled waveforms, beside MiniRocket: how well each ranks the series early and at the end."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from emc_experiments.suites.specialists import ours
from emc_experiments.suites.specialists.cells import Cell, Numbers, score_both, timed
from emc_experiments.suites.specialists.rocket import RocketStage
from emc_experiments.suites.specialists.sections import section
from emc_experiments.suites.specialists.settings import BUDGET, Settings
from emc_experiments.suites.specialists.sources import if_aeon, labelled_files
from emc_experiments.suites.specialists.warm_up import warm_up_ours, warm_up_rocket
from emc_experiments.tables import markdown_table
from emc_gym import Dataset, load
from emc_gym.metrics import has_both_classes

_TITLE = "PTB-XL: macro-AUC"
_ABOUT = (
    "The first seed's split; fits are in CPU seconds on one thread. "
    "MiniRocket is fitted for these two steps only. Our fit serves every step, and includes the halting rule."
)


def report(settings: Settings) -> str:
    files, notes = if_aeon(labelled_files(["ptbxl"], settings))
    if not files:
        return section(_TITLE, notes)
    (pair,) = score_both("waveforms", [Cell(files[0], settings.seeds[0])], _ours, _peer, settings).values()
    body = [
        [name, f"{side['early_auc']:.4f}", f"{side['final_auc']:.4f}", f"{side['seconds']:.1f} s"]
        for name, side in zip(["Ours", "MiniRocket"], pair, strict=True)
    ]
    table = markdown_table(["Method", f"After {BUDGET:.0%}", "After all steps", "Fit"], body)
    return section(_TITLE, [table, _ABOUT])


def _ours(cell: Cell) -> Numbers:
    train, val, test = load(cell.file).split(cell.seed)
    warm_up_ours(len(train))
    classifier, seconds = timed(lambda: ours.for_labels(cell.seed).fit(train, validation=val))
    paths = classifier.agent_.model_.paths(test)
    return _numbers([paths.at(np.arange(len(test)), step) for step in _steps(train)], test, seconds)


def _peer(cell: Cell) -> Numbers:
    train, _, test = load(cell.file).split(cell.seed)
    warm_up_rocket()
    stages, seconds = timed(lambda: [RocketStage(step).fit(train.X, train.Y) for step in _steps(train)])
    return _numbers([stage.scores(test.X) for stage in stages], test, seconds)


def _steps(train: Dataset) -> tuple[int, int]:
    return max(round(BUDGET * train.horizon), 1), train.horizon


def _numbers(scores: Sequence[np.ndarray], test: Dataset, seconds: float) -> Numbers:
    scorable = has_both_classes(test.Y, axis=0)
    early, final = (roc_auc_score(test.Y[:, scorable], each[:, scorable]) for each in scores)
    return {"early_auc": early, "final_auc": final, "seconds": seconds}
