"""A benchmark's rows: one for each agent, budget and seed. They are stored as JSON and analysed as a DataFrame."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from emc_experiments.output import write_text
from emc_gym.metrics import METRIC_TITLES

FORMAT_VERSION = 1
SCORE_TITLES = {"cost": "Cost", "earliness": "Earliness", **METRIC_TITLES, "gap_closed": "Gap closed"}
ALL_SCORES = (*SCORE_TITLES, "error_cost", "regret")
_DEFAULT_PRICES = {"miss": 1, "false_alarm": 1, "delay": 0.3, "shared_delay": 0, "loss": "hamming"}


@dataclass(frozen=True)
class Row:
    """One agent's scores for one seed. docs/benchmark.md describes the fields."""

    dataset: str
    agent: str
    model: str
    tag: str
    budget: float | None
    lam: float | None
    seed: int
    scores: dict[str, float]
    cpu_seconds: float
    notes: list[str]
    curve: list[list[float]]
    # Files of release 0.1 lack the rest.
    settings: dict[str, Any] = field(default_factory=dict)
    prices: dict[str, Any] = field(default_factory=dict)
    grouped: bool = True
    is_bound: bool = False
    model_cpu_seconds: float = 0.0
    env_steps: int | None = None
    halting: dict[str, list[float]] = field(default_factory=dict)
    data_sha256: str = ""
    versions: dict[str, str] = field(default_factory=dict)

    @property
    def problem(self) -> str:
        """Names what must be equal before two rows can be compared."""
        parts = [self.dataset]
        parts += [_setting(name, price) for name, price in self.prices.items() if price != _DEFAULT_PRICES[name]]
        if not self.grouped:
            parts.append("ungrouped")
        return ", ".join(parts)

    @property
    def policy(self) -> str:
        """Names the agent and all its settings but the model and the budget."""
        details = [_setting(name, value) for name, value in self.settings.items()]
        if self.lam:
            details.append(_setting("lam", self.lam))
        if self.tag:
            details.append(self.tag)
        if self.is_bound:
            details.append("bound")
        return f"{self.agent} ({', '.join(details)})" if details else self.agent

    @property
    def method(self) -> str:
        """Names the policy with its model."""
        return self.policy if self.model == "own" else f"{self.policy} + {self.model}"


def to_frame(rows: Iterable[Row]) -> pd.DataFrame:
    """A column for each field, each score, `problem`, `policy` and `method`. What a row lacks is NaN.

    The column `error` is the cost without its delay.
    """
    no_scores = dict.fromkeys(ALL_SCORES, math.nan)
    records = []
    for row in rows:
        names = {"problem": row.problem, "policy": row.policy, "method": row.method}
        records.append(vars(row) | no_scores | row.scores | names)
    frame = pd.DataFrame(records).drop(columns="scores")
    frame = frame.astype(dict.fromkeys(["budget", "lam", "env_steps", *ALL_SCORES], float))
    frame["error"] = frame["error_cost"].fillna(frame["hamming_loss"])  # Release 0.1 stored no error_cost.
    return frame


def split_by(rows: pd.DataFrame, *columns: str) -> list[pd.DataFrame]:
    """The groups of rows that agree in `columns`, in order of appearance. Rows without a budget are a group too."""
    numbers = rows.groupby(list(columns), sort=False, dropna=False).ngroup()
    return [rows[numbers == number] for number in numbers.unique()]


def over_seeds(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """The groups of rows that differ only in their seed."""
    return split_by(rows, "problem", "method", "budget")


def write_rows(rows: Sequence[Row], settings: dict[str, Any], path: Path) -> None:
    records = []
    for row in rows:
        scores = {name: None if math.isnan(value) else value for name, value in row.scores.items()}  # JSON has no NaN.
        records.append(vars(row) | {"scores": scores})
    document = {"format": FORMAT_VERSION, "settings": settings, "rows": records}
    write_text(path, json.dumps(document, allow_nan=False, default=str) + "\n")


def read_rows(path: Path) -> list[Row]:
    try:
        document = json.loads(path.read_bytes())
        if document["format"] <= FORMAT_VERSION:
            return [_stored_row(record, document["settings"]) for record in document["rows"]]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} holds no results of emc-gym, or is damaged ({error}).") from None
    raise ValueError(f"{path} has format {document['format']}, but this emc-gym reads {FORMAT_VERSION}. Upgrade it.")


def _stored_row(record: dict[str, Any], settings: dict[str, Any]) -> Row:
    scores = {name: math.nan if value is None else float(value) for name, value in record["scores"].items()}
    prices = record.get("prices", settings.get("cost", {}))  # Release 0.1 kept them among the whole run's settings.
    fields: dict[str, Any] = record | {"scores": scores, "prices": prices}
    return Row(**fields)


def _setting(name: str, value: Any) -> str:
    text = f"{value:g}" if isinstance(value, float) else json.dumps(value, default=str)
    return f"{name}={text}"
