"""Notices a draw from one of NumPy's or Python's generators, which all samples would share."""

import gc
import random
from collections.abc import Iterator
from pickle import dumps
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ...operands import Operand

MOST = 2000  # objects to look at, the nearest first


class Generators:
    """The global generators and those that these things lead to, with their states as of now."""

    def __init__(self, *things: Any) -> None:
        found: list[Any] = [np.random.mtrand.get_bit_generator(), random]
        found += _generators_behind(list(things))
        self._states = [(x, _state(x)) for x in found]

    def rewind(self) -> bool:
        """Put back each one that has been drawn from. Gives whether there was any."""
        moved = [(x, then) for x, then in self._states if dumps(_state(x)) != dumps(then)]
        for x, then in moved:
            if isinstance(x, np.random.BitGenerator):
                x.state = then
            else:
                x.setstate(then)
        return bool(moved)


def _state(x: Any) -> Any:
    return x.state if isinstance(x, np.random.BitGenerator) else x.getstate()


def _generators_behind(things: list[Any]) -> Iterator[Any]:
    seen = set(map(id, things))
    for x in things:  # the list grows as we go
        if issubclass(type(x), np.random.BitGenerator) or type(x) is random.Random:
            yield x
        elif len(things) < MOST:
            new = {id(y): y for y in _next_to(x)[:MOST] if id(y) not in seen}
            seen.update(new)
            things += new.values()


def _next_to(x: Any) -> list[Any]:
    if type(x) is FunctionType:
        names = () if _is_ours(x) else _names(x.__code__)
        return [x.__closure__, x.__defaults__, x.__kwdefaults__, *map(x.__globals__.get, names)]
    if issubclass(type(x), type):
        return [] if _is_ours(x) else [*vars(x).values(), *x.__bases__]
    return [] if issubclass(type(x), ModuleType | Operand) else gc.get_referents(x)


def _is_ours(x: Any) -> bool:
    """The engine and the libraries beneath it keep no generator that a function could draw from."""
    return str(x.__module__).partition(".")[0] in ("autograd", "nn", "numpy", "builtins")


def _names(code: CodeType) -> list[str]:
    inner = [name for x in code.co_consts if type(x) is CodeType for name in _names(x)]
    return [*code.co_names, *inner]
