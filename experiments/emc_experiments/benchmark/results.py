"""A benchmark's rows, and the files that hold them."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from emc_gym.files import atomic, spreadsheet_text
from emc_gym.metrics import METRIC_TITLES, mean_of_known

FORMAT_VERSION = 1
SCORE_TITLES = {"cost": "Cost", "earliness": "Earliness", **METRIC_TITLES, "gap_closed": "Gap closed"}
MORE_SCORE_TITLES = {"error_cost": "Error cost", "regret": "Regret"}
_DEFAULT_PRICES = {"miss": 1, "false_alarm": 1, "delay": 0.3}
_NAMING_FIELDS = ("dataset", "agent", "model", "tag", "budget", "lam")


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
    def error(self) -> float:
        """The cost without its delay."""
        return self.scores.get("error_cost", self.scores["hamming_loss"])

    @property
    def problem(self) -> str:
        """Names what must be equal before two rows can be compared."""
        prices = {name: price for name, price in self.prices.items() if price != _DEFAULT_PRICES[name]}
        return ", ".join([self.dataset, *_listed(prices), *([] if self.grouped else ["ungrouped"])])

    @property
    def policy(self) -> str:
        """Names the agent and all its settings but the model and the budget."""
        details = [*_listed(self.settings | ({"lam": self.lam} if self.lam else {})), self.tag, "bound" * self.is_bound]
        return f"{self.agent} ({', '.join(filter(None, details))})" if any(details) else self.agent

    @property
    def contestant(self) -> str:
        return self.policy if self.model == "own" else f"{self.policy} + {self.model}"


def _listed(settings: dict[str, Any]) -> list[str]:
    return [
        f"{name}={f'{v:g}' if isinstance(v, float) else json.dumps(v, default=str)}" for name, v in settings.items()
    ]


class Summary(list[Row]):
    """The rows that differ only in their seed."""

    def mean(self, score: str) -> float:
        return mean_of_known(np.array([row.scores.get(score, np.nan) for row in self]))

    def spread(self, score: str) -> float:
        """The standard deviation over seeds; 0 for one seed."""
        values = [row.scores[score] for row in self if not np.isnan(row.scores.get(score, np.nan))]
        return float(np.std(values, ddof=1)) if len(values) > 1 else 0.0

    def text(self, score: str, digits: int = 3) -> str:
        if np.isnan(self.mean(score)):
            return "–"
        form = ".1%" if score == "gap_closed" else f".{digits}f"
        return f"{self.mean(score):{form}}" + (f" ± {self.spread(score):{form}}" if len(self) > 1 else "")


def summarise(rows: Iterable[Row], **wanted: Any) -> list[Summary]:
    """Group over seeds the rows whose fields have the `wanted` values."""
    groups: dict[tuple[Any, ...], Summary] = defaultdict(Summary)
    for row in rows:
        if all(getattr(row, name) == value for name, value in wanted.items()):
            groups[row.problem, row.contestant, row.budget].append(row)
    return list(groups.values())


def write_rows(rows: Sequence[Row], settings: dict[str, Any], path: Path) -> None:
    document = {"format": FORMAT_VERSION, "settings": settings, "rows": list(map(_record, rows))}
    write_text(path, json.dumps(document, allow_nan=False, default=str) + "\n")


def read_rows(path: Path) -> list[Row]:
    try:
        document = json.loads(path.read_bytes())
        if document["format"] <= FORMAT_VERSION:
            # Release 0.1 kept the cost among the settings of the whole run.
            shared = {"prices": document["settings"].get("cost", {})}
            scores = (
                {name: np.nan if v is None else v for name, v in row["scores"].items()} for row in document["rows"]
            )
            return [Row(**shared | row | {"scores": each}) for row, each in zip(document["rows"], scores, strict=True)]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} holds no results of emc-gym, or is damaged ({error}).") from None
    raise ValueError(f"{path} has format {document['format']}, but this emc-gym reads {FORMAT_VERSION}. Upgrade it.")


def save_results(rows: Sequence[Row], settings: dict[str, Any], folder: Path) -> None:
    write_rows(rows, settings, folder / "results.json")
    header = [*_NAMING_FIELDS, "seed", *SCORE_TITLES, "cpu_seconds", *MORE_SCORE_TITLES]
    header += ["model_cpu_seconds", "env_steps", "problem", "policy", "data_sha256"]
    records = (_record(row) | _record(row)["scores"] | {"problem": row.problem, "policy": row.policy} for row in rows)
    write_csv(folder / "results.csv", [header, *([record.get(name) for name in header] for record in records)])


def _record(row: Row) -> dict[str, Any]:
    return vars(row) | {
        "scores": {name: None if np.isnan(v) else v for name, v in row.scores.items()}
    }  # JSON has no NaN.


def write_csv(path: Path, lines: Iterable[Sequence[Any]]) -> None:
    with atomic(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([spreadsheet_text(v) if isinstance(v, str) else v for v in line] for line in lines)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
