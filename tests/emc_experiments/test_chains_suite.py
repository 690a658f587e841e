"""The chains suite on small stand-ins for its data."""

from functools import partial
from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import multioutput
from sklearn.metrics import jaccard_score

from emc_experiments.suites import chains, chains_data, chains_env, chains_speed
from emc_experiments.suites.timing import time_together
from emc_gym import load
from emc_gym.chains import ClassifierChain
from emc_gym.models import LSTM
from emc_gym.models.recurrent.settings import Training


def test_without_the_public_data_the_suite_says_so_and_runs_on_generated_data(tmp_path, monkeypatch, tables_in, drawn):
    def offline():
        raise OSError("No network.")

    monkeypatch.setenv("EMC_GYM_DATA", str(tmp_path))
    (tmp_path / "tabular").mkdir()
    X = np.random.default_rng(0).normal(size=(50, 2))
    np.savez(tmp_path / "tabular" / "slump.npz", X=X, Y=X.cumsum(1))
    datasets = {"cascade": partial(load, "cascade", n_series=100, length=4, n_labels=2), "har": offline}
    brief = LSTM(pretraining=Training(epochs=1), head_subsets=2)
    pairs = chains_env.PAIRS | {"plain → deep head": (brief, brief)}

    report = chains.run(
        range(1),
        workers=1,
        out=tmp_path / "out",
        n_labels=3,
        n_samples=60,
        n_orders=2,
        speed_report=partial(chains_speed.report, exact_labels=4, many_labels=16, timer=time_once),
        env_report=partial(chains_env.report, datasets=datasets, pairs=pairs),
    )
    accuracy, regression, speed, halting, _ = tables_in(report)
    by_method = dict(accuracy.to_numpy())
    assert by_method["scikit-learn's chain"] == by_method['`inference="greedy"`']
    assert regression.loc[0, ["Data", "Plain chain"]].tolist() == ["slump", "1.000"]
    assert speed.columns.tolist() == ["What", "Time", "Baseline", "Its time", "Speed"]
    assert "8 such fits at L=2" in speed["Baseline"].tolist()
    # A pair of equal models differs on no split.
    assert [cell[6:] for cell in halting.iloc[1, 2:]] == ["+0.000 ± 0.000"] * 4
    assert "want of their files: emotions, scene, enb, jura." in report
    assert "Left out: har. No network." in report

    X, Y, X_test, Y_test = chains_data.generated(3, 60)
    theirs = [multioutput.ClassifierChain(chains_data.LINK, order=order).fit(X, Y) for order in permutations(range(3))]
    jaccard = [jaccard_score(Y_test, chain.predict(X_test), average="samples", zero_division=1) for chain in theirs]
    (panel,) = drawn(tmp_path / "out" / "chain-orders.png")
    assert panel.lines[0].get_ydata() == pytest.approx(jaccard)


def time_once(*calls, **_):
    return time_together(*calls, rounds=0, seconds=0)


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
