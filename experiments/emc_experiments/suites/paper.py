"""The report of paper.toml: our results beside the published ones."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import pandas as pd

from emc_experiments.report import plots
from emc_experiments.report.sections import score_text
from emc_experiments.rows import SCORE_TITLES
from emc_experiments.suites.published import BUDGETS, METHODS, PUBLISHED
from emc_experiments.tables import to_markdown
from emc_gym import load
from emc_gym.metrics import PAPER_METRIC_TITLES

TITLES = {"har": "HAR", "extrasensory": "ExtraSensory"}
TOLERANCE = 0.02


def report(rows: pd.DataFrame, out: Path) -> str:
    _plot_sweep(rows[rows["tag"] == "sweep"], out / "figure4-lambda.png")
    _plot_balance(out / "figures5-6-labels.png")
    standard = rows[rows["tag"] == ""]
    means = standard.groupby(["dataset", "budget", "agent"])[["earliness", *PAPER_METRIC_TITLES]].mean()
    sections = {
        "Table 2: HAR, ours (published)": _comparison(means, "har"),
        "Table 3: ExtraSensory, ours (published)": _comparison(means, "extrasensory"),
        "Against the published RHC": _verdict(means),
        "RHC with and without the halted mask": _ablation(rows, "no mask", [*TITLES, "cascade"]),
        "RHC on HAR with subjects kept apart": _ablation(rows, "subjects apart", ["har"]),
    }
    return "\n\n".join(f"### {title}\n\n{text}" for title, text in sections.items())


def _comparison(means: pd.DataFrame, dataset: str) -> str:
    lines = []
    for budget, method in product(BUDGETS, METHODS):
        ours = means.loc[dataset, budget, method]
        line = {"Budget": f"{budget:g}", "Method": METHODS[method], "Earliness": f"{ours['earliness']:.3f}"}
        for metric, title in PAPER_METRIC_TITLES.items():
            line[title] = f"{ours[metric]:.3f} ({PUBLISHED[dataset, budget, metric, method]:.2f})"
        lines.append(line)
    return to_markdown(pd.DataFrame(lines))


def _verdict(means: pd.DataFrame) -> str:
    leads = {}
    for dataset, budget, metric in product(TITLES, BUDGETS, PAPER_METRIC_TITLES):
        lead = means.loc[(dataset, budget, "rhc"), metric] - PUBLISHED[dataset, budget, metric, "rhc"]
        if metric == "hamming_loss":  # The only one where lower is better.
            lead = -lead
        leads[f"{PAPER_METRIC_TITLES[metric]} on {TITLES[dataset]} at {budget:g}"] = lead
    n_matched = sum(lead >= -TOLERANCE for lead in leads.values())
    worst = min(leads, key=lambda cell: leads[cell])
    return (
        f"Ours is as good or better, to within {TOLERANCE}, in {n_matched} of {len(leads)} cells. "
        f"Its smallest lead is {leads[worst]:+.3f}, in {worst}."
    )


def _ablation(rows: pd.DataFrame, tag: str, datasets: Sequence[str]) -> str:
    """RHC's runs with `tag`, each below its standard run."""
    rhc = rows[rows["agent"] == "rhc"]
    lines = []
    for dataset, budget, variant in product(datasets, BUDGETS, ("", tag)):
        seeds = rhc[(rhc["dataset"] == dataset) & (rhc["budget"] == budget) & (rhc["tag"] == variant)]
        if seeds.empty:
            continue
        line = {"Data": dataset, "Budget": f"{budget:g}", "Variant": variant or "standard"}
        for score in ("earliness", "hamming_loss", "micro_f1"):
            line[SCORE_TITLES[score]] = score_text(seeds, score)
        lines.append(line)
    return to_markdown(pd.DataFrame(lines))


def _plot_sweep(sweep: pd.DataFrame, path: Path) -> None:
    scores = ("earliness", "micro_f1", "instance_auc")
    smallest_lam = sweep.loc[sweep["lam"] > 0, "lam"].min()
    with plots.figure(path, columns=len(scores), rows=len(TITLES), size=(3.6, 2.8)) as panels:
        for axes, (dataset, score) in zip(panels, product(TITLES, scores), strict=True):
            points = sweep[sweep["dataset"] == dataset].groupby("lam")[score].agg(["mean", "std"])
            axes.errorbar(points.index, points["mean"], points["std"].fillna(0), marker="o", elinewidth=0.6)
            axes.set_xscale("symlog", linthresh=smallest_lam, linscale=0.6)  # A log scale with room for λ = 0.
            axes.xaxis.set_major_formatter("{x:g}")
            axes.set(title=TITLES[dataset], xlabel="λ", ylabel=SCORE_TITLES[score])


def _plot_balance(path: Path) -> None:
    with plots.figure(path, columns=len(TITLES), size=(5.4, 3.6)) as panels:
        for axes, (name, title) in zip(panels, TITLES.items(), strict=True):
            data = load(name)
            axes.barh(data.label_names, (data.Y == 1).mean(axis=0))
            axes.invert_yaxis()
            axes.set(title=title, xlabel="Share of series with the label")
