import gymnasium as gym
import numpy as np
import pytest
from scipy.special import expit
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
from emc_gym.models.summary.blend import Blend
from emc_gym.models.summary.ensemble import Ensemble
from emc_gym.models.summary.examples import Examples
from emc_gym.models.summary.features import RunningFeatures
from emc_gym.models.summary.fold_forest import cross_fit_forest
from emc_gym.models.summary.network_training import cross_fit_networks
from emc_gym.models.summary.networks import PoolingNetworks


def at_end(model, data):
    return model.paths(data).at(np.arange(len(data)), data.last_steps(model.horizon))


def test_the_summary_equals_brute_force(ragged):
    summary = RunningFeatures.fit(ragged)
    table = summary.at(ragged, np.arange(1, 8))
    for i in range(len(ragged)):
        for t in range(1, ragged.lengths[i] + 1):
            scaled, _ = summary.scaler(ragged.series(i)[:t])
            for column, features in zip(scaled.T, table[i, t - 1, :-1].reshape(8, 4).T, strict=True):
                (when,) = np.nonzero(~np.isnan(column))
                v = column[when] if len(when) else np.zeros(1)
                age = t - 1 - when[-1] if len(when) else 7
                expected = v.mean(), v.std(), v.min(), v.max(), v[0], v[-1], len(when) / t, np.log1p(age)
                np.testing.assert_allclose(features, expected, atol=1e-5)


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
    for low in (0, 0.25, 0.5, 0.75):
        chosen = (proba >= low) & (proba <= low + 0.25)
        assert proba[chosen].mean() == pytest.approx(fresh.Y[chosen].mean(), abs=0.09)


def test_long_series_need_no_more_fitted_models():
    for length in (100, 1000):
        data = load("evidence", n_series=60, length=length, n_labels=1)
        env = gym.make("EMC-v0", dataset=data, model=GaussianNB())
        assert len(env.unwrapped.model.stages) == 20
        assert env.reset(seed=0)[0] in env.observation_space


def test_the_blend_recovers_known_weights():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(20_000, 1, 2, 2))
    truth = expit(scores[:, 0] @ [2, -0.5] + [1, -1])
    blend = Blend.fit(
        scores, np.full((20_000, 1), 0.5), rng.random(truth.shape) < truth, np.ones(2), np.array([1.0, -1])
    )
    np.testing.assert_allclose(blend(scores[:, 0], np.full(20_000, 0.5)), truth, atol=0.04)


def test_networks_step_as_they_trained():
    rng = np.random.default_rng(0)
    table, fold = rng.normal(size=(12, 5, 4)).astype(np.float32), np.arange(12) % 3
    Y, networks = (table[:, 0, :2] > 0).astype(np.float32), PoolingNetworks.untrained(np.concatenate(table), 2, 3, rng)
    examples = Examples(table, np.ones((12, 5), bool), Y, np.full(2, 0.5), fold)
    networks, out_of_fold = cross_fit_networks(networks, examples, 0.1, rng)
    memory = np.zeros((12, networks.memory_size))
    for k in range(5):
        stepped = networks.step(table[:, k], np.full((12, 1), k + 1), memory)
        np.testing.assert_allclose(stepped[fold, np.arange(12)], out_of_fold[:, k], atol=1e-4)


def test_unknown_labels_do_not_dilute_a_forest():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(300, 1, 4)).astype(np.float32)
    Y, contrasts = np.where(rng.random((300, 1)) < 0.6, np.nan, table[:, 0, :1] > 0), []
    for labels in (Y, np.nan_to_num(Y, nan=0.5)):
        forest, _ = cross_fit_forest(
            Examples(table, np.ones((300, 1), bool), labels, np.array([0.5]), np.arange(300) % 2), 300, rng
        )
        contrasts.append(np.ptp(expit(forest(np.float32([[-1, 0, 0, 0], [1, 0, 0, 0]])))))
    assert contrasts[0] > 1.8 * contrasts[1]


def test_the_ensemble_is_honest_about_its_training_series_and_their_groups():
    rng = np.random.default_rng(0)
    groups = np.arange(450) // 3
    # A group is easy to recognise, and its labels are noise.
    X, Y = (
        rng.normal(size=(150, 1, 6))[groups] + 0.01 * rng.normal(size=(450, 3, 6)),
        (rng.random((150, 4)) < 0.5)[groups],
    )
    data = Dataset(X, Y, groups=groups)
    env = gym.make("EMC-v0", dataset=data, model=Ensemble().fit(data), split="all")
    replayed = [env.reset(options={"index": i})[0][:4] for i in range(450)]
    assert roc_auc_score(Y, replayed, average="micro") < 0.7


def test_the_ensemble_reads_gaps_and_rhythm_through_outliers_at_any_scale():
    def sample(n, seed):
        rng = np.random.default_rng(seed)
        Y, X = rng.random((n, 3)) < 0.5, rng.normal(size=(n, 24, 3))
        X[:, :, 0] += 0.6 * Y[:, [0]]
        X[:, :, 1][rng.random((n, 24)) < np.where(Y[:, [1]], 0.6, 0.2)] = np.nan
        X[:, :, 2] = np.sin(np.arange(24) * np.where(Y[:, [2]], 1.6, 0.6) + rng.uniform(0, 7, (n, 1)))
        X *= [1e-6, 1, 1e6]
        X[rng.random(X.shape) < 0.01] = 1e30
        return Dataset(X, Y)

    fresh = sample(500, 1)
    assert (roc_auc_score(fresh.Y, at_end(Ensemble().fit(sample(120, 0)), fresh), average=None) > 0.93).all()
