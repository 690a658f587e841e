"""Live series, decided one reading at a time."""

from typing import Any

import numpy as np

from emc_agents.base import Agent
from emc_agents.estimator import inputs, targets
from emc_gym import Decisions
from emc_gym.data.checks import whole_number
from emc_gym.envs import Runner

_POLICY = "policy"


class Stream:
    """One live series, or `n_series` that advance independently. Its memory never grows.

    `update` and `finish` return the `Decisions` so far, with arrays `[L]` for one series and `[B, L]` for several.
    An open label has the label −1, the step 0 and its latest probability. With `classes` there is one decision for
    each series, as in `EarlyClassifier.decide`. `series` names rows by index or by
    mask, and means all of them by default. Readings for a series that is done are ignored.
    """

    def __init__(
        self,
        agent: Agent,
        feature_names: tuple[str, ...],
        n_series: int | None = None,
        classes: np.ndarray | None = None,
        dtype: Any = np.float32,
    ) -> None:
        self._classes = classes
        self._dtype = np.dtype(dtype)
        self._agent = agent
        self._feature_names = feature_names
        self._single = n_series is None
        self._rows = np.arange(1 if n_series is None else whole_number(n_series, "n_series"))
        self._runner = Runner(agent.model_, agent.cost, self._rows.shape)
        self._runner.start(np.full(self._rows.shape, self._runner.limit))
        # As in Stable-Baselines3, these have the series on their second-last axis.
        self._policy_state: tuple[np.ndarray, ...] = ()

    @property
    def done(self) -> Any:
        """Whether every label has halted: a bool, or one for each series."""
        done = self._runner.episode.done
        return bool(done[0]) if self._single else done.copy()

    def update(self, x: Any, series: Any = None) -> Decisions:
        """Read the next step: `[M]`, or `[B, M]` for B series. NaN means not measured."""
        rows = self._chosen(series)
        readings = inputs.readings(x, self._feature_names, None if self._single else len(rows), self._dtype)
        done = self._runner.episode.done
        if series is None and not np.count_nonzero(done):
            self._policy_state = self._play(self._runner, readings, self._policy_state)
        elif (running := ~done[rows]).any():
            self._read(readings[running], rows[running])
        return self._decisions(rows)

    def finish(self, series: Any = None) -> Decisions:
        """The series have ended: halt their open labels on the last reading."""
        rows = self._chosen(series)
        part = self._runner.take(rows)
        if (part.episode.t == 0).any():
            raise ValueError(f"Series {rows[part.episode.t.argmin()]} has had no reading, so it cannot be decided.")
        part.finish()
        self._runner.put(rows, part)
        return self._decisions(rows)

    def restart(self, series: Any = None) -> None:
        """Forget the series, so that their rows can take new ones."""
        rows = self._chosen(series)
        self._runner.restart(rows, self._runner.limit)
        for part in self._policy_state:
            part[..., rows, :] = 0

    def state(self) -> dict[str, np.ndarray]:
        """A copy of all that the readings have changed, as named arrays. `np.savez` can write it."""
        policy = {f"{_POLICY}_{i}": part for i, part in enumerate(self._policy_state)}
        return {name: array.copy() for name, array in (self._runner.state() | policy).items()}

    def restore(self, state: Any) -> None:
        """Go on from the `state` of an equally wide stream of the same classifier."""
        own = self._runner.state()
        for name, array in own.items():
            if name not in state or np.shape(state[name]) != array.shape:
                raise ValueError(f"This state is from another model or number of series: its {name} does not fit.")
        self._runner.restore({name: np.array(state[name]) for name in own})
        self._policy_state = tuple(np.array(state[f"{_POLICY}_{i}"]) for i in range(len(state) - len(own)))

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
        part = self._runner.take(rows)
        state = self._play(part, x, tuple(array[..., rows, :] for array in self._policy_state))
        self._runner.put(rows, part)
        self._keep_policy_state(state, rows)

    def _play(self, runner: Runner, x: np.ndarray, state: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
        """One step of all the runner's series. Returns the policy's next state."""
        runner.read(x)
        action, state = self._agent.predict(runner.observation(), state or None, runner.episode.t == 1)
        runner.act(action.T.astype(bool))
        return tuple(np.array(part) for part in state) if state else ()

    def _keep_policy_state(self, state: tuple[np.ndarray, ...], rows: np.ndarray) -> None:
        if not self._policy_state:
            shapes = [(*array.shape[:-2], len(self._rows), array.shape[-1]) for array in state]
            self._policy_state = tuple(np.zeros(shape, array.dtype) for shape, array in zip(shapes, state, strict=True))
        for kept, array in zip(self._policy_state, state, strict=True):
            kept[..., rows, :] = array

    def _decisions(self, rows: np.ndarray) -> Decisions:
        decisions = self._runner.decisions(0 if self._single else rows)
        return decisions if self._classes is None else targets.one_decision_each(decisions, self._classes)
