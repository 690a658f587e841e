"""The runner that plays every series, and the Env and VectorEnv over it."""

from emc_gym.envs.env import EMCEnv
from emc_gym.envs.episode import Episode
from emc_gym.envs.layout import Layout
from emc_gym.envs.problem import Problem
from emc_gym.envs.runner import Runner
from emc_gym.envs.vector import EMCVectorEnv

__all__ = ["EMCEnv", "EMCVectorEnv", "Episode", "Layout", "Problem", "Runner"]
