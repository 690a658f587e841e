import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded

from emc_gym import Cost, Dataset
from emc_gym.envs import EMCEnv


def play(env, index, plan):
    """Ask each label to halt from its step in `plan` on. Returns observations, label rewards and the last info."""
    observations, rewards, terminated = [env.reset(options={"index": index})[0]], [], False
    while not terminated:
        observation, reward, terminated, truncated, info = env.step(np.asarray(plan) <= len(observations))
        assert reward == pytest.approx(info["label_rewards"].mean())
        assert not truncated
        assert observation in env.observation_space
        observations.append(observation)
        rewards.append(info["label_rewards"])
    return np.array(observations), np.array(rewards), info


def plans(data, seed=0):
    return enumerate(np.random.default_rng(seed).integers(1, 9, data.Y.shape))


@pytest.mark.parametrize(
    ("miss", "false_alarm", "delay"),
    [(1, 1, 0.3), ([4, 1, 2], 0.5, 1.0), (1, 3, lambda share: 0.1 + share**2)],
)
def test_rewards_sum_to_one_minus_twice_the_cost(live, ragged, miss, false_alarm, delay):
    env = EMCEnv(**live, cost=Cost(miss, false_alarm, delay))
    for index, plan in plans(ragged):
        observations, rewards, info = play(env, index, plan)
        steps, truth = np.minimum(plan, ragged.lengths[index]), ragged.Y[index]
        proba = observations[:, env.layout.proba][steps - 1, range(3)]
        says_yes = proba * miss > (1 - proba) * false_alarm
        cost = (says_yes & (truth == 0)) * false_alarm + (~says_yes & (truth == 1)) * np.array(miss)
        cost = cost + (delay(steps / 7) if callable(delay) else delay * steps / 7)
        np.testing.assert_allclose(rewards.sum(0), np.where(np.isnan(truth), 0, 1 - 2 * cost), atol=1e-12)
        np.testing.assert_array_equal(info["steps"], steps)
        np.testing.assert_array_equal(info["proba"], proba)
        np.testing.assert_array_equal(info["labels"], np.nan_to_num(truth, nan=-1))


def test_without_delay_rewards_are_the_papers():
    env = gym.make("EMC-Evidence-v0", cost=Cost(delay=0))
    for index in range(20):
        _, rewards, info = play(env, index, [1, 3, 5, 7, 9, 30])
        expected = np.zeros((20, 6))
        expected[info["steps"] - 1, range(6)] = np.where(info["proba"].round() == info["labels"], 1, -1)
        np.testing.assert_array_equal(rewards, expected)


def test_delay_is_paid_as_it_is_incurred():
    _, rewards, _ = play(gym.make("EMC-Evidence-v0"), 0, [5] * 6)
    np.testing.assert_allclose(rewards[:4], -2 * 0.3 / 20)


def test_shaping_moves_every_policys_return_by_the_same_amount(live, ragged):
    plain, shaped = (EMCEnv(**live, cost=Cost(miss=3), reward=reward) for reward in ("outcome", "shaped"))
    for seed in range(4):
        for index, plan in plans(ragged, seed):
            shift = play(plain, index, plan)[1].sum(0) - play(shaped, index, plan)[1].sum(0)
            np.testing.assert_allclose(shift, play(plain, index, [1, 1, 1])[1][0], atol=1e-12)


def test_risk_rewards_have_the_true_mean_and_less_noise():
    returns = {}
    for reward in ("shaped", "risk"):
        envs = gym.make_vec("EMC-Evidence-v0", 16_000, cost=Cost(miss=2), reward=reward)
        envs.reset(options={"index": np.arange(16_000)})
        returns[reward] = sum(envs.step(np.full((16_000, 6), t == 9))[1] for t in range(10))
    assert returns["risk"].mean() == pytest.approx(returns["shaped"].mean(), abs=0.015)
    assert returns["risk"].std() < returns["shaped"].std() / 2


def test_halting_a_halted_label_does_nothing(live, ragged):
    once, again = EMCEnv(**live), EMCEnv(**live)
    for env in (once, again):
        env.reset(options={"index": int(ragged.lengths.argmax())})
        env.step([1, 0, 0])
    for _ in range(6):
        np.testing.assert_equal(once.step([0, 0, 0]), again.step([1, 0, 0]))


