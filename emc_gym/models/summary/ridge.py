"""Fits a `LinearMember` by ridge regression. One factorisation gives the weights of every fold."""

from dataclasses import dataclass
from functools import cache
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack

from emc_gym.jobs import each
from emc_gym.models.summary.convolutions import Convolutions
from emc_gym.models.summary.linear import LinearMember
from emc_gym.models.summary.member import CrossFitted, Examples, Member
from emc_gym.models.summary.reading import early_steps

_PENALTIES = np.geomspace(0.01, 300, 10)  # Beside inputs whose mean squared length is 1.
_FIRST_PENALTY = 3  # The search goes downhill from this one.
_INTERCEPT = 10.0  # Its prior variance, which leaves it nearly free.
_PILOT_SERIES = 500
_PILOT_STAGES = 4
_SERIES_IN_A_BLOCK = 2000  # More are fitted in blocks, whose weights are averaged (Zhang et al., 2013).
_FEW_SERIES = 75
_LEAST_SERIES = 50  # A stage that fewer reach borrows the longest of the others, as they ended.
_LAST_STAGE = 0.95  # As a quantile of the lengths.
_BOUND = 5.0  # Inputs are held within this many spreads of their mean.
_ADDED_SPREAD = 0.5  # As a share of the mean spread. An input that hardly varies should not be blown up.
_LEAST_ERROR = 0.03  # As a share of a label's variance. It limits the scores of labels that separate perfectly.


def stage_steps(lengths: np.ndarray, count: int) -> np.ndarray:
    """At most `count` rising steps from 1, densest early and where most series run."""
    if lengths.max() <= count:
        return np.arange(1, lengths.max() + 1)
    shares = np.linspace(0, 1, count)
    # The first half are spread over a series of the median length, and the later ones over ever longer series.
    return np.unique(early_steps(shares, np.quantile(lengths, np.clip(shares, 0.5, _LAST_STAGE))))


class _Stage(NamedTuple):
    """The series of one stage, ready for regression.

    Attributes:
        inputs: `[n, F]`, held within `bounds`, less `centre` and times `gain`.
        targets: `[n, L]`, less their base rates, and 0 where they are not `known`.
    """

    inputs: np.ndarray
    targets: np.ndarray
    known: np.ndarray
    fold: np.ndarray
    bounds: np.ndarray
    centre: np.ndarray
    gain: np.ndarray


