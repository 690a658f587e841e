import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss

from emc_gym import evaluate
from emc_gym.envs import EMCEnv
from emc_gym.models import LSTM


class Hasty:
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return np.ones((len(observation), 3)), None


def run(envs, steps, halt_rate=0.15):
    """Returns how many episodes ended."""
    rng = np.random.default_rng(0)
    return sum(envs.step(rng.random(envs.action_space.shape) < halt_rate)[2].sum() for _ in range(steps))


def loss(model, data):
    return log_loss(data.Y.ravel(), model.paths(data).proba[19::20].ravel())


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_it_lowers_the_validation_loss_whatever_torchs_mode(evidence, mode, context):
    train, val, _ = evidence
    model = LSTM().initialise(train)
    before = loss(model, val)
    envs = gym.make_vec("EMC-v0", 512, dataset=train, split="all", model=model, co_train=True, autoreset_mode=mode)
    envs.reset(seed=0)
    with context():
        ended = run(envs, 300)
    assert loss(model, val) < before - 0.1
    assert envs.trainer.episodes + envs.trainer.pending == ended
    assert (model.has_seen(train), model.has_seen(val)) == (True, False)


def test_single_envs_with_one_model_learn_together_from_the_halts_played(live, lively, ragged):
    lively.trained = True
    before = copy.deepcopy(lively)
    envs = [EMCEnv(**live, co_train=True) for _ in range(2)]
    rng = np.random.default_rng(0)
    played = []
    for env in envs * 64:
        np.testing.assert_array_equal(lively.gates, before.gates)
        _, info = env.reset(seed=len(played))
        while "steps" not in info:
            info = env.step(rng.random(3) < 0.3)[-1]
        played.append(info)
    assert not np.allclose(lively.gates, before.gates)

    # On so few series the loss is the cross-entropy of the probabilities that were locked.
    proba, labels = (np.array([info[key] for info in played]) for key in ("proba", "labels"))
    cross_entropy = -np.log(np.where(labels == 1, proba, 1 - proba)) * (labels >= 0)
    assert envs[0].trainer.losses == [pytest.approx(cross_entropy.mean(), rel=1e-4)]


def test_evaluate_never_trains_and_scores_the_current_weights(live, lively, ragged):
    live["dataset"] = ragged.subset(np.arange(300) % 60)
    envs = gym.make_vec("EMC-v0", 64, co_train=True, **live)
    one_by_one = gym.Wrapper(EMCEnv(co_train=True, **live))
    gates = lively.gates.copy()
    first = [evaluate(Hasty(), env).decisions.proba for env in (envs, one_by_one)]
    np.testing.assert_array_equal(lively.gates, gates)
    assert envs.trainer.pending == 0
    envs.reset(seed=0)
    run(envs, 50)
    later = evaluate(Hasty(), envs).decisions.proba
    assert not np.allclose(later, first[0])
    np.testing.assert_array_equal(later, evaluate(Hasty(), EMCEnv(**live)).decisions.proba)


def test_a_pickled_env_goes_on_training_its_own_model(live, lively):
    envs = gym.make_vec("EMC-v0", 64, co_train=True, **live)
    envs.reset(seed=0)
    ended = run(envs, 30)
    assert envs.trainer.losses
    twin = pickle.loads(pickle.dumps(envs))
    gates = lively.gates.copy()
    ended += run(twin, 30)
    assert twin.trainer.episodes + twin.trainer.pending == ended
    assert not np.allclose(twin.model.gates, gates)
    np.testing.assert_array_equal(lively.gates, gates)


def test_training_on_other_series_in_between_is_not_undone(live, lively, ragged):
    first, second = (
        gym.make_vec("EMC-v0", 128, co_train=True, autoreset_mode="SameStep", **live | {"dataset": data})
        for data in (ragged, ragged.subset(slice(30)))
    )
    initial = lively.gates.copy()
    for envs, updates in ((first, 1), (second, 30)):
        envs.reset(seed=0)
        run(envs, updates, halt_rate=1)
    gates = lively.gates.copy()
    run(first, 1, halt_rate=1)
    assert 0 < np.abs(lively.gates - gates).max() < np.abs(gates - initial).max() / 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"split": "val"}, "held-out split 'val'"),
        ({"split": "test"}, "held-out split 'test'"),
        ({"model": "bayes"}, "needs an LSTM or a TorchModel"),
        ({"co_train": "no"}, "True or False"),
    ],
)
def test_what_must_not_be_co_trained_is_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        EMCEnv(**{"co_train": True} | arguments)


def test_envs_that_each_train_a_copy_have_no_one_score(live):
    envs = gym.make_vec("EMC-v0", 2, vectorization_mode="async", co_train=True, **live)
    with pytest.raises(ValueError, match="its own copy"):
        evaluate(Hasty(), envs)
    envs.close()
