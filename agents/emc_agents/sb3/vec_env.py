"""The native vector env behind Stable-Baselines3's VecEnv interface."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from emc_gym.envs import EMCVectorEnv
from emc_gym.envs.problem import ProblemView


class EMCVecEnv(ProblemView, VecEnv):
    """`num_envs` episodes of an emc-gym env, batched natively, for SB3.

    Args:
        env_id: Such as `"EMC-Evidence-v0"`.
        **arguments: The env's, as for `gym.make`.
    """

    def __init__(self, env_id: str = "EMC-v0", num_envs: int = 1, **arguments: Any) -> None:
        batch = gym.make_vec(env_id, num_envs, autoreset_mode=AutoresetMode.SAME_STEP, **arguments)
        assert isinstance(batch, EMCVectorEnv)
        self.batch = batch
        self.problem = batch.problem
        super().__init__(*self._slots_and_spaces())

    def _slots_and_spaces(self) -> tuple[int, gym.Space[Any], gym.Space[Any]]:
        return self.batch.num_envs, self.batch.single_observation_space, self.batch.single_action_space

    def reset(self) -> np.ndarray:
        slots = self.num_envs // self.batch.num_envs
        chosen = [options["index"] for options in self._options[::slots] if "index" in options]
        observations, info = self.batch.reset(seed=self._seeds[0], options={"index": chosen} if chosen else None)
        self.reset_infos = [{"index": index} for index in info["index"].repeat(slots).tolist()]
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, _, info = self.batch.step(self._actions)
        infos = [{"label_rewards": row} for row in info["label_rewards"]]
        for row, outcome in self._outcomes(info, dones):
            infos[row].update(outcome, terminal_observation=info["final_obs"][row])
            self.reset_infos[row] = {"index": int(info["index"][row])}
        return observations, rewards.astype(np.float32), dones, infos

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
        return [getattr(self.batch, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise ValueError(f"These envs are one object, so {attr_name!r} cannot be set for only some of them.")
        setattr(self.batch, attr_name, value)

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **method_kwargs: Any
    ) -> list[Any]:
        if method_name in ("reset", "step"):
            raise ValueError(f"These envs move together: call the VecEnv's own {method_name}().")
        result = getattr(self.batch, method_name)(*method_args, **method_kwargs)
        per_env = method_name in ("action_masks", "render")
        slots = self.num_envs // self.batch.num_envs
        return [result[i // slots] if per_env else result for i in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
