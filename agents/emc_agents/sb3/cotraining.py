"""Keeps training the env's model while an SB3 algorithm learns to halt on it."""

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv

from emc_agents.sb3.vec_env import EMCVecEnv
from emc_gym.envs import Problem
from emc_gym.models.recurrent.base import RecurrentModel
from emc_gym.models.recurrent.cotraining import CoTrainer

_EPISODES_PER_REPLAY_BUFFER = 2048


class CoTraining(BaseCallback):
    """Updates the env's LSTM with the supervised loss, on the halting masks that the policy produces.

    Pass it as `callback=` to any SB3 `learn`. Between rollouts it makes one pass over the episodes
    that have ended. The algorithm gets the model as `model_`, so `evaluate` uses it and `save` stores it.

    An off-policy algorithm's replay buffer is emptied at each update, since its observations came from
    the old weights. Episodes in flight finish on the state that the old weights gave them.

    Args:
        learning_rate, batch_size: As in `CoTrainer`. The rate falls to a twentieth as `learn` nears its end.
        min_episodes: Update once this many episodes have ended. By default, one batch, or
            2,048 where each update costs a replay buffer.

    Attributes:
        trainer: The `CoTrainer`, once `learn` has begun.
        losses: The mean cross-entropy for each label, at each update. Logged as `emc/supervised_loss`.
    """

    def __init__(
        self, learning_rate: float | None = None, batch_size: int = 128, min_episodes: int | None = None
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
        # Envs made by name each hold a copy of the model, and all must follow.
        model, *self._copies = _models(problems)
        self.trainer = CoTrainer(model, problems[0].data, self.learning_rate, self.batch_size)
        for other in self._copies:
            other.remember(problems[0].data)
        self.model.model_ = model  # type: ignore[attr-defined]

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
        self.losses.append(self.trainer.update(self.model._current_progress_remaining))
        self.logger.record("emc/supervised_loss", self.losses[-1])
        for other in self._copies:
            other.load_weights(self.trainer.weights())
        if replay is not None:
            replay.reset()


def _models(problems: list[Problem]) -> list[RecurrentModel]:
    """The envs' distinct model objects, which must be equal."""
    models = []
    for model in dict.fromkeys(problem.model for problem in problems):
        if not isinstance(model, RecurrentModel):
            raise ValueError(f"CoTraining needs an LSTM, but the env's model is {model!r}, which is frozen.")
        models.append(model)
    first, *others = (model.network([model]).weights(0) for model in models)
    same_weights = all(np.array_equal(other.get(name, ()), first[name]) for other in others for name in first)
    same_series = all(problem.data.fingerprint == problems[0].data.fingerprint for problem in problems)
    if not (same_weights and same_series):
        raise ValueError("CoTraining needs every env to have the same series and the same model weights.")
    return models