def test_the_lstm_reads_the_mask_and_reset_reads_the_first_step(live, ragged):
    env, index = EMCEnv(**live), int(ragged.lengths.argmax())
    early, late = (play(env, index, plan)[0] for plan in ([1, 9, 9], [9, 9, 9]))
    np.testing.assert_array_equal(early[0], late[0])
    assert not np.allclose(early[1, env.layout.state], late[1, env.layout.state])
    np.testing.assert_allclose(late[:, env.layout.time].ravel(), np.array([1, 2, 3, 4, 5, 6, 7, 7]) / 7)
    np.testing.assert_array_equal(early[1, env.layout.halted], [1, 0, 0])


def test_nothing_leaks_from_the_future_the_labels_or_the_length(live, ragged):
    def variant(series, Y):
        return EMCEnv(**live | {"dataset": Dataset([series], [Y])})

    for index, plan in plans(ragged):
        series, Y = ragged.series(index), ragged.Y[index]
        observations, rewards, info = play(EMCEnv(**live), index, plan)
        np.testing.assert_array_equal(play(variant(series, np.isnan(Y) | (Y == 0)), 0, plan)[0], observations)

        halt = info["steps"][0]
        np.testing.assert_array_equal(play(variant(series[:halt], Y), 0, plan)[0][:halt], observations[:halt])
        _, new_rewards, new = play(variant(np.r_[series[:halt], 9 - series[halt:]], Y), 0, plan)
        assert (new["proba"][0], new["steps"][0]) == (info["proba"][0], halt)
        np.testing.assert_array_equal(new_rewards[:, 0], rewards[:, 0])


def test_a_series_longer_than_the_horizon_halts_there(live):
    env = EMCEnv(**live | {"dataset": Dataset(np.zeros((1, 30, 4)), [[0, 1, 0]])})
    np.testing.assert_array_equal(play(env, 0, [99] * 3)[2]["steps"], 7)


def test_test_series_do_not_shape_the_model(ragged):
    spoilt = ragged.X.copy()
    spoilt[np.random.default_rng(0).permutation(60)[54:]] += 100
    models = [EMCEnv(dataset=Dataset(X, ragged.Y, lengths=ragged.lengths)).model for X in (ragged.X, spoilt)]
    np.testing.assert_array_equal(models[0].gates, models[1].gates)


def test_an_object_is_shared_and_a_name_is_copied(live, ragged):
    assert gym.make("EMC-v0", **live).unwrapped.model is live["model"]
    train, test = (gym.make("EMC-v0", dataset=ragged, split=split).unwrapped for split in ("train", "test"))
    assert train.model is not test.model
    np.testing.assert_array_equal(train.model.gates, test.model.gates)
    assert (len(train.dataset), len(test.dataset)) == (48, 6)


@pytest.mark.parametrize(("steps", "variables", "labels"), [(1, 3, 2), (4, 1, 2), (4, 3, 1), (1, 1, 1)])
@pytest.mark.parametrize("measured", [True, False])
def test_smallest_shapes_and_empty_channels(steps, variables, labels, measured):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, steps, variables))
    X[..., 0] *= 1 if measured else np.nan
    env = gym.make(
        "EMC-v0", dataset=Dataset(X, rng.random((20, labels)) < 0.5, lengths=[steps] * 20), render_mode="rgb_array"
    )
    np.testing.assert_array_equal(play(env, 0, [9] * labels)[2]["steps"], steps)
    assert env.render().std() > 0


@pytest.mark.parametrize(
    ("action_format", "action"),
    [
        ("multi-binary", [1.0, 0.0, 1.0]),
        ("multi-binary", np.array([1, 0, 1], np.int8)),
        ("multi-discrete", np.array([1, 0, 1])),
        ("box", [0.2, 0.0, 7.0]),
        ("discrete", 5),
    ],
)
def test_action_formats_halt_the_same_labels(live, ragged, action_format, action):
    env = EMCEnv(**live, action_format=action_format)
    env.reset(options={"index": int(ragged.lengths.argmax())})
    np.testing.assert_array_equal(env.step(action)[0][env.layout.halted], [1, 0, 1])
    allowed = [0, 2] if action_format == "discrete" else [0, 2, 3, 4]
    np.testing.assert_array_equal(np.flatnonzero(env.action_masks()), allowed)


