"""The Env, the VectorEnv, the SB3 VecEnv and the libraries' own vector envs are one game."""

import pickle
import tracemalloc
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3.common.env_checker import check_env as check_sb3_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from emc_agents import EMCVecEnv
from emc_gym import Cost, Dataset, load
from emc_gym.envs import EMCEnv
from emc_gym.models import LSTM, Bayes

ROWS = 5


class Scripted(gym.Wrapper):
    """Plays the series that a native env's row drew."""

    def __init__(self, env, drawn, row):
        super().__init__(env)
        self.drawn, self.row = drawn, row

    def reset(self, **_):
        return self.env.reset(options={"index": int(self.drawn[self.row])})


def assert_close(ours, theirs):
    if isinstance(theirs, dict):
        assert set(ours) == set(theirs)
        ours, theirs = [ours[key] for key in theirs], list(theirs.values())
    if isinstance(theirs, tuple | list) or getattr(theirs, "dtype", None) == np.dtype(object):
        for pair in zip(ours, theirs, strict=True):
            assert_close(*pair)
    elif theirs is None:
        assert ours is None
    else:
        np.testing.assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), atol=1e-5)


@pytest.fixture(params=["live", "replayed", "shaped"])
def arguments(request, live):
    if request.param == "replayed":
        return {"dataset": load("cascade", n_series=40, length=5, n_labels=3), "model": "bayes"}
    return live | {"reward": "shaped" if request.param == "shaped" else "outcome"}


def scripted_envs(arguments):
    drawn = np.zeros(ROWS, int)
    return drawn, [partial(Scripted, EMCEnv(**arguments), drawn, row) for row in range(ROWS)]


def actions():
    return np.random.default_rng(0).random((60, ROWS, 3)) < 0.3


@pytest.mark.parametrize("mode", AutoresetMode)
def test_native_vector_env_agrees_with_sync(arguments, mode):
    native = gym.make_vec("EMC-v0", ROWS, autoreset_mode=mode, **arguments)
    drawn, makers = scripted_envs(arguments)
    sync = SyncVectorEnv(makers, autoreset_mode=mode)
    assert native.metadata["autoreset_mode"] is native.autoreset_mode is mode
    assert (native.observation_space, native.action_space) == (sync.observation_space, sync.action_space)

    def both(call):
        ours = call(native)
        drawn[:] = ours[-1].get("index", 0)
        theirs = call(sync)
        if "final_info" in (info := theirs[-1]):  # Sync moves a last step's label rewards; ours are in both places.
            info["label_rewards"] = info.get("label_rewards", 0) + info["final_info"]["label_rewards"]
            info["_label_rewards"] = np.ones(ROWS, bool)
        assert_close(ours, theirs)
        assert torch.from_numpy(ours[0]).view(-1).shape == (ours[0].size,)
        return ours

    both(lambda envs: envs.reset(seed=0))
    for action in actions():
        terminated = both(lambda envs, action=action: envs.step(action))[2]
        if mode is AutoresetMode.DISABLED and terminated.any():
            with pytest.raises(ResetNeeded, match="reset_mask"):
                native.step(action)
            both(lambda envs, mask=terminated: envs.reset(options={"reset_mask": mask}))


def test_native_vec_env_agrees_with_dummy(arguments):
    native = EMCVecEnv("EMC-v0", ROWS, **arguments)
    drawn, makers = scripted_envs(arguments)
    dummy = DummyVecEnv([lambda make=make: Monitor(make()) for make in makers])
    drawn[:] = [4, 1, 1, 0, 9]
    native.set_options([{"index": index} for index in drawn])
    assert_close(native.reset(), dummy.reset())
    for action in actions().astype(np.float32):
        ours = native.step(action)
        drawn[:] = [info["index"] for info in native.reset_infos]
        theirs = dummy.step(action)
        for info in ours[3]:
            info.setdefault("TimeLimit.truncated", False)
        for info in (*ours[3], *theirs[3]):
            if "episode" in info:
                assert info["episode"].pop("t") >= 0
        assert_close(ours, theirs)
        assert_close(native.reset_infos, dummy.reset_infos)
        assert ours[0].flags.c_contiguous
        assert_close(native.env_method("action_masks"), dummy.env_method("action_masks"))
    assert not native.has_attr("no_such_thing")
    assert native.env_is_wrapped(Monitor) == dummy.env_is_wrapped(Monitor)
    for name in ("observation_space", "action_space"):
        assert native.get_attr(name) == dummy.get_attr(name)


def test_options_may_be_set_for_some_envs(live):
    envs = EMCVecEnv("EMC-v0", 3, **live)
    chosen = []
    for _ in range(20):
        envs.set_options([{}, {"index": 7}, {}])
        envs.reset()
        chosen.append([info["index"] for info in envs.reset_infos])
    assert [len(set(column)) > 1 for column in zip(*chosen, strict=True)] == [True, False, True]
    assert chosen[0][1] == 7


def test_seeds_calls_and_attributes_are_as_in_sync(live):
    native = gym.make_vec("EMC-v0", 2, **live)
    sync = gym.make_vec("EMC-v0", 2, vectorization_mode="sync", **live)
    assert len(native) == 2
    first = np.array([native.reset(seed=[1, None])[1]["index"] for _ in range(2)])
    np.testing.assert_array_equal(first[:, 0], sync.reset(seed=[1, None])[1]["index"][0])
    assert len({native.reset(seed=[None, None])[1]["index"][0] for _ in range(20)}) > 1
    assert_close(native.reset(seed=[3, 4]), sync.reset(seed=[3, 4]))
    for envs in (native, sync):
        envs.step(np.array([[1, 0, 0], [0, 0, 1]]))
        envs.set_attr("note", "mine")
    with pytest.raises(ValueError, match="seeds"):
        native.reset(seed=[1, 2, 3])
    assert_close(native.call("action_masks"), sync.call("action_masks"))
    for name in ("observation_space", "action_space", "layout", "note"):
        assert native.get_attr(name) == sync.get_attr(name)
    with pytest.raises(ValueError, match="same value for each"):
        native.set_attr("note", ["one", "other"])


