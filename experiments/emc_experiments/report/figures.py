"""The page's figures for one problem."""

import math
from collections.abc import Iterator
from io import BytesIO
from itertools import permutations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from emc_experiments.report import plots, statistics
from emc_experiments.report.sections import Section, measure_title
from emc_experiments.report.standings import BEST, WITHIN_NOISE, WORSE, paired_differences
from emc_experiments.rows import split_by

_MOST_PAIRED_METHODS = 10
_MOST_HALTING_PANELS = 6
_MOST_LABELS = 30
_LABEL_CHARACTERS = 22
_COLOURS = {BEST: "C2", WITHIN_NOISE: "C0", WORSE: "C3"}

# Sizes, in inches.
_WIDTH = 9
_HEIGHT = 4.5
_AXIS_HEIGHT = 1.2  # What a panel needs besides its lines.
_METHOD_HEIGHT = 0.24
_LABEL_HEIGHT = 0.18
_SLANTED_NAMES_HEIGHT = 2.5
_MATRIX_ROW_HEIGHT = 0.35


def figures(section: Section) -> Iterator[tuple[str, bytes]]:
    """Each figure's caption and PNG. Those after the first show the budget that the most methods ran."""
    ranked = max(split_by(section.standings, "budget"), key=len)
    budget = ranked["budget"].iloc[0]
    if pd.isna(budget):
        rows = section.rows[section.rows["budget"].isna()]
        at = ""
    else:
        rows = section.rows[section.rows["budget"] == budget]
        at = f" at budget {budget:g}"
    methods = [rows[rows["method"] == name] for name in ranked["agent"]]

    caption = "Error against earliness. Bands and bars are 95% intervals of the mean over seeds."
    yield caption, _frontier(section.rows)

    caption = f"Interquartile means{at} with 95% intervals (blue: within noise of the best), and what each took to fit."
    yield caption, _intervals_and_compute(ranked)

    if len(methods) > 1 and rows["seed"].nunique() > 1:
        caption = f"How often the row beats the column on the same split{at}. In brackets: within noise."
        yield caption, _improvement(methods[:_MOST_PAIRED_METHODS])

    with_halting = [seeds for seeds in methods if seeds["halting"].iloc[0]]
    if with_halting:
        caption = f"When each label halts{at}, for the leading agents. Darker is more often."
        yield caption, _halting(with_halting[:_MOST_HALTING_PANELS])

    if any(rows["curve"]):
        yield f"Validation cost during training{at}: the mean over seeds.", _curves(rows)


def _frontier(rows: pd.DataFrame) -> bytes:
    legend_height = _AXIS_HEIGHT + _METHOD_HEIGHT * rows["method"].nunique()
    picture = BytesIO()
    with plots.figure(picture, size=(_WIDTH, max(_HEIGHT, legend_height))) as (axes,):
        plots.draw_frontier(axes, rows, title="")
    return picture.getvalue()


def _intervals_and_compute(ranked: pd.DataFrame) -> bytes:
    places = range(len(ranked))
    colours = [_COLOURS.get(verdict, "grey") for verdict in ranked["against_the_best"]]
    best_on_top = (len(ranked) - 0.5, -0.5)
    height = _AXIS_HEIGHT + _METHOD_HEIGHT * len(ranked)
    picture = BytesIO()
    with plots.figure(picture, size=(_WIDTH / 2, height), columns=2) as (intervals, compute):
        intervals.hlines(places, ranked["iqm_low"], ranked["iqm_high"], colors=colours)
        intervals.scatter(ranked["iqm"], places, color=colours)
        intervals.set_yticks(places, [plots.shortened(name) for name in ranked["agent"]])
        intervals.set(xlabel=measure_title(ranked["budget"]), ylim=best_on_top)

        compute.barh(places, ranked["model_cpu_seconds"], color="lightgrey")
        compute.barh(places, ranked["cpu_seconds"], left=ranked["model_cpu_seconds"])
        compute.set(xlabel="CPU seconds (grey: the shared model)", yticks=[], ylim=best_on_top)
    return picture.getvalue()


def _improvement(methods: list[pd.DataFrame]) -> bytes:
    places = range(len(methods))
    names = [_name(seeds) for seeds in methods]
    clear_shares = np.full((len(methods), len(methods)), np.nan)
    height = _SLANTED_NAMES_HEIGHT + _MATRIX_ROW_HEIGHT * len(methods)
    picture = BytesIO()
    with plots.figure(picture, size=(_WIDTH, height)) as (axes,):
        for row, column in permutations(places, 2):
            differences = paired_differences(methods[row], methods[column])
            if len(differences) == 0:
                continue
            share = statistics.probability_of_improvement(differences).value
            gap = statistics.mean(differences)
            if gap.low > 0 or gap.high < 0:
                clear_shares[row, column] = share
                text = f"{share:.0%}"
            else:
                text = f"({share:.0%})"
            axes.text(column, row, text, ha="center", va="center", fontsize=8)
        # Limits beyond 0 and 1 keep the colours pale enough for black text.
        axes.imshow(clear_shares, cmap="RdBu", vmin=-0.6, vmax=1.6, aspect="auto")
        axes.set_yticks(places, names)
        axes.set_xticks(places, names, rotation=30, ha="right")
        axes.grid(False)
    return picture.getvalue()


def _halting(methods: list[pd.DataFrame]) -> bytes:
    labels = list(methods[0]["halting"].iloc[0])[:_MOST_LABELS]
    columns = min(len(methods), 2)
    size = (_WIDTH / 2, _AXIS_HEIGHT + _LABEL_HEIGHT * len(labels))
    picture = BytesIO()
    with plots.figure(picture, size, columns, rows=math.ceil(len(methods) / columns)) as panels:
        for axes, seeds in zip(panels, methods, strict=False):
            _draw_halting(axes, seeds, labels)
        for unused in panels[len(methods) :]:
            unused.set_visible(False)
    return picture.getvalue()


def _draw_halting(axes: Axes, seeds: pd.DataFrame, labels: list[str]) -> None:
    each_seed = [np.array([halting[label] for label in labels]) for halting in seeds["halting"]]
    # Splits can differ in their horizon, and so in their number of parts.
    shares = np.mean([shares for shares in each_seed if shares.shape == each_seed[0].shape], axis=0)
    darkness = np.sqrt(shares)  # So that rare halts show.
    axes.imshow(darkness, cmap="Blues", vmin=0, vmax=1, aspect="auto", extent=(0, 1, len(labels) - 0.5, -0.5))
    axes.set_yticks(range(len(labels)), [plots.shortened(label, _LABEL_CHARACTERS) for label in labels], fontsize=8)
    axes.set_title(_name(seeds), fontsize=10)
    axes.set_xlabel("Share of the horizon")
    axes.grid(False)


def _curves(rows: pd.DataFrame) -> bytes:
    picture = BytesIO()
    with plots.figure(picture, size=(_WIDTH, _HEIGHT)) as (axes,):
        plots.draw_curves(axes, rows)
    return picture.getvalue()


def _name(seeds: pd.DataFrame) -> str:
    return plots.shortened(seeds["method"].iloc[0])
