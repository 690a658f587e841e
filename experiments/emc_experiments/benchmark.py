"""The main job: chosen agents on one data set."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from emc_agents import make_agent
from emc_agents.optimal import has_optimum
from emc_experiments import plots, tables
from emc_experiments.results import Row, save_results
from emc_experiments.runs import FRESH_SERIES, Job, run_jobs
from emc_experiments.understood import describe
from emc_gym import Cost, load
from emc_gym.models.named import check_model_name

DEFAULT_AGENTS = ("fixed", "threshold", "threshold-per-label", "rhc", "ppo")


def collect(jobs: Sequence[Job], workers: int, settings: dict[str, Any], out: Path) -> list[Row]:
    """Run `jobs`, saving after each, so that an interruption keeps what is finished."""
    for job in jobs:  # Bad settings, like a bad folder, fail before any training.
        job.members()
    out.mkdir(parents=True, exist_ok=True)
    rows: list[Row] = []
    for finished in run_jobs(jobs, workers):
        rows += finished
        save_results(rows, settings, out)
    return rows


def benchmark(
    *,
    dataset: Sequence[str],
    reading: dict[str, Any],
    agents: Sequence[str] | None,
    model: str,
    cost: Cost,
    budgets: Sequence[float],
    seeds: Sequence[int],
    grouped: bool,
    workers: int,
    out: Path,
) -> str:
    """Write the results and the plot to `out`, and return the report. `reading` holds `load`'s options."""
    check_model_name(model)
    data, name = load(dataset, **reading), Path(dataset[0]).stem
    agents = agents or [*DEFAULT_AGENTS, *(["optimal"] if has_optimum(data) else [])]
    variants = [{"budget": budget} for budget in budgets]
    jobs = [
        Job(
            name,
            data,
            agent,
            seeds,
            variants if variants and make_agent(agent).takes_budget else [{}],
            model,
            cost,
            grouped,
        )
        for agent in dict.fromkeys(agents)
    ]
    settings = {"dataset": name, "data_sha256": data.fingerprint, "cost": asdict(cost), "grouped": grouped}
    rows = collect(jobs, workers, settings | ({"reading": reading} if reading else {}), out)
    with plots.figure(out / "frontier.png", size=(7.5, 4.5)) as (axes,):
        plots.draw_frontier(axes, rows, name)

    scored_on = f"{FRESH_SERIES:,} fresh series" if data.task else "the test split"
    spread = f"; mean ± standard deviation over {len(seeds)} seeds" if len(seeds) > 1 else ""
    heading = f"{name}: {data}\nScored on {scored_on} with {cost}{spread}."
    understood = "" if data.ids is None else describe(data)
    return "\n\n".join(filter(None, [understood, heading, tables.scores_table(rows), "\n".join(tables.notes(rows))]))
