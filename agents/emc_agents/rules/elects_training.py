"""Minimises ELECTS' expected cost."""

import numpy as np
import torch
from torch import Tensor, nn

from emc_agents.delay_price import DelayPrice
from emc_agents.rules.record import Record
from emc_agents.tuning import Budget, CostGoal
from emc_gym.models.training import Learner, Trainer

_UPDATES = 300
_LEARNING_RATE = 0.2
_BATCH_VALUES = 16_000
_MIN_BATCH = 16
_OWN_PENALTY = 0.02  # On a label's departure from the shared weights, for each series.
_FIRST_WEIGHTS = -3.0, 2.0  # Of the constant and the confidence: a patient soft threshold.


class _ExpectedCost(Learner):
    """A batch is the indices of some series. Tensors are `[series, label, checkpoint]`."""

    def __init__(self, features: np.ndarray, record: Record, goal: CostGoal) -> None:
        super().__init__()
        n_features = features.shape[-1]
        self.shared = nn.Parameter(torch.zeros(n_features))
        self.shared.data[: len(_FIRST_WEIGHTS)] = torch.tensor(_FIRST_WEIGHTS)
        self.own = nn.Parameter(torch.zeros(record.n_labels, n_features))
        self._features = _by_series(features[:-1])
        # By parts, a value's expectation is its first entry plus each later rise times the chance of waiting for it.
        self._error_rise = _by_series(record.expected_error).diff()
        self._delay_rise = _by_series(record.delay()).diff()
        mean_length = float(record.last_steps.mean())
        self._time_rise = _by_series(record.steps[:, :, None] / mean_length).diff()
        self._first_time = 1 / mean_length
        self._price = DelayPrice(goal.earliness, goal.cost) if isinstance(goal, Budget) else None

    def loss(self, batch: np.ndarray) -> Tensor:
        logits = torch.einsum("nlkf,lf->nlk", self._features[batch], self.shared + self.own)
        survival = nn.functional.logsigmoid(-logits).cumsum(2).exp()
        delay_rise = self._delay_rise[batch]
        if self._price is not None:
            time_rise = self._time_rise[batch]
            earliness = self._first_time + float((survival.detach() * time_rise).sum(2).mean())
            delay_rise = float(self._price.update(earliness)) * time_rise
        expected_cost = (survival * (self._error_rise[batch] + delay_rise)).sum() / len(batch)
        return expected_cost + _OWN_PENALTY / len(self._features) * self.own.square().sum()


def fit_weights(features: np.ndarray, record: Record, goal: CostGoal, seed: int) -> np.ndarray:
    """`[L, F]`, for `features [K, N, L, F]`."""
    n_steps, n_series, n_labels, _ = features.shape
    size = min(max(_BATCH_VALUES // (n_steps * n_labels), _MIN_BATCH), n_series)
    rng = np.random.default_rng(seed)
    learner = _ExpectedCost(features, record, goal)
    Trainer(learner, _fading_in_the_second_half).run(rng.choice(n_series, size, replace=False) for _ in range(_UPDATES))
    return (learner.shared + learner.own).detach().numpy()


def _fading_in_the_second_half(update: int) -> float:
    return _LEARNING_RATE * min(1, 2 * (1 - update / _UPDATES))


def _by_series(table: np.ndarray) -> Tensor:
    """`[K, N, L, ...]` to `[N, L, K, ...]`."""
    return torch.from_numpy(np.ascontiguousarray(np.moveaxis(table, 0, 2), np.float32))
