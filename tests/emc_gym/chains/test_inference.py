from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import multioutput
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from emc_gym.chains import ClassifierChain, search

BASES = [
    LogisticRegression(),
    make_pipeline(StandardScaler(), LogisticRegression()),
    make_pipeline(StandardScaler(with_mean=False), LogisticRegression(fit_intercept=False)),
    GaussianNB(),
    DecisionTreeClassifier(min_samples_leaf=15, random_state=0),
]


def brute_force(chain, X):
    """Every label set `[2^L, L]` and its probability `[N, 2^L]`, from the links' own `predict_proba`."""
    sets = np.array(list(product((0, 1), repeat=chain.n_outputs_)))
    rows, Y = X.repeat(len(sets), axis=0), np.tile(sets, (len(X), 1))
    joint = np.ones(len(Y))
    for label, model in zip(chain.order_, chain.estimators_, strict=True):
        joint *= model.predict_proba(np.hstack((rows, Y[:, chain.parents_[label]])))[np.arange(len(Y)), Y[:, label]]
    return sets, joint.reshape(len(X), -1)


def test_greedy_misses_the_mode_of_the_worked_example():
    Y = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], [33, 27, 4, 36], axis=0)  # P(y₁) = .6; P(y₂ | ·) = .55, .1
    x = np.zeros((1, 1))
    chain = ClassifierChain(DecisionTreeClassifier()).fit(np.zeros((100, 1)), Y)
    expected = {"greedy": [1, 1], "beam": [0, 0], "exact": [0, 0], "monte-carlo": [0, 0], "auto": [0, 0]}
    for inference, labels in expected.items():
        assert chain.set_params(inference=inference).predict(x).tolist() == [labels]
        assert_allclose(chain.predict_proba(x), [[0.6, 0.37]])
    assert chain.predict_hamming(x).tolist() == [[1, 0]]
    assert_allclose(chain.joint_log_proba(x, [[0, 0]]), np.log([0.36]))


@pytest.mark.parametrize("structure", ["full", "none", "tree", 2])
@pytest.mark.parametrize("base", BASES)
def test_exact_answers_equal_brute_force(tangled, base, structure):
    X, Y = tangled(6)
    chain = ClassifierChain(base, order="random", structure=structure, beam_width=64, random_state=1).fit(X, Y)
    X, Y = X[:25], Y[:25]
    sets, joint = brute_force(chain, X)
    for inference in ("exact", "beam"):
        assert_allclose(
            np.exp(chain.joint_log_proba(X, chain.set_params(inference=inference).predict(X))), joint.max(1)
        )
    assert_allclose(chain.predict_proba(X), joint @ sets, atol=1e-12)
    assert_allclose(np.exp(chain.joint_log_proba(X, Y)), joint[np.arange(25), Y @ 2 ** np.arange(6)[::-1]])


@pytest.mark.parametrize(("n_features", "copies"), [(4, 4000), (1000, 200)], ids=["many paths", "many values"])
def test_inputs_too_large_for_one_batch_equal_brute_force(tangled, n_features, copies):
    X, Y = tangled(4)
    X = np.pad(X, ((0, 0), (0, n_features - 4)))
    chain = ClassifierChain(DecisionTreeClassifier(min_samples_leaf=40), beam_width=16, random_state=0).fit(X, Y)
    sets, joint = brute_force(chain, X[:25])
    many = np.tile(X[:25], (copies, 1))
    for inference in ("exact", "beam"):
        found = chain.set_params(inference=inference).predict(many)
        assert_allclose(np.exp(chain.joint_log_proba(many, found)), np.tile(joint.max(1), copies))
    assert_allclose(chain.predict_proba(many), np.tile(joint @ sets, (copies, 1)))


