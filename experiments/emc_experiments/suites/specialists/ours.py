"""Our side of each comparison: the defaults, on one thread unless it says otherwise."""

from emc_agents import EarlyClassifier
from emc_experiments.suites.specialists.settings import BUDGET, DELAY
from emc_gym import Cost
from emc_gym.models.summary.ensemble import Ensemble

# The default model is given as an object, because a model given by name would be fitted only once in a process.


def for_classes(seed: int, n_jobs: int = 1) -> EarlyClassifier:
    return EarlyClassifier(model=Ensemble(), cost=Cost(delay=DELAY), random_state=seed, n_jobs=n_jobs, progress=False)


def for_labels(seed: int, n_jobs: int = 1) -> EarlyClassifier:
    return EarlyClassifier(
        model=Ensemble(), cost=Cost(), budget=BUDGET, random_state=seed, n_jobs=n_jobs, progress=False
    )
