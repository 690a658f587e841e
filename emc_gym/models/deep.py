"""The LSTM with the chain-inspired deep head as its Discriminator."""

from typing import Any

import numpy as np

from emc_gym.chains import layers
from emc_gym.data import Dataset
from emc_gym.models.lstm import LSTM
from emc_gym.storage import storable


@storable("deep-lstm")
class DeepLSTM(LSTM):
    """Its `head` holds the weights of `emc_gym.chains.layers`.

    Args:
        subsets, free_units: As in `ChainHead`.
    """

    def __init__(
        self,
        train: Dataset,
        hidden_size: int = 20,
        reads_mask: bool = True,
        seed: int = 0,
        subsets: layers.Subsets | int = 2,
        free_units: int = 8,
    ) -> None:
        super().__init__(train, hidden_size, reads_mask, seed)
        self.subsets, self.free_units = layers.label_subsets(self.n_labels, subsets), free_units
        shape = layers.weight_shape(hidden_size, self.n_labels, self.subsets, free_units)
        head = np.random.default_rng([seed, 2]).uniform(-1, 1, shape).astype(np.float32) / shape[1] ** 0.5
        head[: self.n_labels, -1] = self.head[:, -1]
        self.head = head
        self.supervised = layers.supervised_labels(self.n_labels, self.subsets)

    def forward(self, head: Any, hidden: Any, library: Any) -> Any:
        """The logits of all supervised units. `library` is NumPy or torch."""
        return layers.forward(head, hidden, self.subsets, self.free_units, library)

    def _logits(self, hidden_and_one: np.ndarray) -> np.ndarray:
        return self.forward(self.head, hidden_and_one[:-1], np)[: self.n_labels]
