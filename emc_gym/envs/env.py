"""The Gymnasium environment."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded

from emc_gym.envs import rendering
from emc_gym.envs.cotraining import EpisodeTrainer
from emc_gym.envs.infos import Info
from emc_gym.envs.problem import Problem, ProblemView
from emc_gym.envs.simulation import Simulation
from emc_gym.models import Model


class EMCEnv(ProblemView, gym.Env[np.ndarray, np.ndarray]):
    """Early multi-label classification: a model reads a series, and the agent says when each label is final.

    ## Action
    `MultiBinary(L)`: 1 halts a label and locks the model's current probability for it, 0 waits.
    Halting a halted label does nothing.

    ## Observation
    A float32 `Box`, `[model state, probabilities (L), halted mask (L), t / horizon]`, after reading
    step `t`. `layout` has the slices. `reset` has already read the first step. Under subset loss an open
    label's probability is given that the locked decisions are true, and a halted label's is that its own is.

    ## Reward
    The mean over labels of `info["label_rewards"]`. A label's rewards add up to `1 − 2·cost`: it pays
    for each step that it reads, and earns `1 − 2·error` when it halts. An unknown label earns 0.
    A cost that labels share is paid by those that cause it, and the return is still `1 − 2·cost`.

    ## Episode end
    `terminated` once every label has halted. Open labels halt at the series' end or the model's
    horizon. Never `truncated`. Every info has `index` and `label_rewards`. The last adds `steps`,
    `proba` and `labels` (the truth, −1 if unknown).

    ## With onsets
    1 raises a label's alarm, and a label is cleared only at its series' end, however late that is; `t / horizon`
    stops at 1. A probability is that of the event within the model's `lead`. A label earns `1 − 2·cost` as it
    halts, by `Cost.of_alarms`.

    ## Arguments
    - `dataset`: a `Dataset`, or a name or path for `emc_gym.load`. Default `"evidence"`.
    - `model`: a `Model`, which is shared and not copied, or a name (such as `"lstm"`), which gives
      this env its own copy of a model trained on the training split. Default `"lstm"`.
    - `cost`: a `Cost`. Default `Cost()`, or a generated task's own.
    - `split`: the series to play: `"train"` (default), `"val"`, `"test"` or `"all"`.
    - `split_seed`, `grouped`: as in `Dataset.split`. The seed also seeds a named model.
    - `action_format`: `"multi-binary"` (default), `"multi-discrete"`, `"box"` or `"discrete"`; see `Actions`.
    - `reward`: `"outcome"` (default, as above); `"shaped"`, which pays a waiting label what the next
      reading gains and moves every policy's return by the same amount; or `"risk"`, which is shaped and
      uses a calibrated model's expected error. Scores never depend on it.
    - `co_train`: if True, the model keeps learning from the episodes as they end; see `EpisodeTrainer`.
    - `render_mode`: `"rgb_array"` or `"ansi"`.

    `reset` draws a series at random, or plays `options={"index": i}`, and reports `info["index"]`.
    """

    metadata = rendering.METADATA

    def __init__(self, *, reward: str = "outcome", render_mode: str | None = None, **problem: Any) -> None:
        self.render_mode = rendering.checked_mode(render_mode)
        self.problem = Problem.from_arguments(**problem)
        self.observation_space = self.problem.observation_space()
        self.action_space = self.problem.actions.space()
        self._simulation = Simulation(self.problem, (), reward)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if options and "index" in options:
            index = int(self.problem.series_index(options["index"], ()))
        else:
            index = int(self.np_random.integers(len(self.problem.data)))
        self._simulation.start(index)
        info = Info(index=index, label_rewards=np.zeros(self.model.n_labels))
        return self._simulation.runner.observation(), info

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        simulation = self._simulation
        runner = simulation.runner
        if not simulation.started or runner.episode.done:
            raise ResetNeeded("The episode has ended or has not begun: call reset() before step().")
        simulation.act(self.problem.actions.decode(action, ()))
        terminated = bool(runner.episode.done)
        if not terminated:
            runner.read_next()
        reward, label_rewards = simulation.rewards()
        info = Info()
        info["index"] = runner.index
        info["label_rewards"] = label_rewards
        if terminated:
            info.update(simulation.outcome())
            if simulation.trainer is not None:
                simulation.trainer.learn_from([info["index"]], [info["steps"]])
        return runner.observation(), float(reward), terminated, False, info

    def action_masks(self) -> np.ndarray:
        """For sb3-contrib's MaskablePPO; see `Actions.masks`."""
        return self._simulation.action_masks()

    @property
    def trainer(self) -> EpisodeTrainer | None:
        """What trains the model under `co_train=True`."""
        return self._simulation.trainer

    def use_model(self, model: Model) -> None:
        """Play `model`, which has the same layout, in place of the env's. A new model needs a `reset`."""
        if model is not self.model:
            self.problem = self.problem.with_model(model)
            self._simulation = Simulation(self.problem, (), self._simulation.reward)

    @contextmanager
    def scoring(self) -> Iterator[Simulation]:
        """For `evaluate`: inside the block, episodes use the deployed model, and any in progress is put aside."""
        in_progress = self._simulation
        self._simulation = Simulation(self.problem.deployed(self.model, self.problem.actions.format), ())
        try:
            yield self._simulation
        finally:
            self._simulation = in_progress

    def render(self) -> Any:
        return rendering.render(self._simulation, self.render_mode)
