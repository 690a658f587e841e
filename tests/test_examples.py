"""The files in experiments/examples learn, as scripts and in the benchmark. `make examples` runs the marked tests."""

import importlib
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import torch

import emc_gym
from emc_agents import FromLogits

FOLDER = Path(__file__).parents[1] / "experiments" / "examples"
COMMAND = shutil.which("emc-gym", path=sysconfig.get_path("scripts"))
PLAIN_TORCH = "torch_ppo:TorchPPO"
LIBRARIES = ["tianshou_dqn:TianshouDQN", "torchrl_ppo:TorchRLPPO", "minari_cloning:MinariCloning"]
EXAMPLES = [PLAIN_TORCH, *(pytest.param(agent, marks=pytest.mark.examples) for agent in LIBRARIES)]

# On the evidence task, by dynamic programming.
FIXED_COST = 0.2882
OPTIMAL_COST = 0.2154
LEAST_GAP_CLOSED = 0.7
MOST_CPU_SECONDS = 120


def run(*command):
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    process = subprocess.run(command, cwd=FOLDER, env=one_thread, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def benchmark(out, *options):
    run(COMMAND, "benchmark", "--out", out, *options)
    return json.loads((out / "results.json").read_text(encoding="utf-8"))["rows"]


def test_every_example_is_listed():
    listed = {agent.partition(":")[0] for agent in [PLAIN_TORCH, *LIBRARIES]}
    assert {file.stem for file in FOLDER.glob("*.py")} == listed


@pytest.mark.parametrize("agent", EXAMPLES)
def test_the_script_beats_the_best_fixed_step(agent):
    printed = run(sys.executable, agent.partition(":")[0] + ".py")
    cost, fixed, optimal = map(float, re.findall(r"0\.\d+", printed.splitlines()[-1]))
    assert (fixed, optimal) == (round(FIXED_COST, 3), round(OPTIMAL_COST, 3))
    assert (FIXED_COST - cost) / (FIXED_COST - OPTIMAL_COST) > LEAST_GAP_CLOSED


@pytest.mark.parametrize("agent", EXAMPLES)
def test_the_class_beats_the_best_fixed_step_in_the_benchmark(agent, tmp_path):
    [row] = benchmark(tmp_path, "--agents", agent, "--model", "bayes")
    assert row["scores"]["gap_closed"] > LEAST_GAP_CLOSED
    assert row["cpu_seconds"] < MOST_CPU_SECONDS


@pytest.mark.examples
@pytest.mark.parametrize("agent", [PLAIN_TORCH, *LIBRARIES])
def test_the_class_takes_other_data_and_another_cost(agent, ragged, tmp_path):
    """Any step after the first costs more than an error would, so the best policy halts at once."""
    np.savez(tmp_path / "ragged.npz", X=ragged.X, Y=ragged.Y, lengths=ragged.lengths)
    options = ["--dataset", tmp_path / "ragged.npz", "--model", "lstm", "--delay", "10"]
    [row] = benchmark(tmp_path / "out", "--agents", agent, *options)
    assert row["scores"]["earliness"] == pytest.approx(1 / ragged.horizon)


def test_the_plain_torch_ppo_co_trains_a_copy_of_the_model(ragged, lively, monkeypatch):
    def log_loss(model):
        env = emc_gym.envs.EMCEnv(dataset=ragged, split="all", model=model)
        proba = emc_gym.evaluate(FromLogits(logits=never, model=model), env).decisions.proba
        return -np.nanmean(ragged.Y * np.log(proba) + (1 - ragged.Y) * np.log(1 - proba))

    def never(observations):
        return np.full((len(observations), ragged.n_labels), -30.0)

    monkeypatch.syspath_prepend(FOLDER)
    example = importlib.import_module("torch_ppo")
    monkeypatch.setattr(example, "ROLLOUTS", 5)
    before = log_loss(lively)
    with torch.random.fork_rng():
        agent = example.TorchPPO(lively, emc_gym.Cost()).fit(ragged)
    assert log_loss(lively) == before
    assert log_loss(agent.model_) < 0.9 * before
