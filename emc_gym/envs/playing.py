"""An agent's decisions on whole series."""

from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import numpy as np

from emc_gym.data import Series
from emc_gym.decisions import Decisions
from emc_gym.envs.actions import Actions
from emc_gym.envs.playback import Playback
from emc_gym.envs.problem import Problem

_BATCH = 2048


class Predictor(Protocol):
    """Anything with Stable-Baselines3's `predict`."""

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = ...
    ) -> tuple[np.ndarray, Any]: ...


@runtime_checkable
class OfflinePredictor(Protocol):
    """Needs more than observations, as a bound or another library's classifier does."""

    def decide_all(self, problem: Problem) -> Decisions: ...


def play(agent: Predictor | OfflinePredictor, problem: Problem, deterministic: bool = True) -> Decisions:
    """The agent's decisions on every series of `problem`."""
    if isinstance(agent, OfflinePredictor):
        return agent.decide_all(problem)
    return play_series(agent, problem.data, problem.runner, problem.actions, deterministic)


def play_series(
    agent: Predictor,
    series: Series,
    make_runner: Callable[[tuple[int, ...]], Playback],
    actions: Actions,
    deterministic: bool = True,
) -> Decisions:
    """Play `series` in batches, each through a runner of that shape."""
    # A batch runs until its longest series is decided, so series of like length go together.
    by_length = np.argsort(series.lengths, kind="stable")
    parts = []
    for start in range(0, len(series), _BATCH):
        index = by_length[start : start + _BATCH]
        runner = make_runner(index.shape)
        runner.start_series(index)
        _play_batch(agent, runner, series.lengths[index], actions, deterministic)
        parts.append(runner.decisions())
    return Decisions.stacked(parts, series.ids, order=np.argsort(by_length))


def _play_batch(agent: Predictor, runner: Playback, lengths: np.ndarray, actions: Actions, deterministic: bool) -> None:
    state = None
    for t in range(1, min(runner.limit, int(lengths.max())) + 1):
        running = ~runner.episode.done & (t <= lengths)
        if not running.any():
            break
        runner.read_rows(np.flatnonzero(running))
        # The agent is shown every row, since its state may take any form and so cannot be cut down.
        action, state = agent.predict(
            runner.observation(), state=state, episode_start=np.full(len(lengths), t == 1), deterministic=deterministic
        )
        runner.act(actions.decode(action, lengths.shape) & running)
