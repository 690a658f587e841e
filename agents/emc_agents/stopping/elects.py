"""ELECTS' expected loss (Rußwurm et al., 2023), over a frozen model."""

from dataclasses import dataclass, field

import numpy as np

from emc_agents.budget import DelayPrice
from emc_agents.hazard import HazardAgent, Memory
from emc_agents.stopping.record import margins
from emc_agents.stopping.rule import RecordAgent
from emc_gym import Dataset
from emc_gym.models.lstm import sigmoid
from emc_gym.models.progress import Progress

_UPDATES, _BATCH_VALUES, _LEARNING_RATE = 300, 16_000, 0.2
_OWN_PENALTY = 0.02  # On a label's departure from the shared weights, for each series.
_FEATURES = 7


def _features(margin: np.ndarray, time: np.ndarray) -> np.ndarray:
    side = margin.clip(-6, 6) / 2
    sure, time = np.abs(side) - 0.5, np.broadcast_to(4 * time - 2, side.shape)
    unsure = np.maximum(-4 * sure, 0)
    return np.stack((np.ones_like(side), sure, unsure, side, time, sure * time, time**2 - 1), -1, dtype=np.float32)


@dataclass(kw_only=True, eq=False)
class ELECTS(HazardAgent, RecordAgent):
    """Halting probabilities define a distribution over stopping steps; minimise the expected cost under it.

    Nothing is sampled. The log-odds of halting are linear in a few functions of confidence and time.

    Attributes:
        weights_: `[L, 7]`.
    """

    weights_: np.ndarray = field(init=False, repr=False)

    def halting_logits(self, observations: np.ndarray, memory: Memory = ()) -> tuple[np.ndarray, Memory]:
        margin = margins(observations[:, self.layout.proba], self.cost)
        return (_features(margin, observations[:, self.layout.time]) * self.weights_).sum(2), ()

    def _fit(self, train: Dataset, val: Dataset, progress: Progress) -> None:
        record, rng = self._record(train, val), np.random.default_rng(self.seed)
        n_steps, n_series, n_labels = record.proba.shape
        # By parts, a value's expectation is its first entry plus each later rise times the chance of waiting for it.
        time = record.steps.T / record.horizon
        features = _features(record.margin[:-1].T, time[:, :-1])
        error_rise, delay_rise, time_rise = (
            np.diff(table).astype(np.float32) for table in (record.expected_error.T, record.delay(None).T, time)
        )
        dual = None if self.budget is None else DelayPrice(np.array(self.budget), self.cost)
        size = min(max(_BATCH_VALUES // (n_steps * n_labels), 16), n_series)
        weights = np.zeros((1 + n_labels, _FEATURES))  # Those that all labels share, then each label's departure.
        weights[0, :2] = -3, 2
        momentum, variance = np.zeros_like(weights), np.zeros_like(weights)
        for update in range(1, _UPDATES + 1):
            batch = rng.choice(n_series, size, replace=False)
            seen = features.take(batch, axis=1).reshape(n_labels, -1, _FEATURES)
            logits = seen @ (weights[0] + weights[1:]).astype(np.float32)[:, :, None]
            hazard = sigmoid(logits.reshape(n_labels, size, n_steps - 1))
            survival, rise = (1 - hazard).cumprod(2), delay_rise[batch]
            if dual is not None:
                earliness = time[0, 0] + (survival * time_rise[batch]).sum(2).mean()
                rise = float(dual.update(earliness)) * time_rise[batch]
            ahead = (survival * (error_rise[:, batch] + rise))[:, :, ::-1].cumsum(2)[:, :, ::-1]
            slope = -((hazard * ahead).reshape(n_labels, 1, -1) @ seen)[:, 0] / size
            gradient = np.vstack((slope.sum(0), slope + 2 * _OWN_PENALTY / n_series * weights[1:]))
            # Adam, written out: torch's cost per call would be most of the time here.
            momentum += (gradient - momentum) * max(0.1, 1 / update)
            variance += (gradient**2 - variance) * max(0.01, 1 / update)
            weights -= _LEARNING_RATE * min(1, 2 * (1 - update / _UPDATES)) * momentum / (np.sqrt(variance) + 1e-9)
        self.weights_ = (weights[0] + weights[1:]).astype(np.float32)
        self._calibrate(val)
