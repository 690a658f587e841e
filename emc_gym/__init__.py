"""Early multi-label classification of time series. Importing this package registers the envs."""

from emc_gym import wrappers
from emc_gym.cost import Cost
from emc_gym.data import Dataset, Series, load
from emc_gym.decisions import Decisions
from emc_gym.envs.registration import register_envs
from emc_gym.evaluation import Result, evaluate
from emc_gym.models import Model, TorchModel
from emc_gym.saving.format1 import register_pickled_names

__all__ = ["Cost", "Dataset", "Decisions", "Model", "Result", "Series", "TorchModel", "evaluate", "load", "wrappers"]

register_envs()
register_pickled_names()
