"""A runner with rewards: what the Env and the VectorEnv share."""

from typing import Any

import numpy as np

from emc_gym.envs.cotraining import shared_trainer
from emc_gym.envs.problem import Problem
from emc_gym.envs.rewards import REWARDS, make_rewards
from emc_gym.envs.runner import set_rows


class Simulation:
    """One series (`batch_shape=()`) or a batch (`(B,)`) of a problem, and what its labels earn.

    A step is `act`, then optionally `restart`, then the runner's next reading, then `rewards`.
    """

    def __init__(self, problem: Problem, batch_shape: tuple[int, ...], reward: str = "outcome") -> None:
        model = problem.model
        if reward not in REWARDS:
            raise ValueError(f"reward must be one of {', '.join(REWARDS)}; got {reward!r}.")
        if reward == "risk" and model.lead is not None:
            raise ValueError('reward="risk" is not defined for series with onsets. Use reward="shaped".')
        if reward == "risk" and not model.is_calibrated_for(problem.cost):
            raise ValueError(
                f'reward="risk" needs a frozen, calibrated model, such as "bayes". {model!r} is not one, '
                'so a policy would be paid for its overconfidence. Use reward="shaped".'
            )
        self.problem = problem
        self.runner = problem.runner(batch_shape)
        self.reward = reward
        self.trainer = shared_trainer(model, problem.data) if problem.co_train else None
        self.started = False
        self.reward_function = make_rewards(problem.cost, model, expected=reward == "risk")
        self._shaped = reward != "outcome"
        self._all_tables = self.reward_function.table(problem.data)
        self._truth = np.nan_to_num(problem.data.Y, nan=-1).T.astype(np.int8, order="C")
        self._label_share = np.full(model.n_labels, 1 / model.n_labels)

    def start(self, index: Any) -> None:
        """Begin the series `index` in every row, and read their first step."""
        self.runner.start_series(index)
        self._table = self._all_tables.take(index, axis=-1)
        self.started = True
        self.runner.read_next()

    def restart(self, rows: np.ndarray, index: np.ndarray) -> None:
        """Begin the series `index` in `rows`; the runner's next reading is their first."""
        self.runner.restart_series(rows, index)
        set_rows(self._table, rows, self._all_tables.take(index, axis=-1))

    def act(self, halt: np.ndarray) -> None:
        runner = self.runner
        was_open = runner.episode.open
        # The potential that shaping uses is the reward for halting every open label now.
        potential = self.reward_function.of_halting(self._table, runner) if self._shaped else None
        halting = runner.act(halt)
        self._paid = self.reward_function.of_step(self._table, runner, was_open, halting)
        if potential is not None:
            self._paid -= potential
            self._waiting = runner.episode.open.copy()

    def rewards(self) -> tuple[Any, np.ndarray]:
        """The last action's reward `[...]` and label rewards `[L, ...]`. Shaping needs the next reading."""
        paid = self._paid
        if self._shaped:
            paid = paid + self.reward_function.of_halting(self._table, self.runner) * self._waiting
        return self._label_share.dot(paid), paid

    def action_masks(self) -> np.ndarray:
        return self.problem.actions.masks(self.runner.episode.open.T)

    def outcome(self, done: Any = None) -> dict[str, Any]:
        """The end-of-episode info, with the batch axis first. Of a batch, only the rows in the mask `done` have it."""
        index = self.runner.index
        episode = self.runner.episode
        labels = self._truth.take(index, axis=-1)
        if done is None:
            return {"index": index, "steps": episode.steps.copy(), "proba": episode.proba.copy(), "labels": labels}
        return {
            "index": index * done,
            "steps": (episode.steps * done).T,
            "proba": (episode.proba * done).T,
            "labels": (labels * done).T,
        }
