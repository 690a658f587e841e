"""The container: a zip of one JSON document, `.npy` arrays, and scikit-learn estimators as skops writes them."""

import json
import zipfile
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

FORMAT_VERSION = 2
_DOCUMENT = "emc-gym.json"
_SEQUENCES = {"list": list, "tuple": tuple}


@dataclass(eq=False)
class Record:
    """A stored object: the name of its type, and its fields."""

    type: str
    fields: dict[str, Any]


def write(archive: zipfile.ZipFile, root: Record) -> None:
    document = {"format": FORMAT_VERSION, "emc-gym": version("emc-gym"), "root": _Writer(archive).encode(root)}
    archive.writestr(_DOCUMENT, json.dumps(document, allow_nan=False))


def read_document(archive: zipfile.ZipFile) -> dict[str, Any]:
    """Its `format`, the version of `emc-gym` that wrote it (from format 2 on), and the still encoded `root`."""
    return dict(json.loads(archive.read(_DOCUMENT)))


def read_root(archive: zipfile.ZipFile, document: dict[str, Any]) -> Record:
    return _Reader(archive).decode(document["root"])


class _Writer:
    """Turns a value into JSON. All but strings, finite numbers and None become `[kind, ...]`."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._numbers: dict[int, int] = {}  # By id, so that what is held twice is stored once.

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not np.isfinite(value):
            return ["float", str(value)]
        if value is None or isinstance(value, str | int | float):
            return value
        if type(value) in _SEQUENCES.values():
            return [type(value).__name__, *map(self.encode, value)]
        if isinstance(value, dict):
            return ["dict", *([self.encode(key), self.encode(item)] for key, item in value.items())]
        if id(value) in self._numbers:
            return ["same", self._numbers[id(value)]]
        number = len(self._numbers)
        self._numbers[id(value)] = number
        return self._encode_numbered(value, number)

    def _encode_numbered(self, value: Any, number: int) -> list[Any]:
        if isinstance(value, Record):
            return ["object", number, value.type, {name: self.encode(item) for name, item in value.fields.items()}]
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            with self._archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, value, allow_pickle=False)
            return ["array", number]
        if hasattr(value, "get_params"):
            from emc_gym.saving.trusted import dump_estimator  # skops is slow to import.

            self._archive.writestr(f"{number}.skops", dump_estimator(value))
            return ["estimator", number]
        raise TypeError(f"A {type(value).__name__} is not one of emc-gym's own types, so it cannot be saved safely.")


class _Reader:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._by_number: dict[int, object] = {}

    def decode(self, encoded: Any) -> Any:
        if not isinstance(encoded, list):
            return encoded
        kind, *parts = encoded
        if kind == "float":
            return float(parts[0])
        if kind in _SEQUENCES:
            return _SEQUENCES[kind](map(self.decode, parts))
        if kind == "dict":
            return {self.decode(key): self.decode(item) for key, item in parts}
        if kind == "slice":
            return slice(*parts)
        number = parts[0]
        if kind != "same":
            self._by_number[number] = self._decode_numbered(kind, *parts)
        return self._by_number[number]

    def _decode_numbered(self, kind: str, number: int, type_name: str = "", fields: Any = None) -> object:
        if kind == "array":
            with self._archive.open(f"{number}.npy") as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
                member.read()  # The checksum is tested at the member's end.
            return array
        if kind == "estimator":
            from emc_gym.saving.trusted import load_estimator

            return load_estimator(self._archive.read(f"{number}.skops"))
        return Record(type_name, {name: self.decode(item) for name, item in fields.items()})
