"""Turns what a caller gives the estimator into series and readings. Whatever has names is matched by them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from emc_agents.base import check_same_shape
from emc_agents.estimator import targets
from emc_gym import Dataset, Series, load
from emc_gym.data import Schema, checks
from emc_gym.data.classes import is_flat, one_hot
from emc_gym.data.features import with_absent_values
from emc_gym.data.frames import as_pandas, is_pandas, names_of
from emc_gym.data.matching import are_named, positions
from emc_gym.data.precision import narrowed


def labelled(
    X: Any, Y: Any, groups: Any = None, horizon: int | None = None, like: Schema | None = None, classes: Any = None
) -> Dataset:
    """The series to learn from. If they are given, a DataFrame is read by the schema `like`, and `Y` as `classes`."""
    X = as_pandas(X)
    Y = as_pandas(Y)
    if is_pandas(X, "DataFrame"):
        return _from_table(X, Y, groups, horizon, like or Schema())
    if not isinstance(X, Dataset):
        if Y is None:
            raise ValueError("fit requires y to be passed, but the target y is None. Only a Dataset holds its labels.")
        return Dataset(X, Y, groups=groups, horizon=horizon, classes=classes if is_flat(Y) else None)
    # scikit-learn's scorers want the labels beside the series.
    if X.classes is not None and is_flat(Y):
        Y = one_hot(Y, X.classes)
    if Y is not None and not np.array_equal(checks.label_matrix(Y, len(X)), X.Y, equal_nan=True):
        raise ValueError("A Dataset holds its own labels, and y differs from them. Leave y out.")
    data = X if groups is None else X.with_groups(groups)
    return data if horizon is None else data.with_horizon(checks.horizon_for(horizon, data.lengths))


def validation_series(validation: Dataset, train: Dataset) -> Dataset:
    """With the training series' variables and labels, in their order."""
    validation = with_variables(validation, train.schema, train.feature_names)
    return validation.with_classes(train.classes) if train.exclusive else validation.with_labels(train.label_names)


def with_variables(data: Dataset, schema: Schema | None, feature_names: tuple[str, ...]) -> Dataset:
    """With the variables of training series that have this schema."""
    _check_steps(data, schema)
    wider = with_absent_values(data, schema)
    if wider is not data:
        names = "horizon", "groups", "label_names", "onsets", "classes"
        data = Dataset(wider, data.Y, **{name: getattr(data, name) for name in names})
    return data.with_variables(feature_names)


def like_training(X: Any, y: Any, groups: Any, schema: Any, classes: np.ndarray | None, exclusive: bool) -> Dataset:
    """Further labelled series, whose 1-D `y` need not hold every one of the training series' classes."""
    if exclusive:
        return labelled(X, y, groups, like=schema, classes=classes).with_classes(classes)
    return labelled(X, targets.encoded(y, classes), groups, like=schema)


def validation_parts(validation: Any) -> tuple[Any, Any, Any]:
    """X, y and the groups."""
    if isinstance(validation, Dataset):
        return validation, None, None
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise ValueError("validation must be a Dataset, (X, y) or (X, y, groups).")
    X, y, *groups = validation
    return X, y, groups[0] if groups else None


def given_validation(validation: Any, train: Dataset, classes: np.ndarray | None) -> Dataset:
    if not isinstance(validation, Dataset):
        validation = like_training(*validation_parts(validation), train.schema, classes, train.exclusive)
    val = validation_series(validation, train)
    check_same_shape(train, val)
    return val


def unlabelled(
    X: Any, schema: Schema | None, feature_names: tuple[str, ...], horizon: int | None, ongoing: bool, dtype: np.dtype
) -> Series:
    """The series to decide, with the variables of a classifier that has this schema. A DataFrame's are sorted by id."""
    X = as_pandas(X)
    if is_pandas(X, "DataFrame"):
        from emc_gym.data.tables.unlabelled import parser_for, read_series  # It imports pandas.

        series = read_series(X, parser_for(schema, feature_names), horizon, ongoing, dtype)
        if not ongoing and not series.lengths.all():
            assert series.ids is not None
            empty = str(series.ids[series.lengths.argmin()])
            raise ValueError(f"Series {empty!r} has no reading of the model's variables.")
        return series
    series = Series(X, dtype=dtype)
    _check_steps(series, schema)
    series = with_absent_values(series, schema).with_variables(feature_names)
    if series.n_features != len(feature_names):
        raise ValueError(
            f"X has {series.n_features} features, but EarlyClassifier is expecting {len(feature_names)} "
            "features as input. Its shape must be [series, steps, variables]."
        )
    return series


def readings(x: Any, feature_names: tuple[str, ...], n_series: int | None, dtype: np.dtype) -> np.ndarray:
    """One step of a stream as `[B, M]`. `n_series` is None for a single series."""
    values = checks.numbers(
        x if type(x) is np.ndarray and not x.dtype.names else _in_order(x, feature_names), "A reading"
    )
    shape = (len(feature_names),) if n_series is None else (n_series, len(feature_names))
    if values.shape != shape:
        raise ValueError(f"A reading must have shape {shape}, one value for each variable; got {values.shape}.")
    values = narrowed(values.reshape(-1, len(feature_names)), dtype)
    if np.count_nonzero(np.isinf(values)):
        name = feature_names[np.isinf(values).any(0).argmax()]
        raise ValueError(f"{name} is infinite or too large for float32. Use NaN for a reading that was not measured.")
    return values


def _in_order(x: Any, feature_names: tuple[str, ...]) -> Any:
    x = _with_keys(x, feature_names)
    names = names_of(x)
    if names is None or not (isinstance(x, Mapping) or are_named(feature_names)):
        return x
    return np.stack([checks.numbers(x[names[i]], str(names[i])) for i in positions(feature_names, names)], axis=-1)


def _with_keys(x: Any, feature_names: tuple[str, ...]) -> Any:
    """A table of any library as pandas', and a named tuple or a NumPy record as a dict."""
    if isinstance(x, tuple) and hasattr(x, "_asdict") and are_named(feature_names):
        return x._asdict()
    if isinstance(x, np.void) and x.dtype.names:
        return dict(zip(x.dtype.names, x.item(), strict=True))
    return as_pandas(x)


def _from_table(X: Any, Y: Any, groups: Any, horizon: int | None, like: Schema) -> Dataset:
    if not (Y is None or is_pandas(Y, "DataFrame", "Series")) or not isinstance(groups, str | None):
        raise ValueError(
            "A DataFrame's series go by id, never by position: give y as a DataFrame with an id column or "
            "index, and groups as the name of a column. To cross-validate, pass emc_gym.load(frame)."
        )
    if Y is not None and Y.index.names == [None] and Y.index.inferred_type == "string" and "id" not in Y:
        Y = Y.rename_axis("id")  # An index of numbers could be positions, so it must be named.
    if not like.variables:
        return load(X, labels=Y, group=groups, horizon=horizon)
    from emc_gym.data.tables.labelled import read_dataset  # It imports pandas.

    return read_dataset(X, like, settled=True, labels=Y, group=groups, horizon=horizon)


def _check_steps(series: Series, schema: Schema | None) -> None:
    """Series from a table must have been cut into steps as the training series were."""
    if not (series.schema and schema and series.schema.variables and schema.variables):
        return
    for name in ("step", "origin", "average", "sum"):
        theirs = getattr(series.schema, name)
        ours = getattr(schema, name)
        if theirs != ours:
            raise ValueError(f"These series were read with {name}={theirs!r}, but the training series with {ours!r}.")
