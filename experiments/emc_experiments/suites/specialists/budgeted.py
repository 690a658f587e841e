"""Event counts and slow measurements at a budget, beside LightGBM, on the same splits."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from emc_experiments.suites.specialists import ours
from emc_experiments.suites.specialists.boosting import BoostingPeer
from emc_experiments.suites.specialists.cells import Cell, Numbers, Pair, score_both, timed
from emc_experiments.suites.specialists.sections import cpu_cells, cpu_header, ratio, section
from emc_experiments.suites.specialists.settings import BUDGET, Settings
from emc_experiments.suites.specialists.sources import labelled_files
from emc_experiments.suites.specialists.warm_up import warm_up_boosting, warm_up_ours
from emc_experiments.tables import markdown_table, number
from emc_gym import Dataset, Decisions, load

DATASETS = "bpi2012", "aras", "icu", "har", "extrasensory"
_ALSO_UNGROUPED = "har"
_TITLE = f"Labels: Hamming loss at a budget of {BUDGET}"
_HEADER = "Data", "Ours", "LightGBM", "Ratio", "Difference", "Largest earliness", *cpu_header("LightGBM")
_ABOUT = (
    "Each loss is followed by the earliness reached. The difference is paired by seed, with its standard error. "
    "The largest earliness of any seed is ours, then LightGBM's. "
    "Fits are in CPU seconds on one thread; LightGBM's includes its features and the tuning of its threshold."
)


def report(settings: Settings) -> str:
    files, notes = labelled_files(DATASETS, settings)
    if not files:
        return section(_TITLE, notes)
    cases = {}
    for file in files:
        cases[file.stem] = [Cell(file, seed) for seed in settings.seeds]
        if file.stem == _ALSO_UNGROUPED:
            cases[f"{file.stem}, ungrouped"] = [Cell(file, seed, grouped=False) for seed in settings.seeds]
    pairs = score_both("budgeted", [cell for cells in cases.values() for cell in cells], _ours, _peer, settings)
    body = [_row(name, [pairs[cell] for cell in cells]) for name, cells in cases.items()]
    seeds = ", ".join(map(str, settings.seeds))
    return section(_TITLE, [markdown_table(_HEADER, body), f"Means over the seeds {seeds}. {_ABOUT}", *notes])


def _row(name: str, pairs: Sequence[Pair]) -> list[str]:
    own = pd.DataFrame([pair.ours for pair in pairs])
    peer = pd.DataFrame([pair.peer for pair in pairs])
    difference = own["hamming_loss"] - peer["hamming_loss"]
    return [
        name,
        *(f"{side['hamming_loss'].mean():.4f} at {side['earliness'].mean():.3f}" for side in (own, peer)),
        ratio(own["hamming_loss"].mean(), peer["hamming_loss"].mean()),
        f"{difference.mean():+.4f} ± {number(difference.sem(), '.4f')}",
        f"{own['earliness'].max():.3f}, {peer['earliness'].max():.3f}",
        *cpu_cells(own["seconds"].mean(), peer["seconds"].mean()),
    ]


def _ours(cell: Cell) -> Numbers:
    train, val, test = load(cell.file).split(cell.seed, grouped=cell.grouped)
    warm_up_ours(len(train))
    classifier, seconds = timed(lambda: ours.for_labels(cell.seed).fit(train, validation=val))
    return _numbers(classifier.decide(test), test, seconds)


def _peer(cell: Cell) -> Numbers:
    train, val, test = load(cell.file).split(cell.seed, grouped=cell.grouped)
    warm_up_boosting()
    peer, seconds = timed(lambda: BoostingPeer(BUDGET, cell.seed).fit(train, val))
    return _numbers(peer.decide(test.X), test, seconds)


def _numbers(decisions: Decisions, test: Dataset, seconds: float) -> Numbers:
    return {"hamming_loss": np.mean(decisions.labels != test.Y), "earliness": decisions.earliness, "seconds": seconds}
