"""Live series, decided one reading at a time."""

from typing import Any

import numpy as np

from emc_agents.base import Agent
from emc_agents.estimator import inputs
from emc_gym import Dataset, Decisions
from emc_gym.data.checks import whole_number
from emc_gym.envs import Episode
from emc_gym.models.paths import walk


class Stream:
    """One live series, or `n_series` that advance independently. Its memory never grows.

    `update` and `finish` return the `Decisions` so far, with arrays `[L]` for one series and `[B, L]` for several.
    An open label has the label −1, the step 0 and its latest probability. `series` names rows by index or by
    mask, and means all of them by default. Readings for a series that is done are ignored.
    """

    def __init__(self, agent: Agent, feature_names: tuple[str, ...], n_series: int | None = None) -> None:
        self._agent, self._model, self._feature_names = agent, agent.model_, feature_names
        self._single = n_series is None
        size = 1 if n_series is None else whole_number(n_series, "n_series")
        self._rows, self._thresholds = np.arange(size), agent.cost.thresholds(self._model.n_labels)
        self._episode = Episode(self._model.n_labels, np.full(size, self._model.horizon))
        self._memory = self._model.initial_state(size)
        self._agent_state: tuple[np.ndarray, ...] | None = None
        self._latest = np.full((size, self._model.n_labels), np.nan, np.float32)
        self._forced = np.zeros(self._latest.shape, bool)

    @property
    def done(self) -> Any:
        """Whether every label has halted: a bool, or one for each series."""
        return bool(self._episode.done[0]) if self._single else self._episode.done.copy()

    def update(self, x: Any, series: Any = None) -> Decisions:
        """Read the next step: `[M]`, or `[B, M]` for B series. NaN means not measured."""
        rows = self._chosen(series)
        self._read(inputs.readings(x, self._feature_names, None if self._single else len(rows)), rows)
        return self._decisions(rows)

    def finish(self, series: Any = None) -> Decisions:
        """The series have ended: halt their open labels on the last reading."""
        rows = self._chosen(series)
        ending = rows[~self._episode.done[rows]]
        episode = self._episode.take(ending)
        if (episode.t == 1).any():
            raise ValueError(f"Series {ending[episode.t.argmin()]} has had no reading, so it cannot be decided.")
        episode.t = episode.last_step = episode.t - 1
        self._advance(episode, ending, np.zeros_like(episode.open))
        return self._decisions(rows)

    def restart(self, series: Any = None) -> None:
        """Forget the series, so that their rows can take new ones."""
        rows = self._chosen(series)
        self._episode.put(rows, Episode(self._model.n_labels, np.full(len(rows), self._model.horizon)))
        self._memory[rows] = self._model.initial_state(len(rows))
        self._latest[rows], self._forced[rows] = np.nan, False
        for part in self._agent_state or ():
            part[..., rows, :] = 0

    def replay(self, data: Dataset, ongoing: bool) -> Decisions:
        """Read one whole series into each row, and unless they are `ongoing`, finish them."""
        for _, running, x in walk(data, self._model.horizon):
            if self._episode.done[running].all():
                break
            self._read(x, running)
        return self._decisions(self._rows) if ongoing else self.finish()

    def _chosen(self, series: Any) -> np.ndarray:
        if series is None:
            return self._rows
        try:
            rows = self._rows[np.atleast_1d(series) if np.size(series) else []]
        except IndexError as error:
            raise ValueError(f"series must name rows from 0 to {len(self._rows) - 1}: {error}.") from None
        if rows.ndim != 1 or len(np.unique(rows)) < len(rows):
            raise ValueError("series must be a flat list that names each row once; give one reading at a time.")
        return rows

    def _read(self, x: np.ndarray, rows: np.ndarray) -> None:
        live = ~self._episode.done[rows]
        x, rows = x[live], rows[live]
        if not len(rows):
            return
        episode = self._episode.take(rows)
        halted = ~episode.open.T
        features, proba, memory = self._model.step(x, halted, self._memory[rows])
        if not ((proba >= 0) & (proba <= 1)).all():
            raise ValueError(f"{self._model!r} gave a probability outside 0 to 1.")
        parts = features, proba, halted, episode.t[:, None] / self._model.horizon
        # As in Stable-Baselines3, an agent's state has the series on its second-last axis.
        state = self._agent_state and tuple(part[..., rows, :] for part in self._agent_state)
        halt, state = self._agent.predict(np.concatenate(parts, axis=1, dtype=np.float32), state, episode.t == 1)
        if state and not self._agent_state:
            self._agent_state = tuple(np.zeros_like(part.take(0 * self._rows, axis=-2)) for part in state)
        for kept, part in zip(self._agent_state or (), state or (), strict=True):
            kept[..., rows, :] = part
        self._memory[rows], self._latest[rows] = memory, proba
        self._advance(episode, rows, halt.T != 0)

    def _advance(self, episode: Episode, rows: np.ndarray, halt: np.ndarray) -> None:
        self._forced[rows] |= (episode.advance(halt, self._latest[rows].T) & ~halt).T
        self._episode.put(rows, episode)

    def _decisions(self, rows: np.ndarray) -> Decisions:
        steps = self._episode.steps.T[rows].astype(np.int64)
        proba = np.where(steps > 0, self._episode.proba.T[rows], self._latest[rows])
        labels = np.where(steps > 0, proba > self._thresholds, np.int8(-1))
        pick = 0 if self._single else slice(None)
        return Decisions(labels[pick], proba[pick], steps[pick], self._model.horizon, self._forced[rows][pick])
