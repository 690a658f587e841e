import itertools

import numpy as np
import pytest
import torch

from emc_agents import RHC, Training
from emc_agents.policy import Observation
from emc_agents.recurrent.halting_network import HaltingNetwork
from emc_agents.recurrent.rhc_training import HaltingChain, Objective, by_survival
from emc_gym import Cost, Dataset, load
from emc_gym.envs import EMCEnv
from emc_gym.models import LSTM
from emc_gym.models.recurrent.batches import Loader

T, L = 3, 2


@pytest.fixture
def tiny():
    """One series, and an RHC with arbitrary weights whose decisions change from step to step."""
    rng = np.random.default_rng(5)
    data = Dataset(rng.normal(size=(1, T, 2)), [[1, 0]])
    model = LSTM(hidden_size=3).initialise(data, seed=2)
    model.gates *= 8
    model.head[:] = rng.normal(size=model.head.shape) * [3, 3, 3, 0]
    agent = RHC(cost=Cost(miss=2, delay=0.4))
    agent.model_ = model
    agent.policy_ = HaltingNetwork(rng.normal(0, 0.2, (L, 3 + L + 3)).astype(np.float32))
    return data, agent


def halting_plans(data, agent, epsilon):
    """Every pair of halting steps, played in the env: its chance, each label's return and Eq. 19's penalty."""
    env = EMCEnv(dataset=data, split="all", model=agent.model_, cost=agent.cost)
    for plan in map(np.array, itertools.product(range(1, T + 1), repeat=L)):
        observation, chance, returns, penalty = env.reset()[0], 1.0, 0.0, 0.0
        for t in range(1, plan.max() + 1):
            logits, _ = agent.policy_.logits(Observation(observation[None], agent.layout, T, agent.cost))
            p = 1 / (1 + np.exp(-logits[0].astype(float)))
            hazard, chooses = (1 - epsilon) * p + epsilon / (T - t + 1), (t <= plan) & (t < T)
            chance *= np.where(t == plan, hazard, 1 - hazard)[chooses].prod()
            penalty -= np.log(p)[chooses].sum()
            observation, _, _, _, info = env.step(t == plan)
            returns = returns + info["label_rewards"]
        yield plan, chance, returns, penalty, info["proba"]


def losses_of(chain, batch, plan, epsilon):
    """On the trainer's own rollout, with the actions forced to follow `plan`."""
    rollout = chain.play(batch, lambda t, hazard: (plan == t).reshape(1, 1, L), epsilon)
    return chain.losses(rollout, epsilon, np.ones(1))


def chain_of(data, agent, lam=0.0, copies=1):
    network = LSTM.network([agent.model_])
    chain = HaltingChain(network, [0], [Objective(agent.cost, None, lam, 0.0)])
    chain.policy.data[0] = torch.tensor(agent.policy_.weights) / chain.input_scales
    chain.baseline.data.normal_(0, 3, generator=torch.Generator().manual_seed(0))
    return chain, Loader(network, [data]).batch(np.zeros(copies, int))


@pytest.mark.parametrize("epsilon", [0.0, 0.3])
def test_the_policy_gradient_equals_exact_enumeration(tiny, epsilon):
    data, agent = tiny
    chain, batch = chain_of(data, agent)
    estimated = 0
    for plan, chance, *_ in halting_plans(data, agent, epsilon):
        loss = losses_of(chain, batch, plan, epsilon).total
        estimated += chance * torch.autograd.grad(loss, chain.policy)[0][0].numpy() / chain.input_scales.numpy()

    # Per-label credit: a label's weights climb that label's own expected return.
    exact, weights = np.zeros_like(estimated), agent.policy_.weights.copy()
    for entry in np.ndindex(weights.shape):
        for nudge in (1e-3, -1e-3):
            agent.policy_.weights = weights.copy()
            agent.policy_.weights[entry] += nudge
            expected = sum(chance * returns for _, chance, returns, *_ in halting_plans(data, agent, epsilon))
            exact[entry] += expected[entry[0]] / (2 * nudge)
    assert np.abs(exact).max(1).min() > 0.1
    np.testing.assert_allclose(-L * estimated, exact, atol=1e-3)


