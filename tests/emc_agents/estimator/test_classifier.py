import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.utils import estimator_checks

from emc_agents import RHC, EarlyClassifier, Optimal, Training
from emc_agents.rules.optimal import best_fixed_step
from emc_gym import Cost, Dataset, load
from emc_gym.models import Bayes

QUICK = {"agent": "threshold", "model": GaussianNB()}


def test_the_default_nears_the_optimum(score):
    data = load("evidence", n_series=600, length=8, n_labels=4)
    fresh = data.task.sample(5000, seed=1)
    reached = score(EarlyClassifier().fit(data.X, data.Y).agent_, fresh).cost
    optimum = Optimal().fit(data).label_costs_.mean()
    _, best_fixed = best_fixed_step(data.task, Cost())
    assert (best_fixed - reached) / (best_fixed - optimum) > 0.6


def test_the_default_keeps_its_budget_on_new_series(score):
    data = load("evidence", n_series=600, length=8, n_labels=4)
    fresh = data.task.sample(5000, seed=1)
    clf = EarlyClassifier(budget=0.4).fit(data.X, data.Y)
    ours = clf.decide(fresh.X)
    assert ours.earliness == pytest.approx(0.4, abs=0.01)
    # Calibrated where it matters, at the halt.
    assert np.minimum(ours.proba, 1 - ours.proba).mean() == pytest.approx((ours.labels != fresh.Y).mean(), abs=0.025)
    np.testing.assert_array_equal(score(clf.agent_, fresh).decisions.steps, ours.steps)


def test_a_series_gets_one_answer_in_any_batch(default, ragged):
    whole = default.decide(ragged)
    series = [ragged.series(i) for i in range(len(ragged))]
    for chosen in ([3], [59, 2, 3], list(range(60))[::-1] * 40):
        part = default.decide([series[i] for i in chosen])
        np.testing.assert_array_equal(part.steps, whole.steps[chosen])
        np.testing.assert_array_equal(part.proba, whole.proba[chosen])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(default)).predict(series), whole.labels)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_mixin_order,
        estimator_checks.check_valid_tag_types,
    ],
)
def test_scikit_learns_checks_that_need_no_table(check):
    check("EarlyClassifier", EarlyClassifier())


@pytest.mark.parametrize("n_labels", [1, 2, 3])
def test_it_works_in_model_selection(n_labels):
    data = load("evidence", n_series=240, length=5, n_labels=n_labels)
    X, Y, groups, clf = data.X, data.Y.astype(int), np.arange(240) // 6, EarlyClassifier(**QUICK)
    options = {"groups": groups, "cv": GroupKFold(2), "params": {"groups": groups}}
    scoring = ["roc_auc", "f1_micro", "accuracy"]
    scores = cross_validate(clf, X, Y, scoring=scoring, error_score="raise", return_estimator=True, **options)
    _, test = next(GroupKFold(2).split(X, Y, groups))
    proba = scores["estimator"][0].predict_proba(X[test])
    assert scores["test_roc_auc"][0] == pytest.approx(roc_auc_score(Y[test], proba))
    np.testing.assert_array_equal(cross_val_predict(clf, X, Y, method="predict_proba", **options)[test], proba)
    search = GridSearchCV(clf, {"budget": [0.2, 1.0], "model__var_smoothing": [1e-9]}, cv=2).fit(list(X), Y)
    assert search.best_params_["budget"] == 1.0


def test_constant_and_rare_labels_fit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 3, 2))
    Y = np.column_stack((np.zeros(40), np.ones(40), np.arange(40) == 0, np.full(40, np.nan), X[:, 0, 0] > 0))
    for settings in ({}, QUICK, {"model": "forest"}):
        predicted = EarlyClassifier(**settings).fit(X, Y).predict(X + 0.01)
        np.testing.assert_array_equal(predicted[1:, :4], np.tile([0, 1, 0, 0], (39, 1)))
        assert (predicted[:, 4] == Y[:, 4]).mean() > 0.8


def test_a_given_agent_keeps_its_settings_and_is_left_unfitted(ragged):
    agent = RHC(hidden_size=4, training=Training(epochs=2), cost=Cost(miss=2))
    clf = clone(EarlyClassifier(agent, budget=0.5, horizon=5)).fit(ragged)
    assert (clf.agent_.model_.state_size, clf.agent_.cost.miss, clf.agent_.budget) == (4, 2, 0.5)
    assert clf.decide(ragged).steps.max() <= clf.horizon_ == 5
    assert not hasattr(clf.agent, "model_")
    assert ragged.horizon == 7


def test_the_score_is_one_minus_the_cost(ragged, score):
    clf = EarlyClassifier(**QUICK, cost=Cost(miss=3), random_state=np.random.RandomState(0)).fit(ragged)
    assert clf.score(ragged) == pytest.approx(1 - score(clf.agent_, ragged).cost)


def test_the_plot_names_the_variable_that_decided():
    data = load("evidence", n_series=50, n_labels=2, noise_channels=2)
    named = Dataset(data.X, data.Y, label_names=["$a$_", "b"], feature_names=["of a", "of b", "noise", "more noise"])
    clf = EarlyClassifier("backward-induction", model=Bayes(data.task)).fit(named)
    figure, step = clf.plot(data.X, 4), clf.decide(data.X).steps[4, 0]
    figure.draw_without_rendering()
    assert figure.axes[0].get_title("left").startswith("$a$_: ")
    assert f"at step {step} " in figure.axes[0].get_title("left")
    assert figure.axes[1].get_yticklabels()[-1].get_text() == "of a"


def test_misuse_is_named(default, ragged):
    X, Y = ragged.X, ragged.Y
    with pytest.raises(NotFittedError):
        EarlyClassifier().predict(X)
    with pytest.raises(ValueError, match=r"3 features, but .* expecting 4"):
        default.predict(X[:, :, :3])
    with pytest.raises(ValueError, match="brings its own model"):
        EarlyClassifier("rhc", model="forest").fit(X, Y)
    with pytest.raises(ValueError, match="is a bound"):
        EarlyClassifier("hindsight").fit(X, Y)
    with pytest.raises(ValueError, match="a scikit-learn classifier or one of"):
        EarlyClassifier(model="best").fit(X, Y)
    with pytest.raises(ValueError, match="at least 2 groups"):
        EarlyClassifier(model="forest").fit(X, Y, groups=np.zeros(60))
    with pytest.raises(ValueError, match="differ in shape"):
        EarlyClassifier().fit(X, Y, validation=(X, Y[:, :2]))
