"""What holds for every agent in the registry."""

import pickle
import random

import gymnasium as gym
import numpy as np
import pytest
import torch

import emc_gym
from emc_agents import AGENTS, EarlyClassifier, SB3Agent, Training, make_agent
from emc_agents.recurrent.stacking import StackedAgent
from emc_gym import Cost, Dataset, load

TRAINED = [name for name in AGENTS if name not in ("optimal", "hindsight")]
BASELINES = ["lstm-bd", "e-lstm", "earliest", "lstm-cc"]
RULES = ["auto", "backward-induction", "economy", "mori", "teaser", "elects"]
FIXED_STEP = ("fixed", "lstm-bd", "lstm-cc")


def quick(name, epochs=3, **settings):
    agent = make_agent(name, **settings)
    if isinstance(agent, StackedAgent):
        agent.training = Training(epochs=epochs)
    if agent.model == "ensemble":
        agent.model = "lstm"
    if isinstance(agent, SB3Agent):
        agent.steps = 16_000
    return agent


def global_random_states():
    return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))  # noqa: NPY002


@pytest.mark.parametrize("name", TRAINED)
def test_it_fits_ragged_data_repeatably_and_leaves_global_state_alone(name, ragged, score, tmp_path):
    train, val, _ = ragged.split()
    before, threads, shares = global_random_states(), torch.get_num_threads(), []
    first = quick(name, cost=Cost(miss=[1, 2, 3])).fit(train, val, shares.append)
    clf = EarlyClassifier(quick(name), cost=Cost(miss=[1, 2, 3])).fit(train, validation=val)
    clf.save(tmp_path / "model.emc")
    loaded = EarlyClassifier.load(tmp_path / "model.emc")
    reloaded = loaded.decide(ragged)
    assert (global_random_states(), torch.get_num_threads()) == (before, threads)
    assert shares[-1] == max(shares) == 1

    decisions = score(first, ragged).decisions
    for twin in (first, clf.agent_, pickle.loads(pickle.dumps(first))):
        np.testing.assert_array_equal(score(twin, ragged).decisions.proba, decisions.proba)

    np.testing.assert_array_equal(reloaded.steps, decisions.steps)
    np.testing.assert_allclose(reloaded.proba, decisions.proba, atol=1e-5)

    # Live series that arrive in any order, in rows that other series have used.
    stream, read, rng = loaded.stream(8), np.zeros(8, int), np.random.default_rng(0)
    stream.update(ragged.X[8:16, 0])
    stream.restart()
    while (read < ragged.lengths[:8]).any():
        rows = rng.permutation(np.flatnonzero(read < ragged.lengths[:8]))[:3]
        stream.update(ragged.X[rows, read[rows]], rows)
        read[rows] += 1
    np.testing.assert_array_equal(stream.finish().steps, decisions.steps[:8])

    # One observation at a time, in a user's own loop.
    env = gym.make("EMC-v0", dataset=ragged, split="all", model=first.model_)
    for index in range(4):
        observation, info = env.reset(options={"index": index})
        state = None
        while "steps" not in info:
            action, state = first.predict(observation, state)
            observation, _, _, _, info = env.step(action)
        np.testing.assert_array_equal(info["steps"], decisions.steps[index])


@pytest.mark.parametrize("name", TRAINED)
def test_it_lands_on_its_budget(name, score):
    data = load("evidence", n_series=2000, length=10, n_labels=3)
    train, val, _ = data.split()
    agent = quick(name, budget=0.43).fit(train, val)
    earliness = score(agent, data.task.sample(4000, seed=1)).earliness
    halts_per_series = 1 if name == "together" else 3  # The sampling error falls with the halts that it tunes on.
    tolerance = 0.06 / halts_per_series**0.5
    assert earliness == (pytest.approx(0.4) if name in FIXED_STEP else pytest.approx(0.43, abs=tolerance))


