"""How a dataclass declares what is stored of it: its fields, whose annotations are checked on loading.

Fields with `init=False` are those that fitting sets. A file has all of them, or none if the object was not fitted.
A class may add a method `check_loaded` for what annotations cannot say, such as shapes that must agree.
"""

from collections.abc import Callable
from dataclasses import Field
from types import UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import numpy as np

TRANSIENT = {"stored": False}
"""As a field's `metadata`: it is never stored, and so has its default after loading."""


class Condition(NamedTuple):
    description: str
    holds: Callable[[Any], Any]


Count = Annotated[int, Condition("at least 1", lambda value: value >= 1)]
Whole = Annotated[int, Condition("at least 0", lambda value: value >= 0)]
Finite = Annotated[float, Condition("finite", np.isfinite)]
Positive = Annotated[float, Condition("above 0", lambda value: 0 < value < np.inf)]
Share = Annotated[float, Condition("from 0 to 1", lambda value: 0 <= value <= 1)]
Floats = Annotated[np.ndarray, Condition("finite floats", lambda a: a.dtype.kind == "f" and np.isfinite(a).all())]
Limits = Annotated[np.ndarray, Condition("floats, not NaN", lambda a: a.dtype.kind == "f" and not np.isnan(a).any())]
Shares = Annotated[Floats, Condition("from 0 to 1", lambda a: ((a >= 0) & (a <= 1)).all())]
Indices = Annotated[np.ndarray, Condition("integers from 0", lambda a: a.dtype.kind in "iu" and (a >= 0).all())]
Steps = Annotated[Indices, Condition("rising steps", lambda a: a.ndim == 1 and (np.diff(a, prepend=0) > 0).all())]
Flags = Annotated[np.ndarray, Condition("booleans", lambda a: a.dtype == bool)]


def is_stored(declared: Field[Any]) -> bool:
    return bool(declared.metadata.get("stored", True))


def require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def require_shape(array: np.ndarray, *shape: int) -> None:
    require(array.shape == shape, f"an array has shape {array.shape} where {shape} is needed")


def check_value(value: Any, annotation: Any) -> None:
    """Raise a `ValueError` unless `value` is of this type and meets its `Condition`s."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is Any:
        return
    if origin is Annotated:
        check_value(value, arguments[0])
        for condition in arguments[1:]:
            require(condition.holds(value), f"must be {condition.description}")
    elif origin in (Union, UnionType):
        require(any(_is_a(value, option) for option in arguments), f"cannot be this {type(value).__name__}")
    else:
        expected = int | float if annotation is float else origin or annotation
        require(isinstance(value, expected), f"cannot be a {type(value).__name__}")
        for item, item_annotation in _items(value, origin, arguments):
            check_value(item, item_annotation)


def _is_a(value: Any, annotation: Any) -> bool:
    try:
        check_value(value, annotation)
    except ValueError:
        return False
    return True


def _items(value: Any, origin: Any, arguments: tuple[Any, ...]) -> list[tuple[Any, Any]]:
    """The contents of a container, each with its annotation."""
    if origin is dict:
        return [(item, arguments[1]) for item in value.values()]
    if origin is tuple and Ellipsis not in arguments:
        return list(zip(value, arguments, strict=True))
    if isinstance(value, list | tuple) and arguments:
        return [(item, arguments[0]) for item in value]
    return []
