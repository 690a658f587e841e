"""What a classifier aims for, and how its agent gets there: in a fit, or later from a recording."""

import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from emc_agents import guarantee
from emc_agents.base import Agent
from emc_agents.estimator.prices import default_cost
from emc_agents.rates import RateGoal, meet
from emc_agents.recording import Playing, Recording
from emc_gym import Cost, Dataset
from emc_gym.cost import check_cost
from emc_gym.progress import Progress

RIVALS = ("budget", "max_accuracy_loss", "recall", "false_alarm_rate")


class Tuned(NamedTuple):
    agent: Agent
    certificate: guarantee.Certificate | None
    recording: Recording | None


@dataclass(frozen=True)
class Goals:
    """`EarlyClassifier`'s arguments of these names. At most one of the `RIVALS` is given."""

    cost: Cost | None
    budget: float | None
    max_accuracy_loss: float | None
    confidence: float
    recall: Any
    false_alarm_rate: Any

    def fit(self, agent: Agent, train: Dataset, val: Dataset | None, progress: Progress) -> Tuned:
        """Fit an agent. With `max_accuracy_loss`, `val` only certifies."""
        prices = default_cost(train)
        rates = self._give_to(agent, train, prices)
        if self.max_accuracy_loss is not None:
            return self._fit_certified(agent, self.max_accuracy_loss, train, val, prices, progress)
        problem = agent.learn_and_tune(train, val, progress)
        if rates is not None:
            if problem is None:
                raise ValueError(f"{agent.name} is tuned on no series, so it takes no recall or false_alarm_rate.")
            meet(rates, agent, problem)
        progress(1.0)
        return Tuned(agent, None, Recording.of(problem, prices) if problem and problem.model.replayable else None)

    def retune(self, fitted: Agent, recording: Recording | None, validation: Dataset | None) -> Tuned:
        """A copy of an agent with the same model, tuned on `validation` or else on the `recording`."""
        model = fitted.model_
        agent = copy.copy(fitted)
        agent.policy_ = copy.copy(fitted.policy_)
        if validation is not None:
            data = validation
        elif recording is not None:
            data = recording.dataset(model, fitted.cost.loss == "class")
            agent.model_ = Playing(model)
        else:
            raise ValueError(
                "This classifier has no record of its probabilities: its file is from emc-gym 0.2, or its model "
                "depends on what has halted. Give retune labelled series that it has not seen, as validation."
            )
        rates = self._give_to(agent, data, default_cost(data) if recording is None else recording.default_cost)
        agent.check_budget(data)
        certificate = None
        if self.max_accuracy_loss is None:
            problem = agent.tuning_problem(data)
            agent.relearn(problem)
            if rates is not None:
                meet(rates, agent, problem)
        else:
            unseen = recording.apart if recording is not None and validation is None else None
            agent, certificate = self._recertified(agent, self.max_accuracy_loss, data, unseen)
        agent.model_ = model
        if isinstance(agent.model, Playing):  # A guarantee that fell back on reading everything made a new agent.
            agent.model = model
        return Tuned(agent, certificate, recording)

    def _give_to(self, agent: Agent, data: Dataset, default: Cost) -> RateGoal | None:
        """Check the goals, and set the agent's cost and budget."""
        given = [name for name in RIVALS if getattr(self, name) is not None]
        if len(given) > 1:
            raise ValueError(f"{given[0]} and {given[1]} both set how early to stop; give one of them.")
        if given and given != ["budget"] and not agent.takes_budget:
            raise ValueError(f"{type(agent).__name__} minimises its cost and takes no {given[0]}.")
        if self.max_accuracy_loss is not None and data.onsets is not None:
            raise ValueError(
                "max_accuracy_loss compares with deciding after the whole series, which is too late for an alarm. "
                "With onsets, give recall or false_alarm_rate."
            )
        cost = default if self.cost is None else self.cost
        check_cost(cost, data.n_labels)
        agent.cost = (replace(cost, loss="class") if data.exclusive else cost).tabulated(data.horizon)
        agent.budget = self.budget
        if self.recall is None and self.false_alarm_rate is None:
            return None
        if agent.cost.loss != "hamming":
            raise ValueError(
                f'{given[0]} is a goal of each label alone, which loss="{agent.cost.loss}" does not allow.'
            )
        return RateGoal.of(self.recall, self.false_alarm_rate, data)

    def _fit_certified(
        self,
        agent: Agent,
        max_loss: float,
        train: Dataset,
        certifying: Dataset | None,
        prices: Cost,
        progress: Progress,
    ) -> Tuned:
        needed = guarantee.units_needed(max_loss, self.confidence)
        if certifying is None:
            train, certifying = guarantee.set_aside(train, needed, agent.seed)
        else:
            guarantee.check_certifying(train, certifying, needed)
        problem = agent.learn_and_tune(train, None, progress)
        guarded = problem if self.cost is None else None
        certified, certificate = guarantee.certify(agent, certifying, max_loss, self.confidence, guarded)
        progress(1.0)
        if problem is None or not problem.model.replayable:
            return Tuned(certified, certificate, None)
        apart = Recording.of(agent.tuning_problem(certifying), prices, apart=True)
        return Tuned(certified, certificate, Recording.of(problem, prices).joined(apart))

    def _recertified(
        self, agent: Agent, max_loss: float, data: Dataset, unseen: np.ndarray | None
    ) -> tuple[Agent, guarantee.Certificate]:
        """`unseen [N]` marks the series that had no part in the model; None is for all."""
        needed = guarantee.units_needed(max_loss, self.confidence)
        exact = unseen is None
        if unseen is not None and not unseen.all() and _n_units(data, unseen) >= needed:
            learning = data.subset(~unseen)
            certifying = data.subset(unseen)
            exact = True
        else:
            learning, certifying = guarantee.set_aside(data, needed, agent.seed)
        problem = agent.tuning_problem(learning)
        agent.relearn(problem)
        guarded = problem if self.cost is None else None
        agent, certificate = guarantee.certify(agent, certifying, max_loss, self.confidence, guarded)
        return agent, replace(certificate, exact=exact)


def _n_units(data: Dataset, among: np.ndarray) -> int:
    """The labelled series or groups in a mask."""
    unit = guarantee.labelled_units(data)[among]
    return len(np.unique(unit[unit >= 0]))
