"""Small fits that leave no import and no compilation to the fit that is timed. Each runs once in a process."""

from functools import cache

import numpy as np

from emc_experiments.suites.specialists import ours
from emc_experiments.suites.specialists.boosting import BoostingPeer
from emc_experiments.suites.specialists.generated import generate
from emc_experiments.suites.specialists.rocket import RocketStage
from emc_experiments.suites.specialists.settings import BUDGET
from emc_gym import Dataset

_LENGTH = 10
_VARIABLES = 2
_FEW_SERIES = 30
# The size of the data chooses the ensemble's members: each of these sizes brings in other code.
_SIZES = _FEW_SERIES, 200, 1500


def warm_up_ours(n_series: int) -> None:
    """For a fit on that many series."""
    _fit_ours_to_classes()
    for size in _SIZES:
        if size <= n_series:
            _fit_ours_to_labels(size)


@cache
def warm_up_boosting() -> None:
    data = Dataset(*generate(_FEW_SERIES, _LENGTH, _VARIABLES))
    BoostingPeer(BUDGET).fit(data, data)


@cache
def warm_up_rocket() -> None:
    for n_variables in (1, _VARIABLES):  # aeon has separate code for one variable.
        X, Y = generate(_FEW_SERIES, _LENGTH, n_variables)
        RocketStage(_LENGTH).fit(X, Y).scores(X)


@cache
def _fit_ours_to_classes() -> None:
    X, Y = generate(_FEW_SERIES, _LENGTH, 1)
    ours.for_classes(seed=0).fit(X, Y[:, :2].sum(axis=1)).decide(X)


@cache
def _fit_ours_to_labels(n_series: int) -> None:
    X, Y = generate(n_series, _LENGTH, _VARIABLES)
    X[::2, 1] = np.nan
    ours.for_labels(seed=0).fit(X, Y[:, :2]).decide(X)
