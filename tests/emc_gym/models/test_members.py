"""Each compiled part of the ensemble, against plain NumPy or the library that it stands in for."""

import lightgbm
import numpy as np
import pytest
import torch
from scipy.signal import lfilter
from scipy.special import expit, softmax
from sklearn.linear_model import Ridge as SklearnRidge

from emc_gym import Dataset
from emc_gym.models.summary import features as table_of
from emc_gym.models.summary import ridge
from emc_gym.models.summary.blend import Prior
from emc_gym.models.summary.blend_training import BlendFitter
from emc_gym.models.summary.boosting import _flattened
from emc_gym.models.summary.convolutions import Convolutions
from emc_gym.models.summary.features import RunningFeatures
from emc_gym.models.summary.forest import Effort, cross_fit_forest
from emc_gym.models.summary.linear import LinearMember
from emc_gym.models.summary.member import Examples, Pooled, Rows
from emc_gym.models.summary.network_training import cross_fit_networks, forward
from emc_gym.models.summary.scaling import RobustScaler
from emc_gym.models.summary.trees import Trees


def scores_of(member, features, n_labels, steps=None, owner=None):
    """`[scores, R, L]`, for rows of features."""
    features = np.ascontiguousarray(features, np.float32)
    owner = np.arange(len(features)) if owner is None else owner
    steps = np.ones(len(features)) if steps is None else np.asarray(steps, float)
    out = np.zeros((member.n_scores, len(features), n_labels))
    member.score(Rows(None, owner, np.zeros((owner.max() + 1, member.memory_size)), features, steps), 0, out)
    return out


def examples_of(data, n_folds=3):
    return Examples(data, np.arange(len(data)) % n_folds, n_folds, RunningFeatures.fit(data))


def test_the_running_features_equal_brute_force(ragged):
    features = RunningFeatures.fit(ragged)
    table = features.at(ragged, np.arange(1, 8))
    for i in range(len(ragged)):
        for t in range(1, ragged.lengths[i] + 1):
            scaled = np.arcsinh((ragged.series(i)[:t] - features.scaler.centre) * features.scaler.gain) / 2
            assert table[i, t - 1, 32] == np.float32(t / 7)
            for column, found in zip(scaled.T, np.delete(table[i, t - 1], 32).reshape(14, 4).T, strict=True):
                (when,) = np.nonzero(~np.isnan(column))
                (moved,) = np.nonzero(np.abs(column) > 0)
                v = column[when] if len(when) else np.zeros(1)
                age = t - 1 - when[-1] if len(when) else 7
                quiet = t - 1 - moved[-1] if len(moved) else 7
                expected = [v.mean(), v.std(), v.min(), v.max(), v[0], v[-1], len(when) / t, np.log1p(age)]
                expected += [np.sqrt(quiet / 7), v.sum() / np.sqrt(7), v[-1] - v[0], 0, 0, 0]
                np.testing.assert_allclose(found, expected, atol=1e-5)


def test_outliers_are_counted_and_sized_but_leave_the_mean_alone():
    X = np.random.default_rng(0).normal(size=(50, 6, 1))
    features = RunningFeatures.fit(Dataset(X, np.arange(50) % 2))
    wild = X[:2].copy()
    wild[0, [1, 4], 0] = 1e3, 1e6
    wild[1] = np.where(wild[0] > 100, np.nan, wild[0])
    with_them, without = features.at(Dataset(wild, [0, 1]), np.array([6]))[:, 0]
    events = with_them[9:]
    limit = features.scaler.limit[0] / features.scaler.gain[0]
    assert events[[table_of.OUTLIERS, table_of.EXCESS_LOW]].tolist() == [2, 0]
    assert events[table_of.EXCESS_HIGH] == pytest.approx(np.log(1e6 / limit), abs=1e-3)
    assert with_them[[table_of.MEAN, table_of.SPREAD]].tolist() == without[[table_of.MEAN, table_of.SPREAD]].tolist()


