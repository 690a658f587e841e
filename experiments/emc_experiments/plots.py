"""The benchmark's figures."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from emc_experiments.results import Row, summarise
from emc_gym.files import atomic

# Names are the user's text, never formulas.
_STYLE: Any = {"text.parse_math": False, "axes.grid": True, "grid.alpha": 0.3, "axes.axisbelow": True}


@contextmanager
def figure(path: Path, columns: int = 1, rows: int = 1, size: tuple[float, float] = (6.4, 4.2)) -> Iterator[Any]:
    """A flat array of axes, each of `size` inches, saved to `path` after the block."""
    with matplotlib.rc_context(_STYLE):
        whole = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        yield whole.subplots(rows, columns, squeeze=False).ravel()
        with atomic(path) as scratch:
            whole.savefig(scratch, dpi=110)


def draw_frontier(axes: Axes, rows: Sequence[Row], title: str) -> None:
    """Error against earliness: a point for each agent and budget, with one standard deviation over seeds."""
    for agent, marker in zip(dict.fromkeys(row.agent for row in rows), cycle("osD^vP*X<")):
        points = sorted(summarise(rows, agent=agent), key=lambda summary: summary.mean("earliness"))
        x, y = ([point.mean(name) for point in points] for name in ("earliness", "hamming_loss"))
        xerr, yerr = ([point.spread(name) for point in points] for name in ("earliness", "hamming_loss"))
        axes.errorbar(x, y, yerr, xerr, marker=marker, elinewidth=0.6, alpha=0.85, label=agent)
    axes.set(title=title, xlabel="Earliness (share of the horizon read)", ylabel="Hamming loss")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
