"""What a policy sees through an env's wrappers, computed for a whole batch without stepping them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from emc_gym.envs.playing import Predictor
from emc_gym.envs.unwrapping import Layers, layers
from emc_gym.envs.vector_wrappers import VectorLabelFeatures, VectorPerLabel
from emc_gym.envs.wrappers import LabelFeatures, PerLabel

Transform = Callable[[np.ndarray], np.ndarray]

_PER_LABEL = (PerLabel, VectorPerLabel)


@contextmanager
def frozen_statistics(env: Any) -> Iterator[None]:
    """Inside the block, Gymnasium's normalising wrappers around `env` learn nothing."""
    learning = []
    while isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        if getattr(env, "update_running_mean", False):
            learning.append(env)
        env = env.env
    for wrapper in learning:
        wrapper.update_running_mean = False  # type: ignore[union-attr]
    try:
        yield
    finally:
        for wrapper in learning:
            wrapper.update_running_mean = True  # type: ignore[union-attr]


def has_batched_form(wrapper: Any) -> bool:
    return _batched_form(wrapper) is not None


def _batched_form(wrapper: Any) -> Transform | None:
    """Exact types only, since a subclass may do anything."""
    kind = type(wrapper)
    if kind in (LabelFeatures, VectorLabelFeatures):
        return wrapper.slots
    if kind in _PER_LABEL:
        return wrapper.slots.flat
    if kind is gym.wrappers.NormalizeObservation:
        return partial(_without_learning, wrapper, wrapper.observation)
    if kind is gym.wrappers.vector.NormalizeObservation:
        return partial(_without_learning, wrapper, wrapper.observations)
    if kind.__name__ == "VecNormalize":  # This package does not import SB3.
        return wrapper.normalize_obs
    return None


def _without_learning(wrapper: Any, normalise: Transform, observations: np.ndarray) -> np.ndarray:
    with frozen_statistics(wrapper):
        return normalise(observations)


class View:
    """Turns the env's own observations `[B, size]` into those of its outermost wrapper.

    Args:
        policy_space: The policy's observation space, if it has one. SB3's `PerLabelVecEnv` is an env and not a
            wrapper, so its slots are shown only to a policy that says it reads them.
    """

    def __init__(self, found: Layers, policy_space: Any) -> None:
        wrappers = list(found.wrappers)
        per_label = getattr(found.core, "per_label", None)
        if per_label is not None and getattr(policy_space, "shape", None) == per_label.single_observation_space.shape:
            wrappers.append(per_label)
        self.is_per_label = any(isinstance(wrapper, _PER_LABEL) for wrapper in wrappers)
        self._transforms = []
        for wrapper in reversed(wrappers):
            transform = _batched_form(wrapper)
            if transform is None:
                raise ValueError(
                    f"Of {', '.join(found.names)}, only emc_gym.wrappers and normalisation can be followed."
                )
            self._transforms.append(transform)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        for transform in self._transforms:
            observations = transform(observations)
        return observations

    def around(self, agent: Predictor) -> Predictor:
        """An agent of this view as one of the env itself."""
        return _ViewingAgent(agent, self) if self._transforms else agent


class _ViewingAgent:
    def __init__(self, agent: Predictor, view: View) -> None:
        self._agent = agent
        self._view = view

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[np.ndarray, Any]:
        seen = self._view(observation)
        starts = np.repeat(episode_start, len(seen) // len(observation))
        action, state = self._agent.predict(seen, state=state, episode_start=starts, deterministic=deterministic)
        if self._view.is_per_label:
            action = np.reshape(action, (len(observation), -1))
        return action, state


def joint_logits(logits: Transform, env: Any) -> Transform:
    """A policy's halting log-odds as a function of the env's own observations, for `emc_agents.FromLogits`.

    Args:
        logits: From a batch of the wrapped `env`'s observations to one log-odds of halting for each label in it.
        env: The env that the policy trained on, with its wrappers.
    """
    found = layers(env)
    return partial(_joint_logits, logits, View(found, env.observation_space), found.problem.model.n_labels)


def _joint_logits(logits: Transform, view: View, n_labels: int, observations: np.ndarray) -> np.ndarray:
    values = np.asarray(logits(view(observations)))
    if values.size != len(observations) * n_labels:
        raise ValueError(
            f"logits must give one number for each of {n_labels} labels of {len(observations)} series; got shape "
            f"{values.shape}. From the logits of two actions, return logits[..., 1] - logits[..., 0]."
        )
    return values.reshape(len(observations), n_labels)
