"""Trains `PoolingNetworks` as one stack, each member without its own fold."""

import numpy as np
import torch
from torch import Tensor

from emc_gym.models.network import Disturbance, PoolingNetworks, decode, encode
from emc_gym.models.threads import one_thread

_BATCH, _DECODED_STEPS = 32, 12
_LEARNING_RATE, _WEIGHT_DECAY, _WARM_UP, _AVERAGING = 1e-2, 0.1, 20, 4
_CHECKS, _PATIENCE, _CHECKED_SERIES = 10, 3, 256
_TEMPERATURES = torch.tensor([0.35, 0.5, 0.7, 1.0, 1.4])


def forward(weights: list[Tensor], inputs: Tensor, at: Tensor, kept: Tensor | None = None) -> Tensor:
    """`PoolingNetworks.step` for whole series: `inputs [K, B, T, F]` to scores `[K, B, len(at), L]`."""
    code = encode(weights, inputs.flatten(1, 2)).unflatten(1, inputs.shape[1:3])
    summing = (torch.arange(inputs.shape[2]) <= at[:, None]) / (2 * (at[:, None] + 1).sqrt())
    peak = code.gather(2, code.detach().cummax(2).indices[:, :, at])
    pooled = torch.cat((code[:, :, at], summing @ code, peak), dim=3)
    pooled = torch.cat((pooled if kept is None else pooled * kept, inputs[:, :, at, -1:]), dim=3)
    return decode(weights, pooled.flatten(1, 2)).unflatten(1, pooled.shape[1:3])


@one_thread()
@torch.enable_grad()
def cross_fit_networks(
    networks: PoolingNetworks,
    table: np.ndarray,
    reached: np.ndarray,
    Y: np.ndarray,
    base_log_odds: np.ndarray,
    fold: np.ndarray,
    disturbance: Disturbance,
    rng: np.random.Generator,
) -> np.ndarray:
    """Train on every prefix of `table [N, T, F]`, and return the out-of-fold scores `[N, T, L]`.

    All members stop at one update, the best on the held-out folds together, so that little leaks from a fold.
    """
    members, (n_series, n_steps, width) = range(len(networks.weights[0])), table.shape
    weights = [torch.tensor(array, dtype=torch.float32, requires_grad=True) for array in networks.weights]
    offset, every_step = torch.tensor(base_log_odds, dtype=torch.float32), torch.arange(n_steps)
    truth, known = torch.tensor(np.nan_to_num(Y))[:, None], torch.tensor(~np.isnan(Y))[:, None]
    counted = torch.tensor(reached, dtype=torch.float32)[:, :, None]
    trained_on = [np.flatnonzero(fold != member) for member in members]
    held_out = np.array(
        [np.resize(rng.permutation(np.flatnonzero(fold == k)), np.bincount(fold).max()) for k in members]
    )

    @torch.no_grad()
    def scores_of(weights: list[Tensor], series: np.ndarray) -> Tensor:
        parts = np.array_split(series, -(-series.shape[1] // _BATCH), axis=1)
        return torch.cat([forward(weights, torch.from_numpy(networks.scaled(table[p])), every_step) for p in parts], 1)

    def held_out_loss(weights: list[Tensor]) -> float:
        # The blend will rescale the scores, so overconfidence alone is no reason to stop.
        series = held_out[:, :_CHECKED_SERIES]
        scores, sign, weight = scores_of(weights, series), 2 * truth[series] - 1, known[series] * counted[series]
        fits = (torch.nn.functional.logsigmoid(sign * (offset + scale * scores)) for scale in _TEMPERATURES)
        return min(-float((fit * weight).sum()) for fit in fits)

    def hidden(share: float, size: int) -> Tensor:
        return torch.from_numpy((rng.random((len(members), _BATCH, 1, size)) >= share) / np.float32(1 - share))

    # Drawing fresh noise would take longer than the update, so each batch takes a random stretch of this.
    batch_values = len(members) * _BATCH * n_steps * width
    noise = disturbance.noise * rng.standard_normal(2 * batch_values, np.float32)
    optimiser = torch.optim.AdamW(weights, weight_decay=_WEIGHT_DECAY, fused=True)
    averaged, best, best_loss, worse = [tensor.detach().clone() for tensor in weights], [], np.inf, 0
    updates = min(4 * n_series, 700 + n_series // 3, 4000)
    for update in range(updates):
        series = np.array([rng.choice(rows, _BATCH) for rows in trained_on])
        clean = networks.scaled(table[series])
        inputs = torch.from_numpy(clean + noise[rng.integers(batch_values) :][:batch_values].reshape(clean.shape))
        inputs *= hidden(disturbance.input_dropout, width)
        inputs[..., -1] = torch.from_numpy(clean[..., -1])
        at = torch.from_numpy(rng.permutation(n_steps)[:_DECODED_STEPS])
        scores = forward(weights, inputs, at, hidden(disturbance.dropout, weights[2].shape[1] - 2))
        optimiser.zero_grad()
        # The cross-entropy's gradient. Adam ignores its scale.
        scores.backward(
            ((scores.detach() + offset).sigmoid() - truth[series]) * known[series] * counted[series][:, :, at]
        )
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(1, (update + 1) / _WARM_UP)
        optimiser.step()
        for average, tensor in zip(averaged, weights, strict=True):
            average.lerp_(tensor.detach(), _AVERAGING / (update + _AVERAGING))
        if (updates - 1 - update) % -(-updates // _CHECKS) == 0:
            worse += 1
            if (loss := held_out_loss(averaged)) < best_loss:
                best, best_loss, worse = [average.clone() for average in averaged], loss, 0
            if worse == _PATIENCE:
                break

    networks.weights = [tensor.double().numpy() for tensor in best]
    out_of_fold = np.empty((n_series, n_steps, Y.shape[1]), np.float32)
    out_of_fold[held_out] = scores_of(best, held_out).numpy()
    return out_of_fold
