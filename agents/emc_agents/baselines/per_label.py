"""The paper's three methods with one binary LSTM for each label: LSTM-BD, E-LSTM and EARLIEST."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from emc_agents.baselines.supervision import StepLearner, fixed_step
from emc_agents.hazard import HazardAgent, Memory
from emc_agents.rhc.agent import RHC, train_chains
from emc_agents.rules import FixedRule, LevelRule, ThresholdRule
from emc_agents.stacking import StackedAgent, fit_in_stacks
from emc_gym import Dataset, Model
from emc_gym.models import LSTM
from emc_gym.models.progress import Progress
from emc_gym.models.training import Training
from emc_gym.storage import storable


@storable("one-per-label")
class OnePerLabel(Model):
    """Binary decomposition: independent one-label models side by side."""

    replayable = True
    state_bound = 1.0

    def __init__(self, models: Sequence[Model]) -> None:
        self.models = list(models)
        self.n_features, self.n_labels, self.horizon = models[0].n_features, len(models), models[0].horizon
        self.state_size = sum(model.state_size for model in models)

    def initial_state(self, n_series: int) -> np.ndarray:
        return np.stack([model.initial_state(n_series) for model in self.models], axis=1)

    def step(self, x: np.ndarray, halted: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        outputs = [model.step(x, halted[:, [i]], state[:, i]) for i, model in enumerate(self.models)]
        features, proba, states = zip(*outputs, strict=True)
        return np.hstack(features), np.hstack(proba), np.stack(states, axis=1)


class _Need(NamedTuple):
    """All that decides an agent's LSTMs."""

    training: Training
    step: int | None
    hidden_size: int
    seed: int
    train: Dataset
    val: Dataset


def _by_label(datasets: Sequence[Dataset]) -> list[Dataset]:
    return [data.subset(labels=label) for data in datasets for label in range(data.n_labels)]


@dataclass(kw_only=True, eq=False)
class _RuleOnBinaryLSTMs(LevelRule, StackedAgent):
    def _supervised_step(self, val: Dataset, horizon: int) -> int | None:
        """The one step at which the LSTMs must be right, or None for all of them."""
        return None

    @classmethod
    def _fit_all(
        cls, agents: Sequence[Self], trains: Sequence[Dataset], vals: Sequence[Dataset], progress: Progress
    ) -> None:
        # Agents that differ only in the rule on top, such as its budget, share their LSTMs.
        needs = [
            _Need(a.training, a._supervised_step(val, train.horizon), a.hidden_size, a.seed, train, val)
            for a, train, val in zip(agents, trains, vals, strict=True)
        ]
        distinct = list(dict.fromkeys(needs))
        members = [need for need in distinct for _ in range(need.train.n_labels)]
        label_trains, label_vals = _by_label([n.train for n in distinct]), _by_label([n.val for n in distinct])
        models = [LSTM(data, n.hidden_size, False, n.seed) for data, n in zip(label_trains, members, strict=True)]

        def make_learner(stack: list[int]) -> StepLearner:
            return StepLearner([models[i] for i in stack], [members[i].seed for i in stack], members[stack[0]].step)

        alike = [(need.training, need.step) for need in members]
        fit_in_stacks(make_learner, alike, models, label_trains, label_vals, progress)
        for agent, need, val in zip(agents, needs, vals, strict=True):
            first = members.index(need)
            agent.model_ = OnePerLabel(models[first : first + val.n_labels])
            agent._tune(val)


@dataclass(kw_only=True, eq=False)
class LSTMBD(FixedRule, _RuleOnBinaryLSTMs):
    """LSTM-BD: one LSTM for each label, all halted at one step. With a budget they train for that step."""

    def _supervised_step(self, val: Dataset, horizon: int) -> int | None:
        return fixed_step(self.budget, val, horizon)


@dataclass(kw_only=True, eq=False)
class ELSTM(ThresholdRule, _RuleOnBinaryLSTMs):
    """E-LSTM (Dennis et al., 2018): one LSTM for each label, halted once either class is likely enough."""


@dataclass(kw_only=True, eq=False)
class Earliest(HazardAgent, StackedAgent):
    """EARLIEST (Hartvigsen et al., 2019): an LSTM and a halting policy for each label.

    That is RHC with one label and no mask, so it trains with RHC's code and settings.
    """

    chains_: list[RHC] = field(init=False, repr=False)

    def halting_logits(self, observations: np.ndarray, memory: Memory = ()) -> tuple[np.ndarray, Memory]:
        layout, n_labels = self.layout, len(self.chains_)
        parts = [np.hsplit(observations[:, part], n_labels) for part in (layout.state, layout.proba, layout.halted)]
        logits = [
            chain.halting_logits(np.hstack((*own, observations[:, layout.time])))[0]
            for chain, *own in zip(self.chains_, *parts, strict=True)
        ]
        return np.hstack(logits), ()

    @classmethod
    def _fit_all(
        cls, agents: Sequence[Self], trains: Sequence[Dataset], vals: Sequence[Dataset], progress: Progress
    ) -> None:
        for agent, train in zip(agents, trains, strict=True):
            agent.chains_ = [
                RHC(
                    cost=replace(agent.cost, miss=miss, false_alarm=false_alarm),
                    budget=agent.budget,
                    seed=agent.seed,
                    hidden_size=agent.hidden_size,
                    training=agent.training,
                    reads_mask=False,
                )
                for miss, false_alarm in zip(*agent.cost.error_prices(train.n_labels), strict=True)
            ]
        train_chains([c for agent in agents for c in agent.chains_], _by_label(trains), _by_label(vals), progress)
        for agent, val in zip(agents, vals, strict=True):
            agent.model_ = OnePerLabel([chain.model_ for chain in agent.chains_])
            agent._calibrate(val)
