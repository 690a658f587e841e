"""Fits a module's `calibration` parameter on series that its other weights did not learn from."""

import numpy as np
from torch import Tensor

from emc_gym.data import Dataset
from emc_gym.models.recurrent.batches import Batch, Loader
from emc_gym.models.recurrent.learner import SeriesLearner
from emc_gym.models.recurrent.network import Network
from emc_gym.models.recurrent.settings import Training
from emc_gym.models.recurrent.supervised import never_halting, prefix_loss
from emc_gym.models.training import Trainer

_UPDATES = 40
_LEARNING_RATE = 0.05


class _AsDeployed(SeriesLearner):
    def batch_loss(self, batch: Batch) -> Tensor:
        self.network.eval()
        return prefix_loss(self.network, batch, never_halting(batch))


def calibrate(network: Network, val: Dataset, settings: Training) -> None:
    """Leaves the network's other parameters frozen."""
    calibration = network.calibration()
    if calibration is None:
        return
    network.requires_grad_(False)
    calibration.requires_grad_(True)
    loader = Loader(network, [val], settings.device)
    rng = np.random.default_rng(0)
    trainer = Trainer(_AsDeployed(network, seeds=[0]), lambda update: _LEARNING_RATE * (1 - update / _UPDATES))
    trainer.run(loader.parts(rng.permutation(len(val))[: settings.batch_size]) for _ in range(_UPDATES))
