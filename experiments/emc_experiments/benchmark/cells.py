"""A cell of a benchmark: fit an agent, and score it on the test split."""

import copy
import hashlib
import inspect
import json
import platform
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from emc_agents import Agent, Fixed, Optimal, make_agent
from emc_agents.rules.optimal import best_fixed_step, has_optimum
from emc_experiments.rows import Row
from emc_gym import Cost, Dataset, Decisions, Model
from emc_gym.data import Split
from emc_gym.envs import Problem
from emc_gym.envs.playing import play
from emc_gym.evaluation import mean_cost, score
from emc_gym.models.registry import NamedFit
from emc_gym.threads import one_thread

FRESH_SERIES = 20_000
_HALTING_BINS = 20
_LIBRARIES = ("emc-gym", "gymnasium", "numpy", "scikit-learn", "scipy", "stable-baselines3", "torch")


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def build_agent(name: str, settings: dict[str, Any]) -> Agent:
    try:
        return make_agent(name, **settings)
    except TypeError as error:
        raise ValueError(f"Cannot make the agent {name!r}: {error}.") from None


class SharedModel(NamedFit):
    """A named model that cells need. It is trained once, wherever they run."""

    def fit(self) -> tuple[Model, float]:
        """The model, and its CPU seconds."""
        with one_thread(), threadpool_limits(1):
            start = time.process_time()
            return self.run(), time.process_time() - start


