"""RHC as an agent."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Self

import numpy as np
import torch

from emc_agents.hazard import HazardAgent, Memory
from emc_agents.rhc.chain import HaltingChain, decision_logits, linear_network, policy_inputs
from emc_agents.stacking import StackedAgent, fit_in_stacks
from emc_gym import Dataset
from emc_gym.chains.layers import Subsets, label_subsets
from emc_gym.models import LSTM
from emc_gym.models.deep import DeepLSTM
from emc_gym.models.progress import Progress


@dataclass(kw_only=True, eq=False)
class RHC(HazardAgent, StackedAgent):
    """The Recurrent Halting Chain: an LSTM classifier chain and a halting policy, trained together.

    Attributes:
        lam: λ of Eq. 19. The paper's objective is `RHC(lam=..., cost=Cost(delay=0))`.
        exploration_decay: ε of Eq. 14 is `exp(−exploration_decay · updates)`.
        reads_mask: If False, the Transition Model does not see which labels have halted.
        head_subsets: If given, the Discriminator is the deep head, with these `subsets` of `ChainHead`'s.
        policy_: The Halting Policy Network's weights, `[L, v + L + 3]`.
    """

    lam: float = 0.0
    exploration_decay: float = 0.02
    reads_mask: bool = True
    head_subsets: Subsets | int | None = None

    policy_: np.ndarray = field(init=False, repr=False)

    def check(self, train: Dataset, val: Dataset) -> None:
        super().check(train, val)
        if not isinstance(self.lam, Real) or not 0 <= self.lam < np.inf:
            raise ValueError(f"lam must be a number of at least 0; got {self.lam!r}.")
        if self.lam and self.budget is not None:
            raise ValueError("lam and budget both set how early RHC halts; give one of them.")
        if self.head_subsets is not None:
            label_subsets(train.n_labels, self.head_subsets)

    def halting_logits(self, observations: np.ndarray, memory: Memory = ()) -> tuple[np.ndarray, Memory]:
        layout, seen = self.layout, torch.tensor(observations.T)[None]
        margin = seen[:, layout.proba].logit() - decision_logits(self.cost, self.model_.n_labels)
        inputs = policy_inputs(seen[:, layout.state], seen[:, layout.proba], seen[:, layout.time], margin)
        return linear_network(torch.tensor(self.policy_)[None])(*inputs)[0].numpy().T, ()

    def _new_model(self, train: Dataset) -> LSTM:
        settings = train, self.hidden_size, self.reads_mask, self.seed
        return LSTM(*settings) if self.head_subsets is None else DeepLSTM(*settings, self.head_subsets)

    @classmethod
    def _fit_all(
        cls, agents: Sequence[Self], trains: Sequence[Dataset], vals: Sequence[Dataset], progress: Progress
    ) -> None:
        train_chains(agents, trains, vals, progress)
        for agent, val in zip(agents, vals, strict=True):
            agent._calibrate(val)


def train_chains(agents: Sequence[RHC], trains: Sequence[Dataset], vals: Sequence[Dataset], progress: Progress) -> None:
    """Set each agent's `model_` and `policy_`."""
    models = [agent._new_model(train) for agent, train in zip(agents, trains, strict=True)]

    def make_chain(members: list[int]) -> HaltingChain:
        return HaltingChain(
            [models[i] for i in members],
            [agents[i].seed for i in members],
            [agents[i].lam for i in members],
            [agents[i].budget for i in members],
            agents[members[0]].cost,
            agents[members[0]].exploration_decay,
        )

    alike = [(a.training, a.cost, a.budget is None, a.exploration_decay, str(a.head_subsets)) for a in agents]
    for members, chain in fit_in_stacks(make_chain, alike, models, trains, vals, progress):
        for i, policy in zip(members, chain.policy.detach().cpu().numpy(), strict=True):
            agents[i].model_, agents[i].policy_ = models[i], policy.copy()
