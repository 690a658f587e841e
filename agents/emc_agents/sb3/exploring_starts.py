"""Exploring starts: some episodes begin at a random step, so that late steps are always visited."""

from typing import Any

import numpy as np
from gymnasium import spaces

from emc_agents.sb3.per_label import PerLabelVecEnv
from emc_gym.envs.vector_wrappers import SlotStep

_HALTED = -1  # The place of that flag in a slot's observation.


class ExploringStartsVecEnv(PerLabelVecEnv):
    """A `PerLabelVecEnv` for training, in which a share of the series reach the policy at a random step.

    If a label's evidence comes late, waiting pays only once the policy has learnt what to do with that evidence.
    A policy that first learns to halt at once never sees it again, and stays there.

    Until its start, a series is read whatever the actions, and its slots look halted. So `OpenRolloutBuffer` and
    `OpenReplayBuffer` keep those steps out of the updates, and what is best at any step stays the same.

    Args:
        share: Of the `num_envs` series, rounded down. Their starts are uniform over the horizon. It is below 1,
            so that every rollout has something to learn from.
    """

    def __init__(self, env_id: str = "EMC-v0", num_envs: int = 1, *, share: float, **arguments: Any) -> None:
        if not 0 <= share < 1:
            raise ValueError(f"The share of exploring starts must be at least 0 and below 1; got {share!r}.")
        super().__init__(env_id, num_envs, **arguments)
        self._explores = np.arange(num_envs) < int(share * num_envs)
        self._wait_action = -1 if isinstance(self.action_space, spaces.Box) else 0

    def reset(self) -> np.ndarray:
        observations = super().reset()
        self._steps_to_start = self._draw_steps_to_start()
        observations[self._not_started, _HALTED] = 1
        return observations

    def _step_slots(self, actions: np.ndarray) -> SlotStep:
        actions = np.array(actions)  # A copy, since the algorithm stores the original.
        actions[self._not_started] = self._wait_action
        step = super()._step_slots(actions)
        self._steps_to_start = np.where(step.series_ended, self._draw_steps_to_start(), self._steps_to_start - 1)
        step.observations[self._not_started, _HALTED] = 1
        return step

    @property
    def _not_started(self) -> np.ndarray:
        """For each slot, whether its series has yet to reach the policy."""
        return (self._steps_to_start > 0).repeat(self.per_label.n_labels)

    def _draw_steps_to_start(self) -> np.ndarray:
        steps = self.batch.np_random.integers(self.model.horizon, size=self.batch.num_envs)
        return np.where(self._explores, steps, 0)