@pytest.mark.parametrize("seed", range(3))
def test_the_searches_rank_as_they_should(tangled, seed):
    X, Y = tangled(10, seed=seed)
    chain = ClassifierChain(LogisticRegression(), beam_width=1).fit(X, Y)
    greedy, beam, drawn, exact = (
        chain.set_params(inference=inference).predict(X) for inference in ("greedy", "beam", "monte-carlo", "exact")
    )
    sets, joint = brute_force(chain, X[:50])
    assert_array_equal(exact[:50], sets[joint.argmax(1)])
    assert_array_equal(beam, greedy)
    assert (chain.joint_log_proba(X, drawn) >= chain.joint_log_proba(X, greedy)).all()
    assert (greedy == exact).all(1).mean() < 0.9 < 0.98 < (drawn == exact).all(1).mean()


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("base", [*BASES, LinearSVC(random_state=0), RandomForestClassifier(4, random_state=0)])
def test_greedy_equals_scikit_learns_chain(tangled, base, cv):
    X, Y = tangled()
    ours = ClassifierChain(base, order="random", inference="greedy", cv=cv, random_state=3).fit(X[:200], Y[:200])
    theirs = multioutput.ClassifierChain(base, order="random", cv=cv, random_state=3).fit(X[:200], Y[:200])
    assert_array_equal(ours.order_, theirs.order_)
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("base", [LogisticRegression(), GaussianNB()])
def test_long_chains_estimate_their_marginals_repeatably(tangled, base):
    X, Y = tangled(search.MAX_EXACT_MARGINALS + 1)
    chain = ClassifierChain(base).fit(X, Y)
    sets, joint = brute_force(chain, X[:5])
    proba = chain.predict_proba(X[:5])
    assert 1e-6 < np.abs(proba - joint @ sets).max() < 0.04
    assert_allclose(chain.predict_proba(X[3:4]), proba[3:4])


def test_samples_follow_the_joint_distribution(tangled):
    X, Y = tangled(3)
    chain = ClassifierChain(LogisticRegression(), order=[2, 0, 1]).fit(X, Y)
    draws = chain.sample(X[[0, 0, 1]], 20_000, random_state=0)
    shares = [np.bincount(row @ [4, 2, 1], minlength=8) / len(row) for row in draws]
    assert_allclose(shares, brute_force(chain, X[[0, 0, 1]])[1], atol=0.012)
    assert (draws[0] != draws[1]).any()
    assert_array_equal(chain.sample(X, 2, random_state=1), chain.sample(X, 2, random_state=1))


def test_exact_inference_is_refused_past_its_limit(tangled):
    X, Y = tangled(search.MAX_EXACT_MODE + 1)
    chain = ClassifierChain(LogisticRegression(), inference="exact")
    assert chain.fit(X, Y[:, 1:]).predict(X[:5]).shape == (5, 20)
    with pytest.raises(ValueError, match=r"at most 20 labels.*has 21 labels.*beam"):
        chain.fit(X, Y)
    by_default = chain.set_params(inference="auto").fit(X, Y).predict(X)
    assert_array_equal(by_default, chain.set_params(inference="beam").predict(X))
    with pytest.raises(ValueError, match="at most 20 labels"):
        chain.set_params(inference="exact").predict(X)


def test_binary_relevance_is_exact_at_any_length(tangled):
    X, Y = tangled(40)
    chain = ClassifierChain(LogisticRegression(), structure="none", inference="exact").fit(X, Y)
    independent = multioutput.MultiOutputClassifier(LogisticRegression()).fit(X, Y)
    assert_array_equal(chain.predict(X), independent.predict(X))
    assert_allclose(chain.predict_proba(X), np.array(independent.predict_proba(X))[..., 1].T)


def test_a_model_without_probabilities_is_greedy_only(tangled):
    assert not hasattr(ClassifierChain(LinearSVC()), "predict_proba")
    with pytest.raises(ValueError, match="no predict_proba"):
        ClassifierChain(LinearSVC(), inference="beam").fit(*tangled())
