"""A classifier's scores on labelled series, beside those of rules that need no skill."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from emc_agents.base import Agent
from emc_agents.estimator import report_tables
from emc_agents.estimator.report_tables import Part
from emc_agents.rules.levels import Fixed, FixedStep
from emc_agents.tuning import Budget
from emc_gym import Cost, Dataset, Decisions, Result
from emc_gym.envs import Problem
from emc_gym.envs.playing import play
from emc_gym.evaluation import score
from emc_gym.label_scores import LabelScores


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """What `emc-gym evaluate` shows. `EarlyClassifier.report` makes one; print it to read it.

    Attributes:
        result: The classifier's scores.
        always_no: Those of saying no to everything; of classes, of always naming the commonest.
        fixed_steps: By title, those of its model halted at the step that is equally early, and at the last step.
            Empty with onsets.
        agent, problem: What was scored, and on which series.
    """

    result: Result
    always_no: Result
    fixed_steps: dict[str, Result]
    agent: Agent
    problem: Problem

    @classmethod
    def of(cls, agent: Agent, label_names: tuple[str, ...], data: Dataset, decisions: Decisions) -> Self:
        """From the agent's `decisions` on `data`, whose labels are these in this order."""
        if data.label_names != label_names:  # Arrays have no names of their own.
            kept = {name: getattr(data, name) for name in ("onsets", "groups", "classes")}
            data = Dataset(data, data.Y, label_names=label_names, **kept)
        problem = Problem(data.with_horizon(agent.model_.horizon), agent.model_, agent.cost)
        result = score(decisions, problem)
        constant = _always_no(problem)
        fixed_steps = _fixed_steps(problem, result.earliness) if data.onsets is None else {}
        return cls(result, score(constant, problem, constant.proba), fixed_steps, agent, problem)

    @property
    def labels(self) -> dict[str, LabelScores]:
        return self.result.labels

    @property
    def cost(self) -> Cost:
        """The prices in use."""
        return self.problem.cost

    @property
    def lead(self) -> int | None:
        return self.problem.model.lead

    def parts(self) -> list[Part]:
        """Sentences, and tables of strings."""
        return report_tables.parts(self.result, self.always_no, self.fixed_steps, self.problem, self.agent.budget)

    def __repr__(self) -> str:
        return "\n\n".join(part if isinstance(part, str) else part.to_string(index=False) for part in self.parts())


def _always_no(problem: Problem) -> Decisions:
    data = problem.data
    lengths = data.last_steps(problem.model.step_limit)
    labels = np.zeros(data.Y.shape, np.int8)
    if problem.cost.loss == "class":
        labels[:, np.nansum(data.Y, axis=0).argmax()] = 1
    # Only a series' end can clear it of an event.
    waits = data.onsets is not None
    steps = np.broadcast_to(lengths[:, None] if waits else 1, labels.shape)
    forced = np.full(labels.shape, waits)
    return Decisions(labels, labels.astype(np.float32), steps, problem.model.horizon, forced, lengths=lengths)


def _fixed_steps(problem: Problem, earliness: float) -> dict[str, Result]:
    horizon = problem.model.horizon
    step = FixedStep.meeting(Budget(problem.cost, False, earliness), problem.data, horizon).step
    steps = {f"Fixed step {step}": step, "Whole series": horizon}
    return {
        title: score(play(Fixed.at(each, problem.model, problem.cost), problem), problem)
        for title, each in steps.items()
    }
