"""The optimum of a Gaussian task with independent labels, by dynamic programming over each label's log-odds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.signal import fftconvolve
from scipy.special import expit, logit
from scipy.stats import norm

from emc_agents.policy import Observation, Policy
from emc_gym import Cost
from emc_gym.data import GaussianTask
from emc_gym.saving.fields import Shares

_LOG_ODDS, _SPACING = np.linspace(-16, 16, 6401, retstep=True)
_STANDARD_DEVIATIONS = 7  # Of a reading's effect on the log-odds. Larger moves are left out.
_ROUNDING = 1e-9


@dataclass(eq=False)
class WaitingBand(Policy):
    """A label waits while its probability lies strictly between the two limits of `band [2, T, L]`."""

    band: Shares

    has_dial = False
    memoryless = True

    def halts(self, seen: Observation, state: Any) -> tuple[np.ndarray, Any]:
        low, high = self.band[:, seen.step[:, 0] - 1]
        return (seen.proba <= low) | (seen.proba >= high), None


def fixed_step_errors(task: GaussianTask, cost: Cost) -> np.ndarray:
    """`[T]`, the expected error cost of halting every label at each step, in closed form."""
    miss, false_alarm = cost.error_prices(task.n_labels)
    prior = np.array(task.prior)
    # After t steps the log-likelihood ratio is N(±spread² / 2, spread²).
    spread = np.maximum(2 * np.sqrt((task.signal**2).cumsum(0)), _ROUNDING)
    needed = (np.log(false_alarm / miss) - logit(prior)) / spread
    error = prior * miss * norm.cdf(needed - spread / 2) + (1 - prior) * false_alarm * norm.sf(needed + spread / 2)
    return error.mean(1)


def solve(task: GaussianTask, cost: Cost) -> tuple[WaitingBand, np.ndarray]:
    """The policy, and each label's expected cost."""
    risk = cost.risk(np.tile(expit(_LOG_ODDS)[:, None], task.n_labels))
    delay = cost.delay_prices(task.length)
    band = np.ones((2, task.length, task.n_labels))

    # `value` is the least expected cost still to come; `ahead` is the same before the step is read.
    ahead = np.full_like(risk, np.inf)
    for t in range(task.length, 0, -1):
        waits = ahead < risk + delay[t] - _ROUNDING
        for label in np.flatnonzero(waits.any(0)):
            waiting = _LOG_ODDS[waits[:, label]]
            band[:, t - 1, label] = expit([waiting[0] - _SPACING / 2, waiting[-1] + _SPACING / 2])
        value = np.minimum(ahead, risk + delay[t])
        ahead = np.column_stack([_before_reading(*pair) for pair in zip(value.T, task.signal[t - 1], strict=True)])
    costs = [np.interp(logit(prior), _LOG_ODDS, column) for prior, column in zip(task.prior, ahead.T, strict=True)]
    return WaitingBand(band), np.array(costs)


def _before_reading(value: np.ndarray, strength: float) -> np.ndarray:
    """The expected `value` after one reading, which moves the log-odds by N(±2s², 4s²)."""
    if strength == 0:
        return value
    mean = 2 * strength**2
    spread = 2 * strength
    reach = int((mean + _STANDARD_DEVIATIONS * spread) / _SPACING) + 1
    move = norm.pdf(np.arange(-reach, reach + 1) * _SPACING, mean, spread)
    move /= move.sum()
    padded = np.pad(value, reach, mode="edge")
    if_true = fftconvolve(padded, move[::-1], mode="valid")
    if_false = fftconvolve(padded, move, mode="valid")
    return expit(_LOG_ODDS) * if_true + expit(-_LOG_ODDS) * if_false
