"""The distribution of a regression link's error, which may be skewed, have several modes, and vary with the inputs."""

import numpy as np
from scipy.special import logsumexp, ndtri
from sklearn.tree import DecisionTreeRegressor

from emc_gym.chains.links import Link, Matrix, join

# The tree that finds the regions.
_SPLIT_LEVELS = np.linspace(0.05, 0.95, 10)  # The quantiles of the errors by which it tells regions apart.
_MIN_LEAF_ROWS = 40
_MAX_LEAVES = 64
_MIN_GAIN = 1.5  # In squared error summed over rows. Chance alone seldom gains as much.

# Each region's kernel density.
_N_QUANTILES = 400  # It is kept as this many quantiles.
_N_CENTRES = 1000
_N_KERNEL_POINTS = 40
_SILVERMAN_EXPONENT = -0.2
_NORMAL_MIDDLE_QUARTER = 2 * ndtri(0.625)  # The width of the middle quarter of a standard normal.
_MIN_RELATIVE_BANDWIDTH = 1e-3
_MIN_BANDWIDTH = 1e-12


class Noise:
    """A tree sorts out-of-fold errors into regions where they are alike; each region has a kernel density.

    The tree reads the link's inputs and its prediction, which the paths hold in the place of the link's label.
    """

    def __init__(
        self, link: Link, inputs: Matrix, predicted: np.ndarray, errors: np.ndarray, weights: np.ndarray
    ) -> None:
        inputs = join(inputs, predicted[None])
        # Splitting on the errors' distribution function notices changes of shape and spread as well as of mean.
        below = errors[:, None] <= np.quantile(errors, _SPLIT_LEVELS)
        tree = DecisionTreeRegressor(
            min_samples_leaf=_MIN_LEAF_ROWS,
            max_leaf_nodes=_MAX_LEAVES,
            min_impurity_decrease=_MIN_GAIN / len(errors),
            random_state=0,
        )
        tree.fit(inputs, below, sample_weight=weights)
        self._regions = Link(link.label, np.append(link.parents, link.label), tree)
        self._leaves, region = np.unique(tree.apply(inputs), return_inverse=True)

        members = [region == index for index in range(len(self._leaves))]
        densities = [_kernel_density(errors[rows], weights[rows]) for rows in members]
        self._means = np.array([np.average(errors[rows], weights=weights[rows]) for rows in members])
        self._values = np.array([quantiles for quantiles, _ in densities])
        self._log_density = np.array([log_density for _, log_density in densities])

    def draw(self, X: Matrix, paths: np.ndarray, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Errors at the quantiles `uniforms`, or the likeliest where NaN; their log-density; and the mean error."""
        leaves = self._regions.call(self._regions.model.apply, X, paths)
        region = np.searchsorted(self._leaves, leaves)
        likeliest = self._log_density.argmax(axis=1)[region]
        drawn = np.minimum(uniforms * _N_QUANTILES, _N_QUANTILES - 1)
        index = np.where(np.isnan(uniforms), likeliest, drawn).astype(int)
        return self._values[region, index], self._log_density[region, index], self._means[region]


def _kernel_density(errors: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced quantiles of a Gaussian kernel density, and its logarithm there, up to a constant."""
    centres = np.quantile(errors, _even_levels(_N_CENTRES), weights=weights, method="inverted_cdf")
    # Silverman's rule, but scaled by the narrowest quarter of the errors, so that separate modes stay sharp.
    quarter = _N_CENTRES // 4
    spread = (centres[quarter:] - centres[:-quarter]).min() / _NORMAL_MIDDLE_QUARTER
    bandwidth = spread * len(errors) ** _SILVERMAN_EXPONENT
    bandwidth = max(bandwidth, _MIN_RELATIVE_BANDWIDTH * centres.std(), _MIN_BANDWIDTH)

    kernel = bandwidth * ndtri(_even_levels(_N_KERNEL_POINTS))
    quantiles = np.quantile(centres[:, None] + kernel, _even_levels(_N_QUANTILES))
    distances = (quantiles[:, None] - centres) / bandwidth
    return quantiles, logsumexp(-0.5 * distances**2, axis=1) - np.log(bandwidth)


def _even_levels(count: int) -> np.ndarray:
    """The midpoints of `count` equal parts of the interval from 0 to 1."""
    return (np.arange(count) + 0.5) / count
