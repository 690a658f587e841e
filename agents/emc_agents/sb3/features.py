"""What one label's decision depends on."""

import numpy as np
import torch
from torch import Tensor, nn

from emc_gym import Cost, Model
from emc_gym.envs import Layout

_MAX_MARGIN = 6.0


class LabelFeatures(nn.Module):
    """Observations `[B, size]` to `[B, L, 4]`, each between about −2 and 2.

    They are the label's log-odds beyond the cost's decision threshold, the size of those,
    the expected error of deciding now, and the time.
    """

    size = 4
    SURENESS = 1
    thresholds: Tensor

    def __init__(self, model: Model, cost: Cost) -> None:
        super().__init__()
        self.layout, self.n_labels = Layout.of(model), model.n_labels
        self.thresholds = nn.Buffer(torch.tensor(cost.thresholds(model.n_labels)))

    def forward(self, observations: Tensor) -> Tensor:
        proba = observations[:, self.layout.proba].contiguous()
        margin = (proba.logit() - self.thresholds.logit()).clamp(-_MAX_MARGIN, _MAX_MARGIN)
        risk = torch.minimum(proba / self.thresholds, (1 - proba) / (1 - self.thresholds))
        time = observations[:, self.layout.time].expand_as(proba)
        return torch.stack((margin / 3, margin.abs() / 1.5 - 1, 4 * risk - 2, 4 * time - 2), dim=-1)

    @property
    def slot_size(self) -> int:
        return self.size + int(self.layout.state.stop) + self.n_labels + 1

    def slots(self, observations: np.ndarray) -> np.ndarray:
        """One row for each series and label: `[features, model state, which label (L), halted]`."""
        slots = np.empty((len(observations), self.n_labels, self.slot_size), np.float32)
        identity = self.slot_size - self.n_labels - 1
        slots[..., : self.size] = self(torch.tensor(observations)).numpy()
        slots[..., self.size : identity] = observations[:, None, self.layout.state]
        slots[..., identity:-1] = np.eye(self.n_labels)
        slots[..., -1] = observations[:, self.layout.halted]
        return slots.reshape(-1, self.slot_size)
