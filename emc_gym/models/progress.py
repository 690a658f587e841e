"""How a long fit tells how far it is."""

from collections.abc import Callable

Progress = Callable[[float], object]
"""Called with the share of the work that is done, from 0 to 1."""


def no_progress(share: float) -> None:
    pass
