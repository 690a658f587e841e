import numpy as np

from emc_experiments.suites import alarms
from emc_gym import Dataset


def test_both_methods_catch_a_plain_warning_sign(tmp_path):
    rng = np.random.default_rng(0)
    onsets = np.where(rng.random(400) < 0.4, rng.integers(10, 25, 400), np.nan)
    X = rng.normal(size=(400, 25, 1)) + 6 * (onsets[:, None] - np.arange(1, 26) <= 6)[:, :, None]
    table = alarms.run([0], 1, tmp_path, Dataset(X, np.isfinite(onsets), onsets=onsets, lead=6))
    rows = [line.split("|")[1:-1] for line in table.splitlines()[2:]]
    assert [row[0].strip() for row in rows] == ["EarlyClassifier", "LightGBM"]
    for _, caught, false_alarms, warning, _ in rows:
        assert float(caught.split()[0]) > 0.95
        assert float(false_alarms) < 0.25
        assert float(warning) == 6
