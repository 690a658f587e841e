"""Regressor chains, plain and probabilistic (Read and Martino, 2019)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from emc_gym.chains import search
from emc_gym.chains.base import LinkedRegressor
from emc_gym.chains.directed import DirectedChain
from emc_gym.chains.fitting import LinkFitter, reusable_cv
from emc_gym.chains.links import Matrix, join
from emc_gym.chains.noise import Noise

_NOISE_FOLDS = 5


class RegressorChain(LinkedRegressor, DirectedChain):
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
        self.estimator = estimator
        self.order = order
        self.structure = structure
        self.n_orders = n_orders
        self.scoring = scoring
        self.cv = cv
        self.random_state = random_state

    def predict(self, X: Any) -> np.ndarray:
        """`[N, L]`, in the order of Y's columns."""
        X = self._check_features(X)
        return self._format_output(search.greedy(self._chains[0], X, float))

    def _fit(self, fitter: LinkFitter) -> None:
        self._fit_chains(fitter, self.cv)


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
        self.estimator = estimator
        self.order = order
        self.structure = structure
        self.n_paths = n_paths
        self.n_orders = n_orders
        self.scoring = scoring
        self.cv = cv
        self.random_state = random_state

    def predict(self, X: Any) -> np.ndarray:
        """The mean, `[N, L]`."""
        return self._summarise(X, lambda draws: draws.means.mean(axis=2).T)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends, each `[N, L]`, of every target's central interval."""
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1; got {coverage!r}.")
        levels = [(1 - coverage) / 2, (1 + coverage) / 2]

        def quantiles(draws: _Draws) -> np.ndarray:
            return np.quantile(draws.paths, levels, axis=2, method="hazen").transpose(2, 0, 1)

        ends = self._summarise(X, quantiles)
        return ends[:, 0], ends[:, 1]

    def predict_mode(self, X: Any) -> np.ndarray:
        """The approximate joint mode, `[N, L]`: the path of highest density."""

        def densest(draws: _Draws) -> np.ndarray:
            return search.select_paths(draws.paths, draws.log_density.argmax(axis=1))

        return self._summarise(X, densest, seek_mode=True)

    def sample(self, X: Any, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Independent draws of all targets, `[N, n_samples, L]`. The seed defaults to the chain's."""
        X = self._check_features(X)
        uniforms = self._random_uniforms(X, n_samples, self._sampling_rng(random_state))
        return self._format_output(self._draw(X, uniforms).paths.transpose(1, 2, 0))

    def _fit(self, fitter: LinkFitter) -> None:
        self._fit_chains(fitter, cv=None)
        folds = fitter.validation_folds(reusable_cv(self.cv), _NOISE_FOLDS, self._seed)
        self._noise = []
        for link in self._chains[0]:
            inputs = join(fitter.X, fitter.imputed[link.parents])
            predicted = fitter.out_of_fold(link.label, inputs, folds)
            errors = fitter.Y[:, link.label] - predicted
            rows = fitter.known[:, link.label]
            self._noise.append(Noise(link, inputs[rows], predicted[rows], errors[rows], fitter.weights[rows]))

    def _unfitted_candidate(self) -> RegressorChain:
        """A search scores the plain chain, which needs no model of the errors."""
        return RegressorChain(self.estimator)

    def _summarise(self, X: Any, summary: Callable[[_Draws], np.ndarray], seek_mode: bool = False) -> np.ndarray:
        X = self._check_features(X)
        uniforms = search.sobol_uniforms(self._seed, self.n_outputs_, self.n_paths)
        if seek_mode:
            # Few wholly random paths come near a mode, so each takes the likeliest values from some link on.
            place_in_chain = self.order_.argsort()[:, None, None]
            n_random_links = np.arange(self.n_paths) % self.n_outputs_
            uniforms = np.where(place_in_chain < n_random_links, uniforms, np.nan)
        summaries = search.in_batches(lambda batch: summary(self._draw(batch, uniforms)), X, self.n_paths)
        return self._format_output(summaries)

    def _draw(self, X: Matrix, uniforms: np.ndarray) -> _Draws:
        shape = (self.n_outputs_, X.shape[0], uniforms.shape[2])
        paths = np.zeros(shape)
        means = np.zeros(shape)
        log_density = np.zeros(shape[1:])
        for link, noise in zip(self._chains[0], self._noise, strict=True):
            paths[link.label] = link.predict(X, paths)
            error, error_log_density, mean_error = noise.draw(X, paths, uniforms[link.label])
            means[link.label] = paths[link.label] + mean_error
            paths[link.label] += error
            log_density += error_log_density
        return _Draws(paths, log_density, means)
