"""What one label's decision depends on, in a form that a network learns from quickly."""

import numpy as np

from emc_gym.envs.layout import Layout
from emc_gym.logistic import margin

N_LABEL_FEATURES = 4
CONFIDENCE = 1  # The place of the margin's size among them.
MAX_MARGIN = 6.0
FEATURE_BOUND = 3.0


def label_features(
    observations: np.ndarray, layout: Layout, thresholds: np.ndarray, max_margin: float = MAX_MARGIN
) -> np.ndarray:
    """Observations `[B, size]` to `[B, L, 4]`, each between −2 and 3.

    They are the label's log-odds beyond its decision threshold, the size of those, the expected error of deciding now
    as a share of the largest possible, and the time.
    """
    proba = np.ascontiguousarray(observations[:, layout.proba])
    side = margin(proba, thresholds).clip(-max_margin, max_margin) / np.float32(max_margin)
    risk = np.minimum(proba / thresholds, (1 - proba) / (1 - thresholds))
    time = np.broadcast_to(observations[:, layout.time], proba.shape)
    return np.stack((2 * side, 4 * np.abs(side) - 1, 4 * risk - 2, 4 * time - 2), axis=-1)


def slot_size(layout: Layout) -> int:
    return N_LABEL_FEATURES + layout.state_size + layout.n_labels + 1


def label_slots(observations: np.ndarray, layout: Layout, features: np.ndarray) -> np.ndarray:
    """`[B, L, slot_size]`, a row for each series and label: `[its features, model state, which label (L), halted]`."""
    slots = np.empty((len(observations), layout.n_labels, slot_size(layout)), np.float32)
    which_label = N_LABEL_FEATURES + layout.state_size
    slots[..., :N_LABEL_FEATURES] = features
    slots[..., N_LABEL_FEATURES:which_label] = observations[:, None, layout.state]
    slots[..., which_label:-1] = np.eye(layout.n_labels)
    slots[..., -1] = observations[:, layout.halted]
    return slots
