"""An SB3 algorithm as an agent: its env, its model and its early stopping, set up for it."""

import copy
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.utils import LinearSchedule

from emc_agents.base import Agent
from emc_agents.frozen import PolicyAgent, sample
from emc_agents.sb3.acting import SB3Policy
from emc_agents.sb3.algorithms import Algorithm, find_algorithm
from emc_agents.sb3.cotraining import CoTraining
from emc_agents.sb3.exploration import start_patient
from emc_agents.sb3.exploring_starts import ExploringStartsVecEnv
from emc_agents.sb3.features import LabelFeatures
from emc_agents.sb3.per_label import OpenReplayBuffer, OpenRolloutBuffer, PerLabelVecEnv
from emc_agents.sb3.validation import Checkpoint, KeepBest, reward_scale
from emc_agents.sb3.vec_env import EMCVecEnv
from emc_gym import Dataset
from emc_gym.data.checks import whole_number
from emc_gym.envs import Problem
from emc_gym.envs.rewards import REWARDS
from emc_gym.envs.unwrapping import unwrap
from emc_gym.models import make_model
from emc_gym.models.paths import series_for
from emc_gym.models.recurrent.base import RecurrentModel
from emc_gym.models.recurrent.cotraining import FEW_SERIES
from emc_gym.progress import Progress
from emc_gym.saving.fields import TRANSIENT, Count
from emc_gym.threads import one_thread

MODES = ("co-trained", "frozen")
_POLICY_SHARE = 0.3  # Of the training series, when the model is frozen and would be too sure of its own.
_VALIDATED_VALUES = 500_000  # Where the training series validate.

# The algorithm's episodes are multiplied by these, since realised errors are noisier than a calibrated
# model's risk, a joint action is harder to learn than one label's, and an untrained model has to learn first.
_FOR_UNCALIBRATED = 2
_FOR_COUPLED = 3
_FOR_UNTRAINED = 6
_MAX_PASSES = 30  # A small data set soon has nothing new to show.
_SHORTEST_EPISODE = 20  # Shorter series get as many steps, and so as many updates.

_SB3_GAMMA = 0.99  # The default of its off-policy algorithms.
_TRUST = 4.5
_RATE_ON_FEW_SERIES = 0.2  # Few series support only a small correction to the threshold that the policy starts as.


