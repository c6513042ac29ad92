"""Vector code for erf, the inverse trigonometric functions and the like, built on exp and log.

Each is right to a few units in the last place over the whole range, infinities and NaNs included.
"""

import math
from typing import Any

import numpy as np

from .transcendental import cos, exp, exp_parts, expm1, fma, log1p, polynomial, sin

# (1 + 2x) exp(x²) erfc(x) stays between 1 and 1.3, and is smooth in t = (x - 4) / (x + 4). For each
# size of float: the x beyond which erfc is 0, and the polynomial from `mpmath.chebyfit` up to it.
_SCALED_ERFC = {
    4: (11, (
        1.23299513, -0.139620936, 0.0153775926, 0.068088399, -0.10100143, 0.0938634879,
        -0.0665093782, 0.0363834737, -0.0162923571, 0.0065980025, 0.000742842785,
    )),
    8: (28, (
        1.2329951186255526, -0.1396211168405629, 0.01537965210262074, 0.06809705425473732,
        -0.10103906603635213, 0.09373283499679412, -0.06633036581152939, 0.03716751556249286,
        -0.016197734059115006, 0.005031969755895426, -0.00075777334141333, -0.00019925550755614952,
        0.000150622243948303, -2.4403169244974074e-05, -1.1224789135154701e-05,
        5.7178872846321855e-06, 3.0135049944875397e-07, -8.351619688696847e-07,
        6.270727157198311e-08, 1.1534943745754157e-07, -7.71541861441783e-09,
        -1.3670989863347383e-08, -1.8206098680308682e-09,
    )),
}  # fmt: skip


def _upper_tail(x: Any) -> Any:
    """erfc |x|."""
    limit, coefficients = _SCALED_ERFC[x.dtype.itemsize]
    x = x.call("llvm.fabs")
    x = (x > limit).select(limit, x)
    # exp would magnify the rounding of x². The square of x's leading bits is exact, and finds it.
    high = (x.bits_as("i") & -(1 << (np.finfo(x.dtype).nmant // 2 + 2))).bits_as("f")
    square = x * x
    lost = fma(x - high, x + high, high * high - square)
    scaled = polynomial((x - 4) / (x + 4), coefficients) / (1 + 2 * x)
    return fma(scaled, -lost, scaled) * exp(-square)


def erfc(x: Any) -> Any:
    tail = _upper_tail(x)
    return (x < 0).select(2 - tail, tail)


def erf(x: Any) -> Any:
    terms = range(13 if x.dtype.itemsize == 8 else 6)
    series = (2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in terms)
    far = (1 - _upper_tail(x)).call("llvm.copysign", x)
    return (x * x < 0.25).select(x * polynomial(x * x, series), far)


def tan(x: Any) -> Any:
    return sin(x) / cos(x)


def _half_exp(size: Any) -> Any:
    """exp(size) / 2, which is still finite a little beyond where exp is."""
    p, a, b = exp_parts(size)
    return fma(p, a, a) * (0.5 * b)


def sinh(x: Any) -> Any:
    size = x.call("llvm.fabs")
    e = expm1(size)
    return (size > 30).select(_half_exp(size), 0.5 * (e + e / (e + 1))).call("llvm.copysign", x)


def cosh(x: Any) -> Any:
    half = _half_exp(x.call("llvm.fabs"))
    return half + 0.25 / half


def _log_of_twice_if_large(size: Any, small: Any) -> Any:
    """log1p(small), or log(2 size) where the square of `size` would swallow a 1 or overflow."""
    large = size > 1e9
    return log1p(large.select(size, small)) + large.select(math.log(2) - 1 / size, 0)


def arcsinh(x: Any) -> Any:
    size = x.call("llvm.fabs")
    small = size + x * x / (1 + (1 + x * x).call("llvm.sqrt"))
    return _log_of_twice_if_large(size, small).call("llvm.copysign", x)


def arccosh(x: Any) -> Any:
    t = (x < 1).select(math.nan, x - 1)
    return _log_of_twice_if_large(x, t + (t * (t + 2)).call("llvm.sqrt"))


def arctanh(x: Any) -> Any:
    size = x.call("llvm.fabs")
    return (0.5 * log1p(2 * size / (1 - size))).call("llvm.copysign", x)


def _ordered(a: Any, b: Any) -> tuple[Any, Any, Any]:
    """Whether |a| is the larger; the larger size; and the smaller over it, with 0 for 0 / 0."""
    a, b = a.call("llvm.fabs"), b.call("llvm.fabs")
    first = a > b
    large, small = first.select(a, b), first.select(b, a)
    return first, large, (a == b).select((a > 0).astype(a.dtype), small / large)


def hypot(a: Any, b: Any) -> Any:
    _, large, ratio = _ordered(a, b)
    infinite = (a.call("llvm.fabs") == math.inf) | (b.call("llvm.fabs") == math.inf)
    return infinite.select(math.inf, large * fma(ratio, ratio, 1).call("llvm.sqrt"))


def arctan2(y: Any, x: Any) -> Any:
    """By symmetry ratios up to 1 will do, and arctan t = π/4 + arctan((t - 1) / (t + 1))."""
    steep, _, t = _ordered(y, x)
    turned = t > 0.5
    t = turned.select((t - 1) / (t + 1), t)
    series = ((-1) ** k / (2 * k + 1) for k in range(25 if x.dtype.itemsize == 8 else 11))
    angle = t * polynomial(t * t, series)
    angle = turned.select(math.pi / 4 + angle, angle)
    angle = steep.select(math.pi / 2 - angle, angle)
    return (x.bits_as("i") < 0).select(math.pi - angle, angle).call("llvm.copysign", y)


def arctan(x: Any) -> Any:
    return arctan2(x, x.like(1))


def arcsin(x: Any) -> Any:
    return arctan2(x, ((1 - x) * (1 + x)).call("llvm.sqrt"))


def arccos(x: Any) -> Any:
    return arctan2(((1 - x) * (1 + x)).call("llvm.sqrt"), x)


def logaddexp(a: Any, b: Any) -> Any:
    gap = (a == b).select(0, (a - b).call("llvm.fabs"))  # equal infinities too
    return (a > b).select(a, b) + log1p(exp(-gap))
