"""The report of algorithms.toml."""

from pathlib import Path

import pandas as pd

from emc_experiments.report import plots
from emc_experiments.report.sections import score_text
from emc_experiments.rows import over_seeds
from emc_experiments.tables import MISSING, number, to_markdown


def report(rows: pd.DataFrame, out: Path) -> str:
    with plots.figure(out / "learning-curves.png", size=(8, 4.5)) as (axes,):
        plots.draw_curves(axes, rows.query("dataset == 'evidence' and model == 'bayes'"))
        axes.set_title("Evidence task, exact posterior")
    has_budget = rows["budget"].notna()
    evidence = pd.DataFrame(map(_evidence_line, over_seeds(rows[~has_budget])))
    real = pd.DataFrame(map(_real_data_line, over_seeds(rows[has_budget])))
    return f"{to_markdown(evidence)}\n\n{to_markdown(real)}"


def _evidence_line(seeds: pd.DataFrame) -> dict[str, str]:
    first = seeds.iloc[0]
    seconds = seeds["cpu_seconds"] + seeds["model_cpu_seconds"]
    return {
        "Evidence task": "standard" if first["dataset"] == "evidence" else first["dataset"],
        "Model": first["model"],
        "Agent": first["agent"],
        "Gap closed": score_text(seeds, "gap_closed"),
        "Worst seed": number(seeds["gap_closed"].min(), ".1%"),
        "CPU s": f"{seconds.mean():.0f}",
        "Steps": f"{first['curve'][-1][0]:,.0f}" if first["curve"] else MISSING,
    }


def _real_data_line(seeds: pd.DataFrame) -> dict[str, str]:
    first = seeds.iloc[0]
    return {
        "Data": first["dataset"],
        "Agent": first["agent"],
        "Budget": f"{first['budget']:g}",
        "Earliness": score_text(seeds, "earliness"),
        "Hamming loss": score_text(seeds, "hamming_loss"),
    }