def test_discrete_actions_count_from_the_first_label():
    env = gym.make("EMC-Evidence-v0", action_format="discrete").unwrapped
    env.reset()
    np.testing.assert_array_equal(env.step(0b000011)[0][env.layout.halted], [1, 1, 0, 0, 0, 0])


@pytest.mark.parametrize(
    ("action_format", "action", "message"),
    [
        ("multi-binary", [0.5, 0, 0], "only 0 .wait. and 1 .halt.; got 0.5"),
        ("multi-binary", [0, np.nan, 0], "got nan"),
        ("multi-binary", [2, 0, 0], "got 2"),
        ("multi-binary", [1, 0], r"shape \(3,\); got shape \(2,\)"),
        ("multi-binary", ["1", "0", "0"], "must hold numbers"),
        ("box", [np.nan, 0, 0], "finite"),
        ("discrete", 8, "0 to 7"),
        ("discrete", 1.5, "0 to 7"),
    ],
)
def test_a_bad_action_is_named_and_changes_nothing(live, action_format, action, message):
    env, untouched = EMCEnv(**live, action_format=action_format), EMCEnv(**live, action_format=action_format)
    env.reset(seed=0), untouched.reset(seed=0)
    with pytest.raises(ValueError, match=message):
        env.step(action)
    valid = env.action_space.sample()
    np.testing.assert_equal(env.step(valid), untouched.step(valid))


def test_a_step_outside_an_episode_is_refused(live):
    env = EMCEnv(**live)
    for _ in range(2):
        with pytest.raises(ResetNeeded, match="call reset"):
            env.step([0, 0, 0])
        play(env, 0, [1, 1, 1])
    with pytest.raises(ValueError, match="from 0 to 59; got 60"):
        env.reset(options={"index": 60})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"split": "dev"}, "one of train, val, test, all"),
        ({"cost": Cost(miss=[1, 2])}, "2 prices"),
        ({"cost": 0.3}, "must be an emc_gym.Cost"),
        ({"dataset": "evidence"}, "reads 4 variables and predicts 3 labels"),
        ({"dataset": np.zeros((3, 3, 3))}, r"Dataset\(X, Y\)"),
        ({"reward": "risk"}, "frozen, calibrated"),
        ({"reward": "dense"}, "one of outcome, shaped, risk"),
        ({"render_mode": "human"}, "'rgb_array', 'ansi'"),
        ({"action_format": "bits"}, "one of multi-binary"),
        (
            {
                "dataset": Dataset(np.zeros((9, 2, 1)), np.zeros((9, 13))),
                "model": "lstm",
                "action_format": "discrete",
            },
            "per-label",
        ),
        (
            {"dataset": Dataset(np.zeros((9, 2, 1)), np.full(9, np.nan)), "model": "lstm"},
            "Every training label is unknown",
        ),
    ],
)
def test_bad_arguments_are_named(live, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        EMCEnv(**live | arguments)


def test_rendering_shows_the_halts_and_nothing_unseen(live, ragged):
    series = ragged.series(int(ragged.lengths.argmax()))
    frames = {"ansi": [], "rgb_array": []}
    for mode, shown in frames.items():
        for X, Y in ((series, [0, 0, 0]), (np.r_[series[:3], series[3:] + 50], [1, 1, 1])):
            env = EMCEnv(**live | {"dataset": Dataset([X], [Y], label_names=["$a_^$", "b", "c"])}, render_mode=mode)
            env.reset()
            env.step([0, 0, 0])
            observation = env.step([0, 1, 0])[0]
            shown.append(env.render())
        np.testing.assert_array_equal(*shown)
    assert "step 3 of at most 7" in frames["ansi"][0]
    assert " at step 2 " in frames["ansi"][0].splitlines()[-2]
    assert f"open (p={observation[env.layout.proba][2]:.2f})" in frames["ansi"][0].splitlines()[-1]
    env.step([1, 1, 1])
    assert (env.render() != frames["rgb_array"][0]).any()
