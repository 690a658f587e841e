"""RHC as one would first write it, on `nn.LSTMCell`: the baseline of the training-speed benchmark."""

import torch
from torch import Tensor, nn
from torch.distributions import Bernoulli
from torch.nn.functional import binary_cross_entropy

from emc_gym import Dataset

_INITIAL_HALT_BIAS = -3.0  # An untrained policy halts at about one step in twenty.
_LEARNING_RATE = 1e-2


class PlainRHC(nn.Module):
    def __init__(self, n_features: int, n_labels: int, hidden_size: int = 20) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(n_features + n_labels, hidden_size)
        self.discriminator = nn.Linear(hidden_size, n_labels)
        self.policy = nn.Linear(hidden_size + n_labels + 1, n_labels)
        self.baseline = nn.Linear(hidden_size + n_labels + 1, n_labels)
        nn.init.constant_(self.policy.bias, _INITIAL_HALT_BIAS)

    def forward(self, X: Tensor, Y: Tensor, lam: float = 0.0) -> Tensor:
        """The loss of one sampled episode for each series."""
        length = X.shape[1]
        state = None
        halted = torch.zeros_like(Y)
        locked = torch.zeros_like(Y)
        records = []
        for t in range(length):
            state = self.cell(torch.cat((X[:, t], halted), dim=1), state)
            proba = self.discriminator(state[0]).sigmoid()
            time = torch.full((len(X), 1), t / length)
            observation = torch.cat((state[0], proba, time), dim=1).detach()
            policy = Bernoulli(logits=self.policy(observation))
            action = policy.sample() if t + 1 < length else torch.ones_like(Y)
            records.append((1 - halted, policy.log_prob(action), policy.probs.log(), self.baseline(observation)))
            locked = locked + action * (1 - halted) * proba
            halted = torch.maximum(halted, action)
            if halted.all():
                break
        is_open, log_policy, log_halt, baseline = map(torch.stack, zip(*records, strict=True))
        reward = torch.where(locked.detach().round() == Y, 1.0, -1.0)
        advantage = reward - baseline
        baseline_loss = advantage.square()
        policy_loss = -log_policy * advantage.detach()
        lateness_loss = -lam * log_halt
        halting_loss = (is_open * (baseline_loss + policy_loss + lateness_loss)).sum(0).mean()
        return binary_cross_entropy(locked, Y) + halting_loss


def fit_plain(train: Dataset, val: Dataset, epochs: int, batch_size: int) -> PlainRHC:
    """Like `RHC.fit`, it standardises its input and scores the validation series after each epoch."""
    X, Y, X_val, Y_val = (torch.tensor(array) for array in (train.X, train.Y, val.X, val.Y))
    spread, mean = torch.std_mean(X, dim=(0, 1))
    X = (X - mean) / spread
    X_val = (X_val - mean) / spread
    network = PlainRHC(train.n_features, train.n_labels)
    optimiser = torch.optim.Adam(network.parameters(), _LEARNING_RATE)
    for _ in range(epochs):
        for rows in torch.randperm(len(X)).split(batch_size):
            optimiser.zero_grad()
            network(X[rows], Y[rows]).backward()
            optimiser.step()
        with torch.no_grad():
            network(X_val, Y_val)
    return network
