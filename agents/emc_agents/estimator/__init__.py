"""The scikit-learn estimator, and its live streams."""

from emc_agents.estimator.classifier import EarlyClassifier
from emc_agents.estimator.stream import Stream

__all__ = ["EarlyClassifier", "Stream"]
