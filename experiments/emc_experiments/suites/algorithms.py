"""The report of algorithms.toml."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from emc_experiments.benchmark.results import Row, summarise
from emc_experiments.report import plots
from emc_experiments.tables import markdown_table


def report(rows: Sequence[Row], out: Path) -> str:
    evidence, real = [], []
    for summary in summarise(rows):
        first, seconds = summary[0], np.mean([row.cpu_seconds + row.model_cpu_seconds for row in summary])
        if first.budget is None:
            steps = f"{first.curve[-1][0]:,.0f}" if first.curve else "–"
            task = "standard" if first.dataset == "evidence" else first.dataset
            evidence.append([task, first.model, first.agent, summary.text("gap_closed"), f"{seconds:.0f}", steps])
        else:
            real.append(
                [first.dataset, first.agent, f"{first.budget:g}", *map(summary.text, ("earliness", "hamming_loss"))]
            )
    with plots.figure(out / "learning-curves.png", size=(8, 4.5)) as (axes,):
        plots.draw_curves(axes, [each for each in summarise(rows, dataset="evidence", model="bayes") if each[0].curve])
        axes.set_title("Evidence task, exact posterior")
    return "\n\n".join(
        [
            markdown_table(["Evidence task", "Model", "Agent", "Gap closed", "CPU s", "Steps"], evidence),
            markdown_table(["Data", "Agent", "Budget", "Earliness", "Hamming loss"], real),
        ]
    )
