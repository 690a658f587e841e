import sys

import numpy as np
import pytest
import torch
from stable_baselines3 import DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import emc_gym
from emc_agents import AGENTS, make_agent
from emc_agents.sb3 import (
    ALGORITHMS,
    EMCVecEnv,
    HaltingPolicy,
    LabelFeatures,
    OpenReplayBuffer,
    OpenRolloutBuffer,
    PerLabelVecEnv,
    SB3Agent,
    start_patient,
)
from emc_experiments.benchmark.cells import against_the_optimum
from emc_gym.envs.rewards import REWARDS


@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_algorithm_learns(name, evidence, score):
    train, val, fresh = evidence
    agent = make_agent(name, model="bayes", steps=ALGORITHMS[name].episodes * 8).fit(train, val.subset(slice(500)))
    assert against_the_optimum(score(agent, fresh).cost, fresh, agent.cost)["gap_closed"] > 0.6
    assert agent.history_[-1].cost < agent.history_[0].cost - 0.03
    assert agent.history_[-1].steps == pytest.approx(agent.steps, rel=0.05)


def test_every_algorithm_is_a_named_agent():
    named = [name for name in AGENTS if isinstance(make_agent(name), SB3Agent)]
    assert named == list(ALGORITHMS)


def test_co_trained_ppo_beats_the_best_fixed_step(evidence, score):
    train, val, fresh = evidence
    agent = make_agent("ppo", steps=600_000).fit(train, val)
    assert score(agent, fresh).cost < 0.2882 - 0.05
    assert agent.history_[-1].cost < agent.history_[0].cost - 0.003


def test_slots_mirror_the_joint_env(live):
    slots, joint = PerLabelVecEnv("EMC-v0", 4, **live), EMCVecEnv("EMC-v0", 4, **live)
    slots.seed(0), joint.seed(0)
    seen, observations = slots.reset(), joint.reset()
    for action in np.random.default_rng(0).random((40, 4, 3)) < 0.3:
        halted = observations[:, joint.layout.halted].ravel()
        np.testing.assert_array_equal(seen[:, -1], halted)
        np.testing.assert_array_equal(seen[:, 4:9], observations[:, joint.layout.state].repeat(3, axis=0))
        np.testing.assert_array_equal(seen[:, 9:12].argmax(1), [0, 1, 2] * 4)
        assert all(row in slots.observation_space for row in seen)

        seen, rewards, dones, slot_infos = slots.step(action.ravel().astype(int))
        observations, _, ended, infos = joint.step(action)
        np.testing.assert_allclose(rewards, np.ravel([info["label_rewards"] for info in infos]), atol=1e-6)
        np.testing.assert_array_equal(dones, (action.ravel() | ended.repeat(3)) & (halted == 0))
        np.testing.assert_array_equal(dones, ["terminal_observation" in info for info in slot_infos])
        assert not rewards[halted == 1].any()


def test_idle_slots_never_reach_an_update(live):
    ppo = PPO("MlpPolicy", PerLabelVecEnv("EMC-v0", 8, **live), n_steps=16, rollout_buffer_class=OpenRolloutBuffer)
    buffer = ppo.learn(1).rollout_buffer
    flags = torch.cat([batch.observations[:, -1] for batch in buffer.get(50)])
    assert not flags.any()
    assert len(flags) == (buffer.observations[..., -1] == 0).sum() < 16 * 8 * 3

    dqn = DQN(
        "MlpPolicy",
        PerLabelVecEnv("EMC-v0", 8, **live),
        buffer_size=500,
        replay_buffer_class=OpenReplayBuffer,
    )
    replay = dqn.learn(3000).replay_buffer
    assert replay.full
    assert not replay.observations[..., -1].any()
    assert replay.dones[replay.actions[..., 0] == 1].all()


def test_a_halted_label_adds_no_gradient(live, tmp_path):
    env = EMCVecEnv("EMC-v0", 8, **live)
    ppo = PPO(HaltingPolicy, env, n_steps=8, policy_kwargs={"features": LabelFeatures(env.model, env.cost)}).learn(200)
    observations = torch.tensor(env.reset())
    observations[:, env.layout.halted] = torch.tensor([0.0, 1, 0])

    def gradient(action):
        log_prob = ppo.policy.evaluate_actions(observations, torch.tensor([action] * 8))[1].sum()
        return torch.cat([g.ravel() for g in torch.autograd.grad(log_prob, list(ppo.policy.action_net.parameters()))])

    assert torch.equal(gradient([1.0, 0, 0]), gradient([1.0, 1, 0]))
    assert not torch.equal(gradient([1.0, 0, 0]), gradient([0.0, 0, 0]))

    ppo.save(tmp_path / "ppo.zip")
    pair = [
        each.policy.get_distribution(observations).distribution.logits for each in (ppo, PPO.load(tmp_path / "ppo.zip"))
    ]
    assert torch.equal(*pair)


@pytest.mark.parametrize(
    ("cls", "action_format"),
    [
        (PPO, "multi-binary"),
        (PPO, "multi-discrete"),
        (PPO, "discrete"),
        (PPO, "box"),
        (DQN, "discrete"),
        (SAC, "box"),
    ],
)
def test_exploration_starts_patient(cls, action_format):
    env = EMCVecEnv("EMC-Evidence-v0", 1000, action_format=action_format)
    algorithm = cls(
        "MlpPolicy",
        env,
        seed=0,
        **({"n_steps": 2, "batch_size": 100} if cls is PPO else {"buffer_size": 1000}),
    )
    start_patient(algorithm)
    random_actions = [algorithm.action_space.sample() for _ in range(1000)]
    actions = algorithm.predict(env.reset())[0] if cls is PPO else random_actions
    assert env.problem.actions.decode(actions, (1000,)).mean() == pytest.approx(1 / 20, abs=0.012)


