"""Imports point one way, private fields stay private, and importing changes nothing."""

import ast
import graphlib
import re
import subprocess
import sys
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import autograd as ag

ROOT = Path(__file__).parents[2]

# A module may import from its own part and from those before it.
ENGINE = [
    "mode", "collector", "callables", "operands", "op", "ops", "node", "group", "frontend",
    "gradients", "backprop", "tensor", "value", "signatures", "linalg", "losses", "composed_layers",
    "composed", "fused", "functional", "random",
]  # fmt: skip
LEAVES = {
    "rewriting": [],
    "view": [],
    "check": ["view", "rewriting"],
    "derivation": ["view", "check", "rewriting"],
    "compiler": [],
}


def files(*packages):
    return sorted(
        path.relative_to(ROOT).as_posix() for p in packages for path in (ROOT / p).rglob("*.py")
    )


def nodes(file):
    return list(ast.walk(ast.parse((ROOT / file).read_text(encoding="utf-8"))))


def imported(file):
    """Every dotted name that a file imports: also inside functions, and for the type checker."""
    package = ".".join(Path(file).parts[:-1])
    for node in nodes(file):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def names_used(file):
    """What a file takes from `autograd`: the name that follows `autograd.`."""
    dotted = list(imported(file))
    for node in nodes(file):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("ag", "autograd"):
            dotted.append(f"autograd.{node.attr}")
    names = {name.split(".")[1] for name in dotted if name.startswith("autograd.")}
    return names | {"nn" for name in dotted if name.split(".")[0] == "nn"}


@pytest.mark.parametrize("file", files("autograd"))
def test_imports_point_one_way(file):
    part = Path(file).parts[1].removesuffix(".py")
    if part in ENGINE:
        allowed = ENGINE[: ENGINE.index(part) + 1]
    else:
        allowed = [*ENGINE, *LEAVES] if part == "__init__" else [*ENGINE, part, *LEAVES[part]]
    assert names_used(file) <= set(allowed)


def test_no_module_is_in_an_import_cycle():
    modules = {
        file.removesuffix(".py").removesuffix("/__init__").replace("/", "."): file
        for file in files("autograd", "nn")
    }
    graph = {
        module: {name if name in modules else name.rpartition(".")[0] for name in imported(file)}
        for module, file in modules.items()
    }
    assert "autograd.node" in graph["autograd.backprop"]
    graphlib.TopologicalSorter(graph).prepare()  # which raises, and names the cycle


def test_nn_uses_documented_names_alone():
    manual = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    documented = set(re.findall(r"(?:`?ag\.|`)(\w+)", manual))
    assert set(ag.__all__) <= documented
    assert set().union(*map(names_used, files("nn"))) <= {"nn", *ag.__all__}


@pytest.mark.parametrize("file", files("nn", *(f"autograd/{leaf}" for leaf in LEAVES)))
def test_only_the_engine_touches_a_nodes_private_fields(file):
    slots = [*ag.Value.__mro__, *ag.Tensor.__mro__]
    private = {name for c in slots for name in vars(c).get("__slots__", ()) if name[0] == "_"}
    assert {"_data", "_grad", "_a", "_lent"} <= private
    text = (ROOT / file).read_text(encoding="utf-8")
    assert not set(re.findall(r"(?<!self)\.(_\w+)", text)) & private


def test_a_class_name_has_one_meaning():
    classes = Counter(
        node.name.lstrip("_")
        for file in files("autograd")
        for node in nodes(file)
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in classes.items() if count > 1] == []


def run(code):
    return subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split()


def test_importing_the_engine_loads_nothing_heavy():
    loaded = run("import sys, autograd; print(*sys.modules)")
    heavy = {"mpmath", "graphviz", "pygraphviz", "llvmlite", "scipy", "matplotlib", "tqdm", "nn"}
    assert "autograd.fused" in loaded
    assert not set(loaded) & (heavy | {f"autograd.{leaf}" for leaf in LEAVES})


def test_importing_allocates_no_large_block_and_leaves_the_path_alone():
    (peak,) = run(
        "import sys, tracemalloc, numpy.random\n"
        "sys.path = tuple(sys.path)\n"  # so that any edit raises
        "tracemalloc.start()\n"
        "import nn\n"
        "print(tracemalloc.get_traced_memory()[1])"
    )
    assert int(peak) < 10_000_000
