"""Each label as an episode of its own, under one shared policy."""

from collections.abc import Generator
from math import ceil
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer, RolloutBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples, RolloutBufferSamples
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from emc_agents.sb3.features import LabelFeatures
from emc_agents.sb3.vec_env import EMCVecEnv
from emc_gym.data.checks import whole_number
from emc_gym.envs.label_features import is_open
from emc_gym.envs.vector_wrappers import SlotStep, VectorPerLabel

_NONE = -1  # As a place in a replay buffer.


class PerLabelVecEnv(EMCVecEnv):
    """`num_envs` series as `num_envs · L` slots; slot `i · L + l` decides label `l` of series `i`.

    It is `emc_gym.wrappers.VectorPerLabel` for SB3. A slot acts in `Discrete(2)`, or `Box(-1, 1, (1,))` with
    `action_format="box"`. It is done once, when its label halts, and then idles until the series ends.
    The series' last info is in one of the slots that halt last.
    The buffers below keep idle steps out of the updates. SB3 counts L timesteps for a series' one step.
    A slot sees nothing of the other labels, which matters under shared delay or subset loss.
    """

    def __init__(
        self, env_id: str = "EMC-v0", num_envs: int = 1, action_format: str = "discrete", **arguments: Any
    ) -> None:
        if action_format not in ("discrete", "box"):
            raise ValueError(f"A slot's action_format is 'discrete' or 'box'; got {action_format!r}.")
        super().__init__(
            env_id, num_envs, action_format="box" if action_format == "box" else "multi-binary", **arguments
        )

    def _wrapped(self) -> VectorPerLabel:
        self.features = LabelFeatures(self.model, self.cost)
        self.per_label = VectorPerLabel(self.batch)
        return self.per_label

    def _step_slots(self, actions: np.ndarray) -> SlotStep:
        return self.per_label.step_slots(actions)

    def step_wait(self) -> VecEnvStepReturn:
        n_labels = self.per_label.n_labels
        step = self._step_slots(self._actions)
        dones = step.terminated
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for slot, observation in zip(dones.nonzero()[0].tolist(), step.last_observations, strict=True):
            infos[slot]["terminal_observation"] = observation
        last_to_halt = dones.reshape(-1, n_labels).argmax(axis=1)
        for row, outcome in self._outcomes(step.series_info, step.series_ended):
            infos[row * n_labels + last_to_halt[row]].update(outcome)
        self._record_episodes(step.rewards, step.active, dones, infos)
        return step.observations, step.rewards.astype(np.float32), dones, infos


class OpenRolloutBuffer(RolloutBuffer):
    """For `rollout_buffer_class=`: trains on a `PerLabelVecEnv`'s open labels only."""

    def get(self, batch_size: int | None = None) -> Generator[RolloutBufferSamples, None, None]:
        (shuffled,) = super().get()
        open_rows = is_open(shuffled.observations).nonzero()[:, 0]
        n_batches = max(ceil(len(open_rows) / batch_size), 1) if batch_size else 1
        for rows in open_rows.tensor_split(n_batches):
            if len(rows):
                yield RolloutBufferSamples(*(field[rows] for field in shuffled))


class OpenReplayBuffer(ReplayBuffer):
    """For `replay_buffer_class=`: stores a `PerLabelVecEnv`'s open labels only.

    Args:
        n_steps, gamma: For n-step returns. SB3 does not hand its own to a custom buffer, so give them
            as `replay_buffer_kwargs={"n_steps": 5, "gamma": 1.0}`.
    """

    def __init__(self, *args: Any, n_steps: int = 1, gamma: float = 1.0, **kwargs: Any) -> None:
        self.n_steps = whole_number(n_steps, "n_steps")
        self.gamma = gamma
        # The count of open labels varies from step to step, so they go end to end in one column.
        kwargs.update(n_envs=1, handle_timeout_termination=False, optimize_memory_usage=False)
        super().__init__(*args, **kwargs)
        self._successor = np.full(self.buffer_size, _NONE)  # Where the same label's next step is stored.
        self._latest: np.ndarray | None = None  # Where each slot's last step is, if its label is still open.

    def reset(self) -> None:
        super().reset()
        self._latest = None

    def add(
        self,
        obs: np.ndarray,
        next_obs: np.ndarray,
        action: np.ndarray,
        reward: np.ndarray,
        done: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        rows = np.flatnonzero(is_open(obs))
        places = (self.pos + np.arange(len(rows))) % self.buffer_size
        stores = self.observations, self.next_observations, self.actions, self.rewards, self.dones
        for store, values in zip(stores, (obs, next_obs, action, reward, done), strict=True):
            store[places, 0] = values[rows].reshape(len(rows), *store.shape[2:])
        if self.n_steps > 1:
            self._link(rows, places, done)
        self.full = self.full or self.pos + len(rows) >= self.buffer_size
        self.pos = (self.pos + len(rows)) % self.buffer_size

    def _link(self, slots: np.ndarray, places: np.ndarray, done: np.ndarray) -> None:
        """Note that the steps just stored at `places` follow the last ones of these `slots`."""
        self._successor[places] = _NONE
        if self._latest is not None:
            previous = self._latest[slots]
            # A reset of the env cuts an episode short without a `done`.
            unbroken = (self.next_observations[previous, 0] == self.observations[places, 0]).all(axis=1)
            follows = (previous != _NONE) & unbroken
            self._successor[previous[follows]] = places[follows]
        self._latest = np.full(len(done), _NONE)
        self._latest[slots] = np.where(done[slots], _NONE, places)

    def _get_samples(self, batch_inds: np.ndarray, env: VecNormalize | None = None) -> ReplayBufferSamples:
        first = super()._get_samples(batch_inds, env)
        if self.n_steps == 1:
            return first
        places = batch_inds
        returns = self._normalize_reward(self.rewards[places], env)
        discounts = np.full_like(returns, self.gamma)
        for _ in range(self.n_steps - 1):
            goes_on = self._successor[places] != _NONE
            places = np.where(goes_on, self._successor[places], places)
            returns += goes_on[:, None] * discounts * self._normalize_reward(self.rewards[places], env)
            discounts[goes_on] *= self.gamma
        last = super()._get_samples(places, env)
        return first._replace(
            next_observations=last.next_observations,
            dones=last.dones,
            rewards=self.to_torch(returns),
            discounts=self.to_torch(discounts),
        )
