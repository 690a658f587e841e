"""The modules behind the models `gru`, `tcn`, `transformer` and `pooling`. Copy one to start your own.

Each reads one step at a time, so it cannot see the future, and keeps a state of a fixed size.
"""

import torch
from torch import Tensor, nn

Outputs = tuple[Tensor, Tensor, Tensor]  # Features, logits and the state.


class GRU(nn.Module):
    """A gated recurrent unit (Cho et al., 2014)."""

    def __init__(self, n_inputs: int, n_labels: int, hidden_size: int = 32) -> None:
        super().__init__()
        self.cell = nn.GRUCell(n_inputs, hidden_size)
        self.head = nn.Linear(hidden_size, n_labels)

    def forward(self, x: Tensor, state: Tensor | None) -> Outputs:
        hidden = self.cell(x, state)
        return hidden, self.head(hidden), hidden


class TCN(nn.Module):
    """Residual causal convolutions of width 2, with doubling dilations (Bai et al., 2018).

    It sees the last `2**layers` steps. The state holds each layer's inputs as far back as its dilation.
    """

    def __init__(self, n_inputs: int, n_labels: int, hidden_size: int = 32, layers: int = 5) -> None:
        super().__init__()
        self.dilations = [2**layer for layer in range(layers)]
        self.embed = nn.Linear(n_inputs, hidden_size)
        self.convolutions = nn.ModuleList(nn.Linear(2 * hidden_size, hidden_size) for _ in range(layers))
        self.head = nn.Linear(hidden_size, n_labels)

    def forward(self, x: Tensor, state: Tensor | None) -> Outputs:
        hidden = self.embed(x)
        if state is None:
            state = hidden.new_zeros(len(x), sum(self.dilations), hidden.shape[1])
        kept = []
        for convolution, past in zip(self.convolutions, state.split(self.dilations, dim=1), strict=True):
            kept += [past[:, 1:], hidden[:, None]]
            hidden = hidden + convolution(torch.cat((past[:, 0], hidden), dim=1)).relu()
        return hidden, self.head(hidden), torch.cat(kept, dim=1)


class Transformer(nn.Module):
    """One pre-norm block (Vaswani et al., 2017), in which the newest step attends to the last `window` steps.

    The state holds those steps' keys and values, each with a flag that says whether the slot is filled.
    """

    def __init__(self, n_inputs: int, n_labels: int, hidden_size: int = 32, heads: int = 4, window: int = 24) -> None:
        super().__init__()
        self.heads = heads
        self.embed = nn.Linear(n_inputs, hidden_size)
        self.project = nn.Sequential(nn.LayerNorm(hidden_size), nn.Linear(hidden_size, 3 * hidden_size))
        self.bias_by_age = nn.Parameter(torch.zeros(window))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(hidden_size),
            nn.Linear(hidden_size, hidden_size),
            nn.ReLU(),
            nn.Linear(hidden_size, hidden_size),
        )
        self.head = nn.Linear(hidden_size + 1, n_labels)

    def forward(self, x: Tensor, state: Tensor | None) -> Outputs:
        hidden = self.embed(x)
        query, key, value = self.project(hidden).chunk(3, dim=1)
        slot = torch.cat((key, value, x.new_ones(len(x), 1)), dim=1)
        if state is None:
            state = slot.new_zeros(len(x), len(self.bias_by_age), slot.shape[1])
        state = torch.cat((slot[:, None], state[:, :-1]), dim=1)

        keys, values = state[:, :, :-1].unflatten(2, (2, self.heads, -1)).unbind(2)  # [B, window, heads, size]
        filled = state[:, :, -1:].detach()
        scores = (keys * query.view(len(x), 1, self.heads, -1)).sum(3) / keys.shape[3] ** 0.5
        attention = (scores + self.bias_by_age[:, None] + filled.log()).softmax(1)
        hidden = hidden + (attention[..., None] * values).sum(1).flatten(1)
        hidden = hidden + self.feed_forward(hidden)
        # Attention averages, so the head is told how much it has averaged over.
        return hidden, self.head(torch.cat((hidden, filled.mean(1)), dim=1)), state
