"""What a benchmark runs: data sets × models × agents × budgets or costs × seeds, from TOML or from flags."""

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from emc_agents.rules.optimal import has_optimum
from emc_experiments.benchmark.cells import Cell, build_agent
from emc_gym import Cost, Dataset, load
from emc_gym.cost import check_cost
from emc_gym.data.public import PUBLIC
from emc_gym.data.tasks import names_task
from emc_gym.models import make_model

Run = dict[str, Any]  # The keys of `_KEYS`, and the `folder` that its paths are relative to.

DEFAULT_AGENTS = ("fixed", "threshold", "threshold-per-label", "rhc", "ppo")


class _Key(NamedTuple):
    kind: Any
    description: str  # Of the kind, in TOML's words.
    default: Any


_KEYS = {
    "datasets": _Key(list, "an array", ["evidence"]),
    "agents": _Key(list, "an array", None),
    "models": _Key(list, "an array", [None]),
    "budgets": _Key(list, "an array", []),
    "costs": _Key(list, "an array of tables", [{}]),
    "settings": _Key(list, "an array of tables", [{}]),
    "seeds": _Key(int | list, "a count or an array", 1),
    "grouped": _Key(bool, "true or false", True),
    "tag": _Key(str, "a string", ""),
}


_JOINED_TABLES = ("labels", "static")


class _Loaded(NamedTuple):
    sources: list[str]
    options: dict[str, Any]
    data: Dataset


def read_plan(path: Path) -> list[Run]:
    """The file's `[[run]]` tables, each on top of its top-level keys. Paths are relative to the file."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    runs = document.pop("run", [{}])
    if not isinstance(runs, list) or not runs or not all(isinstance(run, dict) for run in runs):
        raise ValueError(f"{path}: write each run as [[run]], with double brackets.")
    return [document | run | {"folder": path.parent} for run in runs]


def cells(runs: Sequence[Run]) -> list[Cell]:
    """Every cell of `runs`, once each. Bad settings fail here, before any training."""
    loaded: dict[str, _Loaded] = {}
    by_key = {}
    for run in runs:
        for cell in _cells_of_run(_completed(run), loaded):
            by_key[cell.key] = cell
    for cell in by_key.values():
        cell.members()  # Builds and checks the cell's agents.
    return list(by_key.values())


def input_paths(runs: Sequence[Run]) -> Iterator[Path]:
    """The files and folders that the data sets of `runs`, which `cells` has checked, may come from."""
    for run in map(_completed, runs):
        for entry in run["datasets"]:
            options = entry if isinstance(entry, dict) else {"source": entry}
            sources = options["source"] if isinstance(options["source"], list) else [options["source"]]
            for path in (*sources, *map(options.get, _JOINED_TABLES)):
                if isinstance(path, str):
                    yield run["folder"] / Path(path).expanduser()


def _completed(run: Run) -> Run:
    """`run`, checked, with its defaults filled in and its seeds listed."""
    for name, value in run.items():
        if name != "folder":
            _check_key(name, value)
    defaults = {name: key.default for name, key in _KEYS.items()}
    run = {"folder": Path()} | defaults | run
    if not all(isinstance(table, dict) for table in run["costs"] + run["settings"]):
        raise ValueError("costs and settings must be arrays of tables, such as [{miss = 4}].")
    for model in run["models"]:
        if model:
            make_model(model)
    seeds = run["seeds"] if isinstance(run["seeds"], list) else range(run["seeds"])
    if not seeds:
        raise ValueError("seeds must be at least 1.")
    return run | {"seeds": tuple(dict.fromkeys(seeds))}


def _check_key(name: str, value: Any) -> None:
    if name not in _KEYS:
        raise ValueError(f"Unknown key {name!r}; a run has: {', '.join(_KEYS)}.")
    if not isinstance(value, _KEYS[name].kind):
        raise ValueError(f"{name} must be {_KEYS[name].description}; got {value!r}.")
    if value == [] and name != "budgets":  # No budgets means that agents minimise the cost.
        raise ValueError(f"{name} must not be empty.")


def _cells_of_run(run: Run, loaded: dict[str, _Loaded]) -> Iterator[Cell]:
    for entry, prices in product(run["datasets"], run["costs"]):
        name, data = _dataset(entry, run["folder"], loaded)
        cost = _cost(prices, data)
        for agent in run["agents"] or _default_agents(data, cost):
            yield from _cells_of_agent(run, name, data, agent, cost)


def _cells_of_agent(run: Run, dataset: str, data: Dataset, agent: str, cost: Cost) -> Iterator[Cell]:
    example = build_agent(agent, run["settings"][0])

    variants = run["settings"]
    if example.takes_budget and run["budgets"]:
        budgets = dict.fromkeys(run["budgets"])
        variants = [settings | {"budget": budget} for settings, budget in product(run["settings"], budgets)]

    models = [model if model and example.takes_model(model) else example.model for model in run["models"]]

    if example.fits_together:
        # Members of a stack train together, so they are one cell, whose result no interruption can change.
        for model in models:
            yield Cell(dataset, data, agent, run["seeds"], variants, model, cost, run["grouped"], run["tag"])
    else:
        for seed, variant, model in product(run["seeds"], variants, models):
            yield Cell(dataset, data, agent, [seed], [variant], model, cost, run["grouped"], run["tag"])


def _default_agents(data: Dataset, cost: Cost) -> Sequence[str]:
    return (*DEFAULT_AGENTS, "optimal") if has_optimum(data, cost) else DEFAULT_AGENTS


def _cost(prices: dict[str, Any], data: Dataset) -> Cost:
    """The data's usual cost, with these `prices` in place of its own."""
    names = [field.name for field in fields(Cost)]
    unknown = prices.keys() - names
    if unknown:
        raise ValueError(f"A cost has {', '.join(names)}, but no {min(unknown)!r}.")
    cost = replace(data.default_cost, **prices)
    check_cost(cost, data.n_labels)
    return cost


def _dataset(entry: Any, folder: Path, loaded: dict[str, _Loaded]) -> tuple[str, Dataset]:
    """From a name or a path, or a table of `source`, `name` and `load`'s options. Each is loaded once."""
    options = dict(entry) if isinstance(entry, dict) else {"source": entry}
    given = options.pop("source", None)
    sources = given if isinstance(given, list) else [given]
    if not sources or not all(isinstance(source, str) for source in sources):
        raise ValueError(f'A data set is a name, a path, or a table such as {{source = "har"}}; got {entry!r}.')
    name = str(options.pop("name", Path(sources[0]).stem))
    sources = [_located(source, folder) for source in sources]
    for table in _JOINED_TABLES:
        if isinstance(options.get(table), str):
            options[table] = folder / Path(options[table]).expanduser()

    if name not in loaded:
        loaded[name] = _Loaded(sources, options, load(sources, **options))
    elif loaded[name].sources != sources or loaded[name].options != options:
        raise ValueError(f"Two different data sets are called {name!r}; give one a name of its own.")
    return name, loaded[name].data


def _located(source: str, folder: Path) -> str:
    if names_task(source) or source in PUBLIC:
        return source
    return str(folder / Path(source).expanduser())
