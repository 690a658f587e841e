"""The six metrics of Hartvigsen et al. (2020) and two of whole label sets, computed over the known labels only."""

import numpy as np

PAPER_METRIC_TITLES = {
    "instance_auc": "Instance-AUC",
    "micro_auc": "Micro-AUC",
    "macro_auc": "Macro-AUC",
    "hamming_loss": "Hamming loss",
    "micro_f1": "Micro-F1",
    "macro_f1": "Macro-F1",
}
METRIC_TITLES = PAPER_METRIC_TITLES | {"subset_accuracy": "Subset accuracy", "jaccard": "Jaccard"}


def score(Y: np.ndarray, proba: np.ndarray, decided: np.ndarray) -> dict[str, float]:
    """Score probabilities and hard labels against `Y`, all `[N, L]`.

    An AUC needs both classes, so a series or label with one is left out of its mean.
    Subset accuracy and Jaccard are means over the series that have a known label; two empty sets match fully.
    A metric with nothing to average is NaN.
    """
    known = ~np.isnan(Y)
    hit = (decided == 1) & (Y == 1)
    error = known & (decided != Y)
    hits = hit.sum(0)
    wrong = error.sum(0)
    seen = known.any(0)
    union = np.maximum((hit | error).sum(1), 1)
    jaccard = (1 - error.sum(1) / union)[known.any(1)]
    return {
        "instance_auc": mean_of_known(_row_auc(Y, proba)),
        "micro_auc": mean_of_known(_row_auc(Y.reshape(1, -1), proba.reshape(1, -1))),
        "macro_auc": mean_of_known(_row_auc(Y.T, proba.T)),
        "hamming_loss": mean_of_known(np.abs(decided - Y)),
        "micro_f1": float(_f1(hits.sum(), wrong.sum())) if seen.any() else np.nan,
        "macro_f1": mean_of_known(_f1(hits, wrong)[seen]),
        "subset_accuracy": mean_of_known(jaccard == 1),
        "jaccard": mean_of_known(jaccard),
    }


def has_both_classes(Y: np.ndarray, axis: int) -> np.ndarray:
    return np.asarray((Y == 0).any(axis) & (Y == 1).any(axis))


def base_rates(Y: np.ndarray) -> np.ndarray:
    """Each label's frequency among the series where it is known, smoothed by half a series each way."""
    return ((Y == 1).sum(0) + 0.5) / ((~np.isnan(Y)).sum(0) + 1)


def mean_of_known(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean(dtype=np.float64)) if known.size else np.nan


def _f1(hits: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    return 2 * hits / np.maximum(2 * hits + wrong, 1)


def _row_auc(Y: np.ndarray, proba: np.ndarray) -> np.ndarray:
    """The Mann-Whitney AUC of every row at once; scikit-learn takes a call per row and no unknowns."""
    from scipy.stats import rankdata  # Slow to import, and only scoring needs it.

    # Unknown labels rank last, where they move no known label's rank.
    ranks = rankdata(np.where(np.isnan(Y), np.inf, proba.astype(np.float64)), axis=1)
    positives, negatives = (Y == 1).sum(1), (Y == 0).sum(1)
    wins = (ranks * (Y == 1)).sum(1) - positives * (positives + 1) / 2
    return np.where(has_both_classes(Y, axis=1), wins / np.maximum(positives * negatives, 1), np.nan)
