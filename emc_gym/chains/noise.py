"""The distribution of a regression link's error, which may be skewed, have several modes, and vary with the inputs."""

import numpy as np
from scipy.special import logsumexp, ndtri
from sklearn.tree import DecisionTreeRegressor

from emc_gym.chains.links import Link, Matrix, join

_LEVELS = (np.arange(400) + 0.5) / 400
_KERNEL = ndtri((np.arange(40) + 0.5) / 40)
_MIN_LEAF, _MAX_LEAVES, _MAX_CENTRES = 40, 64, 1000
_MIN_GAIN = 1.5  # In squared error summed over rows. Chance alone seldom gains as much.


class Noise:
    """A tree sorts out-of-fold errors into regions where they are alike; each region has a kernel density.

    The tree reads the link's inputs and its prediction, which the paths hold in the place of the link's label.
    """

    def __init__(self, link: Link, inputs: Matrix, predicted: np.ndarray, errors: np.ndarray, weights: np.ndarray):
        inputs = join(inputs, predicted[None])
        # Splitting on the errors' distribution function notices changes of shape and spread as well as of mean.
        below = errors[:, None] <= np.quantile(errors, np.linspace(0.05, 0.95, 10))
        tree = DecisionTreeRegressor(
            min_samples_leaf=_MIN_LEAF,
            max_leaf_nodes=_MAX_LEAVES,
            min_impurity_decrease=_MIN_GAIN / len(errors),
            random_state=0,
        ).fit(inputs, below, weights)
        self._regions = Link(link.label, np.append(link.parents, link.label), tree)
        self._leaves, region = np.unique(tree.apply(inputs), return_inverse=True)
        members = [region == index for index in range(len(self._leaves))]
        self._means = np.array([np.average(errors[rows], weights=weights[rows]) for rows in members])
        self._values, self._log_density = np.stack([_density(errors[rows], weights[rows]) for rows in members], axis=1)

    def draw(self, X: Matrix, paths: np.ndarray, luck: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Errors at the quantiles `luck`, or the likeliest where it is NaN; their log-density; and the mean error."""
        region = np.searchsorted(self._leaves, self._regions.ask(self._regions.model.apply, X, paths))
        place = np.where(np.isnan(luck), self._log_density.argmax(1)[region], luck * (len(_LEVELS) - 1e-9)).astype(int)
        return self._values[region, place], self._log_density[region, place], self._means[region]


def _density(errors: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The quantiles `_LEVELS` of a Gaussian kernel density, and its logarithm there."""
    centres = np.quantile(
        errors, (np.arange(_MAX_CENTRES) + 0.5) / _MAX_CENTRES, weights=weights, method="inverted_cdf"
    )
    # Silverman's rule, but scaled by the narrowest quarter of the errors, so that separate modes stay sharp.
    quarter = _MAX_CENTRES // 4
    spread = (centres[quarter:] - centres[:-quarter]).min() / (2 * ndtri(0.625))
    width = max(spread * len(errors) ** -0.2, 1e-3 * centres.std(), 1e-12)
    values = np.quantile(centres[:, None] + width * _KERNEL, _LEVELS)
    return values, logsumexp(-0.5 * ((values[:, None] - centres) / width) ** 2, axis=1) - np.log(width)
