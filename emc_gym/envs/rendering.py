"""An episode so far, as text or as a picture."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import logger
from gymnasium.error import ResetNeeded

from emc_gym.envs.simulation import Simulation

METADATA: dict[str, Any] = {"render_modes": ["rgb_array", "ansi"], "render_fps": 4}

_BARS = np.array(list("▁▂▃▄▅▆▇█"))
_TEXT_STEPS = 60
_TEXT_VARIABLES = 8


@dataclass(frozen=True)
class Scene:
    """What has been seen of one series: no later step, and the truth only once it is over."""

    title: str
    horizon: int
    feature_names: tuple[str, ...]
    label_names: tuple[str, ...]
    readings: np.ndarray  # [t, M]
    proba: np.ndarray  # [t, L]
    steps: np.ndarray  # [L], 0 while open
    verdicts: tuple[str, ...]

    @classmethod
    def of(cls, simulation: Simulation, row: Any) -> "Scene":
        problem = simulation.problem
        episode = simulation.runner.episode
        index, t, done = (np.asarray(value)[row] for value in (simulation.runner.index, episode.t, episode.done))
        steps, locked, labels = (values[:, row] for values in (episode.steps, episode.proba, episode.labels))
        # Replaying the series here spares every step of every env from keeping a history.
        series = problem.data.subset(index)
        if problem.model.replayable:
            proba = problem.paths.at(index, np.arange(1, t + 1))
        else:
            proba = problem.model.paths(series, np.where(steps > 0, steps, t)[None]).proba[:t]
        verdicts = []
        for step, p, decided, truth, now in zip(steps, locked, labels, series.Y[0], proba[-1], strict=True):
            verdict = f"{'yes' if decided else 'no'} at step {step} (p={p:.2f})" if step else f"open (p={now:.2f})"
            if done and not np.isnan(truth):
                verdict += ", right" if decided == truth else ", wrong"
            verdicts.append(verdict)
        horizon = problem.model.horizon
        return cls(
            f"Series {index}, step {t} of at most {horizon}",
            horizon,
            series.feature_names,
            series.label_names,
            series.series(0)[:t],
            proba,
            steps,
            tuple(verdicts),
        )

    @property
    def levels(self) -> np.ndarray:
        """The readings, with each variable's range so far stretched from 0 to 1."""
        readings = self.readings.astype(np.float64)
        low, high = np.fmin.reduce(readings), np.fmax.reduce(readings)
        return (readings - low + 0.5 * (high == low)) / np.where(high > low, high - low, 1)


def checked_mode(render_mode: str | None) -> str | None:
    if render_mode is not None and render_mode not in METADATA["render_modes"]:
        raise ValueError(f"render_mode must be 'rgb_array', 'ansi' or None; got {render_mode!r}.")
    return render_mode


def render(simulation: Simulation, mode: str | None, row: Any = ...) -> Any:
    if mode is None:
        logger.warn("render() draws nothing unless the env was made with a render_mode.")
        return None
    if not simulation.started:
        raise ResetNeeded("Call reset() before render().")
    scene = Scene.of(simulation, row)
    if mode == "ansi":
        return _text(scene)
    from emc_gym.envs.picture import draw  # Keeps matplotlib out of `import emc_gym`.

    return draw(scene)


def _text(scene: Scene) -> str:
    variables = scene.feature_names[:_TEXT_VARIABLES]
    width = max(map(len, variables + scene.label_names))

    def line(name: str, levels: np.ndarray, step: int = 0, note: str = "") -> str:
        bars = _BARS[np.minimum(np.nan_to_num(levels) * len(_BARS), len(_BARS) - 1).astype(int)]
        bars[np.isnan(levels)] = " "
        if step:
            bars[step:] = "·"
        return f"{name:<{width}}  {''.join(bars[-_TEXT_STEPS:])}  {note}".rstrip()

    lines = [scene.title, *map(line, variables, scene.levels.T)]
    if len(scene.feature_names) > len(variables):
        lines.append(f"and {len(scene.feature_names) - len(variables)} more variables")
    lines += ["", *map(line, scene.label_names, scene.proba.T, scene.steps, scene.verdicts)]
    return "\n".join(lines) + "\n"