@dataclass(frozen=True)
class Cell:
    """One agent on one data set: one seed and variant, or several that train as a stack.

    Attributes:
        variants: The agent's settings, such as `{"budget": 0.2}`.
        model: For agents that take one.
        tag: Tells apart cells that differ in a way that the other fields do not name.
    """

    dataset: str
    data: Dataset
    agent: str
    seeds: Sequence[int]
    variants: Sequence[dict[str, Any]] = field(default_factory=lambda: [{}])
    model: str | dict[str, Any] | None = None
    cost: Cost = field(default_factory=Cost)
    grouped: bool = True
    tag: str = ""

    def __str__(self) -> str:
        variants = (f"{name}={value}" for variant in self.variants[:1] for name, value in variant.items())
        seeds = f"seed {', '.join(map(str, self.seeds))}"
        return " ".join(filter(None, [self.dataset, self.agent, self.model_name, self.tag, *variants, seeds]))

    @property
    def model_name(self) -> str | None:
        """With its settings, if it has any."""
        if not isinstance(self.model, dict):
            return self.model
        settings = ", ".join(f"{name}={value}" for name, value in self.model.items() if name != "name")
        return f"{self.model['name']} ({settings})" if settings else self.model["name"]

    @property
    def own_modules(self) -> list[str]:
        """The user's modules from which the agent and the model are imported."""
        model = self.model["name"] if isinstance(self.model, dict) else self.model
        return [path.partition(":")[0] for path in (self.agent, model or "") if ":" in path]

    @cached_property
    def key(self) -> str:
        """A hash of all that decides the result, the source of a user's own agent and model included."""
        groups = None if self.data.groups is None else self.data.groups.tolist()
        sources = filter(None, map(source_file, self.own_modules))
        facts = {name: getattr(self, name) for name in ("dataset", "agent", "seeds", "variants", "model", "tag")}
        facts |= {
            "cost": asdict(self.cost),
            "grouped": self.grouped,
            "versions": versions(),
            "data": (self.data.fingerprint, groups, self.data.label_names),
            "code": [source.read_bytes() for source in sources],
        }
        return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:24]

    def members(self) -> list[tuple[Agent, Split]]:
        """The unfitted agents, checked. A seed fixes both the split and the agent."""
        splits = {seed: self.data.split(seed, grouped=self.grouped) for seed in self.seeds}
        members = []
        for variant in self.variants:
            for seed, split in splits.items():
                agent = build_agent(self.agent, {"cost": self.cost, "seed": seed} | variant)
                if self.model:
                    agent.model = self.model
                agent.check(split.train, split.val)
                members.append((agent, split))
        return members

    def shared_model(self) -> SharedModel | None:
        agent, split = self.members()[0]
        if agent.fits_together or not isinstance(agent.model, str | dict):
            return None
        return SharedModel(agent.model, agent.model_series(split.train), split.val, agent.seed)

    def run(self, model: Model | None = None, model_seconds: float = 0.0) -> list[Row]:
        """`model` is the `shared_model`, if that is already trained."""
        agents, splits = zip(*self.members(), strict=True)
        if model is not None:
            agents[0].model = copy.deepcopy(model)  # A user's agent may change it, and other cells share it.
        with one_thread(), threadpool_limits(1):
            start = time.process_time()
            type(agents[0]).fit_together(agents, [s.train for s in splits], [s.val for s in splits])
            seconds = (time.process_time() - start) / len(agents)
            variants = [variant for variant in self.variants for _ in self.seeds]
            return [
                self._row(agent, variant, split.test, seconds, model_seconds)
                for agent, variant, split in zip(agents, variants, splits, strict=True)
            ]

    def _row(self, agent: Agent, variant: dict[str, Any], test: Dataset, seconds: float, model_seconds: float) -> Row:
        if test.task is not None:
            test = test.task.fresh(FRESH_SERIES, agent.seed)
        problem = Problem(test, agent.model_, agent.cost)
        result = score(play(agent, problem), problem)
        error = mean_cost(result.decisions, problem.with_cost(replace(agent.cost, delay=0.0)))
        scores = {"cost": result.cost, "earliness": result.earliness} | result.metrics | {"error_cost": error}
        if has_optimum(test, agent.cost) and agent.budget is None:
            scores |= against_the_optimum(result.cost, test, agent.cost)
        curve = [list(checkpoint) for checkpoint in getattr(agent, "history_", [])]
        return Row(
            dataset=self.dataset,
            agent=self.agent,
            model=self.model_name or ("bayes" if isinstance(agent, Optimal) else "own"),
            tag=self.tag,
            budget=agent.budget,
            lam=getattr(agent, "lam", None),
            seed=agent.seed,
            scores=scores,
            cpu_seconds=seconds,
            notes=list(result.notes),
            curve=curve,
            settings={name: value for name, value in variant.items() if name not in ("budget", "lam")},
            prices=asdict(self.cost),
            grouped=self.grouped or self.data.groups is None,
            is_bound=agent.is_bound,
            model_cpu_seconds=model_seconds,
            env_steps=int(result.decisions.steps.max(1).sum() + (curve[-1][0] if curve else 0)),
            halting=dict(zip(test.label_names, _halting_shares(result.decisions).tolist(), strict=True)),
            data_sha256=self.data.fingerprint,
            versions=versions(),
        )


def source_file(module: str) -> Path | None:
    source = inspect.getsourcefile(resolve_name(module))
    return Path(source) if source else None


def _halting_shares(decisions: Decisions) -> np.ndarray:
    """The share of series that halt in each of at most 20 equal parts of the horizon, `[L, parts]`."""
    parts = min(_HALTING_BINS, decisions.horizon)
    part = (decisions.steps * parts - 1) // decisions.horizon
    return (np.array([np.bincount(column, minlength=parts) for column in part.T]) / len(part)).round(4)


def against_the_optimum(reached: float, series: Dataset, cost: Cost) -> dict[str, float]:
    """With the optimal policy and the best fixed step on the exact posterior, and on these same series."""
    assert series.task is not None
    optimal = Optimal(cost=cost).fit(series)
    fixed = Fixed.at(best_fixed_step(series.task, cost)[0], optimal.model_, cost)
    problem = Problem(series, optimal.model_, cost)
    fixed_cost, optimal_cost = (mean_cost(play(agent, problem), problem) for agent in (fixed, optimal))
    gap = (fixed_cost - reached) / (fixed_cost - optimal_cost) if fixed_cost > optimal_cost else np.nan
    return {"gap_closed": gap, "regret": reached - optimal_cost}
