"""The ensemble's members where events have onsets. Every step before one is an example with its own target."""

from typing import Any

import numpy as np

from emc_gym.data import Dataset
from emc_gym.models.summary.boosting import cross_fit_boosting
from emc_gym.models.summary.features import RunningFeatures
from emc_gym.models.summary.forest import Effort, cross_fit_forest
from emc_gym.models.summary.member import Examples
from emc_gym.models.summary.reading import read_steps
from emc_gym.models.summary.roster import Candidate
from emc_gym.progress import report

_TABLE_ROWS = 16_000
_TABLE_VALUES = 60_000_000
_POSITIVE_SHARE = 1 / 3  # Of the table, at most.

# However many the rows, the events are few. Small trees suit that, and a part has too few events to stop early on.
_SMALL_TREES: dict[str, Any] = {"rounds": 300, "num_leaves": 4, "learning_rate": 0.03}
# The more of the data the parts share, the more like their mean each one is. Alarm levels then hold on new series.
_PARTS = 6
_PARTS_OF_MANY_LABELS = 3
_MANY_LABELS = 4
_ROWS_IN_A_LEAF = 2, 100
_LEAVES_OF_POSITIVES = 20
_FOREST = Effort(trees=96, rows=4000, features=10, leaf=10)


def train_members(
    data: Dataset, fold: np.ndarray, features: RunningFeatures, seed: int
) -> tuple[RunningFeatures, list[Candidate]]:
    """The `features` that vary, and members that read them. `data` ends at its onsets."""
    n_rows = min(_TABLE_ROWS, _TABLE_VALUES // features.size)
    index, steps = _sampled_steps(data, n_rows, np.random.default_rng(seed))
    table = read_steps(lambda *rows: features.read(*rows)[0], features.memory_size, data, index, steps)
    features, table = features.without_constants(table[:, None])
    examples = Examples(data.prefixes(index, steps), fold[index], int(fold.max()) + 1, features)
    report(0.1)

    n_positive = np.count_nonzero((examples.data.Y == 1).any(1))
    leaf = int(np.clip(n_positive // _LEAVES_OF_POSITIVES, *_ROWS_IN_A_LEAF))
    n_parts = _PARTS if data.n_labels < _MANY_LABELS else _PARTS_OF_MANY_LABELS
    boosted = cross_fit_boosting(
        examples, table, n_parts, seed, lambda done: report(0.1 + 0.5 * done), min_data_in_leaf=leaf, **_SMALL_TREES
    )
    effort = _FOREST._replace(leaf=min(leaf, _FOREST.leaf))
    forest = cross_fit_forest(examples, table, np.arange(features.size), effort, seed)
    return features, [Candidate(boosted, (0.6,)), Candidate(forest, (0.4,))]


def _sampled_steps(data: Dataset, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The series and steps of about `count` readings, in order. Those shortly before an event are kept first."""
    index, steps = data.places()
    if len(index) <= count:
        return index, steps
    soon = data.comes_soon(index, steps) == 1
    for_each_label = _POSITIVE_SHARE * count / data.n_labels
    chance = (soon * for_each_label / np.maximum(soon.sum(0), 1)).max(1)
    usual = (count - np.minimum(chance, 1).sum()) / len(index)
    kept = rng.random(len(index)) < np.maximum(chance, usual)
    return index[kept], steps[kept]
