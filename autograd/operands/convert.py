"""Turns the things that people hold into operands, and finds the operand that takes an op over."""

import reprlib
from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from .kinds import PYTHON_NUMBERS, Disguised, Number, Operand, peek, shape_of


def classify(
    operands: Sequence[Number], name: str
) -> tuple[Sequence[Number], Operand | None, bool]:
    """The operands converted; the one that takes over, if any; whether all are Python numbers."""
    handler: Operand | None = None
    all_python = True
    for x in operands:
        if type(x) is ndarray and x.dtype.kind in "fiub":
            all_python = False
        elif type(x) not in PYTHON_NUMBERS:
            all_python = False
            if isinstance(x, Operand):
                if handler is None or x._rank > handler._rank:
                    handler = x
            elif as_operand(x, name) is not x:
                return classify([as_operand(x, name) for x in operands], name)
    return operands, handler, all_python


def as_operand(x: object, name: str = "as_operand") -> Number:
    """`x` as every op reads it: a number, an array or a node. Errors begin with `name`.

    Unlike `np.asarray` it keeps the graph (a list of nodes is stacked) and works under `jit`.
    """
    if isinstance(x, Operand) or type(x) in PYTHON_NUMBERS:
        return x
    if (type(x) is np.ndarray or isinstance(x, np.generic)) and x.dtype.kind in "fiub":
        return x
    if isinstance(x, (list, tuple)) and (inner := find_operand(x)) is not None:
        return inner._stack([as_operand(item, name) for item in x])
    if isinstance(x, Disguised):
        return x.array
    if isinstance(x, np.ndarray) and type(x) is not np.ndarray and np.ma.is_masked(x):
        raise TypeError(f"{name}: the array has masked entries; fill them with .filled(value)")
    try:
        array = np.asarray(x)
    except ValueError:
        raise ValueError(f"{name}: the list is ragged: its rows differ in length") from None
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind != "O":
        what = {"c": "complex numbers", "U": "strings", "S": "bytes"}.get(array.dtype.kind)
        raise TypeError(f"{name}: expected real numbers, got {what or array.dtype}")
    if find_operand(array) is not None:
        return as_operand(array.tolist(), name)
    for item in array.flat:  # mixed pandas columns, fractions and huge integers arrive as objects
        if isinstance(item, str | bytes | np.complexfloating) or not hasattr(item, "__float__"):
            raise TypeError(
                f"{name}: expected real numbers, got {reprlib.repr(item)} ({type(item).__name__})"
            )
    return array.astype(float)


def find_operand(x: object) -> Operand | None:
    """The first node or stand-in inside nested lists, tuples or object arrays."""
    if isinstance(x, np.ndarray) and x.dtype.kind == "O":
        x = x.ravel().tolist()
    if isinstance(x, (list, tuple)) and not PYTHON_NUMBERS.issuperset(map(type, x)):
        for item in x:
            if (found := item if isinstance(item, Operand) else find_operand(item)) is not None:
                return found
    return None


def require(valid: Number, values: Number, message: str) -> None:
    """Raise a ValueError unless `valid` holds for every entry. It works under `jit` too.

    In the message, {} becomes the first entry of `values` that is not valid, and its position.
    """
    if valid.all() if shape_of(valid) else valid:
        return
    position = tuple(np.argwhere(np.atleast_1d(~peek(valid).astype(bool)))[0].tolist())
    value = np.atleast_1d(peek(values))[position]
    place = position[0] if len(position) == 1 else position
    raise ValueError(message.replace("{}", f"{value} at position {place}"))
