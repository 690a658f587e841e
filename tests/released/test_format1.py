"""Files that release 0.2 wrote open, and decide as they did."""

import json
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO

import emc_gym
from emc_agents import RHC, EarlyClassifier

FOLDER = Path(__file__).with_name("format1")
CLASSIFIERS = sorted(path.stem for path in FOLDER.glob("*.emc"))
with np.load(FOLDER / "decisions.npz") as stored:
    PINNED = dict(stored)


def series_of(name):
    kind = PINNED[f"{name}/series"]
    return emc_gym.Series(PINNED[f"series/{kind}/X"], lengths=PINNED[f"series/{kind}/lengths"])


def assert_pinned(decisions, name, fields=("labels", "steps", "forced")):
    for field in fields:
        np.testing.assert_array_equal(getattr(decisions, field), PINNED[f"{name}/{field}"])
    np.testing.assert_allclose(decisions.proba, PINNED[f"{name}/proba"], atol=1e-5)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_decides_as_it_did_and_can_be_saved_again(name, tmp_path):
    classifier = EarlyClassifier.load(FOLDER / f"{name}.emc")
    assert_pinned(classifier.decide(series_of(name)), name)
    classifier.save(tmp_path / "again.emc")
    assert_pinned(EarlyClassifier.load(tmp_path / "again.emc").decide(series_of(name)), name)


def test_settings_names_and_certificates_are_kept():
    assert len(CLASSIFIERS) == 39
    table = EarlyClassifier.load(FOLDER / "table.emc")
    assert (table.feature_names_, table.label_names_, table.schema_.id) == (("a", "b", "c"), ("x", "y", "z"), "id")
    assert (table.agent, table.model, table.budget) == ("threshold", "lstm", 0.5)
    deep = EarlyClassifier.load(FOLDER / "rhc-deep.emc")
    assert isinstance(deep.agent, RHC)
    assert (deep.agent.head_subsets, deep.agent.lam, deep.agent.training.epochs) == (2, 1e-3, 8)
    assert deep.cost.miss == (1, 2, 3)
    assert EarlyClassifier.load(FOLDER / "economy-settings.emc").agent.policy.bins == 5
    assert EarlyClassifier.load(FOLDER / "certified.emc").certificate_.units == 100
    auto = EarlyClassifier.load(FOLDER / "auto.emc").agent_
    assert type(auto.rule_).__name__ == "BackwardInduction"
    assert min(auto.costs_, key=auto.costs_.get) == "backward-induction"


@pytest.mark.parametrize("name", ["rhc", "default", "lstm-cc", "ppo", "teaser", "lstm"])
def test_any_renamed_attribute_is_damage(name, tmp_path, renamed_fields):
    for damaged in renamed_fields(FOLDER / f"{name}.emc", tmp_path / "damaged.emc"):
        with pytest.raises(ValueError, match="is damaged"):
            EarlyClassifier.load(damaged)


def test_they_are_of_format_1():
    with zipfile.ZipFile(FOLDER / "default.emc") as archive:
        assert json.loads(archive.read("emc-gym.json"))["format"] == 1


@pytest.mark.parametrize(
    ("name", "algorithm", "action_format"),
    [
        ("sb3-co-trained", PPO, "multi-binary"),
        ("sb3-co-trained-deep", PPO, "multi-binary"),
        ("sb3-dqn", DQN, "discrete"),
    ],
)
def test_an_sb3_file_brings_its_co_fitted_model(name, algorithm, action_format):
    loaded = algorithm.load(FOLDER / f"{name}.zip")
    data = emc_gym.Dataset(series_of(name), PINNED[f"{name}/labels"])
    env = gym.make("EMC-v0", dataset=data, split="all", model="lstm-untrained", action_format=action_format)
    assert_pinned(emc_gym.evaluate(loaded, env).decisions, name, fields=("labels", "steps"))
