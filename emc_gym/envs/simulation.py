"""A model stepped through an episode: what every env and `evaluate` drive."""

from typing import Any

import numpy as np

from emc_gym.envs.episode import Episode
from emc_gym.envs.problem import Problem
from emc_gym.envs.rewards import REWARDS, Rewards, RiskRewards


class Simulation:
    """One series (`batch_shape=()`) or a batch (`(B,)`) being played.

    A step is `act`, then optionally `restart`, then `read`, then `rewards`. As in `Episode`, the batch
    axis is last, except in what is handed out: `observation` and `outcome` have it first.
    """

    episode: Episode
    index: Any

    def __init__(self, problem: Problem, batch_shape: tuple[int, ...], reward: str = "outcome") -> None:
        model = problem.model
        if reward not in REWARDS:
            raise ValueError(f"reward must be one of {', '.join(REWARDS)}; got {reward!r}.")
        if reward == "risk" and not model.calibrated:
            raise ValueError(
                f'reward="risk" needs a frozen, calibrated model, such as "bayes". {model!r} is not one, '
                'so a policy would be paid for its overconfidence. Use reward="shaped".'
            )
        self.problem = problem
        self.started = False
        self._proba = problem.layout.proba
        self._shaped = reward != "outcome"
        rewards = RiskRewards if reward == "risk" else Rewards
        self.payer = rewards(problem.cost, model.n_labels, model.horizon, len(batch_shape))
        self._all_stakes = self.payer.stakes(problem.data.Y)
        self._truth = np.nan_to_num(problem.data.Y, nan=-1).astype(np.int8)
        self._clock = (np.arange(model.horizon + 1) / model.horizon).astype(np.float32)
        self._label_share = np.full(model.n_labels, 1 / model.n_labels)
        self._source = _Replay(problem) if model.replayable else _Live(problem, batch_shape)

    def start(self, index: Any) -> None:
        """Begin the series `index` in every row, and read their first step."""
        self.index = index
        self.episode = Episode(len(self._label_share), self.problem.last_steps[index])
        self._stakes = self._all_stakes.take(index, axis=-1)
        self._source.start()
        self.started = True
        self.read()

    def restart(self, rows: np.ndarray, index: np.ndarray) -> None:
        """Begin the series `index` in `rows`; the next `read` gives their first step."""
        self.index[rows] = index
        self.episode.restart(rows, self.problem.last_steps[index])
        _set_rows(self._stakes, rows, self._all_stakes.take(index, axis=-1))
        self._source.restart(rows)

    def act(self, halt: np.ndarray) -> None:
        episode, proba = self.episode, self._output[self._proba]
        was_open, t = episode.open, episode.t
        self._paid = self.payer.paid(self._stakes, proba, t, was_open, episode.advance(halt, proba))
        if self._shaped:
            self._paid -= self.payer.potential(self._stakes, proba, t, was_open)
            self._waiting = episode.open.copy()

    def rewards(self) -> tuple[Any, np.ndarray]:
        """The last action's reward `[...]` and label rewards `[L, ...]`. Shaping needs the next reading."""
        paid = self._paid
        if self._shaped:
            paid = paid + self.payer.potential(self._stakes, self._output[self._proba], self.episode.t, self._waiting)
        return self._label_share.dot(paid), paid

    def read(self, resting: np.ndarray | None = None) -> None:
        """Show the model the current step, in all rows but `resting`, which keep what they had."""
        self._output = self._source.read(self.index, self.episode, resting)

    def action_masks(self) -> np.ndarray:
        return self.problem.actions.masks(self.episode.open.T)

    def observation(self, rows: np.ndarray | None = None) -> np.ndarray:
        parts = self._output, ~self.episode.open, self._clock[None, self.episode.t]
        return np.concatenate(parts if rows is None else [part.take(rows, axis=1) for part in parts]).T

    def outcome(self, done: Any = True) -> dict[str, Any]:
        """The end-of-episode info of the rows in the mask `done`, with zeros in the others."""
        labels = self._truth.take(self.index, axis=0).T.copy()
        return {
            "index": self.index * done,
            "steps": (self.episode.steps * done).T,
            "proba": (self.episode.proba * done).T,
            "labels": (labels * done).T,
        }


def _set_rows(array: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    """`array[..., rows] = values`, in memory order, which is four times as fast as NumPy's own order."""
    if array.flags.c_contiguous:
        places = np.arange(0, array.size, array.shape[-1])[:, None] + rows
        array.reshape(-1)[places] = values.reshape(places.shape)
    else:
        array[..., rows] = values


class _Replay:
    """Looks the model's output up in its precomputed paths."""

    def __init__(self, problem: Problem) -> None:
        self._outputs, self._before_start = problem.paths.outputs, problem.paths.starts - 1

    def start(self) -> None:
        pass

    def restart(self, rows: np.ndarray) -> None:
        pass

    def read(self, index: Any, episode: Episode, resting: np.ndarray | None) -> np.ndarray:
        return np.ascontiguousarray(self._outputs.take(self._before_start[index] + episode.t, axis=0).T)


class _Live:
    """Steps the model."""

    _state: np.ndarray
    _output: np.ndarray

    def __init__(self, problem: Problem, batch_shape: tuple[int, ...]) -> None:
        self._model, self._readings = problem.model, problem.data.readings
        self._before_start = problem.data.starts - 1
        self._n_rows = batch_shape[0] if batch_shape else 1
        # A model always sees a batch axis; these add and drop it for a single series.
        self._to_batch: Any = slice(None) if batch_shape else None
        self._from_batch: Any = slice(None) if batch_shape else 0

    def start(self) -> None:
        self._state = self._model.initial_state(self._n_rows)

    def restart(self, rows: np.ndarray) -> None:
        _set_rows(self._state.T, rows, self._model.initial_state(len(rows)).T)

    def read(self, index: Any, episode: Episode, resting: np.ndarray | None) -> np.ndarray:
        x = self._readings.take(self._before_start[index] + episode.t, axis=0)
        if resting is not None and len(resting) == 0:
            resting = None
        if resting is not None:
            # Stepping every row is cheapest. Those at rest go from a blank memory, so none passes the horizon.
            kept = self._state[resting]
            self.restart(resting)
        features, proba, state = self._model.step(x[self._to_batch], (~episode.open).T[self._to_batch], self._state)
        output = np.concatenate((features[self._from_batch].T, proba[self._from_batch].T), dtype=np.float32)
        if resting is not None:
            _set_rows(output, resting, self._output.take(resting, axis=1))
            _set_rows(state.T, resting, kept.T)
        self._output, self._state = output, state
        return output
