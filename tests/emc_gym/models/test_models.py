import itertools

import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import norm

from emc_gym import Dataset, load
from emc_gym.models import LSTM, Bayes, fitted_model
from emc_gym.models.recurrent.batches import Loader
from emc_gym.models.recurrent.scaling import Scaler
from emc_gym.models.recurrent.supervised import prefix_loss


@pytest.mark.parametrize("name", ["evidence", "cascade"])
def test_bayes_equals_a_sum_over_all_label_sets(name):
    data = load(name, n_series=4, noise_channels=1)
    task, sets = data.task, np.array(list(itertools.product((0, 1), repeat=6)))
    if name == "evidence":
        prior = np.where(sets, task.prior, 1 - np.array(task.prior)).prod(1)
    else:
        prior = np.where(sets[:, 1:] == sets[:, :-1], 0.9, 0.1).prod(1)
    likelihood = norm.logpdf(data.X[:, :, None, :6], task.signal[:, None] * (2 * sets - 1)).sum(-1).cumsum(1)
    expected = softmax(likelihood + np.log(prior), axis=-1) @ sets
    np.testing.assert_allclose(Bayes(task).paths(data).proba.reshape(4, 20, 6), expected, atol=1e-6)


def reference_paths(model, data, steps, gates, head):
    """Each series' logits by torch's own LSTM cell, whose gate order is input, forget, candidate, output."""
    size = model.state_size
    weights = gates.view(4, size, -1)[[1, 0, 3, 2]].flatten(0, 1)
    for i in range(len(data)):
        state, logits = (torch.zeros(1, size), torch.zeros(1, size)), []
        for read, x in enumerate(model.scaler(data.series(i).T).T):
            inputs = torch.tensor(np.r_[x, steps[i] <= read], dtype=torch.float32)[None]
            state = torch.lstm_cell(
                inputs, state, weights[:, size:-1], weights[:, :size], weights[:, -1], 0 * weights[:, -1]
            )
            logits.append(head[:, :-1] @ state[0][0] + head[:, -1])
        yield torch.stack(logits)


def test_stepping_and_training_agree_with_torchs_lstm_cell(ragged, lively):
    steps = np.random.default_rng(0).integers(1, 8, ragged.Y.shape)
    gates, head = (torch.tensor(weights, requires_grad=True) for weights in (lively.gates, lively.head))
    logits = torch.cat(list(reference_paths(lively, ragged, steps, gates, head)))
    np.testing.assert_allclose(lively.paths(ragged, steps).proba, logits.sigmoid().detach(), atol=1e-5)

    Y = torch.tensor(ragged.Y.repeat(ragged.lengths, axis=0))
    expected = torch.nn.functional.binary_cross_entropy_with_logits(logits[~Y.isnan()], Y[~Y.isnan()], reduction="sum")
    expected = expected / len(ragged) / ragged.horizon
    stack = LSTM.network([lively])
    loss = prefix_loss(stack, Loader(stack, [ragged]).batch(np.arange(len(ragged))), steps[None])
    (expected + loss).backward()
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    np.testing.assert_allclose(stack.gates.grad[0], gates.grad, atol=1e-6)
    np.testing.assert_allclose(stack.head.grad[0], head.grad, atol=1e-6)


def test_scaling_survives_outliers_constants_and_empty_variables():
    X = np.random.default_rng(0).normal(1000, 50, (100, 10, 4))
    X[0, 0, 0], X[..., 1], X[..., 2], X[..., 3] = 1e30, 7, np.nan, 0
    X[3, 3, 3] = 1
    scaler = Scaler.fit(Dataset(X, np.zeros(100)))
    scaled = scaler(np.array([[1050, 8, 5, 1], [-3e38, 7, np.nan, 0]], np.float32).T).T
    np.testing.assert_allclose(scaled, [[1, 0, 0, 5, 1, 1, 1, 1], [-5, 0, 0, 0, 1, 1, 0, 1]], atol=0.1)


def test_a_named_model_is_trained_seeded_and_copied():
    train, val, test = load("evidence", n_series=1500).split()
    global_state = torch.get_rng_state()
    first, second = (fitted_model("lstm", train, val) for _ in range(2))
    assert torch.equal(global_state, torch.get_rng_state())
    np.testing.assert_array_equal(first.gates, second.gates)
    assert not np.shares_memory(first.gates, second.gates)

    def last_step_error(model):
        return np.mean((model.paths(test).proba[19::20] > 0.5) != test.Y)

    assert (
        last_step_error(first)
        < last_step_error(Bayes(train.task)) + 0.04
        < last_step_error(LSTM().initialise(train)) - 0.1
    )


@pytest.mark.parametrize(("model", "message"), [("bayes", "only for the generated"), ("best", "one of: lstm, bayes")])
def test_unusable_models_are_named(ragged, model, message):
    with pytest.raises(ValueError, match=message):
        fitted_model(model, ragged, ragged)
