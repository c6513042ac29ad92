"""Ops that combine entries along axes. Inside an op, `axis` is a sorted tuple."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..op import Op
from ..operands import Array, Number, Shape, as_operand, dtype_of, shape_of
from . import lists
from .elementwise import Elementwise, absolute, absorb, as_float, astype, divide, sqrt, where
from .indexing import pick
from .keywords import advises_on_keywords
from .logic import constant, matches
from .shapes import broadcast_op, reshape_op

Axis = int | Sequence[int] | None
SHORT = 48  # NumPy starts its loop anew for each row, which costs more than a row this short
BLAS_SUM = 512  # BLAS sums rows several times as fast, and up to this length loses no more digits
BLAS_COLUMN = 256  # the same for columns, whose terms it adds one after another


@lru_cache(maxsize=256)
def _ones(length: int, dtype: np.dtype[Any]) -> Array:
    return np.ones(length, dtype)


def _sum(x: Number, axis: Shape, keepdims: Any) -> Number:
    if type(x) is not np.ndarray or x.dtype.kind != "f":
        return np.add.reduce(x, axis, keepdims=keepdims)
    shape, n = x.shape, len(axis)
    if len(shape) > 2 and not x.flags.c_contiguous:  # such as images with their batch last
        order = sorted(range(len(shape)), key=x.strides.__getitem__, reverse=True)
        if (lying := x.transpose(order)).flags.c_contiguous:  # so that no reshape below copies
            total = _sum(lying, tuple(sorted(map(order.index, axis))), True)
            total = total.transpose([order.index(a) for a in range(len(shape))])
            return total if keepdims else total.squeeze(axis)[()]
    if 0 < n < len(shape) and x.size:
        if axis[0] == len(shape) - 1 and shape[-1] <= BLAS_SUM:  # along rows
            rows = x if len(shape) == 2 else x.reshape(-1, shape[-1])
            return rows.dot(_ones(shape[-1], x.dtype)).reshape(shape[:-1] + (1,) * keepdims)
        if axis[-1] == n - 1 and (height := math.prod(shape[:n])) <= BLAS_COLUMN:  # down columns
            if len(shape) == 2 and not keepdims:
                return _ones(height, x.dtype).dot(x)
            total = _ones(height, x.dtype).dot(x.reshape(height, -1))
            return total.reshape((1,) * (n * keepdims) + shape[n:])
    if len(axis) == x.ndim and x.flags.c_contiguous:
        return np.add.reduce(x, axis, keepdims=keepdims)
    # NumPy sums pairwise only along the axis that is contiguous in memory. Elsewhere its error
    # grows with the length, so fold those axes in half until they are short.
    for a in axis:
        while (length := x.shape[a]) > 128 and x.strides[a] != x.itemsize:
            rows, half = x.swapaxes(0, a), length // 2
            folded = rows[:half] + rows[half : 2 * half]
            if length % 2:
                folded[0] += rows[-1]
            x = folded.swapaxes(0, a)
    if len(axis) > 1 and x.size > 128:
        for a in reversed(axis):
            x = _sum(x, (a,), keepdims)
        return x
    return np.add.reduce(x, axis, keepdims=keepdims)


def _extreme(name: str, ufunc: Any, locate: Any) -> Op:
    def forward(x: Number, axis: Shape, keepdims: bool) -> Number:
        if not shape_of(x) or axis != (x.ndim - 1,) or x.size < 256:
            return ufunc.reduce(x, axis, None, None, keepdims)
        # Along rows, NumPy finds where the best entry is sooner than it finds what it is.
        rows = x.reshape(-1, x.shape[-1])
        if rows.shape[1] <= SHORT and len(rows) > 2 * SHORT:
            best = ufunc.reduce(rows.T.copy())
        else:
            best = pick.forward(rows, locate(rows, 1, keepdims=True))
        return best.reshape(x.shape[:-1] + (1,) * keepdims)

    def rule(g: Number, out: Number, x: Number, axis: Shape, keepdims: bool) -> Number:
        winners = matches(x, _keep(out, x, axis))
        ties = sum_op(astype(winners, dtype_of(x)), axis=axis, keepdims=True)
        return winners * (_keep(g, x, axis) / ties)

    return Op(name, forward, rule)


def _keep(reduced: Number, x: Number, axis: Shape) -> Number:
    """A reduction of x, with the reduced axes back as 1s so that it broadcasts against x."""
    shape = tuple(1 if a in axis else size for a, size in enumerate(shape_of(x)))
    return reduced if shape_of(reduced) in (shape, ()) else reshape_op(reduced, shape=shape)


def _spread(g: Number, x: Number, axis: Shape) -> Number:
    return broadcast_op(_keep(g, x, axis), shape=shape_of(x))


def _count(x: Number, axis: Shape, ddof: int = 0) -> int:
    count = math.prod(map(shape_of(x).__getitem__, axis))
    return count - ddof if count > ddof else 0


def deviations(x: Number, axis: Shape) -> Number:
    # Measured from one of the entries first, so that equal entries deviate by exactly 0.
    x = as_float(x)
    if shape_of(x):
        x = x - x[tuple([slice(1 if a in axis else None) for a in range(x.ndim)])]
    return x - mean_op.forward(x, axis, True)


def _variance(x: Number, axis: Shape, keepdims: bool, ddof: int) -> Number:
    d = deviations(x, axis)
    return sum_op(d * d, axis=axis, keepdims=keepdims) / _count(x, axis, ddof)


def square_range(x: Number) -> float:
    """A power of two, so scaling by it is exact. Squares between it and its inverse are safe."""
    return 2.0 ** (80 if dtype_of(x) == np.float32 else 640)


def _root_of_squares(x: Number, axis: Shape, keepdims: bool, count: int = 1) -> Number:
    """sqrt(Σx² / count). Where the squares would overflow or vanish, x is scaled by 2ⁿ first."""
    big = square_range(x)
    rough = sum_op(x * x, axis=axis, keepdims=keepdims)
    scale = astype(where(rough > big, 1 / big, where(rough < 1 / big, big, 1.0)), dtype_of(x))
    x = x * _keep(scale, x, axis)
    return sqrt(sum_op(x * x, axis=axis, keepdims=keepdims) / count) / scale


# x / root, with 0 for 0 / 0. Its own rules are a quotient's, so at 0 a second derivative is NaN:
# the norm has none there, and taking it for 0 would give the norm squared a Hessian of 0.
direction = Elementwise(
    "div", lambda x, root: absorb(x, divide(x, root)), *divide.rules, symbol="/", kind="derived"
)


def _root_rule(g: Number, root: Number, x: Number, axis: Shape) -> Number:
    return _keep(g, x, axis) * direction(x, _keep(root, x, axis))


sum_op = Op("sum", _sum, lambda g, out, x, axis, keepdims: _spread(g, x, axis))
max_op = _extreme("max", np.maximum, np.ndarray.argmax)
min_op = _extreme("min", np.minimum, np.ndarray.argmin)
argmax_op = Op("argmax", np.argmax)
mean_op = Op(
    "mean",
    lambda x, axis, keepdims: sum_op(x, axis=axis, keepdims=keepdims) / _count(x, axis),
    lambda g, out, x, axis, keepdims: _spread(g / _count(x, axis), x, axis),
    kind="derived",
)
var_op = Op(
    "var",
    _variance,
    lambda g, out, x, axis, keepdims, ddof: (
        _keep(2 * g / _count(x, axis, ddof), x, axis) * deviations(x, axis)
    ),
    kind="derived",
)
std_op = Op(
    "std",
    lambda x, axis, keepdims, ddof: _root_of_squares(
        deviations(x, axis), axis, keepdims, _count(x, axis, ddof)
    ),
    lambda g, out, x, axis, keepdims, ddof: _root_rule(
        g / _count(x, axis, ddof), out, deviations(x, axis), axis
    ),
    kind="derived",
)
norm_op = Op(
    "norm",
    _root_of_squares,
    lambda g, out, x, axis, keepdims: _root_rule(g, out, x, axis),
    kind="derived",
)


def over_axes(op: Op, x: Number, axis: Axis, keepdims: bool, **params: Any) -> Number:
    """Apply an op that takes `axis` as a sorted tuple, given it as users write it."""
    plain = type(x) is np.ndarray and x.dtype.kind == "f"
    x = x if plain else as_operand(x, op.name)
    if axis is not None and axis.__class__ is not int and lists.are_scalars([axis]):
        hint = f". For two numbers, write ag.{op.name}([a, b])"
        raise TypeError(f"{op.name}: the second argument is the axis, got {axis!r}{hint}")
    if keepdims not in (False, True):  # NumPy has `dtype` in this place
        raise TypeError(f"{op.name}: keepdims must be True or False, got {keepdims!r}")
    ndim = getattr(x, "ndim", 0)
    if axis is None:
        axes = tuple(range(ndim))
    elif isinstance(axis, int):
        axes = (normalize_axis_index(axis, ndim, op.name),)
    else:
        axes = tuple(sorted(normalize_axis_tuple(axis, ndim, op.name)))
    if plain and op.kind == "primitive":  # as inside a fused op, where nothing is left to decide
        return op.forward(x, axes, bool(keepdims))
    return op(x, axis=axes, keepdims=bool(keepdims), **params)


@advises_on_keywords
def sum(x: Number, axis: Axis = None, keepdims: bool = False) -> Number:
    """The sum over the given axes, or over all. A long one is pairwise along every axis."""
    return over_axes(sum_op, x, axis, keepdims)


@advises_on_keywords
def mean(x: Number, axis: Axis = None, keepdims: bool = False) -> Number:
    """The mean over the given axes, or over all."""
    return over_axes(mean_op, x, axis, keepdims)


@advises_on_keywords
def max(x: Number, axis: Axis = None, keepdims: bool = False) -> Number:
    """The largest entry over the given axes, or over all. Ties split the gradient evenly.

    That of a list of `Value`s is a `Value`, and that of a list of numbers is a number.
    """
    if lists.are_scalars(x := lists.listed(x)) and axis is None and not keepdims:
        return lists.largest(*x)
    return over_axes(max_op, x, axis, keepdims)


@advises_on_keywords
def min(x: Number, axis: Axis = None, keepdims: bool = False) -> Number:
    """The smallest entry over the given axes, or over all. Ties split the gradient evenly.

    That of a list of `Value`s is a `Value`, and that of a list of numbers is a number.
    """
    if lists.are_scalars(x := lists.listed(x)) and axis is None and not keepdims:
        return lists.smallest(*x)
    return over_axes(min_op, x, axis, keepdims)


@advises_on_keywords
def var(x: Number, axis: Axis = None, keepdims: bool = False, ddof: int = 0) -> Number:
    """The variance, divided by N - ddof."""
    return over_axes(var_op, x, axis, keepdims, ddof=ddof)


@advises_on_keywords
def std(x: Number, axis: Axis = None, keepdims: bool = False, ddof: int = 0) -> Number:
    """The standard deviation. Where it is 0, so is its gradient."""
    return over_axes(std_op, x, axis, keepdims, ddof=ddof)


@advises_on_keywords
def norm(x: Number, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Number:
    """The Euclidean (or Frobenius) norm, or a vector's `ord`-norm. At 0 its gradient is 0."""
    x = as_float(as_operand(x, "norm"))
    of_vectors = (len(shape_of(x)) if axis is None else np.size(axis)) == 1
    if ord is None or ord == (2 if of_vectors else "fro"):
        return over_axes(norm_op, x, axis, keepdims)
    if not of_vectors or ord not in (1, math.inf, -math.inf):
        raise ValueError(f"norm: no gradient rule for ord={ord!r} on shape {shape_of(x)}")
    return {1: sum, math.inf: max, -math.inf: min}[ord](absolute(x), axis, keepdims)


def largest(x: Number, axis: Axis) -> Number:
    """The maximum as a constant, ready to be subtracted from x. That of no entries is -inf."""
    x = x if type(x) is np.ndarray else constant(x)
    if 0 in shape_of(x):
        return sum(x, axis, keepdims=True) - math.inf
    return over_axes(max_op, x, axis, True)


@advises_on_keywords
def argmax(x: Number, axis: int | None = None, keepdims: bool = False) -> Number:
    """The position of the largest entry, as plain integers: it has no gradient."""
    return argmax_op(x, axis=axis, keepdims=keepdims)


@advises_on_keywords
def any(x: Number, axis: Axis = None, keepdims: bool = False) -> Number:
    """Whether some entry is not zero."""
    return sum(x != 0, axis, keepdims) > 0


@advises_on_keywords
def all(x: Number, axis: Axis = None, keepdims: bool = False) -> Number:
    """Whether no entry is zero."""
    return sum(x == 0, axis, keepdims) == 0
