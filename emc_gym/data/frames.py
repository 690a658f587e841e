"""Tables with named columns, from any library, as pandas DataFrames. Asking about an array imports nothing."""

import sys
from typing import Any

import numpy as np


def is_pandas(value: Any, *kinds: str) -> bool:
    """Whether `value` is one of these pandas classes, such as `"DataFrame"`."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, tuple(getattr(pandas, kind) for kind in kinds))


def as_pandas(value: Any) -> Any:
    """A Polars or Arrow table, or an array of records, as a pandas DataFrame. Anything else as it is."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        import pandas as pd

        return pd.DataFrame(value)
    if hasattr(value, "column_names") and hasattr(value, "to_pandas"):  # Arrow's tables and record batches.
        return value.to_pandas()
    if not hasattr(value, "columns") or is_pandas(value, "DataFrame"):
        return value
    import narwhals

    return narwhals.from_native(value, eager_only=True).to_pandas()


def names_of(value: Any) -> list[Any] | None:
    """The keys of a dict or a pandas Series, or the columns of a DataFrame, unless they only count from 0."""
    names = list(value.keys()) if hasattr(value, "keys") else []
    return None if names == list(range(len(names))) else names