def test_convolutions_equal_scipys_filters():
    data = Dataset(np.random.default_rng(0).normal(size=(4, 60, 2)), [0, 1, 0, 1])
    bank = Convolutions.fit(data, RobustScaler.fit(data), np.random.default_rng(0))
    mixed = np.arcsinh((data.X[3] - bank.scaler.centre) * bank.scaler.gain / bank.linear_range) @ bank.mixtures
    outputs = np.zeros((60, *bank.kernels[:, 0].shape))
    for g, pole in enumerate(bank.poles):
        tap = lfilter([1 - pole], [1, -pole], lfilter([1, -bank.differenced[g]], [1], mixed[:, g]))
        for weights in bank.kernels[:, :, g].T:
            outputs[:, :, g] += np.outer(tap, weights)
            tap = lfilter([-pole, 1], [1, -pole], tap)
    shares = 0
    for t, above in enumerate(outputs[:, :, None] > bank.levels, start=1):
        shares += (above - shares) * np.maximum(1 / t, bank.forgetting[:, :, None])
    found = bank.at(data, np.array([60]))[3, 0]
    assert np.mean(np.abs(found - np.sqrt(shares).ravel()) < 1e-3) > 0.995  # Rounding moves a few past their level.
    assert 0.3 < shares.mean() < 0.7


@pytest.mark.parametrize("n_features", [5, 50], ids=["primal", "dual"])
def test_each_folds_ridge_is_scikit_learns_without_that_fold(n_features):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(24, n_features)).astype(np.float32)
    targets = rng.normal(size=(24, 2))
    fold = np.arange(24) % 4
    stage = ridge._Stage(inputs, targets, np.ones((24, 2), bool), fold, None, None, None)
    trained_on = fold != np.arange(-1, 4)[:, None]
    solve = ridge._by_series if n_features > 24 else ridge._by_features
    weights, residuals = solve(stage, trained_on, 0.7)
    padded = np.column_stack((inputs, np.full(24, ridge._INTERCEPT**0.5)))
    for own, rows in zip(weights, trained_on, strict=True):
        theirs = SklearnRidge(0.7, fit_intercept=False).fit(padded[rows], targets[rows])
        np.testing.assert_allclose(own, theirs.coef_[:, :-1], atol=1e-4)
        np.testing.assert_allclose(residuals[~rows], (targets - theirs.predict(padded))[~rows], atol=1e-4)


def test_a_linear_member_moves_between_its_stages_and_holds_stray_inputs():
    bounds = np.tile([[-2.0], [2.0]], (2, 1, 1))
    member = LinearMember(None, np.array([2, 6]), bounds, np.array([[[1.0]], [[3.0]]]), np.array([[0.0], [1.0]]))
    found = scores_of(member, [[1], [1], [1], [1], [1], [99]], 1, steps=[1, 2, 3, 6, 9, 6])
    assert found.ravel().tolist() == [1, 1, 1.75, 4, 4, 7]


def test_pooling_equals_cumulative_sums():
    same = LinearMember(None, np.array([1]), np.array([[[-9.0], [9.0]]]), np.ones((1, 1, 1)), np.zeros((1, 1)))
    values = np.random.default_rng(0).normal(size=(2, 5)).astype(np.float32)
    found = scores_of(Pooled(same, 1), values.T.reshape(-1, 1), 1, owner=np.tile([0, 1], 5)).reshape(4, 5, 2)
    count = np.arange(1, 6)
    expected = values, values.cumsum(1) / count, values.cumsum(1) / count**0.5, np.maximum.accumulate(values, 1)
    np.testing.assert_allclose(found.swapaxes(1, 2), expected, atol=1e-6)


