"""Fits agents and scores them on the test split."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from rich import progress as bars
from rich.console import Console
from threadpoolctl import threadpool_limits

from emc_agents import Agent, Fixed, Optimal, make_agent
from emc_agents.base import AnyModelAgent
from emc_agents.optimal import best_fixed_step, has_optimum
from emc_experiments.results import Row
from emc_gym import Cost, Dataset
from emc_gym.data import Split
from emc_gym.envs import Problem
from emc_gym.evaluation import mean_cost, play, score
from emc_gym.models.training import Progress, no_progress

FRESH_SERIES = 20_000


@dataclass(frozen=True)
class Job:
    """One agent on one data set, for every seed and variant. Those of one job can train as a stack.

    Attributes:
        variants: The agent's settings that differ, such as `{"budget": 0.2}`.
        model: For agents that take one.
        tag: Tells apart jobs that differ in a way that the other fields do not name.
    """

    dataset: str
    data: Dataset
    agent: str
    seeds: Sequence[int]
    variants: Sequence[dict[str, Any]] = field(default_factory=lambda: [{}])
    model: str = "lstm"
    cost: Cost = field(default_factory=Cost)
    grouped: bool = True
    tag: str = ""

    def members(self) -> list[tuple[Agent, Split]]:
        """The unfitted agents, checked. A seed fixes both the split and the agent."""
        splits = {seed: self.data.split(seed, grouped=self.grouped) for seed in self.seeds}
        members = []
        for variant in self.variants:
            for seed, split in splits.items():
                agent = make_agent(self.agent, **{"cost": self.cost, "seed": seed} | variant)
                if isinstance(agent, AnyModelAgent):
                    agent.model = self.model
                agent.check(split.train, split.val)
                members.append((agent, split))
        return members


def run_job(job: Job, progress: Progress = no_progress) -> list[Row]:
    agents, splits = zip(*job.members(), strict=True)
    with threadpool_limits(1):
        start = time.process_time()
        type(agents[0]).fit_together(agents, [s.train for s in splits], [s.val for s in splits], progress)
        seconds = (time.process_time() - start) / len(agents)
        return [_row(job, agent, split.test, seconds) for agent, split in zip(agents, splits, strict=True)]


def run_jobs(jobs: Sequence[Job], workers: int = 1) -> Iterator[list[Row]]:
    """Each job's rows, in order, with progress bars on standard error."""
    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TaskProgressColumn()
    with bars.Progress(*columns, bars.TimeElapsedColumn(), console=Console(stderr=True)) as display:
        if workers == 1:
            tasks = [display.add_task(f"{job.dataset} {job.agent} {job.tag}", total=1, start=False) for job in jobs]
            for job, task in zip(jobs, tasks, strict=True):
                display.start_task(task)
                yield run_job(job, lambda share, task=task: display.update(task, completed=share))  # type: ignore[misc]
        else:
            results = Parallel(workers, return_as="generator", batch_size=1)(map(delayed(run_job), jobs))
            yield from display.track(results, len(jobs), description=f"{len(jobs)} jobs")


def _row(job: Job, agent: Agent, test: Dataset, seconds: float) -> Row:
    if test.task is not None:  # The seed sequence's child never repeats the series that were trained on.
        test = test.task.sample(FRESH_SERIES, np.random.SeedSequence(agent.seed).spawn(1)[0])
    problem = Problem(test, agent.model_, agent.cost)
    result = score(play(agent, problem), problem)
    comparable = has_optimum(test) and agent.budget is None
    return Row(
        dataset=job.dataset,
        agent=job.agent,
        model=job.model if isinstance(agent, AnyModelAgent) else "bayes" if isinstance(agent, Optimal) else "own",
        tag=job.tag,
        budget=agent.budget,
        lam=getattr(agent, "lam", None),
        seed=agent.seed,
        scores={"cost": result.cost, "earliness": result.earliness}
        | result.metrics
        | ({"gap_closed": gap_closed(result.cost, test, agent.cost)} if comparable else {}),
        cpu_seconds=seconds,
        notes=list(result.notes),
        curve=[list(checkpoint) for checkpoint in getattr(agent, "history_", [])],
    )


def gap_closed(reached: float, series: Dataset, cost: Cost) -> float:
    """`(fixed − reached) / (fixed − optimal)`, with both references on the exact posterior and these series."""
    assert series.task is not None
    optimal, fixed = Optimal(cost=cost).fit(series, series), Fixed(cost=cost)
    fixed.model_, fixed.level_ = optimal.model_, np.array([best_fixed_step(series.task, cost)[0]])
    problem = Problem(series, optimal.model_, cost)
    fixed_cost, optimal_cost = (mean_cost(play(agent, problem), problem) for agent in (fixed, optimal))
    return (fixed_cost - reached) / (fixed_cost - optimal_cost) if fixed_cost > optimal_cost else np.nan