def test_a_users_class_and_settings_are_used(ragged):
    rates = []

    class Mine(PPO):
        def train(self):
            rates.append((self.learning_rate, self.gamma))
            super().train()

    SB3Agent(algorithm=Mine, steps=1000, settings={"learning_rate": 0.123}).fit(ragged, ragged)
    assert rates == [(0.123, 1.0)]
    stock = SB3Agent(steps=1000, settings={"policy": "MlpPolicy"}).fit(ragged, ragged)
    assert not isinstance(stock.policy_.network, HaltingPolicy)
    assert SB3Agent(algorithm=DDPG, steps=1000).fit(ragged, ragged).policy_.network.critic.n_critics == 1


@pytest.mark.parametrize(("cls", "n_steps"), [(DQN, 1), (DQN, 5), (SAC, 5), (TD3, 2)])
def test_n_steps_sets_how_far_an_off_policy_target_looks_ahead(cls, n_steps, evidence):
    train, val, _ = evidence
    batches = []

    class Mine(cls):
        def train(self, gradient_steps, batch_size):
            batches.append(self.replay_buffer.sample(2000))

    settings = {"n_steps": n_steps, "gamma": 0.9}
    SB3Agent(algorithm=Mine, model="bayes", steps=6000, settings=settings).fit(train, val.subset(slice(50)))
    batch = batches[-1]
    going_on = batch.dones[:, 0] == 0
    time_passed = (batch.next_observations - batch.observations)[going_on, 3] / 4  # That feature is 4 t / T − 2.
    steps_ahead = (time_passed * train.horizon).round()
    assert steps_ahead.max() == steps_ahead.median() == n_steps
    if n_steps > 1:
        np.testing.assert_allclose(batch.discounts[going_on, 0], 0.9**steps_ahead, rtol=1e-5)


@pytest.mark.parametrize(("reward", "paid"), [(None, "risk"), *((name, name) for name in REWARDS)])
def test_the_policy_trains_on_the_chosen_reward(reward, paid, evidence):
    train, val, _ = evidence
    envs = []

    class Mine(PPO):
        def train(self):
            envs.append(self.get_env())

    SB3Agent(algorithm=Mine, model="bayes", reward=reward, steps=1).fit(train, val.subset(slice(50)))
    expected = EMCVecEnv(num_envs=512, dataset=train, split="all", model="bayes", cost=envs[0].cost, reward=paid)
    expected.batch.scale_delay(0.5)
    halt_all = np.ones((512, train.n_labels))
    rewards = []
    for env in (envs[0], expected):
        env.seed(0)
        env.reset()
        rewards.append(env.step(halt_all)[1])
    np.testing.assert_allclose(*rewards)


def test_an_unknown_reward_is_refused_before_training(ragged):
    with pytest.raises(ValueError, match="reward must be one of outcome, shaped, risk; got 'dense'"):
        SB3Agent(reward="dense").check(ragged)


def test_tensorboard_shows_cost_earliness_and_the_supervised_loss(ragged, tmp_path):
    agent = SB3Agent(steps=30_000, settings={"tensorboard_log": str(tmp_path)}).fit(ragged, ragged)
    events = EventAccumulator(str(next(tmp_path.iterdir()))).Reload()
    assert events.Scalars("emc/validation_cost")[-1].value == pytest.approx(agent.history_[-1].cost)
    assert events.Scalars("emc/validation_earliness")[-1].value == pytest.approx(agent.history_[-1].earliness)
    assert events.Scalars("emc/supervised_loss")[-1].value > 0


def test_a_missing_extra_names_its_install_command(ragged, monkeypatch):
    monkeypatch.setitem(sys.modules, "sb3_contrib", None)
    with pytest.raises(ImportError, match="pip install sb3-contrib"):
        make_agent("trpo").fit(ragged, ragged)


@pytest.mark.parametrize(
    ("view", "action_format"),
    [(EMCVecEnv, "multi-binary"), (EMCVecEnv, "multi-discrete"), (EMCVecEnv, "box"), (PerLabelVecEnv, "discrete")],
)
def test_a_users_own_run_can_act_by_the_cumulative_rule(view, action_format):
    ppo = PPO("MlpPolicy", view("EMC-Evidence-v0", 2, action_format=action_format), n_steps=32, seed=0)
    start_patient(ppo, halt_rate=0.1)
    result = emc_gym.evaluate(SB3Agent.around(ppo), EMCVecEnv("EMC-Evidence-v0", split="test"))
    np.testing.assert_array_equal(result.decisions.steps, 7)  # 0.9**7 < ½ < 0.9**6


def test_a_run_that_the_cumulative_rule_cannot_follow_is_refused():
    for env, message in (
        (VecNormalize(EMCVecEnv("EMC-Evidence-v0")), "VecNormalize"),
        (EMCVecEnv("EMC-Evidence-v0", action_format="discrete"), "discrete"),
    ):
        with pytest.raises(ValueError, match=message):
            SB3Agent.around(PPO("MlpPolicy", env))
