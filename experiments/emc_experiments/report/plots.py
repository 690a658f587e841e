"""How figures are made, and the two plots that the report and the suites share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from emc_experiments.output import write_bytes
from emc_experiments.report import statistics
from emc_experiments.rows import over_seeds, split_by

# Names are the user's text, never formulas.
_STYLE: Any = {"text.parse_math": False, "axes.grid": True, "grid.alpha": 0.3, "axes.axisbelow": True}
_DOTS_PER_INCH = 110
_MARKERS = "osD^vP*X<"
_WARM_UP_SHARE = 0.25  # Of a learning curve. An untrained policy's cost would dwarf the rest, so it sets no limits.
_COST_MARGIN = 0.005


@contextmanager
def figure(to: Path | BytesIO, size: tuple[float, float], columns: int = 1, rows: int = 1) -> Iterator[list[Axes]]:
    """A flat list of axes, each of `size` inches, saved as a PNG after the block."""
    width, height = size
    picture = BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables beside a figure show any script.
        whole = Figure(figsize=(width * columns, height * rows), layout="constrained")
        yield list(whole.subplots(rows, columns, squeeze=False).flat)
        whole.savefig(picture, dpi=_DOTS_PER_INCH, format="png")
    if isinstance(to, Path):
        write_bytes(to, picture.getvalue())
    else:
        to.write(picture.getvalue())


def draw_frontier(axes: Axes, rows: pd.DataFrame, title: str) -> None:
    """Error against earliness, with 95% intervals over seeds: a band through several budgets, or a bar for one."""
    for method, marker in zip(split_by(rows, "method"), cycle(_MARKERS)):
        points = sorted(over_seeds(method), key=lambda seeds: seeds["earliness"].mean())
        earliness = [seeds["earliness"].mean() for seeds in points]
        error, low, high = np.transpose([statistics.mean(seeds["error"].to_numpy()) for seeds in points])
        low = low.clip(min=0)
        (line,) = axes.plot(earliness, error, marker=marker, alpha=0.85, label=shortened(method["method"].iloc[0]))
        if len(points) > 1:
            axes.fill_between(earliness, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
        else:
            axes.vlines(earliness, low, high, color=line.get_color(), linewidth=0.6)
    plain_prices = np.allclose(rows["error"], rows["hamming_loss"])
    axes.set_xlabel("Earliness (share of the horizon read)")
    axes.set_ylabel("Hamming loss" if plain_prices else "Cost of errors")
    axes.set_title(shortened(title))
    side_legend(axes)


def draw_curves(axes: Axes, rows: pd.DataFrame) -> None:
    """Validation cost during training, averaged over seeds, for the methods that have a curve."""
    settled_costs = []
    for seeds in over_seeds(rows[rows["curve"].map(bool)]):
        shortest = seeds["curve"].map(len).min()  # Early stopping ends some seeds sooner.
        steps, cost, _ = np.mean([curve[:shortest] for curve in seeds["curve"]], axis=0).T
        axes.plot(steps / 1000, cost, label=shortened(seeds["method"].iloc[0]))
        settled_costs += cost[int(_WARM_UP_SHARE * len(cost)) :].tolist()
    lowest = min(settled_costs)
    highest = max(settled_costs)
    headroom = highest - lowest  # Shows the end of the descent.
    axes.set_ylim(lowest - _COST_MARGIN, highest + headroom + _COST_MARGIN)
    axes.set(xlabel="Thousands of env steps", ylabel="Validation cost")
    side_legend(axes)


def side_legend(axes: Axes) -> None:
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=9)


def shortened(name: str, width: int = 40) -> str:
    """`name`, without its middle if it is longer than `width`."""
    if len(name) <= width:
        return name
    half = width // 2
    return f"{name[:half]}…{name[-(half - 1) :]}"
