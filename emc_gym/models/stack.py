"""K independent LSTMs on a leading axis, trained as one. A single model is a stack of one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from emc_gym.models.feed import Batch
from emc_gym.models.lstm import LSTM, transition


def stacked(arrays: Sequence[np.ndarray]) -> nn.Parameter:
    return nn.Parameter(torch.tensor(np.stack(arrays), dtype=torch.float32))


def affine(weights: Tensor, inputs: Tensor) -> Tensor:
    """`weights [K, out, in + 1]`, with the bias last, applied to `inputs [..., K, in, B]`."""
    return weights[..., :-1] @ inputs + weights[..., -1:]


def tanh(values: Tensor) -> Tensor:
    """By way of the sigmoid, which torch's CPU build computes up to ten times as fast."""
    return torch.lerp(values.new_tensor(-1.0), values.new_tensor(1.0), (values + values).sigmoid_())


class LSTMStack(nn.Module):
    """The weights of `models`, which must have one shape, as torch parameters."""

    def __init__(self, models: Sequence[LSTM]) -> None:
        super().__init__()
        self.models = list(models)
        self.gates = stacked([model.gates for model in models])
        self.head = stacked([model.head for model in models])

    def discriminate(self, hidden: Tensor) -> Tensor:
        """Eq. 11 before its sigmoid: `[..., K, V, B]` to logits `[..., K, L, B]`."""
        return affine(self.head, hidden)

    def write_back(self) -> None:
        """Copy the weights into the models, in place, so that every env that holds one sees them."""
        weights = (parameter.detach().cpu().numpy() for parameter in (self.gates, self.head))
        for model, gates, head in zip(self.models, *weights, strict=True):
            model.gates[:], model.head[:] = gates, head


class Recurrence:
    """One pass of a stack over a batch.

    `step` builds no graph, so a policy can act between steps cheaply; `hidden_states` then returns
    every step's output with a gradient. The backward pass is written out because autograd's
    bookkeeping costs more than the arithmetic at these sizes.
    """

    def __init__(self, stack: LSTMStack, batch: Batch) -> None:
        model = stack.models[0]
        self._gates, self._batch, self._size = stack.gates, batch, model.state_size
        weights = stack.gates.detach()
        self._split = model.state_size, model.state_size + model.scaler.width
        from_hidden, self._from_reading, from_rest = weights.tensor_split(self._split, dim=2)
        self._from_context = torch.cat((from_hidden, from_rest), dim=2)
        self._reads_mask = model.reads_mask
        members, series = batch.last_step.shape
        self._hidden = self._cell = weights.new_zeros(members, self._size, series)
        self._one = weights.new_ones(members, 1, series)
        self._tape: list[tuple[Tensor, ...]] = []
        self._outputs: list[Tensor] = []

    def step(self, halted: np.ndarray) -> Tensor:
        """Eqs. 6-10: read the next step, with the mask `halted [K, L, B]`. Returns `H_t [K, V, B]`."""
        size, previous_cell = self._size, self._cell
        reading = self._batch.inputs(len(self._tape) + 1)
        mask = [self._batch.tensor(halted)] if self._reads_mask else []
        context = torch.cat((self._hidden, *mask, self._one), dim=1)
        gates = torch.bmm(self._from_reading, reading.mT).baddbmm_(self._from_context, context)
        squashed, candidate = gates[:, :-size].sigmoid_(), tanh(gates[:, -size:])
        self._hidden, self._cell, squashed_cell = transition(
            (*squashed.split(size, dim=1), candidate), previous_cell, tanh
        )
        self._tape.append((reading, context, squashed, candidate, previous_cell, squashed_cell))
        self._outputs.append(self._hidden)
        return self._hidden

    def hidden_states(self) -> Tensor:
        """`[t, K, V, B]` for the steps read so far, differentiable in the stack's weights."""
        return _ThroughTime.apply(self._gates, self)

    def _weight_gradient(self, output_gradients: Tensor) -> Tensor:
        size, aten = self._size, torch.ops.aten
        to_hidden = self._from_context[:, :, :size].mT
        d_reading, d_context = torch.zeros_like(self._from_reading), torch.zeros_like(self._from_context)
        d_cell = torch.zeros_like(self._cell)
        d_gates = d_cell.repeat(1, 4, 1)
        d_forget, d_remember, d_output, d_candidate = d_gates.split(size, dim=1)
        d_squashed = d_gates[:, :-size]
        for d_above, record in zip(reversed(output_gradients.unbind()), reversed(self._tape), strict=True):
            reading, context, squashed, candidate, previous_cell, squashed_cell = record
            forget, remember, output = squashed.split(size, dim=1)
            d_hidden = torch.baddbmm(d_above, to_hidden, d_gates)
            d_cell.addcmul_(aten.tanh_backward.default(d_hidden, squashed_cell), output)
            torch.mul(d_cell, previous_cell, out=d_forget)
            torch.mul(d_cell, candidate, out=d_remember)
            torch.mul(d_hidden, squashed_cell, out=d_output)
            torch.mul(aten.tanh_backward.default(d_cell, candidate), remember, out=d_candidate)
            aten.sigmoid_backward.grad_input(d_squashed, squashed, grad_input=d_squashed)
            d_cell *= forget
            d_reading.baddbmm_(d_gates, reading)
            d_context.baddbmm_(d_gates, context.mT)
        return torch.cat((d_context[:, :, :size], d_reading, d_context[:, :, size:]), dim=2)


class _ThroughTime(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gates: Tensor, recurrence: Recurrence) -> Tensor:
        ctx.recurrence = recurrence
        return torch.stack(recurrence._outputs)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.recurrence._weight_gradient(gradient), None
