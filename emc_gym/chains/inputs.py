"""Reads X and Y in the forms that users hold them."""

from typing import Any

import narwhals
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_dataframe
from scipy import sparse
from sklearn.utils import check_array


def with_readable_names(table: Any) -> Any:
    """A Polars or Arrow table as a pandas DataFrame, whose column names scikit-learn checks. Anything else as it is."""
    if isinstance(table, np.ndarray) or is_pandas_dataframe(table) or not is_into_dataframe(table):
        return table
    return narwhals.from_native(table, eager_only=True).to_pandas()


def read_targets(y: Any) -> tuple[np.ndarray, list[Any] | None]:
    """`y` as a dense array with NaN for every kind of missing value, and its column names if it has any."""
    y = with_readable_names(y)
    names = list(y.columns) if hasattr(y, "columns") else None
    Y = check_array(y, accept_sparse="csr", ensure_all_finite=False, ensure_2d=False, dtype=None, input_name="y")
    if sparse.issparse(Y):
        Y = Y.toarray()
    if Y.dtype == object:
        import pandas as pd

        Y = np.where(pd.isna(Y), np.nan, Y)
    return Y, names


def in_fitted_order(Y: np.ndarray, names: list[Any] | None, fitted_names: list[Any]) -> np.ndarray:
    """`Y [N, L]` with its columns matched by name if both it and the fitted Y have names, and else by position."""
    if Y.shape[1] != len(fitted_names):
        raise ValueError(f"Y has {Y.shape[1]} columns, but {len(fitted_names)} labels were fitted.")
    if names is None or names == fitted_names:
        return Y
    if set(names) == set(fitted_names):
        return Y[:, [names.index(name) for name in fitted_names]]
    positions = list(range(len(names)))
    if positions in (names, fitted_names):
        return Y
    raise ValueError(f"Y has the columns {names}, but {fitted_names} were fitted.")
