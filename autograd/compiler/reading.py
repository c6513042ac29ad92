"""What can be learnt about code without running it: whose it is, and which names it mentions."""

from __future__ import annotations

import dis
import functools
import sys
import types
from typing import Any, NamedTuple

from .errors import is_installed, is_ours

_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_ATTR")
_WITHIN_A_TALLY = ("LOAD_CONST", "LOAD_SMALL_INT", "COPY", "BINARY_SUBSCR")


class Mentions(NamedTuple):
    variables: set[str]  # global ones
    attributes: set[str]  # and any other word that might be one, as in getattr(config, "rate")
    imports: set[str]
    used: set[str]  # read for more than a tally


@functools.lru_cache(maxsize=512)
def mentions(code: types.CodeType) -> Mentions:
    found = Mentions(set(), set(code.co_names), set(), set())
    steps = list(dis.get_instructions(code))
    for i, step in enumerate(steps):
        if step.opname in _LOADS[:2]:
            found.variables.add(step.argval)
        elif step.opname == "IMPORT_NAME":
            found.imports.add(step.argval)
        if step.opname == "LOAD_ATTR" or (
            step.opname in _LOADS and not _tallies(steps[i + 1 : i + 8])
        ):
            found.used.add(step.argval)
    for constant in code.co_consts:
        if isinstance(constant, str):
            found.attributes.add(constant)
        elif isinstance(constant, types.CodeType):
            for ours, inner in zip(found, mentions(constant), strict=True):
                ours |= inner
    return found


def _tallies(following: list[dis.Instruction]) -> bool:
    """Whether a variable is loaded for `n += 1`, `n[0] += 1` or `n.append(...)`."""
    step = next((step for step in following if step.opname not in _WITHIN_A_TALLY), following[0])
    return step.argrepr == "+=" or (step is following[0] and step.argval == "append")


def from_engine(thing: Any) -> bool:
    """Whether a module or a class is this package's."""
    if type(thing) is types.ModuleType:
        return thing.__name__.partition(".")[0] == "autograd"
    return isinstance(thing, type) and thing.__module__.partition(".")[0] == "autograd"


def module_of(kind: type) -> dict[str, Any]:
    return vars(sys.modules[kind.__module__]) if kind.__module__ in sys.modules else {}


class Authors:
    """Tells the modules apart, given the function that is being compiled."""

    def __init__(self, function: Any) -> None:
        self._home = (getattr(function, "__module__", None) or "").partition(".")[0]
        self._known: dict[int, bool] = {}

    def followed(self, module: dict[str, Any]) -> bool:
        """Whether a module is the user's, or is built on the engine; the engine itself is not."""
        if id(module) not in self._known:
            built_in = "<frozen" if module.get("__spec__") else ""
            filename = module.get("__file__") or built_in
            self._known[id(module)] = not is_ours(filename) and (
                not is_installed(filename)
                or self._at_home(module)
                or any(map(from_engine, list(module.values())))
            )
        return self._known[id(module)]

    def in_library(self, module: dict[str, Any]) -> bool:
        """Whether it is in someone else's package, whose functions nobody redefines."""
        return bool(module.get("__package__")) and not self._at_home(module)

    def _at_home(self, module: dict[str, Any]) -> bool:
        return bool(module.get("__name__", "").partition(".")[0] == self._home)


def code_of(member: Any) -> list[Any]:
    """The functions behind a member of a class."""
    if isinstance(member, property):
        return [member.fget, member.fset]
    if isinstance(member, staticmethod | classmethod):
        return [member.__func__]
    if isinstance(member, functools.partialmethod | functools.cached_property):
        return [member.func]
    is_function = isinstance(member, types.FunctionType) or is_compiled(member)
    return [member] if is_function else []


def is_compiled(thing: Any) -> bool:
    return from_engine(type(thing)) and "__wrapped__" in getattr(thing, "__dict__", ())
