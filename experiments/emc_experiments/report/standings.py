"""Ranks the contestants on one problem, and says which differences are within noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from emc_experiments.benchmark.results import Row, Summary, summarise
from emc_experiments.report import statistics
from emc_experiments.report.statistics import Estimate

Table = list[list[str]]  # Its first line is the header.

LEGEND = (
    "IQM is the interquartile mean over seeds, with a 95% bootstrap interval. The measure is the cost or, under a "
    "budget, the cost of errors alone: the Hamming loss at the default prices. P(better) is the share of seeds where "
    "an agent beats the best one, with a Wilson interval. 'Within noise' means that a paired t-test over seeds cannot "
    "tell the two apart at 5%; splits of one data set overlap, so the real noise is larger still. Area is the mean "
    "error over the budgets that all contestants with several share. CPU seconds are the agent's + its shared model's."
)
_OVERSPENT = 0.02


def measures(summary: Summary) -> dict[int, float]:
    """What is ranked, for each seed."""
    return {row.seed: row.scores["cost"] if row.budget is None else row.error for row in summary}


def differences(summary: Summary, other: Summary) -> np.ndarray:
    """Paired over the seeds that both have."""
    ours, theirs = measures(summary), measures(other)
    return np.array([ours[seed] - theirs[seed] for seed in ours if seed in theirs])


@dataclass(frozen=True)
class Standing:
    """One contestant at one budget, against the best at that budget."""

    summary: Summary
    measure: Estimate
    improvement: Estimate
    verdict: str
    area: Estimate

    def mean(self, name: str) -> float:
        values: Any = [getattr(row, name) for row in self.summary]
        return np.nan if None in values else float(np.mean(values))


def standings(rows: Sequence[Row]) -> list[Standing]:
    """Budget by budget, the best first. Neither a bound nor an agent that overspends its budget can be the best."""
    areas, found = _areas(rows), []
    for budget in sorted({row.budget for row in rows}, key=lambda budget: budget or 0):
        scored = [
            (statistics.interquartile_mean(np.array([*measures(s).values()])), s)
            for s in summarise(rows, budget=budget)
        ]
        scored.sort(key=lambda pair: pair[0].value)
        best = next((summary for _, summary in scored if not _excuse(summary)), scored[0][1])
        for measure, summary in scored:
            paired = differences(summary, best)
            gap = statistics.mean(paired)
            verdict = "worse" if gap.low > 0 else "too few seeds" if len(paired) < 2 else "within noise"
            verdict = "best" if summary is best else "better on the mean" if gap.high < 0 else verdict
            improvement = statistics.probability_of_improvement(paired[:0] if summary is best else paired)
            area = areas.get(summary[0].contestant, Estimate(np.nan))
            found.append(Standing(summary, measure, improvement, _excuse(summary) or verdict, area))
    return found


def standings_table(rows: Sequence[Row]) -> Table:
    """Columns with nothing to say are left out."""

    def number(value: float, form: str) -> str:
        return "–" if np.isnan(value) else format(value, form)

    records = [
        {
            "Budget": number(each.summary[0].budget or np.nan, "g"),
            "Agent": each.summary[0].contestant,
            "Seeds": str(len(each.summary)),
            "IQM": each.measure.text(4),
            "Against the best": each.verdict,
            "P(better)": each.improvement.text(2),
            "Earliness": number(each.summary.mean("earliness"), ".3f"),
            "Hamming loss": number(each.summary.mean("hamming_loss"), ".3f"),
            "Regret": number(each.summary.mean("regret"), ".4f"),
            "Area": each.area.text(),
            "CPU s": f"{each.mean('cpu_seconds'):.1f} + {each.mean('model_cpu_seconds'):.1f}".removesuffix(" + 0.0"),
            "Env steps": number(each.mean("env_steps"), ",.0f"),
        }
        for each in standings(rows)
    ]
    header = [name for name in records[0] if any(record[name] != "–" for record in records)]
    return [header, *([record[name] for name in header] for record in records)]


def _excuse(summary: Summary) -> str:
    if summary[0].is_bound:
        return "a bound"
    return "over budget" if summary.mean("earliness") > (summary[0].budget or 1) + _OVERSPENT else ""


def _areas(rows: Sequence[Row]) -> dict[str, Estimate]:
    curves: dict[str, dict[int, list[Row]]] = {}
    for row in rows:
        if row.budget is not None:
            curves.setdefault(row.contestant, {}).setdefault(row.seed, []).append(row)
    curves = {name: several for name, seeds in curves.items() if (several := {s: c for s, c in seeds.items() if c[1:]})}
    budgets = [[row.budget or 0 for row in curve] for seeds in curves.values() for curve in seeds.values()]
    low, high = max(map(min, budgets), default=0), min(map(max, budgets), default=0)

    def area(curve: list[Row]) -> float:
        return statistics.frontier_area(
            [row.scores["earliness"] for row in curve], [row.error for row in curve], low, high
        )

    shared = curves if low < high else {}
    return {
        name: statistics.interquartile_mean(np.array([*map(area, seeds.values())])) for name, seeds in shared.items()
    }
