"""How much the speed suite times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from emc_experiments.suites.timing import Timer, time_together


class Shape(NamedTuple):
    n_series: int
    length: int
    n_features: int
    n_labels: int


_EXTRASENSORY = Shape(n_series=1000, length=10, n_features=40, n_labels=11)
_SMALL = Shape(n_series=300, length=10, n_features=20, n_labels=6)
_TEN_TIMES = {
    "N=300, T=10, L=6": _SMALL,
    "N=3,000": _SMALL._replace(n_series=3000),
    "T=100": _SMALL._replace(length=100),
    "L=60": _SMALL._replace(n_labels=60),
}


@dataclass(frozen=True)
class Workload:
    """The defaults are those of `--suite speed`."""

    timer: Timer = time_together

    # Envs and training.
    shape: Shape = _EXTRASENSORY
    epochs: int = 30
    ppo_steps: int | None = None  # None is the agent's own default.
    stock_ppo_steps: int = 8192

    # Deployment.
    datasets: Sequence[str] = ("extrasensory", "har")

    # Scaling.
    scaling_shapes: Mapping[str, Shape] = field(default_factory=lambda: _TEN_TIMES)
    scaling_epochs: int = 3
    scaling_rl_steps: int = 32_768
    scaling_stock_ppo_steps: int = 2048