def test_boosted_trees_equal_lightgbms():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 6)).round(1).astype(np.float32) * (rng.random((500, 6)) < 0.6)
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1, "use_missing": False}
    booster = lightgbm.train(settings, lightgbm.Dataset(X, X[:, 0] * X[:, 1] + X[:, 2] > 0), 40)
    trees = Trees.of(
        [_flattened(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]], np.ones(40, int)
    )
    sums = np.zeros((500, 2))
    trees.add_to(sums, X)
    np.testing.assert_allclose(sums, np.column_stack((np.zeros(500), booster.predict(X, raw_score=True))), atol=1e-5)


def test_networks_step_as_they_trained():
    X = np.random.default_rng(0).normal(size=(12, 5, 2))
    examples = examples_of(Dataset(X, X[:, 0] > 0))
    networks = cross_fit_networks(examples, n_networks=3, width=16, updates=40, seed=0).deployed
    table = examples.features.at(examples.data, np.arange(1, 6))
    inputs = torch.tensor(((table[:, :, networks.columns] - networks.centre) * networks.gain).clip(-5, 5))
    trained = forward(list(map(torch.tensor, networks.weights)), inputs.expand(3, -1, -1, -1), torch.arange(5))
    stepped = scores_of(networks, np.concatenate(table), 2, owner=np.arange(12).repeat(5))
    np.testing.assert_allclose(stepped.reshape(12, 5, 2), trained.mean(0), atol=1e-4)


def test_a_folds_forest_never_saw_it_and_unknown_labels_do_not_dilute_it():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(300, 1, 4)).astype(np.float32)
    Y = np.column_stack((np.where(rng.random(300) < 0.6, np.nan, table[:, 0, 0] > 0), rng.random(300) < 0.5))
    examples = examples_of(Dataset(table, Y), n_folds=6)
    deployed, by_fold = cross_fit_forest(examples, table, np.arange(4), Effort(60, 300, 4, 2), seed=0)
    low, high = expit(scores_of(deployed, [[-1, 0, 0, 0], [1, 0, 0, 0]], 2)[0, :, 0])
    assert high - low > 0.7
    held_out = np.zeros(300)
    for k, forest in enumerate(by_fold):
        held_out[examples.fold == k] = scores_of(forest, table[examples.fold == k, 0], 2)[0, :, 1]
    assert abs(np.corrcoef(held_out, Y[:, 1])[0, 1]) < 0.15
    assert np.corrcoef(scores_of(deployed, table[:, 0], 2)[0, :, 1], Y[:, 1])[0, 1] > 0.6


def fitter_for(scores, Y, exclusive=False):
    n_scores, n_series, _, n_labels = scores.shape
    time = np.full((n_series, 1), 0.25)
    prior = Prior(np.full(n_scores, 0.5), spread=0.5)
    return BlendFitter(scores, time, Y.astype(float), Y.mean(0), np.ones(n_labels, bool), prior, exclusive)


@pytest.mark.parametrize("exclusive", [False, True])
def test_the_blend_recovers_known_weights_and_drops_a_useless_score(exclusive):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(3, 20_000, 1, 3))
    logits = 2 * scores[0, :, 0] + 0.5 * scores[1, :, 0] + [1, -1, 0]
    truth = softmax(logits, axis=1) if exclusive else expit(logits)
    Y = rng.multinomial(1, truth) if exclusive else rng.random(truth.shape) < truth
    fitter = fitter_for(scores, Y, exclusive)
    used = fitter.useful([slice(i, i + 1) for i in range(3)])
    assert used.tolist() == [True, True, False]
    found = fitter.blend(used)(scores[:2, :, 0].copy(), np.ones(20_000), 4)
    np.testing.assert_allclose(found, truth, atol=0.05)


def test_the_blend_never_inverts_a_score():
    scores = np.random.default_rng(0).normal(size=(1, 500, 1, 1))
    blend = fitter_for(scores, scores[0, :, 0] < 0).blend(np.ones(1, bool))
    low, high = blend(np.array([[[-3.0], [3.0]]]), np.ones(2), 4)[:, 0]
    assert low <= high
