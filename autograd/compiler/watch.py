"""The Python state that a recording took for granted: variables, attributes, lists and arrays.

It is found by following the names in the function's code, and in the code that those lead to.
Nodes are left to the trace, which reads them afresh on each call.
"""

from __future__ import annotations

import collections
import dis
import functools
import inspect
import itertools
import keyword
import operator
import random
import sys
import types
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..node import Node
from ..snapshot import same_bits
from .errors import is_installed, is_ours
from .source import Source
from .traced import Traced

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
SEQUENCES = (list, tuple, set, frozenset, collections.deque)
LISTING = ("vars", "__dict__", "asdict", "astuple")
LOOKUP_ERRORS = (AttributeError, LookupError, ValueError)  # deleted, or an empty cell


class Check(NamedTuple):
    name: str  # as the code spells it
    unchanged: str  # an expression
    container: Any = None


class _Names(NamedTuple):
    variables: frozenset[str]
    attributes: frozenset[str]
    loads: collections.Counter[str]


@functools.lru_cache(maxsize=512)
def _names_in(code: types.CodeType) -> _Names:
    variables, attributes, loads = set(), set(code.co_names), collections.Counter[str]()
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_ATTR"):
            loads[step.argval] += 1
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            variables.add(step.argval)
    for constant in code.co_consts:
        if isinstance(constant, str):  # getattr(config, "rate")
            attributes.add(constant)
        elif isinstance(constant, types.CodeType):
            inner = _names_in(constant)
            variables |= inner.variables
            attributes |= inner.attributes
            loads += inner.loads
    return _Names(frozenset(variables), frozenset(attributes), loads)


def _equal(a: Any, b: Any) -> bool:
    return type(a) is type(b) and repr(a) == repr(b)  # which tells -0.0 from 0.0


def _same_array(a: Any, b: Any) -> bool:
    return a.shape == b.shape and a.dtype == b.dtype and same_bits(a, b)


def _random_state(generator: Any) -> str:
    if isinstance(generator, np.random.Generator):
        return repr(generator.bit_generator.state)
    return repr(
        generator.getstate() if hasattr(generator, "getstate") else generator.get_state()[1:3]
    )


