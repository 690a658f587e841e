"""What is stored of an `EarlyClassifier`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from emc_agents.base import Agent
from emc_agents.estimator.drift import TrainingRanges
from emc_agents.guarantee import Certificate
from emc_agents.policy import Policy
from emc_gym import Cost
from emc_gym.data import Schema
from emc_gym.saving.fields import Count, Share, Whole, require


@dataclass(frozen=True, eq=False)
class SavedClassifier:
    """The constructor's arguments, and then what `fit` found."""

    agent: str | Agent | Policy
    model: Any
    cost: Cost | None
    budget: Share | None
    max_accuracy_loss: Share | None
    confidence: float
    horizon: Count | None
    random_state: Whole

    fitted_agent: Agent
    certificate: Certificate | None
    label_names: tuple[str, ...]
    feature_names: tuple[str, ...]
    schema: Schema | None
    ranges: TrainingRanges | None
    binary_classes: np.ndarray | None

    def check_loaded(self) -> None:
        model = self.fitted_agent.model_
        require(len(self.label_names) == model.n_labels, "the label names do not fit the model")
        require(len(self.feature_names) == model.n_features, "the variable names do not fit the model")
        require(self.ranges is None or len(self.ranges.low) == model.n_features, "the ranges do not fit the model")
        require(self.binary_classes is None or self.binary_classes.shape == (2,), "there are not two classes")
