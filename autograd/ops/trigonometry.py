"""The tangent, the hyperbolic functions, and the inverses of these and of sin and cos."""

import math

import numpy as np

from ..op import Op
from ..operands import Number
from .elementwise import Elementwise, OfFloats, cos, divide, sqrt
from .reductions import direction

# 1 - x², which as a product does not cancel near ±1. Its rule does not cancel near 0.
one_minus_square = Elementwise(
    "one_minus_square", lambda x: (1 - x) * (1 + x), lambda g, out, x: -2 * g * x, kind="derived"
)

tan = OfFloats(
    "tan", np.tan, lambda g, out, x: g / cos(x) ** 2, scalar=math.tan, doc="The tangent."
)
sinh: Op = OfFloats(
    "sinh", np.sinh, lambda g, out, x: g * cosh(x), scalar=math.sinh, doc="The hyperbolic sine."
)
cosh: Op = OfFloats(
    "cosh", np.cosh, lambda g, out, x: g * sinh(x), scalar=math.cosh, doc="The hyperbolic cosine."
)
arcsin = OfFloats(
    "arcsin",
    np.arcsin,
    lambda g, out, x: divide(g, sqrt(one_minus_square(x))),
    scalar=math.asin,
    doc="The inverse of sin, from -π/2 to π/2.",
)
arccos = OfFloats(
    "arccos",
    np.arccos,
    lambda g, out, x: divide(-g, sqrt(one_minus_square(x))),
    scalar=math.acos,
    doc="The inverse of cos, from 0 to π.",
)
arctan = OfFloats(
    "arctan",
    np.arctan,
    lambda g, out, x: g / (1 + x * x),
    scalar=math.atan,
    doc="The inverse of tan, from -π/2 to π/2.",
)
arcsinh = OfFloats(
    "arcsinh",
    np.arcsinh,
    lambda g, out, x: g / hypot(x, 1),
    scalar=math.asinh,
    doc="The inverse of sinh.",
)
arccosh = OfFloats(
    "arccosh",
    np.arccosh,
    lambda g, out, x: divide(g, sqrt(x - 1) * sqrt(x + 1)),
    scalar=math.acosh,
    doc="The inverse of cosh, from 0 up.",
)
arctanh = OfFloats(
    "arctanh",
    np.arctanh,
    lambda g, out, x: divide(g, one_minus_square(x)),
    scalar=math.atanh,
    doc="The inverse of tanh.",
)
hypot: Op = OfFloats(
    "hypot",
    np.hypot,
    lambda g, out, a, b: g * direction(a, out),
    lambda g, out, a, b: g * direction(b, out),
    scalar=math.hypot,
    doc="√(a² + b²), though the squares may overflow. At the origin its gradient is 0.",
)


def _over_squares(a: Number, b: Number) -> Number:
    """a / (a² + b²), though the squares may overflow or vanish."""
    radius = hypot(a, b)
    return divide(divide(a, radius), radius)


arctan2 = OfFloats(
    "arctan2",
    np.arctan2,
    lambda g, out, y, x: g * _over_squares(x, y),
    lambda g, out, y, x: -g * _over_squares(y, x),
    scalar=math.atan2,
    doc="arctan2(y, x): the angle of the point (x, y), from -π to π.",
)
