import numpy as np
import torch

from emc_gym import Dataset
from emc_gym.models import LSTM
from emc_gym.models.recurrent.batches import Loader
from emc_gym.models.recurrent.supervised import PrefixLearner


class NeverHalting(PrefixLearner):
    batch_loss = PrefixLearner.validation_loss


def test_a_far_longer_series_runs_by_itself_and_the_loss_stays_the_same():
    rng = np.random.default_rng(0)
    data = Dataset([rng.normal(size=(steps, 2)) for steps in [5, 200, 7, 6, 5]], rng.integers(0, 2, (5, 2)))
    models = [LSTM().initialise(data, seed) for seed in (0, 1)]
    learner = NeverHalting(LSTM.network(models), [0, 1])
    loader = Loader(learner.network, [data, data])
    index = np.array([[0, 1, 2, 3], [4, 3, 2, 0]])
    parts = loader.parts(index)
    assert [part.last_step.tolist() for part in parts] == [[[5, 6, 7], [5, 5, 6]], [[200], [7]]]
    torch.testing.assert_close(learner.loss(parts), learner.batch_loss(loader.batch(index)))
    assert len(loader.parts(np.array([0, 2, 3]))) == 1
