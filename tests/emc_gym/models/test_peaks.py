import numpy as np
from scipy.special import expit

from emc_gym import Dataset
from emc_gym.models.summary import peaks


def test_jittery_peaks_are_lowered_to_pass_a_level_as_often_as_steady_ones():
    rng = np.random.default_rng(0)
    data = Dataset(np.ones((4000, 20, 1)), np.zeros(4000))
    log_odds = rng.normal(-3, 1, 4000).repeat(20)[:, None]
    steady = expit(log_odds)
    jittery = expit(log_odds + rng.normal(0, 0.3, log_odds.shape))
    level = np.quantile(steady, 0.9)

    def alarmed(proba):
        return (proba.reshape(4000, 20).max(1) > level).mean()

    assert alarmed(jittery) > 0.2
    assert 0.09 < alarmed(peaks.lowered(jittery, peaks.excess(jittery, steady, data))) < 0.11
    assert peaks.excess(steady, jittery, data) == 0
