"""Objects as arrays and JSON in one zip file. Reading it runs no code from the file."""

import json
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from emc_gym.files import atomic

FORMAT_VERSION = 1
_DOCUMENT = "emc-gym.json"
_SEQUENCES = {"list": list, "tuple": tuple}
_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}

AnyClass = TypeVar("AnyClass", bound=type)


def storable(name: str) -> Callable[[AnyClass], AnyClass]:
    """Let a class's instances be stored under `name`, which must never change.

    Their attributes are stored, less those in the class's `transient`. A class whose attributes cannot be
    stored defines `stand_in()` instead, which returns an equivalent object that can.
    """

    def register(cls: AnyClass) -> AnyClass:
        _CLASSES[name], _NAMES[cls] = cls, name
        return cls

    return register


def save(root: object, path: Path) -> None:
    """Write `root` atomically. An object that cannot be stored raises a `TypeError`."""
    with atomic(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        document = {"format": FORMAT_VERSION, "root": _Writer(archive).encode(root)}
        archive.writestr(_DOCUMENT, json.dumps(document, allow_nan=False))


def load(path: Path, imports: Iterable[object] = ()) -> Any:
    """A class is registered on import, so `imports` is advanced while the file names an unknown one."""
    with path.open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                document = json.loads(archive.read(_DOCUMENT))
                if document["format"] <= FORMAT_VERSION:
                    return _Reader(archive, imports).decode(document["root"])
        except Exception as error:  # Damage can surface as any error of zipfile's, zlib's, json's or NumPy's.
            raise ValueError(f"{path} is not a model saved by emc-gym, or is damaged ({error}).") from None
    raise ValueError(f"{path} has format {document['format']}, but this emc-gym reads {FORMAT_VERSION}. Upgrade it.")


class _Writer:
    """Turns a value into JSON. All but strings, finite numbers and None become `[kind, ...]`."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._seen: dict[int, tuple[int, object]] = {}  # Holds each object too, so that its id stays its own.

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
        if isinstance(value, slice):
            return ["slice", *map(self.encode, (value.start, value.stop, value.step))]
        if id(value) in self._seen:
            return ["same", self._seen[id(value)][0]]
        number = len(self._seen)
        self._seen[id(value)] = number, value
        return self._encode_object(value.stand_in() if hasattr(value, "stand_in") else value, number)

    def _encode_object(self, value: Any, number: int) -> list[Any]:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            with self._archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, value, allow_pickle=False)
            return ["array", number]
        if type(value) in _NAMES:
            left_out = getattr(value, "transient", ())
            attributes = {name: self.encode(item) for name, item in vars(value).items() if name not in left_out}
            return ["object", number, _NAMES[type(value)], attributes]
        if hasattr(value, "get_params"):
            from emc_gym.trusted import dump_estimator  # skops is slow to import.

            self._archive.writestr(f"{number}.skops", dump_estimator(value))
            return ["estimator", number]
        raise TypeError(f"A {type(value).__name__} is not one of emc-gym's own types, so it cannot be saved safely.")


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, imports: Iterable[object]) -> None:
        self._archive, self._imports = archive, iter(imports)
        self._seen: dict[int, object] = {}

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
            return slice(*map(self.decode, parts))
        if kind != "same":
            self._seen[parts[0]] = self._decode_object(kind, *parts)
        return self._seen[parts[0]]

    def _decode_object(self, kind: str, number: int, name: str = "", attributes: Any = None) -> object:
        if kind == "array":
            with self._archive.open(f"{number}.npy") as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
                member.read()  # The checksum is tested at the member's end.
            return array
        if kind == "estimator":
            from emc_gym.trusted import load_estimator

            return load_estimator(self._archive.read(f"{number}.skops"))
        if name not in _CLASSES and not any(name in _CLASSES for _ in self._imports):
            raise ValueError(f"it holds the unknown type {name!r}")
        instance: object = object.__new__(_CLASSES[name])
        vars(instance).update({attribute: self.decode(item) for attribute, item in attributes.items()})
        return instance
