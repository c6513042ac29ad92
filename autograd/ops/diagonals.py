"""The diagonals and triangles of matrices, by slicing and selecting."""

import numpy as np

from ..operands import Number, as_operand, shape_of
from . import reductions
from .arranging import pad
from .elementwise import where
from .keywords import advises_on_keywords
from .shapes import moveaxis, reshape


def _with_axes(x: Number, least: int, name: str) -> Number:
    x = as_operand(x, name)
    if len(shape_of(x)) < least:
        raise ValueError(f"{name}: expected a matrix or a stack of them, got shape {shape_of(x)}")
    return x


def diagonal(x: Number, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Number:
    """The entries x[i, i + offset] of two axes, along a new last axis."""
    x = moveaxis(_with_axes(x, 2, "diagonal"), (axis1, axis2), (-2, -1))
    *others, height, width = x.shape
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(height - row, width - column), 0)
    # With the rows laid end to end, a diagonal is a slice.
    start, step = row * width + column, width + 1
    return reshape(x, (*others, height * width))[..., start : start + length * step : step]


def trace(x: Number, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Number:
    """The sum along a diagonal."""
    return reductions.sum(diagonal(_with_axes(x, 2, "trace"), offset, axis1, axis2), -1)


@advises_on_keywords
def diag(x: Number, k: int = 0) -> Number:
    """The k-th diagonal of a matrix; or, of a vector, the matrix with it as that diagonal."""
    x = as_operand(x, "diag")
    if len(shape_of(x)) == 2:
        return diagonal(x, k)
    if len(shape_of(x)) != 1:
        raise ValueError(f"diag: expected a vector or a matrix, got shape {shape_of(x)}")
    square = where(np.eye(len(x), dtype=bool), x, False)  # False is a 0 that promotes no type
    above, below = max(k, 0), max(-k, 0)
    return pad(square, ((below, above), (above, below))) if k else square


def _up_to(x: Number, k: int) -> Number:
    """Which entries lie on or below the k-th diagonal. NumPy repeats a vector to make a square."""
    return np.tri(x.shape[-2:][0], x.shape[-1], k, bool)


@advises_on_keywords
def tril(x: Number, k: int = 0) -> Number:
    """Each matrix with zeros above its k-th diagonal."""
    x = _with_axes(x, 1, "tril")
    return where(_up_to(x, k), x, False)


@advises_on_keywords
def triu(x: Number, k: int = 0) -> Number:
    """Each matrix with zeros below its k-th diagonal."""
    x = _with_axes(x, 1, "triu")
    return where(_up_to(x, k - 1), False, x)
