"""The Recurrent Halting Chain, the reference agent."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from emc_agents.recurrent.halting_network import HaltingNetwork
from emc_agents.recurrent.rhc_training import HaltingChain, Objective
from emc_agents.recurrent.stacking import Job, Member, StackedAgent, network_of, train_members
from emc_gym import Dataset
from emc_gym.chains.layers import Subsets, label_subsets
from emc_gym.envs.conditioning import dependence_under
from emc_gym.models import LSTM
from emc_gym.models.recurrent.base import RecurrentModel
from emc_gym.models.recurrent.settings import PRETRAINING
from emc_gym.progress import Progress
from emc_gym.saving.fields import Finite

EXPLORATION_DECAY = 0.02


@dataclass(kw_only=True, eq=False)
class RHC(StackedAgent):
    """An LSTM classifier chain and a halting policy, trained together.

    Attributes:
        lam: λ of Eq. 19. The paper's objective is `RHC(lam=..., cost=Cost(delay=0))`.
        exploration_decay: ε of Eq. 14 is `exp(−exploration_decay · updates)`.
        reads_mask: If False, the Transition Model does not see which labels have halted, nor, under subset loss,
            the chain what they were decided to be.
        head_subsets: If given, the Discriminator is the deep head, with these `subsets` of `ChainHead`'s.
    """

    lam: Finite = 0.0
    exploration_decay: Finite = EXPLORATION_DECAY
    reads_mask: bool = True
    head_subsets: Subsets | int | None = None

    def check(self, train: Dataset, val: Dataset | None = None) -> None:
        super().check(train, val)
        if not isinstance(self.lam, Real) or not 0 <= self.lam < np.inf:
            raise ValueError(f"lam must be a number of at least 0; got {self.lam!r}.")
        if self.lam and self.budget is not None:
            raise ValueError("lam and budget both set how early RHC halts; give one of them.")
        if self.head_subsets is not None:
            if self.model is not None:
                raise ValueError("head_subsets is for RHC's own LSTM. With a model, leave it out.")
            label_subsets(train.n_labels, self.head_subsets)

    def template(self) -> RecurrentModel:
        if self.head_subsets is None:
            return super().template()
        return LSTM(hidden_size=self.hidden_size, head_subsets=self.head_subsets)

    def _starting_model(self, train: Dataset, val: Dataset) -> RecurrentModel:
        """Training goes on from a copy of a fitted model, and otherwise starts afresh."""
        template = self.template()
        if template.is_fitted:
            template.check_fits(train)
            model = copy.deepcopy(template)
        else:
            model = self.new_model(train, self.reads_mask)
        if self.cost.loss == "subset" and not model.trained:
            # How labels depend on one another is learnt beyond the marginals, so those have to come first.
            model.pretraining = model.pretraining or PRETRAINING
            model.fit(train, val, self.seed)
        return model

    @classmethod
    def learn_together(cls, jobs: Sequence[Job[Self]], progress: Progress) -> None:
        members = []
        for job in jobs:
            agent = job.agent
            model = agent._starting_model(job.train, job.val)
            objective = Objective(
                agent.cost, agent.budget, agent.lam, agent.exploration_decay, dependence_under(agent.cost, model)
            )
            members.append(ChainMember.of(agent, model, job.train, job.val, objective))
        train_chains(members, progress)
        for job, member in zip(jobs, members, strict=True):
            job.agent.model_ = member.model
            job.agent.policy_ = HaltingNetwork(member.extra["policy"])


@dataclass(eq=False)
class ChainMember(Member):
    """One RHC in a stack."""

    objective: Objective

    @classmethod
    def of(cls, agent: StackedAgent, model: RecurrentModel, train: Dataset, val: Dataset, objective: Objective) -> Self:
        # Within a stack, members may differ in λ and in the size of their budgets.
        loss_key = objective.cost, objective.budget is None, objective.exploration_decay, objective.dependence
        return cls(model, train, val, agent.seed, agent.training, loss_key, objective)


def train_chains(members: Sequence[ChainMember], progress: Progress) -> None:
    def make_learner(stack: list[ChainMember]) -> HaltingChain:
        return HaltingChain(network_of(stack), [m.seed for m in stack], [m.objective for m in stack])

    train_members(members, make_learner, progress)
