"""A model's output at every step of every series."""

from collections.abc import Iterator

import numpy as np

from emc_gym.data import Dataset
from emc_gym.models.base import Model

_CHECKPOINTS, _EVEN_CHECKPOINTS = 48, 16


def walk(data: Dataset, horizon: int) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each step from 1, the series that reach it, and their readings.

    The longest series come first, so those still running are always the leading rows of the step before.
    """
    lengths = data.last_steps(horizon)
    running = np.argsort(-lengths, kind="stable")
    for read in range(lengths.max()):
        running = running[lengths[running] > read]
        yield read + 1, running, data.readings.take(data.starts[running] + read, axis=0)


def checkpoints(data: Dataset, horizon: int) -> np.ndarray:
    """At most 65 rising steps from 1 to the horizon: all of them if they are few, and densest where most series run."""
    if horizon <= _CHECKPOINTS + _EVEN_CHECKPOINTS:
        return np.arange(1, horizon + 1)
    lengths = data.last_steps(horizon)
    # Each series spreads a weight of 1 over its own steps, so one long series cannot thin out the others.
    weight = np.bincount(lengths, 1 / lengths, horizon + 1)[::-1].cumsum()[::-1][1:]
    shares = np.arange(1, _CHECKPOINTS + 1) / _CHECKPOINTS
    dense = np.searchsorted(weight.cumsum() / len(data), shares - 1e-9) + 1
    even = -(-np.arange(1, _EVEN_CHECKPOINTS + 1) * horizon // _EVEN_CHECKPOINTS)
    return np.unique([1, *dense.clip(max=horizon), *even])


class Paths:
    """Run `model` over whole series, up to its horizon. On its training series, a cross-fitted model is out of fold.

    Args:
        halting_steps: `[N, L]`, which sets the mask that the model reads. By default nothing halts.

    Attributes:
        outputs: `[steps of all series, V + L]`: state features, then probabilities.
        starts: `[N]`, the row at which each series begins.
        lengths: `[N]`, the rows of each series.
    """

    def __init__(self, model: Model, data: Dataset, halting_steps: np.ndarray | None = None) -> None:
        self.lengths = data.last_steps(model.horizon)
        self.starts = self.lengths.cumsum() - self.lengths
        out_of_fold = model.out_of_fold(data)
        self.outputs = self._run(model, data, halting_steps) if out_of_fold is None else out_of_fold
        self.proba = self.outputs[:, model.state_size :]

    def _run(self, model: Model, data: Dataset, halting_steps: np.ndarray | None) -> np.ndarray:
        if halting_steps is None:
            halting_steps = np.full(data.Y.shape, model.horizon)
        outputs = np.empty((self.lengths.sum(), model.state_size + model.n_labels), np.float32)
        state = model.initial_state(len(data))
        for t, running, x in walk(data, model.horizon):
            features, proba, state = model.step(x, halting_steps[running] < t, state[: len(running)])
            outputs[self.starts[running] + t - 1] = np.concatenate((features, proba), axis=1)
        return outputs
