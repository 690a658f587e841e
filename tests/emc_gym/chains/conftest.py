import numpy as np
import pytest


@pytest.fixture(scope="session")
def tangled():
    """Makes features, and labels that depend on each other beyond what the features explain."""

    def make(n_labels=5, n_samples=300, seed=0):
        rng = np.random.default_rng(seed)
        X, shared = rng.normal(size=(n_samples, 4)), rng.normal(size=(n_samples, 2))
        margins = 0.5 * X @ rng.normal(size=(4, n_labels)) + shared @ rng.normal(size=(2, n_labels))
        return X, (margins + rng.normal(size=margins.shape) > 0).astype(int)

    return make


@pytest.fixture(scope="session")
def logic():
    """The slides' toy problem: two bits, and their OR, AND and XOR."""
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (50, 1))
    return X, np.column_stack([X.any(1), X.all(1), X.sum(1) == 1]).astype(int)
