"""LSTM-CC: an LSTM encoder, an order-free LSTM label decoder (Chen et al., 2018) and a fixed halting step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from emc_agents.baselines.supervision import StepLearner, fixed_step
from emc_agents.rules import FixedRule
from emc_agents.stacking import StackedAgent, fit_in_stacks
from emc_gym import Dataset, Model
from emc_gym.models import LSTM
from emc_gym.models.feed import Batch
from emc_gym.models.lstm import transition
from emc_gym.models.progress import Progress
from emc_gym.models.stack import affine, stacked, tanh
from emc_gym.models.supervised import cross_entropy
from emc_gym.models.threads import one_thread
from emc_gym.storage import storable


def decode(gates: Tensor, head: Tensor, encoded: Tensor) -> tuple[Tensor, Tensor]:
    """Decide the labels one at a time, the surest first, feeding each decision back in.

    Args:
        gates: `[K, 4V, V + V + L + 1]`, over the decoder's state, the encoding and the decisions so far.
        head: `[K, L, V + 1]`.
        encoded: `[K, V, B]`.

    Returns:
        The logits at every turn, `[K, L, turn, B]`, and each label's logit at its own turn, `[K, L, B]`.
    """
    hidden = cell = encoded
    decisions = final = encoded.new_zeros(len(head), head.shape[1], encoded.shape[2])
    to_gates, to_logits, turns = affine(gates), affine(head), []
    for _ in range(head.shape[1]):
        *squashed, candidate = to_gates(torch.cat((hidden, encoded, decisions), dim=1)).chunk(4, dim=1)
        hidden, cell, _ = transition((*map(torch.sigmoid, squashed), tanh(candidate)), cell, tanh)
        turns.append(to_logits(hidden + encoded))
        logits = turns[-1].detach()
        surest = logits.abs().masked_fill(decisions != 0, -1).max(1, keepdim=True).indices
        chosen = logits.gather(1, surest)
        final, decisions = (
            final.scatter(1, surest, chosen),
            decisions.scatter(1, surest, (chosen > 0) * 2.0 - 1),
        )
    return torch.stack(turns, dim=2), final


@storable("encoder-decoder")
class EncoderDecoder(Model):
    """The decoder's probabilities for the encoder's state at each step. The encoder's head is the decoder's."""

    replayable = True

    def __init__(self, encoder: LSTM, decoder_gates: np.ndarray) -> None:
        self.encoder, self.decoder_gates = encoder, decoder_gates
        self.n_features, self.n_labels, self.horizon = encoder.n_features, encoder.n_labels, encoder.horizon

    def initial_state(self, n_series: int) -> np.ndarray:
        return self.encoder.initial_state(n_series)

    @one_thread()
    def step(self, x: np.ndarray, halted: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        encoded, _, state = self.encoder.step(x, halted, state)
        _, logits = decode(*(torch.tensor(array)[None] for array in (self.decoder_gates, self.encoder.head, encoded.T)))
        return encoded[:, :0], logits[0].sigmoid().numpy().T, state


class _DecoderLearner(StepLearner):
    def __init__(self, models: Sequence[LSTM], seeds: Sequence[int], step: int | None) -> None:
        super().__init__(models, seeds, step)
        size, width = models[0].state_size, 2 * models[0].state_size + models[0].n_labels + 1
        self.decoder_gates = stacked([rng.uniform(-1, 1, (4 * size, width)) / width**0.5 for rng in self.rngs])

    def loss(self, batch: Batch) -> Tensor:
        """Every turn is scored against the whole label set, so no label order is needed."""
        horizon, n_series = self.lstm.models[0].horizon, batch.Y.shape[1]
        steps = self.step or np.array([rng.integers(1, horizon + 1, n_series) for rng in self.rngs])
        turns, _ = decode(self.decoder_gates, self.lstm.head, self.hidden_at(batch, steps)[:, :, 0])
        return cross_entropy(turns, batch, 1 / turns.shape[2])

    def validation_loss(self, batch: Batch) -> Tensor:
        steps = self.step or np.arange(batch.Y.shape[1]) % self.lstm.models[0].horizon + 1
        _, final = decode(self.decoder_gates, self.lstm.head, self.hidden_at(batch, steps)[:, :, 0])
        return cross_entropy(final[:, :, None], batch)


@dataclass(kw_only=True, eq=False)
class LSTMCC(FixedRule, StackedAgent):
    """LSTM-CC. With a budget it trains for the nearest step; without, for all, and validation picks one."""

    @classmethod
    def _fit_all(
        cls, agents: Sequence[Self], trains: Sequence[Dataset], vals: Sequence[Dataset], progress: Progress
    ) -> None:
        encoders = [LSTM(t, a.hidden_size, False, a.seed) for a, t in zip(agents, trains, strict=True)]
        alike = [(a.training, fixed_step(a.budget, v, t.horizon)) for a, t, v in zip(agents, trains, vals, strict=True)]

        def make_learner(stack: list[int]) -> _DecoderLearner:
            return _DecoderLearner([encoders[i] for i in stack], [agents[i].seed for i in stack], alike[stack[0]][1])

        for stack, learner in fit_in_stacks(make_learner, alike, encoders, trains, vals, progress):
            for i, gates in zip(stack, learner.decoder_gates.detach().cpu().numpy(), strict=True):
                agents[i].model_ = EncoderDecoder(encoders[i], gates.copy())
                agents[i]._tune(vals[i])
