"""What a model needs in order to be trained by gradient, alone or beside a policy."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from emc_gym.data import Dataset, Series
from emc_gym.data.checks import some_known_label
from emc_gym.models.base import LearntModel
from emc_gym.models.dependence import HeldOut
from emc_gym.models.fingerprints import Fingerprints
from emc_gym.models.recurrent.scaling import Scaler
from emc_gym.models.recurrent.settings import PRETRAINING, Training

if TYPE_CHECKING:  # It imports torch.
    from emc_gym.models.recurrent.network import Network


@dataclass(kw_only=True, eq=False, repr=False)
class RecurrentModel(LearntModel):
    """A model with a torch `Network`.

    Args:
        reads_mask: If False, the model does not see which labels have halted, nor what they were decided to be.
        pretraining: How `fit` trains it, at every prefix and under random masks. None leaves fresh weights.

    Attributes:
        trained: False while the weights are fresh.
    """

    reads_mask: bool = True
    pretraining: Training | None = PRETRAINING

    scaler: Scaler = field(init=False, repr=False)
    trained: bool = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.pretraining, dict):  # As a TOML file gives it.
            self.pretraining = replace(PRETRAINING, **self.pretraining)

    @property
    def n_inputs(self) -> int:
        """The scaled readings and the mask."""
        return self.scaler.width + (self.n_labels if self.reads_mask else 0)

    def fit(self, train: Dataset, val: Dataset | None = None, seed: int = 0) -> Self:
        self.initialise(train, seed)
        if self.pretraining is None:
            return self
        # These keep torch out of `import emc_gym`.
        from emc_gym.models.recurrent.calibration import calibrate
        from emc_gym.models.recurrent.supervised import PrefixLearner

        some_known_label(train.Y, "training")
        if val is None:
            raise ValueError(f"{type(self).__name__} needs validation series to stop early on.")
        learner = PrefixLearner(self.network([self]), [seed])
        learner.fit([train], [val], self.pretraining)
        calibrate(learner.network, val, self.pretraining)
        self.load_weights(learner.network.weights(0))
        self.remember(train)
        if self.reads_mask:
            self.held_out = HeldOut.sample(self.paths(val).proba, val.Y, val.places(self.horizon)[0])
        return self

    def initialise(self, train: Dataset, seed: int = 0) -> Self:
        """Give it fresh weights. Only the input scaling and the base rates come from `train`."""
        self._take_shape(train)
        self.training_series = Fingerprints(np.zeros(0, np.uint64), self.horizon)
        self.scaler = Scaler.fit(train)
        self.trained = False
        self._draw_weights(train, seed)
        return self

    def remember(self, series: Series) -> None:
        """Note that its weights are being trained on these series."""
        new = Fingerprints.of(series, self.horizon)
        hashes = new.hashes
        if self.training_series is not None:
            earlier = self.training_series.hashes
            repeated = np.isin(earlier, hashes, kind="sort")  # NumPy 2.0's table overflows on 64-bit hashes.
            hashes = np.concatenate((earlier[~repeated], hashes))
        self.training_series = Fingerprints(hashes, self.horizon, new.repeating)

    @classmethod
    @abstractmethod
    def network(cls, models: Sequence[Self]) -> "Network":
        """A copy of the weights of `models`, which have one `stack_key`, to train."""

    @abstractmethod
    def stack_key(self) -> Hashable:
        """Equal for models that can train as members of one network."""

    @abstractmethod
    def load_weights(self, weights: dict[str, np.ndarray]) -> None:
        """Take those that `Network.weights` gives. Every env that holds the model sees them at once."""

    @abstractmethod
    def _draw_weights(self, train: Dataset, seed: int) -> None: ...
