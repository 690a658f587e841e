"""The report of early.toml: the defaults against the forest baseline, paired."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from emc_experiments.benchmark.results import SCORE_TITLES, Row, Summary, summarise
from emc_experiments.report import plots, statistics
from emc_experiments.tables import by_problem, markdown_table

_TABLE_SEEDS = 5
_PAIRED = ("hamming_loss", "micro_f1", "instance_auc", "micro_auc", "macro_auc")


def report(rows: Sequence[Row], out: Path) -> str:
    first, further = ([row for row in rows if (row.seed < _TABLE_SEEDS) == early] for early in (True, False))
    table, paired = [], []
    for ours, forest in _pairs(first):
        measure = "cost" if ours[0].budget is None else "hamming_loss"
        cells = [f"{each.mean(measure):.3f} at {each.mean('earliness'):.3f}" for each in (ours, forest)]
        seconds = np.mean([row.cpu_seconds + row.model_cpu_seconds for row in ours])
        table.append([ours[0].problem, str(ours[0].budget or "–"), SCORE_TITLES[measure], *cells, f"{seconds:.0f}"])
    for ours, forest in _pairs(further):
        gains = (statistics.mean(_scores(ours, name) - _scores(forest, name)) for name in _PAIRED)
        curve = summarise(further, problem=ours[0].problem, agent="auto")
        cells = [f"{gain.value:+.3f} ± {gain.high - gain.value:.3f}" for gain in gains]
        earliness = f"{ours.mean('earliness'):.3f}"
        paired.append([ours[0].dataset, str(ours[0].budget), earliness, *cells, step_ratio(curve, forest).text(2)])
    frontiers = list(by_problem(further).values())
    if frontiers:
        with plots.figure(out / "frontier.png", columns=len(frontiers), size=(5, 3.6)) as grid:
            for axes, group in zip(grid, frontiers, strict=True):
                plots.draw_frontier(axes, group, group[0].dataset)
                axes.legend(frameon=False)
    header = ["Data", "Budget", "Earliness", *(SCORE_TITLES[name] for name in _PAIRED), "Share of its steps"]
    return "\n\n".join(
        [
            markdown_table(["Data", "Budget", "Measure", "Defaults", "Forest baseline", "Fit, CPU s"], table),
            "Defaults minus forest baseline on the further seeds, with 95% intervals:",
            markdown_table(header, paired),
        ]
    )


def step_ratio(curve: Sequence[Summary], baseline: Summary) -> statistics.Estimate:
    """The earliness at which the mean `curve` first reaches the baseline's mean error, over the baseline's own."""
    curve = sorted(curve, key=lambda point: point.mean("earliness"))
    x, y = (np.array([_scores(point, name) for point in curve]) for name in ("earliness", "hamming_loss"))
    their_x, their_y = (_scores(baseline, name) for name in ("earliness", "hamming_loss"))

    def ratio(seeds: np.ndarray) -> float:
        lowest = np.minimum.accumulate(y[:, seeds].mean(1))
        # A curve that never gets there counts as reading everything.
        return np.interp(-their_y[seeds].mean(), -lowest, x[:, seeds].mean(1), right=1) / their_x[seeds].mean()

    resamples = np.array([ratio(seeds) for seeds in statistics.resampled(len(baseline))])
    return statistics.with_interval(ratio(np.arange(len(baseline))), resamples)


def _pairs(rows: Sequence[Row]) -> list[tuple[Summary, Summary]]:
    return [
        (ours, forest)
        for forest in summarise(rows, model="forest")
        for ours in summarise(rows, agent="auto", problem=forest[0].problem, budget=forest[0].budget)
    ]


def _scores(summary: Summary, name: str) -> np.ndarray:
    return np.array([row.scores[name] for row in sorted(summary, key=lambda row: row.seed)])
