"""Users' scikit-learn models, stored through skops with a fixed list of trusted types."""

from typing import Any

import skops.io

from emc_gym.saving.sklearn_indices import check_indices

# Beyond skops' own list, which holds scikit-learn's estimators and NumPy's and SciPy's data types.
_TRUSTED = [
    "emc_gym.chains.classifier.ClassifierChain",
    "emc_gym.chains.links.Link",
    "emc_gym.chains.relatives.DependencyNetwork",
    "emc_gym.chains.relatives.EnsembleOfChains",
    "emc_gym.chains.relatives.LabelStacking",
    "numpy.dtype",
    "sklearn._loss._loss.CyHalfBinomialLoss",
    "sklearn._loss.link.Interval",
    "sklearn._loss.link.LogitLink",
    "sklearn._loss.loss.HalfBinomialLoss",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.feature_selection._mutual_info.mutual_info_classif",
    "sklearn.feature_selection._univariate_selection.f_classif",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
]


def dump_estimator(estimator: Any) -> bytes:
    stored = skops.io.dumps(estimator)
    if untrusted := sorted(set(skops.io.get_untrusted_types(data=stored)) - set(_TRUSTED)):
        raise TypeError(
            f"{type(estimator).__name__} cannot be saved, since loading it would run code that is not on "
            f"emc-gym's list of trusted types: {', '.join(untrusted)}."
        )
    return stored


def load_estimator(stored: bytes) -> Any:
    estimator = skops.io.loads(stored, trusted=_TRUSTED)
    check_indices(estimator)
    return estimator
