"""Models: series in, state features and probabilities out."""

from emc_gym.models.base import Model
from emc_gym.models.bayes import Bayes
from emc_gym.models.lstm import LSTM
from emc_gym.models.named import MODELS, trained_model
from emc_gym.models.paths import Paths

__all__ = ["LSTM", "MODELS", "Bayes", "Model", "Paths", "trained_model"]
