"""An SB3 algorithm as an agent: its env, its model and its early stopping, set up for it."""

import copy
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.utils import LinearSchedule

from emc_agents.base import Agent, AnyModelAgent
from emc_agents.hazard import HazardAgent, Memory
from emc_agents.sb3.algorithms import Algorithm, find_algorithm
from emc_agents.sb3.cotraining import FEW_SERIES, CoTraining
from emc_agents.sb3.exploration import start_patient
from emc_agents.sb3.export import export
from emc_agents.sb3.features import LabelFeatures
from emc_agents.sb3.logits import halting_logits
from emc_agents.sb3.per_label import OpenReplayBuffer, OpenRolloutBuffer, PerLabelVecEnv
from emc_agents.sb3.validation import Checkpoint, KeepBest, reward_scale
from emc_agents.sb3.vec_env import EMCVecEnv
from emc_gym import Cost, Dataset
from emc_gym.data.checks import whole_number
from emc_gym.envs.unwrapping import unwrap
from emc_gym.models import LSTM, Model
from emc_gym.models.named import CROSS_FITTED
from emc_gym.models.progress import Progress
from emc_gym.models.threads import one_thread

MODES = ("co-trained", "frozen")
_POLICY_SHARE = 0.3  # Of the training series, when the model is frozen.
_MAX_PASSES = 30
_SHORTEST_EPISODE = 20  # Shorter series get as many steps, and so as many updates.
_TRUST = 4.5
_HASTES = (0, 1, -1, 2, -2, 3, 4, 5, 6, 7, 8)


