"""A learnt dependence: a small classifier chain, of any order, over a model's marginals."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from emc_gym.logistic import log_odds, sigmoid
from emc_gym.models.dependence.base import Dependence
from emc_gym.saving.fields import Floats, require_shape

_FLOOR = 1e-6
INPUTS_PER_LABEL = 3


@dataclass(frozen=True, eq=False)
class ConditionalNetwork(Dependence):
    """One network for every set of known labels. It adds to each label's marginal log-odds.

    What it adds is its output less its output with nothing known, so the marginals themselves never change.

    Attributes:
        direct: `[L, L]`, the weights of each known label's surprise: its value less its marginal.
        first, bias, last: `[H, 3L]`, `[H, 1]` and `[L, H]`, a hidden layer for what is not linear in that.
    """

    direct: Floats
    first: Floats
    bias: Floats
    last: Floats

    def check_loaded(self) -> None:
        n_labels, width = self.last.shape
        require_shape(self.direct, n_labels, n_labels)
        require_shape(self.first, width, INPUTS_PER_LABEL * n_labels)
        require_shape(self.bias, width, 1)

    def given(self, marginals: np.ndarray, labels: np.ndarray, known: np.ndarray) -> np.ndarray:
        return sigmoid(conditional_logits(self, *network_inputs(marginals, labels, known)))


def network_inputs(marginals: np.ndarray, labels: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, ...]:
    """The marginal log-odds, the centred marginals, and the known labels' surprises and signs."""
    inputs = log_odds(marginals, _FLOOR), 2 * marginals - 1, 2 * known * (labels - marginals), known * (2 * labels - 1)
    return tuple(each.astype(np.float32) for each in inputs)


def conditional_logits(weights: Any, logits: Any, centred: Any, surprise: Any, sign: Any) -> Any:
    """`[L, B]`, for arrays and tensors alike. `weights` has the attributes of a `ConditionalNetwork`."""
    n_labels = len(logits)
    of_centred, of_surprise, of_sign = (weights.first[:, i * n_labels : (i + 1) * n_labels] for i in range(3))
    unconditioned = of_centred @ centred + weights.bias
    conditioned = unconditioned + of_surprise @ surprise + of_sign @ sign
    return logits + weights.direct @ surprise + weights.last @ (conditioned.clip(min=0) - unconditioned.clip(min=0))
