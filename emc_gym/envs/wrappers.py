"""The per-label features and the per-label view of one env."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from emc_gym.envs.label_features import Slots
from emc_gym.envs.problem import Problem
from emc_gym.envs.unwrapping import unwrap


def problem_under(wrapper: object, env: Any, kind: type) -> Problem:
    """The problem of `env`, which must be of that `kind` and give its own observations."""
    name = type(wrapper).__name__
    if not isinstance(env, kind):
        raise TypeError(
            f"{name} wraps a Gymnasium {kind.__name__}; got {env!r}. LabelFeatures and PerLabel are for one env, "
            "VectorLabelFeatures and VectorPerLabel for a vector env."
        )
    problem, wrappers = unwrap(env)
    if wrappers:
        raise ValueError(f"{name} reads the env's own observations, so apply it before {', '.join(wrappers)}.")
    return problem


def label_action_space(problem: Problem) -> spaces.Space[Any]:
    """One label's part of the env's action."""
    if problem.actions.format == "discrete":
        raise ValueError('The per-label view needs an action for each label: leave out action_format="discrete".')
    return spaces.Box(-1, 1, (1,)) if problem.actions.format == "box" else spaces.Discrete(2)


class LabelFeatures(gym.ObservationWrapper[np.ndarray, Any, np.ndarray], RecordConstructorArgs):
    """Observations become `[L, F]`, a row for each label. Actions and rewards stay joint.

    A row is `[4 features, model state, which label (L), halted]`; see `label_features`. A network that maps
    the last axis to one number gives the halting log-odds of all labels.
    """

    def __init__(self, env: gym.Env[np.ndarray, Any]) -> None:
        problem = problem_under(self, env, gym.Env)
        RecordConstructorArgs.__init__(self)
        gym.ObservationWrapper.__init__(self, env)
        self.slots = Slots(problem)
        self.observation_space = self.slots.space(problem.model.n_labels)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return self.slots(observation)


class PerLabel(gym.Wrapper[np.ndarray, Any, np.ndarray, Any], RecordConstructorArgs):
    """An episode is one label of one series: an ordinary stopping problem with two actions.

    It observes that label's row of `LabelFeatures`, acts in `Discrete(2)` (or `Box(-1, 1, (1,))` with
    `action_format="box"`) and earns that label's reward. The other labels wait, and halt with it.
    `reset` draws the label, or takes `options={"label": l}`. Every info has it as `label`.

    It ignores the other labels, and so cannot express the best policy under shared delay or subset loss.
    """

    def __init__(self, env: gym.Env[np.ndarray, Any]) -> None:
        problem = problem_under(self, env, gym.Env)
        RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        self.slots = Slots(problem)
        self.observation_space = self.slots.space()
        self.action_space = label_action_space(problem)
        self._n_labels = problem.model.n_labels

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        label = (options or {}).get("label")
        if label is not None and label not in range(self._n_labels):
            raise ValueError(f"label must be a whole number from 0 to {self._n_labels - 1}; got {label!r}.")
        observation, info = self.env.reset(seed=seed, options=options)
        self._label = int(self.np_random.integers(self._n_labels) if label is None else label)
        info["label"] = self._label
        return self.slots(observation)[self._label], info

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if np.size(action) != 1:
            raise ValueError(f"The action of one label is one number; got shape {np.shape(action)}.")
        observation, _, terminated, truncated, info = self.env.step(np.repeat(action, self._n_labels))
        info["label"] = self._label
        reward = float(info["label_rewards"][self._label])
        return self.slots(observation)[self._label], reward, terminated, truncated, info
