from .classifier import ClassifierChain as ClassifierChain
from .head import ChainHead as ChainHead
from .regressor import ProbabilisticRegressorChain as ProbabilisticRegressorChain
from .regressor import RegressorChain as RegressorChain
from .relatives import DependencyNetwork as DependencyNetwork
from .relatives import EnsembleOfChains as EnsembleOfChains
from .relatives import LabelStacking as LabelStacking
