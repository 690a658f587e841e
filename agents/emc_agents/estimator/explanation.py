"""Draws why a series was decided when it was."""

from typing import TYPE_CHECKING

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from emc_gym import Dataset
from emc_gym.models import Model, Paths

if TYPE_CHECKING:
    from emc_agents.estimator.classifier import EarlyClassifier

_LABELS, _VARIABLES = 12, 3
_PROBES = 1 / (1 + np.exp(-np.linspace(-6, 6, 121)))
_TICKS = (0.01, 0.1, 0.5, 0.9, 0.99)


@matplotlib.rc_context({"text.parse_math": False, "font.size": 9})  # Names are text, never formulas.
def explain(classifier: "EarlyClassifier", series: Dataset, title: str) -> Figure:
    """A row for each label: its probability over time, and the readings that moved it most before it halted."""
    agent, decisions = classifier.agent_, classifier.decide(series)
    model, readings = agent.model_, series.series(0)[: classifier.horizon_]
    steps, labels = decisions.steps[0], decisions.labels[0]
    path, effects = _path_and_effects(model, readings, steps)
    path = path.clip(*_PROBES[[3, -4]])
    time = np.arange(1, len(path) + 1)
    shown = np.sort(np.argsort(-labels, kind="stable")[:_LABELS])  # With too many, those decided "yes" come first.

    figure = Figure(figsize=(10, 0.7 + 1.25 * len(shown)), layout="constrained")
    figure.suptitle(title + (f" ({len(shown)} of {len(steps)} labels)" if len(shown) < len(steps) else ""))
    grid = figure.subplots(len(shown), 2, sharex="col", width_ratios=(3, 1), squeeze=False)
    waits = agent.waiting_region(_PROBES)
    for label, (left, right) in zip(shown, grid, strict=True):
        step, proba = steps[label], decisions.proba[0, label]
        if waits is not None:
            region = np.ma.masked_equal(waits[:, :, label].T, 0)
            left.pcolormesh(np.arange(len(waits)) + 1, _PROBES, region, cmap="Blues", vmin=0, vmax=6)
        left.axhline(agent.cost.thresholds(len(steps))[label], color="grey", linewidth=0.6)
        left.plot(time, path[:, label], ":", color="grey")
        left.plot(time[:step], path[:step, label], color="black")
        left.plot(step, path[step - 1, label], "o", color="C3" if labels[label] else "C0", markeredgecolor="black")
        reason = ", as the data ended" if decisions.forced is not None and decisions.forced[0, label] else ""
        verdict = f"{'yes' if labels[label] else 'no'} at step {step} (p={proba:.2f}){reason}"
        left.set_title(f"{classifier.label_names_[label][:40]}: {verdict}", loc="left")
        left.set(xlim=(0.5, len(path) + 0.5), yscale="logit", ylim=_PROBES[[0, -1]], ylabel="Probability")
        left.set_yticks(_TICKS, [str(tick) for tick in _TICKS])
        left.minorticks_off()
        left.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

        top = np.argsort(np.abs(effects[:, label]))[-_VARIABLES:]
        right.barh(np.arange(len(top)), effects[top, label], color=np.where(effects[top, label] > 0, "C3", "C0"))
        right.set_yticks(np.arange(len(top)), [classifier.feature_names_[variable][:28] for variable in top])
        right.axvline(0, color="grey", linewidth=0.6)
    grid[-1, 0].set_xlabel("Step" if waits is None else "Step (shaded: where the rule waits)")
    grid[-1, 1].set_xlabel("Effect on the probability")
    return figure


def _path_and_effects(model: Model, readings: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities `[T, L]`, and how much lower each would be at its halt without each variable, `[M, L]`."""
    n_variables = readings.shape[1]
    without = np.where(np.eye(n_variables, dtype=bool)[:, None], np.nan, readings[: steps.max()])
    copies = Dataset([readings, *without], np.zeros((1 + n_variables, len(steps))))
    paths = Paths(model, copies, np.tile(steps, (len(copies), 1)))
    at_halt = paths.proba[paths.starts[:, None] + steps - 1, np.arange(len(steps))]
    return paths.proba[: len(readings)], at_halt[0] - at_halt[1:]
