"""The natively batched Gymnasium vector environment."""

from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from emc_gym.data.checks import whole_number
from emc_gym.envs import rendering
from emc_gym.envs.cotraining import EpisodeTrainer
from emc_gym.envs.infos import masked
from emc_gym.envs.problem import Problem, ProblemView
from emc_gym.envs.simulation import Simulation
from emc_gym.models import Model

_ONE_FOR_EACH_ENV = ("action_masks", "render")
_SINGLE_SPACES = {"observation_space": "single_observation_space", "action_space": "single_action_space"}


class EMCVectorEnv(ProblemView, VectorEnv):
    """`num_envs` episodes of `EMCEnv` over one model and one copy of the data.

    It takes `EMCEnv`'s arguments, and `autoreset_mode`, a `gymnasium.vector.AutoresetMode` or its value:

    - `NEXT_STEP` (default): the step after an end ignores that row's action, pays 0 and starts a new series.
    - `SAME_STEP`: the ending step starts a new series and reports `final_obs` and `final_info`.
    - `DISABLED`: restart finished rows with `reset(options={"reset_mask": terminated})`.

    `options={"index": ...}` takes one series for all rows or one for each, where None draws one. One generator
    draws the series of all rows, so a seed gives other series here than under `SyncVectorEnv`. With a list of
    seeds, each seeded row begins with the series that it would there.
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
        self._all_rows = np.ones(self.num_envs, bool)

    def __len__(self) -> int:
        return self.num_envs

    def reset(
        self, *, seed: int | list[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        simulation = self._simulation
        shape = (self.num_envs,)
        options = options or {}
        mask = np.array(options.get("reset_mask", np.ones(shape, bool)))
        if mask.shape != shape or mask.dtype != bool:
            raise ValueError(f"reset_mask must be bool of shape {shape}; got {mask.dtype} {mask.shape}.")
        index = self._first_series(seed, options.get("index"), mask)

        if mask.all():
            simulation.start(index)
        elif simulation.started:
            simulation.restart(mask.nonzero()[0], index)
            simulation.runner.read_rows(mask.nonzero()[0])
        else:
            raise ResetNeeded("Reset all envs once before resetting some of them with reset_mask.")
        info = {"index": simulation.runner.index * mask, "label_rewards": np.zeros((*shape, self.model.n_labels))}
        return simulation.runner.contiguous_observation(), masked(info, mask)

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
        final_obs = self._final_obs(ended) if same_step and outcome else None

        restarting = terminated if same_step else was_done
        rows = restarting.nonzero()[0]
        if len(rows):
            simulation.restart(rows, self._draw(len(rows)))
        runner.read_next(finished=None if same_step else ended)
        rewards, label_rewards = simulation.rewards()

        if simulation.trainer is not None and outcome:
            simulation.trainer.learn_from(outcome["index"][ended], outcome["steps"][ended])

        info = masked({"index": runner.index.copy(), "label_rewards": label_rewards.T}, self._all_rows)
        if same_step and outcome:
            outcome["label_rewards"] = (label_rewards * terminated).T
            info |= masked({"final_obs": final_obs, "final_info": masked(outcome, terminated)}, terminated)
        elif outcome:
            del outcome["index"]  # Every row has one already.
            info |= masked(outcome, terminated)
        return runner.contiguous_observation(), rewards, terminated, np.zeros(self.num_envs, bool), info

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """A method's result, or an attribute, for each env. The envs are one object, so a method runs once."""
        if name in ("reset", "step"):
            raise ValueError(f"These envs move together: call the vector env's own {name}().")
        value = getattr(self, _SINGLE_SPACES.get(name, name))
        if callable(value):
            value = value(*args, **kwargs)
        return tuple(value) if name in _ONE_FOR_EACH_ENV else (value,) * self.num_envs

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set one value for all envs. A list or a tuple must hold that value once for each."""
        if not isinstance(values, list | tuple):
            values = [values] * self.num_envs
        if len(values) != self.num_envs or not all(np.array_equal(value, values[0]) for value in values):
            raise ValueError(f"These {self.num_envs} envs are one object, so {name!r} needs the same value for each.")
        setattr(self, _SINGLE_SPACES.get(name, name), values[0])

    @property
    def trainer(self) -> EpisodeTrainer | None:
        """What trains the model under `co_train=True`."""
        return self._simulation.trainer

    def use_model(self, model: Model) -> None:
        """Play `model`, which has the same layout, in place of the env's. A new model needs a `reset`."""
        if model is not self.model:
            self.problem = self.problem.with_model(model)
            self._simulation = Simulation(self.problem, (self.num_envs,), self._simulation.reward)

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

    def _first_series(self, seed: int | list[int | None] | None, wanted: Any, mask: np.ndarray) -> np.ndarray:
        """Seed the generator, and choose the series of the rows in `mask`."""
        index = np.zeros(self.num_envs, np.int64)
        is_given = np.not_equal(np.asarray(wanted, object), np.asarray(None))
        if isinstance(seed, list | tuple):
            index = self._seed_each(seed)
        else:
            super().reset(seed=seed)
            if not is_given.all():
                index[mask] = self._draw(np.count_nonzero(mask))
        if wanted is not None:
            if not is_given.all():
                wanted = [0 if each is None else each for each in wanted]
            chosen = self.problem.series_index(wanted, mask.shape)
            index = np.where(is_given, chosen, index)
        return index[mask]

    def _seed_each(self, seeds: list[int | None]) -> np.ndarray:
        """A series for each row, from its own seed if it has one. Together the seeds decide all later series."""
        if len(seeds) != self.num_envs:
            raise ValueError(f"A list of seeds needs one for each of the {self.num_envs} envs; got {len(seeds)}.")
        index = self._draw(self.num_envs)
        given = {row: int(seed) for row, seed in enumerate(seeds) if seed is not None}
        for row, seed in given.items():
            generator, _ = seeding.np_random(seed)
            index[row] = generator.integers(len(self.problem.data))
        if given:
            super().reset(seed=int(np.random.SeedSequence(list(given.values())).generate_state(1)[0]))
        return index

    def _final_obs(self, ended: np.ndarray) -> np.ndarray:
        final_obs = np.empty(self.num_envs, object)
        final_obs[ended] = np.fromiter(self._simulation.runner.observation(ended), object, len(ended))
        return final_obs
