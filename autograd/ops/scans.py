"""Running sums and products, and what is made of them. No rule divides, so zeros do no harm."""

import math
from typing import Any

import numpy as np

from ..op import Op
from ..operands import Number, Shape, as_operand, dtype_of, shape_of
from .arranging import flip, sliced, with_axis
from .keywords import advises_on_keywords
from .logic import not_equal
from .reductions import Axis, over_axes
from .shapes import concatenate, moveaxis, reshape


def _cumsum(x: Number, axis: int) -> Number:
    if x.dtype == np.float32:  # terms are added one by one, and in float32 the total would drift
        return np.cumsum(x, axis, float).astype(np.float32)
    return np.cumsum(x, axis)


def _shifted(x: Number, axis: int) -> Number:
    """A 1, and then x along the axis."""
    one = np.ones((*x.shape[:axis], 1, *x.shape[axis + 1 :]), x.dtype)
    return concatenate([one, x], axis)


def _cumprod_rule(g: Number, out: Number, x: Number, axis: int) -> Number:
    """For xᵢ: the product before it, times gᵢ + xᵢ₊₁ (gᵢ₊₁ + xᵢ₊₂ (gᵢ₊₂ + ...))."""
    length, reach = x.shape[axis], 1
    links = sliced(x, axis, 1, None)  # the product of the `reach` entries after each
    while reach < length:  # each round doubles the number of terms in every bracket
        longer = sliced(g, axis, -reach) + links * sliced(g, axis, reach, None)
        g = concatenate([longer, sliced(g, axis, -reach, None)], axis)
        links = sliced(links, axis, -reach) * sliced(links, axis, reach, None)
        reach *= 2
    return g * sliced(_shifted(out, axis), axis, -1)


cumsum_op: Op = Op(
    "cumsum", _cumsum, lambda g, out, x, axis: flip(cumsum_op(flip(g, axis), axis=axis), axis)
)
cumprod_op = Op("cumprod", np.cumprod, _cumprod_rule)


def _as_rows(x: Number, axis: Shape) -> Number:
    """x with these axes merged into one, at the end."""
    kept = [size for a, size in enumerate(shape_of(x)) if a not in axis]
    length = math.prod(shape_of(x)[a] for a in axis)
    return reshape(moveaxis(x, axis, range(-len(axis), 0)) if axis else x, (*kept, length))


def _running(rows: Number) -> Number:
    """The products of the first 0, 1, ..., n entries of each row."""
    return cumprod_op(_shifted(rows, rows.ndim - 1), axis=rows.ndim - 1)


def _prod(x: Number, axis: Shape, keepdims: bool) -> Number:
    out = _running(_as_rows(x, axis))[..., -1]
    ones = [1 if a in axis else size for a, size in enumerate(shape_of(x))]
    return reshape(out, ones) if keepdims else out[()]


def _prod_rule(g: Number, out: Number, x: Number, axis: Shape, keepdims: bool) -> Number:
    """For each entry, the product of those before it times that of those after it."""
    rows = _as_rows(x, axis)
    others = _running(rows)[..., :-1] * _running(rows[..., ::-1])[..., :-1][..., ::-1]
    part = reshape(g, (*rows.shape[:-1], 1)) * others
    part = reshape(part, (*rows.shape[:-1], *[x.shape[a] for a in axis]))
    return moveaxis(part, range(-len(axis), 0), axis)


prod_op = Op("prod", _prod, _prod_rule, kind="derived")


@advises_on_keywords
def cumsum(x: Number, axis: int | None = None) -> Number:
    """The running sum along `axis`, or of x flattened."""
    x, axis = with_axis(x, axis, "cumsum")
    return cumsum_op(x, axis=axis)


@advises_on_keywords
def cumprod(x: Number, axis: int | None = None) -> Number:
    """The running product along `axis`, or of x flattened."""
    x, axis = with_axis(x, axis, "cumprod")
    return cumprod_op(x, axis=axis)


@advises_on_keywords
def prod(x: Number, axis: Axis = None, keepdims: bool = False) -> Number:
    """The product over the given axes, or over all."""
    return over_axes(prod_op, x, axis, keepdims)


@advises_on_keywords
def diff(x: Number, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Number:
    """Each entry minus the one before it along `axis`, n times over."""
    x, axis = with_axis(x, axis, "diff")
    if n < 0:
        raise ValueError(f"diff: n cannot be negative, got {n}")
    if n and (prepend is not None or append is not None):
        parts = [as_operand(part, "diff") for part in (prepend, x, append) if part is not None]
        edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        blank = np.zeros(edge, x.dtype)  # adding a number to this leaves float32 as it is
        x = concatenate([part if shape_of(part) else part + blank for part in parts], axis)
    for _ in range(n):
        later, earlier = sliced(x, axis, 1, None), sliced(x, axis, -1)
        x = not_equal(later, earlier) if dtype_of(x).kind == "b" else later - earlier
    return x
