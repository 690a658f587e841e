"""Every score counts the known labels, and only those."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, f1_score, r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from emc_gym.chains import (
    ClassifierChain,
    DependencyNetwork,
    EnsembleOfChains,
    LabelStacking,
    ProbabilisticRegressorChain,
    RegressorChain,
)

MODELS = [
    ClassifierChain(LogisticRegression()),
    EnsembleOfChains(LogisticRegression(), n_chains=3, random_state=0),
    LabelStacking(LogisticRegression(), cv=2),
    DependencyNetwork(LogisticRegression(), n_paths=8, n_sweeps=4),
    RegressorChain(Ridge()),
    ProbabilisticRegressorChain(Ridge(), n_paths=16, cv=2),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
# The folds that an order search with this seed uses.
SEED = 0
SEARCH_FOLDS = KFold(3, shuffle=True, random_state=np.random.RandomState(SEED).randint(2**31))


@pytest.fixture
def gappy(tangled):
    X, Y = tangled(3)
    return X, np.where(np.random.default_rng(0).random(Y.shape) < 0.3, np.nan, Y)


def score_by_loops(model, X, Y, weights=None):
    weights = np.ones(len(Y)) if weights is None else weights
    predicted = model.predict(X)
    known = ~np.isnan(Y)
    if is_classifier(model):
        rows = [row for row in range(len(Y)) if known[row].any()]
        right = [row for row in rows if list(predicted[row, known[row]]) == list(Y[row, known[row]])]
        return weights[right].sum() / weights[rows].sum()
    scores = []
    for target, rows in enumerate(known.T):
        y = Y[rows, target]
        residual = weights[rows] @ (y - predicted[rows, target]) ** 2
        total = weights[rows] @ (y - np.average(y, weights=weights[rows])) ** 2
        scores.append(1 - residual / total)
    return np.mean(scores)


def test_the_worked_example():
    X = np.tile([[-1.0], [1.0]], (10, 1))
    chain = ClassifierChain(LogisticRegression()).fit(X, np.hstack((X > 0, X > 0)))
    Y = [[1, 1], [1, np.nan], [np.nan, 0], [np.nan, np.nan]]  # Right, right, wrong, and left out.
    assert chain.score(np.ones((4, 1)), Y) == pytest.approx(2 / 3)
    assert chain.score(np.ones((4, 1)), Y, sample_weight=[1, 2, 7, 90]) == pytest.approx(0.3)


@each_model
def test_without_unknown_labels_the_score_is_scikit_learns(model, tangled):
    X, Y = tangled(3)
    weights = np.arange(len(X)) % 3
    model = clone(model).fit(X, Y)
    metric = accuracy_score if is_classifier(model) else r2_score
    assert model.score(X, Y) == pytest.approx(metric(Y, model.predict(X)))
    assert model.score(X, Y, weights) == pytest.approx(metric(Y, model.predict(X), sample_weight=weights))


@each_model
def test_a_grid_search_finds_the_better_setting(model, gappy):
    X, Y = gappy
    name, values = ("estimator__C", [1e-9, 1]) if is_classifier(model) else ("estimator__alpha", [1e9, 1])
    search = GridSearchCV(model, {name: values}, cv=KFold(3)).fit(X, Y)
    assert search.best_params_ == {name: 1}
    expected = [score_by_loops(clone(model).fit(X[a], Y[a]), X[b], Y[b]) for a, b in KFold(3).split(X)]
    assert search.best_score_ == pytest.approx(np.mean(expected))


@each_model
@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_the_score_through_a_pipeline(model, routing, gappy):
    X, Y = gappy
    weights = np.arange(len(X)) % 3
    with config_context(enable_metadata_routing=routing):
        pipeline = make_pipeline(StandardScaler(), clone(model)).fit(X, Y)
        assert pipeline.score(X, Y) == pytest.approx(score_by_loops(pipeline, X, Y))
        assert pipeline.score(X, Y, sample_weight=weights) == pytest.approx(score_by_loops(pipeline, X, Y, weights))


@each_model
def test_routed_weights_reach_the_scores_of_cross_validation(model, gappy):
    X, Y = gappy
    weights = np.arange(len(X)) % 3
    with config_context(enable_metadata_routing=True):
        found = cross_validate(model, X, Y, cv=KFold(2), params={"sample_weight": weights})["test_score"]
    for score, (train, test) in zip(found, KFold(2).split(X), strict=True):
        fitted = clone(model).fit(X[train], Y[train], sample_weight=weights[train])
        assert score == pytest.approx(score_by_loops(fitted, X[test], Y[test], weights[test]))


@each_model
def test_every_spelling_of_unknown_is_read(model, gappy):
    X, Y = gappy
    expected = clone(model).fit(X, Y)
    spellings = [
        pd.DataFrame(Y).astype({0: "Int64", 1: "boolean", 2: "Float64"}),
        pd.DataFrame(np.where(np.isnan(Y), pd.NA, Y)),
        np.where(np.isnan(Y), None, Y).tolist(),
        pa.table({name: pa.array(y == 1, mask=np.isnan(y)) for name, y in zip("xyz", Y.T, strict=True)}),
    ]
    for spelling in spellings:
        assert_array_equal(clone(model).fit(X, spelling).predict(X), expected.predict(X))
        assert expected.score(X, spelling) == expected.score(X, Y)


@each_model
def test_nothing_known_is_an_error(model, gappy):
    X, Y = gappy
    with pytest.raises(ValueError, match="nothing to score"):
        clone(model).fit(X, Y).score(X, np.full(Y.shape, np.nan))
    Y[:, 1] = np.nan
    with pytest.raises(ValueError, match="Column 1 of Y has no known value"):
        clone(model).fit(X, Y)


def test_a_target_with_one_known_value_is_left_out_of_r2(gappy):
    X, Y = gappy
    chain = RegressorChain(Ridge()).fit(X, Y)
    Y = np.nan_to_num(Y)
    Y[1:, 2] = np.nan
    assert chain.score(X, Y) == pytest.approx(r2_score(Y[:, :2], chain.predict(X)[:, :2]))


@pytest.mark.parametrize("model", [ClassifierChain(LogisticRegression()), RegressorChain(Ridge(30))])
def test_an_order_search_scores_the_known_labels(model, gappy):
    X, Y = gappy
    weights = np.arange(len(X)) % 3
    searched = clone(model).set_params(order="search", n_orders=3, random_state=SEED).fit(X, Y, weights)
    for order, score in searched.order_scores_.items():
        expected = []
        for train, test in SEARCH_FOLDS.split(X):
            fitted = clone(model).set_params(order=order).fit(X[train], Y[train], weights[train])
            expected.append(score_by_loops(fitted, X[test], Y[test], weights[test]))
        assert score == pytest.approx(np.mean(expected))


def test_an_order_search_gives_a_scorer_the_complete_rows(gappy):
    X, Y = gappy
    chain = ClassifierChain(LogisticRegression(), order="search", n_orders=3, scoring="f1_micro", random_state=SEED)
    for order, score in chain.fit(X, Y).order_scores_.items():
        expected = []
        for train, test in SEARCH_FOLDS.split(X):
            complete = [row for row in test if not np.isnan(Y[row]).any()]
            fitted = ClassifierChain(LogisticRegression(), order=order).fit(X[train], Y[train])
            expected.append(f1_score(Y[complete], fitted.predict(X[complete]), average="micro"))
        assert score == pytest.approx(np.mean(expected))


def test_without_complete_rows_an_order_search_says_that_it_uses_its_own_score(gappy):
    X, Y = gappy
    Y[::2, 0] = np.nan
    Y[1::2, 1] = np.nan
    chain = ClassifierChain(LogisticRegression(), order="search", n_orders=3)
    with pytest.warns(UserWarning, match="needs 10 rows without unknown labels"):
        scores = clone(chain).set_params(scoring="f1_micro").fit(X, Y).order_scores_
    assert_allclose(list(scores.values()), list(chain.fit(X, Y).order_scores_.values()))
