"""Regressor chains, plain and probabilistic (Read and Martino, 2019)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import RegressorMixin

from emc_gym.chains import search
from emc_gym.chains.directed import DirectedChain
from emc_gym.chains.links import Matrix, join
from emc_gym.chains.noise import Noise
from emc_gym.chains.training import Trainer, reusable

_NOISE_FOLDS = 5


class RegressorChain(RegressorMixin, DirectedChain):
    """Regressors, each of which reads X and the predictions of earlier targets.

    The arguments and attributes are those of `ClassifierChain`. Dependence is measured by correlation, and a
    search maximises R² by default.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        order: Any = None,
        structure: str | int = "full",
        n_orders: int = 20,
        scoring: Any = None,
        cv: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator, self.order, self.structure = estimator, order, structure
        self.n_orders, self.scoring, self.cv, self.random_state = n_orders, scoring, cv, random_state

    def predict(self, X: Any) -> np.ndarray:
        """`[N, L]`, in the order of Y's columns."""
        X = self._features(X)
        return self._answer(search.greedy(self._chains[0], X, float))

    def _fit(self, trainer: Trainer) -> None:
        self._fit_chains(trainer, self.cv)


class _Draws(NamedTuple):
    """Paths `[L, N, W]`, their joint log-density `[N, W]`, and each link's mean on the way `[L, N, W]`."""

    paths: np.ndarray
    log_density: np.ndarray
    means: np.ndarray


class ProbabilisticRegressorChain(RegressorChain):
    """A regressor chain that passes on draws of each target, so that it models their joint distribution.

    A link's distribution is its prediction plus an error like those that it made out of fold on similar inputs.

    Args:
        n_paths: The Monte Carlo paths behind a mean, an interval or a mode.
        cv: The folds that measure the errors; 5 shuffled ones by default. Links are trained on true targets.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        order: Any = None,
        structure: str | int = "full",
        n_paths: int = 256,
        n_orders: int = 20,
        scoring: Any = None,
        cv: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator, self.order, self.structure, self.n_paths = estimator, order, structure, n_paths
        self.n_orders, self.scoring, self.cv, self.random_state = n_orders, scoring, cv, random_state

    def predict(self, X: Any) -> np.ndarray:
        """The mean, `[N, L]`."""
        return self._summarise(X, lambda draws: draws.means.mean(2).T)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends, each `[N, L]`, of every target's central interval."""
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1; got {coverage!r}.")
        levels = (1 - coverage) / 2, (1 + coverage) / 2
        ends = self._summarise(X, lambda draws: np.quantile(draws.paths, levels, 2, method="hazen").transpose(2, 0, 1))
        return ends[:, 0], ends[:, 1]

    def predict_mode(self, X: Any) -> np.ndarray:
        """The approximate joint mode, `[N, L]`: the path of highest density."""
        return self._summarise(X, lambda d: d.paths[:, np.arange(d.paths.shape[1]), d.log_density.argmax(1)].T, True)

    def sample(self, X: Any, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Independent draws of all targets, `[N, n_samples, L]`. The seed defaults to the chain's."""
        X = self._features(X)
        return self._answer(self._draw(X, self._fresh_luck(X, n_samples, random_state)).paths.transpose(1, 2, 0))

    def _fit(self, trainer: Trainer) -> None:
        self._fit_chains(trainer, None)
        folds = trainer.validation_folds(reusable(self.cv), _NOISE_FOLDS, self._seed)
        self._noise = []
        for link in self._chains[0]:
            inputs = join(trainer.X, trainer.labels[link.parents])
            predicted = trainer.out_of_fold(link.label, inputs, folds)
            errors = trainer.Y[:, link.label] - predicted
            rows = ~np.isnan(errors) & (trainer.weights > 0)
            self._noise.append(Noise(link, inputs[rows], predicted[rows], errors[rows], trainer.weights[rows]))

    def _candidate(self) -> RegressorChain:
        """A search scores the plain chain, which needs no model of the errors."""
        return RegressorChain(self.estimator)

    def _summarise(self, X: Any, summary: Callable[[_Draws], np.ndarray], seek_mode: bool = False) -> np.ndarray:
        X = self._features(X)
        luck = search.even_luck(self._seed, self.n_outputs_, self.n_paths)
        if seek_mode:
            # Few wholly random paths come near a mode, so each takes the likeliest values from some link on.
            drawn = self.order_.argsort()[:, None, None] < np.arange(self.n_paths) % self.n_outputs_
            luck = np.where(drawn, luck, np.nan)
        return self._answer(search.in_batches(lambda rows: summary(self._draw(X[rows], luck)), X, self.n_paths))

    def _draw(self, X: Matrix, luck: np.ndarray) -> _Draws:
        shape = self.n_outputs_, X.shape[0], luck.shape[2]
        paths, log_density, means = draws = _Draws(np.zeros(shape), np.zeros(shape[1:]), np.zeros(shape))
        for link, noise in zip(self._chains[0], self._noise, strict=True):
            paths[link.label] = link.predict(X, paths)
            error, fit, mean_error = noise.draw(X, paths, luck[link.label])
            means[link.label] = paths[link.label] + mean_error
            paths[link.label] += error
            log_density += fit
        return draws
