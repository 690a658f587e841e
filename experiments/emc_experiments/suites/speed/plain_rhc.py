"""RHC as one would first write it, on `nn.LSTMCell`: the baseline of the training-speed benchmark."""

import torch
from torch import Tensor, nn
from torch.distributions import Bernoulli
from torch.nn.functional import binary_cross_entropy

from emc_gym import Dataset


class PlainRHC(nn.Module):
    def __init__(self, n_features: int, n_labels: int, hidden_size: int = 20) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(n_features + n_labels, hidden_size)
        self.discriminator = nn.Linear(hidden_size, n_labels)
        self.policy = nn.Linear(hidden_size + n_labels + 1, n_labels)
        self.baseline = nn.Linear(hidden_size + n_labels + 1, n_labels)
        nn.init.constant_(self.policy.bias, -3.0)

    def forward(self, X: Tensor, Y: Tensor, lam: float = 0.0) -> Tensor:
        length, state = X.shape[1], None
        halted, locked = torch.zeros_like(Y), torch.zeros_like(Y)
        records = []
        for t in range(length):
            state = self.cell(torch.cat((X[:, t], halted), dim=1), state)
            proba = self.discriminator(state[0]).sigmoid()
            seen = torch.cat((state[0], proba, torch.full((len(X), 1), t / length)), dim=1).detach()
            policy = Bernoulli(logits=self.policy(seen))
            action = policy.sample() if t + 1 < length else torch.ones_like(Y)
            records.append((1 - halted, policy.log_prob(action), policy.probs.log(), self.baseline(seen)))
            locked = locked + action * (1 - halted) * proba
            halted = torch.maximum(halted, action)
            if halted.all():
                break
        is_open, log_policy, log_halt, baseline = map(torch.stack, zip(*records, strict=True))
        advantage = 2 * (locked.detach().round() == Y) - 1 - baseline
        policy_loss = advantage.square() - log_policy * advantage.detach() - lam * log_halt
        return binary_cross_entropy(locked, Y) + (is_open * policy_loss).sum(0).mean()


def fit_plain(train: Dataset, val: Dataset, epochs: int, batch_size: int) -> PlainRHC:
    """Like `RHC.fit`, it standardises its input and scores the validation series after each epoch."""
    X, Y, X_val, Y_val = (torch.tensor(array) for array in (train.X, train.Y, val.X, val.Y))
    mean, spread = X.mean((0, 1)), X.std((0, 1))
    X, X_val = (X - mean) / spread, (X_val - mean) / spread
    network = PlainRHC(train.n_features, train.n_labels)
    optimiser = torch.optim.Adam(network.parameters(), 1e-2)
    for _ in range(epochs):
        for rows in torch.randperm(len(X)).split(batch_size):
            optimiser.zero_grad()
            network(X[rows], Y[rows]).backward()
            optimiser.step()
        with torch.no_grad():
            network(X_val, Y_val)
    return network
