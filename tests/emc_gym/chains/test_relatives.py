import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from emc_gym.chains import ChainHead, ClassifierChain, DependencyNetwork, EnsembleOfChains, LabelStacking


def test_an_ensemble_votes_and_averages(tangled):
    X, Y = tangled()
    ensemble = EnsembleOfChains(LogisticRegression(), n_chains=5, random_state=0).fit(X, Y)
    orders = {tuple(member.order_) for member in ensemble.estimators_}
    alone = [ClassifierChain(LogisticRegression(), order=order).fit(X, Y) for order in orders]
    assert len(orders) == 5
    assert_array_equal(ensemble.predict(X), sum(chain.predict(X) for chain in alone) >= 3)
    assert_allclose(ensemble.predict_proba(X), np.mean([chain.predict_proba(X) for chain in alone], axis=0))


def test_stacking_equals_its_two_levels_built_by_hand(tangled):
    X, Y = tangled(3)
    held_out = np.column_stack([X, *(cross_val_predict(LogisticRegression(), X, y) for y in Y.T)])
    guessed = np.column_stack([X, *(LogisticRegression().fit(X, y).predict(X) for y in Y.T)])
    expected = [LogisticRegression().fit(held_out, y).predict_proba(guessed)[:, 1] for y in Y.T]
    assert_allclose(LabelStacking(LogisticRegression()).fit(X, Y).predict_proba(X).T, expected)


def test_stacking_solves_xor_in_any_order(logic):
    X, Y = logic
    assert LabelStacking(LinearSVC()).fit(X, Y[:, ::-1]).score(X, Y[:, ::-1]) == 1


@pytest.mark.parametrize("counts", [[36, 4, 27, 33], [70, 0, 0, 30]], ids=["loose", "locked together"])
def test_gibbs_sampling_recovers_the_joint_distribution(counts):
    sets, x = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.zeros((1, 1))
    network = DependencyNetwork(DecisionTreeClassifier(), n_paths=2000).fit(np.zeros((100, 1)), sets.repeat(counts, 0))
    assert network.predict(x).tolist() == [[0, 0]]
    assert_allclose(network.predict_proba(x)[0], counts @ sets / 100, atol=0.01)
    drawn = np.bincount(network.sample(x, 20_000, random_state=0)[0] @ [2, 1], minlength=4)
    assert_allclose(drawn / 200, counts, atol=1.2)


def test_an_undirected_network_mends_what_its_starting_chain_gets_wrong(logic):
    X, Y = logic[0], logic[1][:, ::-1]
    base = LogisticRegression(C=10)
    assert ClassifierChain(base, inference="greedy").fit(X, Y).score(X, Y) <= 0.75
    assert DependencyNetwork(base).fit(X, Y).score(X, Y) == 1


def test_the_deep_head_solves_xor_through_its_supervised_layer(logic):
    X, Y = (torch.tensor(array[:4]).float() for array in logic)
    torch.manual_seed(0)
    head = ChainHead(2, 3, subsets=[[0, 1]], free_units=0)
    optimiser = torch.optim.Adam(head.parameters(), 0.1)
    for _ in range(200):
        optimiser.zero_grad()
        head.loss(X, Y).backward()
        optimiser.step()
    assert torch.equal(head(X) > 0, Y == 1)
    hidden = head.weight[3:]  # These units read the two inputs, and have their bias in the last column.
    assert torch.equal(X @ hidden[:, :2].T + hidden[:, -1] > 0, Y[:, :2] == 1)


def test_the_deep_head_takes_any_batch_shape_and_unknown_labels():
    head, features = ChainHead(5, 4, subsets=[[0, 1], [1, 2]]), torch.randn(3, 7, 5)
    assert_allclose(head(features).detach()[1, 2], head(features[1, 2]).detach(), atol=1e-6)
    Y = torch.full((3, 7, 4), torch.nan)
    assert head.loss(features, Y) == 0
    Y[..., 3] = 1  # This label supervises no hidden unit.
    assert head.loss(features, Y).item() == pytest.approx(-head(features)[..., 3].sigmoid().log().mean().item())
    with pytest.raises(ValueError, match="labels from 0 to 3"):
        ChainHead(5, 4, subsets=[[4]])
