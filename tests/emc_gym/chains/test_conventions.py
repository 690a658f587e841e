"""What a scikit-learn user expects of every estimator."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone, config_context
from sklearn.base import is_classifier
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    StackingClassifier,
    StackingRegressor,
)
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from emc_gym.chains import (
    ClassifierChain,
    DependencyNetwork,
    EnsembleOfChains,
    LabelStacking,
    ProbabilisticRegressorChain,
    RegressorChain,
)

CLASSIFIERS = [
    ClassifierChain(LogisticRegression()),
    EnsembleOfChains(LogisticRegression(), n_chains=3, random_state=0),
    LabelStacking(LogisticRegression(), cv=2),
    DependencyNetwork(LogisticRegression()),
]
# Ridge solves sparse problems iteratively.
REGRESSORS = [RegressorChain(Ridge(tol=1e-12)), ProbabilisticRegressorChain(Ridge(tol=1e-12), cv=2)]
SEARCHING = [
    ClassifierChain(LogisticRegression(), order="search", n_orders=3, dynamic=True, cv=3),
    ClassifierChain(LogisticRegression(), order="predictability", structure="tree"),
    ProbabilisticRegressorChain(Ridge(tol=1e-12), order="search", n_orders=3, structure=1),
]
ALL = [*CLASSIFIERS, *REGRESSORS, *SEARCHING]


def each(estimators):
    return pytest.mark.parametrize("model", estimators, ids=lambda model: type(model).__name__)


def output(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@each(CLASSIFIERS + REGRESSORS)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks_pass(model):
    assert sum(result["status"] == "passed" for result in check_estimator(model)) >= 55


@pytest.mark.parametrize("order", [[2, 0, 1], (1, 2, 0), "random", "dependence", "predictability", "search"])
def test_columns_come_back_in_the_callers_order(order):
    X = np.random.default_rng(0).choice([-1, 1], (100, 3))
    chain = ClassifierChain(LogisticRegression(), order=order, random_state=0).fit(X, X > 0)
    for found in (chain.predict(X), chain.predict_proba(X).round(), chain.sample(X, 99).mean(1).round()):
        assert_array_equal(found, X > 0)
    for kind in (RegressorChain, ProbabilisticRegressorChain):
        assert_allclose(kind(Ridge(1e-6), order=order).fit(X, X * [1, 2, 3]).predict(X), X * [1, 2, 3], atol=1e-4)


@each(ALL)
def test_sparse_matrices_and_data_frames_equal_arrays(model, tangled):
    X, Y = tangled(3)
    expected = output(clone(model).fit(X, Y), X)
    for form in (sparse.csc_matrix, sparse.coo_array):
        assert_allclose(output(clone(model).fit(form(X), Y), form(X)), expected, atol=1e-6)
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(len(X))[::-1])
    fitted = clone(model).fit(frame, pd.DataFrame(Y, columns=list("xyz")).astype({"x": bool, "y": "Int64"}))
    assert_allclose(output(fitted, frame), expected, atol=1e-6)
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(frame[list("dcba")])


def test_sparse_input_reaches_a_model_that_is_not_linear(tangled):
    X, Y = tangled()
    chain = ClassifierChain(DecisionTreeClassifier(max_depth=3), random_state=0)
    from_sparse = clone(chain).fit(sparse.csr_array(X), sparse.csr_array(Y)).predict_proba(sparse.csr_array(X))
    assert_allclose(from_sparse, chain.fit(X, Y).predict_proba(X))


@each(CLASSIFIERS + REGRESSORS)
def test_nan_passes_to_a_base_model_that_takes_it(model):
    Y = np.random.default_rng(0).integers(2, size=(120, 2))
    X = np.where(Y, np.nan, 1.0)
    boosting = HistGradientBoostingClassifier if is_classifier(model) else HistGradientBoostingRegressor
    for base in (
        boosting(max_iter=5, learning_rate=0.9, min_samples_leaf=5),
        make_pipeline(SimpleImputer(add_indicator=True), model.estimator),
    ):
        assert_array_equal(clone(model).set_params(estimator=base).fit(X, Y).predict(X).round(), Y)
    with pytest.raises(ValueError, match="NaN"):
        clone(model).fit(Y, Y).predict(X)


@each(CLASSIFIERS + SEARCHING[:2])
@pytest.mark.parametrize("base", [LogisticRegression(), HistGradientBoostingClassifier(max_iter=1)])
def test_constant_and_rare_labels_fit(model, base, tangled):
    X, Y = tangled(4, 60)
    Y[:, 0], Y[:, 1], Y[:, 2] = 0, np.arange(60) == 7, 1
    X[3, 0] = 0 if isinstance(base, LogisticRegression) else np.nan
    model = clone(model).set_params(estimator=base, **{"cv": 3} if hasattr(model, "cv") else {}).fit(X, Y)
    proba = model.predict_proba(X)
    assert (proba[:, [0, 2]] == [0, 1]).all()
    assert (model.predict(X)[:, [0, 2]] == [0, 1]).all()
    assert 0 < proba[:, 1].mean() < 0.05


@each(ALL)
def test_unknown_labels_are_not_taken_for_zeros(model, tangled):
    X, Y = tangled(3, 1000)
    hidden = np.where(np.random.default_rng(0).random(Y.shape) < 0.3, np.nan, Y)
    assert_allclose(output(clone(model).fit(X, hidden), X).mean(0), Y.mean(0), atol=0.06)


class Spy(LogisticRegression):
    """Column 0 of X holds the row's weight and column 1 its group."""

    seen: list

    def fit(self, X, y, sample_weight, groups):
        assert_array_equal([sample_weight, groups], X[:, :2].T)
        Spy.seen.append(np.unique(groups, return_counts=True)[1])
        return super().fit(X / 9, y, sample_weight)


