"""Notices a draw from one of NumPy's or Python's generators, which all samples would share."""

import gc
import random
from collections.abc import Callable, Iterator
from functools import partial
from pickle import dumps
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ...callables import names_in
from ...operands import Operand

MOST = 2000  # objects to look at, the nearest first
_ENDS = (Operand, ModuleType, np.ndarray, str, float, int)  # these lead to no generator


class Generators:
    """The global generators and those that these things lead to, with their states as of now."""

    def __init__(self, *things: Any) -> None:
        found = map(_accessors, [np.random, random, *_generators_behind(list(things))])
        self._states = [(read, write, read()) for read, write in found]

    def rewind(self) -> bool:
        """Put back each one that has been drawn from. Gives whether there was any."""
        moved = [
            (write, then) for read, write, then in self._states if dumps(read()) != dumps(then)
        ]
        for write, then in moved:
            write(then)
        return bool(moved)


def _accessors(x: Any) -> tuple[Callable[[], Any], Callable[[Any], None]]:
    """How to read a generator's state, and how to write it."""
    if hasattr(x, "getstate"):
        return x.getstate, x.setstate
    if hasattr(x, "get_state"):
        return partial(x.get_state, legacy=False), x.set_state
    return partial(getattr, x, "state"), partial(setattr, x, "state")


def _generators_behind(things: list[Any]) -> Iterator[Any]:
    seen = set(map(id, things))
    for x in things:  # the list grows as we go
        kind = type(x)
        if (
            issubclass(kind, np.random.BitGenerator | np.random.RandomState)
            or kind is random.Random
        ):
            yield x
        elif len(things) < MOST:
            for y in _next_to(x)[:MOST]:
                if id(y) not in seen and not issubclass(type(y), _ENDS):
                    seen.add(id(y))
                    things.append(y)


def _next_to(x: Any) -> list[Any]:
    if type(x) is FunctionType:
        names = [] if _is_library(x) else list(names_in(x.__code__))
        named = [*map(x.__globals__.get, names)]
        in_modules = [vars(m).get(name) for m in named if type(m) is ModuleType for name in names]
        return [x.__closure__, x.__defaults__, x.__kwdefaults__, *named, *in_modules]
    if issubclass(type(x), type):
        return [] if _is_library(x) else [*vars(x).values(), *x.__bases__]
    return gc.get_referents(x)


def _is_library(x: Any) -> bool:
    """Our own layers draw from an `ag.Random`, and NumPy's functions from its global generator."""
    return str(x.__module__).partition(".")[0] in ("autograd", "nn", "numpy", "builtins")
