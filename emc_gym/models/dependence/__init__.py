"""How labels depend on one another, beyond what a model's marginal probabilities say."""

from emc_gym.models.dependence.base import Dependence, Independence
from emc_gym.models.dependence.held_out import HeldOut
from emc_gym.models.dependence.markov import MarkovChain
from emc_gym.models.dependence.network import ConditionalNetwork

__all__ = ["ConditionalNetwork", "Dependence", "HeldOut", "Independence", "MarkovChain"]
