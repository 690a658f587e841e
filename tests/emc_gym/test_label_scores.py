"""Each label's scores against scikit-learn, SciPy and plain loops, and the coverage of their intervals."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from emc_gym import Dataset, Decisions, Series, intervals
from emc_gym.label_scores import peaks_before, score_labels
from emc_gym.models.paths import Paths


def random_decisions(rng, shape, horizon=9):
    steps = rng.integers(1, horizon + 1, shape)
    return Decisions(rng.integers(0, 2, shape), rng.random(shape).round(1), steps, horizon, forced=steps == horizon)


def test_a_labels_scores_are_scikit_learns_on_its_known_series(ragged):
    decisions = random_decisions(np.random.default_rng(0), ragged.Y.shape)
    for label, scores in enumerate(score_labels(decisions, ragged, decisions.proba).values()):
        known = ~np.isnan(ragged.Y[:, label])
        truth = ragged.Y[known, label]
        said = decisions.labels[known, label]
        assert (scores.positives, scores.false_alarms) == (truth.sum(), (said > truth).sum())
        assert scores.recall.value == pytest.approx(recall_score(truth, said))
        assert scores.precision.value == pytest.approx(precision_score(truth, said))
        assert scores.false_alarm_rate.value == pytest.approx(1 - recall_score(truth, said, pos_label=0))
        assert scores.auc.value == pytest.approx(roc_auc_score(truth, decisions.proba[known, label]))
        assert scores.recall[1:] == pytest.approx(
            stats.binomtest(scores.caught, scores.positives).proportion_ci(0.95, "wilson")
        )
        assert scores.steps.median == np.median(decisions.steps[known, label])
        assert scores.forced == pytest.approx(np.mean(decisions.steps[known, label] == 9))


def test_an_alarm_after_the_onset_is_a_miss():
    onsets = [5, 5, 5, 9, 12, np.nan, np.nan]
    data = Dataset(np.zeros((7, 9, 1)), ~np.isnan(onsets), onsets=onsets)
    raised = np.array([[1, 1, 1, 0, 1, 1, 0]]).T
    steps = np.array([[3, 5, 6, 9, 1, 2, 9]]).T
    (scores,) = score_labels(Decisions(raised, raised / 2, steps, 9), data, raised, lead=3).values()
    assert (scores.caught, scores.late, scores.too_early, scores.false_alarms) == (3, 1, 1, 1)
    assert (scores.recall.value, scores.precision.value, scores.warning.median) == (3 / 5, 3 / 5, 2)


def test_series_are_ranked_by_their_highest_probability_up_to_the_onset():
    rng = np.random.default_rng(0)
    paths = Paths(Series([rng.random((length, 2)) for length in (3, 7, 1, 5)]), state_size=0)
    onsets = np.array([[2, np.nan], [4, 9], [1, 1], [np.nan, 1]])
    last = np.nan_to_num(onsets, nan=99).astype(int)
    expected = [[paths.outputs.series(i)[: last[i, label], label].max() for label in range(2)] for i in range(4)]
    np.testing.assert_array_equal(peaks_before(paths, onsets), expected)


@pytest.mark.parametrize(("n_groups", "size"), [(80, 1), (12, 25)])
def test_intervals_cover_the_truth_even_if_the_series_of_a_group_are_alike(n_groups, size):
    rng = np.random.default_rng(0)
    groups = np.arange(n_groups).repeat(size)
    given = groups if size > 1 else None
    truths = stats.norm.cdf(1 / np.sqrt(2)), stats.norm.cdf(1.5 / 2)
    covered = []
    widths = []
    for _ in range(400):
        positive = groups % 3 == 0
        noise = rng.normal(size=n_groups)[groups] + rng.normal(size=len(groups))
        found = intervals.share(noise < 1, given), intervals.auc(positive, noise + 1.5 * positive, given)
        covered.append([each.low <= truth <= each.high for each, truth in zip(found, truths, strict=True)])
        widths.append([each.high - each.low for each in found])
    assert np.mean(covered, axis=0).min() > 0.92
    assert np.mean(widths, axis=0).max() < (0.25 if size == 1 else 0.65)