@pytest.mark.parametrize("name", ["fixed", "threshold", "threshold-per-label", "rhc", "earliest", "ppo", "dqn", *RULES])
@pytest.mark.parametrize("budget", [1 / 7, 1])
def test_the_extreme_budgets(name, budget, ragged, score):
    if budget < 1:  # Only with equal lengths is the smallest budget the same in every part of the data.
        ragged = Dataset(ragged.X, ragged.Y, lengths=np.full(len(ragged), 7))
    steps = score(quick(name, budget=budget).fit(ragged, ragged), ragged).decisions.steps
    np.testing.assert_array_equal(steps.T, np.tile(np.minimum(ragged.lengths, round(7 * budget)), (3, 1)))


@pytest.mark.parametrize("name", ["fixed", "threshold-per-label", "rhc", *BASELINES, "ppo", "dqn", *RULES])
def test_one_label_one_step_one_empty_variable(name, score):
    data = Dataset(np.full((20, 1, 1), np.nan), np.arange(20) < 4)
    result = score(quick(name).fit(data, data), data)
    assert (result.earliness, result.metrics["hamming_loss"]) == (1, 0.2)


@pytest.mark.parametrize("name", BASELINES)
@pytest.mark.parametrize("budget", [None, 0.6])
def test_the_papers_baselines_learn(name, budget, score):
    data = load("evidence", n_series=3000, length=10, n_labels=2)
    train, val, _ = data.split()
    fresh = data.task.sample(5000, seed=1)
    exact = make_agent("fixed", model="bayes", budget=budget).fit(train, val)
    measure = "cost" if budget is None else "hamming_loss"
    ours, reference = (
        vars(r := score(agent, fresh)) | r.metrics for agent in (quick(name, 20, budget=budget).fit(train, val), exact)
    )
    assert ours[measure] < reference[measure] + (0.02 if name in FIXED_STEP else -0.01)


@pytest.mark.parametrize("name", BASELINES[:3])
def test_one_model_per_label_ignores_the_other_labels(name, ragged):
    flipped = Dataset(ragged.X, np.abs(ragged.Y - [0, 1, 1]), lengths=ragged.lengths)
    first, second = (quick(name).fit(data, data).model_.models for data in (ragged, flipped))
    np.testing.assert_allclose(first[0].gates, second[0].gates, atol=1e-5)
    assert not np.allclose(first[1].head, second[1].head, atol=1e-2)


@pytest.mark.parametrize("name", TRAINED)
def test_an_impossible_budget_is_refused_with_the_smallest(name, ragged):
    with pytest.raises(ValueError, match=r"1/4\.16667 = 0\.24, the smallest possible"):
        make_agent(name, budget=0.1).fit(ragged, ragged)


def test_misuse_is_named(ragged, evidence):
    with pytest.raises(ValueError, match="choose from: auto, fixed, threshold"):
        make_agent("best")
    with pytest.raises(ValueError, match="takes no budget"):
        make_agent("optimal", budget=0.5).fit(*evidence[:2])
    with pytest.raises(ValueError, match="differ in shape"):
        make_agent("rhc").fit(ragged, evidence[1])
    with pytest.raises(RuntimeError, match="not fitted"):
        make_agent("rhc").predict(np.zeros(3))
    with pytest.raises(ValueError, match=r"model=agent\.model_"):
        make_agent("optimal").fit(*evidence[:2]).predict(np.zeros(3))


def test_our_agents_are_scored_in_any_action_format(evidence):
    agent = make_agent("optimal").fit(*evidence[:2])
    envs = [gym.make("EMC-Evidence-v0", split="test", action_format=each) for each in ("multi-binary", "discrete")]
    assert emc_gym.evaluate(agent, envs[0]).cost == emc_gym.evaluate(agent, envs[1]).cost


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", ["rhc", *BASELINES])
def test_cuda_trains_what_the_cpu_does(name, ragged, score):
    agents = [make_agent(name, training=Training(epochs=4, device=device)) for device in ("cpu", "cuda")]
    on_cpu, on_gpu = (score(agent.fit(ragged, ragged), ragged).decisions for agent in agents)
    np.testing.assert_allclose(on_gpu.proba, on_cpu.proba, atol=1e-3)
