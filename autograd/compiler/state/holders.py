"""Holders of state. Each remembers what an object held when it was first met, tells what has
changed since, and can put it back."""

from __future__ import annotations

import contextlib
import ctypes
import operator
import types
from typing import Any, NamedTuple

import numpy as np

from ...frontend.node import is_variable
from ...node import Node
from ...operands.snapshot import same_bits
from .storages import ABSENT, Storage

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})

# An object's real `__dict__`, whatever its class would answer.
own_dict = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_void_p)(
    ("PyObject_GenericGetDict", ctypes.pythonapi)
)


def is_atom(x: object) -> bool:
    return type(x) in ATOMS or issubclass(type(x), np.number | np.bool_ | np.character)


def same(a: Any, b: Any) -> bool:
    """Whether no program could tell b from a, but by `is`."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return _all_same(a, b)
    if isinstance(a, float | complex | np.inexact):
        return is_atom(a) and str(a) == str(b)  # which tells -0.0 from 0.0, and matches NaNs
    return is_atom(a) and bool(a == b)


def _all_same(a: Any, b: Any) -> bool:
    return len(a) == len(b) and (all(map(operator.is_, a, b)) or all(map(same, a, b)))


def is_data(x: Any) -> bool:
    """Whether a module that searches its attributes for parameters would pass over this."""
    if issubclass(type(x), Node):
        return not is_variable(x)
    if type(x) in (tuple, list, dict):
        return all(map(is_data, x.values() if type(x) is dict else x))
    return x is ABSENT or is_atom(x) or type(x) is np.ndarray


def is_code(x: Any) -> bool:
    """Whether this, as an attribute, could be called: `optimizer.step()` is not `self.step = 0`."""
    return callable(x) or hasattr(type(x), "__get__")


def is_special(name: Any, value: Any) -> bool:
    """Whether Python itself may use this attribute, as it uses `__call__`."""
    return (
        type(name) is str
        and name.startswith("__")
        and name not in ("__dict__", "__weakref__")
        and (is_code(value) or name.startswith("__array"))
    )


class Change(NamedTuple):
    holder: Holder
    key: Any  # None for the contents as a whole
    old: Any
    new: Any

    @property
    def name(self) -> str:
        return self.holder.name_of(self.key)

    @property
    def assigns(self) -> bool:
        """Whether one name was given another value."""
        return self.key is not None

    @property
    def place(self) -> tuple[int, Any]:
        return id(self.holder.thing), self.key

    def undo(self) -> None:
        self.holder.put(self.key, self.old)


class Holder:
    def __init__(self, thing: Any, name: str) -> None:
        self.thing, self.name = thing, name

    def changes(self) -> list[Change]:
        raise NotImplementedError

    def put(self, key: Any, value: Any) -> None:
        raise NotImplementedError

    def name_of(self, key: Any) -> str:
        return self.name

    def forget_the_rest(self) -> None:
        """Keep no unrelated object alive."""


class Namespace(Holder):
    """The names in a `__dict__`: of an instance, a class or a module."""

    def __init__(self, thing: Any, name: str) -> None:
        super().__init__(thing, name)
        self.was = dict(self.now())
        self.variables: set[str] = set()  # what was looked up here, if only in vain
        self.attributes: set[str] = set()  # what may have been; shared by all that are objects
        self.methods: set[str] = set()  # the same, for what was only called
        self.whole = False  # any name may have been read
        self.searched = False  # by `nn`, for parameters and modules
        self.overwritten: set[str] = set()  # names whose old values are not read

    def now(self) -> dict[str, Any]:
        entries: dict[str, Any] = (
            self.thing if type(self.thing) is dict else own_dict(self.thing, None)
        )
        return entries

    def get(self, key: str) -> Any:
        return self.now().get(key, ABSENT)

    def release(self, key: str) -> None:
        self.overwritten.add(key)

    def watches(self, key: str, value: Any) -> bool:
        if key in self.overwritten:
            return False
        if self.whole or key in self.variables or key in self.attributes:
            return True
        if (self.searched and not is_data(value)) or (key in self.methods and is_code(value)):
            return True
        return type(self.thing) is not dict and is_special(key, value)

    def changes(self) -> list[Change]:
        was, now = self.was, self.now().copy()
        found = [
            Change(self, key, old, new)
            for key in (self.variables if self.is_globals else was | now)
            if (old := was.get(key, ABSENT)) is not (new := now.get(key, ABSENT))
            and (self.watches(key, old) or self.watches(key, new))
            and not same(old, new)
        ]
        if not found and (self.whole or self.searched):  # a `Sequential` goes by their order
            orders = [[k for k, v in d.items() if self.watches(k, v)] for d in (was, now)]
            return [Change(self, None, was, now)] if orders[0] != orders[1] else []
        return found

    @property
    def is_globals(self) -> bool:
        """Whether only `variables` matter."""
        return type(self.thing) is dict and not (self.whole or self.attributes or self.methods)

    def put(self, key: Any, value: Any) -> None:
        if key is None:
            for name in value:
                self.put(name, ABSENT)
                self.put(name, value[name])
        elif isinstance(self.thing, type):  # whose lookups are cached
            with contextlib.suppress(AttributeError):
                type.__delattr__(self.thing, key)
            if value is not ABSENT:
                type.__setattr__(self.thing, key, value)
        elif value is ABSENT:
            self.now().pop(key, None)
        else:
            self.now()[key] = value

    def name_of(self, key: Any) -> str:
        return self.name if key is None else str(key)

    def forget_the_rest(self) -> None:
        self.was = {key: value for key, value in self.was.items() if self.watches(key, value)}


class Fields(Holder):
    """What an object keeps in its own memory: slots, a cell's contents, a function's code."""

    def __init__(self, thing: Any, name: str) -> None:
        super().__init__(thing, name)
        self.was: dict[Any, Any] = {}  # by descriptor

    def add(self, descriptor: Any) -> Any:
        return self.was.setdefault(descriptor, self.get(descriptor))

    def release(self, descriptor: Any) -> None:
        del self.was[descriptor]

    def get(self, descriptor: Any) -> Any:
        try:
            return descriptor.__get__(self.thing)
        except (AttributeError, ValueError):  # a slot or a cell that is empty
            return ABSENT

    def changes(self) -> list[Change]:
        pairs = [(key, old, self.get(key)) for key, old in self.was.items()]
        return [Change(self, key, old, new) for key, old, new in pairs if not same(old, new)]

    def put(self, key: Any, value: Any) -> None:
        if value is ABSENT:
            key.__delete__(self.thing)
        else:
            key.__set__(self.thing, value)

    def name_of(self, key: Any) -> str:
        if isinstance(self.thing, types.CellType):
            return self.name
        return f"{self.name}.{key.__name__.replace('_tracked', 'requires_grad')}"


class Contents(Holder):
    """The items of a container, or whatever else a `Storage` can list."""

    def __init__(self, thing: Any, name: str, storage: Storage) -> None:
        super().__init__(thing, name)
        self.storage, self.was = storage, list(storage.read(thing))
        self.searched = False  # only by `nn`, so the numbers in it do not matter

    def changes(self) -> list[Change]:
        was, now = self.was, list(self.storage.read(self.thing))
        compared = [[x for x in xs if not is_data(x)] if self.searched else xs for xs in (was, now)]
        return [] if _all_same(*compared) else [Change(self, None, was, now)]

    def put(self, key: Any, value: Any) -> None:
        self.storage.write(self.thing, value)

    def forget_the_rest(self) -> None:
        self.was = [x for x in self.was if not is_data(x)] if self.searched else self.was


class RandomNumbers(Contents):
    """A generator. A recording draws nothing from it, so others may."""


class Numbers(Holder):
    """The entries of a NumPy array."""

    def __init__(self, thing: Any, name: str) -> None:
        super().__init__(thing, name)
        self.was = np.array(thing, order="K")

    def changes(self) -> list[Change]:
        was, now = self.was, np.asarray(self.thing)
        unchanged = was.shape == now.shape and was.dtype == now.dtype and same_bits(was, now)
        return [] if unchanged else [Change(self, None, was, now)]

    def put(self, key: Any, value: Any) -> None:
        if self.thing.shape != value.shape:
            self.thing.resize(value.shape, refcheck=False)
        if self.thing.flags.writeable:  # else it is a view, of an array that is put back too
            np.asarray(self.thing)[...] = value


class Table(Holder):
    """A pandas object."""

    def __init__(self, thing: Any, name: str) -> None:
        super().__init__(thing, name)
        self.was = thing.copy(deep=True)

    def changes(self) -> list[Change]:
        was, now = self.was, self.thing
        labels = [(getattr(x, "_name", None), getattr(x, "attrs", None)) for x in (was, now)]
        return [] if now.equals(was) and labels[0] == labels[1] else [Change(self, None, was, now)]

    def put(self, key: Any, value: Any) -> None:
        self.thing.__init__(value.copy(deep=True))
