"""The loops of backward induction. A `place` counts knots from 0, and lies between two of them."""

import numpy as np

from emc_gym.compiled import kernel

_SHARING = 30.0  # A label's own series outweigh the other labels' once there are more than this near a knot.
_ROUGHNESS = 1.0


@kernel
def _between(values: np.ndarray, place: float) -> float:
    below = min(int(place), len(values) - 2) if place > 0 else 0
    return values[below] + (values[below + 1] - values[below]) * (place - below)


@kernel
def has_no_gain(gain: np.ndarray, checkpoint: np.ndarray, place: np.ndarray) -> np.ndarray:
    """`[B, L]`, from `gain [K, L, knots]` at each row's `checkpoint [B]` and each label's `place [B, L]`."""
    halt = np.empty(place.shape, np.bool_)
    for b in range(place.shape[0]):
        for label in range(place.shape[1]):
            halt[b, label] = _between(gain[checkpoint[b], label], place[b, label]) <= 0
    return halt


@kernel
def induce(costs: np.ndarray, place: np.ndarray, running: np.ndarray, n_knots: int) -> np.ndarray:
    """The expected saving from waiting, `[K, L, knots]`, by least squares from the last checkpoint backwards.

    Args:
        costs: `[K, N, L]`, of halting.
        place: `[K, N, L]`.
        running: `[K, N]`, True where a series has a later step.
    """
    n_checkpoints, n_series, n_labels = costs.shape
    gain = np.zeros((n_checkpoints, n_labels, n_knots))
    ahead = costs[-1].copy()  # What each label will cost if it waits.
    for k in range(n_checkpoints - 2, -1, -1):
        # The normal equations are tridiagonal. The last row is that of all labels together.
        diagonal = np.zeros((n_labels + 1, n_knots))
        beside = np.zeros((n_labels + 1, n_knots))
        moments = np.zeros((n_labels + 1, n_knots))
        for n in range(n_series):
            for label in range(n_labels * running[k, n]):
                below = min(int(place[k, n, label]), n_knots - 2) if place[k, n, label] > 0 else 0
                share = place[k, n, label] - below
                saving = costs[k, n, label] - ahead[n, label]
                diagonal[label, below] += (1 - share) ** 2
                diagonal[label, below + 1] += share**2
                beside[label, below] += share * (1 - share)
                moments[label, below] += (1 - share) * saving
                moments[label, below + 1] += share * saving
        for j in range(n_knots):
            for label in range(n_labels):
                diagonal[-1, j] += diagonal[label, j]
                beside[-1, j] += beside[label, j]
                moments[-1, j] += moments[label, j]
        if diagonal[-1].sum() == 0:
            continue

        # The shared curve is drawn towards a flat one, and each label's own towards the shared.
        for j in range(n_knots - 1):
            diagonal[-1, j] += _ROUGHNESS
            diagonal[-1, j + 1] += _ROUGHNESS
            beside[-1, j] -= _ROUGHNESS
        shared = _solve(diagonal[-1], beside[-1], moments[-1])
        for label in range(n_labels):
            for j in range(n_knots):
                diagonal[label, j] += _SHARING
                moments[label, j] += _SHARING * shared[j]
            own = _solve(diagonal[label], beside[label], moments[label])
            for j in range(n_knots):
                gain[k, label, j] = own[j]

        for n in range(n_series):
            for label in range(n_labels):
                if _between(gain[k, label], place[k, n, label]) <= 0:
                    ahead[n, label] = costs[k, n, label]
    return gain


@kernel
def _solve(diagonal: np.ndarray, beside: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A symmetric tridiagonal system, by Gaussian elimination in place. Returns `right`, which is then the solution."""
    for j in range(1, len(right)):
        factor = beside[j - 1] / diagonal[j - 1]
        diagonal[j] -= factor * beside[j - 1]
        right[j] -= factor * right[j - 1]
    right[-1] /= diagonal[-1]
    for j in range(len(right) - 2, -1, -1):
        right[j] = (right[j] - beside[j] * right[j + 1]) / diagonal[j]
    return right