def test_the_loss_holds_eq_15_and_the_penalty_of_eq_19(tiny):
    data, agent = tiny
    chain, batch = chain_of(data, agent, lam=0.7)
    for plan, _, _, penalty, locked in halting_plans(data, agent, 0.0):
        losses = losses_of(chain, batch, plan, 0.0)
        assert losses.waiting.item() == pytest.approx(0.7 * penalty, abs=1e-4)
        assert losses.classification.item() == pytest.approx(-np.log([locked[0], 1 - locked[1]]).sum(), abs=1e-4)
        # Cross-entropy alone reaches the Discriminator, and its gradient in the bias is ŷ − y at the halt.
        gradient = torch.autograd.grad(losses.total, chain.network.head)[0][0, :, -1]
        np.testing.assert_allclose(gradient, locked - data.Y[0], atol=1e-5)


def test_training_samples_the_policys_distribution(tiny):
    data, agent = tiny
    chain, batch = chain_of(data, agent, copies=20_000)
    rollout = chain.play(batch, by_survival(np.random.default_rng(0).random((1, 20_000, L))), 0.3)
    for plan, chance, *_ in halting_plans(data, agent, 0.3):
        assert (plan == rollout.tau[0]).all(1).mean() == pytest.approx(chance, abs=0.012)


def test_rhc_beats_the_best_fixed_step(evidence, score):
    train, val, fresh = evidence
    agent = RHC(training=Training(epochs=10)).fit(train, val)
    learnt = score(agent, fresh).cost
    assert learnt < 0.2882 - 0.04
    # The policy has learnt too: its starting weights do worse on the same trained model.
    untrained = HaltingChain(LSTM.network([agent.model_]), [0], [Objective(Cost(), None, 0, 0)])
    agent.policy_.weights = untrained.extra_weights(0)["policy"]
    assert learnt < score(agent, fresh).cost - 0.01


def test_lambda_makes_it_earlier(score):
    train, val, test = load("evidence", n_series=1500).split()
    agents = [RHC(lam=lam, cost=Cost(delay=0), training=Training(epochs=40)) for lam in (0, 2e-3, 0.1)]
    RHC.fit_together(agents, [train] * 3, [val] * 3)
    late, middle, early = (score(agent, test).earliness for agent in agents)
    assert late > middle + 0.05 > early + 0.1


@pytest.mark.parametrize("settings", [{"lam": 1e-3}, {"budget": 0.5}])
def test_a_members_update_does_not_depend_on_its_neighbours(ragged, settings):
    training = Training(epochs=12, patience=3, batch_size=16)
    train, val, _ = ragged.split(0)
    alone = RHC(training=training, **settings).fit(train, val)

    wild = Dataset(50 * ragged.X[:, ::-1], 1 - ragged.Y, lengths=[7] * 60)
    others = [{name: 2 * value for name, value in settings.items()} | {"seed": seed} for seed in (1, 2)]
    agents = [RHC(training=training, **each) for each in (others[0], settings, others[1])]
    splits = [ragged.split(1), (train, val), wild.split(2)]
    RHC.fit_together(agents, [split[0] for split in splits], [split[1] for split in splits])
    np.testing.assert_allclose(agents[1].model_.gates, alone.model_.gates, atol=1e-4)
    np.testing.assert_allclose(agents[1].policy_.weights, alone.policy_.weights, atol=1e-4)
    assert np.abs(alone.model_.gates - LSTM().initialise(train).gates).max() > 0.01


@pytest.mark.parametrize(
    ("settings", "message"), [({"lam": -1}, "lam must be"), ({"lam": 1, "budget": 0.5}, "give one")]
)
def test_bad_settings_are_named(ragged, settings, message):
    with pytest.raises(ValueError, match=message):
        RHC(**settings).fit(ragged, ragged)
