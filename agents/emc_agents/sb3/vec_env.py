"""The native vector env behind Stable-Baselines3's VecEnv interface."""

import time
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from emc_gym.envs import EMCVectorEnv, Problem
from emc_gym.envs.problem import ProblemView


class EMCVecEnv(ProblemView, VecEnv):
    """`num_envs` episodes of an emc-gym env, batched natively, for SB3. It reports episodes as `Monitor` does.

    Args:
        env_id: Such as `"EMC-Evidence-v0"`.
        **arguments: The env's, as for `gym.make`.
    """

    def __init__(self, env_id: str = "EMC-v0", num_envs: int = 1, **arguments: Any) -> None:
        batch = gym.make_vec(env_id, num_envs, autoreset_mode=AutoresetMode.SAME_STEP, **arguments)
        assert isinstance(batch, EMCVectorEnv)
        self.batch = batch
        self._view = self._wrapped()
        self._slots_per_series = self._view.num_envs // batch.num_envs
        super().__init__(self._view.num_envs, self._view.single_observation_space, self._view.single_action_space)
        self._returns = np.zeros(self.num_envs)
        self._lengths = np.zeros(self.num_envs, int)
        self._start_time = time.time()

    @property
    def problem(self) -> Problem:  # type: ignore[override]
        return self.batch.problem

    def _wrapped(self) -> VectorEnv:
        """The vector env whose envs SB3 sees."""
        return self.batch

    def reset(self) -> np.ndarray:
        chosen = [(options or {}).get("index") for options in self._options[:: self._slots_per_series]]
        observations, info = self._view.reset(seed=self._seeds[0], options={"index": chosen})
        self.reset_infos = [self._reset_info(index) for index in info["index"].tolist()]
        self._returns[:] = 0
        self._lengths[:] = 0
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, _, info = self.batch.step(self._actions)
        series = info["index"].tolist()
        infos = [
            {"index": index, "label_rewards": row} for index, row in zip(series, info["label_rewards"], strict=True)
        ]
        for row, outcome in self._outcomes(info, dones):
            infos[row].update(outcome, terminal_observation=info["final_obs"][row])
            self.reset_infos[row] = self._reset_info(series[row])
        self._record_episodes(rewards, 1, dones, infos)
        return observations, rewards.astype(np.float32), dones, infos

    def _reset_info(self, index: int) -> dict[str, Any]:
        return {"index": index, "label_rewards": np.zeros(self.batch.problem.actions.n_labels)}

    def _record_episodes(
        self, rewards: np.ndarray, steps: np.ndarray | int, dones: np.ndarray, infos: list[dict[str, Any]]
    ) -> None:
        """Add `Monitor`'s summary to the infos of the episodes that have ended."""
        self._returns += rewards
        self._lengths += steps
        rows = dones.nonzero()[0]
        returns = self._returns[rows].tolist()
        lengths = self._lengths[rows].tolist()
        elapsed = time.time() - self._start_time
        for row, total, length in zip(rows.tolist(), returns, lengths, strict=True):
            infos[row]["episode"] = {"r": total, "l": length, "t": elapsed}
        self._returns[rows] = 0
        self._lengths[rows] = 0

    @staticmethod
    def _outcomes(info: dict[str, Any], dones: np.ndarray) -> list[tuple[int, dict[str, Any]]]:
        """Each finished series' row and last info."""
        rows = dones.nonzero()[0]
        if len(rows) == 0:
            return []
        columns = [info["final_info"][key][rows] for key in ("index", "steps", "proba", "labels")]
        outcomes = [
            {"index": index, "steps": steps, "proba": proba, "labels": labels, "TimeLimit.truncated": False}
            for index, steps, proba, labels in zip(*columns, strict=True)
        ]
        return list(zip(rows.tolist(), outcomes, strict=True))

    def close(self) -> None:
        self.batch.close()

    def get_images(self) -> list[np.ndarray | None]:
        return list(self.batch.render())

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        owner = self if attr_name in ("observation_space", "action_space") else self.batch
        return [getattr(owner, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise ValueError(f"These envs are one object, so {attr_name!r} cannot be set for only some of them.")
        setattr(self.batch, attr_name, value)

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **method_kwargs: Any
    ) -> list[Any]:
        results = self.batch.call(method_name, *method_args, **method_kwargs)
        return [results[i // self._slots_per_series] for i in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]
