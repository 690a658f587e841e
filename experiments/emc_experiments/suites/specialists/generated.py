"""Series of any size, whose four labels show in different ways."""

import numpy as np

_LABELS = 4
_PREVALENCE = 0.35
_SHIFT = 0.4
_RHYTHM_HEIGHT = 0.8
_RHYTHM_PERIOD = 8
_EVENT_HEIGHT = 5.0
_WIDER_SPREAD = 1.4


def generate(n_series: int, length: int, n_variables: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """`X` and `Y`. In unit noise, the labels are a shift, a rhythm, a late event and a wider spread."""
    rng = np.random.default_rng(seed)
    Y = rng.random((n_series, _LABELS)) < _PREVALENCE
    X = rng.standard_normal((n_series, length, n_variables), np.float32)
    has_shift, has_rhythm, has_event, has_spread = (np.flatnonzero(column) for column in Y.T)
    # Each label has a variable of its own, if there are enough.
    shifted, rhythmic, eventful, spread = (X[:, :, label % n_variables] for label in range(_LABELS))

    spread[has_spread] *= _WIDER_SPREAD
    shifted[has_shift] += _SHIFT
    phase = rng.random((len(has_rhythm), 1))
    rhythmic[has_rhythm] += _RHYTHM_HEIGHT * np.sin(2 * np.pi * (np.arange(length) / _RHYTHM_PERIOD + phase))
    eventful[has_event, rng.integers(length // 2, length, len(has_event))] += _EVENT_HEIGHT
    return X, Y.astype(np.uint8)