@dataclass(kw_only=True, eq=False)
class SB3Agent(HazardAgent, AnyModelAgent):
    """Trains a Stable-Baselines3 algorithm and keeps the checkpoint that is cheapest on validation.

    Attributes:
        algorithm: A name in `ALGORITHMS`, an SB3 class, or an `Algorithm`.
        mode: `"co-trained"` keeps training a copy of the LSTM beside the policy; it is the default for an
            on-policy algorithm on an LSTM. `"frozen"` leaves the model alone; a model given by name then
            trains on 70% of the training series and the policy on the rest, where its confidence is honest.
            A cross-fitted model needs no such split.
        steps: How many times a series advances in training. By default, the algorithm's own count.
        settings: Keyword arguments for the SB3 class, which replace the table's.
        policy_: The trained SB3 policy.
        history_: The validation scores during training.
    """

    algorithm: str | type[BaseAlgorithm] | Algorithm = "ppo"
    mode: str | None = None
    steps: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    policy_: BasePolicy = field(init=False, repr=False)
    history_: list[Checkpoint] = field(init=False, repr=False)
    _slots: LabelFeatures | None = field(init=False, default=None, repr=False)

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
        agent.model_, agent.policy_ = problem.model, algorithm.policy
        agent._slots = getattr(env, "features", None)
        return agent

    def stand_in(self) -> Agent:
        """What is stored: the policy as arrays or, before fitting, the fields that are plain data."""
        if hasattr(self, "policy_"):
            return export(self)
        return replace(self, algorithm=self.algorithm if isinstance(self.algorithm, str) else "ppo", settings={})

    def check(self, train: Dataset, val: Dataset) -> None:
        super().check(train, val)
        find_algorithm(self.algorithm).load()
        if self.mode not in (None, *MODES):
            raise ValueError(f"mode must be one of {', '.join(MODES)}; got {self.mode!r}.")
        if self.steps is not None:
            whole_number(self.steps, "steps")

    def halting_logits(self, observations: np.ndarray, memory: Memory = ()) -> tuple[np.ndarray, Memory]:
        seen = observations if self._slots is None else self._slots.slots(observations)
        logits, memory = halting_logits(self.policy_, seen, self._step_count(observations)[:, 0] == 1, memory)
        return logits.cpu().numpy().reshape(len(observations), -1), memory

    def _fit(self, train: Dataset, val: Dataset, progress: Progress) -> None:
        row = find_algorithm(self.algorithm)
        co_trained, model = self._co_trains, self._trained_model(train, val)
        self.model_ = copy.deepcopy(model) if co_trained else model
        policy_series = train if model.calibrated else self._parts(train)[1]
        env = self._make_env(row, policy_series)
        steps = self.steps or self._default_steps(row, policy_series)
        keep_best = KeepBest(self, val, progress, stop_early=co_trained)
        callbacks: list[BaseCallback] = [keep_best, CoTraining()] if co_trained else [keep_best]
        with one_thread(), _own_random_state():
            algorithm = self._make_algorithm(row, env)
            self.policy_, self.haste_ = algorithm.policy, 0.0
            algorithm.learn(steps * env.num_envs // env.batch.num_envs, callbacks, log_interval=None)  # type: ignore[arg-type]
            algorithm.logger.close()
        self.history_ = keep_best.history
        self._calibrate(val)
        if self.budget is None and not self.model_.calibrated:
            # Waiting pays better on the series that the model has learnt than it will on new ones.
            self._cheapest(val, self._set_haste, _HASTES)

    def model_series(self, train: Dataset) -> Dataset:
        return self._parts(train)[0]

    @property
    def _co_trains(self) -> bool:
        on_policy = not issubclass(find_algorithm(self.algorithm).load(), OffPolicyAlgorithm)
        is_lstm = "lstm" in self.model if isinstance(self.model, str) else isinstance(self.model, LSTM)
        return self.mode == "co-trained" or (self.mode is None and on_policy and is_lstm)

    def _parts(self, train: Dataset) -> list[Dataset]:
        """The series for the model, and those for the policy."""
        if self._co_trains or isinstance(self.model, Model) or self.model in CROSS_FITTED:
            return [train, train]
        return train.divide([1 - _POLICY_SHARE], self.seed)

    def _default_steps(self, row: Algorithm, data: Dataset) -> int:
        # Realised errors are noisier than a model's risk, and an untrained model has to learn first.
        most = row.episodes * (1 if self.model_.calibrated else 2 if getattr(self.model_, "trained", True) else 6)
        # A small data set soon has nothing new to show.
        episodes = np.clip(_MAX_PASSES * len(data), row.episodes // 2, most)
        return int(episodes * max(data.last_steps(self.model_.horizon).mean(), _SHORTEST_EPISODE))

    def _make_env(self, row: Algorithm, data: Dataset) -> EMCVecEnv:
        miss, false_alarm = self.cost.error_prices(data.n_labels)
        scale = reward_scale(self.cost)
        env = (EMCVecEnv if row.policy else PerLabelVecEnv)(
            num_envs=row.n_envs,
            dataset=data,
            split="all",
            model=self.model_,
            cost=Cost(scale * miss, scale * false_alarm, self.cost.delay if self.budget is None else 1.0),
            reward="risk" if self.model_.calibrated else "shaped",
            action_format=row.action_format,
        )
        env.batch.scale_delay(scale)
        self._slots = env.features if isinstance(env, PerLabelVecEnv) else None
        return env

    def _make_algorithm(self, row: Algorithm, env: EMCVecEnv) -> BaseAlgorithm:
        cls: Any = row.load()
        settings: dict[str, Any] = {"policy": "MlpPolicy", "device": "cpu", "seed": self.seed}
        settings |= row.settings | self.settings
        policy_kwargs = row.settings.get("policy_kwargs", {}) | self.settings.get("policy_kwargs", {})
        if row.policy is None and issubclass(cls, OffPolicyAlgorithm):
            settings.setdefault("replay_buffer_class", OpenReplayBuffer)
            # SB3 counts slots. An actor-critic's target interval is in gradient steps, and stays.
            counted = ["learning_starts", *(["target_update_interval"] if row.action_format == "discrete" else [])]
            settings |= {name: settings[name] * self.model_.n_labels for name in counted if name in settings}
        elif row.policy is None:
            settings.setdefault("rollout_buffer_class", OpenRolloutBuffer)
        elif "policy" not in self.settings:
            settings["policy"] = resolve_name(row.policy)
            policy_kwargs["features"] = LabelFeatures(self.model_, self.cost)
            policy_kwargs.setdefault("trust", 0.0 if self.model_.calibrated else _TRUST)
            rate = settings.get("learning_rate")
            few = policy_kwargs["trust"] and len(env.dataset) < FEW_SERIES
            if few and isinstance(rate, LinearSchedule) and "learning_rate" not in self.settings:
                # Few series support only a small correction to the threshold that the policy starts as.
                settings["learning_rate"] = LinearSchedule(rate.start / 5, rate.end / 5, rate.end_fraction)
        algorithm = cls(env=env, **settings | {"policy_kwargs": policy_kwargs})
        if not settings.get("tensorboard_log") and not settings.get("verbose"):
            algorithm.set_logger(Logger(None, []))  # The default one leaves a temporary folder behind.
        start_patient(algorithm)
        return algorithm


@contextmanager
def _own_random_state() -> Iterator[None]:
    """SB3 seeds and draws from the global generators; put them back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
