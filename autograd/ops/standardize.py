"""(x - mean) / √(variance + eps) as one node: the heart of layer norm and batch norm."""

from typing import NamedTuple

import numpy as np

from ..op import Formula, Op
from ..operands import Number, Shape, dtype_of
from ..operands.kinds import all_samples
from .elementwise import as_float, astype, where
from .reductions import Axis, deviations, mean_op, over_axes, square_range


class Spread(NamedTuple):
    """Both are in a unit that keeps their squares in range, and `unit` is usually 1."""

    deviations: Number
    root: Number  # √(variance + eps)
    unit: Number


def _mean(x: Number, axis: Shape) -> Number:
    return mean_op.forward(x, axis, True)


def spread(x: Number, axis: Shape, eps: float, measure: Formula = deviations) -> Spread:
    """How far x lies from its mean, or from whatever else `measure` subtracts."""
    d = measure(x, axis)
    square = _mean(d * d, axis) + eps
    big = square_range(d)
    too_small, in_range = square < 1 / big, square < big
    if all_samples(in_range & ~too_small).all():
        return Spread(d, np.sqrt(square), 1.0)
    unit = astype(where(too_small, 1 / big, where(in_range, 1.0, big)), dtype_of(d))
    d = measure(as_float(x) / unit, axis)
    return Spread(d, np.sqrt(_mean(d * d, axis) + eps / unit / unit), unit)


def gradient(g: Number, y: Number, axis: Shape, work: Spread) -> Number:
    """(g - mean g - y mean(g y)) / s, where y is the result and s the divisor."""
    return (g - _mean(g, axis) - y * _mean(g * y, axis)) / (work.root * work.unit)


standardize_op = Op(
    "standardize",
    lambda x, work, **_: work.deviations / work.root,
    lambda g, y, x, axis, work, **_: gradient(g, y, axis, work),
    work=lambda x, axis, eps, **_: spread(x, axis, eps),
    kind="derived",
)


def standardize(x: Number, axis: Axis = -1, eps: float = 1e-5) -> Number:
    """(x - mean) / √(variance + eps) along `axis`. Equal entries give exactly 0, however large."""
    if not eps >= 0:
        raise ValueError(f"standardize: eps must be 0 or more, got {eps}")
    return over_axes(standardize_op, x, axis, True, eps=float(eps))
