"""RHC's Halting Policy Network (Eq. 12), which acts in NumPy and trains in torch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from emc_agents.hazard import HazardPolicy, Memory
from emc_agents.policy import Observation
from emc_gym import Cost, logistic
from emc_gym.envs.label_features import other_labels
from emc_gym.saving.fields import Floats, Positive

MAX_MARGIN = 6.0


def policy_inputs(
    features: np.ndarray, proba: np.ndarray, time: np.ndarray, margin: np.ndarray, max_margin: float
) -> tuple[np.ndarray, np.ndarray]:
    """What all labels see, `[H_t, ŷ_t, t, 1]`, and each label's own distance from its decision threshold."""
    shared = np.concatenate((features, proba, time, np.ones_like(time)), axis=-1)
    return shared, np.minimum(np.abs(margin), np.float32(max_margin))[..., None]


def with_other_labels(own: np.ndarray, proba: np.ndarray, is_open: np.ndarray, cost: Cost) -> np.ndarray:
    """If the cost couples labels, each also sees a summary of the others."""
    if not cost.couples_labels:
        return own
    return np.concatenate((own, other_labels(proba, is_open, cost)), axis=-1)


def linear_network(weights: Any, shared: Any, own: Any) -> Any:
    """Eq. 12 before its sigmoid, for arrays and tensors alike: `weights [..., L, inputs]` to `[..., B, L]`."""
    n_shared = shared.shape[-1]
    logits = shared @ weights[..., :n_shared].mT
    for i in range(own.shape[-1]):
        logits = logits + own[..., i] * weights[..., None, :, n_shared + i]
    return logits


@dataclass(eq=False)
class HaltingNetwork(HazardPolicy):
    """Its `weights [L, inputs]` are over the two `policy_inputs`, `with_other_labels`."""

    weights: Floats
    max_margin: Positive = MAX_MARGIN

    joint = True

    def logits(self, seen: Observation, memory: Memory = ()) -> tuple[np.ndarray, Memory]:
        shared, own = policy_inputs(seen.features, seen.proba, seen.time, _own_margins(seen), self.max_margin)
        return linear_network(self.weights, shared, with_other_labels(own, seen.proba, seen.halted == 0, seen.cost)), ()


@dataclass(eq=False)
class HaltingNetworkPerLabel(HazardPolicy):
    """For one model for each label: `weights [L, 1, V + 4]` of L networks, which each see only their own."""

    weights: Floats
    max_margin: Positive = MAX_MARGIN

    def logits(self, seen: Observation, memory: Memory = ()) -> tuple[np.ndarray, Memory]:
        n_series, n_labels = seen.proba.shape
        time = np.broadcast_to(seen.time, seen.proba.shape)
        parts = seen.features, seen.proba, time, _own_margins(seen)
        features, proba, time, margin = (part.reshape(n_series, n_labels, -1).swapaxes(0, 1) for part in parts)
        logits = linear_network(self.weights, *policy_inputs(features, proba, time, margin, self.max_margin))
        return logits[:, :, 0].T, ()


def _own_margins(seen: Observation) -> np.ndarray:
    """Each label's, as in training, even if they are classes."""
    return logistic.margin(np.ascontiguousarray(seen.proba), seen.cost.thresholds(seen.proba.shape[1]))
