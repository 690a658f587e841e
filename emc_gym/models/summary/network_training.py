"""Trains `PoolingNetworks` as one stack, each member without its own fold."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

import numpy as np
import torch
from torch import Tensor, nn

from emc_gym.logistic import log_odds
from emc_gym.models.summary.examples import Examples
from emc_gym.models.summary.networks import PoolingNetworks, decode, encode
from emc_gym.models.training import Learner, Trainer
from emc_gym.threads import one_thread

_BATCH = 32
_DECODED_STEPS = 12  # An update scores this many random checkpoints.
_LEARNING_RATE = 1e-2
_WARM_UP_UPDATES = 20
_WEIGHT_DECAY = 0.1
_AVERAGING = 4
_INPUT_DROPOUT = 0.1
_DROPOUT = 0.2

# Updates: a few for each series, and past a base number one for every few series.
_UPDATES_PER_SERIES = 4
_BASE_UPDATES = 700
_SERIES_PER_UPDATE = 3
_MAX_UPDATES = 4000

_CHECKS = 10
_PATIENCE = 3
_CHECKED_SERIES = 256
_TEMPERATURES = 0.35, 0.5, 0.7, 1.0, 1.4


def forward(weights: list[Tensor], inputs: Tensor, at: Tensor, dropout: Tensor | None = None) -> Tensor:
    """`PoolingNetworks.step` for whole series: `inputs [K, B, T, F]` to scores `[K, B, len(at), L]`."""
    code = encode(weights, inputs.flatten(1, 2)).unflatten(1, inputs.shape[1:3])
    so_far = torch.arange(inputs.shape[2]) <= at[:, None]
    total = (so_far / (2 * (at[:, None] + 1).sqrt())) @ code
    peak = code.gather(2, code.detach().cummax(2).indices[:, :, at])
    pooled = torch.cat((code[:, :, at], total, peak), dim=3)
    if dropout is not None:
        pooled = pooled * dropout
    pooled = torch.cat((pooled, inputs[:, :, at, -1:]), dim=3)
    return decode(weights, pooled.flatten(1, 2)).unflatten(1, pooled.shape[1:3])


class _CrossFitting(Learner):
    """A batch is each fold's network's series, `[K, B]`.

    To the trainer the K networks are one member: all stop at the update that is best on the held-out folds
    together, so that little leaks from any one fold.
    """

    def __init__(self, networks: PoolingNetworks, examples: Examples, noise: float, rng: np.random.Generator) -> None:
        super().__init__()
        self.weights = nn.ParameterList(torch.tensor(array, dtype=torch.float32) for array in networks.weights)
        self._networks = networks
        self._features = examples.features
        self._rng = rng
        self._base_log_odds = torch.tensor(log_odds(examples.base_rates), dtype=torch.float32)
        self._sign = torch.tensor(np.where(examples.Y == 1, 1, -1), dtype=torch.float32)[:, None]
        self._known = torch.tensor(~np.isnan(examples.Y))[:, None]
        self._reached = torch.tensor(examples.reached)[:, :, None]
        self._every_step = torch.arange(examples.features.shape[1])

        folds = range(examples.n_folds)
        self._trained_on = [np.flatnonzero(examples.fold != k) for k in folds]
        largest = np.bincount(examples.fold).max()  # The smaller folds repeat series, to make one array.
        self.held_out = np.array(
            [np.resize(rng.permutation(np.flatnonzero(examples.fold == k)), largest) for k in folds]
        )
        # Drawing fresh noise would take longer than the update, so each batch takes a random stretch of this.
        batch_values = examples.n_folds * _BATCH * examples.features[0].size
        self._noise = noise * rng.standard_normal(2 * batch_values, np.float32)

    def batches(self, count: int) -> Iterator[np.ndarray]:
        for _ in range(count):
            yield np.array([self._rng.choice(series, _BATCH) for series in self._trained_on])

    def loss(self, batch: np.ndarray) -> Tensor:
        inputs = self._augmented(self._networks.scaled(self._features[batch]))
        at = torch.from_numpy(self._rng.permutation(len(self._every_step))[:_DECODED_STEPS])
        scores = forward(list(self.weights), inputs, at, self._dropout(_DROPOUT, 3 * self._networks.width))
        return self._cross_entropy(scores, batch, at)

    def validate(self) -> np.ndarray:
        # The blend will rescale the scores, so overconfidence alone is no reason to stop.
        series = self.held_out[:, :_CHECKED_SERIES]
        scores = self.scores(series)
        losses = [float(self._cross_entropy(scale * scores, series, self._every_step)) for scale in _TEMPERATURES]
        return np.array([min(losses)])

    @torch.no_grad()
    def scores(self, series: np.ndarray) -> Tensor:
        """Of each network's `series [K, n]` at every checkpoint."""
        parts = []
        for batch in np.array_split(series, ceil(series.shape[1] / _BATCH), axis=1):
            inputs = torch.from_numpy(self._networks.scaled(self._features[batch]))
            parts.append(forward(list(self.weights), inputs, self._every_step))
        return torch.cat(parts, dim=1)

    def _cross_entropy(self, scores: Tensor, series: np.ndarray, at: Tensor) -> Tensor:
        log_likelihood = nn.functional.logsigmoid(self._sign[series] * (self._base_log_odds + scores))
        return -(log_likelihood * (self._known[series] & self._reached[series][:, :, at])).sum()

    def _augmented(self, clean: np.ndarray) -> Tensor:
        """With noise and dropout on all inputs but the time."""
        start = self._rng.integers(clean.size)
        inputs = torch.from_numpy(clean + self._noise[start : start + clean.size].reshape(clean.shape))
        inputs *= self._dropout(_INPUT_DROPOUT, clean.shape[-1])
        inputs[..., -1] = torch.from_numpy(clean[..., -1])
        return inputs

    def _dropout(self, share: float, size: int) -> Tensor:
        """Factors that hide the same units of a series at every step."""
        kept = self._rng.random((len(self._trained_on), _BATCH, 1, size)) >= share
        return torch.from_numpy(kept / np.float32(1 - share))


@one_thread()
def cross_fit_networks(
    untrained: PoolingNetworks, examples: Examples, noise: float, rng: np.random.Generator
) -> tuple[PoolingNetworks, np.ndarray]:
    """The networks, trained on every prefix with that much input `noise`, and their out-of-fold scores `[N, K, L]`."""
    learner = _CrossFitting(untrained, examples, noise, rng)
    n_series = len(examples.Y)
    updates = min(_UPDATES_PER_SERIES * n_series, _BASE_UPDATES + n_series // _SERIES_PER_UPDATE, _MAX_UPDATES)
    trainer = Trainer(learner, _warming_up, _WEIGHT_DECAY, averaging=_AVERAGING)
    trainer.fit(lambda: learner.batches(ceil(updates / _CHECKS)), learner.validate, _CHECKS, _PATIENCE)

    out_of_fold = np.empty((*examples.reached.shape, examples.Y.shape[1]), np.float32)
    out_of_fold[learner.held_out] = learner.scores(learner.held_out).numpy()
    return replace(untrained, weights=[weights.detach().double().numpy() for weights in learner.weights]), out_of_fold


def _warming_up(update: int) -> float:
    return _LEARNING_RATE * min(1, (update + 1) / _WARM_UP_UPDATES)
