"""Finds the objects that a run could have read or changed, from the names on the lines that ran.

It is told of each name just before that name is first used. So it meets every object before the
run can change it, and never meets one that the run has made.
"""

from __future__ import annotations

import abc
import builtins
import collections
import gc
import random
import re
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ...frontend import slots
from ...node import Node
from ...op import Op
from ...operands import Operand
from ...tensor import Tensor
from ...value import Untracked, Value
from ..errors import is_installed
from . import purity
from .holders import (
    ATOMS,
    Contents,
    Fields,
    Holder,
    Namespace,
    Numbers,
    RandomNumbers,
    Table,
    is_atom,
    is_code,
    is_data,
    is_special,
)
from .mentions import INSPECTORS
from .purity import package_of
from .storages import ABSENT, GENERATORS, OBJECTS, REGISTRATIONS, STORAGES

_STATELESS = ATOMS | {Value, Untracked}
_CLASS, _ANCESTORS = vars(object)["__class__"], vars(type)["__mro__"]
_INSPECTORS = {id(getattr(builtins, name)): name for name in INSPECTORS - {"type"}}
_CONTENTS = vars(types.CellType)["cell_contents"]
_DEFINITION = [vars(types.FunctionType)[f"__{x}__"] for x in ("code", "defaults", "kwdefaults")]


class Unnamed(str):
    """The name of something that a line can use without naming it, as a default argument."""


