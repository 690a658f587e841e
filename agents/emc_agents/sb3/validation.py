"""Validation during SB3 training: logs, the price of a budget, and the best checkpoint."""

import copy
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from emc_agents.budget import DelayPrice
from emc_agents.sb3.vec_env import EMCVecEnv
from emc_gym import Cost, Dataset
from emc_gym.envs import Problem
from emc_gym.evaluation import mean_cost, play
from emc_gym.metrics import mean_of_known
from emc_gym.models.progress import Progress

if TYPE_CHECKING:
    from emc_agents.sb3.agent import SB3Agent

_CHECKPOINTS, _PATIENCE = 30, 12
_PRICE_PACE = 6.0


def reward_scale(cost: Cost) -> float:
    """Keeps rewards within ±1, which suits one set of settings at any prices and keeps a Huber loss unbiased."""
    return 0.5 / float(max(np.max(cost.miss), np.max(cost.false_alarm)))


class Checkpoint(NamedTuple):
    steps: int
    cost: float
    earliness: float


class KeepBest(BaseCallback):
    """Scores the agent on `val` at regular points, and restores its best policy and model at the end."""

    def __init__(self, agent: "SB3Agent", val: Dataset, progress: Progress, stop_early: bool) -> None:
        super().__init__()
        self.history: list[Checkpoint] = []
        self._agent, self._progress = agent, progress
        self._problem = Problem(val, agent.model_, agent.cost)
        self._price = None if agent.budget is None else DelayPrice(np.array(agent.budget), agent.cost)
        self._best_score, self._since_best = np.inf, 0
        self._patience = _PATIENCE if stop_early else np.inf

    def _on_step(self) -> bool:
        return self._since_best < self._patience

    def _on_rollout_start(self) -> None:
        share = self.model.num_timesteps / self.model._total_timesteps
        if share * _CHECKPOINTS >= len(self.history):
            self._check()
            self._progress(share)

    def _on_training_end(self) -> None:
        self._check()
        weights, self._agent.model_ = self._best
        self.model.policy.load_state_dict(weights)

    def _check(self) -> None:
        agent, problem, env = self._agent, self._problem, self.training_env
        model, cost = problem.model, problem.cost
        assert isinstance(env, EMCVecEnv)
        agent.haste_ = 0.0
        decisions = play(agent, problem)
        steps = self.model.num_timesteps * env.batch.num_envs // env.num_envs
        self.history.append(Checkpoint(steps, mean_cost(decisions, problem), decisions.earliness))
        self.logger.record("emc/validation_cost", self.history[-1].cost)
        self.logger.record("emc/validation_earliness", decisions.earliness)
        self.model.dump_logs()

        if self._price is not None:
            price = self._price.update(np.array(decisions.earliness), _PRICE_PACE)
            env.batch.scale_delay(reward_scale(cost) * float(price))
            agent._calibrate(problem.data)  # Checkpoints are compared at the budget.
            decisions = play(agent, problem)
        error = cost.error(decisions.labels, problem.data.Y)
        if model.calibrated:  # Its risk estimates the same error with far less noise.
            error = np.where(np.isnan(error), np.nan, cost.risk(decisions.proba))
        if self._price is None:
            score = mean_of_known(error + cost.delay_prices(model.horizon)[decisions.steps])
        else:
            score = float(self._price.score(np.array(mean_of_known(error)), np.array(decisions.earliness)))
        self._since_best += 1
        if score <= self._best_score:
            self._best_score, self._since_best = score, 0
            self._best = copy.deepcopy(self.model.policy.state_dict()), copy.deepcopy(model)
