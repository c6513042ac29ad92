"""Stable forms that the table needs, and that have no public name."""

import math

import numpy as np

from ..fused import cross_entropy, options
from ..losses.plain import NO_LABEL
from ..node import is_tracked
from ..op import Op
from ..operands import Number, Shape, shape_of
from ..ops.elementwise import astype, exp, expm1, log, log1p, minimum, tanh, times, where
from ..ops.logic import constant, equal, isfinite
from ..ops.reductions import largest, sum
from ..ops.shapes import broadcast_to, moveaxis, reshape, squeeze


def _log1mexp(x: Number) -> Number:
    return where(x > -0.7, log(-expm1(x)), log1p(-exp(x)))  # they change places near -log 2


def _log_cosh(x: Number) -> Number:
    size = abs(x)
    u = expm1(minimum(size, 1.0))
    near_zero = log1p(u * u / (2 * u + 2))  # cosh x - 1 = u² / 2(u + 1), with nothing to cancel
    return where(size < 1, near_zero, size + log1p(expm1(-2 * size) / 2))


log1mexp: Op = Op(
    "log1mexp",
    _log1mexp,
    lambda g, out, x: g * (exp(x) / expm1(x)),
    elementwise=True,
    kind="fused",
    doc="log(1 - exp(x)), for x < 0.",
)
log_cosh: Op = Op(
    "log_cosh",
    _log_cosh,
    lambda g, out, x: g * tanh(x),
    elementwise=True,
    kind="fused",
    doc="log(cosh(x)).",
)


def weighted(q: Number, x: Number) -> Number:
    """q x, where q is a softmax. A class that it masks adds nothing, not even to a gradient."""
    return times(q, where(equal(q, 0), where(isfinite(x), x, 0.0), x))


def log_mixture(z: Number, p: Number, axis: Shape, keepdims: bool) -> Number:
    """log Σ p exp(z), shifted by the largest z that has any weight."""
    absent = equal(p, 0)
    top = largest(where(absent, -math.inf, constant(z)), axis)
    shift = where(isfinite(top), top, 0.0)
    # An absent term adds nothing, but a weight that is tracked still needs it for its gradient.
    if is_tracked(p):  # where it overflows, z's own gradient would be 0 * inf
        z = where(absent, where(isfinite(exp(constant(z) - shift)), z, constant(z)), z)
    else:
        z = where(absent, -math.inf, z)
    total = sum(times(p, exp(z - shift)), axis, keepdims=True)
    return shift + log(total) if keepdims else squeeze(shift + log(total), axis)


# The public losses refuse a target that is not a probability, or a negative label. The textbook's
# formulas take them, and the fused ops are right for them too.


def binary_loss(z: Number, t: Number) -> Number:
    shape = np.broadcast_shapes(shape_of(z), shape_of(t))
    z, t = (x if shape_of(x) == shape else broadcast_to(x, shape) for x in (z, t))
    return options.binary(z, t, reduction="none")


def soft_loss(z: Number, t: Number, axis: int) -> Number:
    t = t if shape_of(t) == z.shape else broadcast_to(t, z.shape)
    return options.soft(z, moveaxis(t, axis, -1), axis=axis, reduction="none")


def labelled_loss(z: Number, y: Number, axis: int, rows: Shape) -> Number:
    y = astype(reshape(y, rows), np.int64)
    y = where(y < 0, y + z.shape[axis], y)
    return cross_entropy(z, y, axis=axis, ignore_index=NO_LABEL, reduction="none")
