"""Keeps training the env's model while an SB3 algorithm learns to halt on it."""

from collections.abc import Iterator

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, EvalCallback, EventCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from emc_agents.sb3.vec_env import EMCVecEnv
from emc_gym.envs import Problem
from emc_gym.envs.cotraining import BATCH_SIZE, EpisodeTrainer, trainable
from emc_gym.models.recurrent.base import RecurrentModel

_EPISODES_PER_REPLAY_BUFFER = 2048


class CoTraining(BaseCallback):
    """Updates the env's model with the supervised loss, on the halting masks that the policy produces.

    Pass it as `callback=` to any SB3 `learn`. Between rollouts it makes one pass over the episodes
    that have ended. The algorithm gets the model as `model_`, so `evaluate` uses it and `save` stores it.
    The env of an `EvalCallback` beside it plays that model too. Unlike the env's own `co_train=True`, it knows when
    training will end, and never changes the model within a rollout.

    An off-policy algorithm's replay buffer is emptied at each update, since its observations came from
    the old weights. Episodes in flight finish on the state that the old weights gave them.

    Args:
        learning_rate, batch_size: As in `CoTrainer`. The rate falls to a twentieth as `learn` nears its end.
        min_episodes: Update once this many episodes have ended. By default, one batch, or
            2,048 where each update costs a replay buffer.

    Attributes:
        trainer: The `EpisodeTrainer`, once `learn` has begun.
        losses: The mean cross-entropy for each label, at each update. Logged as `emc/supervised_loss`.
    """

    def __init__(
        self, learning_rate: float | None = None, batch_size: int = BATCH_SIZE, min_episodes: int | None = None
    ) -> None:
        super().__init__()
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.min_episodes = min_episodes
        self.losses: list[float] = []

    def _init_callback(self) -> None:
        env = self.training_env.unwrapped
        if not isinstance(env, EMCVecEnv | DummyVecEnv):
            raise ValueError(
                f"CoTraining cannot work through {type(env).__name__}: envs in other processes never see "
                "the updated weights. Use EMCVecEnv, which is faster as well, or DummyVecEnv."
            )
        problems = list(dict.fromkeys(env.get_attr("problem")))
        if any(problem.co_train for problem in problems):
            raise ValueError("The env has co_train=True and trains its model itself. Leave out that, or CoTraining.")
        # Envs made by name each hold a copy of the model, and all must follow.
        model, *self._copies = _models(problems)
        self.trainer = EpisodeTrainer(model, problems[0].data, self.learning_rate, self.batch_size)
        for each in (model, *self._copies):
            each.remember(problems[0].data)
        self.model.model_ = model  # type: ignore[attr-defined]

    def _on_training_start(self) -> None:
        evaluated = _evaluation_envs(self.locals["callback"])
        self._evaluation_envs = [env for env in evaluated if env.unwrapped is not self.training_env.unwrapped]
        self._share_model()

    def _share_model(self) -> None:
        """An env in this process needs this once, but one in another process after every update."""
        for env in self._evaluation_envs:
            env.env_method("use_model", self.trainer.model)

    def _on_step(self) -> bool:
        infos = self.locals["infos"]
        for row in self.locals["dones"].nonzero()[0].tolist():
            if "steps" in infos[row]:
                self.trainer.add(infos[row]["index"], infos[row]["steps"])
        return True

    def _on_rollout_start(self) -> None:
        replay = self.model.replay_buffer if isinstance(self.model, OffPolicyAlgorithm) else None
        enough = self.min_episodes or (self.batch_size if replay is None else _EPISODES_PER_REPLAY_BUFFER)
        if self.trainer.pending < enough:
            return
        self.trainer.update(self.model._current_progress_remaining)
        self.losses.append(self.trainer.losses[-1])
        self._share_model()
        self.logger.record("emc/supervised_loss", self.losses[-1])
        for other in self._copies:
            other.load_weights(self.trainer.weights())
        if replay is not None:
            replay.reset()


def _evaluation_envs(callback: BaseCallback | None) -> Iterator[VecEnv]:
    if isinstance(callback, EvalCallback):
        yield callback.eval_env
    if isinstance(callback, EventCallback):
        yield from _evaluation_envs(callback.callback)
    if isinstance(callback, CallbackList):
        for each in callback.callbacks:
            yield from _evaluation_envs(each)


def _models(problems: list[Problem]) -> list[RecurrentModel]:
    """The envs' distinct model objects, which must be equal."""
    models = [trainable(model) for model in dict.fromkeys(problem.model for problem in problems)]
    first, *others = (model.network([model]).weights(0) for model in models)
    same_weights = all(np.array_equal(other.get(name, ()), first[name]) for other in others for name in first)
    same_series = all(problem.data.fingerprint == problems[0].data.fingerprint for problem in problems)
    if not (same_weights and same_series):
        raise ValueError("CoTraining needs every env to have the same series and the same model weights.")
    return models
