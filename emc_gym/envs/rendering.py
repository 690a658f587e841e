"""An episode so far, as text or as a picture."""

from typing import Any

import numpy as np
from gymnasium import logger
from gymnasium.error import ResetNeeded

from emc_gym.envs.scene import Scene
from emc_gym.envs.simulation import Simulation

METADATA: dict[str, Any] = {"render_modes": ["rgb_array", "ansi"], "render_fps": 4}

_BARS = np.array(list("▁▂▃▄▅▆▇█"))
_TEXT_STEPS = 60
_TEXT_VARIABLES = 8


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
