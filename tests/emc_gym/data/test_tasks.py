import numpy as np
import pytest

from emc_gym import load


def test_evidence_has_its_stated_priors_and_signal():
    data = load("evidence")
    np.testing.assert_allclose(data.Y.mean(0), [0.5, 0.4, 0.3, 0.5, 0.4, 0.3], atol=0.015)
    signal = (data.X * (2 * data.Y - 1)[:, None]).mean(0)
    expected = (np.arange(20)[:, None] >= [0, 0, 0, 4, 4, 8]) * np.array([0.5, 0.35, 0.25, 0.5, 0.35, 0.6])
    np.testing.assert_allclose(signal, expected, atol=0.03)


def test_cascade_labels_copy_the_one_before():
    Y = load("cascade").Y
    np.testing.assert_allclose((Y[:, 1:] != Y[:, :-1]).mean(0), 0.1, atol=0.01)
    assert Y[:, 0].mean() == pytest.approx(0.5, abs=0.015)


def test_resizing_keeps_the_evidence():
    data = load("evidence", n_series=5, length=80, n_labels=8, noise_channels=3)
    assert (data.X.shape, data.Y.shape) == ((5, 80, 11), (5, 8))
    assert data.task.onset == (0, 0, 0, 16, 16, 32, 0, 0)
    assert data.task.strength[6:] == (0.25, 0.175)