class Watch:
    """A set of checks, each true for as long as one thing stays as it is now."""

    def __init__(self, source: Source, function: Any, arguments: Iterable[Any]) -> None:
        source.namespace.update(is_=operator.is_, equal=_equal, same_array=_same_array)
        self.source = source
        self.checks: list[Check] = []
        self.loads = collections.Counter[str]()
        self._generators: list[tuple[Any, str]] = []
        self._attributes = {"__call__"}
        self._objects: list[tuple[Any, set[str]]] = []  # each with the attributes dealt with
        self._seen: dict[int, Any] = {}
        self._queue = [(root, "an argument") for root in (function, *arguments)]
        self._home = (getattr(function, "__module__", None) or "").partition(".")[0]
        while self._queue:
            while self._queue:
                self._visit(*self._queue.pop())
            for thing, done in self._objects:  # new code may have named more of their attributes
                self._follow_attributes(thing, done)
        if "random" in self._attributes:
            self._generators += [(rng, _random_state(rng)) for rng in (random, np.random)]

    def changed(self) -> list[Check]:
        def holds(expression: str) -> bool:
            try:
                return bool(eval(expression, self.source.namespace))
            except LOOKUP_ERRORS:
                return False

        return [] if holds(self.expression) else [c for c in self.checks if not holds(c.unchanged)]

    def drew_random_numbers(self) -> bool:
        return any(_random_state(generator) != state for generator, state in self._generators)

    @property
    def expression(self) -> str:
        return " and ".join(check.unchanged for check in self.checks) or "True"

    def _bind(self, name: str, place: str, value: Any, check: bool = True) -> None:
        """`place`, an expression, holds `value`."""
        if is_traced(value):
            return  # kept by the function for its own use; reading it later is an error
        if check:
            same = f"{place} is {self.source.name(value)}"
            if type(value) in (int, float, str) or isinstance(value, np.generic):
                same = f"({same} or equal({place}, {self.source.name(value)}))"
            self.checks.append(Check(name, same))
        self._queue.append((value, name))

    def _visit(self, thing: Any, name: str) -> None:
        if type(thing) is str:
            self._attributes.add(thing)
        if type(thing) in ATOMS or id(thing) in self._seen or isinstance(thing, Node | Traced):
            return
        self._seen[id(thing)] = thing
        ref = self.source.name
        if isinstance(thing, types.FunctionType):
            self._visit_function(thing)
        elif isinstance(thing, np.ndarray) and thing.dtype.kind == "O":
            self._visit_items(thing, f"{ref(thing)}.ravel()", list(thing.ravel()), name)
        elif isinstance(thing, np.ndarray):
            self.checks.append(Check(name, f"same_array({ref(thing)}, {ref(thing.copy('K'))})"))
        elif type(thing).__module__.startswith("pandas") and hasattr(thing, "equals"):
            self.checks.append(Check(name, f"{ref(thing)}.equals({ref(thing.copy(deep=True))})"))
        elif isinstance(thing, dict):
            self._visit_items(thing, f"{ref(thing)}.values()", list(thing.values()), name)
            self.checks.append(Check(name, f"[*{ref(thing)}] == {ref(list(thing))}", thing))
        elif isinstance(thing, SEQUENCES):
            self._visit_items(thing, ref(thing), list(thing), name)
        elif isinstance(thing, np.random.Generator | np.random.RandomState | random.Random):
            self._generators.append((thing, _random_state(thing)))
        elif isinstance(thing, types.MethodType):
            self._queue += [(thing.__func__, name), (thing.__self__, name)]
        elif isinstance(thing, functools.partial):
            self._queue += [(part, name) for part in (thing.func, thing.args, thing.keywords)]
        elif isinstance(thing, types.ModuleType):
            if self._is_users(vars(thing)):
                self._objects.append((thing, set()))
        elif not isinstance(thing, types.BuiltinFunctionType | np.generic | np.ufunc):
            self._objects.append((thing, set()))

    def _visit_items(self, container: Any, place: str, items: list[Any], name: str) -> None:
        ref = self.source.name
        plain = all(type(item) in ATOMS or isinstance(item, np.generic) for item in items)
        if type(container) is list and plain:
            self.checks.append(Check(name, f"{place} == {ref(items)}", container))
        elif not isinstance(container, tuple | frozenset):
            if type(container) is list and len(items) <= 8:
                same = [f"{place}[{i}] is {ref(item)}" for i, item in enumerate(items)]
            else:
                same = [f"all(map(is_, {place}, {ref(items)}))"]
            unchanged = " and ".join([f"len({place}) == {len(items)}", *same])
            self.checks.append(Check(name, unchanged, container))
        self._queue += [(item, name) for item in items if not plain or type(item) is str]

    def _is_users(self, module: dict[str, Any]) -> bool:
        """Whether a module is the user's, or is built on the engine; the engine itself is not."""
        filename = module.get("__file__") or ("<frozen" if module.get("__spec__") else "")
        if is_ours(filename):
            return False
        if not is_installed(filename) or module["__name__"].partition(".")[0] == self._home:
            return True
        return any(map(_from_engine, list(module.values())))

    def _visit_function(self, function: types.FunctionType) -> None:
        code, module, ref = function.__code__, function.__globals__, self.source.name
        users = self._is_users(module)
        if hasattr(function, "__wrapped__"):
            self._queue.append((function.__wrapped__, code.co_name))
            if not users:
                return
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if _is_filled(cell) and (users or callable(cell.cell_contents)):
                self._bind(name, f"{ref(cell)}.cell_contents", cell.cell_contents, users)
        if not users:
            return
        names = _names_in(code)
        self._attributes |= names.attributes
        self.loads += names.loads
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        self._queue += [(default, "a default argument") for default in defaults]
        # Nobody rebinds the functions and classes inside someone else's package.
        settled = module.get("__package__") and module["__name__"].partition(".")[0] != self._home
        for name in sorted(names.variables & module.keys()):
            value = module[name]
            fixed = isinstance(value, types.ModuleType) or (settled and callable(value))
            self._bind(name, f"{ref(module)}[{name!r}]", value, not fixed)

    def _follow_attributes(self, thing: Any, done: set[str]) -> None:
        own, ref = getattr(thing, "__dict__", {}), self.source.name
        kind = thing if isinstance(thing, type) else type(thing)
        classes = [c for c in kind.__mro__ if self._is_users(_module_of(c))]
        members = {name for c in classes for name in vars(c)}
        names = set(filter(_is_operator, members)) | self._attributes & {*own, *members}
        if not isinstance(thing, type | types.ModuleType):
            # Code may go through the attributes without naming them, as a model finds its layers.
            parts = {name for name, value in own.items() if _holds_parts(value)}
            if classes and parts and not done:
                self.checks.append(Check("attributes", f"len({ref(own)}) == {len(own)}"))
            if classes or _from_engine(kind):
                names |= parts
            if not parts and not callable(thing) and not self._attributes.isdisjoint(LISTING):
                names |= own.keys()
        for name in sorted(names - done):
            for c in classes:  # every override, since super() reaches them
                self._queue += [(function, name) for function in _code_of(vars(c).get(name))]
            found = inspect.getattr_static(thing, name, None)
            if isinstance(found, types.MemberDescriptorType):
                found = getattr(thing, name, found)
            is_code = _code_of(found) or inspect.isdatadescriptor(found)
            if name.startswith("__") or (is_code and (name not in own or thing is kind)):
                continue
            plain = name.isidentifier() and not keyword.iskeyword(name)
            place = f"{ref(thing)}.{name}" if plain else f"{ref(own)}[{name!r}]"
            self._bind(name, place, found, not (_from_engine(kind) or inspect.ismodule(found)))
        done |= names | {""}


def is_traced(value: Any) -> bool:
    return isinstance(value, Traced) or (isinstance(value, Node) and type(value._data) is Traced)


def _is_operator(name: str) -> bool:
    return name.startswith("__") and name not in ("__init__", "__repr__", "__reduce__", "__doc__")


def _code_of(member: Any) -> list[Any]:
    if isinstance(member, property):
        return [member.fget, member.fset]
    if isinstance(member, staticmethod | classmethod):
        return [member.__func__]
    return [member] if isinstance(member, types.FunctionType) else []


def _is_filled(cell: types.CellType) -> bool:
    return cell != types.CellType()


def _module_of(kind: type) -> dict[str, Any]:
    return vars(sys.modules[kind.__module__]) if kind.__module__ in sys.modules else {}


def _from_engine(thing: Any) -> bool:
    if isinstance(thing, types.ModuleType):
        return thing.__name__.partition(".")[0] == "autograd"
    return isinstance(thing, type) and thing.__module__.partition(".")[0] == "autograd"


def _holds_parts(value: Any, depth: int = 8) -> bool:
    """Whether this is, or holds, a node or something to call."""
    if isinstance(value, Node) or callable(value):
        return True
    if not depth or type(value) in ATOMS or isinstance(value, types.ModuleType):
        return False
    if not isinstance(value, SEQUENCES):
        value = (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values()
    return any(_holds_parts(item, depth - 1) for item in itertools.islice(value, 16))
