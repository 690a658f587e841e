"""The benchmark's figures."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import cycle
from pathlib import Path
from typing import Any, BinaryIO

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from emc_experiments.benchmark.results import Row, Summary, summarise
from emc_experiments.report import statistics
from emc_gym.files import atomic

# Names are the user's text, never formulas.
_STYLE: Any = {"text.parse_math": False, "axes.grid": True, "grid.alpha": 0.3, "axes.axisbelow": True}


@contextmanager
def figure(
    to: Path | BinaryIO, columns: int = 1, rows: int = 1, size: tuple[float, float] = (6.4, 4.2)
) -> Iterator[Any]:
    """A flat array of axes, each of `size` inches, saved as a PNG after the block."""
    with matplotlib.rc_context(_STYLE):
        whole = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        yield whole.subplots(rows, columns, squeeze=False).ravel()
        with atomic(to) if isinstance(to, Path) else nullcontext(to) as target:
            whole.savefig(target, dpi=110, format="png")


def draw_frontier(axes: Axes, rows: Sequence[Row], title: str) -> None:
    """Error against earliness, with 95% intervals over seeds: a band through several budgets, or a bar for one."""
    for name, marker in zip(dict.fromkeys(row.contestant for row in rows), cycle("osD^vP*X<")):
        points = sorted(summarise(rows, contestant=name), key=lambda summary: summary.mean("earliness"))
        x = [point.mean("earliness") for point in points]
        y, low, high = np.transpose([statistics.mean(np.array([row.error for row in point])) for point in points])
        low = low.clip(min=0)
        (line,) = axes.plot(x, y, marker=marker, alpha=0.85, label=shortened(name))
        if len(points) > 1:
            axes.fill_between(x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
        else:
            axes.vlines(x, low, high, color=line.get_color(), linewidth=0.6)
    plain = all(np.isclose(row.error, row.scores["hamming_loss"]) for row in rows)
    axes.set(xlabel="Earliness (share of the horizon read)", ylabel="Hamming loss" if plain else "Cost of errors")
    axes.set_title(shortened(title))
    _side_legend(axes)


def draw_curves(axes: Axes, learners: Sequence[Summary]) -> None:
    """Validation cost during training, averaged over seeds."""
    later = []
    for summary in learners:
        shortest = min(len(row.curve) for row in summary)  # Early stopping ends some seeds sooner.
        steps, cost, _ = np.mean([row.curve[:shortest] for row in summary], axis=0).T
        axes.plot(steps / 1e3, cost, label=shortened(summary[0].contestant))
        later += cost[len(cost) // 4 :].tolist()
    limits = min(later) - 0.005, 2 * max(later) - min(later) + 0.005  # An untrained policy would dwarf the rest.
    axes.set(xlabel="Thousands of env steps", ylabel="Validation cost", ylim=limits)
    _side_legend(axes)


def _side_legend(axes: Axes) -> None:
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=9)


def shortened(name: str, width: int = 40) -> str:
    return name if len(name) <= width else f"{name[: width // 2]}…{name[-width // 2 + 1 :]}"
