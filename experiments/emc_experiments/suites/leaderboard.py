"""The report of leaderboard.toml: one line for each agent."""

from collections.abc import Sequence
from pathlib import Path

from emc_experiments.benchmark.results import Row
from emc_experiments.report.standings import standings
from emc_experiments.tables import by_problem, markdown_table

_MARKS = {"best": "**{}**", "within noise": "{} ≈", "over budget": "{} (late)"}


def report(rows: Sequence[Row], out: Path) -> str:
    problems = by_problem(rows)
    lines: dict[str, dict[str, str]] = {}
    for problem, group in problems.items():
        for each in standings(group):
            cell = _MARKS.get(each.verdict, "{}").format(f"{each.measure.value:.4f}")
            lines.setdefault(each.summary[0].policy, {})[problem] = f"{cell}, {each.mean('cpu_seconds'):.0f} s"
    body = [[policy, *(cells.get(problem, "–") for problem in problems)] for policy, cells in lines.items()]
    return markdown_table(["Agent", *problems], body)
