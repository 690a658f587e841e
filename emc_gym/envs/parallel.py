"""The env as a PettingZoo game, with one agent for each label."""

from typing import Any

import numpy as np
from gymnasium import spaces

from emc_gym.envs import rendering
from emc_gym.envs.env import EMCEnv
from emc_gym.envs.label_features import Slots, is_open
from emc_gym.envs.problem import ProblemView
from emc_gym.envs.wrappers import label_action_space

try:
    from pettingzoo import ParallelEnv  # type: ignore[import-untyped]
except ModuleNotFoundError as error:
    if error.name != "pettingzoo":
        raise
    raise ImportError("EMCParallelEnv needs PettingZoo. Install it with: pip install pettingzoo") from None


class EMCParallelEnv(ProblemView, ParallelEnv):
    """Each label is an agent, named after it, which leaves the game when it halts. It takes `EMCEnv`'s arguments.

    An agent observes, acts and earns as in `emc_gym.wrappers.PerLabel`, and so sees nothing of the other labels.
    Its info has the series' `index`. `state()` is the joint observation, for a central critic.
    """

    metadata = rendering.METADATA | {"name": "emc_v0", "is_parallelizable": True}

    def __init__(self, **arguments: Any) -> None:
        self._env = EMCEnv(**arguments)
        self.problem = self._env.problem
        self.render_mode = self._env.render_mode
        self._slots = Slots(self.problem)
        self.possible_agents = list(self.dataset.label_names)
        self._label_of = {agent: label for label, agent in enumerate(self.possible_agents)}
        self.agents: list[str] = []
        self.observation_spaces = {agent: self._slots.space() for agent in self.possible_agents}
        self.action_spaces = {agent: label_action_space(self.problem) for agent in self.possible_agents}
        self.state_space = self._env.observation_space

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, dict[str, Any]]]:
        self._state, info = self._env.reset(seed=seed, options=options)
        self.agents = list(self.possible_agents)
        return self._by_agent(self._slots(self._state)), self._infos(info)

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        joint = np.zeros(len(self.possible_agents))
        for agent in self.agents:
            if agent not in actions or np.size(actions[agent]) != 1:
                raise ValueError(f"The agent {agent!r} needs one number as its action; got {actions.get(agent)!r}.")
            joint[self._label_of[agent]] = np.asarray(actions[agent]).item()
        self._state, _, _, _, info = self._env.step(joint)
        slots = self._slots(self._state)
        observations = self._by_agent(slots)
        rewards = self._by_agent(info["label_rewards"].tolist())
        terminated = self._by_agent((~is_open(slots)).tolist())
        truncated = dict.fromkeys(self.agents, False)
        infos = self._infos(info)
        self.agents = [agent for agent in self.agents if not terminated[agent]]
        return observations, rewards, terminated, truncated, infos

    def state(self) -> np.ndarray:
        return self._state.copy()

    def render(self) -> Any:
        return self._env.render()

    def _by_agent(self, values: Any) -> dict[str, Any]:
        return {agent: values[self._label_of[agent]] for agent in self.agents}

    def _infos(self, info: dict[str, Any]) -> dict[str, dict[str, Any]]:
        return {agent: {"index": info["index"]} for agent in self.agents}