@each([*CLASSIFIERS, *SEARCHING[:2]])
@pytest.mark.parametrize("routing", [False, True])
def test_weights_and_groups_reach_every_link_and_fold(model, routing, tangled):
    X, Y = tangled(3, 120)
    X[:, 0], X[:, 1], Spy.seen = np.linspace(0.5, 2, 120), np.arange(120) % 6, []
    model, data = clone(model).set_params(estimator=Spy()), {"sample_weight": X[:, 0], "groups": X[:, 1]}
    with config_context(enable_metadata_routing=routing):
        if routing:
            cross_validate(model, X, Y, cv=GroupKFold(2), params=data, error_score="raise")
        else:
            model.fit(X, Y, **data)
    assert len(Spy.seen) >= 3
    assert set(np.concatenate(Spy.seen)) == {20}  # No fold cuts a group.


@pytest.mark.parametrize("routing", [False, True])
def test_weights_and_groups_pass_through_pipelines_and_searches(tangled, routing):
    X, Y = tangled(3, 100)
    counts = np.random.default_rng(0).integers(3, size=100)
    scaler, logistic = StandardScaler(), LogisticRegression()
    with config_context(enable_metadata_routing=routing):
        if routing:
            scaler.set_fit_request(sample_weight=True), logistic.set_fit_request(sample_weight=True)
        chain = ClassifierChain(make_pipeline(scaler, logistic), structure="tree")
        repeated = clone(chain).fit(X.repeat(counts, 0), Y.repeat(counts, 0))
        assert_allclose(chain.fit(X, Y, sample_weight=counts).predict_proba(X), repeated.predict_proba(X))
        search = GridSearchCV(LogisticRegression(), {"C": [1]}, cv=GroupKFold(2))
        assert ClassifierChain(search).fit(X, Y, groups=counts).estimators_[2].n_splits_ == 2


@pytest.mark.parametrize("n_labels", [2, 3])
def test_model_selection_tools_work(tangled, n_labels):
    X, Y = tangled(n_labels)
    chain = ClassifierChain(LogisticRegression())
    assert cross_val_predict(chain, X, Y, cv=2, method="predict_proba").shape == Y.shape
    search = GridSearchCV(chain, {"estimator__C": [1], "structure": ["full", 0]}, scoring="roc_auc", cv=2)
    assert search.fit(X, Y).best_score_ > 0.6


def test_one_seed_fixes_the_base_model_and_splits_may_be_a_generator(tangled):
    X, Y = tangled()
    first, second = (
        EnsembleOfChains(ExtraTreeClassifier(max_depth=3), n_chains=2, cv=cv, random_state=0).fit(X, Y)
        for cv in (KFold(2), KFold(2).split(X))
    )
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))
    searched = ClassifierChain(LogisticRegression(), order="search", n_orders=2, cv=KFold(2).split(X)).fit(X, Y)
    assert len(searched.order_scores_) == 2


@each(CLASSIFIERS + REGRESSORS)
@pytest.mark.parametrize("table", [pd.DataFrame, pa.table])
def test_named_columns_are_never_read_by_position(model, table, tangled):
    X, Y = tangled(3)
    features = table(dict(zip("abcd", X.T, strict=True)))
    model = clone(model).fit(features, table({"x": Y[:, 0], "y": Y[:, 1], "z": Y[:, 2]}))
    assert model.label_names_ == ["x", "y", "z"]
    rotated = table({"y": Y[:, 1], "z": Y[:, 2], "x": Y[:, 0]})
    assert model.score(features, rotated) == pytest.approx(model.score(features, Y))
    if hasattr(model, "joint_log_proba"):
        assert_array_equal(model.joint_log_proba(features, rotated), model.joint_log_proba(features, Y))
    with pytest.raises(ValueError, match=r"Y has the columns \['x', 'y', 'w'\]"):
        model.score(features, table({"x": Y[:, 0], "y": Y[:, 1], "w": Y[:, 2]}))
    with pytest.raises(ValueError, match="same order as they were in fit"):
        model.predict(table(dict(zip("dcba", X.T[::-1], strict=True))))


@each(CLASSIFIERS + REGRESSORS)
def test_a_sparse_y_equals_a_dense_one(model, tangled):
    X, Y = tangled(3)
    dense = clone(model).fit(X, Y)
    assert_array_equal(output(clone(model).fit(X, sparse.csc_array(Y)), X), output(dense, X))
    assert dense.score(X, sparse.csr_matrix(Y)) == dense.score(X, Y)


