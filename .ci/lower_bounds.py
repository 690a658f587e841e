"""Print each dependency of pyproject.toml pinned to its lower bound, as a requirements file for pip."""

import tomllib
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

PYPROJECT = Path(__file__).parents[1] / "pyproject.toml"


def pin_to_lower_bound(dependency: str) -> Requirement:
    requirement = Requirement(dependency)
    bounds = [specifier.version for specifier in requirement.specifier if specifier.operator == ">="]
    if len(bounds) != 1:
        raise SystemExit(f"{dependency!r} in pyproject.toml needs one lower bound, written with >=.")
    requirement.specifier &= f"=={bounds[0]}"
    return requirement


def tested_dependencies(project: dict[str, Any]) -> list[str]:
    """The required dependencies, and those of the extras that `dev` installs."""
    extras = project["optional-dependencies"]
    dependencies = list(project["dependencies"])
    for requirement in map(Requirement, extras["dev"]):
        if requirement.name == project["name"]:
            for extra in sorted(requirement.extras):
                dependencies += extras[extra]
    return dependencies


if __name__ == "__main__":
    project = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]
    for dependency in tested_dependencies(project):
        print(pin_to_lower_bound(dependency))
