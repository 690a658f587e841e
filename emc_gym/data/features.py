"""Series from another table, with the features that a training table's categories and counts gave."""

import numpy as np

from emc_gym.data.matching import key
from emc_gym.data.schema import Schema
from emc_gym.data.series import Series


def with_absent_values(series: Series, training: Schema | None) -> Series:
    """A category or a counted event that never occurs in these series gets its feature, which is 0."""
    if training is None or series.schema is None:
        return series
    present = set(map(key, series.feature_names))
    # For each absent feature, the column that says where it was not measured. An event log counts in every bin.
    like: dict[str, int | None] = {}
    if series.schema.variable:
        like = {name: None for name in training.counts() if key(name) not in present}
    own = {key(name): name for name, _ in series.schema.categories}
    for name, _ in training.categories:
        if key(name) in own:
            sibling = series.feature_names.index(series.schema.features_of([own[key(name)]])[0])
            like |= {feature: sibling for feature in training.features_of([name]) if key(feature) not in present}
    if not like:
        return series

    rows = series.rows()
    readings = series.readings[rows]
    zeros = [np.zeros_like(readings[:, 0]) if column is None else 0 * readings[:, column] for column in like.values()]
    times = None if series.times is None else series.times[rows]
    names = (*series.feature_names, *like)
    wider = Series.from_rows(
        np.column_stack((readings, *zeros)), series.lengths, feature_names=names, ids=series.ids, times=times
    )
    wider.schema = series.schema
    return wider
