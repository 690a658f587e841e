"""What is stored of an `EarlyClassifier`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from emc_agents.base import Agent
from emc_agents.estimator.drift import TrainingRanges
from emc_agents.guarantee import Certificate
from emc_agents.policy import Policy
from emc_agents.recording import Recording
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
    recall: Share | tuple[Share, ...] | None
    false_alarm_rate: Share | tuple[Share, ...] | None
    lead: Count | None
    horizon: Count | None
    random_state: Whole
    n_jobs: int | None
    progress: bool | None

    fitted_agent: Agent
    certificate: Certificate | None
    label_names: tuple[str, ...]
    feature_names: tuple[str, ...]
    schema: Schema | None
    classes: np.ndarray | None
    double_precision: bool
    ranges: TrainingRanges | None
    recording: Recording | None

    def check_loaded(self) -> None:
        model = self.fitted_agent.model_
        require(len(self.label_names) == model.n_labels, "the label names do not fit the model")
        require(len(self.feature_names) == model.n_features, "the variable names do not fit the model")
        n_classes = max(model.n_labels, 2)
        require(self.classes is None or self.classes.shape == (n_classes,), "the classes do not fit the model")
        require(self.ranges is None or len(self.ranges.low) == model.n_features, "the ranges do not fit the model")
        if self.recording is not None:
            self.recording.check_fits(model)
