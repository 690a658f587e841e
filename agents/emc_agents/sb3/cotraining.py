"""Keeps training the env's model while an SB3 algorithm learns to halt on it."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv

from emc_agents.sb3.vec_env import EMCVecEnv
from emc_gym.models import LSTM
from emc_gym.models.feed import Feed
from emc_gym.models.stack import LSTMStack
from emc_gym.models.supervised import prefix_loss
from emc_gym.models.training import Optimiser, Training

# A learning rate, and the weight of the loss at the halting step (Eq. 15 of Hartvigsen et al., 2020).
# The rest goes to every prefix, which keeps the steps that the policy now skips worth exploring.
_FROM_SCRATCH, _FINE_TUNING, _ON_FEW_SERIES = (1e-2, 0.0), (3e-3, 0.9), (1e-2, 1.0)
FEW_SERIES = 2000


class CoTraining(BaseCallback):
    """Updates the env's LSTM with the supervised loss, on the halting masks that the policy produces.

    Pass it as `callback=` to any SB3 `learn`. Between rollouts it makes one pass over the episodes
    that have ended. The algorithm gets the model as `model_`, so `evaluate` uses it and `save` stores it.

    An off-policy algorithm's replay buffer is emptied at each update, since its observations came from
    the old weights. Episodes in flight finish on the state that the old weights gave them.

    Args:
        learning_rate: Adam's at the start. It falls to a twentieth as `learn` nears its end.
            By default 0.003, or 0.01 if the model is untrained or the series are fewer than 2,000.
        batch_size: Episodes for each gradient step, at most.
        min_episodes: Update once this many episodes have ended. By default, one batch, or
            2,048 where each update costs a replay buffer.

    Attributes:
        losses: The mean cross-entropy for each label, at each update. Logged as `emc/supervised_loss`.
    """

    def __init__(
        self, learning_rate: float | None = None, batch_size: int = 128, min_episodes: int | None = None
    ) -> None:
        super().__init__()
        self.learning_rate, self.settings = learning_rate, Training(batch_size=batch_size)
        self.min_episodes = min_episodes
        self.losses: list[float] = []

    def _init_callback(self) -> None:
        env = self.training_env.unwrapped
        if not isinstance(env, EMCVecEnv | DummyVecEnv):
            raise ValueError(
                f"CoTraining cannot work through {type(env).__name__}: envs in other processes never see "
                "the updated weights. Use EMCVecEnv, which is faster as well, or DummyVecEnv."
            )
        problems = list({id(problem): problem for problem in env.get_attr("problem")}.values())
        model, data = problems[0].model, problems[0].data
        if not isinstance(model, LSTM):
            raise ValueError(f"CoTraining needs an LSTM, but the env's model is {model!r}, which is frozen.")
        # Envs made by name each hold a copy of the model, and all must follow.
        self._copies = [problem.model for problem in problems if problem.model is not model]
        if any(problem.data.fingerprint != data.fingerprint for problem in problems) or not all(
            isinstance(other, LSTM) and np.array_equal(other.gates, model.gates) for other in self._copies
        ):
            raise ValueError("CoTraining needs every env to have the same series and the same model weights.")
        self.model.model_ = model  # type: ignore[attr-defined]
        self._stack, self._feed = LSTMStack([model]), Feed([model], [data])
        tuning = _ON_FEW_SERIES if len(data) < FEW_SERIES else _FINE_TUNING
        rate, self._at_halt = tuning if model.trained else _FROM_SCRATCH
        self._first_rate = self.learning_rate or rate
        self._optimiser = Optimiser(self._stack, self.settings, len(data))
        self._ended: list[dict[str, Any]] = []

    def _on_step(self) -> bool:
        infos = self.locals["infos"]
        self._ended += [infos[i] for i in self.locals["dones"].nonzero()[0].tolist() if "steps" in infos[i]]
        return True

    def _on_rollout_start(self) -> None:
        replay = getattr(self.model, "replay_buffer", None)
        if len(self._ended) >= (self.min_episodes or (self.settings.batch_size if replay is None else 2048)):
            self._update()
            if replay is not None:
                replay.reset()

    @torch.enable_grad()
    def _update(self) -> None:
        index = np.array([info["index"] for info in self._ended])
        steps = np.array([info["steps"] for info in self._ended])
        self._ended.clear()
        for group in self._optimiser.adam.param_groups:
            group["lr"] = self._first_rate * max(self.model._current_progress_remaining, 0.05)
        # Episodes end in order of length, so batches take every n-th one.
        count, losses = -(-len(index) // self.settings.batch_size), []
        for start in range(count):
            loss = prefix_loss(
                self._stack, self._feed.batch(index[start::count]), steps[start::count].T[None], self._at_halt
            )
            self._optimiser.descend(loss)
            losses.append(loss.item() / steps.shape[1])
        self._stack.write_back()
        for other in self._copies:
            other.gates[:], other.head[:] = self._stack.models[0].gates, self._stack.models[0].head
        self.losses.append(float(np.mean(losses)))
        self.logger.record("emc/supervised_loss", self.losses[-1])
