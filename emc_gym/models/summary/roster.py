"""Which members the ensemble trains, and how much effort each gets. Only the data's size and its results decide."""

from functools import partial
from typing import NamedTuple

import numpy as np

from emc_gym.data import Dataset
from emc_gym.jobs import each
from emc_gym.models.summary.boosting import cross_fit_boosting
from emc_gym.models.summary.convolutions import Convolutions
from emc_gym.models.summary.forest import Effort, cross_fit_forest
from emc_gym.models.summary.jumps import ONE_AT_THE_JUMP
from emc_gym.models.summary.member import CrossFitted, Examples, Pooled
from emc_gym.models.summary.ridge import Ridge, stage_steps
from emc_gym.progress import report

# Trees learn from a table of features at a few steps of each series.
_TABLE_ROWS = 24_000
_STEPS_PER_SERIES = 3, 32
_TABLE_VALUES = 60_000_000

_LEAST_FOREST_ROWS = 600
_SMALL_FOREST = Effort(trees=108, rows=1500, features=10, leaf=2)
_DEEP_FOREST = Effort(trees=144, rows=6000, features=40, leaf=1)
_FOREST_BESIDE_BOOSTING = Effort(trees=48, rows=4000, features=10, leaf=2)
# So many series can support greedier and deeper trees; or half as many, where short series make that cheap.
_DEEP_FROM = 600
_SHORT = 64  # Steps. Networks train on every one, so they too need short series.
_BOOSTING_FROM = 1500  # From this many series on, boosting takes the place of the forest on the whole series.
_HALVES_FROM = 25_000  # Series times labels. From here boosting fits two halves, for half the time of three thirds.

_NETWORK_SERIES = 200, 3000
# The networks' number and width: on few series, and on more, where the other members take most of the time.
_LARGE_NETWORKS = 6, 48
_SMALL_NETWORKS = 3, 32
_LARGE_NETWORKS_UNTIL = 600
_NETWORK_STEPS = 9000  # Updates times the length of a series.
_NETWORK_UPDATES = 150, 500

_STAGE_ROWS = 12_000
_STAGES = 12, 30
_STAGE_OUTPUTS = 600  # Stages times labels, which sets the size of the weights.
_RIDGE_SERIES = 12_000
_RIDGE_VALUES = 60_000_000
_AUDITION_FROM = 300  # From this many series on, convolutions must first show on a sample that they earn their time.
# They must save this share of the running features' squared error on all labels, or the second on one label.
_SAVING = 0.03
_SAVING_ON_ONE = 0.15
_LEAST_SAVING = 10.0  # A rare label's error is that of a few series, which luck can halve.

_ROWS_PER_SERIES = 2  # For each tree of the forest on the whole series.
_READINGS_PER_SERIES = 8  # And of that on the latest reading.

# The weights of each member's scores in the absence of evidence.
_FOREST_PRIOR = (0.4,)
_BOOSTING_PRIOR = (0.6,)
_LATEST_READING_PRIOR = (0.05, 0.1, 0.0, 0.0)
_CONVOLUTIONS_PRIOR = (0.5,)
_LINEAR_PRIOR = (0.1,)
_NETWORKS_PRIOR = (0.2,)


class Candidate(NamedTuple):
    """A member, with the weights of its scores in the absence of evidence."""

    fitted: CrossFitted
    prior: tuple[float, ...]


