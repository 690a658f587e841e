"""Validation during SB3 training: logs, the price of a budget, and the best checkpoint."""

import copy
from typing import NamedTuple

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from emc_agents.base import Agent
from emc_agents.delay_price import DelayPrice
from emc_agents.sb3.vec_env import EMCVecEnv
from emc_gym import Cost, Decisions
from emc_gym.envs import Problem
from emc_gym.envs.playing import play
from emc_gym.evaluation import mean_cost
from emc_gym.models.early_stopping import EarlyStopping
from emc_gym.progress import Progress

_CHECKPOINTS = 30
_PATIENCE = 12
_PRICE_PACE = 6.0


def reward_scale(cost: Cost) -> float:
    """Keeps rewards within ±1, which suits one set of settings at any prices and keeps a Huber loss unbiased."""
    return 0.5 / cost.largest_price()


class Checkpoint(NamedTuple):
    steps: int
    cost: float
    earliness: float


class KeepBest(BaseCallback):
    """Scores the agent on `problem` at regular points, and restores its best policy at the end.

    Args:
        co_trained: The model is training too, so it is restored as well, and training may stop early.
    """

    def __init__(self, agent: Agent, problem: Problem, progress: Progress, co_trained: bool) -> None:
        super().__init__()
        self.history: list[Checkpoint] = []
        self._agent = agent
        self._problem = problem
        self._progress = progress
        self._co_trained = co_trained
        self._goal = agent.goal(problem)
        self._price = None if agent.budget is None else DelayPrice(agent.budget, agent.cost)
        self._stopping = EarlyStopping(_PATIENCE if co_trained else np.inf)

    def _on_step(self) -> bool:
        return not self._stopping.exhausted

    def _on_rollout_start(self) -> None:
        share = self.model.num_timesteps / self.model._total_timesteps
        if share * _CHECKPOINTS >= len(self.history):
            self._check()
            self._progress(share)

    def _on_training_end(self) -> None:
        self._check()
        self.model.policy.load_state_dict(self._best_weights)
        self._agent.model_ = self._best_model
        self._agent.turn(0.0)

    def _check(self) -> None:
        self._agent.turn(0.0)
        decisions = play(self._agent, self._problem)
        self._log(decisions)
        if self._stopping.improved(self._score(decisions)):
            self._best_weights = copy.deepcopy(self.model.policy.state_dict())
            model = self._problem.model
            self._best_model = copy.deepcopy(model) if self._co_trained else model

    def _log(self, decisions: Decisions) -> None:
        steps = self.model.num_timesteps * self._env.batch.num_envs // self._env.num_envs
        self.history.append(Checkpoint(steps, mean_cost(decisions, self._problem), decisions.earliness))
        self.logger.record("emc/validation_cost", self.history[-1].cost)
        self.logger.record("emc/validation_earliness", decisions.earliness)
        self.model.dump_logs()

    def _score(self, decisions: Decisions) -> float:
        """Under a budget this also moves the price of delay, and checkpoints are compared at the budget."""
        Y = self._problem.data.Y
        if self._price is None:
            return self._goal.objective(decisions, Y)
        price = self._price.update(decisions.earliness, _PRICE_PACE)
        self._env.batch.scale_delay(reward_scale(self._agent.cost) * float(price))
        self._agent.tune(self._problem)
        at_budget = play(self._agent, self._problem)
        return float(self._price.score(self._goal.cost_without_delay(at_budget, Y), at_budget.earliness))

    @property
    def _env(self) -> EMCVecEnv:
        assert isinstance(self.training_env, EMCVecEnv)
        return self.training_env
