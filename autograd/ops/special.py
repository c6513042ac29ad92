"""Special functions. SciPy is slow to load, so the first of them that needs it loads it."""

import math
from typing import Any

import numpy as np

from ..op import Op
from ..operands import Number, dtype_of
from .elementwise import Elementwise, OfFloats, divide, exp, log, minimum, times, where
from .logic import equal, isinf, isnan
from .reductions import direction


def _scipy() -> Any:
    import scipy.special

    return scipy.special


# exp(-x²). Its rule keeps the limit 0 at an infinite x, which is where an open interval ends.
bell: Op = Elementwise(
    "bell", lambda x: exp(-x * x), lambda g, out, x: -2 * g * times(out, x), kind="derived"
)
erf = OfFloats(
    "erf",
    lambda x: _scipy().erf(x),
    lambda g, out, x: g * (2 / math.sqrt(math.pi)) * bell(x),
    scalar=math.erf,
    doc="The error function.",
)
erfc = OfFloats(
    "erfc",
    lambda x: _scipy().erfc(x),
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


def _share(a: Number, b: Number) -> Number:
    """eᵃ / (eᵃ + eᵇ). Two infinite terms have half each, and two terms of 0 have nothing."""
    return expit(where(isinf(a) & equal(a, b), minimum(a, 0), a - b))


logaddexp = OfFloats(
    "logaddexp",
    np.logaddexp,
    lambda g, out, a, b: g * _share(a, b),  # not exp(a - out): a large `out` has lost those digits
    lambda g, out, a, b: g * _share(b, a),
    scalar=lambda a, b: float(np.logaddexp(a, b)),
    doc="log(exp(a) + exp(b)), without overflow. Where both are -inf, its gradient is 0.",
)
xlogy = OfFloats(
    "xlogy",
    lambda x, y: where(isnan(y), y, times(x, log(y))),
    lambda g, out, x, y: g * log(y),
    lambda g, out, x, y: g * direction(x, y),
    kind="derived",
    doc="x log(y), which is 0 where x is, even if y is 0 too.",
)
