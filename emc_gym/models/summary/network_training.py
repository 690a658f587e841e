"""Trains `PoolingNetworks` as one stack, each network without some of the folds."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

import numpy as np
import torch
from torch import Tensor, nn

from emc_gym.logistic import log_odds
from emc_gym.models.summary.member import CrossFitted, Examples, Member
from emc_gym.models.summary.networks import PoolingNetworks, layer_sizes
from emc_gym.models.training import Learner, Trainer
from emc_gym.threads import one_thread

_LEAST_SPREAD = 1e-6

_BATCH = 32
_DECODED_STEPS = 8  # An update scores this many random steps.
_LEARNING_RATE = 1.5e-2
_WARM_UP_UPDATES = 20
_WEIGHT_DECAY = 0.1
_AVERAGING = 4
_NOISE = 0.3
_INPUT_DROPOUT = 0.1
_DROPOUT = 0.2

_CHECKS = 8
_PATIENCE = 2
_CHECKED_SERIES = 192
_TEMPERATURES = 0.5, 0.7, 1.0, 1.4


def forward(weights: list[Tensor], inputs: Tensor, at: Tensor, dropout: Tensor | None = None) -> Tensor:
    """Each network on whole series: standardised `inputs [K, B, T, F]` to scores `[K, B, len(at), L]`."""

    def layer(number: int, values: Tensor) -> Tensor:
        return torch.baddbmm(weights[number][:, -1:], values, weights[number][:, :-1])

    code = layer(1, layer(0, inputs.flatten(1, 2)).relu()).relu().unflatten(1, inputs.shape[1:3])
    so_far = torch.arange(inputs.shape[2]) <= at[:, None]
    total = (so_far / (2 * (at[:, None] + 1).sqrt())) @ code
    peak = code.gather(2, code.detach().cummax(2).indices[:, :, at])
    pooled = torch.cat((code[:, :, at], total, peak), dim=3)
    if dropout is not None:
        pooled = pooled * dropout
    pooled = torch.cat((pooled, inputs[:, :, at, -1:]), dim=3)
    return layer(3, layer(2, pooled.flatten(1, 2)).relu()).unflatten(1, pooled.shape[1:3])


class _CrossFitting(Learner):
    """A batch is each network's series, `[K, B]`.

    To the trainer the K networks are one member: all stop at the update that is best on the held-out folds
    together, so that little leaks from any one fold.
    """

    def __init__(
        self, inputs: np.ndarray, examples: Examples, part: np.ndarray, width: int, rng: np.random.Generator
    ) -> None:
        super().__init__()
        Y = examples.data.Y
        parts = range(part.max() + 1)
        self.weights = nn.ParameterList(
            torch.tensor(rng.uniform(-1, 1, (len(parts), n_in + 1, n_out)) / n_in**0.5, dtype=torch.float32)
            for n_in, n_out in layer_sizes(inputs.shape[2], width, Y.shape[1])
        )
        self._inputs = inputs
        self._rng = rng
        base = log_odds(np.array([examples.base_rates(without=part == k) for k in parts]))
        self._base_log_odds = torch.tensor(base, dtype=torch.float32)[:, None, None]
        self._sign = torch.tensor(np.where(Y == 1, 1, -1), dtype=torch.float32)[:, None]
        self._known = torch.tensor(~np.isnan(Y))[:, None]
        self._every_step = torch.arange(inputs.shape[1])
        self._reached = (self._every_step < torch.tensor(examples.lengths)[:, None])[:, :, None]

        self._trained_on = [np.flatnonzero(part != k) for k in parts]
        # A small part repeats series, to make one array.
        n_checked = min(np.bincount(part).max(), _CHECKED_SERIES)
        self._checked = np.array([np.resize(np.flatnonzero(part == k), n_checked) for k in parts])
        # Drawing fresh noise would take longer than the update, so each batch takes a random stretch of this.
        self._noise = _NOISE * rng.standard_normal(2 * len(parts) * _BATCH * inputs[0].size, np.float32)

    def batches(self, count: int) -> Iterator[np.ndarray]:
        yield from np.stack([self._rng.choice(series, (count, _BATCH)) for series in self._trained_on], axis=1)

    def loss(self, batch: np.ndarray) -> Tensor:
        at = torch.from_numpy(self._rng.permutation(len(self._every_step))[:_DECODED_STEPS])
        scores = forward(
            list(self.weights), self._augmented(batch), at, self._dropout(_DROPOUT, 3 * self.weights[0].shape[2])
        )
        return self._cross_entropy(scores, batch, at)

    def validate(self) -> np.ndarray:
        # The blend will rescale the scores, so overconfidence alone is no reason to stop.
        at = self._every_step[:: ceil(len(self._every_step) / _DECODED_STEPS)]
        scores = forward(list(self.weights), torch.from_numpy(self._inputs[self._checked]), at)
        return np.array([min(float(self._cross_entropy(scale * scores, self._checked, at)) for scale in _TEMPERATURES)])

    def _cross_entropy(self, scores: Tensor, series: np.ndarray, at: Tensor) -> Tensor:
        log_likelihood = nn.functional.logsigmoid(self._sign[series] * (self._base_log_odds + scores))
        return -(log_likelihood * (self._known[series] & self._reached[series][:, :, at])).sum()

    def _augmented(self, batch: np.ndarray) -> Tensor:
        """With noise and dropout on all inputs but the time."""
        inputs = self._inputs[batch]
        time = inputs[..., -1].copy()
        start = self._rng.integers(inputs.size)
        inputs += self._noise[start : start + inputs.size].reshape(inputs.shape)
        inputs *= self._dropout(_INPUT_DROPOUT, inputs.shape[-1]).numpy()
        inputs[..., -1] = time
        return torch.from_numpy(inputs)

    def _dropout(self, share: float, size: int) -> Tensor:
        """Factors that hide the same units of a series at every step."""
        kept = self._rng.random((len(self._trained_on), _BATCH, 1, size)) >= share
        return torch.from_numpy(kept / np.float32(1 - share))


@one_thread()
def cross_fit_networks(examples: Examples, n_networks: int, width: int, updates: int, seed: int) -> CrossFitted:
    """Networks on the features of the latest reading, trained on every step of every series."""
    columns = examples.features.latest
    latest = replace(examples.features, columns=examples.features.columns[columns])
    inputs = latest.at(examples.data, np.arange(1, examples.lengths.max() + 1))
    centre = inputs.mean((0, 1), dtype=np.float64).astype(np.float32)
    inputs -= centre
    spread = np.sqrt(np.square(inputs).mean((0, 1), dtype=np.float64))
    gain = ((spread > _LEAST_SPREAD) / np.maximum(spread, _LEAST_SPREAD)).astype(np.float32)
    inputs *= gain
    inputs.clip(-PoolingNetworks.limit, PoolingNetworks.limit, out=inputs)

    n_networks = min(n_networks, examples.n_folds)
    learner = _CrossFitting(inputs, examples, examples.fold % n_networks, width, np.random.default_rng(seed))
    trainer = Trainer(learner, _warming_up, _WEIGHT_DECAY, averaging=_AVERAGING)
    trainer.fit(lambda: learner.batches(updates // _CHECKS), learner.validate, _CHECKS, _PATIENCE)

    weights = [layer.detach().numpy() for layer in learner.weights]
    singles = [
        PoolingNetworks(columns, centre, gain, [layer[k : k + 1] for layer in weights]) for k in range(n_networks)
    ]
    by_fold: list[Member] = [singles[k % n_networks] for k in range(examples.n_folds)]
    return CrossFitted(PoolingNetworks(columns, centre, gain, weights), by_fold)


def _warming_up(update: int) -> float:
    return _LEARNING_RATE * min(1, (update + 1) / _WARM_UP_UPDATES)
