"""A benchmark's rows, and the files that hold them."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from emc_gym.files import atomic, spreadsheet_text
from emc_gym.metrics import METRIC_TITLES, mean_of_known

FORMAT_VERSION = 1
SCORE_TITLES = {"cost": "Cost", "earliness": "Earliness", **METRIC_TITLES, "gap_closed": "Gap closed"}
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
            groups[tuple(getattr(row, name) for name in _NAMING_FIELDS)].append(row)
    return list(groups.values())


def save_results(rows: Sequence[Row], settings: dict[str, Any], folder: Path) -> None:
    records = [asdict(row) for row in rows]
    for record in records:  # JSON has no NaN.
        record["scores"] = {name: None if np.isnan(value) else value for name, value in record["scores"].items()}
    document = {"format": FORMAT_VERSION, "settings": settings, "rows": records}
    write_text(folder / "results.json", json.dumps(document, indent=1, allow_nan=False) + "\n")

    with atomic(folder / "results.csv") as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, [*_NAMING_FIELDS, "seed", *SCORE_TITLES, "cpu_seconds"], extrasaction="ignore")
        writer.writeheader()
        for record in records:
            writer.writerow(record | record["scores"] | {"dataset": spreadsheet_text(record["dataset"])})


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
