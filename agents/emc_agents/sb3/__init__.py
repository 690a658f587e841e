"""Stable-Baselines3 on the env: ready-made agents, and the pieces that make them learn."""

from emc_agents.sb3.agent import SB3Agent
from emc_agents.sb3.algorithms import ALGORITHMS, Algorithm
from emc_agents.sb3.cotraining import CoTraining
from emc_agents.sb3.exploration import start_patient
from emc_agents.sb3.features import LabelFeatures
from emc_agents.sb3.per_label import OpenReplayBuffer, OpenRolloutBuffer, PerLabelVecEnv
from emc_agents.sb3.policies import HaltingPolicy
from emc_agents.sb3.vec_env import EMCVecEnv

__all__ = [
    "ALGORITHMS",
    "Algorithm",
    "CoTraining",
    "EMCVecEnv",
    "HaltingPolicy",
    "LabelFeatures",
    "OpenReplayBuffer",
    "OpenRolloutBuffer",
    "PerLabelVecEnv",
    "SB3Agent",
    "start_patient",
]