@each(CLASSIFIERS + SEARCHING[:2])
@pytest.mark.parametrize("classes", [[0, 1], [False, True], ["no", "yes"]])
def test_a_one_dimensional_y_has_scikit_learns_shapes(model, classes):
    X = np.tile([[-1.0], [1.0]], (30, 1))
    y = pd.Series(classes * 30, name="ill")
    model = clone(model).fit(X, y=y)
    assert model.classes_.tolist() == classes
    assert model.predict(X).tolist() == cross_val_predict(model, X, y, cv=2).tolist() == y.tolist()
    assert_array_equal(cross_val_predict(model, X, y, cv=2, method="predict_proba").round(), [[1, 0], [0, 1]] * 30)
    assert model.score(X, y=y) == 1


def test_the_probability_of_a_class_is_found_by_its_name():
    X = np.tile([[-1.0], [1.0]], (30, 1))
    chain = ClassifierChain(LogisticRegression()).fit(X, ["no", "yes"] * 30)
    assert_allclose(chain.joint_log_proba(X[:2], ["yes", "yes"]), chain.predict_log_proba(X[:2])[:, 1])
    with pytest.raises(ValueError, match="y holds 'maybe', but the classes are"):
        chain.joint_log_proba(X[:2], ["yes", "maybe"])


@each([*CLASSIFIERS, *REGRESSORS, SEARCHING[0]])
@pytest.mark.parametrize("kind", ["stacking", "selection"])
def test_composite_base_models_fit(model, kind):
    X = np.random.default_rng(0).choice([-1, 1], (60, 3))
    Y = (X[:, :2] > 0).astype(int)
    if is_classifier(model):
        stacking = StackingClassifier([("tree", DecisionTreeClassifier())], cv=2)
        selection = make_pipeline(SelectKBest(chi2_of_signs, k=2), RandomForestClassifier(3))
    else:
        stacking = StackingRegressor([("ridge", Ridge())], cv=2)
        selection = make_pipeline(SelectKBest(chi2_of_signs, k=2), Ridge())
    model = clone(model).set_params(estimator=stacking if kind == "stacking" else selection, random_state=0)
    model.fit(X, Y, sample_weight=np.ones(60))
    assert_array_equal(model.predict(X[:9]).round(), Y[:9])
    assert_array_equal(output(model, X[:9]).round(), Y[:9])


def chi2_of_signs(X, y):
    """A score for `SelectKBest` that, unlike the F-test, stays finite for a feature that equals the label."""
    return chi2(X > 0, y)


@each([CLASSIFIERS[0], CLASSIFIERS[3], REGRESSORS[1]])
def test_a_random_state_object_seeds_the_draws(model, tangled):
    X, Y = tangled(3)
    model = clone(model).fit(X, Y)
    first, again, other = (model.sample(X[:20], 5, np.random.RandomState(seed)) for seed in (0, 0, 1))
    assert_array_equal(first, again)
    assert (first != other).any()


@each(CLASSIFIERS)
@pytest.mark.parametrize("value", [2, -1, 0.5, np.inf, "yes"])
def test_a_bad_label_names_its_column(model, value, tangled):
    X, Y = tangled(3)
    Y = Y.astype(object if value == "yes" else type(value))
    Y[5, 1] = value
    with pytest.raises(ValueError, match=f"Column 1 of Y holds {value!r} in row 5"):
        clone(model).fit(X, Y)
    with pytest.raises(ValueError, match="Column 'sad' of Y"):
        clone(model).fit(X, pd.DataFrame(Y, columns=["calm", "sad", "angry"]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"order": [0, 1]}, "each of Y's 3 columns once"),
        ({"order": [0, 1, 1]}, "each of Y's 3 columns once"),
        ({"order": "best"}, "'order' parameter"),
        ({"structure": -1}, "'structure' parameter"),
        ({"inference": "viterbi"}, "'inference' parameter"),
        ({"beam_width": 0}, "'beam_width' parameter"),
        ({"dynamic": True}, 'needs order="search"'),
        ({"estimator": Ridge()}, "needs a classifier"),
        ({"estimator": StandardScaler()}, "needs a classifier"),
        ({"cv": ShuffleSplit(2)}, "every sample in a test fold"),
    ],
)
def test_bad_settings_are_named(settings, message, tangled):
    X, Y = tangled(3)
    chain = ClassifierChain(LogisticRegression()).set_params(**settings)
    with pytest.raises(ValueError, match=message):
        chain.fit(X, Y)
    with pytest.raises(NotFittedError):
        chain.predict(X)


def test_the_estimators_load_neither_torch_nor_matplotlib():
    code = (
        "import sys; from emc_gym.chains import ClassifierChain, DependencyNetwork, RegressorChain;"
        "print({'torch', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_deep_heads_layers_load_no_scikit_learn():
    code = "import sys, emc_gym.chains.layers; print({'sklearn', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
