"""The per-label features and the per-label view of a vector env."""

from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from emc_gym.envs.infos import masked
from emc_gym.envs.label_features import Slots, is_open
from emc_gym.envs.problem import Problem, ProblemView
from emc_gym.envs.unwrapping import unwrap
from emc_gym.envs.wrappers import label_action_space, problem_under


class _SlotsWrapper(ProblemView, VectorWrapper):
    def __init__(self, env: VectorEnv) -> None:
        problem = problem_under(self, env, VectorEnv)
        super().__init__(env)
        self.slots = Slots(problem)
        self.n_labels = problem.model.n_labels
        self.autoreset_mode = AutoresetMode(env.metadata["autoreset_mode"])

    @property
    def problem(self) -> Problem:  # type: ignore[override]
        return unwrap(self.env)[0]

    def __len__(self) -> int:
        return self.num_envs


class VectorLabelFeatures(_SlotsWrapper):
    """`LabelFeatures` for a vector env in any autoreset mode: observations are `[num_envs, L, F]`."""

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        self.single_observation_space = self.slots.space(self.n_labels)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        observations, info = self.env.reset(seed=seed, options=options)
        return self.slots(observations), info

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        if "final_obs" in info:
            ended = info["_final_obs"]
            info["final_obs"] = _scattered(self.slots(np.stack(info["final_obs"][ended])), ended)
        return self.slots(observations), rewards, terminated, truncated, info


class SlotStep(NamedTuple):
    """One step of all slots.

    Attributes:
        active: The slots whose label was open, so that their action counted.
        last_observations: One for each slot that is `terminated`: the one that it acted on, marked as halted.
        series_ended, series_info: The wrapped env's, with a row for each series.
    """

    observations: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    active: np.ndarray
    last_observations: np.ndarray
    series_ended: np.ndarray
    series_info: dict[str, Any]


class VectorPerLabel(_SlotsWrapper):
    """N series as `N · L` envs, or slots; slot `i · L + l` decides label `l` of series `i`.

    A slot observes, acts and earns as in `PerLabel`, and so sees nothing of the other labels. It is `terminated`
    once, when its label halts. It then idles until the series' other labels have halted: it earns 0, its action is
    ignored, and the last entry of its observation is 1. `info["active"]` is False for such a step, which is best left
    out of a loss. `info["index"]` is each slot's series. A list of seeds or of indices has one for each series.
    """

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        if self.autoreset_mode is AutoresetMode.DISABLED:
            raise ValueError(
                "A series' slots restart together, so VectorPerLabel needs NextStep or SameStep autoreset."
            )
        self.single_observation_space = self.slots.space()
        self.single_action_space = label_action_space(self.problem)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._latest: np.ndarray | None = None

    @property
    def num_envs(self) -> int:  # type: ignore[override]
        return self.env.num_envs * self.n_labels

    @property
    def unwrapped(self) -> Self:
        """Itself, since libraries such as TorchRL count the envs there. The env of whole series is `env`."""
        return self

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        if options and "reset_mask" in options:
            raise ValueError("A series' slots restart together, so VectorPerLabel takes no reset_mask.")
        observations, info = self.env.reset(seed=seed, options=options)
        self._latest = self.slots.flat(observations)
        return self._latest.copy(), self._info(info, np.zeros(self.num_envs, bool))

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        step = self.step_slots(actions)
        info = self._info(step.series_info, step.active)
        if self.autoreset_mode is AutoresetMode.SAME_STEP and step.terminated.any():
            final = {"final_obs": _scattered(step.last_observations, step.terminated), "final_info": {}}
            info |= masked(final, step.terminated)
        return step.observations, step.rewards, step.terminated, np.zeros(self.num_envs, bool), info

    def step_slots(self, actions: Any) -> SlotStep:
        """`step`, before its result is put in Gymnasium's form."""
        before = self._latest
        if before is None:
            raise ResetNeeded("Call reset() before step().")
        if np.size(actions) != self.num_envs:
            raise ValueError(f"The {self.num_envs} slots need one action each; got shape {np.shape(actions)}.")
        observations, _, ended, _, info = self.env.step(np.reshape(actions, (-1, self.n_labels)))
        self._latest = self.slots.flat(observations)
        active = is_open(before)
        terminated = active & (~is_open(self._latest) | ended.repeat(self.n_labels))
        last_observations = before[terminated]
        last_observations[:, -1] = 1
        rewards = info["label_rewards"]
        if "final_info" in info:  # Gymnasium's own vector envs have a last step's rewards only there.
            rewards = np.where(ended[:, None], info["final_info"]["label_rewards"], rewards)
        return SlotStep(self._latest.copy(), rewards.ravel(), terminated, active, last_observations, ended, info)

    def _info(self, series_info: dict[str, Any], active: np.ndarray) -> dict[str, Any]:
        info = {"index": series_info["index"].repeat(self.n_labels), "active": active}
        return masked(info, np.ones(self.num_envs, bool))


def _scattered(observations: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Gymnasium's `final_obs`: one of the `observations` for each env in `mask`, and None for the others."""
    final_obs = np.empty(len(mask), object)
    final_obs[mask] = np.fromiter(observations, object, len(observations))
    return final_obs
