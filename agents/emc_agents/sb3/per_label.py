"""Each label as an episode of its own, under one shared policy."""

from collections.abc import Generator
from math import ceil
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer, RolloutBuffer
from stable_baselines3.common.type_aliases import RolloutBufferSamples
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from emc_agents.sb3.features import LabelFeatures
from emc_agents.sb3.vec_env import EMCVecEnv
from emc_gym.envs.label_features import FEATURE_BOUND, slot_size


class PerLabelVecEnv(EMCVecEnv):
    """`num_envs` series as `num_envs · L` slots; slot `i · L + l` decides label `l` of series `i`.

    A slot observes `LabelFeatures.slots`, acts in `Discrete(2)` (or `Box(-1, 1, (1,))` with
    `action_format="box"`) and earns its own label's reward. A series' slots advance and reset together.
    A slot is done when its label halts, then idles, and is done once more when the series ends.
    The buffers below keep idle steps out of the updates. SB3 counts L timesteps for a series' one step.
    """

    def __init__(
        self, env_id: str = "EMC-v0", num_envs: int = 1, action_format: str = "discrete", **arguments: Any
    ) -> None:
        if action_format not in ("discrete", "box"):
            raise ValueError(f"A slot's action_format is 'discrete' or 'box'; got {action_format!r}.")
        super().__init__(
            env_id, num_envs, action_format="box" if action_format == "box" else "multi-binary", **arguments
        )

    def _slots_and_spaces(self) -> tuple[int, gym.Space[Any], gym.Space[Any]]:
        self.features = LabelFeatures(self.model, self.cost)
        bound = max(FEATURE_BOUND, self.model.state_bound if self.model.state_size else 0)
        return (
            self.batch.num_envs * self.model.n_labels,
            spaces.Box(-bound, bound, (slot_size(self.layout),)),
            spaces.Box(-1, 1, (1,)) if self.problem.actions.format == "box" else spaces.Discrete(2),
        )

    def reset(self) -> np.ndarray:
        self._slots = self.features.slots(super().reset())
        return self._slots.copy()

    def step_wait(self) -> VecEnvStepReturn:
        n_labels = self.model.n_labels
        before = self._slots
        observations, _, ended, _, info = self.batch.step(np.reshape(self._actions, (-1, n_labels)))
        self._slots = self.features.slots(observations)
        dones = (self._slots[:, -1] > before[:, -1]) | ended.repeat(n_labels)

        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        terminal = before[dones]
        terminal[:, -1] = 1
        for slot, observation in zip(dones.nonzero()[0].tolist(), terminal, strict=True):
            infos[slot]["terminal_observation"] = observation
        for row, outcome in self._outcomes(info, ended):
            infos[row * n_labels].update(outcome)
        return self._slots.copy(), info["label_rewards"].astype(np.float32).ravel(), dones, infos


class OpenRolloutBuffer(RolloutBuffer):
    """For `rollout_buffer_class=`: trains on a `PerLabelVecEnv`'s open labels only."""

    def get(self, batch_size: int | None = None) -> Generator[RolloutBufferSamples, None, None]:
        (shuffled,) = super().get()
        is_open = (shuffled.observations[:, -1] == 0).nonzero()[:, 0]
        n_batches = max(ceil(len(is_open) / batch_size), 1) if batch_size else 1
        for rows in is_open.tensor_split(n_batches):
            if len(rows):
                yield RolloutBufferSamples(*(field[rows] for field in shuffled))


class OpenReplayBuffer(ReplayBuffer):
    """For `replay_buffer_class=`: stores a `PerLabelVecEnv`'s open labels only."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # The count of open labels varies from step to step, so they go end to end in one column.
        kwargs.update(n_envs=1, handle_timeout_termination=False, optimize_memory_usage=False)
        super().__init__(*args, **kwargs)

    def add(
        self,
        obs: np.ndarray,
        next_obs: np.ndarray,
        action: np.ndarray,
        reward: np.ndarray,
        done: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        rows = np.flatnonzero(obs[:, -1] == 0)
        places = (self.pos + np.arange(len(rows))) % self.buffer_size
        stores = self.observations, self.next_observations, self.actions, self.rewards, self.dones
        for store, values in zip(stores, (obs, next_obs, action, reward, done), strict=True):
            store[places, 0] = values[rows].reshape(len(rows), *store.shape[2:])
        self.full = self.full or self.pos + len(rows) >= self.buffer_size
        self.pos = (self.pos + len(rows)) % self.buffer_size
