import numpy as np
import pytest
from scipy.stats import binom

from emc_agents import EarlyClassifier, make_agent
from emc_agents.guarantee import certify, is_certified, units_needed
from emc_gym import Dataset, load
from emc_gym.models import Bayes


def loss(decisions, at_end, Y):
    return ((decisions.labels != Y) & (at_end == Y)).mean()


def test_the_promise_holds_over_many_draws(score):
    task = load("evidence", n_series=10, length=6, n_labels=3).task
    agent = make_agent("threshold", model="bayes").fit(*[task.sample(1000, 0)] * 2)
    fresh = task.sample(10_000, 1)
    at_end = agent.model_.paths(fresh).proba[5::6] > 0.5
    losses, earliness = [], []
    for draw in range(60):
        certified, _ = certify(agent, task.sample(300, 100 + draw), 0.04, 0.8)
        decisions = score(certified, fresh).decisions
        losses.append(loss(decisions, at_end, fresh.Y))
        earliness.append(decisions.earliness)
    assert np.mean(np.array(losses) > 0.04) <= 0.2
    assert np.mean(losses) > 0.02  # It uses much of its allowance.
    assert np.mean(earliness) < 0.7


@pytest.mark.parametrize("n", [117, 300, 3000])
@pytest.mark.parametrize("n_labels", [1, 4, 50])
@pytest.mark.parametrize("size", [1, 0.25])
def test_the_test_is_valid_at_the_limit(n, n_labels, size):
    counts = np.arange(n // 5)
    passes = [is_certified(size * (np.arange(n) < count), 0.02, 0.9, n_labels) for count in counts]
    assert passes[0]
    assert binom.pmf(counts, n, 0.02 / size) @ passes <= 0.1


def test_too_few_series_are_refused_with_the_number_needed():
    assert units_needed(0.02, 0.9) == 117
    assert not is_certified(np.zeros(116), 0.02, 0.9, 1)
    data = load("evidence", n_series=400)
    clf = EarlyClassifier(max_accuracy_loss=0.02)
    with pytest.raises(ValueError, match=r"117 labelled series .* 234 in all, but there are 200"):
        clf.fit(data.subset(slice(200)))
    with pytest.raises(ValueError, match=r"117 labelled groups .* there are 40"):
        clf.fit(data, groups=np.arange(400) // 10)
    with pytest.raises(ValueError, match="117 labelled validation series, but there are 50"):
        clf.fit(data, validation=(data.X[:50], data.Y[:50]))
    with pytest.raises(ValueError, match="Group 0 is in both"):
        clf.fit(data, groups=np.arange(400), validation=(data.X, data.Y, np.arange(400)))
    with pytest.raises(ValueError, match="give one of them"):
        clf.set_params(budget=0.2).fit(data)
    with pytest.raises(ValueError, match="confidence must lie strictly between"):
        clf.set_params(budget=None, confidence=90).fit(data)


def test_the_certifying_series_are_used_for_nothing_else():
    train, certifying = load("evidence", n_series=600, length=5).divide([0.5])
    flipped = Dataset(certifying.X[::-1], 1 - certifying.Y)
    settings = {"agent": "threshold", "model": "lstm", "max_accuracy_loss": 0.05}
    first, second = (EarlyClassifier(**settings).fit(train, validation=val) for val in (certifying, flipped))
    np.testing.assert_array_equal(first.agent_.model_.gates, second.agent_.model_.gates)
    np.testing.assert_array_equal(first.agent_.policy_.ladder, second.agent_.policy_.ladder)
    assert first.decide(certifying).earliness == first.certificate_.earliness


def test_a_group_counts_once():
    data = load("evidence", n_series=600, length=8)
    settings = {"agent": "backward-induction", "model": Bayes(data.task), "max_accuracy_loss": 0.03}
    once = EarlyClassifier(**settings).fit(data, validation=data).certificate_
    repeated = np.tile(data.X, (3, 1, 1)), np.tile(data.Y, (3, 1)), np.tile(np.arange(600), 3)
    thrice = EarlyClassifier(**settings).fit(data, validation=repeated).certificate_
    assert (thrice.units, thrice.earliness) == (600, pytest.approx(once.earliness))
    assert EarlyClassifier(**settings).fit(*repeated).certificate_.units == 150


@pytest.mark.parametrize("name", ["auto", "fixed", "elects", "teaser", "economy"])
def test_any_agent_with_a_dial_can_be_certified(name):
    data = load("evidence", n_series=1600, length=8)
    clf = EarlyClassifier(name, model="bayes", max_accuracy_loss=0.05).fit(data)
    fresh = data.task.sample(5000, 1)
    decisions = clf.decide(fresh)
    assert loss(decisions, clf.agent_.model_.paths(fresh).proba[7::8] > 0.5, fresh.Y) <= 0.05
    assert decisions.earliness < 0.9
