"""The peer for waveforms: aeon's MiniRocket with ridge, refitted at every 5% and halted by a line in time."""

from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from emc_experiments.suites.specialists.ridge import LeaveOneOutRidge
from emc_gym import Decisions

_KERNELS = 5000
_SHORTEST_INPUT = 9  # The length of MiniRocket's kernels.
_STAGE_SHARES = np.linspace(0.05, 1, 20)
_SHARPNESS_RANGE = 0, 30
_SHARPNESS_PENALTY = 0.02
_SMALLEST_PROBA = 1e-6


class Line(NamedTuple):
    """A series halts once its likeliest class reaches `start − fall · share`, where `share` of it has been read."""

    start: float
    fall: float

    def reached(self, proba: np.ndarray, share: float | np.ndarray) -> np.ndarray:
        """The classes are the last axis of `proba`. At the end, every series has reached it."""
        return (proba.max(axis=-1) >= self.start - self.fall * share) | (share == 1)


LINES = [Line(start, fall) for start, fall in product(np.linspace(0.1, 1.2, 45), (0, 0.25, 0.5, 1))]


class RocketStage:
    """MiniRocket and ridge on the first `step` readings of series `[N, T, M]`."""

    def __init__(self, step: int) -> None:
        self.step = step

    def fit(self, X: np.ndarray, Y: np.ndarray) -> Self:
        from aeon.transformations.collection.convolution_based import MiniRocket  # An optional extra.

        self.rocket_ = MiniRocket(n_kernels=_KERNELS, random_state=0)
        self.ridge_ = LeaveOneOutRidge().fit(self.rocket_.fit_transform(self._prefix(X)), Y)
        return self

    def scores(self, X: np.ndarray) -> np.ndarray:
        return self.ridge_.scores(self.rocket_.transform(self._prefix(X)))

    def _prefix(self, X: np.ndarray) -> np.ndarray:
        """In aeon's order of axes. One that is too short repeats its last reading."""
        steps = np.minimum(np.arange(max(self.step, _SHORTEST_INPUT)), self.step - 1)
        return np.ascontiguousarray(X[:, steps].transpose(0, 2, 1))


class RocketPeer:
    """For classes. It minimises error + `delay` · earliness on its leave-one-out probabilities."""

    def __init__(self, delay: float) -> None:
        self.delay = delay

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_, truth = np.unique(y, return_inverse=True)
        one_hot = y[:, None] == self.classes_
        length = X.shape[1]
        steps = np.unique(np.ceil(_STAGE_SHARES * length)).astype(int)
        self.stages_ = [RocketStage(step).fit(X, one_hot) for step in steps]
        held_out = np.stack([stage.ridge_.held_out_ for stage in self.stages_], axis=1)
        self.sharpness_ = np.array([_sharpness(scores, one_hot) for scores in held_out.swapaxes(0, 1)])
        paths = softmax(self.sharpness_[:, None] * held_out, axis=2)
        self.line_ = cheapest_line(paths, truth, steps / length, self.delay)
        return self

    def decide(self, X: np.ndarray) -> Decisions:
        """`labels` and `steps` are `[N]`. A series that has halted is not transformed again."""
        length = self.stages_[-1].step
        proba = np.empty((len(X), len(self.classes_)))
        steps = np.empty(len(X), int)
        running = np.arange(len(X))
        for stage, sharpness in zip(self.stages_, self.sharpness_, strict=True):
            proba[running] = softmax(sharpness * stage.scores(X[running]), axis=1)
            steps[running] = stage.step
            running = running[~self.line_.reached(proba[running], stage.step / length)]
            if len(running) == 0:
                break
        return Decisions(self.classes_[proba.argmax(axis=1)], proba, steps, length)


def cheapest_line(paths: np.ndarray, truth: np.ndarray, shares: np.ndarray, delay: float) -> Line:
    """The best of `LINES` on probabilities `[N, stages, K]`, whose stages come after those `shares` of a series."""
    wrong = paths.argmax(axis=2) != truth[:, None]
    likeliest = paths.max(axis=2, keepdims=True)

    def cost(line: Line) -> float:
        stage = line.reached(likeliest, shares).argmax(axis=1)
        return wrong[np.arange(len(paths)), stage].mean() + delay * shares[stage].mean()

    return min(LINES, key=cost)


def _sharpness(scores: np.ndarray, one_hot: np.ndarray) -> float:
    """The factor that calibrates the softmax of `scores`. The penalty keeps it modest where no series is wrong."""

    def loss(factor: float) -> float:
        of_truth = softmax(factor * scores, axis=1)[one_hot]
        return _SHARPNESS_PENALTY * factor**2 - np.log(of_truth + _SMALLEST_PROBA).sum()

    return minimize_scalar(loss, bounds=_SHARPNESS_RANGE, method="bounded").x
