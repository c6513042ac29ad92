"""Spares large plain arrays the trips to memory that a formula's temporaries would cost."""

from functools import cache

import numpy as np

from ..op import Formula, Op
from ..operands import Number, Operand
from .elementwise import where

BLOCK = 1 << 15  # entries


@cache
def keep_freed_memory() -> None:
    """Called by a backward pass over arrays, so a program that runs none is not affected.

    A graph's arrays are all freed at once, and glibc would hand that memory back to the system,
    only to fault it in again page by page in the next step, at several times the cost of the
    arithmetic. It keeps up to twice the largest block that it has seen freed, so show it one.
    The block is never touched.
    """
    np.empty(30 << 20, np.uint8)


def by_rows(formula: Formula, x: Number, *others: Number) -> Number:
    """`formula(x, *others)`, whose rows depend on the same rows of the inputs alone.

    The result has x's shape and dtype, and the others broadcast against x.
    """
    if (
        type(x) is not np.ndarray
        or x.size < 2 * BLOCK
        or any(isinstance(y, Operand) for y in others)
    ):
        return formula(x, *others)
    out = np.empty(x.shape, x.dtype)
    step = max(1, BLOCK * len(x) // x.size)
    for start in range(0, len(x), step):
        rows = slice(start, start + step)
        parts = (y[rows] if np.ndim(y) == x.ndim and len(y) > 1 else y for y in others)
        out[rows] = formula(x[rows], *parts)
    return out


def in_place(op: Op, x: Number) -> Number:
    """`op(x)`, for a temporary x: a plain array is reused for the result."""
    return op.forward(x, out=x) if type(x) is np.ndarray else op(x)


def fill(x: Number, mask: Number, new: Number) -> Number:
    """`where(mask, new, x)`, for a temporary x: a plain array is changed in place."""
    if type(x) is not np.ndarray or isinstance(mask, Operand) or isinstance(new, Operand):
        return where(mask, new, x)
    np.copyto(x, new, where=mask)
    return x
