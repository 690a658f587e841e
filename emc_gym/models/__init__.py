"""Models: series in, state features and probabilities out."""

from emc_gym.models.base import Model
from emc_gym.models.bayes import Bayes
from emc_gym.models.paths import Paths
from emc_gym.models.recurrent.lstm import LSTM
from emc_gym.models.recurrent.torch_model import TorchModel
from emc_gym.models.registry import MODELS, fitted_model, make_model

__all__ = ["LSTM", "MODELS", "Bayes", "Model", "Paths", "TorchModel", "fitted_model", "make_model"]
