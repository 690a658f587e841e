"""The per-label features as a torch module."""

import numpy as np
import torch
from torch import Tensor, nn

from emc_gym import Cost, Model
from emc_gym.envs import Layout
from emc_gym.envs.label_features import MAX_MARGIN, label_features, label_slots, other_labels


class LabelFeatures(nn.Module):
    """Observations `[B, size]` to `[B, L, 4]`, as `emc_gym.envs.label_features` has them. No gradient passes.

    Args:
        model: The one whose observations these are, or just their `Layout`.
    """

    max_margin = MAX_MARGIN
    cost = Cost()  # For those that release 0.2 pickled, which kept only the thresholds.
    thresholds: Tensor

    def __init__(self, model: Model | Layout, cost: Cost) -> None:
        super().__init__()
        self.layout = model if isinstance(model, Layout) else Layout.of(model)
        self.cost = cost.tabulated(1)  # Only its error prices and its kind matter here, and a function may not pickle.
        self.thresholds = nn.Buffer(torch.tensor(cost.thresholds(self.layout.n_labels)))

    def forward(self, observations: Tensor) -> Tensor:
        return torch.from_numpy(self._features(observations.numpy(force=True))).to(observations.device)

    def others(self, observations: Tensor) -> Tensor:
        """`[B, L, 4]`, as `other_labels` has them."""
        array = observations.numpy(force=True)
        others = other_labels(array[:, self.layout.proba], array[:, self.layout.halted] == 0, self.cost)
        return torch.from_numpy(others).to(observations.device)

    def slots(self, observations: np.ndarray) -> np.ndarray:
        """`[B · L, slot size]`, one row for each series and label."""
        slots = label_slots(observations, self.layout, self._features(observations))
        return slots.reshape(-1, slots.shape[-1])

    def _features(self, observations: np.ndarray) -> np.ndarray:
        return label_features(observations, self.layout, self.thresholds.numpy(force=True), self.max_margin)
