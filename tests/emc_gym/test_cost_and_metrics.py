import subprocess
import sys

import numpy as np
import pytest
from sklearn import metrics as sk

from emc_gym import Cost
from emc_gym.files import atomic
from emc_gym.metrics import score


def test_the_hard_label_is_the_cheaper_one():
    cost, proba = Cost(miss=[4, 1, 1], false_alarm=[1, 1, 9]), np.random.default_rng(0).random((500, 3))
    expected_costs = np.array([proba * [4, 1, 1], (1 - proba) * [1, 1, 9]])
    np.testing.assert_array_equal(cost.decide(proba), expected_costs.argmin(0))
    np.testing.assert_allclose(cost.risk(proba), expected_costs.min(0))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Cost(miss=0), "miss must be a positive"),
        (lambda: Cost(false_alarm=[1, np.nan]), "false_alarm must be a positive"),
        (lambda: Cost(miss="4"), "miss must be a positive"),
        (lambda: Cost(delay=-1), "delay must be"),
        (lambda: Cost(miss=[1, 2]).error_prices(3), "2 prices but there are 3 labels"),
        (lambda: Cost(delay=lambda share: 1 - share).delay_prices(5), "never fall"),
    ],
)
def test_bad_prices_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def scored(seed):
    rng = np.random.default_rng(seed)
    Y = (rng.random((80, 5)) < 0.35).astype(float)
    proba = (0.3 * Y + 0.7 * rng.random(Y.shape)).round(1)  # Rounded, to make ties.
    return Y, proba, proba > 0.5


@pytest.mark.parametrize("seed", range(5))
def test_metrics_equal_scikit_learns(seed):
    Y, proba, decided = scored(seed)
    mixed = Y.std(1) > 0
    assert score(Y, proba, decided) == pytest.approx(
        {
            "instance_auc": sk.roc_auc_score(Y[mixed], proba[mixed], average="samples"),
            "micro_auc": sk.roc_auc_score(Y, proba, average="micro"),
            "macro_auc": sk.roc_auc_score(Y, proba, average="macro"),
            "hamming_loss": sk.hamming_loss(Y, decided),
            "micro_f1": sk.f1_score(Y, decided, average="micro"),
            "macro_f1": sk.f1_score(Y, decided, average="macro"),
            "subset_accuracy": sk.accuracy_score(Y, decided),
            "jaccard": sk.jaccard_score(Y, decided, average="samples", zero_division=1),
        }
    )


def test_unknown_labels_and_one_class_labels_are_left_out():
    Y, proba, decided = scored(0)
    Y[:, 0], Y[:, 1] = 0, np.nan
    Y[np.random.default_rng(1).random(Y.shape) < 0.2] = np.nan
    known = ~np.isnan(Y)

    def mean_over(labels, metric, values):
        return np.mean([metric(Y[known[:, i], i], values[known[:, i], i]) for i in labels])

    result = score(Y, proba, decided)
    assert result["macro_auc"] == pytest.approx(mean_over([2, 3, 4], sk.roc_auc_score, proba))
    assert result["macro_f1"] == pytest.approx(mean_over([0, 2, 3, 4], sk.f1_score, decided))
    assert result["micro_auc"] == pytest.approx(sk.roc_auc_score(Y[known], proba[known]))
    assert result["hamming_loss"] == pytest.approx(sk.hamming_loss(Y[known], decided[known]))
    assert np.isnan(list(score(Y * np.nan, proba, decided).values())).all()


def test_label_sets_are_compared_on_their_known_labels():
    Y = np.array([[1, np.nan, 0], [1, 1, np.nan], [0, 0, np.nan], [np.nan] * 3])
    decided = np.array([[1, 1, 0], [1, 0, 1], [0, 0, 1], [1, 1, 1]])
    result = score(Y, decided / 2, decided)
    assert (result["subset_accuracy"], result["jaccard"]) == pytest.approx((2 / 3, (1 + 0.5 + 1) / 3))


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    def fail_midway():
        with atomic(tmp_path / "file") as scratch:
            scratch.write_text("half")
            raise KeyboardInterrupt

    (tmp_path / "file").write_text("whole")
    with pytest.raises(KeyboardInterrupt):
        fail_midway()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_importing_and_stepping_load_no_heavy_library():
    code = (
        "import sys, gymnasium as gym; env = gym.make('emc_gym:EMC-Evidence-v0'); env.reset(); env.step([0] * 6);"
        "print({'torch', 'stable_baselines3', 'matplotlib', 'emc_agents'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
