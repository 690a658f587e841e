"""K independent LSTMs on a leading axis, trained as one. A single model is a stack of one."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from emc_gym.models.feed import Batch
from emc_gym.models.lstm import LSTM, transition

_HALF, _TWO = torch.tensor(0.5), torch.tensor(2.0)  # A Python number would be wrapped anew at every call.


def stacked(arrays: Sequence[np.ndarray]) -> nn.Parameter:
    return nn.Parameter(torch.tensor(np.stack(arrays), dtype=torch.float32))


def affine(weights: Tensor) -> Callable[[Tensor], Tensor]:
    """The map `[K, in, B]` to `[K, out, B]` of `weights [K, out, in + 1]`, whose last column is the bias."""
    return partial(torch.baddbmm, weights[..., -1:], weights[..., :-1])


def tanh(values: Tensor) -> Tensor:
    """By way of the sigmoid, which torch's CPU build computes up to ten times as fast."""
    return torch.sub(torch.add(values, values).sigmoid_(), _HALF).mul(_TWO)


class LSTMStack(nn.Module):
    """The weights of `models`, which must have one shape, as torch parameters."""

    def __init__(self, models: Sequence[LSTM]) -> None:
        super().__init__()
        self.models = list(models)
        self.gates = stacked([model.gates for model in models])
        self.head = stacked([model.head for model in models])
        self.supervised = models[0].supervised

    def discriminator(self) -> Callable[[Tensor], Tensor]:
        """Eq. 11 before its sigmoid: `[K, V, B]` to logits `[K, L, B]`, and then those of a deep head's layers."""
        deep = getattr(self.models[0], "forward", None)
        return partial(deep, self.head, library=torch) if deep else affine(self.head)

    def discriminate(self, hidden: Tensor) -> Tensor:
        """The `discriminator` on `[K, V, ...]`."""
        return self.discriminator()(hidden.flatten(2)).unflatten(2, hidden.shape[2:])

    def write_back(self) -> None:
        """Copy the weights into the models, in place, so that every env that holds one sees them."""
        weights = (parameter.detach().cpu().numpy() for parameter in (self.gates, self.head))
        for model, gates, head in zip(self.models, *weights, strict=True):
            model.gates[:], model.head[:], model.trained = gates, head, True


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
        from_hidden, from_reading, from_rest = weights.tensor_split(
            (self._size, self._size + model.scaler.width), dim=2
        )
        from_context = torch.cat((from_hidden, from_rest), dim=2)
        self._to_hidden = from_hidden.mT.contiguous()
        # With the candidate's rows doubled, one sigmoid serves all four gates: tanh(a) = 2σ(2a) − 1.
        doubled = weights.new_tensor([1, 1, 1, 2]).repeat_interleave(self._size)[:, None]
        self._from_reading, self._from_context = from_reading * doubled, from_context * doubled
        self._reads_mask = model.reads_mask
        members, series = batch.last_step.shape
        self._hidden = self._cell = weights.new_zeros(members, self._size, series)
        self._one = weights.new_ones(members, 1, series)
        self._tape: list[tuple[Tensor, ...]] = []
        self._outputs: list[Tensor] = []

    def step(self, halted: np.ndarray) -> Tensor:
        """Eqs. 6-10: read the next step, with the mask `halted [K, L, B]`. Returns `H_t [K, V, B]`."""
        previous_cell = self._cell
        reading = self._batch.inputs(len(self._tape) + 1)
        mask = [self._batch.tensor(halted)] if self._reads_mask else []
        context = torch.cat((self._hidden, *mask, self._one), dim=1)
        gates = torch.bmm(self._from_reading, reading.mT).baddbmm_(self._from_context, context)
        forget, remember, output, candidate = gates.sigmoid_().chunk(4, dim=1)
        squashed = forget, remember, output, candidate.sub_(_HALF).mul_(_TWO)
        self._hidden, self._cell, squashed_cell = transition(squashed, previous_cell, tanh)
        self._tape.append((reading, context, gates, *squashed, previous_cell, squashed_cell))
        self._outputs.append(self._hidden)
        return self._hidden

    def hidden_states(self) -> Tensor:
        """`[K, V, t, B]` for the steps read so far, differentiable in the stack's weights."""
        return _ThroughTime.apply(self._gates, self)

    @torch.inference_mode()
    def _weight_gradient(self, output_gradients: Tensor) -> Tensor:
        size = self._size
        through_sigmoid, through_tanh = torch.ops.aten.sigmoid_backward.grad_input, torch.ops.aten.tanh_backward.default
        d_reading, d_context = torch.zeros_like(self._from_reading), torch.zeros_like(self._from_context)
        d_cell = torch.zeros_like(self._cell)
        d_gates = d_cell.repeat(1, 4, 1)
        d_forget, d_remember, d_output, d_candidate = d_gates.chunk(4, dim=1)
        for d_above, record in zip(reversed(output_gradients.unbind(2)), reversed(self._tape), strict=True):
            reading, context, gates, forget, remember, output, candidate, previous_cell, squashed_cell = record
            d_hidden = torch.baddbmm(d_above, self._to_hidden, d_gates)
            d_cell.addcmul_(through_tanh(d_hidden, squashed_cell), output)
            torch.mul(d_cell, previous_cell, out=d_forget)
            torch.mul(d_cell, candidate, out=d_remember)
            torch.mul(d_hidden, squashed_cell, out=d_output)
            through_sigmoid(d_gates, gates, grad_input=d_gates)  # Its candidate rows are replaced next.
            torch.mul(through_tanh(d_cell, candidate), remember, out=d_candidate)
            d_cell *= forget
            d_reading.baddbmm_(d_gates, reading)
            d_context.baddbmm_(d_gates, context.mT)
        return torch.cat((d_context[:, :, :size], d_reading, d_context[:, :, size:]), dim=2)


class _ThroughTime(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gates: Tensor, recurrence: Recurrence) -> Tensor:
        ctx.recurrence = recurrence
        return torch.stack(recurrence._outputs, dim=2)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.recurrence._weight_gradient(gradient).clone(), None
