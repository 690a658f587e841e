"""Compiles the loops that NumPy cannot vectorise."""

from collections.abc import Callable
from typing import Any

import numba

# Sums may be reordered, so that they can use vector instructions. NaN and infinity keep their meaning.
_REORDERED = {"reassoc", "contract", "nsz"}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba, with the machine code cached on disk and the GIL released.

    A kernel checks no index, so its caller must. The cache notices changes to a kernel's own file only,
    so it must call no kernel in another.
    """
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": _REORDERED}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        return numba.njit(**options)(function)
