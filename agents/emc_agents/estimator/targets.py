"""scikit-learn's conventions for a 1-D `y`: classes of any type, and answers without a label axis."""

from dataclasses import replace
from typing import Any

import numpy as np

from emc_gym import Decisions
from emc_gym.data.classes import is_flat, one_hot
from emc_gym.data.frames import is_pandas
from emc_gym.decisions import OPEN


def encoded(y: Any, classes: np.ndarray | None) -> Any:
    """A 1-D `y` of two `classes` as one label, the second being "yes". A pandas Series keeps its index."""
    if classes is None or len(classes) != 2 or classes.tolist() == [0, 1] or not is_flat(y):
        return y
    columns = one_hot(y, classes)
    strange = columns.sum(1) == 0
    if strange.any():
        raise ValueError(f"y holds {np.asarray(y, object)[strange][0]!r}, but the classes are {classes.tolist()}.")
    return type(y)(columns[:, 1], y.index, name=y.name) if is_pandas(y, "Series") else columns[:, 1]


def one_decision_each(decisions: Decisions, classes: np.ndarray) -> Decisions:
    """With `labels` that are classes, the probabilities of all K classes, and no label axis otherwise.

    An open series has the label −1; or None, unless the classes are whole numbers from 0.
    """
    proba = decisions.proba
    index = decisions.labels.argmax(-1)
    if proba.shape[-1] == 1:
        proba = np.concatenate((1 - proba, proba), axis=-1)
        index = decisions.labels[..., 0]
    steps = decisions.steps[..., 0]
    labels = classes[index]
    if not steps.all():
        has_room = classes.dtype.kind in "if" and classes.min() >= 0
        labels = np.where(steps == 0, np.array(OPEN if has_room else None), labels)
    forced = None if decisions.forced is None else decisions.forced[..., 0][()]
    return replace(decisions, labels=np.asarray(labels)[()], proba=proba, steps=steps[()], forced=forced)
