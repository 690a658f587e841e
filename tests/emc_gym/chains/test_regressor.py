import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import multioutput
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

from emc_gym.chains import ProbabilisticRegressorChain, RegressorChain


def gaussian(n_samples, seed=0):
    """Three targets whose noise is a random walk along them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, 3))
    return X, X * [1, 2, 3] + rng.normal(size=(n_samples, 3)).cumsum(1)


@pytest.mark.parametrize("order", [None, [2, 0, 1], "dependence"])
def test_a_linear_chain_collapses_to_independent_regressions(order):
    X, Y = gaussian(100)
    chain = RegressorChain(LinearRegression(), order=order).fit(X, Y)
    assert_allclose(chain.predict(X), LinearRegression().fit(X, Y).predict(X))


@pytest.mark.parametrize("cv", [None, 3])
def test_it_equals_scikit_learns_chain(cv):
    X, Y = gaussian(100)
    kinds = RegressorChain, multioutput.RegressorChain
    assert_allclose(*(kind(KNeighborsRegressor(), order=[1, 2, 0], cv=cv).fit(X, Y).predict(X) for kind in kinds))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("base", [LinearRegression(), KNeighborsRegressor(100)])
def test_the_probabilistic_chain_finds_a_mode_where_the_plain_one_lands_between(base, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (800, 1))
    modes = np.array([2, -3])
    Y = rng.choice([-1, 1], (800, 1)) * modes + rng.normal(0, 0.2, (800, 2))
    chain, X_test = ProbabilisticRegressorChain(base).fit(X, Y), X[:30]

    def distance_to_a_mode(found):
        return np.minimum(np.abs(found - modes).max(-1), np.abs(found + modes).max(-1))

    assert np.median(distance_to_a_mode(chain.predict_mode(X_test))) < 0.3
    assert np.median(distance_to_a_mode(chain.sample(X_test, 50, random_state=0))) < 0.5
    assert np.median(distance_to_a_mode(chain.predict(X_test))) > 2
    if isinstance(base, LinearRegression):
        assert distance_to_a_mode(RegressorChain(base).fit(X, Y).predict(X_test)).min() > 2


def test_modes_that_move_apart_with_the_input_are_followed():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 5, (3000, 1))
    Y = rng.choice([-1, 1], (3000, 1)) * x + rng.normal(0, 0.2, (3000, 2))
    found = ProbabilisticRegressorChain(LinearRegression()).fit(x, Y).predict_mode(x[:200])
    assert np.abs(np.abs(found) - x[:200]).mean() < 0.3


def test_gaussian_targets_get_their_mean_covariance_and_intervals():
    chain = ProbabilisticRegressorChain(LinearRegression(), order=[1, 2, 0]).fit(*gaussian(3000))
    X, Y = gaussian(2000, seed=1)
    assert np.abs(chain.predict(X) - X * [1, 2, 3]).mean() < 0.08
    assert np.abs(chain.predict_mode(X) - X * [1, 2, 3]).mean() < 0.4  # The noise's deviation is 1 to 1.7.
    noise = chain.sample(X, 10, random_state=0) - (X * [1, 2, 3])[:, None]
    assert_allclose(np.cov(noise.reshape(-1, 3).T), np.minimum.outer([1, 2, 3], [1, 2, 3]), atol=0.2)
    for coverage in (0.5, 0.9):
        lower, upper = chain.predict_interval(X, coverage)
        assert_allclose(((lower < Y) & (upper > Y)).mean(0), coverage, atol=0.04)
    assert_array_equal(chain.sample(X, 2, random_state=1), chain.sample(X, 2, random_state=1))
    with pytest.raises(ValueError, match="coverage must lie between 0 and 1"):
        chain.predict_interval(X, 90)


def test_intervals_follow_the_noise_and_do_not_trust_a_model_that_memorises():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3000, 1))
    Y = rng.normal(size=(3000, 2)) * np.where(X > 0, 1, 0.1)
    chain = ProbabilisticRegressorChain(KNeighborsRegressor(1), structure="none").fit(X[:2000], Y[:2000])
    lower, upper = chain.predict_interval(X[2000:])
    for side in (X[2000:, 0] > 0, X[2000:, 0] <= 0):
        assert ((lower < Y[2000:]) & (upper > Y[2000:]))[side].mean() == pytest.approx(0.9, abs=0.05)
