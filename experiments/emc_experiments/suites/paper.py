"""The report of paper.toml: our results beside the published ones."""

from collections.abc import Sequence
from pathlib import Path

from emc_experiments.benchmark.results import SCORE_TITLES, Row, summarise
from emc_experiments.report import plots
from emc_experiments.suites.published import BUDGETS, METHODS, PUBLISHED
from emc_experiments.tables import markdown_table
from emc_gym import Dataset, load
from emc_gym.metrics import PAPER_METRIC_TITLES

TITLES = {"har": "HAR", "extrasensory": "ExtraSensory"}
TOLERANCE = 0.02


def report(rows: Sequence[Row], out: Path) -> str:
    _plot_sweep(rows, out / "figure4-lambda.png")
    _plot_balance({name: load(name) for name in TITLES}, out / "figures5-6-labels.png")
    sections = []
    for number, (dataset, title) in enumerate(TITLES.items(), start=2):
        sections += [f"### Table {number}: {title}, ours (published)", _comparison(rows, dataset)]
    sections += ["### Against the published RHC", _verdict(rows)]
    sections += ["### RHC with and without the halted mask", _variant(rows, "no mask", [*TITLES, "cascade"])]
    sections += ["### RHC on HAR with subjects kept apart", _variant(rows, "subjects apart", ["har"])]
    return "\n\n".join(sections)


def _comparison(rows: Sequence[Row], dataset: str) -> str:
    body = []
    for budget in BUDGETS:
        for method, title in METHODS.items():
            (summary,) = summarise(rows, dataset=dataset, agent=method, budget=budget, tag="")
            cells = [
                f"{summary.mean(m):.3f} ({PUBLISHED[dataset, budget, m, method]:.2f})" for m in PAPER_METRIC_TITLES
            ]
            body.append([f"{budget:g}", title, f"{summary.mean('earliness'):.3f}", *cells])
    return markdown_table(["Budget", "Method", "Earliness", *PAPER_METRIC_TITLES.values()], body)


def _verdict(rows: Sequence[Row]) -> str:
    leads = {}
    for (dataset, budget, metric, method), published in PUBLISHED.items():
        if method == "rhc":
            (summary,) = summarise(rows, dataset=dataset, agent=method, budget=budget, tag="")
            cell = f"{PAPER_METRIC_TITLES[metric]} on {TITLES[dataset]} at {budget:g}"
            leads[cell] = (summary.mean(metric) - published) * (-1 if metric == "hamming_loss" else 1)
    worst = min(leads, key=leads.__getitem__)
    return (
        f"Ours is as good or better, to within {TOLERANCE}, in {sum(lead >= -TOLERANCE for lead in leads.values())} "
        f"of {len(leads)} cells. Its smallest lead is {leads[worst]:+.3f}, in {worst}."
    )


def _variant(rows: Sequence[Row], tag: str, datasets: Sequence[str]) -> str:
    scores = ("earliness", "hamming_loss", "micro_f1")
    body = [
        [dataset, f"{summary[0].budget:g}", summary[0].tag or "standard", *map(summary.text, scores)]
        for dataset in datasets
        for budget in BUDGETS
        for shown in ("", tag)
        for summary in summarise(rows, dataset=dataset, agent="rhc", budget=budget, tag=shown)
    ]
    return markdown_table(["Data", "Budget", "Variant", *(SCORE_TITLES[name] for name in scores)], body)


def _plot_sweep(rows: Sequence[Row], path: Path) -> None:
    panels = [(dataset, score) for dataset in TITLES for score in ("earliness", "micro_f1", "instance_auc")]
    with plots.figure(path, columns=3, rows=2, size=(3.6, 2.8)) as grid:
        for axes, (dataset, score) in zip(grid, panels, strict=True):
            points = summarise(rows, dataset=dataset, tag="sweep")
            means, spreads = (
                [point.mean(score) for point in points],
                [point.spread(score) for point in points],
            )
            axes.errorbar([point[0].lam for point in points], means, spreads, marker="o", elinewidth=0.6)
            axes.set_xscale("symlog", linthresh=points[1][0].lam, linscale=0.6)
            axes.xaxis.set_major_formatter(lambda lam, _: f"{lam:g}")
            axes.set(title=TITLES[dataset], xlabel="λ", ylabel=SCORE_TITLES[score])


def _plot_balance(data: dict[str, Dataset], path: Path) -> None:
    with plots.figure(path, columns=2, size=(5.4, 3.6)) as grid:
        for axes, (name, series) in zip(grid, data.items(), strict=True):
            axes.barh(series.label_names, (series.Y == 1).mean(0))
            axes.invert_yaxis()
            axes.set(title=TITLES[name], xlabel="Share of series with the label")
