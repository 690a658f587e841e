import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import SyncVectorEnv
from scipy.special import logit

from emc_agents import FromLogits
from emc_gym import Cost, evaluate
from emc_gym.envs import EMCEnv
from emc_gym.wrappers import LabelFeatures, PerLabel, VectorLabelFeatures, VectorPerLabel, joint_logits

WRAPPED = [
    lambda **arguments: LabelFeatures(gym.make("EMC-v0", **arguments)),
    lambda **arguments: PerLabel(gym.make("EMC-v0", **arguments)),
    lambda **arguments: VectorLabelFeatures(gym.make_vec("EMC-v0", 2, **arguments)),
    lambda **arguments: VectorPerLabel(gym.make_vec("EMC-v0", 2, **arguments)),
    lambda **arguments: SyncVectorEnv([lambda: PerLabel(gym.make("EMC-v0", **arguments))] * 2),
]


def test_a_row_holds_the_features_the_state_the_label_and_the_halt(live, ragged):
    plain = EMCEnv(**live, cost=Cost(miss=3))
    wrapped = LabelFeatures(EMCEnv(**live, cost=Cost(miss=3)))
    for env in (plain, wrapped):
        env.reset(options={"index": int(ragged.lengths.argmax())})
    observation = plain.step([0, 1, 0])[0]
    proba = observation[plain.layout.proba]
    side = (logit(proba) - logit(0.25)) / 6
    risk = np.minimum(3 * proba, 1 - proba) / 0.75
    state = np.tile(observation[plain.layout.state], (3, 1))
    expected = np.c_[2 * side, 4 * abs(side) - 1, 4 * risk - 2, [4 * 2 / 7 - 2] * 3, state, np.eye(3), [0, 1, 0]]
    np.testing.assert_allclose(wrapped.step([0, 1, 0])[0], expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*is different from the unwrapped version")
@pytest.mark.parametrize("wrapper", [LabelFeatures, PerLabel])
@pytest.mark.parametrize("action_format", ["multi-binary", "box"])
def test_they_pass_gymnasiums_checker(wrapper, action_format):
    env = wrapper(gym.make("EMC-Evidence-v0", action_format=action_format))
    check_env(env, skip_render_check=True)
    assert gym.make(env.spec).observation_space == env.observation_space


def test_an_episode_of_one_label_earns_one_minus_twice_its_cost():
    env = PerLabel(gym.make("EMC-Evidence-v0"))
    assert {env.reset(seed=seed)[1]["label"] for seed in range(60)} == set(range(6))
    for label in range(6):
        row, _ = env.reset(options={"index": label, "label": label})
        assert row[4:10].argmax() == label
        steps = [env.step(int(t == 4)) for t in range(1, 5)]
        assert [step[2] for step in steps] == [False, False, False, True]
        wrong = (steps[-1][0][0] > 0) != env.unwrapped.dataset.Y[label, label]
        assert sum(step[1] for step in steps) == pytest.approx(1 - 2 * (wrong + 0.3 * 4 / 20))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_vector_features_are_the_single_ones(live, mode):
    plain = gym.make_vec("EMC-v0", 4, autoreset_mode=mode, **live)
    wrapped = VectorLabelFeatures(gym.make_vec("EMC-v0", 4, autoreset_mode=mode, **live))
    single = LabelFeatures(EMCEnv(**live)).observation
    for envs in (plain, wrapped):
        envs.reset(seed=0)
    for action in np.random.default_rng(0).random((30, 4, 3)) < 0.3:
        theirs = plain.step(action)
        ours = wrapped.step(action)
        assert ours[0] in wrapped.observation_space
        np.testing.assert_allclose(ours[0], [single(row) for row in theirs[0]], atol=1e-6)
        for row in np.flatnonzero(theirs[4].get("_final_obs", [])):
            np.testing.assert_allclose(ours[4]["final_obs"][row], single(theirs[4]["final_obs"][row]), atol=1e-6)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("native", [True, False])
def test_each_slot_ends_once_with_its_labels_return(live, mode, native):
    def make():
        if native:
            return gym.make_vec("EMC-v0", 4, autoreset_mode=mode, **live)
        return SyncVectorEnv([lambda: EMCEnv(**live)] * 4, autoreset_mode=mode)

    joint = make()
    slots = VectorPerLabel(make())
    assert len(slots) == slots.unwrapped.num_envs == 12
    for envs in (joint, slots):
        envs.reset(seed=0)
    ends, lengths, returns = np.zeros((3, 4, 3))
    for action in np.random.default_rng(0).random((60, 4, 3)) < 0.3:
        observations, rewards, terminated, _, info = slots.step(action.ravel().astype(int))
        assert observations in slots.observation_space
        assert not rewards[~info["active"]].any()
        ends += terminated.reshape(4, 3)
        lengths += info["active"].reshape(4, 3)
        returns += rewards.reshape(4, 3)
        _, _, ended, _, last = joint.step(action)
        last = last.get("final_info", last)
        for row in np.flatnonzero(ended):
            labels = last["labels"][row]
            cost = ((last["proba"][row] > 0.5) != labels) + 0.3 * last["steps"][row] / 7
            np.testing.assert_array_equal(ends[row], 1)
            np.testing.assert_array_equal(lengths[row], last["steps"][row])
            np.testing.assert_allclose(returns[row], (1 - 2 * cost) * (labels >= 0), atol=1e-9)
            ends[row] = lengths[row] = returns[row] = 0


class OnRows:
    """Halts once the log-odds are beyond ±0.6."""

    def __init__(self):
        self.calls = 0

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        assert len(episode_start) == len(observation)
        self.calls += 1
        return np.abs(observation[..., 0]) > 0.2, None


@pytest.mark.parametrize("make", WRAPPED)
def test_evaluate_plays_a_policy_of_the_wrappers_in_batches(live, make):
    plain = EMCEnv(**live)

    class OnProbabilities:
        def predict(self, observation, **_):
            return np.abs(logit(observation[:, plain.layout.proba])) > 0.6, None

    agent = OnRows()
    steps = evaluate(agent, make(**live)).decisions.steps
    np.testing.assert_array_equal(steps, evaluate(OnProbabilities(), plain).decisions.steps)
    assert len(np.unique(steps)) > 3
    assert agent.calls <= 7


@pytest.mark.parametrize("make", WRAPPED)
def test_log_odds_become_an_agent_with_the_cumulative_rule(make):
    env = make(model="bayes")
    hazards = np.array([0.6, 0.3, 0.2, 0.1, 0.05, 0.01])
    plain = gym.make("EMC-Evidence-v0", split="test")
    model = plain.unwrapped.model
    agent = FromLogits(logits=joint_logits(lambda rows: rows[..., 4:10] @ logit(hazards), env), model=model)
    assert (evaluate(agent, plain).decisions.steps == [1, 2, 4, 7, 14, 20]).all()
    with pytest.raises(ValueError, match="one number for each"):
        evaluate(FromLogits(logits=joint_logits(lambda rows: rows[..., :2], env), model=model), plain)


def test_misuse_is_named(live):
    def vector(**arguments):
        return gym.make_vec("EMC-v0", 2, **live, **arguments)

    for build, message in (
        (lambda: PerLabel(vector()), "VectorPerLabel for a vector env"),
        (lambda: PerLabel(EMCEnv(**live, action_format="discrete")), "an action for each label"),
        (lambda: PerLabel(EMCEnv(**live)).reset(options={"label": 3}), "from 0 to 2"),
        (lambda: LabelFeatures(gym.wrappers.NormalizeObservation(EMCEnv(**live))), "before NormalizeObservation"),
        (lambda: VectorPerLabel(vector(autoreset_mode="Disabled")), "NextStep or SameStep"),
        (lambda: evaluate(OnRows(), gym.Wrapper(PerLabel(EMCEnv(**live)))), "together with Wrapper"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            build()
