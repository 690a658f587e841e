import gymnasium as gym
import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier, StackingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.multioutput import ClassifierChain
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

from emc_gym import Dataset, load
from emc_gym.models import Bayes, fitted_model
from emc_gym.models.paths import checkpoints


def at_end(model, data):
    return model.paths(data).at(np.arange(len(data)), data.last_steps(model.horizon))


def test_checkpoints_stay_few_and_dense_where_the_series_are():
    data = Dataset([np.zeros((length, 1)) for length in [20] * 99 + [5000]], np.zeros(100))
    steps = checkpoints(data, 5000)
    assert len(steps) <= 65
    assert (steps[:20].tolist(), steps[-1]) == (list(range(1, 21)), 5000)


def test_the_forest_is_scikit_learns():
    train, val, test = load("evidence", n_series=200, length=4).split()
    ours, theirs = (fitted_model(model, train, val) for model in ("forest", ExtraTreesClassifier(100)))
    np.testing.assert_allclose(ours.paths(test).proba, theirs.paths(test).proba, atol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:Features .* are constant", "ignore::RuntimeWarning:sklearn.feature_selection")
@pytest.mark.parametrize(
    "estimator",
    [
        GaussianNB(),
        RidgeClassifier(),
        LogisticRegression(class_weight={0: 1, 1: 5}),
        ClassifierChain(LogisticRegression()),
        MLPClassifier(8, max_iter=60, learning_rate_init=0.01),
        StackingClassifier([("bayes", GaussianNB()), ("linear", LogisticRegression())], cv=2),
        make_pipeline(SelectKBest(k=3), RandomForestClassifier(20, min_samples_leaf=20)),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_any_classifier_becomes_a_calibrated_model(estimator):
    data = load("evidence", n_series=1500, length=3, n_labels=3)
    Y = data.Y.copy()
    Y[::3, 0] = np.nan
    train, val = Dataset(data.X, Y).divide([0.6])
    model, fresh = fitted_model(estimator, train, val), data.task.sample(4000, 1)
    proba = at_end(model, fresh)
    assert roc_auc_score(fresh.Y, proba) > roc_auc_score(fresh.Y, at_end(Bayes(data.task), fresh)) - 0.04
    excess_in_quarters = np.bincount((4 * proba).astype(int).ravel(), (proba - fresh.Y).ravel())
    assert np.abs(excess_in_quarters).sum() / proba.size < 0.03


def test_long_series_need_no_more_fitted_models():
    for length in (100, 1000):
        data = load("evidence", n_series=60, length=length, n_labels=1)
        env = gym.make("EMC-v0", dataset=data, model=GaussianNB())
        assert len(env.unwrapped.model.stages) == 20
        assert env.reset(seed=0)[0] in env.observation_space
