"""The readings from which a model learns how to scale its inputs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from emc_gym.data import Dataset

_SAMPLE_ROWS = 100_000


class Sample(NamedTuple):
    """One variable's measured `values` in float64, and whether any training reading of it is missing."""

    values: np.ndarray
    has_gaps: bool


def sample_variables(train: Dataset) -> Iterator[Sample]:
    """At most about 100,000 values of each variable. Its extremes are among them, so a rare event is never missed."""
    rows = train.rows(train.horizon)
    rng = np.random.default_rng(0)
    for column in train.readings.T:
        values = column[rows]
        measured = values[~np.isnan(values)]
        has_gaps = len(measured) < len(values)
        if len(measured) > _SAMPLE_ROWS:
            measured = np.append(
                measured[rng.integers(len(measured), size=_SAMPLE_ROWS)], [measured.min(), measured.max()]
            )
        yield Sample(measured.astype(np.float64), has_gaps)
