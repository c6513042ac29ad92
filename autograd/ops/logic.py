"""Ops with no gradient. They give plain data even when they are given nodes."""

import math
import operator

import numpy as np

from ..op import Formula, Op
from ..operands import Number, shape_of


def _op(name: str, scalar: Formula | None = None, symbol: str | None = None) -> Op:
    return Op(name, getattr(np, name), scalar=scalar, symbol=symbol, elementwise=True)


less = _op("less", operator.lt, "<")
less_equal = _op("less_equal", operator.le, "<=")
greater = _op("greater", operator.gt, ">")
greater_equal = _op("greater_equal", operator.ge, ">=")
equal = _op("equal", operator.eq, "==")
not_equal = _op("not_equal", operator.ne, "!=")
bitwise_and = _op("bitwise_and", operator.and_, "&")
bitwise_or = _op("bitwise_or", operator.or_, "|")
bitwise_xor = _op("bitwise_xor", operator.xor, "^")
right_shift = _op("right_shift", operator.rshift, ">>")
invert = _op("invert")
floor = _op("floor", lambda x: float(math.floor(x)))
floor_divide = _op("floor_divide", operator.floordiv)
sign = _op("sign", lambda x: float((x > 0) - (x < 0)) if x == x else x)

# a > b, or either is NaN. Rules select with it: a NaN that an op passed on keeps its gradient.
exceeds = Op(
    "exceeds",
    lambda a, b: ~(a <= b),
    scalar=lambda a, b: not a <= b,
    symbol=">",
    elementwise=True,
    kind="derived",
)

# Likewise: a = b, or a is NaN.
matches = Op(
    "matches", lambda a, b: equal(a, b) | isnan(a), symbol="==", elementwise=True, kind="derived"
)

# The same numbers, cut off from the graph.
constant = Op("constant", lambda x: x, elementwise=True, kind="derived")


def isnan(x: Number) -> Number:
    return not_equal(x, x)


def isinf(x: Number) -> Number:
    return equal(x, math.inf) | equal(x, -math.inf)


def isfinite(x: Number) -> Number:
    return less(x, math.inf) & greater(x, -math.inf)


def has_nan(x: Number) -> bool:
    """Whether any entry is NaN. Under `jit`, asking is a guard."""
    if type(x) is np.ndarray:
        flat = x.ravel("K")
        return math.isnan(flat.dot(flat))  # a sum of squares is the quickest pass there is
    return bool(isnan(x).any() if shape_of(x) else isnan(x))
