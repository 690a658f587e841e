"""What a benchmark runs: data sets × models × agents × budgets or costs × seeds, from TOML or from flags."""

import tomllib
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from emc_agents.base import AnyModelAgent
from emc_agents.optimal import has_optimum
from emc_experiments.benchmark.cells import Cell, build_agent
from emc_gym import Cost, Dataset, load
from emc_gym.data.public import PUBLIC
from emc_gym.data.tasks import TASKS
from emc_gym.models.named import check_model_name

Run = dict[str, Any]

DEFAULT_AGENTS = ("fixed", "threshold", "threshold-per-label", "rhc", "ppo")
# Each key's type, in TOML's words, and its default.
_KEYS: dict[str, tuple[Any, str, Any]] = {
    "datasets": (list, "an array", ["evidence"]),
    "agents": (list, "an array", None),
    "models": (list, "an array", [None]),
    "budgets": (list, "an array", []),
    "costs": (list, "an array of tables", [{}]),
    "settings": (list, "an array of tables", [{}]),
    "seeds": (int | list, "a count or an array", 1),
    "grouped": (bool, "true or false", True),
    "tag": (str, "a string", ""),
}


def read_plan(path: Path) -> list[Run]:
    """The file's `[[run]]` tables, each on top of its top-level keys. Paths are relative to the file."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    runs = document.pop("run", [{}])
    if not isinstance(runs, list) or not all(isinstance(run, dict) for run in runs):
        raise ValueError(f"{path}: write each run as [[run]], with double brackets.")
    return [document | run | {"folder": path.parent} for run in runs]


def cells(runs: Sequence[Run]) -> list[Cell]:
    """Every cell of `runs`, once each. Bad settings fail here, before any training."""
    loaded: dict[str, tuple[Any, Dataset]] = {}
    found = {cell.key: cell for run in runs for cell in _cells_of(_completed(run), loaded)}
    for cell in found.values():
        cell.members()
    return list(found.values())


def _completed(run: Run) -> Run:
    for key, value in run.items():
        if key != "folder" and key not in _KEYS:
            raise ValueError(f"Unknown key {key!r}; a run has: {', '.join(_KEYS)}.")
        if key != "folder" and (not isinstance(value, _KEYS[key][0]) or (key != "budgets" and value == [])):
            raise ValueError(f"{key} must be {_KEYS[key][1]} that is not empty; got {value!r}.")
    run = {"folder": Path()} | {key: default for key, (_, _, default) in _KEYS.items()} | run
    if not all(isinstance(table, dict) for table in run["costs"] + run["settings"]):
        raise ValueError("costs and settings must be arrays of tables, such as [{miss = 4}].")
    if not (seeds := run["seeds"] if isinstance(run["seeds"], list) else range(run["seeds"])):
        raise ValueError("seeds must be at least 1.")
    return run | {"seeds": tuple(dict.fromkeys(seeds))}


def _cells_of(run: Run, loaded: dict[str, tuple[Any, Dataset]]) -> Iterator[Cell]:
    for model in filter(None, run["models"]):
        check_model_name(model)
    for entry, prices in product(run["datasets"], run["costs"]):
        name, data = _dataset(entry, run["folder"], loaded)
        if unknown := prices.keys() - {"miss", "false_alarm", "delay"}:
            raise ValueError(f"A cost has miss, false_alarm and delay, but no {min(unknown)!r}.")
        for agent in run["agents"] or [*DEFAULT_AGENTS, *(["optimal"] if has_optimum(data) else [])]:
            sample = build_agent(agent, run["settings"][0])
            budgets = [{"budget": budget} for budget in dict.fromkeys(run["budgets"]) if sample.takes_budget] or [{}]
            variants = [settings | budget for settings, budget in product(run["settings"], budgets)]
            # Members of a stack train together, so they are one cell, whose result no interruption can change.
            parts = [(run["seeds"], variants)] if sample.fits_together else product(zip(run["seeds"]), zip(variants))
            models = [model or sample.model for model in run["models"]] if isinstance(sample, AnyModelAgent) else [None]
            for (seeds, chosen), model in product(parts, models):
                yield Cell(name, data, agent, seeds, chosen, model, Cost(**prices), run["grouped"], run["tag"])


def _dataset(entry: Any, folder: Path, loaded: dict[str, tuple[Any, Dataset]]) -> tuple[str, Dataset]:
    """From a name or a path, or a table of `source`, `name` and `load`'s options."""
    options = dict(entry) if isinstance(entry, dict) else {"source": entry}
    given = options.pop("source", None)
    sources = given if isinstance(given, list) else [given]
    if not sources or not all(isinstance(source, str) for source in sources):
        raise ValueError(f'A data set is a name, a path, or a table such as {{source = "har"}}; got {entry!r}.')
    name = str(options.pop("name", Path(sources[0]).stem))
    sources = [s if s in TASKS or s in PUBLIC else str(folder / Path(s).expanduser()) for s in sources]
    if isinstance(options.get("labels"), str):
        options["labels"] = folder / Path(options["labels"]).expanduser()
    if name not in loaded:
        loaded[name] = (sources, options), load(sources, **options)
    if loaded[name][0] != (sources, options):
        raise ValueError(f"Two different data sets are called {name!r}; give one a name of its own.")
    return name, loaded[name][1]
