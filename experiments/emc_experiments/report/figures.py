"""The page's figures for one problem."""

import warnings
from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from emc_experiments.benchmark.results import Row
from emc_experiments.report import plots, statistics
from emc_experiments.report.standings import Standing, differences, standings

_LEADERS, _PANELS, _LABELS = 10, 6, 30
_COLOURS = {"best": "C2", "within noise": "C0", "worse": "C3"}


def figures(rows: Sequence[Row]) -> Iterator[tuple[str, bytes]]:
    """Each figure's caption and PNG. Those after the first show the budget that the most contestants ran."""
    everyone = standings(rows)
    budgets = [each.summary[0].budget for each in everyone]
    budget = max(budgets, key=budgets.count)
    ranked = [each for each in everyone if each.summary[0].budget == budget]
    at = "" if budget is None else f" at budget {budget:g}"
    height, leaders = 1.2 + 0.24 * len(ranked), ranked[:_LEADERS]

    def draw(caption: str, painter: Any, *arguments: Any, **layout: Any) -> tuple[str, bytes]:
        picture = BytesIO()
        with warnings.catch_warnings(), plots.figure(picture, **layout) as grid:
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables beside the figure show any script.
            painter(grid if len(grid) > 1 or painter is _halting else grid[0], *arguments)
        return caption, picture.getvalue()

    caption = "Error against earliness. Bands and bars are 95% intervals of the mean over seeds."
    yield draw(caption, plots.draw_frontier, rows, "", size=(9, max(4.5, height)))
    caption = f"Interquartile means{at} with 95% intervals (blue: within noise of the best), and what each took to fit."
    yield draw(caption, _intervals_and_compute, ranked, columns=2, size=(4.5, height))
    if len(leaders) > 1:
        caption = f"How often the row beats the column on the same split{at}. In brackets: within noise."
        yield draw(caption, _improvement, leaders, size=(9, 2.5 + 0.35 * len(leaders)))
    if halting := [each for each in ranked if each.summary[0].halting][:_PANELS]:
        labels = min(len(halting[0].summary[0].halting), _LABELS)
        layout = {"columns": min(len(halting), 2), "rows": -(-len(halting) // 2), "size": (4.5, 1.1 + 0.18 * labels)}
        yield draw(
            f"When each label halts{at}, for the leading agents. Darker is more often.", _halting, halting, **layout
        )
    if learners := [each.summary for each in ranked if each.summary[0].curve]:
        yield draw(
            f"Validation cost during training{at}: the mean over seeds.", plots.draw_curves, learners, size=(9, 4)
        )


def _names(ranked: Sequence[Standing]) -> list[str]:
    return [plots.shortened(each.summary[0].contestant) for each in ranked]


def _intervals_and_compute(grid: Sequence[Axes], ranked: Sequence[Standing]) -> None:
    intervals, compute = grid
    for place, each in enumerate(ranked):
        colour = _COLOURS.get(each.verdict, "grey")
        intervals.plot(each.measure[1:], [place] * 2, color=colour)
        intervals.plot(each.measure.value, place, "o", color=colour)
    model, agent = ([each.mean(name) for each in ranked] for name in ("model_cpu_seconds", "cpu_seconds"))
    compute.barh(range(len(ranked)), model, color="lightgrey")
    compute.barh(range(len(ranked)), agent, left=model)
    intervals.set_yticks(range(len(ranked)), _names(ranked))
    span = len(ranked) - 0.5, -0.5
    intervals.set(xlabel="Cost" if ranked[0].summary[0].budget is None else "Cost of errors", ylim=span)
    compute.set(xlabel="CPU seconds (grey: the shared model)", yticks=[], ylim=span)


def _improvement(axes: Axes, leaders: Sequence[Standing]) -> None:
    shares = np.full((len(leaders), len(leaders)), np.nan)
    for i, j in np.argwhere(~np.eye(len(leaders), dtype=bool)):
        paired = differences(leaders[i].summary, leaders[j].summary)
        share, gap = statistics.probability_of_improvement(paired).value, statistics.mean(paired)
        clear = gap.low > 0 or gap.high < 0
        shares[i, j] = share if clear else np.nan
        axes.text(j, i, f"{share:.0%}" if clear else f"({share:.0%})", ha="center", va="center", fontsize=8)
    axes.imshow(shares, cmap="RdBu", vmin=-0.6, vmax=1.6, aspect="auto")
    axes.set_yticks(range(len(leaders)), _names(leaders))
    axes.set_xticks(range(len(leaders)), _names(leaders), rotation=30, ha="right")
    axes.grid(False)


def _halting(grid: Sequence[Axes], ranked: Sequence[Standing]) -> None:
    for axes, each, name in zip(grid, ranked, _names(ranked), strict=False):
        labels = list(each.summary[0].halting)[:_LABELS]
        # Splits can differ in their horizon, and so in their number of parts.
        tables = [np.array([row.halting[label] for label in labels]) for row in each.summary]
        shares = np.mean([table for table in tables if table.shape == tables[0].shape], axis=0)
        axes.imshow(shares**0.5, cmap="Blues", vmin=0, vmax=1, aspect="auto", extent=(0, 1, len(labels) - 0.5, -0.5))
        axes.set_yticks(range(len(labels)), [plots.shortened(label, 22) for label in labels], fontsize=8)
        axes.set_title(name, fontsize=10)
        axes.set_xlabel("Share of the horizon")
        axes.grid(False)
    for unused in grid[len(ranked) :]:
        unused.set_visible(False)
