import copy

import gymnasium as gym
import numpy as np
import pytest
from sklearn.metrics import log_loss
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecCheckNan

import emc_gym
from emc_agents.sb3 import ALGORITHMS, CoTraining, EMCVecEnv, SB3Agent
from emc_gym.models import LSTM


def last_step_loss(model, data):
    return log_loss(data.Y.ravel(), model.paths(data).proba[19::20].ravel())


def test_it_changes_the_model_and_lowers_its_loss(evidence, tmp_path):
    train, val, _ = evidence
    model = LSTM().initialise(train)
    before, callback = copy.deepcopy(model), CoTraining(learning_rate=1e-2)
    env = VecCheckNan(EMCVecEnv("EMC-v0", 128, dataset=train, split="all", model=model))
    ppo = PPO("MlpPolicy", env, n_steps=32, batch_size=1024, n_epochs=1, seed=0).learn(50_000, callback)
    assert callback.losses[-1] < callback.losses[0] - 0.05
    assert last_step_loss(model, val) < last_step_loss(before, val) - 0.1

    # The algorithm carries the co-trained model, into an env that has another, and through save and load.
    ppo.save(tmp_path / "ppo.zip")
    own, other = (gym.make("EMC-v0", dataset=val, split="all", model=each) for each in (model, before))
    assert emc_gym.evaluate(PPO.load(tmp_path / "ppo.zip"), other).cost == emc_gym.evaluate(ppo, own).cost


def test_it_trains_on_the_policys_masks_and_keeps_all_copies_alike(ragged):
    played = []

    class Recorder(BaseCallback):
        def _on_step(self):
            played.extend((info["index"], info["steps"]) for info in self.locals["infos"] if "steps" in info)
            return True

    env = make_vec_env("EMC-v0", 2, env_kwargs={"dataset": ragged})
    first, second = env.get_attr("model")
    before, callback = copy.deepcopy(first), CoTraining(min_episodes=1)
    # Two rollouts, with one update between them.
    PPO("MlpPolicy", env, n_steps=32, n_epochs=1).learn(128, [Recorder(), callback])
    index, steps = map(np.array, zip(*played[: len(played) - callback.trainer.pending], strict=True))
    assert len(index) > 20

    # On so few series the loss is the cross-entropy at the halts, under the masks of those halts.
    data = env.get_attr("dataset")[0].subset(index)
    at_halt = before.paths(data, steps).at(np.arange(len(data))[:, None], steps)[:, range(3), range(3)]
    cross_entropy = -np.log(np.where(data.Y == 1, at_halt, 1 - at_halt)) * ~np.isnan(data.Y)
    assert callback.losses == [pytest.approx(cross_entropy.mean(), rel=1e-4)]
    assert not np.allclose(first.gates, before.gates)
    np.testing.assert_array_equal(first.gates, second.gates)


def test_replay_holds_nothing_from_before_an_update(live):
    callback = CoTraining(min_episodes=100)
    env = EMCVecEnv("EMC-v0", 16, action_format="discrete", **live)
    dqn = DQN("MlpPolicy", env, buffer_size=10_000, learning_starts=0, seed=0).learn(2000, callback)
    assert len(callback.losses) > 3
    assert dqn.replay_buffer.dones[: dqn.replay_buffer.pos].sum() == callback.trainer.pending


@pytest.mark.parametrize(
    "make", [EMCVecEnv, lambda env_id, n, **arguments: make_vec_env(env_id, n, env_kwargs=arguments)]
)
def test_an_eval_callback_scores_the_current_weights(ragged, make):
    arguments = {"dataset": ragged, "model": "lstm-untrained"}
    env = make("EMC-v0", 16, **arguments)
    model = env.get_attr("model")[0]
    held_out = make("EMC-v0", 1, split="val", **arguments)
    scored = []

    class Recorder(BaseCallback):
        def _on_step(self):
            scored.append(held_out.get_attr("model")[0].gates.copy())
            np.testing.assert_array_equal(scored[-1], model.gates)
            return True

    evaluation = EvalCallback(held_out, callback_after_eval=Recorder(), eval_freq=16, n_eval_episodes=2, verbose=0)
    PPO("MlpPolicy", env, n_steps=16, n_epochs=1).learn(1000, [evaluation, CoTraining(min_episodes=1)])
    assert not np.allclose(scored[0], scored[-1])

    current = EMCVecEnv("EMC-v0", 1, dataset=ragged, split="val", model=model)
    for each in (held_out, current):
        each.set_options({"index": 2})
    np.testing.assert_allclose(held_out.reset(), current.reset(), atol=1e-6)


def test_sb3_needs_no_callback_on_an_env_that_co_trains(evidence):
    train, val, _ = evidence
    model = LSTM().initialise(train)
    before = last_step_loss(model, val)
    env = EMCVecEnv("EMC-v0", 128, dataset=train, split="all", model=model, co_train=True)
    PPO("MlpPolicy", env, n_steps=32, batch_size=1024, n_epochs=1, seed=0).learn(50_000)
    assert last_step_loss(model, val) < before - 0.1


def test_what_cannot_be_co_trained_is_refused(live):
    def learn(env):
        PPO("MlpPolicy", env).learn(1, CoTraining())

    with pytest.raises(ValueError, match="needs an LSTM"):
        learn(gym.make("EMC-Evidence-v0"))
    with pytest.raises(ValueError, match="trains its model itself"):
        learn(EMCVecEnv("EMC-v0", 2, co_train=True, **live))
    spawned = SubprocVecEnv([lambda: gym.make("emc_gym:EMC-v0", **live)])
    with pytest.raises(ValueError, match="never see the updated weights"):
        learn(spawned)
    spawned.close()


@pytest.mark.parametrize(
    ("algorithm", "mode", "moves"),
    [
        ("ppo", None, True),
        ("ppo", "frozen", False),
        ("dqn", None, False),
        *[(name, "co-trained", True) for name in ALGORITHMS if name != "ppo"],
    ],
)
def test_the_agent_co_trains_a_copy_by_mode(evidence, algorithm, mode, moves):
    train, val, _ = evidence
    given = LSTM().initialise(train)
    agent = SB3Agent(algorithm=algorithm, model=given, mode=mode, steps=50_000).fit(train, val.subset(slice(300)))
    np.testing.assert_array_equal(given.gates, LSTM().initialise(train).gates)
    assert (last_step_loss(agent.model_, val) < last_step_loss(given, val) - 0.01) == moves


def test_a_frozen_model_has_not_seen_the_policys_series(ragged):
    train, val, _ = ragged.split()
    agent = SB3Agent(mode="frozen", steps=1).fit(train, val)
    for_model, for_policy = agent.model_series(train), agent.policy_series(train)
    assert (agent.model_.has_seen(for_model), agent.model_.has_seen(for_policy)) == (True, False)
    assert sorted([*for_model.starts, *for_policy.starts]) == sorted(train.starts)
