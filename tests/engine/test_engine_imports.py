"""Imports point one way, and heavy libraries wait until they are needed."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import autograd as ag

ROOT = Path(__file__).parents[2]

# A module may import from its own part and from those before it.
ENGINE = [
    "operand", "snapshot", "tree", "mode", "op", "ops", "numpy_dispatch", "operators", "node",
    "group", "backprop", "scalar_sweep", "value", "tensor", "scalars", "targets", "composed",
    "fused", "functional", "custom", "random",
]  # fmt: skip
LEAVES = {"view": [], "check": ["view"], "compiler": []}


def files(package):
    return sorted(str(path.relative_to(ROOT)) for path in (ROOT / package).rglob("*.py"))


def names_used(file):
    """What a file takes from `autograd`, at run time: the name that follows `autograd.`."""
    tree, dotted = ast.parse((ROOT / file).read_text(encoding="utf-8")), []
    for node in ast.walk(tree):
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            node.body = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            dotted += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = ".".join(Path(file).parts[:-1])
            module = resolve_name("." * node.level + (node.module or ""), package)
            dotted += [f"{module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("ag", "autograd"):
            dotted.append(f"autograd.{node.attr}")
    names = {name.split(".")[1] for name in dotted if name.startswith("autograd.")}
    return names | {"nn" for name in dotted if name.split(".")[0] == "nn"}


@pytest.mark.parametrize("file", files("autograd"))
def test_imports_point_one_way(file):
    part = Path(file).parts[1].removesuffix(".py")
    if part in ENGINE:
        allowed = ENGINE[: ENGINE.index(part) + 1]
    else:
        allowed = ENGINE if part == "__init__" else [*ENGINE, part, *LEAVES[part]]
    assert names_used(file) <= set(allowed)


@pytest.mark.parametrize("file", files("nn"))
def test_nn_uses_public_names_alone(file):
    assert names_used(file) <= {"nn", "__file__", *ag.__all__}


def test_importing_the_engine_loads_nothing_heavy():
    code = "import sys, autograd; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split()
    heavy = {"mpmath", "graphviz", "pygraphviz", "llvmlite", "scipy", "matplotlib", "tqdm", "nn"}
    assert "autograd.fused" in loaded
    assert not set(loaded) & (heavy | {f"autograd.{leaf}" for leaf in LEAVES})
