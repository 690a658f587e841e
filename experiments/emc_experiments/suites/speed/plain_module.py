"""A torch module stepped and trained by hand: the baselines of a `TorchModel`."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from emc_experiments.suites.timing import Call
from emc_gym import Dataset
from emc_gym.models import TorchModel
from emc_gym.models.recurrent.settings import Training


def bare_step(model: TorchModel, batch: int) -> Call:
    module = model.module(model.n_inputs, model.n_labels).requires_grad_(False)
    inputs = torch.randn(batch, model.n_inputs)
    _, _, state = module(inputs, None)
    return lambda: module(inputs, state)[1].sigmoid()


def fit_by_hand(module_class: type[nn.Module], train: Dataset, val: Dataset, settings: Training) -> nn.Module:
    """Like pretraining, it supervises every prefix under random halting masks, and validates after each epoch."""
    X, Y, X_val, Y_val = (torch.tensor(array) for array in (train.X, train.Y, val.X, val.Y))
    spread, mean = torch.std_mean(X, dim=(0, 1))
    X = (X - mean) / spread
    X_val = (X_val - mean) / spread
    module = module_class(train.n_features + train.n_labels, train.n_labels)
    optimiser = torch.optim.AdamW(module.parameters(), settings.learning_rate)
    for _ in range(settings.epochs):
        for rows in torch.randperm(len(X)).split(settings.batch_size):
            optimiser.zero_grad()
            _loss(module, X[rows], Y[rows]).backward()
            optimiser.step()
        with torch.no_grad():
            _loss(module, X_val, Y_val)
    return module


def _loss(module: nn.Module, X: Tensor, Y: Tensor) -> Tensor:
    length = X.shape[1]
    halting_steps = torch.randint(length, Y.shape)
    state = None
    logits = []
    for t in range(length):
        _, step_logits, state = module(torch.cat((X[:, t], halting_steps < t), dim=1), state)
        logits.append(step_logits)
    return binary_cross_entropy_with_logits(torch.stack(logits), Y.expand(length, -1, -1))
