"""What a rendering shows of an episode."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from emc_gym.envs.simulation import Simulation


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
        latest = simulation.runner.proba[:, row]
        verdicts = []
        late = np.zeros(len(steps), bool) if series.onsets is None else steps > series.onsets[0]
        for step, p, decided, truth, now, is_late in zip(steps, locked, labels, series.Y[0], latest, late, strict=True):
            verdict = f"{'yes' if decided else 'no'} at step {step} (p={p:.2f})" if step else f"open (p={now:.2f})"
            if done and decided and is_late:
                verdict += ", too late"
            elif done and not np.isnan(truth):
                verdict += ", right" if decided == truth else ", wrong"
            verdicts.append(verdict)
        limit = problem.model.step_limit
        return cls(
            f"Series {index}, step {t}" + ("" if limit is None else f" of at most {limit}"),
            max(problem.model.horizon, int(t)),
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
