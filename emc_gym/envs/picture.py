"""Draws a scene for `render_mode="rgb_array"`."""

import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from emc_gym.envs.scene import Scene

_LEGEND_ROWS = 20
_NAME_WIDTH = 20


def draw(scene: Scene) -> np.ndarray:
    """An RGB frame `[480, 880, 3]`: readings above, probability paths below, a dot at each halt."""
    figure = Figure(figsize=(8.8, 4.8), dpi=100)
    canvas = FigureCanvasAgg(figure)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(1, 2))
    figure.subplots_adjust(left=0.08, right=0.6, top=0.92, bottom=0.11, hspace=0.08)
    t, n_variables = scene.readings.shape

    extent = (0.5, t + 0.5, n_variables - 0.5, -0.5)
    top.imshow(scene.levels.T, aspect="auto", cmap="cividis", vmin=0, vmax=1, extent=extent)
    top.set(title=scene.title, ylabel="Variable")
    top.yaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))

    time = np.arange(1, t + 1)
    handles, captions = [], []
    for label, (name, path, step) in enumerate(zip(scene.label_names, scene.proba.T, scene.steps, strict=True)):
        colour = colormaps["tab20"]((2 * label + label // 10) % 20)
        bottom.plot(time, path, color=colour, linestyle=":", linewidth=1)
        handles += bottom.plot(time[: step or t], path[: step or t], color=colour, marker=".", markersize=3)
        if step:
            bottom.plot(step, path[step - 1], "o", color=colour, markeredgecolor="black", zorder=3)
        short = name if len(name) <= _NAME_WIDTH else name[: _NAME_WIDTH - 1] + "…"
        captions.append(f"{short}: {scene.verdicts[label]}")
    bottom.set(xlim=(0.5, scene.horizon + 0.5), ylim=(-0.03, 1.03), xlabel="Step", ylabel="Probability")
    bottom.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

    if len(captions) > _LEGEND_ROWS:
        handles[_LEGEND_ROWS:] = [Line2D([], [], linestyle="")]
        captions[_LEGEND_ROWS:] = [f"and {len(captions) - _LEGEND_ROWS} more labels"]
    legend = figure.legend(handles, captions, loc="center left", bbox_to_anchor=(0.6, 0.5), frameon=False, fontsize=8)
    for text in legend.get_texts():
        text.set_parse_math(False)  # A name with dollar signs is text, not a formula.
    canvas.draw()
    return np.array(canvas.buffer_rgba())[:, :, :3].copy()
