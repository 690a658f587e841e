"""A monitor's file: NumPy's zip of arrays, one of which is a JSON document. Nothing in it is unpickled."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from emc_agents.estimator.drift import TrainingRanges
from emc_agents.estimator.stream import Stream
from emc_gym.files import atomic, check_zip_expansion

_FORMAT = 1
_DOCUMENT = "emc-gym-monitor"
_PROBE_SERIES = 16
_PROBE_STEPS = 12
_PROBE_ROUNDING = 1e-4  # Another processor may round a probability differently.


def write(path: Path, document: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    text = json.dumps(document | {"format": _FORMAT}, separators=(",", ":"))
    members: dict[str, Any] = arrays | {_DOCUMENT: np.frombuffer(text.encode(), np.uint8)}
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **members)


def read(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    check_zip_expansion(path)
    with path.open("rb") as stream, checked(path), np.lib.npyio.NpzFile(stream) as file:
        arrays = dict(file)
        document = json.loads(arrays.pop(_DOCUMENT).tobytes())
        found = document["format"]
    if found != _FORMAT:
        raise ValueError(f"{path} is a monitor's state of format {found}, but this emc-gym reads format {_FORMAT}.")
    return document, arrays


@contextmanager
def checked(path: Path) -> Iterator[None]:
    """Around whatever takes the file's contents on trust."""
    try:
        yield
    except Exception as error:  # Damage can surface as any error of zipfile's, json's or NumPy's.
        raise ValueError(f"{path} is not the state of a monitor, or is damaged ({error}).") from None


def probe(new_stream: Callable[[int], Stream], n_features: int, ranges: TrainingRanges | None) -> np.ndarray:
    """What a classifier makes of some fixed readings. That tells it from any other, even if it cannot be saved."""
    # NumPy promises that this generator's numbers never change.
    readings = np.random.RandomState(0).uniform(size=(_PROBE_STEPS, _PROBE_SERIES, n_features))
    if ranges is not None:
        low, high = np.nan_to_num([ranges.low, ranges.high], posinf=1, neginf=0)
        readings = low + (high - low) * readings
    stream = new_stream(_PROBE_SERIES)
    decisions = [stream.update(step) for step in readings]
    return np.array([(each.proba, each.labels) for each in decisions], float)


def probes_agree(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return ours.shape == theirs.shape and np.allclose(ours, theirs, atol=_PROBE_ROUNDING)
