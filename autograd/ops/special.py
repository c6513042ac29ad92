"""SciPy's special functions. SciPy is slow to load, so the first of them to run loads it."""

import math

from ..op import Formula, Op
from ..operands import Number
from .elementwise import OfFloats, exp


def _from_scipy(name: str) -> Formula:
    def forward(x: Number) -> Number:
        import scipy.special

        return getattr(scipy.special, name)(x)

    return forward


def _erf_slope(x: Number) -> Number:
    return 2 / math.sqrt(math.pi) * exp(-x * x)


erf: Op = OfFloats(
    "erf",
    _from_scipy("erf"),
    lambda g, out, x: g * _erf_slope(x),
    scalar=math.erf,
    doc="The error function.",
)
erfc: Op = OfFloats(
    "erfc",
    _from_scipy("erfc"),
    lambda g, out, x: -g * _erf_slope(x),
    scalar=math.erfc,
    doc="1 - erf(x), accurate for large x.",
)
