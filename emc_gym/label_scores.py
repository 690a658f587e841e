"""Each label's own scores, which no common label can hide."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from emc_gym.data import Dataset
from emc_gym.decisions import Decisions
from emc_gym.intervals import Estimate, auc, share
from emc_gym.models.paths import Paths

TOO_EARLY = 2  # Leads ahead of its event. From there on, the cost prices an alarm as a false one.


class Quartiles(NamedTuple):
    """NaN if there is nothing to describe."""

    lower: float = np.nan
    median: float = np.nan
    upper: float = np.nan


@dataclass(frozen=True)
class LabelScores:
    """Over the series in which the label is known. With onsets, an alarm after the onset is a miss.

    Attributes:
        caught, false_alarms: The positives that got a yes, in time if they have onsets; and the negatives that did.
        recall, false_alarm_rate: Those, as shares of the `positives` and of the `negatives`.
        precision: `caught`, as a share of all the series that got a yes.
        auc: Of the locked probabilities; with onsets, of each series' highest one up to its onset.
        error: The share of the series that are missed or have a false alarm.
        steps: At which the decisions came; with onsets, the alarms.
        forced: The share of the decisions that the series' end or the horizon forced.
        late, too_early: With onsets, the alarms after the onset, and those more than twice the lead before it.
        warning: With onsets, the steps from each alarm that was in time to its event.
    """

    positives: int
    negatives: int
    caught: int
    false_alarms: int
    recall: Estimate
    precision: Estimate
    false_alarm_rate: Estimate
    auc: Estimate
    error: float
    steps: Quartiles
    forced: float
    late: int | None = None
    too_early: int | None = None
    warning: Quartiles | None = None


def in_time(decisions: Decisions, data: Dataset) -> np.ndarray:
    """The hard labels `[N, L]`, with 0 for an alarm that came after its onset."""
    if data.onsets is None:
        return decisions.labels
    return np.where(decisions.steps > data.onsets, 0, decisions.labels).astype(np.int8)


def peaks_before(paths: Paths, last_steps: np.ndarray) -> np.ndarray:
    """`[N, L]`, each label's highest probability up to `last_steps [N, L]`, or over all steps where that is NaN."""
    index, steps = paths.outputs.places()
    counted = np.where(steps[:, None] > last_steps[index], -np.inf, paths.proba)
    return np.maximum.reduceat(counted, paths.outputs.starts)


def score_labels(
    decisions: Decisions, data: Dataset, ranking: np.ndarray, lead: int | None = None
) -> dict[str, LabelScores]:
    """`ranking [N, L]` is what the AUC orders the series by."""
    decided = in_time(decisions, data)
    forced = np.zeros(decided.shape, bool) if decisions.forced is None else decisions.forced
    units = None if data.groups is None else data.units

    def groups_of(chosen: np.ndarray) -> np.ndarray | None:
        return None if units is None else units[chosen]

    scores = {}
    for label, name in enumerate(data.label_names):
        positive = data.Y[:, label] == 1
        negative = data.Y[:, label] == 0
        known = positive | negative
        raised = known & (decisions.labels[:, label] == 1)
        caught = positive & (decided[:, label] == 1)
        steps = decisions.steps[:, label]
        warning = None if data.onsets is None else (data.onsets[:, label] - steps)[caught]
        scores[name] = LabelScores(
            positives=int(positive.sum()),
            negatives=int(negative.sum()),
            caught=int(caught.sum()),
            false_alarms=int((raised & negative).sum()),
            recall=share(caught[positive], groups_of(positive)),
            precision=share(caught[raised], groups_of(raised)),
            false_alarm_rate=share(raised[negative], groups_of(negative)),
            auc=auc(positive[known], ranking[known, label], groups_of(known)),
            error=share(np.where(positive, ~caught, raised)[known]).value,
            steps=_quartiles(steps[known if warning is None else raised]),
            forced=share(forced[known, label]).value,
            late=None if warning is None else int((raised & positive & ~caught).sum()),
            too_early=None if warning is None or lead is None else int((warning > TOO_EARLY * lead).sum()),
            warning=None if warning is None else _quartiles(warning),
        )
    return scores


def _quartiles(values: np.ndarray) -> Quartiles:
    return Quartiles(*np.quantile(values, [0.25, 0.5, 0.75]).tolist()) if len(values) else Quartiles()
