"""Classes from the UCR and UEA archives, beside MiniRocket."""

import numpy as np

from emc_experiments.suites.specialists import ours
from emc_experiments.suites.specialists.cells import Cell, Numbers, score_both, timed
from emc_experiments.suites.specialists.rocket import RocketPeer
from emc_experiments.suites.specialists.sections import cpu_cells, cpu_header, ratio, section
from emc_experiments.suites.specialists.settings import DELAY, Settings
from emc_experiments.suites.specialists.sources import ArchiveSet, archive_files, if_aeon
from emc_experiments.suites.specialists.warm_up import warm_up_ours, warm_up_rocket
from emc_experiments.tables import escape_markdown, markdown_table
from emc_gym import Decisions

_TITLE = f"Archive sets: error + {DELAY} · earliness"


def report(settings: Settings) -> str:
    files, notes = if_aeon(archive_files(settings))
    if not files:
        return section(_TITLE, notes)
    pairs = score_both("archive", [Cell(file, settings.seeds[0]) for file in files], _ours, _peer, settings)
    costs = np.array([[side["error"] + DELAY * side["earliness"] for side in pair] for pair in pairs.values()])
    seconds = np.array([[side["seconds"] for side in pair] for pair in pairs.values()])

    body = [_row(file.stem, *numbers) for file, *numbers in zip(files, costs, seconds, strict=True)]
    body.append(_row("Mean", costs.mean(axis=0), seconds.mean(axis=0)))
    table = markdown_table(["Data", "Ours", "MiniRocket", "Ratio", *cpu_header("MiniRocket")], body)
    wins = (costs[:, 0] < costs[:, 1]).sum()
    summary = f"Ours costs less on {wins} of {len(files)} sets. One seed; fits are in CPU seconds on one thread."
    return section(_TITLE, [table, summary, *notes])


def _row(name: str, costs: np.ndarray, seconds: np.ndarray) -> list[str]:
    return [escape_markdown(name), *(f"{cost:.4f}" for cost in costs), ratio(*costs), *cpu_cells(*seconds)]


def _ours(cell: Cell) -> Numbers:
    data = ArchiveSet.read(cell.file)
    warm_up_ours(len(data.X_train))
    classifier, seconds = timed(lambda: ours.for_classes(cell.seed).fit(data.X_train, data.y_train))
    return _numbers(classifier.decide(data.X_test), data, seconds)


def _peer(cell: Cell) -> Numbers:
    data = ArchiveSet.read(cell.file)
    warm_up_rocket()
    peer, seconds = timed(lambda: RocketPeer(DELAY).fit(data.X_train, data.y_train))
    return _numbers(peer.decide(data.X_test), data, seconds)


def _numbers(decisions: Decisions, data: ArchiveSet, seconds: float) -> Numbers:
    return {"error": np.mean(decisions.labels != data.y_test), "earliness": decisions.earliness, "seconds": seconds}
