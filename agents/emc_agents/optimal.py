"""The evidence task's optimal policy, by dynamic programming over each label's log-odds."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy.signal import fftconvolve
from scipy.special import expit, logit
from scipy.stats import norm

from emc_agents.base import Agent
from emc_gym import Cost, Dataset
from emc_gym.data import Task
from emc_gym.models import Bayes
from emc_gym.models.progress import Progress

_LOG_ODDS, _SPACING = np.linspace(-16, 16, 6401, retstep=True)


@dataclass(kw_only=True, eq=False)
class Optimal(Agent):
    """The cheapest possible policy on a generated task with independent labels.

    Attributes:
        waiting_band_: `[2, T, L]`: a label waits while its probability lies strictly between the two.
        label_costs_: `[L]`, each label's expected cost.
    """

    takes_budget: ClassVar[bool] = False
    memoryless: ClassVar[bool] = True
    waiting_band_: np.ndarray = field(init=False, repr=False)
    label_costs_: np.ndarray = field(init=False, repr=False)

    def check(self, train: Dataset, val: Dataset) -> None:
        super().check(train, val)
        if not has_optimum(train):
            raise ValueError("The optimal policy is known only for the evidence task.")

    def _fit(self, train: Dataset, val: Dataset, progress: Progress) -> None:
        assert train.task is not None
        self.model_ = Bayes(train.task)
        self.waiting_band_, self.label_costs_ = _solve(train.task, self.cost)

    def _halts(self, observations: np.ndarray, state: Any, deterministic: bool) -> tuple[np.ndarray, Any]:
        low, high = self.waiting_band_[:, self._step_count(observations)[:, 0] - 1]
        proba = observations[:, self.layout.proba]
        return (proba <= low) | (proba >= high), state


def has_optimum(data: Dataset) -> bool:
    return data.task is not None and data.task.flip is None


def best_fixed_step(task: Task, cost: Cost) -> tuple[int, float]:
    """The cheapest single halting step under the exact posterior, and its expected cost, in closed form."""
    miss, false_alarm = cost.error_prices(task.n_labels)
    prior = np.array(task.prior)
    # After t steps the log-likelihood ratio is N(±spread² / 2, spread²).
    spread = np.maximum(2 * np.sqrt((task.signal**2).cumsum(0)), 1e-9)
    needed = (np.log(false_alarm / miss) - logit(prior)) / spread
    error = prior * miss * norm.cdf(needed - spread / 2) + (1 - prior) * false_alarm * norm.sf(needed + spread / 2)
    costs = error.mean(1) + cost.delay_prices(task.length)[1:]
    return int(costs.argmin()) + 1, float(costs.min())


def _solve(task: Task, cost: Cost) -> tuple[np.ndarray, np.ndarray]:
    proba = expit(_LOG_ODDS)[:, None]
    risk = cost.risk(np.tile(proba, task.n_labels))
    delay = cost.delay_prices(task.length)
    band = np.ones((2, task.length, task.n_labels))

    # `value` is the least expected cost still to come; `ahead` is the same before the step is read.
    ahead = np.full_like(risk, np.inf)
    for t in range(task.length, 0, -1):
        waits = ahead < risk + delay[t] - 1e-9
        for label in np.flatnonzero(waits.any(0)):
            band[:, t - 1, label] = expit(_LOG_ODDS[waits[:, label]][[0, -1]] + [-_SPACING / 2, _SPACING / 2])
        value = np.minimum(ahead, risk + delay[t])
        ahead = np.column_stack([_before_reading(*pair) for pair in zip(value.T, task.signal[t - 1], strict=True)])
    costs = [np.interp(logit(prior), _LOG_ODDS, column) for prior, column in zip(task.prior, ahead.T, strict=True)]
    return band, np.array(costs)


def _before_reading(value: np.ndarray, strength: float) -> np.ndarray:
    """The expected `value` after one reading, which moves the log-odds by N(±2s², 4s²)."""
    if strength == 0:
        return value
    reach = int((2 * strength**2 + 14 * strength) / _SPACING) + 1
    move = norm.pdf(np.arange(-reach, reach + 1) * _SPACING, 2 * strength**2, 2 * strength)
    move /= move.sum()
    padded = np.pad(value, reach, mode="edge")
    if_true, if_false = (fftconvolve(padded, kernel, mode="valid") for kernel in (move[::-1], move))
    return expit(_LOG_ODDS) * if_true + expit(-_LOG_ODDS) * if_false
