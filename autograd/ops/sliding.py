"""Sliding windows, and the op that adds them back together. Each is the other's rule.

    windows([a, b, c, d], size 2) = [[a, b, c],     the first entry of each window
                                     [b, c, d]]     the second

Both work on the last few axes, one for each number in `size`, and leave the others alone.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..op import Op
from ..operands import Array, Shape, shape_of


def positions(lengths: Shape, size: Shape, stride: Shape, dilation: Shape) -> Shape:
    """How many windows fit along each axis."""
    axes = zip(lengths, size, stride, dilation, strict=True)
    return tuple((length - d * (k - 1) - 1) // s + 1 for length, k, s, d in axes)


def window_strides(strides: Shape, stride: Shape, dilation: Shape) -> Shape:
    """Windows need no copy. A step within one, or on to the next, is some steps along the array."""
    others, own = strides[: -len(stride)], strides[-len(stride) :]
    return others + tuple(a * b for a, b in zip(own + own, dilation + stride, strict=True))


def may_overlap(size: Shape, stride: Shape, dilation: Shape) -> bool:
    return any(d * (k - 1) >= s for k, s, d in zip(size, stride, dilation, strict=True))


def _windows(x: Array, size: Shape, stride: Shape, dilation: Shape, write: bool = False) -> Array:
    others, lengths = x.shape[: -len(size)], x.shape[-len(size) :]
    shape = others + size + positions(lengths, size, stride, dilation)
    return as_strided(x, shape, window_strides(x.strides, stride, dilation), writeable=write)


def _overlap_add(pieces: Array, shape: Shape, size: Shape, stride: Shape, dilation: Shape) -> Array:
    total = np.zeros(shape, pieces.dtype)
    places = _windows(total, size, stride, dilation, write=True)
    if not may_overlap(size, stride, dilation):
        places[...] = pieces
        return total
    for entry in np.ndindex(size):  # no two windows have their first entry in one place, and so on
        key = (..., *entry, *[slice(None)] * len(size))
        place = places[key]
        place += pieces[key]
    return total


# From (..., *lengths) to (..., *size, *positions).
windows: Op = Op(
    "windows", _windows, lambda g, out, x, **how: overlap_add(g, shape=shape_of(x), **how)
)
# Back to `shape`. An entry that lies in several windows gets the sum of them.
overlap_add: Op = Op(
    "overlap_add", _overlap_add, lambda g, out, pieces, shape, **how: windows(g, **how)
)
