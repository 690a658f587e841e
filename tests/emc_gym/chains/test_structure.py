import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import jaccard_score, make_scorer, mutual_info_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.svm import LinearSVC

from emc_gym.chains import ClassifierChain


@pytest.mark.parametrize("base", [LinearSVC(), LogisticRegression(C=100)])
def test_a_linear_chain_solves_xor_in_the_right_order_only(logic, base):
    X, Y = logic

    def score(**settings):
        return ClassifierChain(base, inference="greedy", **settings).fit(X, Y).score(X, Y)

    assert score(order=[0, 1, 2]) == score(order="predictability") == 1
    assert max(score(order=[2, 0, 1]), score(structure="none")) <= 0.75
    assert ClassifierChain(base, order="search", inference="greedy").fit(X, Y[:, ::-1]).score(X, Y[:, ::-1]) == 1


@pytest.mark.parametrize("seed", range(3))
def test_sparse_structures_follow_mutual_information(tangled, seed):
    X, Y = tangled(8, seed=seed)
    information = np.array([[mutual_info_score(a, b) for a in Y.T] for b in Y.T])
    best_tree = set(map(frozenset, np.transpose(minimum_spanning_tree(1 - information).nonzero()).tolist()))
    for settings in ({"structure": "tree"}, {"structure": 1, "order": "dependence"}):
        parents = ClassifierChain(LogisticRegression(), **settings).fit(X, Y).parents_
        assert {frozenset((label, *read)) for label, read in enumerate(parents) if read} == best_tree

    chain = ClassifierChain(LogisticRegression(), structure=3, order="random", random_state=seed).fit(X, Y)
    for place, (label, model) in enumerate(zip(chain.order_, chain.estimators_, strict=True)):
        strongest = sorted(chain.order_[:place], key=lambda other: -information[label, other])[:3]
        assert set(chain.parents_[label]) == set(strongest)
        assert model.n_features_in_ == 4 + len(strongest)


def test_the_most_predictable_label_comes_first_however_rare_the_others():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    Y = np.column_stack([rng.random(400) < 0.03, X[:, 0] + rng.normal(size=400) > 0, X[:, 1] > 0])
    assert ClassifierChain(LogisticRegression(), order="predictability").fit(X, Y).order_.tolist() == [2, 1, 0]


def test_a_search_scores_orders_out_of_fold_and_fits_no_link_twice(tangled, monkeypatch):
    X, Y = tangled(4)
    fits, fit = [], LogisticRegression.fit
    monkeypatch.setattr(LogisticRegression, "fit", lambda self, X, y: fits.append((X, y)) or fit(self, X, y))
    scorer = make_scorer(jaccard_score, average="samples", zero_division=1)
    folds = KFold(3, shuffle=True, random_state=np.random.RandomState(0).randint(2**31))  # As seed 0 draws them.
    chain = ClassifierChain(LogisticRegression(), order="search", n_orders=8, scoring=scorer, random_state=0)
    scores = chain.fit(X, Y).order_scores_
    assert len({(frozenset(map(bytes, map(np.copy, X.T))), bytes(y)) for X, y in fits}) == len(fits) < 8 * 4 * 3
    assert len(scores) == 8
    assert tuple(chain.order_) == max(scores, key=scores.get)

    for order in list(scores)[::3]:
        afresh = cross_val_score(ClassifierChain(LogisticRegression(), order=order), X, Y, cv=folds, scoring=scorer)
        assert scores[order] == pytest.approx(afresh.mean())


def test_a_dynamic_chain_answers_with_its_surest_order(tangled):
    X, Y = tangled(4)
    dynamic = ClassifierChain(LogisticRegression(), order="search", n_orders=5, dynamic=True).fit(X, Y)
    chains = [ClassifierChain(LogisticRegression(), order=order).fit(X, Y) for order in dynamic.order_scores_]
    confidence = np.array([chain.joint_log_proba(X, chain.predict(X)) for chain in chains])
    surest = confidence.argmax(0), np.arange(len(X))
    assert len(set(surest[0])) > 2
    assert_array_equal(dynamic.predict(X), np.array([chain.predict(X) for chain in chains])[surest])
    assert_allclose(dynamic.predict_proba(X), np.array([chain.predict_proba(X) for chain in chains])[surest])
    assert_allclose(dynamic.joint_log_proba(X, dynamic.predict(X)), confidence.max(0))
    assert_allclose(dynamic.sample(X[:9], 5000, 0).mean(1), dynamic.predict_proba(X[:9]), atol=0.03)


@pytest.mark.parametrize("base", [LogisticRegression, LinearSVC])
def test_reliance_is_the_same_without_the_linear_fast_path(tangled, base):
    X, Y = tangled()
    fast, slow = (ClassifierChain(kind(), random_state=0).fit(X, Y) for kind in (base, type("Own", (base,), {})))
    assert_allclose(fast.reliance(X), slow.reliance(X), atol=1e-12)


def test_the_plot_shows_what_each_link_relies_on():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(500, 3)), columns=["idle", "$cause_$", "other"])
    first = X["$cause_$"] + rng.normal(size=500) > 0
    Y = pd.DataFrame({"copy": first, "first": first, "apart": X["other"] > 0})
    chain = ClassifierChain(LogisticRegression(), order=["first", "copy", "apart"]).fit(X, Y)
    table = chain.reliance(X)
    assert [[*X, *Y][column] for column in table.argmax(1)] == ["first", "$cause_$", "other"]

    ax = chain.plot(X, max_features=2, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_xticklabels()] == ["first", "copy", "apart", "other", "$cause_$"]
    assert ax.images[0].get_array()[1, 0] == table[0, 4]
    assert ax.images[0].get_array().mask[0].tolist() == [True, True, True, False, False]
