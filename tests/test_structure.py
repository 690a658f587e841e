"""Imports run one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = [ROOT / "emc_gym", ROOT / "agents" / "emc_agents", ROOT / "experiments" / "emc_experiments"]
FILES = {
    ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for package in PACKAGES
    for path in package.rglob("*.py")
}


def imports_of(module):
    """Wherever they stand: at the top, inside a function, or for type checking only."""
    names = set()
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            parts = (f"{node.module}.{alias.name}" for alias in node.names)
            names |= {part if part in FILES else node.module for part in parts}
    return names


def test_there_are_no_import_circles():
    order = list(TopologicalSorter({module: imports_of(module) & FILES.keys() for module in FILES}).static_order())
    assert order.index("emc_gym.cost") < order.index("emc_agents.base") < order.index("emc_experiments.cli")


def test_a_package_imports_none_above_it():
    above = {"emc_gym": ("emc_agents", "emc_experiments", "stable_baselines3"), "emc_agents": ("emc_experiments",)}
    for module in FILES:
        forbidden = above.get(module.partition(".")[0], ())
        assert not [name for name in imports_of(module) if name.startswith(forbidden)], module
