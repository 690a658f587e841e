"""The natively batched Gymnasium vector environment."""

from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from emc_gym.data.checks import whole_number
from emc_gym.envs import rendering
from emc_gym.envs.problem import Problem, ProblemView
from emc_gym.envs.simulation import Simulation


class EMCVectorEnv(ProblemView, VectorEnv):
    """`num_envs` episodes of `EMCEnv` over one model and one copy of the data.

    It takes `EMCEnv`'s arguments, and `autoreset_mode`, a `gymnasium.vector.AutoresetMode` or its value:

    - `NEXT_STEP` (default): the step after an end ignores that row's action, pays 0 and starts a new series.
    - `SAME_STEP`: the ending step starts a new series and reports `final_obs` and `final_info`.
    - `DISABLED`: restart finished rows with `reset(options={"reset_mask": terminated})`.

    `options={"index": ...}` takes one series for all rows or one for each. One generator draws the
    series of all rows, so a seed gives other series here than under `SyncVectorEnv`.
    """

    def __init__(
        self,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        reward: str = "outcome",
        render_mode: str | None = None,
        **problem: Any,
    ) -> None:
        self.num_envs = whole_number(num_envs, "num_envs")
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = rendering.METADATA | {"autoreset_mode": self.autoreset_mode}
        self.render_mode = rendering.checked_mode(render_mode)
        self.problem = Problem.from_arguments(**problem)
        self.single_observation_space = self.problem.observation_space()
        self.single_action_space = self.problem.actions.space()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._simulation = Simulation(self.problem, (self.num_envs,), reward)

    def reset(
        self, *, seed: int | list[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if isinstance(seed, list | tuple):
            seed = int(np.random.SeedSequence(seed).generate_state(1)[0])
        super().reset(seed=seed)
        simulation = self._simulation
        shape = (self.num_envs,)
        options = options or {}
        mask = np.array(options.get("reset_mask", np.ones(shape, bool)))
        if mask.shape != shape or mask.dtype != bool:
            raise ValueError(f"reset_mask must be bool of shape {shape}; got {mask.dtype} {mask.shape}.")
        if "index" in options:
            index = self.problem.series_index(options["index"], shape)[mask]
        else:
            index = self._draw(np.count_nonzero(mask))

        if mask.all():
            simulation.start(index)
        elif simulation.started:
            simulation.restart(mask.nonzero()[0], index)
            simulation.runner.read_rows(mask.nonzero()[0])
        else:
            raise ResetNeeded("Reset all envs once before resetting some of them with reset_mask.")
        return simulation.runner.observation(), self._start_info(mask)

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        simulation = self._simulation
        runner = simulation.runner
        mode = self.autoreset_mode
        if not simulation.started:
            raise ResetNeeded("Call reset() before step().")
        was_done = runner.episode.done.copy()
        if mode is AutoresetMode.DISABLED and was_done.any():
            raise ResetNeeded(
                f"The episode of env {was_done.argmax()} has ended: "
                'call reset(options={"reset_mask": terminated}) before step().'
            )

        simulation.act(self.problem.actions.decode(actions, (self.num_envs,)))
        terminated = runner.episode.done & ~was_done
        ended = terminated.nonzero()[0]
        outcome = simulation.outcome(terminated) if len(ended) else {}
        same_step = mode is AutoresetMode.SAME_STEP
        final_obs = self._final_obs(ended) if same_step else None

        restarting = terminated if same_step else was_done
        rows = restarting.nonzero()[0]
        if len(rows):
            simulation.restart(rows, self._draw(len(rows)))
        runner.read_next(finished=None if same_step else ended)
        rewards, label_rewards = simulation.rewards()

        info = _masked({"label_rewards": label_rewards.T}, ~was_done)
        if same_step and outcome:
            outcome["label_rewards"] = (label_rewards * terminated).T
            outcome = {"final_obs": final_obs, "final_info": _masked(outcome, terminated)}
        info |= _masked(outcome, terminated)
        if len(rows):
            info |= self._start_info(restarting | terminated)
        return runner.observation(), rewards, terminated, np.zeros(self.num_envs, bool), info

    def action_masks(self) -> np.ndarray:
        """One row for each env; see `Actions.masks`."""
        return self._simulation.action_masks()

    def scale_delay(self, factor: float) -> None:
        """From now on, charge `factor` times the cost's delay in the rewards. Scores do not change."""
        self._simulation.reward_function.scale_delay(factor)

    def render(self) -> Any:
        return tuple(rendering.render(self._simulation, self.render_mode, row) for row in range(self.num_envs))

    def _draw(self, count: Any) -> np.ndarray:
        return self.np_random.integers(len(self.problem.data), size=count)

    def _start_info(self, mask: np.ndarray) -> dict[str, Any]:
        return _masked({"index": self._simulation.runner.index * mask}, mask)

    def _final_obs(self, ended: np.ndarray) -> np.ndarray:
        final_obs = np.empty(self.num_envs, object)
        final_obs[ended] = np.fromiter(self._simulation.runner.observation(ended), object, len(ended))
        return final_obs


def _masked(info: dict[str, Any], mask: np.ndarray) -> dict[str, Any]:
    """Add Gymnasium's `_key` entries, which say which rows have each key."""
    masked = dict(info)
    for key in info:
        masked["_" + key] = mask.copy()
    return masked
