"""The Python state that a recording took for granted: variables, attributes, lists and arrays.

It is found by following the names in the function's code, and in the code that those lead to.
The numbers in nodes are left to the trace, which reads them afresh on each call.
"""

from __future__ import annotations

import collections
import functools
import inspect
import io
import itertools
import keyword
import operator
import random
import sys
import types
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..frontend import slots
from ..node import Node
from ..operands.snapshot import same_bits
from ..tensor import Tensor
from .reading import Authors, code_of, from_engine, is_compiled, mentions, module_of
from .source import Source
from .traced import Traced, is_traced

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
SEQUENCES = (list, tuple, set, frozenset, collections.deque)
LISTING = frozenset(
    {"vars", "__dict__", "getattr", "asdict", "astuple"}
)  # reach unnamed attributes
LOOKUP_ERRORS = (AttributeError, LookupError, ValueError)  # deleted, or an empty cell


class Check(NamedTuple):
    name: str  # as the code spells it
    unchanged: str  # an expression
    holds: Any = None  # the value, or the container
    place: str | None = None  # if it can be assigned to


def _equal(a: Any, b: Any) -> bool:
    return type(a) is type(b) and repr(a) == repr(b)  # which tells -0.0 from 0.0


def _same_array(a: Any, b: Any) -> bool:
    return a.shape == b.shape and a.dtype == b.dtype and same_bits(a, b)