class Reach:
    def __init__(self) -> None:
        self.holders: dict[tuple[type, int], Holder] = {}
        self.seen: dict[int, Any] = {}
        # What cannot be watched, by the name that leads to it; and whether that is its own name.
        self.unwatchable: dict[str, tuple[Any, bool]] = {}
        self.unnamed: tuple[str, Any] | None = None  # one that any line may use
        self.attributes: set[str] = set()
        self.methods: set[str] = set()
        self.functions: dict[int, list[Any]] = collections.defaultdict(list)  # by their code's id
        self.ran: dict[int, types.CodeType] = {}
        self._waiting: dict[str, list[tuple[Any, Any]]] = collections.defaultdict(list)
        self._queue: list[tuple[Any, str, bool]] = []
        self._everything = self._is_meeting = False
        # Libraries draw from these unasked, and courses add methods to the nodes' classes.
        self._contents(random.random.__self__, "random")  # type: ignore[attr-defined]
        self._contents(np.random.mtrand._rand, "random")
        self._attributes_of(Value, "Value")
        self._attributes_of(Tensor, "Tensor")

    def visit(self, thing: Any, name: str) -> None:
        self._later([thing], name, is_named=True)
        self._catch_up()

    def variable(self, variables: dict[str, Any], name: str) -> bool:
        """The run looks a name up in a module's variables. Whether it was there."""
        holder = self._holder(Namespace, variables, "the module")
        holder.variables.add(name)
        self.visit(holder.was.get(name), name)
        return name in holder.was

    def attribute(self, name: str) -> None:
        """The run uses an attribute of this name, of any object."""
        self.attributes.add(name)
        for thing, descriptor in self._waiting.pop(name, ()):
            self._follow(name, thing, descriptor)
        self._catch_up()

    def method(self, name: str) -> None:
        """The run calls an attribute of this name."""
        self.methods.add(name)
        for thing, descriptor in self._waiting.pop(name, ()):
            self._when_named(name, thing, descriptor)
        self._catch_up()

    def abstract_classes(self) -> None:
        """The run asks about one, to which `register` may add."""
        self._holder(Contents, abc, "an abstract class", REGISTRATIONS)

    def run(self, code: types.CodeType) -> None:
        self.ran[id(code)] = code
        for function in self.functions[id(code)]:
            self._definition(function)
        self._catch_up()

    def open(self, thing: Any) -> None:
        """The run may use any attribute of this object, or of its classes."""
        if id(thing) not in self.seen:  # the run has made it
            return
        classes = [*type(thing).__mro__, *(thing.__mro__ if isinstance(thing, type) else ())]
        for owner in [vars(thing)] if type(thing) is types.ModuleType else [thing, *classes]:
            if (holder := self.holders.get((Namespace, id(owner)))) is not None:
                self._open(holder)
        for name, descriptor in _slots(type(thing)):
            self._follow(Unnamed(name), thing, descriptor)
        if type(thing) is types.FunctionType:
            self._definition(thing)
        self._catch_up()

    def open_variables(self, variables: dict[str, Any]) -> None:
        self._open(self._holder(Namespace, variables, "the module"))
        self._catch_up()

    def open_everything(self) -> None:
        if not self._everything:
            self._everything = True
            for thing in list(self.seen.values()):
                if type(thing) is not types.ModuleType:
                    self.open(thing)

    def search(self, module: Any) -> None:
        """`nn` looks through a module's attributes. A list of losses there is no matter."""
        holder = self.holders.get((Namespace, id(module)))
        if isinstance(holder, Namespace) and not holder.searched:
            holder.searched = True
            for name, value in holder.was.items():
                self._search(value, name)

    def _search(self, thing: Any, name: str) -> None:
        if type(thing) is tuple:
            parts = list(thing)
        elif type(thing) in (list, dict):
            if (Contents, id(thing)) in self.holders:
                return
            holder = self._holder(Contents, thing, name, STORAGES[type(thing)])
            holder.searched, parts = True, holder.was
        else:
            return None if is_data(thing) else self.visit(thing, name)
        for part in parts:
            self._search(part, name)

    def _holder(self, kind: Any, thing: Any, name: str, *details: Any) -> Any:
        key = (kind, id(thing))
        if key not in self.holders:
            self.holders[key] = kind(thing, name, *details)
        return self.holders[key]

    def _later(self, things: Iterable[Any], name: str, is_named: bool = False) -> None:
        self._queue += [(x, name, is_named) for x in things if type(x) not in _STATELESS]

    def _catch_up(self) -> None:
        if not self._is_meeting:
            self._is_meeting = True
            try:
                while self._queue:
                    self._meet(*self._queue.pop())
            finally:
                self._is_meeting = False

    def _meet(self, thing: Any, name: str, is_named: bool) -> None:
        kind = type(thing)
        is_stand_in = issubclass(kind, Operand) and not issubclass(kind, Node)
        if is_atom(thing) or thing is ABSENT or is_stand_in:
            return
        if purity.is_unwatchable(thing):  # not marked as seen, so that each of its names is noted
            if isinstance(name, Unnamed):
                self.unnamed = name, thing
            else:
                self.unwatchable[name] = thing, is_named
            return
        if name == "__match_args__":
            for attribute in thing:
                self.attribute(attribute)
        if _INSPECTORS.get(id(thing), name) != name:
            self.open_everything()  # under another name, its uses cannot be found
        if id(thing) in self.seen:
            return
        self.seen[id(thing)] = thing
        if kind is types.FunctionType:
            self._function(thing, name)
        elif kind is types.CellType:
            self._follow(name, thing, _CONTENTS)
        elif issubclass(kind, types.ModuleType):
            self._attributes_of(vars(thing), name)
            self._class(kind)
        elif issubclass(kind, type):
            self._class(thing)
        elif issubclass(kind, Node):
            self._node(thing, name)
        elif issubclass(kind, Op):
            # What cannot be watched in a custom op is called between kernels: so, by no name.
            self._later(vars(thing).values() if thing.kind == "custom" else (), "")
        elif package_of(kind.__module__) == "autograd":
            parts = getattr(thing, "__dict__", {})
            if "__wrapped__" in parts:  # a compiled function, which may be given attributes
                self._attributes_of(thing, name)
            else:  # the others never change
                self._later(parts.values(), name)
        elif package_of(kind.__module__) == "pandas" and hasattr(kind, "equals"):
            self._holder(Table, thing, name)
            self._class(kind)
            self._later(cells.flat if (cells := thing.to_numpy()).dtype == object else (), name)
        else:
            self._contents(thing, name)
            self._instance(thing, name)
        if self._everything and kind is not types.ModuleType:
            self.open(thing)

    def _contents(self, thing: Any, name: str) -> None:
        base = purity.compiled_base(type(thing))
        generator = next((kind for kind in GENERATORS if issubclass(base, kind)), None)
        if generator is not None:
            self._holder(RandomNumbers, thing, name, GENERATORS[generator])
        elif base is np.random.Generator:
            self._later([thing.bit_generator], name)
        elif base is np.ndarray and thing.dtype.kind != "O":
            self._holder(Numbers, thing, name)
        elif base in STORAGES or base is np.ndarray:
            holder = self._holder(Contents, thing, name, STORAGES.get(base, OBJECTS))
            holder.searched = False
            keys = holder.was[::2] if issubclass(base, dict) else []
            # A registry such as `copy`'s has other libraries' classes as keys, and calls none.
            filed = {
                id(x)
                for x in keys
                if type(x) not in ATOMS and isinstance(x, type) and purity.is_unwatchable(x)
            }
            self._later(
                [x for x in holder.was if id(x) not in filed] if filed else holder.was, name
            )
            if base is collections.defaultdict:
                self._follow(name, thing, vars(base)["default_factory"])
        elif issubclass(base, purity.WRAPPERS) or (purity.is_value(base) and not callable(thing)):
            if issubclass(base, purity.GETTERS):
                for attribute in re.findall(r"\w+", repr(thing.__reduce__()[1:])):
                    self.attribute(attribute)
            self._later([x for x in gc.get_referents(thing) if x is not type(thing)], name)
        elif base is not object and callable(thing):
            owner = getattr(thing, "__self__", None)
            self._later([] if isinstance(owner, types.ModuleType) else [owner], name, True)

    def _instance(self, thing: Any, name: str) -> None:
        kind = type(thing)
        if not purity.is_python_class(kind) and kind is not types.SimpleNamespace:
            return
        self._holder(Fields, thing, name).add(_CLASS)
        self._class(kind)
        if kind.__dictoffset__:
            self._attributes_of(thing, name)
        for slot, descriptor in _slots(kind):
            self._when_named(slot, thing, descriptor)
        if any(package_of(c.__module__) in purity.LIBRARIES for c in kind.__mro__):
            self.open(thing)  # its methods are not followed

    def _node(self, node: Node, name: str) -> None:
        """Its numbers are left to the trace, which reads them afresh on each call."""
        if isinstance(node, Tensor):
            for descriptor in slots.SETTINGS:
                self._holder(Fields, node, name).add(descriptor)
        self._when_named("label", node, vars(Node)["label"])
        if type(node) is not Tensor:
            self._instance(node, name)

    def _class(self, kind: type) -> None:
        self._when_named("__subclasses__", type.__subclasses__, None)
        for each in (*kind.__mro__, *type(kind).__mro__):
            if (Fields, id(each)) in self.holders or each in (object, type):
                continue
            self.seen[id(each)] = each
            if (
                purity.is_python_class(each)
                and package_of(each.__module__) not in purity.UNFOLLOWED
            ):
                self._holder(Fields, each, each.__name__).add(_ANCESTORS)
                self._attributes_of(each, each.__name__)
            elif package_of(each.__module__) != "autograd":
                for name in filter(purity.IMPURE.fullmatch, vars(each)):
                    self._when_named(name, getattr(each, name), None)

    def _function(self, function: Any, name: str) -> None:
        if purity.is_unfollowed(function.__code__, function.__globals__):
            # It may be a wrapper, as `ag.grad(f)` is.
            held = [x for cell in function.__closure__ or () for x in gc.get_referents(cell)]
            held = [x for x in held if not isinstance(x, types.ModuleType)]
            self._later([x for x in held if type(x).__module__ != "contextlib"], name)
            if "<locals>" in function.__code__.co_qualname:
                self._attributes_of(function, name)
            return
        self.functions[id(function.__code__)].append(function)
        if id(function.__code__) in self.ran:
            self._definition(function)
        for descriptor in _DEFINITION:
            self._when_named(descriptor.__name__, function, descriptor)
        for attribute in ("__closure__", "__globals__"):
            self._when_named(attribute, getattr(function, attribute), None)
        if vars(function) or not is_installed(function.__code__.co_filename):
            self._attributes_of(function, name)

    def _definition(self, function: Any) -> None:
        holder = self._holder(Fields, function, function.__name__)
        _, *defaults = map(holder.add, _DEFINITION)
        self._later(defaults, Unnamed(f"{function.__name__}'s defaults"))
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            self._when_named(name, cell, _CONTENTS)

    def _attributes_of(self, owner: Any, name: str) -> None:
        holder = self._holder(Namespace, owner, name)
        if holder.attributes is not self.attributes:
            holder.attributes, holder.methods = self.attributes, self.methods
            for key, value in holder.was.items():
                if type(owner) is not dict and is_special(key, value):
                    self._later([value], name if key == "__wrapped__" else Unnamed(key))
                else:
                    self._when_named(key, value, None)

    def _open(self, holder: Any) -> None:
        if not holder.whole and holder.thing is not Value and holder.thing is not Tensor:
            holder.whole = True
            is_module = type(holder.thing) is dict
            if not is_module or package_of(holder.was.get("__name__")) not in purity.TRUSTED:
                for key, value in holder.was.items():
                    if not str(key).startswith("__"):
                        self._later([value], Unnamed(key))

    def _when_named(self, name: str, thing: Any, descriptor: Any) -> None:
        if name in self.attributes or (name in self.methods and (descriptor or is_code(thing))):
            self._follow(name, thing, descriptor)
        elif descriptor is not None or type(thing) not in _STATELESS:
            self._waiting[name].append((thing, descriptor))

    def _follow(self, name: str, thing: Any, descriptor: Any) -> None:
        """Go on to a value or, given a descriptor, to what the thing holds there."""
        if descriptor is not None:
            thing = self._holder(Fields, thing, name).add(descriptor)
        self._later([thing], name, is_named=True)


def _slots(kind: type) -> Iterator[tuple[str, Any]]:
    for each in kind.__mro__:
        if purity.is_python_class(each) and package_of(each.__module__) != "autograd":
            for name, member in vars(each).items():
                if type(member) is types.MemberDescriptorType and member.__objclass__ is each:
                    yield name, member
