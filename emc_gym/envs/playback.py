"""Runners over series that are already in memory."""

from typing import Any

import numpy as np

from emc_gym.cost import Cost
from emc_gym.data import Series
from emc_gym.envs.runner import Runner
from emc_gym.models import Model, Paths


class Playback(Runner):
    """A runner that fetches its own readings.

    Args:
        ongoing: The series have not ended, so only the horizon forces a label to halt.

    Attributes:
        index: `[...]`, which of the `series` each row plays.
    """

    index: Any

    def __init__(
        self, model: Model, cost: Cost, batch_shape: tuple[int, ...], series: Series, ongoing: bool = False
    ) -> None:
        super().__init__(model, cost, batch_shape)
        self.series = series
        self._last_steps = np.full(len(series), self.limit) if ongoing else series.last_steps(model.step_limit)

    def start_series(self, index: Any) -> None:
        self.index = index
        self.start(self._last_steps[index])

    def restart_series(self, rows: np.ndarray, index: np.ndarray) -> None:
        self.index[rows] = index
        self.restart(rows, self._last_steps[index])

    def read_next(self, finished: np.ndarray | None = None) -> None:
        """`read` the next step of every row."""
        self.episode.next_step()
        self._step_model(self._current_rows(), finished)

    def read_rows(self, rows: np.ndarray) -> None:
        """`read` the next step of these rows alone. The model does no work for the others."""
        if len(rows) == len(self.index):
            self.read_next()
            return
        episode = self.episode
        episode.t[rows] += 1
        x = self.series.readings.take(self.series.row(self.index[rows], episode.t[rows]), axis=0)
        features, proba, memory = self.model.advance(x, ~episode.open[:, rows].T, self.memory.T, rows)
        self.memory = memory.T
        self.output[:, rows] = np.concatenate((features.T, proba.T))

    def _current_rows(self) -> np.ndarray:
        return self.series.readings.take(self.series.row(self.index, self.episode.t), axis=0)


class Replay(Playback):
    """Looks the model's output up in its precomputed paths, and so needs no memory."""

    def __init__(self, model: Model, cost: Cost, batch_shape: tuple[int, ...], paths: Paths) -> None:
        super().__init__(model, cost, batch_shape, paths.outputs)
        self._no_memory = np.zeros((0, *batch_shape), np.float32)

    def read_next(self, finished: np.ndarray | None = None) -> None:
        self.episode.next_step()
        self.output = np.ascontiguousarray(self._current_rows().T)

    def read_rows(self, rows: np.ndarray) -> None:
        self.episode.t[rows] += 1
        self.output = np.ascontiguousarray(self._current_rows().T)

    def _initial_memory(self, n_series: int) -> np.ndarray:
        return self._no_memory

    def _forget(self, rows: np.ndarray) -> None:
        pass
