"""Special functions. SciPy is slow to load, so the first of them that needs it loads it."""

import math
from typing import Any

import numpy as np

from ..op import Op
from ..operands import Number, dtype_of
from .elementwise import (
    Elementwise,
    OfFloats,
    absolute,
    divide,
    exp,
    log,
    minimum,
    subtract,
    times,
    where,
)
from .logic import equal, floor, isinf, isnan
from .reductions import direction


def _scipy() -> Any:
    import scipy.special

    return scipy.special


def _bell(x: Number) -> Number:
    """exp(-x²). exp would magnify the rounding of x², so find that from a square that is exact."""
    near = minimum(absolute(x), 40)  # beyond this the result is 0
    high = floor(near * 256) / 256
    lost = (high * high - near * near) + (near - high) * (near + high)
    return exp(-x * x) * (1 - lost)


def _erfc(x: Number) -> Number:
    out = np.asarray(_scipy().erfc(x))
    tail = np.greater(x, 1)  # where SciPy's own loses digits, to the rounding of x²
    if out.dtype == np.float64 and tail.any():
        x = np.asarray(x, float)[tail]
        out[tail] = _scipy().erfcx(x) * bell(x)
    return out[()]


# Its rule keeps the limit 0 at an infinite x, which is where an open interval ends.
bell: Op = Elementwise("bell", _bell, lambda g, out, x: -2 * g * times(out, x), kind="derived")
erf = OfFloats(
    "erf",
    lambda x: _scipy().erf(x),
    lambda g, out, x: g * (2 / math.sqrt(math.pi)) * bell(x),
    scalar=math.erf,
    doc="The error function.",
)
erfc = OfFloats(
    "erfc",
    _erfc,
    lambda g, out, x: -g * (2 / math.sqrt(math.pi)) * bell(x),
    scalar=math.erfc,
    doc="1 - erf(x), accurate for large x.",
)


def _polygamma(x: Number, n: int) -> Number:
    out = _scipy().polygamma(n, x) if n else _scipy().digamma(x)
    return np.asarray(out, np.float32 if dtype_of(x) == np.float32 else float)[()]


# The derivative of order n + 1 of gammaln.
polygamma: Op = OfFloats(
    "polygamma",
    _polygamma,
    lambda g, out, x, n: g * polygamma(x, n=n + 1),
    scalar=lambda x, n: float(_polygamma(x, n)),
)
gammaln = OfFloats(
    "gammaln",
    lambda x: _scipy().gammaln(x),
    lambda g, out, x: g * polygamma(x, n=0),
    scalar=lambda x: float(_scipy().gammaln(x)),  # math.lgamma loses digits near 1 and 2
    doc="log |Γ(x)|.",
)

expit: Op = OfFloats(
    "expit",
    lambda x: divide(1, 1 + exp(-x)),
    lambda g, out, x: g * out * expit(-x),
    kind="derived",
    doc="1 / (1 + exp(-x)): SciPy's name for the sigmoid.",
)


# a - b, for the share eᵃ / (eᵃ + eᵇ). Two infinite terms have half each, and two of 0 have nothing.
lead = Elementwise(
    "lead",
    lambda a, b: where(isinf(a) & equal(a, b), minimum(a, 0), a - b),
    *subtract.rules,
    kind="derived",
)
logaddexp = OfFloats(
    "logaddexp",
    np.logaddexp,
    lambda g, out, a, b: g * expit(lead(a, b)),  # not exp(a - out): a large `out` has lost digits
    lambda g, out, a, b: g * expit(lead(b, a)),
    scalar=lambda a, b: float(np.logaddexp(a, b)),
    doc="log(exp(a) + exp(b)), without overflow. Where both are -inf, its gradient is 0.",
)
# x / y, which is 0 where x is, and stays so through every derivative with respect to y.
ratio: Op = Elementwise(
    "ratio",
    direction.forward,
    lambda g, out, x, y: divide(g, y),
    lambda g, out, x, y: -g * ratio(out, y),
    kind="derived",
)
xlogy = OfFloats(
    "xlogy",
    lambda x, y: where(isnan(y), y, times(x, log(y))),
    lambda g, out, x, y: g * log(y),
    lambda g, out, x, y: g * ratio(x, y),
    kind="derived",
    doc="x log(y), which is 0 where x is, even if y is 0 too.",
)
