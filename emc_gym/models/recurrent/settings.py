"""The settings with which recurrent models train."""

from dataclasses import dataclass

from emc_gym.data.checks import whole_number


@dataclass(frozen=True)
class Training:
    """How a recurrent model is optimised.

    Attributes:
        learning_rate: Adam's.
        weight_decay: Decoupled, on the LSTM's gates. It is divided by the number of training
            series, as a prior's weight would be.
        batch_size: Series per update, at most.
        epochs: The most passes over the training series.
        max_updates: Caps the epochs on a large data set.
        patience: Stop after this many epochs without a lower validation loss.
        device: Where torch trains, such as `"cuda"`. The fitted models step on the CPU.
    """

    learning_rate: float = 1e-2
    weight_decay: float = 400.0
    batch_size: int = 128
    epochs: int = 200
    max_updates: int = 5000
    patience: int = 30
    device: str = "cpu"

    def __post_init__(self) -> None:
        for name in ("batch_size", "epochs", "max_updates", "patience"):
            whole_number(getattr(self, name), name)


PRETRAINING = Training(max_updates=1500, patience=20)
