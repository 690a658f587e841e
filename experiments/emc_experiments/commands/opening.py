"""A saved classifier, for the commands that take one."""

from pathlib import Path
from pkgutil import resolve_name

from emc_agents import EarlyClassifier
from emc_gym.saving.objects import MissingModuleError


def open_model(model: Path, module: str | None) -> EarlyClassifier:
    try:
        modules = [] if module is None else [resolve_name(module)]
    except AttributeError as error:
        raise ValueError(f"Cannot import {module!r}: {error}.") from None
    try:
        return EarlyClassifier.load(model, modules)
    except MissingModuleError as error:
        raise ValueError(f"{model} holds the weights of a torch module. Give --module my_module:{error.name}") from None
