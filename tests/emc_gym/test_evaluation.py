import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import NormalizeObservation
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecMonitor, VecNormalize

from emc_agents import EMCVecEnv
from emc_gym import Cost, Dataset, evaluate
from emc_gym.envs import EMCEnv, Layout
from emc_gym.models import LSTM


class Confident:
    """A user's own agent, with a state: it halts a label that has been sure on two steps."""

    def __init__(self, model, sign=1):
        self.proba, self.sign = Layout.of(model).proba, sign

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        assert episode_start.all() == (state is None)
        state = (0 if state is None else state) + (np.abs(self.sign * observation[:, self.proba] - 0.5) > 0.15)
        return state >= 2, state


def negated(env):
    return gym.wrappers.TransformObservation(env, np.negative, None)


def assert_same(decisions, expected, rows=slice(None)):
    np.testing.assert_array_equal(decisions.steps, expected.steps[rows])
    np.testing.assert_allclose(decisions.proba, expected.proba[rows], atol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda live: gym.make_vec("EMC-v0", 7, **live),
        lambda live: gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("EMC-v0", 100, **live)),
        lambda live: gym.make_vec("EMC-v0", 2, vectorization_mode="sync", **live),
        lambda live: gym.make_vec("EMC-v0", 2, vectorization_mode="async", **live),
        lambda live: EMCVecEnv("EMC-v0", 13, **live),
        lambda live: VecMonitor(EMCVecEnv("EMC-v0", 13, **live)),
        lambda live: DummyVecEnv([lambda: gym.make("EMC-v0", **live)]),
        lambda live: gym.Wrapper(gym.make("EMC-v0", **live)),
    ],
)
@pytest.mark.filterwarnings("ignore:The environment is already wrapped with a `Monitor`")
def test_each_series_counts_once_in_any_env(live, lively, make):
    expected, env = evaluate(Confident(lively), gym.make("EMC-v0", **live)), make(live)
    result = evaluate(Confident(lively), env)
    env.close()
    assert_same(result.decisions, expected.decisions)
    assert result.decisions.steps.shape == (60, 3)
    assert result.cost == pytest.approx(expected.cost)


def test_scores_follow_from_the_decisions(live, lively, ragged):
    result = evaluate(Confident(lively), EMCEnv(**live, cost=Cost(miss=3, delay=0.5), reward="shaped"))
    decisions, known = result.decisions, ~np.isnan(ragged.Y)
    np.testing.assert_array_equal(decisions.labels, decisions.proba > 0.25)
    errors = 3 * (decisions.labels < ragged.Y) + (decisions.labels > ragged.Y)
    assert result.cost == pytest.approx((errors + 0.5 * decisions.steps / 7)[known].mean())
    assert result.earliness == pytest.approx(decisions.steps.mean() / ragged.lengths.mean())
    assert len(np.unique(decisions.steps)) > 4


def test_a_series_scores_the_same_alone_or_in_any_batch(live, lively, ragged):
    whole = evaluate(Confident(lively), EMCEnv(**live)).decisions
    for rows in ([7], [30], [3, 3, 7], np.arange(60)[::-1], np.arange(5000) % 60):
        part = evaluate(Confident(lively), EMCEnv(**live | {"dataset": ragged.subset(rows)})).decisions
        assert_same(part, whole, rows)


def test_a_carried_model_replaces_the_envs(live, lively, ragged):
    agent, other = Confident(lively), live | {"model": LSTM().initialise(ragged)}
    expected = evaluate(agent, EMCEnv(**live)).decisions
    agent.model_ = lively
    assert_same(evaluate(agent, EMCEnv(**other)).decisions, expected)
    with pytest.raises(ValueError, match=r"model=agent\.model_"):
        evaluate(agent, negated(EMCEnv(**other)))


def test_wrappers_are_played_through_or_refused_never_skipped(live, lively):
    expected = evaluate(Confident(lively), EMCEnv(**live)).decisions
    assert_same(evaluate(Confident(lively, sign=-1), negated(EMCEnv(**live))).decisions, expected)
    forked = gym.make_vec("EMC-v0", 1, vectorization_mode="async", wrappers=[negated], **live)
    for env, message in (
        (VecFrameStack(EMCVecEnv("EMC-v0", 2, **live), 2), "through VecFrameStack"),
        (DummyVecEnv([lambda: NormalizeObservation(EMCEnv(**live))] * 2), "through NormalizeObservation"),
        (forked, "through TransformObservation"),
        (gym.make("EMC-v0", max_episode_steps=1, **live), "labels still open"),
    ):
        with pytest.raises(ValueError, match=message):
            evaluate(Confident(lively), env)
        env.close()
    with pytest.raises(TypeError, match="emc-gym environment"):
        evaluate(Confident(lively), gym.make("CartPole-v1"))


class Denormalising(Confident):
    """Acts as `Confident` does only if its observations were normalised by exactly these statistics."""

    def __init__(self, model, statistics):
        super().__init__(model)
        self.mean = statistics.mean.copy()
        self.scale = np.sqrt(statistics.var + 1e-8)

    def predict(self, observation, **arguments):
        return super().predict(observation * self.scale + self.mean, **arguments)


@pytest.mark.parametrize(
    "make",
    [
        lambda live: NormalizeObservation(EMCEnv(**live)),
        lambda live: NormalizeObservation(gym.Wrapper(EMCEnv(**live))),
        lambda live: gym.wrappers.vector.NormalizeObservation(gym.make_vec("EMC-v0", 4, **live)),
        lambda live: VecNormalize(EMCVecEnv("EMC-v0", 4, **live), clip_obs=1e9),
    ],
)
def test_normalisation_is_applied_and_learns_nothing(live, lively, make):
    env = make(live)
    for _ in range(50):
        env.reset()
    agent = Denormalising(lively, env.obs_rms)
    count = env.obs_rms.count
    expected = evaluate(Confident(lively), EMCEnv(**live)).decisions
    for _ in range(2):
        assert_same(evaluate(agent, env).decisions, expected)
    assert env.obs_rms.count == count
    env.reset()
    assert env.obs_rms.count > count


def test_the_result_names_labels_left_out_of_macro_auc(live, lively, ragged):
    data = Dataset(ragged.X, np.c_[ragged.Y[:, :2], np.zeros(60)], label_names=["a", "b", "never"])
    result = evaluate(Confident(lively), EMCEnv(**live | {"dataset": data}))
    assert result.one_class_labels == ("never",)
    assert "Macro-AUC leaves out labels with only one class: never." in result.notes
    assert np.isfinite(result.metrics["macro_auc"])


def test_a_model_that_gives_no_probability_is_named(live, lively):
    lively.head[:] = np.nan
    with pytest.raises(ValueError, match="gave nan as a probability"):
        evaluate(Confident(lively), EMCEnv(**live))
