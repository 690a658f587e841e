"""A model's output at every step of every series."""

import numpy as np

from emc_gym.data import Dataset
from emc_gym.models.base import Model


class Paths:
    """Run `model` over whole series, up to its horizon.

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
        self.outputs = np.empty((self.lengths.sum(), model.state_size + model.n_labels), np.float32)
        self.proba = self.outputs[:, model.state_size :]
        if halting_steps is None:
            halting_steps = np.full(data.Y.shape, model.horizon)

        # Longest first, so that the series still running are always the leading rows.
        running = np.argsort(-self.lengths, kind="stable")
        state = model.initial_state(len(data))
        for read in range(self.lengths.max()):
            running = running[self.lengths[running] > read]
            features, proba, state = model.step(
                data.readings.take(data.starts[running] + read, axis=0),
                halting_steps[running] <= read,
                state[: len(running)],
            )
            self.outputs[self.starts[running] + read] = np.concatenate((features, proba), axis=1)
