"""Ops on a list of scalars, which give one scalar: the largest, the smallest, or the i-th."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..op import Op
from ..operands import PYTHON_NUMBERS, Number, Operand
from .elementwise import add, astype, maximum, minimum
from .indexing import index
from .logic import equal, matches
from .shapes import stack
from .variadic import Variadic


def _extreme(name: str, of_two: Op) -> Op:
    def rule(g: Number, out: Number, *items: Number) -> list[Number]:
        winners = [matches(x, out) for x in items]
        ties = functools.reduce(add, [winner * 1.0 for winner in winners])
        share = g / ties  # a tie splits the gradient evenly
        return [share * winner for winner in winners]

    def forward(*items: Number) -> Number:
        return functools.reduce(of_two, items)

    return Variadic(name, forward, rule, scalar=forward, elementwise=True, kind="derived")


largest, smallest = _extreme("max", maximum), _extreme("min", minimum)
EXTREMES = {largest: maximum, smallest: minimum}

# items[i], for an i that `jit` traces.
choose: Op = Variadic(
    "lookup",
    lambda i, *items: index(stack(items), astype(i, np.int64)),
    lambda g, out, i, *items: [None, *[g * equal(i, k) for k in range(len(items))]],
    scalar=lambda i, *items: items[int(i)],
    elementwise=True,
    kind="derived",
)


def listed(x: Any) -> Any:
    """The items of a generator; anything else as it is."""
    return list(x) if isinstance(x, Iterator) else x


def are_scalars(x: Any) -> bool:
    """Whether this is a list of `Value`s and Python numbers, which have no dtype."""
    return isinstance(x, list | tuple) and bool(x) and all(map(_is_scalar, x))


def _is_scalar(x: Any) -> bool:
    return x.__class__ in PYTHON_NUMBERS or (isinstance(x, Operand) and not hasattr(x, "dtype"))
