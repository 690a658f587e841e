"""Every RL algorithm on the evidence task, and co-trained PPO beside RHC on real data."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from emc_agents.sb3 import ALGORITHMS
from emc_experiments import plots
from emc_experiments.benchmark import collect
from emc_experiments.results import Row, summarise
from emc_experiments.runs import Job
from emc_experiments.tables import markdown_table
from emc_gym import load

_RULES = ("threshold", "threshold-per-label")
_REAL, _BUDGET = ("har", "extrasensory"), 0.2


def run(seeds: Sequence[int], workers: int, out: Path) -> str:
    rows = collect(jobs(seeds), workers, {"suite": "algorithms"}, out)
    plot_curves(rows, out / "learning-curves.png")
    return report(rows)


def jobs(seeds: Sequence[int]) -> list[Job]:
    evidence = load("evidence")
    plans = [(evidence, "", "bayes", (*_RULES, *ALGORITHMS)), (evidence, "", "lstm", (*_RULES, "rhc", "ppo"))]
    plans.append((evidence, "", "lstm-untrained", ("ppo",)))
    for tag, shape in (("L=50", {"n_labels": 50}), ("T=200", {"length": 200})):
        plans.append((load("evidence", **shape), tag, "bayes", (*_RULES, "ppo", "dqn")))
    # One seed to a job, so that the CPU time is that of a single run.
    found = [
        Job("evidence", data, agent, [seed], model=model, tag=tag)
        for data, tag, model, agents in plans
        for agent in agents
        for seed in seeds
    ]
    return found + [
        Job(name, load(name), agent, seeds, [{"budget": _BUDGET}], grouped=False)
        for name in _REAL
        for agent in ("ppo", "rhc", "threshold")
    ]


def report(rows: Sequence[Row]) -> str:
    evidence = []
    for summary in summarise(rows, dataset="evidence"):
        first, seconds = summary[0], np.mean([row.cpu_seconds for row in summary])
        steps = f"{first.curve[-1][0]:,.0f}" if first.curve else "–"
        evidence.append(
            [
                first.tag or "standard",
                first.model,
                first.agent,
                summary.text("gap_closed"),
                f"{seconds:.0f}",
                steps,
            ]
        )
    real = [
        [name, summary[0].agent, f"{_BUDGET:g}", summary.text("earliness"), summary.text("hamming_loss")]
        for name in _REAL
        for summary in summarise(rows, dataset=name)
    ]
    return "\n\n".join(
        [
            markdown_table(["Evidence task", "Model", "Agent", "Gap closed", "CPU s", "Steps"], evidence),
            markdown_table(["Data", "Agent", "Budget", "Earliness", "Hamming loss"], real),
        ]
    )


def plot_curves(rows: Sequence[Row], path: Path) -> None:
    standard = [s for s in summarise(rows, dataset="evidence", model="bayes", tag="") if s[0].curve]
    with plots.figure(path, size=(8, 4.5)) as (axes,):
        for summary in standard:
            steps, cost, _ = np.mean([row.curve for row in summary], axis=0).T
            axes.plot(steps / 1e3, cost, label=summary[0].agent)
        axes.set(title="Evidence task, exact posterior", xlabel="Thousands of steps", ylabel="Validation cost")
        axes.set_ylim(top=0.3)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
