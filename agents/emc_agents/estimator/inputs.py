"""Turns what a caller gives the estimator into data sets and readings. Whatever has names is matched by them."""

import sys
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from emc_gym import Dataset, Series, load
from emc_gym.data import Schema, checks
from emc_gym.data.matching import are_named, key, positions

if TYPE_CHECKING:
    from emc_agents.estimator.classifier import EarlyClassifier


def labelled(X: Any, Y: Any, groups: Any = None, horizon: int | None = None, like: Schema | None = None) -> Dataset:
    """The series to learn from. A DataFrame is read by the schema `like`, if there is one."""
    if _is_pandas(X, "DataFrame"):
        if not (Y is None or _is_pandas(Y, "DataFrame", "Series")) or not isinstance(groups, str | None):
            raise ValueError(
                "A DataFrame's series go by id, never by position: give Y as a DataFrame with an id column or "
                "index, and groups as the name of a column."
            )
        if Y is not None and Y.index.names == [None] and Y.index.inferred_type == "string" and "id" not in Y:
            Y = Y.rename_axis("id")  # An index of numbers could be positions, so it must be named.
        like = like or Schema()
        unset = ("axes", "left_out", "variables" if like.variable else "")  # A log need not mention every variable.
        options = {name: value for name, value in asdict(like).items() if name not in unset}
        return load(X, labels=Y, group=groups, horizon=horizon, **options)
    if not isinstance(X, Dataset):
        if Y is None:
            raise ValueError("fit requires y to be passed, but the target y is None. Only a Dataset holds its labels.")
        return _from_arrays(X, Y, groups=groups, horizon=horizon, label_names=_names(Y))
    if Y is not None:
        raise ValueError("A Dataset holds its own labels, so leave Y out.")
    data = X.subset()
    if groups is not None:
        data.groups = checks.group_ids(groups, len(data))
    if horizon is not None:
        data._horizon = checks.whole_number(horizon, "horizon")
    return data


def validation_series(validation: Any, train: Dataset) -> Dataset:
    """From a `Dataset`, `(X, Y)` or `(X, Y, groups)`."""
    if not isinstance(validation, Dataset):
        if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
            raise ValueError("validation must be a Dataset, (X, Y) or (X, Y, groups).")
        validation = labelled(*validation, like=train.schema)  # type: ignore[misc]
    _check_steps(validation, train.schema)
    return validation.with_variables(train.feature_names).with_labels(train.label_names)


def unlabelled(X: Any, classifier: "EarlyClassifier", ongoing: bool = False) -> Dataset:
    """The series to decide, with unknown labels. A DataFrame's are sorted by id."""
    if _is_pandas(X, "DataFrame"):
        from emc_gym.data.tables.new import parser_for, read_new

        steps = read_new(X, parser_for(classifier.schema_, classifier.feature_names_), classifier.horizon_, ongoing)
        if not (ongoing or steps.lengths.all()):
            raise ValueError(f"Series {steps.names[steps.lengths.argmin()]!r} has no reading of the model's variables.")
        return Dataset(
            Series.from_rows(steps.readings, steps.lengths), np.full(len(steps.names), np.nan), ids=steps.names
        )
    data = X if isinstance(X, Series) else _from_arrays(X, np.full(len(X) if hasattr(X, "__len__") else 0, np.nan))
    _check_steps(data, classifier.schema_)
    data = data.with_variables(classifier.feature_names_)
    if data.n_features != classifier.n_features_in_:
        raise ValueError(
            f"X has {data.n_features} features, but EarlyClassifier is expecting {classifier.n_features_in_} "
            "features as input. Its shape must be [series, steps, variables]."
        )
    return data


def readings(x: Any, feature_names: tuple[str, ...], n_series: int | None) -> np.ndarray:
    """One step of a stream as `[B, M]`. `n_series` is None for a single series."""
    if (names := _names(x)) is not None and (isinstance(x, Mapping) or are_named(feature_names)):
        x = np.ma.stack([checks.numbers(x[names[i]], str(names[i])) for i in positions(feature_names, names)], -1)
    values = checks.numbers(x, "A reading")
    shape = (len(feature_names),) if n_series is None else (n_series, len(feature_names))
    if values.shape != shape:
        raise ValueError(f"A reading must have shape {shape}, one value for each variable; got {values.shape}.")
    values = values.reshape(-1, len(feature_names))
    if np.isinf(values).any():
        name = feature_names[np.isinf(values).any(0).argmax()]
        raise ValueError(f"{name} is infinite or too large for float32. Use NaN for a reading that was not measured.")
    return values


def _is_pandas(value: Any, *kinds: str) -> bool:
    """Asking does not import pandas."""
    return "pandas" in sys.modules and isinstance(value, tuple(getattr(sys.modules["pandas"], kind) for kind in kinds))


def _names(value: Any) -> list[Any] | None:
    """The keys of a dict or Series, or the columns of a DataFrame, unless they only count from 0."""
    names = list(value.keys()) if hasattr(value, "keys") else []
    return None if names == list(range(len(names))) else names


def _from_arrays(X: Any, Y: Any, **keywords: Any) -> Dataset:
    """`X` may be a list with a DataFrame of variables for each series."""
    frames = isinstance(X, list | tuple) and X and all(_is_pandas(series, "DataFrame") for series in X)
    if not frames or (columns := _names(X[0])) is None:
        return Dataset(X, Y, **keywords)
    names = list(map(str, columns))
    if {"id", "time"} & set(map(key, names)):
        raise ValueError("A list of DataFrames may hold only variables. With id and time columns, pass one DataFrame.")
    return Dataset(
        [series.iloc[:, positions(names, series.columns)] for series in X], Y, feature_names=names, **keywords
    )


def _check_steps(data: Dataset, schema: Schema | None) -> None:
    if data.schema and schema and data.schema.variables and schema.variables:
        for name in ("step", "origin", "average"):
            if (theirs := getattr(data.schema, name)) != (ours := getattr(schema, name)):
                raise ValueError(
                    f"These series were read with {name}={theirs!r}, but the training series with {ours!r}."
                )
