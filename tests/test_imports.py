"""Imports run one way: down the layers, and in no circle within one. Those inside functions count too."""

import ast
from graphlib import TopologicalSorter

from support.corpus import ROOT

LAYERS = [
    "cli pytest_plugin",
    "__init__",
    "api patterns",
    "stand_in",
    "triton_backend",
    "profiling",
    "targets",
    "runtime",
    # Interpreters share no code with what they check, or they would share its bugs.
    "lowering interpreters",
    "transforms",
    "rewriting",
    "analysis",
    "passes",
    "syntax",
    "dialects",
    "universe",
    "dtypes errors forks garbage limits processors status timing version",
]
DEPTHS = {part: depth for depth, layer in enumerate(LAYERS) for part in layer.split()}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "tilewright").rglob("*.py")
}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path}:{node.lineno}: a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


IMPORTS = {module: MODULES.keys() & imports_of(path) for module, path in MODULES.items()}


def part_of(module):
    return f"{module}.__init__".split(".")[1]


def may_import(part, other):
    if (part, other) == ("interpreters", "transforms"):
        return False
    return part == other or DEPTHS[part] < DEPTHS[other]


def test_imports_run_down_the_layers():
    assert set(map(part_of, MODULES)) == set(DEPTHS)
    edges = ((module, other) for module, others in IMPORTS.items() for other in others)
    assert not [f"{a} imports {b}" for a, b in edges if not may_import(part_of(a), part_of(b))]


def test_no_modules_import_each_other():
    assert set(TopologicalSorter(IMPORTS).static_order()) == set(MODULES)
