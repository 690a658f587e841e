"""What one label's decision depends on, in a form that a network learns from quickly."""

from typing import Any

import numpy as np
from gymnasium import spaces

from emc_gym.cost import Cost
from emc_gym.envs.layout import Layout
from emc_gym.envs.problem import Problem
from emc_gym.logistic import margin

N_LABEL_FEATURES = 4
N_OTHER_FEATURES = 4
CONFIDENCE = 1  # The place of the margin's size among them.
RISK = 2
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
    risk = _relative_risk(proba, thresholds)
    time = np.broadcast_to(observations[:, layout.time], proba.shape)
    return np.stack((2 * side, 4 * np.abs(side) - 1, 4 * risk - 2, 4 * time - 2), axis=-1)


def other_labels(proba: np.ndarray, is_open: np.ndarray, cost: Cost) -> np.ndarray:
    """`[..., L]` to `[..., L, 4]`: what a label can know of the others, if the cost couples them.

    They are the share of the others that are open; the mean and the largest of those labels' risks, as shares of
    the largest possible; and the halted labels' total doubt, if the loss is subset loss.
    """
    n_others = max(proba.shape[-1] - 1, 1)
    risk = _relative_risk(proba, cost.thresholds(proba.shape[-1])) * is_open
    doubt = (1 - proba) * ~is_open * (cost.loss == "subset")
    ranked = np.sort(risk, axis=-1)
    largest = ranked[..., -1:]
    second = ranked[..., -2:-1] if proba.shape[-1] > 1 else 0 * largest
    features = (
        (is_open.sum(-1, keepdims=True) - is_open) / n_others,
        (risk.sum(-1, keepdims=True) - risk) / n_others,
        np.where(risk == largest, second, largest),
        np.broadcast_to(np.minimum(doubt.sum(-1, keepdims=True), 1), risk.shape),
    )
    return np.stack(features, axis=-1, dtype=np.float32)


def _relative_risk(proba: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return np.minimum(proba / thresholds, (1 - proba) / (1 - thresholds))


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


def is_open(slots: Any) -> Any:
    """Which slots, in an array or a tensor, have an open label. It holds for standardised slots too."""
    return slots[..., -1] <= 0


class Slots:
    """Turns a problem's observations `[..., size]` into `[..., L, slot_size]`, as `label_slots` has them."""

    def __init__(self, problem: Problem) -> None:
        self.layout = problem.layout
        self._thresholds = problem.cost.thresholds(self.layout.n_labels)
        self._bound = max(FEATURE_BOUND, problem.model.state_bound if self.layout.state_size else 0)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        batch = np.atleast_2d(observations)
        slots = label_slots(batch, self.layout, label_features(batch, self.layout, self._thresholds))
        return slots if observations.ndim > 1 else slots[0]

    def flat(self, observations: np.ndarray) -> np.ndarray:
        """`[B · L, slot_size]`: row `i · L + l` is label `l` of series `i`."""
        return self(observations).reshape(-1, slot_size(self.layout))

    def space(self, *leading_shape: int) -> spaces.Box:
        return spaces.Box(-self._bound, self._bound, (*leading_shape, slot_size(self.layout)))
