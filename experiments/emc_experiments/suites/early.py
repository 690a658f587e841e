"""The report of early.toml: the defaults against the forest baseline, paired."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from emc_experiments.report import plots, statistics
from emc_experiments.rows import SCORE_TITLES, split_by
from emc_experiments.tables import number, to_markdown

_PAIRED_SCORES = ("hamming_loss", "micro_f1", "instance_auc", "micro_auc", "macro_auc")


def report(rows: pd.DataFrame, out: Path, table_seeds: int = 5) -> str:
    """The first `table_seeds` seeds give the table of means, and any further ones the paired test."""
    parts = [to_markdown(_means(rows[rows["seed"] < table_seeds]))]
    further = rows[rows["seed"] >= table_seeds]
    if not further.empty:
        parts.append("Defaults minus forest baseline on the further seeds, with 95% intervals:")
        parts.append(to_markdown(_differences(further)))
        _plot_frontiers(further, out / "frontier.png")
    return "\n\n".join(parts)


def step_ratio(curve: pd.DataFrame, baseline: pd.DataFrame) -> statistics.Estimate:
    """The earliness at which the mean `curve` first reaches the baseline's mean error, over the baseline's own.

    `curve` has a row for each budget and seed, and `baseline` one for each seed.
    """
    points = sorted(split_by(curve, "budget"), key=lambda point: point["earliness"].mean())
    points = [point.set_index("seed").loc[baseline["seed"]] for point in points]
    earliness = np.column_stack([point["earliness"] for point in points])
    error = np.column_stack([point["hamming_loss"] for point in points])
    their_earliness = baseline["earliness"].to_numpy()
    their_error = baseline["hamming_loss"].to_numpy()

    def ratio(sample: np.ndarray) -> float:
        lowest_error = np.minimum.accumulate(error[sample].mean(axis=0))
        # Errors are negated because np.interp wants them to rise. A curve that never gets there reads everything.
        reached = np.interp(-their_error[sample].mean(), -lowest_error, earliness[sample].mean(axis=0), right=1)
        return reached / their_earliness[sample].mean()

    return statistics.bootstrap(np.arange(len(baseline)), ratio)


def _pairs(rows: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """The defaults' rows and the forest's, in the order of their seeds, wherever both ran."""
    for both in split_by(rows, "problem", "budget"):
        ours = both[both["agent"] == "auto"].sort_values("seed")
        forest = both[both["model"] == "forest"].sort_values("seed")
        if not ours.empty and not forest.empty:
            yield ours, forest


def _means(rows: pd.DataFrame) -> pd.DataFrame:
    lines = []
    for ours, forest in _pairs(rows):
        budget = ours["budget"].iloc[0]
        measure = "cost" if pd.isna(budget) else "hamming_loss"
        seconds = ours["cpu_seconds"] + ours["model_cpu_seconds"]
        line = {
            "Data": ours["problem"].iloc[0],
            "Budget": number(budget, "g"),
            "Measure": SCORE_TITLES[measure],
            "Defaults": f"{ours[measure].mean():.3f} at {ours['earliness'].mean():.3f}",
            "Forest baseline": f"{forest[measure].mean():.3f} at {forest['earliness'].mean():.3f}",
            "Fit, CPU s": f"{seconds.mean():.0f}",
        }
        lines.append(line)
    return pd.DataFrame(lines)


def _differences(rows: pd.DataFrame) -> pd.DataFrame:
    defaults = rows[rows["agent"] == "auto"]
    lines = []
    for ours, forest in _pairs(rows):
        first = ours.iloc[0]
        line = {
            "Data": first["dataset"],
            "Budget": number(first["budget"], "g"),
            "Earliness": f"{ours['earliness'].mean():.3f}",
        }
        for score in _PAIRED_SCORES:
            line[SCORE_TITLES[score]] = statistics.mean(ours[score].to_numpy() - forest[score].to_numpy()).change_text()
        curve = defaults[defaults["problem"] == first["problem"]]
        line["Share of its steps"] = step_ratio(curve, forest).text(digits=2)
        lines.append(line)
    return pd.DataFrame(lines)


def _plot_frontiers(rows: pd.DataFrame, path: Path) -> None:
    problems = split_by(rows, "problem")
    with plots.figure(path, columns=len(problems), size=(5, 3.6)) as panels:
        for axes, problem in zip(panels, problems, strict=True):
            plots.draw_frontier(axes, problem, problem["dataset"].iloc[0])
            axes.legend(frameon=False)
