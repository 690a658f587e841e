"""Generated tasks: as many fresh series as are wanted, and for our own an exact posterior."""

from emc_gym.data.tasks.base import EvidenceTask, Task
from emc_gym.data.tasks.binary import BinaryTask
from emc_gym.data.tasks.gaussian import GaussianTask
from emc_gym.data.tasks.named import TASKS, find_task, names_task

__all__ = ["TASKS", "BinaryTask", "EvidenceTask", "GaussianTask", "Task", "find_task", "names_task"]