def test_every_info_has_the_keys_of_the_first_and_only_the_last_has_more(live):
    env = gym.make("EMC-v0", **live)
    _, first = env.reset(seed=0)
    assert set(first) == {"index", "label_rewards"}
    np.testing.assert_array_equal(first["label_rewards"], [0, 0, 0])
    terminated = False
    while not terminated:
        _, _, terminated, _, info = env.step([0, 0, 0])
        assert info["index"] == first["index"]
        assert set(info) - set(first) == ({"steps", "proba", "labels"} if terminated else set())


@pytest.mark.parametrize("cost", [Cost(miss=4), Cost([1, 2, 3, 4, 5, 6], delay=1), Cost(delay=np.sqrt).tabulated(20)])
def test_a_spec_with_a_cost_goes_through_json(cost):
    spec = gym.make("EMC-Evidence-v0", cost=cost).spec
    assert gym.make(EnvSpec.from_json(spec.to_json())).unwrapped.cost == cost


def test_replayed_paths_equal_live_stepping():
    data = load("cascade", n_series=40, length=5, n_labels=3)
    stepped = Bayes(data.task)
    stepped.replayable = False
    pair = [gym.make_vec("EMC-v0", ROWS, dataset=data, model=model) for model in ("bayes", stepped)]
    assert_close(*[envs.reset(seed=0) for envs in pair])
    for action in actions():
        assert_close(*(envs.step(action) for envs in pair))


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_one_seed_gives_one_run_in_fresh_arrays(live, mode):
    def run(seed, keep):
        envs = gym.make_vec("EMC-v0", ROWS, autoreset_mode=mode, **live)
        return [keep(envs.reset(seed=seed))] + [keep(envs.step(action)) for action in actions()]

    assert_close(run(1, lambda result: result), run(1, lambda result: pickle.loads(pickle.dumps(result))))
    assert not np.array_equal(run(1, lambda result: result[0]), run(2, lambda result: result[0]))


def test_every_id_passes_both_checkers_and_pickles(env_id):
    env = gym.make(env_id)
    check_env(env.unwrapped)
    check_sb3_env(env)
    for original in (env, gym.make_vec(env_id, 3)):
        original.reset(seed=0)
        twin = pickle.loads(pickle.dumps(original))
        action = np.zeros_like(original.action_space.sample())
        np.testing.assert_equal(twin.step(action), original.step(action))


@pytest.mark.parametrize("action_format", ["multi-discrete", "box", "discrete"])
def test_other_action_formats_pass_both_checkers(live, action_format):
    env = gym.make("EMC-v0", **live, action_format=action_format)
    check_env(env.unwrapped, skip_render_check=True)
    check_sb3_env(env)
    envs = gym.make_vec("EMC-v0", 4, **live, action_format=action_format)
    envs.reset()
    assert envs.step(envs.action_space.sample())[0] in envs.observation_space
    assert len(envs.action_masks()) == 4


def test_every_id_runs_in_other_processes_after_torch_has_run(env_id):
    torch.randn(600, 600).matmul(torch.randn(600, 600)).exp()
    sync, forked = (gym.make_vec(env_id, 2, vectorization_mode=mode) for mode in ("sync", "async"))
    model = sync.envs[0].unwrapped.model
    spawned = SubprocVecEnv([lambda: gym.make(f"emc_gym:{env_id}", model=model)] * 2)
    try:
        spawned.seed(0)
        first = sync.reset(seed=0)
        assert_close(forked.reset(seed=0), first)
        assert_close(spawned.reset(), first[0])
        action = np.zeros((2, model.n_labels), np.int8)
        second = sync.step(action)
        assert_close(forked.step(action), second)
        assert_close(spawned.step(action)[:2], second[:2])
    finally:
        forked.close()
        spawned.close()


def test_a_subprocess_trains_the_same_weights(ragged):
    spawned = SubprocVecEnv([lambda: gym.make("emc_gym:EMC-v0", dataset=ragged)])
    try:
        np.testing.assert_array_equal(spawned.get_attr("model")[0].gates, EMCEnv(dataset=ragged).model.gates)
    finally:
        spawned.close()


def test_native_envs_share_the_one_copy_of_the_data():
    data = Dataset(np.zeros((2000, 100, 40), np.float32), np.zeros((2000, 3)))
    model = LSTM().initialise(data)
    tracemalloc.start()
    envs = gym.make_vec("EMC-v0", 1024, dataset=data, model=model)
    envs.reset()
    envs.step(envs.action_space.sample())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < data.readings.nbytes / 4


def test_vector_envs_render_each_row(live):
    envs, env = gym.make_vec("EMC-v0", 2, render_mode="ansi", **live), EMCEnv(render_mode="ansi", **live)
    envs.reset(options={"index": [3, 8]}), env.reset(options={"index": 8})
    assert envs.render()[1] == env.render()
    vec_env = EMCVecEnv("EMC-v0", 2, render_mode="rgb_array", **live)
    vec_env.reset()
    assert vec_env.render().shape == (960, 880, 3)