class Watch:
    """A set of checks, each true for as long as one thing stays as it is now."""

    def __init__(self, source: Source, function: Any, arguments: Iterable[Any]) -> None:
        source.namespace.update(
            is_=operator.is_, equal=_equal, same_array=_same_array, is_traced=is_traced
        )
        self.source = source
        self.checks: list[Check] = []
        self.attributes = {"__call__"}
        self.used: set[str] = set()
        self.generators: list[Any] = []
        self.iterators: list[str] = []
        self._authors = Authors(function)
        self._lists_attributes = False
        self._objects: list[tuple[Any, set[str]]] = []  # each with the attributes dealt with
        self._seen: dict[int, Any] = {}
        self._queue = [(root, "an argument") for root in (function, *arguments)]
        while self._queue:
            while self._queue:
                self._visit(*self._queue.pop())
            for thing, done in self._objects:  # new code may have named more of their attributes
                self._follow_attributes(thing, done)

    def changed(self) -> list[Check]:
        def holds(expression: str) -> bool:
            try:
                return bool(eval(expression, self.source.namespace))
            except LOOKUP_ERRORS:
                return False

        everything = " and ".join(["True", *(check.unchanged for check in self.checks)])
        return [] if holds(everything) else [c for c in self.checks if not holds(c.unchanged)]

    def _bind(self, name: str, place: str, value: Any, check: bool = True) -> None:
        """`place`, an expression, holds `value`."""
        if is_traced(value):  # kept by the function for its own use; reading it later is an error
            self.checks.append(Check(name, f"is_traced({place})"))
            return
        if check:
            same = f"{place} is {self.source.name(value)}"
            if type(value) in (int, float, str) or isinstance(value, np.generic):
                same = f"({same} or equal({place}, {self.source.name(value)}))"
            self.checks.append(Check(name, same, value, place))
        self._queue.append((value, name))

    def _visit(self, thing: Any, name: str) -> None:
        kind, ref = type(thing), self.source.name
        if kind is str:
            self.attributes.add(thing)
        if kind in ATOMS or kind is Traced or id(thing) in self._seen:
            return
        self._seen[id(thing)] = thing
        if isinstance(thing, Node):
            if isinstance(thing, Tensor):
                self.checks.append(
                    Check(name, f"{slots.tracked(ref(thing))} is {thing.requires_grad}")
                )
        elif is_compiled(thing):
            self._queue.append((thing.__wrapped__, name))
            return
        elif isinstance(thing, types.FunctionType):
            self._visit_function(thing)
        elif isinstance(thing, np.ndarray) and thing.dtype.kind == "O":
            self._visit_items(thing, f"{ref(thing)}.ravel()", list(thing.ravel()), name)
        elif isinstance(thing, np.ndarray):
            self.checks.append(Check(name, f"same_array({ref(thing)}, {ref(thing.copy('K'))})"))
        elif kind.__module__.startswith("pandas") and hasattr(thing, "equals"):
            self.checks.append(Check(name, f"{ref(thing)}.equals({ref(thing.copy(deep=True))})"))
            return
        elif isinstance(thing, dict):
            self._visit_items(thing, f"{ref(thing)}.values()", list(thing.values()), name)
            self.checks.append(Check(name, f"[*{ref(thing)}] == {ref(list(thing))}", thing))
        elif isinstance(thing, SEQUENCES):
            self._visit_items(thing, ref(thing), list(thing), name)
        elif isinstance(thing, np.random.Generator | np.random.RandomState | random.Random):
            self.generators.append(thing)
        elif isinstance(thing, Iterator) and not isinstance(thing, io.IOBase):
            self.iterators.append(name)
        elif isinstance(thing, types.MethodType):
            self._queue += [(thing.__func__, name), (thing.__self__, name)]
            return
        elif isinstance(thing, functools.partial):
            self._queue += [(part, name) for part in (thing.func, thing.args, thing.keywords)]
        elif isinstance(thing, types.ModuleType) and not self._authors.followed(vars(thing)):
            return
        if getattr(thing, "__dict__", None) or self._authors.followed(module_of(kind)):
            self._objects.append((thing, set()))

    def _visit_items(self, container: Any, place: str, items: list[Any], name: str) -> None:
        ref = self.source.name
        plain = all(type(item) in ATOMS or issubclass(type(item), np.generic) for item in items)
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

    def _visit_function(self, function: types.FunctionType) -> None:
        code, module, ref = function.__code__, function.__globals__, self.source.name
        followed, in_library = self._authors.followed(module), self._authors.in_library(module)
        if hasattr(function, "__wrapped__"):
            self._queue.append((function.__wrapped__, code.co_name))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if cell != types.CellType() and (followed or callable(cell.cell_contents)):
                self._bind(name, f"{ref(cell)}.cell_contents", cell.cell_contents, followed)
        if not followed:
            return
        names = mentions(code)
        self.attributes |= names.attributes
        self.used |= names.used
        if not in_library:
            self._lists_attributes |= not LISTING.isdisjoint(names.attributes)
            self.checks.append(Check(code.co_name, f"{ref(function)}.__code__ is {ref(code)}"))
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        self._queue += [(default, "a default argument") for default in defaults]
        self._queue += [(sys.modules.get(name), name) for name in names.imports]
        for name in sorted(names.variables & module.keys()):
            value = module[name]
            is_code = callable(value) or isinstance(value, types.UnionType)
            fixed = isinstance(value, types.ModuleType) or (in_library and is_code)
            self._bind(name, f"{ref(module)}[{name!r}]", value, not fixed)

    def _follow_attributes(self, thing: Any, done: set[str]) -> None:
        own, ref, authors = getattr(thing, "__dict__", {}), self.source.name, self._authors
        kind = thing if isinstance(thing, type) else type(thing)
        classes = [c for c in kind.__mro__ if authors.followed(module_of(c))]
        members = {name for c in classes for name in vars(c)}
        names = set(filter(_is_operator, members)) | self.attributes & {*own, *members}
        if not isinstance(thing, type | types.ModuleType):
            is_record = bool(classes) or kind.__name__.endswith("Namespace")
            if is_record and not done and hasattr(thing, "__dict__"):  # an attribute may be added
                self.checks.append(Check("its attributes", f"len({ref(own)}) == {len(own)}"))
            # Code may go through attributes without naming them, as a model finds its layers.
            if is_record and self._lists_attributes:
                names |= own.keys()
            elif not done:
                found = _holds_parts if classes or from_engine(kind) else _is_data
                contents = isinstance(thing, Collection) and not classes
                names |= {name for name, value in own.items() if contents or found(value)}
        for name in sorted(names - done):
            for c in classes:  # every override, since super() reaches them
                if functions := code_of(vars(c).get(name)):
                    self._queue += [(function, name) for function in functions]
                    if not authors.in_library(module_of(c)):
                        same = f"{ref(vars(c))}[{name!r}] is {ref(vars(c)[name])}"
                        self.checks.append(Check(name, same))
            value = inspect.getattr_static(thing, name, None)
            if isinstance(value, types.MemberDescriptorType):
                value = getattr(thing, name, value)
            is_code = code_of(value) or inspect.isdatadescriptor(value)
            if name.startswith("__") or (is_code and (name not in own or thing is kind)):
                continue
            plain = name.isidentifier() and not keyword.iskeyword(name)
            place = f"{ref(thing)}.{name}" if plain else f"{ref(own)}[{name!r}]"
            self._bind(name, place, value, not (from_engine(kind) or inspect.ismodule(value)))
        done |= names | {""}


def _is_operator(name: str) -> bool:
    return name.startswith("__") and name not in ("__init__", "__repr__", "__reduce__", "__doc__")


def _is_data(value: Any) -> bool:
    return type(value) is np.ndarray


def _holds_parts(value: Any, depth: int = 8) -> bool:
    """Whether this is, or holds, a node or something to call."""
    if isinstance(value, Node) or callable(value):
        return True
    if not depth or type(value) in ATOMS or isinstance(value, types.ModuleType):
        return False
    if not isinstance(value, SEQUENCES):
        value = (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values()
    return any(_holds_parts(item, depth - 1) for item in itertools.islice(value, 16))
