"""Draws why a series was decided when it was."""

from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from emc_agents.base import Agent
from emc_agents.rules.alarm import AlarmLevel
from emc_agents.rules.base import CheckpointRule
from emc_gym import Decisions, Model, Series
from emc_gym.logistic import sigmoid

_LABELS = 12
_VARIABLES = 3
_LABEL_WIDTH = 40
_VARIABLE_WIDTH = 28
_PROBES = sigmoid(np.linspace(-6, 6, 121))  # The probability axis.
_INSET = 3  # A path stays this many probes inside it.
_TICKS = (0.01, 0.1, 0.5, 0.9, 0.99)
_YES = "C3"
_NO = "C0"


@matplotlib.rc_context({"text.parse_math": False, "font.size": 9})  # Names are text, never formulas.
def explain(
    agent: Agent,
    readings: np.ndarray,
    decisions: Decisions,
    label_names: Sequence[str],
    feature_names: Sequence[str],
    title: str,
) -> Figure:
    """A row for each label of one series: its probability over time, and the readings that moved it most."""
    steps = decisions.steps[0]
    labels = decisions.labels[0]
    path, effects = _path_and_effects(agent.model_, readings[: agent.model_.step_limit], steps)
    path = path.clip(_PROBES[_INSET], _PROBES[-1 - _INSET])
    waits = waiting_region(agent, _PROBES)
    thresholds = agent.policy_.level if isinstance(agent.policy_, AlarmLevel) else agent.cost.thresholds(len(steps))
    shown = np.sort(np.argsort(-labels, kind="stable")[:_LABELS])  # With too many, those decided "yes" come first.
    if len(shown) < len(steps):
        title += f" ({len(shown)} of {len(steps)} labels)"

    figure = Figure(figsize=(10, 0.7 + 1.25 * len(shown)), layout="constrained")
    figure.suptitle(title)
    grid = figure.subplots(len(shown), 2, sharex="col", width_ratios=(3, 1), squeeze=False)
    for label, (left, right) in zip(shown, grid, strict=True):
        if waits is not None:
            region = np.ma.masked_equal(waits[:, :, label].T, 0)
            left.pcolormesh(np.arange(len(waits)) + 1, _PROBES, region, cmap="Blues", vmin=0, vmax=6)
        left.axhline(thresholds[label], color="grey", linewidth=0.6)
        _draw_path(left, path[:, label], steps[label], _YES if labels[label] else _NO)
        left.set_title(f"{label_names[label][:_LABEL_WIDTH]}: {_verdict(decisions, label)}", loc="left")
        _draw_effects(right, effects[:, label], feature_names)
    grid[-1, 0].set_xlabel("Step" if waits is None else "Step (shaded: where the rule waits)")
    grid[-1, 1].set_xlabel("Effect on the probability")
    return figure


def waiting_region(agent: Agent, proba: np.ndarray) -> np.ndarray | None:
    """Whether a label waits at each of P probabilities, `[T, P, L]`. None if more than those and time decide."""
    policy = agent.policy_
    if not policy.memoryless or agent.cost.loss == "class" or agent.model_.lead is not None:
        return None
    horizon = agent.model_.horizon
    steps = np.arange(1, horizon + 1)
    if isinstance(policy, CheckpointRule) and policy.only_at_checkpoints:  # Between checkpoints, show the next one.
        steps = policy.checkpoints[policy.checkpoints.searchsorted(steps)]
    seen = np.zeros((len(proba), agent.layout.size), np.float32)
    seen[:, agent.layout.proba] = proba[:, None]
    region = []
    for step in steps:
        seen[:, agent.layout.time] = step / horizon
        action, _ = agent.predict(seen)
        region.append((action == 0) & (step < horizon))
    return np.array(region)


def _verdict(decisions: Decisions, label: int) -> str:
    answer = "yes" if decisions.labels[0, label] else "no"
    verdict = f"{answer} at step {decisions.steps[0, label]} (p={decisions.proba[0, label]:.2f})"
    if decisions.forced is not None and decisions.forced[0, label]:
        verdict += ", as the data ended"
    return verdict


def _draw_path(axes: Axes, path: np.ndarray, step: int, colour: str) -> None:
    time = np.arange(1, len(path) + 1)
    axes.plot(time, path, ":", color="grey")
    axes.plot(time[:step], path[:step], color="black")
    axes.plot(step, path[step - 1], "o", color=colour, markeredgecolor="black")
    axes.set(xlim=(0.5, len(path) + 0.5), yscale="logit", ylim=_PROBES[[0, -1]], ylabel="Probability")
    axes.set_yticks(_TICKS, [str(tick) for tick in _TICKS])
    axes.minorticks_off()
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _draw_effects(axes: Axes, effects: np.ndarray, feature_names: Sequence[str]) -> None:
    top = np.argsort(np.abs(effects))[-_VARIABLES:]
    places = np.arange(len(top))
    axes.barh(places, effects[top], color=np.where(effects[top] > 0, _YES, _NO))
    axes.set_yticks(places, [feature_names[variable][:_VARIABLE_WIDTH] for variable in top])
    axes.axvline(0, color="grey", linewidth=0.6)


def _path_and_effects(model: Model, readings: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities `[T, L]`, and how much lower each would be at its halt without each variable, `[M, L]`."""
    n_variables = readings.shape[1]
    without = np.where(np.eye(n_variables, dtype=bool)[:, None], np.nan, readings[: steps.max()])
    copies = [readings, *without]
    paths = model.paths(Series(copies, lengths=[len(copy) for copy in copies]), np.tile(steps, (len(copies), 1)))
    labels = np.arange(len(steps))
    at_halt = paths.at(np.arange(len(copies))[:, None], steps)[:, labels, labels]
    return paths.proba[: len(readings)], at_halt[0] - at_halt[1:]
