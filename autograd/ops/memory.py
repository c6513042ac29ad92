"""Spares plain arrays the trips to memory that a formula's temporaries would cost."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ..op import Op
from ..operands import Array, Number, Operand, shape_of
from .elementwise import where


@cache
def keep_freed_memory() -> None:
    """Called by a backward pass over arrays, so a program that runs none is not affected.

    A graph's arrays are all freed at once, and glibc would hand that memory back to the system,
    only to fault it in again page by page in the next step, at several times the cost of the
    arithmetic. It keeps up to twice the largest block that it has seen freed, so show it one.
    The block is never touched.
    """
    np.empty(30 << 20, np.uint8)


def in_place(op: Op, x: Number) -> Number:
    """`op(x)`, for a temporary x: a plain array is reused for the result."""
    return op.forward(x, out=x) if type(x) is np.ndarray else op(x)


class Places(NamedTuple):
    """Where a plain mask is true. If that is seldom, filling these takes no pass over the array."""

    flat: Array


def places(mask: Number) -> Number:
    """A mask in the form that suits `fill`."""
    large = type(mask) is np.ndarray and mask.size > 4096
    return Places(mask.ravel().nonzero()[0]) if large else mask


def fill(x: Number, mask: Number, new: Number) -> Number:
    """`where(mask, new, x)`, for a temporary x: a plain array is changed in place."""
    if type(x) is not np.ndarray or isinstance(mask, Operand) or isinstance(new, Operand):
        if type(mask) is Places:
            mask = fill(np.zeros(x.shape, bool), mask, True)
        return where(mask, new, x)
    if type(mask) is not Places:
        np.copyto(x, new, where=mask)
    elif shape_of(new) == (*x.shape[:-1], 1):
        x.put(mask.flat, new.take(mask.flat // x.shape[-1]))
    else:
        x.put(mask.flat, np.broadcast_to(new, x.shape).flat[mask.flat] if shape_of(new) else new)
    return x
