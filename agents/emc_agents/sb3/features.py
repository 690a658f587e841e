"""The per-label features as a torch module."""

import numpy as np
import torch
from torch import Tensor, nn

from emc_gym import Cost, Model
from emc_gym.envs import Layout
from emc_gym.envs.label_features import MAX_MARGIN, label_features, label_slots


class LabelFeatures(nn.Module):
    """Observations `[B, size]` to `[B, L, 4]`, as `emc_gym.envs.label_features` has them. No gradient passes.

    Args:
        model: The one whose observations these are, or just their `Layout`.
    """

    max_margin = MAX_MARGIN
    thresholds: Tensor

    def __init__(self, model: Model | Layout, cost: Cost) -> None:
        super().__init__()
        self.layout = model if isinstance(model, Layout) else Layout.of(model)
        self.thresholds = nn.Buffer(torch.tensor(cost.thresholds(self.layout.n_labels)))

    def forward(self, observations: Tensor) -> Tensor:
        return torch.from_numpy(self._features(observations.numpy(force=True))).to(observations.device)

    def slots(self, observations: np.ndarray) -> np.ndarray:
        """`[B · L, slot size]`, one row for each series and label."""
        slots = label_slots(observations, self.layout, self._features(observations))
        return slots.reshape(-1, slots.shape[-1])

    def _features(self, observations: np.ndarray) -> np.ndarray:
        return label_features(observations, self.layout, self.thresholds.numpy(force=True), self.max_margin)