@dataclass(kw_only=True, eq=False)
class SB3Agent(Agent):
    """Trains a Stable-Baselines3 algorithm and keeps the checkpoint that is cheapest on validation.

    Attributes:
        algorithm: A name in `ALGORITHMS`, an SB3 class, or an `Algorithm`.
        mode: `"co-trained"` keeps training a copy of the LSTM beside the policy; it is the default for an
            on-policy algorithm on an LSTM. `"frozen"` leaves the model alone; one that is not fitted then
            trains on 70% of the training series and the policy on the rest, where its confidence is honest.
            A cross-fitted model needs no such split.
        reward: What the policy trains on: `"outcome"`, `"shaped"` or `"risk"`, as in the env. By default,
            `"risk"` on a calibrated model and `"shaped"` on any other.
        steps: How many times a series advances in training. By default, the algorithm's own count.
        settings: Keyword arguments for the SB3 class, which replace the table's.
        policy_: Its `network` is the trained SB3 policy.
        history_: The validation scores during training.
    """

    model: Any = "lstm"
    algorithm: str | type[BaseAlgorithm] | Algorithm = "ppo"
    mode: str | None = None
    reward: str | None = None
    steps: Count | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    history_: list[Checkpoint] = field(init=False, repr=False, default_factory=list, metadata=TRANSIENT)

    @classmethod
    def around(cls, algorithm: BaseAlgorithm) -> Self:
        """An algorithm that you trained yourself, on the joint or the per-label view, as a fitted agent."""
        env = algorithm.get_env()
        problem, wrappers = unwrap(env)
        if wrappers:
            raise ValueError(f"The agent reads the env's own observations, not those of {', '.join(wrappers)}.")
        if problem.actions.format == "discrete":
            raise ValueError("A policy over the discrete format has no halting probability for each label.")
        agent = cls(algorithm=type(algorithm), model=problem.model, cost=problem.cost)
        agent.model_ = problem.model
        agent.policy_ = _halting_policy(algorithm, agent._row)
        return agent

    def storable(self) -> Agent:
        """What is stored: the policy as arrays or, before fitting, the fields that are plain data."""
        if not hasattr(self, "policy_"):
            return replace(self, algorithm=self.algorithm if isinstance(self.algorithm, str) else "ppo", settings={})
        assert isinstance(self.policy_, SB3Policy)
        policy = self.policy_.exported(self.model_, self.cost)
        stored = PolicyAgent(policy=policy, model=self.model_, cost=self.cost, budget=self.budget, seed=self.seed)
        stored.model_ = self.model_
        stored.policy_ = policy
        return stored

    def check(self, train: Dataset, val: Dataset | None = None) -> None:
        super().check(train, val)
        self._row.load()
        if self.mode not in (None, *MODES):
            raise ValueError(f"mode must be one of {', '.join(MODES)}; got {self.mode!r}.")
        if self.reward not in (None, *REWARDS):
            raise ValueError(f"reward must be one of {', '.join(REWARDS)}; got {self.reward!r}.")
        if self.steps is not None:
            whole_number(self.steps, "steps")

    @property
    def takes_onsets(self) -> bool:
        return True

    def needs_validation(self) -> bool:
        return self._co_trains or super().needs_validation()

    def model_series(self, train: Dataset) -> Dataset:
        if self._co_trains or not make_model(self.model).needs_validation:
            return train
        return self._divided(train)[0]

    def learn(self, train: Dataset, val: Dataset | None, progress: Progress) -> Problem:
        model = self.fit_model(train, val)
        self.model_ = copy.deepcopy(model) if self._co_trains else model
        if val is None:
            val = sample(train, series_for(train, model.horizon, _VALIDATED_VALUES))
        keep_best = KeepBest(self, self.tuning_problem(val), progress, self._co_trains)
        callbacks: list[BaseCallback] = [keep_best, CoTraining()] if self._co_trains else [keep_best]
        env = self._make_env(self.policy_series(train))
        steps = self.steps or self._default_steps(env.dataset)
        slots_per_series = env.num_envs // env.batch.num_envs
        with one_thread(), _own_random_state():
            algorithm = self._make_algorithm(env)
            self.policy_ = _halting_policy(algorithm, self._row)
            algorithm.learn(steps * slots_per_series, callbacks, log_interval=None)  # type: ignore[arg-type]
            algorithm.logger.close()
        self.history_ = keep_best.history
        # Waiting pays better on the series that a model has learnt than it will on new ones.
        self.policy_.minimises_cost = self.model_.is_calibrated_for(self.cost)
        return self.tuning_problem(val)

    def policy_series(self, train: Dataset) -> Dataset:
        """Those of the training series that the policy trains on, once the model is fitted."""
        if self._co_trains or self.model_.is_honest_on(train):
            return train
        held_out = self._divided(train)[1]
        return held_out if self.model_.is_honest_on(held_out) else train

    @property
    def _row(self) -> Algorithm:
        return find_algorithm(self.algorithm)

    @property
    def _off_policy(self) -> bool:
        return issubclass(self._row.load(), OffPolicyAlgorithm)

    @property
    def _co_trains(self) -> bool:
        if self.mode is not None:
            return self.mode == "co-trained"
        return not self._off_policy and isinstance(make_model(self.model), RecurrentModel)

    @property
    def _reward(self) -> str:
        if self.reward is not None:
            return self.reward
        return "risk" if self.model_.is_calibrated_for(self.cost) else "shaped"

    def _divided(self, train: Dataset) -> list[Dataset]:
        return train.divide([1 - _POLICY_SHARE], self.seed)

    def _default_steps(self, data: Dataset) -> int:
        model = self.model_
        most = self._row.episodes
        if isinstance(model, RecurrentModel) and not model.trained:
            most *= _FOR_UNTRAINED
        elif self.cost.couples_labels and self._row.policy:
            most *= _FOR_COUPLED
        elif not model.calibrated:
            most *= _FOR_UNCALIBRATED
        episodes = np.clip(_MAX_PASSES * len(data), self._row.episodes // 2, most)
        return int(episodes * max(data.last_steps(model.horizon).mean(), _SHORTEST_EPISODE))

    def _view(self) -> Callable[..., EMCVecEnv]:
        if self._row.policy:
            return EMCVecEnv
        if self._row.exploring_starts:
            return partial(ExploringStartsVecEnv, share=self._row.exploring_starts)
        return PerLabelVecEnv

    def _make_env(self, data: Dataset) -> EMCVecEnv:
        miss, false_alarm = self.cost.error_prices(data.n_labels)
        scale = reward_scale(self.cost)
        cost = replace(
            self.cost,
            miss=scale * miss,
            false_alarm=scale * false_alarm,
            delay=self.cost.delay if self.budget is None else 1.0,
            shared_delay=scale * self.cost.shared_delay,
        )
        env = self._view()(
            num_envs=self._row.n_envs,
            dataset=data,
            split="all",
            model=self.model_,
            cost=cost,
            reward=self._reward,
            action_format=self._row.action_format,
        )
        env.batch.scale_delay(scale)
        return env

    def _make_algorithm(self, env: EMCVecEnv) -> BaseAlgorithm:
        row = self._row
        settings: dict[str, Any] = {"policy": "MlpPolicy", "device": "cpu", "seed": self.seed}
        settings |= row.settings
        if self.cost.couples_labels:
            settings |= row.if_coupled
        settings |= self.settings
        settings["policy_kwargs"] = row.settings.get("policy_kwargs", {}) | self.settings.get("policy_kwargs", {})
        if row.policy is None:
            self._set_up_per_label(settings)
        elif "policy" not in self.settings:
            self._set_up_shared_policy(settings, row.policy, len(env.dataset))
        cls: Any = row.load()
        algorithm = cls(env=env, **settings)
        if not settings.get("tensorboard_log") and not settings.get("verbose"):
            algorithm.set_logger(Logger(None, []))  # The default one leaves a temporary folder behind.
        start_patient(algorithm, kind=row.policy_kind)
        return algorithm

    def _set_up_per_label(self, settings: dict[str, Any]) -> None:
        if not self._off_policy:
            settings.setdefault("rollout_buffer_class", OpenRolloutBuffer)
            return
        buffer_class = settings.setdefault("replay_buffer_class", OpenReplayBuffer)
        if buffer_class is not None and issubclass(buffer_class, OpenReplayBuffer):
            # SB3 hands these only to a buffer of its own choosing.
            returns = {"n_steps": settings.pop("n_steps", 1), "gamma": settings.get("gamma", _SB3_GAMMA)}
            settings["replay_buffer_kwargs"] = returns | (settings.get("replay_buffer_kwargs") or {})
        counted_in_slots = ["learning_starts"]
        if self._row.action_format == "discrete":  # An actor-critic's interval is in gradient steps, and stays.
            counted_in_slots.append("target_update_interval")
        for name in settings.keys() & counted_in_slots:
            settings[name] *= self.model_.n_labels

    def _set_up_shared_policy(self, settings: dict[str, Any], policy: str, n_series: int) -> None:
        settings["policy"] = resolve_name(policy)
        settings["policy_kwargs"]["features"] = LabelFeatures(self.model_, self.cost)
        trust = settings["policy_kwargs"].setdefault("trust", 0.0 if self.model_.calibrated else _TRUST)
        settings["policy_kwargs"].setdefault("state_per_label", n_series >= FEW_SERIES)
        rate = settings.get("learning_rate")
        if (
            trust
            and n_series < FEW_SERIES
            and isinstance(rate, LinearSchedule)
            and "learning_rate" not in self.settings
        ):
            slower = _RATE_ON_FEW_SERIES
            settings["learning_rate"] = LinearSchedule(slower * rate.start, slower * rate.end, rate.end_fraction)


def _halting_policy(algorithm: BaseAlgorithm, row: Algorithm) -> SB3Policy:
    env = algorithm.get_env()
    view = None if env is None else env.unwrapped
    return SB3Policy(algorithm.policy, row.policy_kind, view.features if isinstance(view, PerLabelVecEnv) else None)


@contextmanager
def _own_random_state() -> Iterator[None]:
    """SB3 seeds and draws from the global generators; put them back afterwards."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
