"""The chain-inspired deep network as a torch module."""

import torch
from torch import Tensor, nn

from emc_gym.chains import layers


class ChainHead(nn.Module):
    """A multi-label head whose hidden layers are supervised by subsets of the labels. Train it on `loss`.

    Args:
        subsets: The labels that supervise each hidden layer, which may overlap; or the number of
            layers among which the labels are dealt in order.
        free_units: The unsupervised units of each hidden layer.
    """

    def __init__(self, in_features: int, n_labels: int, subsets: layers.Subsets | int = 2, free_units: int = 8) -> None:
        super().__init__()
        self.in_features = in_features
        self.n_labels = n_labels
        self.free_units = free_units
        self.subsets = layers.label_subsets(n_labels, subsets)
        shape = layers.weight_shape(in_features, n_labels, self.subsets, free_units)
        self.weight = nn.Parameter(torch.empty(shape).uniform_(-1, 1) / in_features**0.5)

    def forward(self, features: Tensor) -> Tensor:
        """`[..., in_features]` to logits `[..., L]`."""
        return self._all_logits(features)[..., : self.n_labels]

    def loss(self, features: Tensor, Y: Tensor) -> Tensor:
        """The mean cross-entropy of the outputs and the supervised hidden units. NaN in `Y [..., L]` adds none."""
        if Y.shape != (*features.shape[:-1], self.n_labels):
            raise ValueError(f"Y must have shape {(*features.shape[:-1], self.n_labels)}; got {tuple(Y.shape)}.")
        logits = self._all_logits(features)
        targets = Y[..., layers.supervised_labels(self.n_labels, self.subsets)].to(logits)
        known = ~targets.isnan()
        total = nn.functional.binary_cross_entropy_with_logits(logits[known], targets[known], reduction="sum")
        return total / known.sum().clamp(min=1)

    def _all_logits(self, features: Tensor) -> Tensor:
        if features.shape[-1] != self.in_features:
            raise ValueError(f"The head reads {self.in_features} features; got shape {tuple(features.shape)}.")
        columns = features.reshape(-1, self.in_features).T
        logits = layers.forward(self.weight, columns, self.subsets, self.free_units, torch)
        return logits.T.reshape(*features.shape[:-1], len(logits))