@dataclass(frozen=True, eq=False)
class Ridge:
    """The regressions of some `examples`' labels at the `stages`, on their running features or on `convolutions`."""

    examples: Examples
    stages: np.ndarray
    convolutions: Convolutions | None = None

    def pilot(self) -> tuple[np.ndarray, np.ndarray]:
        """Try the penalties on a few series and stages. The best one does not depend on the number of series.

        Returns:
            The penalty for each stage, and each label's out-of-fold squared error with it, over the stages tried.
        """
        few = self.examples.first(_PILOT_SERIES)
        tried = np.unique(np.linspace(0, len(self.stages) - 1, _PILOT_STAGES + 1)[1:].round().astype(int))
        needed = np.unique(np.concatenate([self._lenders(k) for k in tried]))
        table = self._table(few, self.stages[needed])

        def best_at(k: int) -> tuple[float, np.ndarray]:
            stage = self._prepared(few, table, needed.searchsorted(self._lenders(k)), k)
            gram = _gram(stage.inputs)

            @cache
            def errors(place: int) -> np.ndarray:
                if not 0 <= place < len(_PENALTIES):
                    return np.array(np.inf)
                residuals = _held_out_residuals(_inverse(gram, _PENALTIES[place]), stage.targets, stage.fold)
                return (np.square(residuals) * stage.known).sum(0)

            best = _FIRST_PENALTY
            for direction in (1, -1):
                while errors(best + direction).sum() < errors(best).sum():
                    best += direction
            return float(_PENALTIES[best]), errors(best)

        penalties, errors = zip(*each(best_at, tried), strict=True)
        return np.exp(np.interp(np.arange(len(self.stages)), tried, np.log(penalties))), np.sum(errors, axis=0)

    def cross_fit(self, penalties: np.ndarray) -> CrossFitted:
        n_series = len(self.examples.fold)
        width = self.examples.features.size if self.convolutions is None else self.convolutions.size
        n_blocks = 1 if width < _SERIES_IN_A_BLOCK else ceil(n_series / _SERIES_IN_A_BLOCK)
        shape = (1 + self.examples.n_folds, len(self.stages), self.examples.data.n_labels)
        weights = np.zeros((*shape, width), np.float32)
        intercepts = np.zeros(shape, np.float32)
        bounds = np.zeros((len(self.stages), 2, width), np.float32)

        def fit_block(block: Examples) -> None:
            table = self._table(block, self.stages)

            def fit_stage(k: int) -> None:
                stage = self._prepared(block, table, self._lenders(k), k)
                own_weights, own_intercepts = self._solved(stage, max(penalties[k] / n_blocks, _PENALTIES[0]))
                weights[:, k] += own_weights / n_blocks
                intercepts[:, k] += own_intercepts / n_blocks
                bounds[k] += stage.bounds / n_blocks

            each(fit_stage, range(len(self.stages)))

        for series in np.array_split(np.arange(n_series), n_blocks):
            fit_block(self.examples.subset(series))
        members: list[Member] = [
            LinearMember(self.convolutions, self.stages, bounds, own.copy() if k == 0 else own, intercepts[k])
            for k, own in enumerate(weights)
        ]
        return CrossFitted(members[0], members[1:])

    def _table(self, examples: Examples, steps: np.ndarray) -> np.ndarray:
        return (self.convolutions or examples.features).at(examples.data, steps)

    def _lenders(self, k: int) -> np.ndarray:
        """The stages whose examples stage k learns from. Few series go further if they also come a little shifted."""
        reach = int(len(self.examples.fold) <= _FEW_SERIES)
        return np.arange(max(k - reach, 0), min(k + reach + 1, len(self.stages)))

    def _prepared(self, examples: Examples, table: np.ndarray, slots: np.ndarray, k: int) -> _Stage:
        """Stage k, from these `slots` of the `table [N, slots, F]`."""
        lengths = examples.lengths
        since = self.stages[k - 1] + 1 if k else 1
        series = np.flatnonzero(lengths >= min(since, np.sort(lengths)[-_LEAST_SERIES:][0]))
        inputs = table[series[:, None], slots].reshape(-1, table.shape[2])
        series = series.repeat(len(slots))
        centre = inputs.mean(0)
        inputs -= centre
        spread = np.sqrt(np.einsum("nf,nf->f", inputs, inputs) / len(inputs))
        spread += _ADDED_SPREAD * spread.mean() + np.finfo(np.float32).eps
        reach = _BOUND * spread
        np.minimum(inputs, reach, out=inputs)
        np.maximum(inputs, -reach, out=inputs)
        mean_square = np.einsum("nf,nf->f", inputs, inputs) @ spread**-2 / len(inputs)
        gain = 1 / (spread * np.sqrt(max(mean_square, 1)))
        inputs *= gain

        Y = examples.data.Y[series].astype(np.float64)
        known = ~np.isnan(Y)
        targets = np.nan_to_num(Y - np.nansum(Y, 0) / np.maximum(known.sum(0), 1))
        bounds = np.array([centre - reach, centre + reach])
        return _Stage(inputs, targets, known, examples.fold[series], bounds, centre, gain)

    def _solved(self, stage: _Stage, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        """Weights `[1 + folds, L, F]` and intercepts that give log-odds: from all series, then without each fold."""
        trained_on = stage.fold != np.arange(-1, self.examples.n_folds)[:, None]
        solve = _by_series if len(stage.inputs) < stage.inputs.shape[1] else _by_features
        weights, residuals = solve(stage, trained_on, penalty)

        # As in discriminant analysis, log-odds are the prediction over the variance that it leaves unexplained.
        n_known = np.maximum(stage.known.sum(0), 1)
        error = (np.square(residuals) * stage.known + _LEAST_ERROR * np.square(stage.targets)).sum(0) / n_known
        if self.examples.data.exclusive:
            error[:] = error.sum() / (len(error) - 1)
        # An unknown label counted as 0, which shrank the predictions.
        slope = len(stage.inputs) / n_known / np.maximum(error, np.finfo(np.float32).eps)
        weights *= slope[:, None].astype(np.float32)

        # Each set of weights scores 0 on the mean of its own training series.
        means = (trained_on / np.maximum(trained_on.sum(1, keepdims=True), 1)).astype(np.float32) @ stage.inputs
        at_mean = np.einsum("vlf,vf->vl", weights, means + stage.centre * stage.gain)
        weights *= stage.gain
        return weights, -at_mean


def _gram(inputs: np.ndarray) -> np.ndarray:
    return (inputs @ inputs.T).astype(np.float64) + _INTERCEPT


def _inverse(gram: np.ndarray, penalty: float) -> np.ndarray:
    penalised = gram.copy()
    penalised[np.diag_indices_from(gram)] += penalty
    factor, _ = lapack.dpotrf(penalised.T, overwrite_a=True)
    upper, _ = lapack.dpotri(factor, overwrite_c=True)
    return upper + np.triu(upper, 1).T


def _held_out_residuals(inverse: np.ndarray, targets: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """What each series' targets would miss by had its fold been left out, from the penalised Gram matrix's inverse."""
    residuals = inverse @ targets
    for k in np.unique(fold):
        rows = np.flatnonzero(fold == k)
        residuals[rows] = np.linalg.solve(inverse[rows[:, None], rows], residuals[rows])
    return residuals


def _by_series(stage: _Stage, trained_on: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """The dual form, for more features than series: weights `[V, L, F]`, and out-of-fold residuals `[n, L]`."""
    inverse = _inverse(_gram(stage.inputs), penalty)
    residuals = _held_out_residuals(inverse, stage.targets, stage.fold)
    # Leaving a fold out is the same as replacing its targets by their predictions.
    targets = stage.targets.T - residuals.T * ~trained_on[:, None]
    dual = targets.reshape(-1, len(inverse)) @ inverse
    return (dual.astype(np.float32) @ stage.inputs).reshape(*targets.shape[:2], -1), residuals


def _by_features(stage: _Stage, trained_on: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """The same in the primal form."""
    inputs = np.column_stack((stage.inputs, np.full(len(stage.inputs), np.sqrt(_INTERCEPT))))
    gram = inputs.T @ inputs + penalty * np.eye(inputs.shape[1])
    moments = inputs.T @ stage.targets
    residuals = stage.targets.copy()
    weights = []
    for held_out in ~trained_on:
        part = inputs[held_out]
        factor = cho_factor((gram - part.T @ part).T, overwrite_a=True, check_finite=False)
        solution = cho_solve(factor, moments - part.T @ stage.targets[held_out], check_finite=False)
        residuals[held_out] -= part @ solution
        weights.append(solution[:-1].T)
    return np.array(weights, np.float32), residuals
