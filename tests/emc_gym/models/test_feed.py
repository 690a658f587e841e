import numpy as np
import torch

from emc_gym import Dataset
from emc_gym.models import LSTM
from emc_gym.models.feed import Feed
from emc_gym.models.supervised import PrefixLearner


class NeverHalting(PrefixLearner):
    loss = PrefixLearner.validation_loss


def test_a_far_longer_series_runs_by_itself_and_the_loss_stays_the_same():
    rng = np.random.default_rng(0)
    data = Dataset([rng.normal(size=(steps, 2)) for steps in [5, 200, 7, 6, 5]], rng.integers(0, 2, (5, 2)))
    models = [LSTM(data, seed=seed) for seed in (0, 1)]
    feed, learner = Feed(models, [data, data]), NeverHalting(models, [0, 1])
    index = np.array([[0, 1, 2, 3], [4, 3, 2, 0]])
    parts = feed.parts(index)
    assert [part.last_step.tolist() for part in parts] == [[[5, 6, 7], [5, 5, 6]], [[200], [7]]]
    torch.testing.assert_close(learner.loss_of_parts(parts), learner.loss(feed.batch(index)))
    assert len(feed.parts(np.array([0, 2, 3]))) == 1
