"""LSTM-CC: an LSTM encoder, an order-free LSTM label decoder (Chen et al., 2018) and a fixed halting step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from emc_agents.recurrent.stacking import Job, Member, StackedAgent, network_of, train_members
from emc_agents.recurrent.supervision import StepLearner, budgeted_step
from emc_agents.rules.levels import FixedStep
from emc_gym import Model, Series
from emc_gym.logistic import log_odds
from emc_gym.metrics import base_rates
from emc_gym.models.recurrent.batches import Batch
from emc_gym.models.recurrent.network import Network, as_array
from emc_gym.models.recurrent.stack import lstm_step, stacked
from emc_gym.models.recurrent.supervised import cross_entropy
from emc_gym.progress import Progress
from emc_gym.saving.fields import Floats
from emc_gym.threads import one_thread


def decode(gates: Tensor, head: Tensor, encoded: Tensor) -> tuple[Tensor, Tensor]:
    """Decide the labels one at a time, the surest first, feeding each decision back in.

    Args:
        gates: `[K, 4V, V + V + L + 1]`, over the decoder's state, the encoding, the decisions so far and a bias.
        head: `[K, L, V + 1]`.
        encoded: `[K, B, V]`.

    Returns:
        The logits at every turn, `[turn, K, B, L]`, and each label's logit at its own turn, `[K, B, L]`.
    """
    members, n_series, _ = encoded.shape
    n_labels = head.shape[1]
    encoded = encoded.mT
    one = encoded.new_ones(members, 1, n_series)
    hidden = encoded
    cell = encoded
    decisions = encoded.new_zeros(members, n_labels, n_series)  # ±1 once decided.
    final = torch.zeros_like(decisions)
    turns = []
    for _ in range(n_labels):
        hidden, cell = lstm_step(gates, [hidden, encoded, decisions, one], cell)
        turns.append(head @ torch.cat((hidden + encoded, one), dim=1))
        logits = turns[-1].detach()
        surest = logits.abs().masked_fill(decisions != 0, -1).max(1, keepdim=True).indices
        chosen = logits.gather(1, surest)
        final = final.scatter(1, surest, chosen)
        decisions = decisions.scatter(1, surest, torch.where(chosen > 0, 1.0, -1.0))
    return torch.stack(turns).mT, final.mT


@dataclass(eq=False, repr=False)
class EncoderDecoder(Model):
    """The decoder's probabilities for the encoder's state at each step.

    Attributes:
        gates, head: The decoder's.
    """

    encoder: Model
    gates: Floats
    head: Floats

    replayable = True

    def __post_init__(self) -> None:
        self.n_features = self.encoder.n_features
        self.n_labels = self.encoder.n_labels
        self.horizon = self.encoder.horizon

    def has_seen(self, series: Series) -> bool | None:
        return self.encoder.has_seen(series)

    def initial_state(self, n_series: int) -> np.ndarray:
        return self.encoder.initial_state(n_series)

    @one_thread()
    def step(self, x: np.ndarray, halted: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        encoded, _, state = self.encoder.step(x, halted, state)
        _, logits = decode(torch.tensor(self.gates)[None], torch.tensor(self.head)[None], torch.tensor(encoded)[None])
        return encoded[:, :0], logits[0].sigmoid().numpy(), state


class _DecoderLearner(StepLearner):
    """The encoder's own head is not used."""

    def __init__(self, network: Network, seeds: Sequence[int], step: int | None, base_log_odds: np.ndarray) -> None:
        super().__init__(network, seeds, step)
        size = network.state_size
        width = 2 * size + network.n_labels + 1
        self.gates = stacked([rng.uniform(-1, 1, (4 * size, width)) / width**0.5 for rng in self.rngs])
        self.head = stacked([rng.uniform(-1, 1, (network.n_labels, size + 1)) / size**0.5 for rng in self.rngs])
        self.head.data[:, :, -1] = torch.from_numpy(base_log_odds)

    def decayed(self) -> list[torch.nn.Parameter]:
        return [*super().decayed(), self.gates]

    def extra_weights(self, member: int) -> dict[str, np.ndarray]:
        return {"gates": as_array(self.gates[member]).copy(), "head": as_array(self.head[member]).copy()}

    def batch_loss(self, batch: Batch) -> Tensor:
        """Every turn is scored against the whole label set, so no label order is needed."""
        steps = self.step or np.array([rng.integers(1, self.network.horizon + 1, len(batch)) for rng in self.rngs])
        turns, _ = self._decode(batch, steps)
        return cross_entropy(turns, batch, list(range(self.network.n_labels)), 1 / len(turns))

    def validation_loss(self, batch: Batch) -> Tensor:
        steps = self.step or np.arange(len(batch)) % self.network.horizon + 1
        _, final = self._decode(batch, steps)
        return cross_entropy(final[None], batch, list(range(self.network.n_labels)))

    def _decode(self, batch: Batch, steps: np.ndarray | int) -> tuple[Tensor, Tensor]:
        encoded, _ = self.outputs_at(batch, steps)
        return decode(self.gates, self.head, encoded)


@dataclass(kw_only=True, eq=False)
class LSTMCC(StackedAgent):
    """LSTM-CC. With a budget it trains for the nearest step; without, for all, and validation picks one."""

    @classmethod
    def learn_together(cls, jobs: Sequence[Job[Self]], progress: Progress) -> None:
        members = []
        for job in jobs:
            agent = job.agent
            encoder = agent.new_model(job.train, reads_mask=False)
            step = budgeted_step(agent, job.val, job.train.horizon)
            members.append(Member(encoder, job.train, job.val, agent.seed, agent.training, step))
        train_members(members, _decoder_learner, progress)
        for job, member in zip(jobs, members, strict=True):
            job.agent.model_ = EncoderDecoder(member.model, **member.extra)
            job.agent.fit_rule(FixedStep(), job.val)


def _decoder_learner(stack: list[Member]) -> _DecoderLearner:
    base_log_odds = np.array([log_odds(base_rates(member.train.Y)) for member in stack])
    return _DecoderLearner(network_of(stack), [member.seed for member in stack], stack[0].loss_key, base_log_odds)
