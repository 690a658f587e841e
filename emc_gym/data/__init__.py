"""Data sets, splits and generated tasks."""

from emc_gym.data.dataset import Dataset, Split
from emc_gym.data.loading import load
from emc_gym.data.schema import Schema
from emc_gym.data.series import Series
from emc_gym.data.tasks import BinaryTask, GaussianTask, Task

__all__ = ["BinaryTask", "Dataset", "GaussianTask", "Schema", "Series", "Split", "Task", "load"]
