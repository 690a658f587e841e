"""The chains suite on small stand-ins for its data."""

from functools import partial

import numpy as np
import pytest
from matplotlib.image import imread
from numpy.testing import assert_array_equal
from sklearn import multioutput

from emc_experiments.suites import chains, chains_data, chains_env, chains_speed
from emc_gym import load
from emc_gym.chains import ClassifierChain
from emc_gym.models.deep import DeepLSTM
from emc_gym.models.supervised import pretrained_lstm
from emc_gym.models.training import Training


def test_without_the_public_data_the_suite_says_so_and_runs_on_generated_data(tmp_path, monkeypatch):
    def small(name, **options):
        if name != "cascade":
            raise OSError("No network.")
        return load(name, n_series=100, length=4, n_labels=2)

    monkeypatch.setenv("EMC_GYM_DATA", str(tmp_path))
    (tmp_path / "tabular").mkdir()
    X = np.random.default_rng(0).normal(size=(50, 2))
    np.savez(tmp_path / "tabular" / "slump.npz", X=X, Y=X.cumsum(1))
    monkeypatch.setattr(chains, "generated", lambda n_labels: chains_data.generated(3, 60))
    monkeypatch.setattr(chains, "_ORDERS", 2)
    monkeypatch.setattr(chains_speed, "generated", lambda n_labels: chains_data.generated(8, 60))
    monkeypatch.setattr(chains_speed, "time_together", lambda *calls, **_: [(call(), 1)[1] for call in calls])
    monkeypatch.setattr(chains_env, "load", small)
    brief = [partial(pretrained_lstm, settings=Training(epochs=1), kind=DeepLSTM)] * 2
    monkeypatch.setitem(chains_env._PAIRS, "plain → deep head", brief)

    report = chains.run(range(1), 1, tmp_path / "out")
    cells = {line.split("|")[1].strip(): line.split("|")[2:-1] for line in report.splitlines() if line.startswith("|")}
    assert cells["scikit-learn's chain"] == cells['`inference="greedy"`']
    assert cells["slump"][1].strip() == "1.000"
    assert report.count("+0.000 ± 0.000") >= 4  # A pair of equal models differs on no split.
    assert "want of their files: emotions, scene, enb, jura." in report
    assert "Left out: har. No network." in report
    assert imread(tmp_path / "out" / "chain-orders.png").std() > 0


@pytest.mark.parametrize("baseline", [chains_speed.enumerate_with_links, chains_speed.enumerate_with_weights])
def test_the_baselines_find_the_same_mode(baseline):
    X, Y, X_test, _ = chains_data.generated(7, 100)
    ours = ClassifierChain(chains_data.LINK, inference="exact").fit(X, Y)
    assert_array_equal(baseline(multioutput.ClassifierChain(chains_data.LINK).fit(X, Y), X_test), ours.predict(X_test))


@pytest.mark.parametrize("name", ["emotions", "scene"])
def test_exact_inference_beats_greedy_over_ten_orders(name):
    if not (found := chains_data.mulan_arrays([name])):
        pytest.skip("the Mulan tables are not here; set EMC_GYM_TEST_DATA to the folder that holds tabular/")
    X, Y, X_test, Y_test = chains_data.mulan_table(found[name])
    fitted = [ClassifierChain(chains_data.LINK, order="random", random_state=seed).fit(X, Y) for seed in range(10)]
    greedy, exact = (
        np.mean([chain.set_params(inference=inference).score(X_test, Y_test) for chain in fitted])
        for inference in ("greedy", "exact")
    )
    assert exact > greedy
