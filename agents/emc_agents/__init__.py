"""Halting policies for emc-gym."""

from emc_agents.base import Agent
from emc_agents.baselines import ELSTM, LSTMBD, LSTMCC, Earliest
from emc_agents.estimator import EarlyClassifier
from emc_agents.hazard import FromLogits
from emc_agents.optimal import Optimal
from emc_agents.registry import AGENTS, make_agent
from emc_agents.rhc import RHC
from emc_agents.rules import Fixed, Threshold, ThresholdPerLabel
from emc_agents.sb3 import CoTraining, EMCVecEnv, SB3Agent
from emc_gym.models.training import Training

__all__ = [
    "AGENTS",
    "ELSTM",
    "LSTMBD",
    "LSTMCC",
    "RHC",
    "Agent",
    "CoTraining",
    "EMCVecEnv",
    "Earliest",
    "EarlyClassifier",
    "Fixed",
    "FromLogits",
    "Optimal",
    "SB3Agent",
    "Threshold",
    "ThresholdPerLabel",
    "Training",
    "make_agent",
]