def table_shape(train: Dataset, n_features: int) -> tuple[int, int]:
    """The number of series, and of steps of each, for the trees' table."""
    per_series = int(np.clip(_TABLE_ROWS // len(train), *_STEPS_PER_SERIES))
    if train.last_steps(train.horizon).max() > _SHORT:
        per_series = max(per_series, ONE_AT_THE_JUMP)
    return max(_TABLE_VALUES // (per_series * n_features), 1), per_series


def train_members(examples: Examples, table: np.ndarray, seed: int) -> list[Candidate]:
    """In the order in which they are worth keeping. `table [n, K, F]` has features of the first n series."""
    # Torch uses one thread, so the networks train beside all the others.
    networks, others = each(
        lambda train: train(), [partial(_networks, examples, seed), partial(_trees_and_ridges, examples, table, seed)]
    )
    return others + networks


def _networks(examples: Examples, seed: int) -> list[Candidate]:
    fewest, most = _NETWORK_SERIES
    if len(examples.fold) < fewest or examples.lengths.max() > _SHORT:
        return []
    from emc_gym.models.summary.network_training import cross_fit_networks  # Only these need torch.

    size = _LARGE_NETWORKS if len(examples.fold) < _LARGE_NETWORKS_UNTIL else _SMALL_NETWORKS
    updates = int(np.clip(_NETWORK_STEPS / examples.lengths.max(), *_NETWORK_UPDATES))
    return [Candidate(cross_fit_networks(examples.first(most), *size, updates, seed), _NETWORKS_PRIOR)]


def _trees_and_ridges(examples: Examples, table: np.ndarray, seed: int) -> list[Candidate]:
    in_table = examples.first(len(table))
    candidates = [_whole_series_trees(in_table, table, seed)]
    report(0.4)
    candidates.append(_latest_reading_trees(in_table, table, seed))
    report(0.5)
    return candidates + _ridges(examples, seed)


def _forest(examples: Examples, table: np.ndarray, columns: np.ndarray, rows_per_series: int, seed: int) -> CrossFitted:
    deep_from = _DEEP_FROM // 2 if examples.lengths.max() <= _SHORT else _DEEP_FROM
    effort = _SMALL_FOREST if len(table) < deep_from else _DEEP_FOREST
    if len(table) >= _BOOSTING_FROM:
        effort = _FOREST_BESIDE_BOOSTING
    rows = int(np.clip(rows_per_series * len(table), _LEAST_FOREST_ROWS, effort.rows))
    return cross_fit_forest(examples, table, columns, effort._replace(rows=rows), seed)


def _whole_series_trees(examples: Examples, table: np.ndarray, seed: int) -> Candidate:
    if len(table) < _BOOSTING_FROM:
        return Candidate(_forest(examples, table, np.arange(table.shape[2]), _ROWS_PER_SERIES, seed), _FOREST_PRIOR)
    n_parts = 3 if len(table) * examples.data.n_labels < _HALVES_FROM else 2
    boosted = cross_fit_boosting(examples, table, n_parts, seed, lambda done: report(0.1 + 0.3 * done))
    return Candidate(boosted, _BOOSTING_PRIOR)


def _latest_reading_trees(examples: Examples, table: np.ndarray, seed: int) -> Candidate:
    """For labels that every reading reflects, a series is many examples."""
    deployed, by_fold = _forest(examples, table, examples.features.latest, _READINGS_PER_SERIES, seed + 1)
    pooled = partial(Pooled, n_labels=examples.data.n_labels)
    return Candidate(CrossFitted(pooled(deployed), [pooled(member) for member in by_fold]), _LATEST_READING_PRIOR)


def _ridges(examples: Examples, seed: int) -> list[Candidate]:
    n_series = len(examples.fold)
    most = min(_STAGE_ROWS // n_series, _STAGE_OUTPUTS // examples.data.n_labels)
    stages = stage_steps(examples.lengths, int(np.clip(most, *_STAGES)))
    affordable = _RIDGE_VALUES // (len(stages) * examples.features.size)
    linear = Ridge(examples.first(min(affordable, _RIDGE_SERIES)), stages)
    penalties, linear_errors = linear.pilot()
    candidates = [Candidate(linear.cross_fit(penalties), _LINEAR_PRIOR)]
    report(0.6)

    convolutions = Convolutions.fit(examples.data, examples.features.scaler, np.random.default_rng(seed))
    convolved = Ridge(examples.first(_RIDGE_SERIES), stages, convolutions)
    penalties, errors = convolved.pilot()
    if n_series < _AUDITION_FROM or _clearly_lower(errors, linear_errors):
        candidates.insert(0, Candidate(convolved.cross_fit(penalties), _CONVOLUTIONS_PRIOR))
    return candidates


def _clearly_lower(errors: np.ndarray, others: np.ndarray) -> bool:
    saved = others - errors
    on_one = saved > np.maximum(_SAVING_ON_ONE * others, _LEAST_SAVING)
    return bool(saved.sum() > _SAVING * others.sum() or on_one.any())
