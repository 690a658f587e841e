"""The report of leaderboard.toml: one line for each agent, and one column for each problem."""

from pathlib import Path

import pandas as pd

from emc_experiments.report.standings import BEST, OVER_BUDGET, WITHIN_NOISE, standings
from emc_experiments.rows import split_by
from emc_experiments.tables import MISSING, to_markdown

_MARKS = {BEST: "**{}**", WITHIN_NOISE: "{} ≈", OVER_BUDGET: "{} (late)"}


def report(rows: pd.DataFrame, out: Path) -> str:
    policy_of = dict(zip(rows["method"], rows["policy"], strict=True))
    lines: dict[str, dict[str, str]] = {}
    for problem in split_by(rows, "problem"):
        for standing in standings(problem).itertuples():
            policy = policy_of[standing.agent]
            measure = _MARKS.get(standing.against_the_best, "{}").format(f"{standing.iqm:.4f}")
            line = lines.setdefault(policy, {"Agent": policy})
            line[standing.problem] = f"{measure}, {standing.cpu_seconds:.0f} s"
    return to_markdown(pd.DataFrame(lines.values()).fillna(MISSING), escape=False)
