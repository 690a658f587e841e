"""ELECTS' expected loss (Rußwurm et al., 2023), over a frozen model."""

from dataclasses import dataclass, field

import numpy as np
import torch

from emc_agents.budget import DelayPrice
from emc_agents.hazard import HazardAgent, Memory
from emc_agents.stopping.record import margins
from emc_agents.stopping.rule import RecordAgent
from emc_gym import Dataset
from emc_gym.models.threads import one_thread
from emc_gym.models.training import Progress

_UPDATES, _BATCH, _LEARNING_RATE = 500, 256, 0.15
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

    @one_thread()
    @torch.enable_grad()
    def _fit(self, train: Dataset, val: Dataset, progress: Progress) -> None:
        record, rng = self._record(train, val), np.random.default_rng(self.seed)
        time = record.steps[:, :, None] / record.horizon
        arrays = _features(record.margin, time), record.expected_error, record.delay(None)[:, :, None], time
        features, error, delay, times = (torch.tensor(array, dtype=torch.float32) for array in arrays)
        shared = torch.tensor([-3.0, 2, *[0] * (_FEATURES - 2)], requires_grad=True)
        own = torch.zeros(val.n_labels, _FEATURES, requires_grad=True)
        optimiser = torch.optim.Adam([shared, own], _LEARNING_RATE)
        dual = None if self.budget is None else DelayPrice(np.array(self.budget), self.cost)
        for _ in range(_UPDATES):
            batch = torch.from_numpy(rng.permutation(len(record.Y))[:_BATCH])
            waiting = torch.nn.functional.logsigmoid(-(features[:-1, batch] * (shared + own)).sum(3))
            survival = waiting.cumsum(0).exp()
            # By parts: a value's expectation is its first entry plus each later rise times the chance of meeting it.
            mean_error, mean_delay, earliness = (
                table[0].mean() + (survival * table.diff(dim=0)).sum(0).mean()
                for table in (error[:, batch], delay[:, batch], times[:, batch])
            )
            if dual is not None:
                mean_delay = float(dual.update(earliness.detach().numpy())) * earliness
            optimiser.zero_grad()
            (mean_error + mean_delay + _OWN_PENALTY / len(record.Y) * own.square().mean(0).sum()).backward()
            optimiser.step()
        self.weights_ = (shared + own).detach().numpy()
        self._calibrate(val)
