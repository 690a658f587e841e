"""The results that a run keeps in its folder: a file for each cell, and all rows as JSON and as CSV."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from emc_experiments.output import write_text
from emc_experiments.rows import SCORE_TITLES, Row, read_rows, to_frame, write_rows
from emc_experiments.tables import to_csv

_CSV_COLUMNS = [
    *("dataset", "agent", "model", "tag", "budget", "lam", "seed"),
    *SCORE_TITLES,
    *("cpu_seconds", "error_cost", "regret", "model_cpu_seconds", "env_steps", "problem", "policy", "data_sha256"),
]


def save_results(rows: Sequence[Row], settings: dict[str, Any], folder: Path) -> None:
    write_rows(rows, settings, folder / "results.json")
    table = to_frame(rows)[_CSV_COLUMNS].astype({"env_steps": "Int64"})
    write_text(folder / "results.csv", to_csv(table))


def save_cell(key: str, rows: Sequence[Row], folder: Path) -> None:
    write_rows(rows, {}, _cell_file(key, folder))


def saved_cell(key: str, folder: Path) -> list[Row]:
    """No rows if the cell's file is missing or damaged, so that the cell runs again."""
    try:
        return read_rows(_cell_file(key, folder))
    except (FileNotFoundError, ValueError):
        return []


def _cell_file(key: str, folder: Path) -> Path:
    return folder / "cells" / f"{key}.json"
