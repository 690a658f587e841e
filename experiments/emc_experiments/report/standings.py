"""Ranks the methods on one problem, and says which differences are within noise."""

from typing import Any

import numpy as np
import pandas as pd

from emc_experiments.report import statistics
from emc_experiments.report.statistics import Estimate
from emc_experiments.rows import ALL_SCORES, split_by

# The verdicts on a method, against the best at its budget.
BEST = "best"
WITHIN_NOISE = "within noise"
WORSE = "worse"
BETTER_ON_THE_MEAN = "better on the mean"  # The ranking is by IQM, but the test is of means.
TOO_FEW_SEEDS = "too few seeds"
BOUND = "a bound"
OVER_BUDGET = "over budget"

_BUDGET_TOLERANCE = 0.02
_AVERAGED = [*ALL_SCORES, "cpu_seconds", "model_cpu_seconds", "env_steps"]


def standings(rows: pd.DataFrame) -> pd.DataFrame:
    """A line for each method and budget of one problem, with the columns of summary.csv.

    They come budget by budget, the best first.
    """
    areas = _areas(rows)
    lines = []
    by_budget = rows.sort_values("budget", na_position="first", kind="stable")
    for at_budget in split_by(by_budget, "budget"):
        lines += _standings_at_budget(at_budget, areas)
    return pd.DataFrame(lines)


def paired_differences(ours: pd.DataFrame, theirs: pd.DataFrame) -> np.ndarray:
    """Our measure minus theirs, on each seed that both have."""
    return (_measures(ours) - _measures(theirs)).dropna().to_numpy()


def estimate_in(line: pd.Series, name: str) -> Estimate:
    """The estimate `name` of a line of `standings`: "iqm", "p_better" or "area"."""
    return Estimate(*line[_estimate_columns(name)])


def _standings_at_budget(rows: pd.DataFrame, areas: dict[str, Estimate]) -> list[dict[str, Any]]:
    methods = dict(list(rows.groupby("method", sort=False)))
    iqms = {name: statistics.interquartile_mean(_measures(seeds).to_numpy()) for name, seeds in methods.items()}
    ranked = sorted(methods, key=lambda name: iqms[name].value)
    eligible = [name for name in ranked if _disqualification(methods[name]) is None]
    best = eligible[0] if eligible else ranked[0]

    lines = []
    for name in ranked:
        seeds = methods[name]
        if name == best:
            verdict = BEST
            p_better = Estimate()
        else:
            differences = paired_differences(seeds, methods[best])
            verdict = _verdict(differences)
            p_better = statistics.probability_of_improvement(differences)
        line = {
            "problem": seeds["problem"].iloc[0],
            "agent": name,
            "budget": seeds["budget"].iloc[0],
            "seeds": seeds["seed"].nunique(),
            "against_the_best": _disqualification(seeds) or verdict,
        }
        estimates = {"iqm": iqms[name], "p_better": p_better, "area": areas.get(name, Estimate())}
        for title, estimate in estimates.items():
            line.update(zip(_estimate_columns(title), estimate, strict=True))
        lines.append(line | seeds[_AVERAGED].mean().to_dict())
    return lines


def _estimate_columns(name: str) -> list[str]:
    return [name, f"{name}_low", f"{name}_high"]


def _measures(seeds: pd.DataFrame) -> pd.Series:
    """What is ranked, by seed: the cost or, under a budget, the cost of errors alone."""
    column = "cost" if seeds["budget"].isna().all() else "error"
    return seeds.groupby("seed", sort=False)[column].mean()  # Overlapping runs can repeat a seed.


def _verdict(differences: np.ndarray) -> str:
    if len(differences) < 2:
        return TOO_FEW_SEEDS
    gap = statistics.mean(differences)
    if gap.low > 0:
        return WORSE
    if gap.high < 0:
        return BETTER_ON_THE_MEAN
    return WITHIN_NOISE


def _disqualification(seeds: pd.DataFrame) -> str | None:
    """Why a method cannot be the best, if it cannot."""
    if seeds["is_bound"].any():
        return BOUND
    budget = seeds["budget"].iloc[0]
    if pd.notna(budget) and seeds["earliness"].mean() > budget + _BUDGET_TOLERANCE:
        return OVER_BUDGET
    return None


def _areas(rows: pd.DataFrame) -> dict[str, Estimate]:
    """The area under the frontier of each method that ran several budgets, over the range that they all cover."""
    budgeted = rows.dropna(subset="budget")
    curves = [curve for curve in split_by(budgeted, "method", "seed") if curve["budget"].nunique() > 1]
    if not curves:
        return {}
    low = max(curve["budget"].min() for curve in curves)
    high = min(curve["budget"].max() for curve in curves)
    if low >= high:
        return {}
    by_method: dict[str, list[float]] = {}
    for curve in curves:
        area = statistics.frontier_area(curve["earliness"].to_numpy(), curve["error"].to_numpy(), low, high)
        by_method.setdefault(curve["method"].iloc[0], []).append(area)
    return {name: statistics.interquartile_mean(np.array(areas)) for name, areas in by_method.items()}
