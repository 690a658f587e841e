"""Notices a long table that was split by rows, as scikit-learn's cross-validation would split it."""

from dataclasses import dataclass

import numpy as np

from emc_gym import Dataset
from emc_gym.models.fingerprints import Fingerprints


@dataclass(frozen=True, eq=False)
class TrainingTable:
    """The ids, labels and fingerprints of the series in a training DataFrame."""

    ids: np.ndarray
    Y: np.ndarray
    hashes: np.ndarray
    horizon: int

    @classmethod
    def of(cls, data: Dataset, horizon: int) -> "TrainingTable":
        assert data.ids is not None
        return cls(data.ids, data.Y, Fingerprints.of(data, horizon).hashes, horizon)

    def check_apart(self, data: Dataset) -> None:
        """Refuse other rows of the training series: the same ids with the same labels, but with other readings."""
        other = TrainingTable.of(data, self.horizon)
        shared, ours, theirs = np.intersect1d(self.ids, other.ids, return_indices=True)
        same_labels = np.array_equal(self.Y[ours], other.Y[theirs], equal_nan=True)
        if same_labels and (self.hashes[ours] != other.hashes[theirs]).any():
            raise ValueError(
                f"{len(shared):,} of these series, such as {str(shared[0])!r}, also had rows in the training table, so "
                "a score would be far too good. Cross-validation splits a DataFrame by rows; to split whole series, "
                "pass emc_gym.load(frame) in its place."
            )
