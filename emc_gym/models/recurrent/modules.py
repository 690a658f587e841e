"""The modules behind the models `gru`, `tcn`, `transformer` and `wide-deep`. Copy one for your own.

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


class WideDeep(nn.Module):
    """Random trees with learnt leaves beside a small network (after Cheng et al., 2016), both pooled over the steps.

    The trees tell apart readings that differ only slightly, which a network smooths over. The network learns what
    the trees cannot: oblique boundaries, and how evidence adds up. In training each label gets one of the two at
    random, so that neither leans on the other; afterwards it gets a sum, weighted on the validation series.
    """

    _LEAF_GAIN = 40.0  # A leaf is one of many in a mean, and only a few series reach it.
    _INPUT_NOISE = 0.3

    def __init__(self, n_inputs: int, n_labels: int, hidden_size: int = 96, trees: int = 120, depth: int = 10) -> None:
        super().__init__()
        self.sizes = [n_labels, hidden_size, hidden_size, 1]
        self.trees = RandomTrees(n_labels, trees, depth)
        self.encode = nn.Sequential(
            nn.Dropout(0.1),
            nn.Linear(n_inputs, hidden_size),
            nn.ReLU(),
            nn.Linear(hidden_size, hidden_size),
            nn.ReLU(),
        )
        self.decode = nn.Sequential(nn.Dropout(0.2), nn.Linear(3 * hidden_size + 1, hidden_size), nn.ReLU())
        self.head = nn.Linear(hidden_size, n_labels)
        self.calibration = nn.Parameter(torch.tensor([0.5, 0.5]))

    def forward(self, x: Tensor, state: Tensor | None) -> Outputs:
        if state is None:
            state = x.new_zeros(len(x), sum(self.sizes))
        votes, total, peak, steps = state.split(self.sizes, dim=1)
        code = self.encode(x + self._INPUT_NOISE * torch.randn_like(x) if self.training else x)
        votes = votes + self.trees(x)
        total = total + code
        peak = torch.maximum(peak, code)
        steps = steps + 1

        hidden = self.decode(torch.cat((code, total / (2 * steps.sqrt()), peak, 1 / steps), dim=1))
        wide = self._LEAF_GAIN * votes / steps
        deep = self.head(hidden)
        if self.training:
            logits = torch.where(torch.rand_like(wide) < 0.5, wide, deep)
        else:
            logits = torch.stack((wide, deep), dim=2) @ self.calibration
        return hidden, logits, torch.cat((votes, total, peak, steps), dim=1)


class RandomTrees(nn.Module):
    """The mean leaf of oblivious trees, which ask one question at each level: is this input above that threshold?

    Only the leaves learn. The questions are drawn from the first training batch, so that they lie where the data does.
    """

    variables: Tensor
    thresholds: Tensor
    has_questions: Tensor

    def __init__(self, n_outputs: int, trees: int, depth: int) -> None:
        super().__init__()
        self.register_buffer("variables", torch.zeros(trees, depth, dtype=torch.long))
        self.register_buffer("thresholds", torch.zeros(trees, depth))
        self.register_buffer("has_questions", torch.tensor(False))
        self.leaves = nn.EmbeddingBag.from_pretrained(torch.zeros(trees * 2**depth, n_outputs), freeze=False)

    def forward(self, x: Tensor) -> Tensor:
        if self.training and not self.has_questions:
            self._draw_questions(x.detach())
        trees, depth = self.variables.shape
        answers = x.index_select(1, self.variables.flatten()).view(-1, trees, depth) > self.thresholds
        leaf = answers.float() @ 2.0 ** torch.arange(depth, device=x.device)
        return self.leaves(leaf.long() + 2**depth * torch.arange(trees, device=x.device))

    def _draw_questions(self, x: Tensor) -> None:
        """About the inputs that vary, if any do. At a first step that leaves out the halted mask."""
        varies = (x != x[0]).any(dim=0)
        chance = varies.float() if varies.any() else torch.ones_like(x[0])
        self.variables.view(-1).copy_(chance.multinomial(self.variables.numel(), replacement=True))
        self.thresholds.copy_(x[torch.randint_like(self.variables, len(x)), self.variables])
        self.has_questions.fill_(True)
