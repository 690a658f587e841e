"""The containers of an env's infos."""

from collections import OrderedDict
from typing import Any

import numpy as np


class Info(OrderedDict[str, Any]):
    """The info of one env: an ordinary dict, whose last one in an episode has more keys than the others.

    Minari refuses plain dicts whose keys change. Of this type it records the keys that `reset` gave.
    """

    __repr__ = dict.__repr__


def masked(info: dict[str, Any], mask: np.ndarray) -> dict[str, Any]:
    """Add Gymnasium's `_key` entries, which say which rows of a vector env have each key."""
    with_masks = dict(info)
    for key in info:
        with_masks["_" + key] = mask.copy()
    return with_masks
