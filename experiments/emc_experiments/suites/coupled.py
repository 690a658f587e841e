"""The report of coupled.toml, and its one ablation."""

import copy
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from emc_agents import Threshold
from emc_experiments.report.sections import score_text
from emc_experiments.rows import over_seeds
from emc_experiments.tables import MISSING, to_markdown
from emc_gym import Dataset, Model
from emc_gym.models.base import LearntModel


@dataclass(kw_only=True, eq=False)
class ThresholdOnMarginals(Threshold):
    """Its model never learns how the labels depend on one another."""

    def fit_model(self, train: Dataset, val: Dataset | None) -> Model:
        model = copy.copy(super().fit_model(train, val))
        assert isinstance(model, LearntModel)
        model.held_out = None
        model.learnt_dependence = None
        return model


def report(rows: pd.DataFrame, out: Path) -> str:
    has_optimum = rows["gap_closed"].notna()
    return f"{_table(rows[has_optimum], 'dataset', 'gap_closed')}\n\n{_table(rows[~has_optimum], 'problem', 'cost')}"


def _table(rows: pd.DataFrame, column: str, score: str) -> str:
    """A line for each agent and model, with its score and CPU time on each problem."""
    lines: dict[str, dict[str, str]] = {}
    for seeds in over_seeds(rows):
        first = seeds.iloc[0]
        line = lines.setdefault(first["method"], {"Agent": first["policy"].split(":")[-1], "Model": first["model"]})
        line[first[column]] = f"{score_text(seeds, score)}, {seeds['cpu_seconds'].mean():.0f} s"
    return to_markdown(pd.DataFrame(lines.values()).fillna(MISSING))
