"""Saves and loads dataclasses by their declared fields."""

import dataclasses
import zipfile
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_type_hints

from emc_gym.files import atomic, check_zip_expansion
from emc_gym.saving import archive
from emc_gym.saving.archive import FORMAT_VERSION, Record
from emc_gym.saving.fields import check_value, is_stored
from emc_gym.saving.types import MODULES

Types = Mapping[str, str]
"""For each stored name, the class as `"module:Class"`. A file can make no other class."""

Migration = Mapping[str, Callable[..., Record]]
"""For each stored name of one format, a function from its fields, as keywords, to a record of the next format."""


_OUR_MODULE = "module"
_USERS_MODULE = "users-module"


class MissingModuleError(ValueError):
    """A file holds the weights of a user's torch module, whose class was not given."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name

    def __str__(self) -> str:
        return f"The file holds the weights of a torch module, {self.name}. Load it with modules=[{self.name}]."


def save(root: object, path: Path, types: Types) -> None:
    """Write `root` atomically. An object that cannot be stored raises a `TypeError`."""
    record = _to_records(root, {location: name for name, location in types.items()}, {})
    with atomic(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        archive.write(file, record)


def load(path: Path, types: Types, migrations: Mapping[int, Migration], modules: Iterable[type] = ()) -> Any:
    """Read what `save` wrote. `migrations` has an entry for each earlier format, `modules` are users' own."""
    by_name = {module.__name__: module for module in modules}
    check_zip_expansion(path)
    with path.open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as file:
                document = archive.read_document(file)
                if document["format"] <= FORMAT_VERSION:
                    root = archive.read_root(file, document)
                    for older in range(document["format"], FORMAT_VERSION):
                        root = _converted(root, partial(_migrated, migrations[older]), {})
                    return _converted(root, partial(_built, types, by_name), {})
        except (ImportError, MissingModuleError):
            raise
        except Exception as error:  # Damage can surface as any error of zipfile's, zlib's, json's or NumPy's.
            raise ValueError(f"{path} is not a model saved by emc-gym, or is damaged ({error}).") from None
    raise ValueError(
        f"{path} has format {document['format']}, from emc-gym {document.get('emc-gym')}, "
        f"but this emc-gym reads formats up to {FORMAT_VERSION}. Upgrade it."
    )


def _stored_fields(cls: Any, fitted: bool) -> list[dataclasses.Field[Any]]:
    """Before fitting, an object is only its constructor's arguments."""
    return [field for field in dataclasses.fields(cls) if is_stored(field) and (fitted or field.init)]


def _each_item(container: Any, convert: Callable[[Any], Any]) -> Any:
    """A list, tuple or dict with its items converted. Anything else as it is."""
    if type(container) in (list, tuple):
        return type(container)(map(convert, container))
    if type(container) is dict:
        return {key: convert(item) for key, item in container.items()}
    return container


def _to_records(value: Any, names: Mapping[str, str], done: dict[int, tuple[Any, Record]]) -> Any:
    """`done` holds each object beside its record, so that its id stays its own."""
    if id(value) in done:
        return done[id(value)][1]
    if isinstance(value, type):
        return _module_record(value)
    convert = partial(_to_records, names=names, done=done)
    # An object that cannot be stored itself may offer an equivalent one.
    stored = value.storable() if hasattr(type(value), "storable") else value
    name = names.get(_location(type(stored)))
    if name is None:
        return _each_item(stored, convert)
    fitted = all(hasattr(stored, field.name) for field in _stored_fields(stored, fitted=True))
    record = Record(name, {f.name: convert(getattr(stored, f.name)) for f in _stored_fields(stored, fitted)})
    done[id(value)] = value, record
    return record


def _location(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def _module_record(cls: type) -> Record:
    for name, location in MODULES.items():
        if location == _location(cls):
            return Record(_OUR_MODULE, {"name": name})
    return Record(_USERS_MODULE, {"name": cls.__name__})


def _converted(value: Any, convert: Callable[[Record], Any], done: dict[Record, Any]) -> Any:
    """`value` with each record converted once, the innermost first."""
    recurse = partial(_converted, convert=convert, done=done)
    if not isinstance(value, Record):
        return _each_item(value, recurse)
    if value not in done:
        done[value] = convert(Record(value.type, recurse(value.fields)))
    return done[value]


def _migrated(migration: Migration, record: Record) -> Record:
    if record.type not in migration:
        raise ValueError(f"it holds the unknown type {record.type!r}")
    return migration[record.type](**record.fields)


def _built(types: Types, modules: Mapping[str, type], record: Record) -> Any:
    if record.type == _OUR_MODULE:
        return resolve_name(MODULES[record.fields["name"]])
    if record.type == _USERS_MODULE:
        if record.fields["name"] not in modules:
            raise MissingModuleError(record.fields["name"])
        return modules[record.fields["name"]]
    if record.type not in types:
        raise ValueError(f"it holds the unknown type {record.type!r}")
    cls = resolve_name(types[record.type])
    arguments = {field.name for field in _stored_fields(cls, fitted=False)}
    declared = {field.name for field in _stored_fields(cls, fitted=True)}
    if record.fields.keys() not in (arguments, declared):
        raise ValueError(
            f"its {record.type} lacks, or should not have: {', '.join(sorted(declared ^ set(record.fields)))}"
        )
    annotations = get_type_hints(cls, include_extras=True)
    for name, value in record.fields.items():
        try:
            check_value(value, annotations[name])
        except ValueError as error:
            raise ValueError(f"{name} of its {record.type} {error}") from None

    instance = cls(**{name: record.fields[name] for name in arguments})
    for name in record.fields.keys() - arguments:
        setattr(instance, name, record.fields[name])
    if record.fields.keys() == declared and hasattr(instance, "check_loaded"):
        instance.check_loaded()
    return instance
