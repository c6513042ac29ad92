"""exp, log, sin and their relatives as polynomials, which fill a vector where libm cannot.

Each is right to a few units in the last place over the whole range, infinities and NaNs included.
"""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .code import BOOL, INDEX, Lanes

# ln 2 in two parts. The first has so few bits that n times it is exact.
LN2_HIGH = 0.693145751953125
LN2_LOW = 1.4286068203094173e-06
PI_PARTS = (3.1415926534682512, 1.21542009963449e-10, 1.6667485837041758e-19)  # likewise


def _libm_for_one(formula: Callable[[Any], Any]) -> Callable[[Lanes], Lanes]:
    """For a single number, call the C library's function of the same name, as Python does."""

    @functools.wraps(formula)
    def function(x: Lanes) -> Lanes:
        if x.count > 1:
            return formula(x)  # type: ignore[no-any-return]
        return x.astype(np.dtype(float)).call(formula.__name__).astype(x.dtype)

    return function


def fma(a: Any, b: Any, c: Any) -> Any:
    return a.call("llvm.fmuladd", b, c)


def polynomial(x: Any, coefficients: Iterable[float]) -> Any:
    *lower, highest = coefficients
    return functools.reduce(lambda total, c: fma(total, x, c), reversed(lower), x.like(highest))


def exp_parts(x: Any) -> tuple[Any, Any, Any]:
    """(p, a, b) with exp(x) = (1 + p) a b. Here x = n ln 2 + r, p = exp(r) - 1 and a b = 2**n."""
    info = np.finfo(x.dtype)
    limit = 1.25 * info.maxexp * math.log(2)  # far enough out to give 0 or infinity
    x = (x > limit).select(limit, x)
    x = (x < -limit).select(-limit, x)
    # Adding this leaves the nearest integer in the lowest bits.
    rounder = x.like(1.5 * 2.0**info.nmant)
    shifted = fma(x, 1 / math.log(2), rounder)
    n, whole = shifted - rounder, shifted.bits_as("i") - rounder.bits_as("i")
    r = fma(n, -LN2_LOW, fma(n, -LN2_HIGH, x))
    degree = 13 if info.bits == 64 else 7
    p = fma(r * r, polynomial(r, (1 / math.factorial(k) for k in range(2, degree + 1))), r)
    half = whole >> 1  # in two halves, since 2**n itself may be out of range
    a, b = (((k + (info.maxexp - 1)) << info.nmant).bits_as("f") for k in (half, whole - half))
    return p, a, b


@_libm_for_one
def exp(x: Any) -> Any:
    p, a, b = exp_parts(x)
    return fma(p, a, a) * b


@_libm_for_one
def expm1(x: Any) -> Any:
    p, a, b = exp_parts(x)
    return (x > 40).select(fma(p, a, a) * b, fma(p, a * b, a * b - 1))


@_libm_for_one
def tanh(x: Any) -> Any:
    e = expm1(-2 * x.call("llvm.fabs"))
    return (e / (2 + e)).call("llvm.copysign", x)


def sech2(x: Any) -> Any:
    e = exp(-2 * x.call("llvm.fabs"))
    return 4 * e / ((1 + e) * (1 + e))


@_libm_for_one
def log(x: Any) -> Any:
    """x = 2**n (1 + f) with 1 + f near 1; and log(1 + f) = 2 atanh(s), where s = f / (2 + f)."""
    info = np.finfo(x.dtype)
    tiny = x < float(info.smallest_normal)
    bits = tiny.select(x * 2.0**64, x).bits_as("i")
    whole = (bits - x.like(math.sqrt(0.5)).bits_as("i")) >> info.nmant
    f = (bits - (whole << info.nmant)).bits_as("f") - 1
    n = whole.astype(np.dtype(np.int32)).astype(x.dtype) - tiny.select(x.like(64), 0)
    s = f / (2 + f)
    terms = 10 if info.bits == 64 else 4
    series = s * s * polynomial(s * s, (2 / (2 * k + 3) for k in range(terms)))
    result = fma(n, LN2_HIGH, fma(n, LN2_LOW, fma(s, series - f, f)))
    special = (x == 0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(result, special)


@_libm_for_one
def log1p(x: Any) -> Any:
    u = 1 + x
    lost = (x - (u - 1)) / u  # what the rounding of 1 + x took from the logarithm
    return log(u) + (lost == lost).select(lost, 0)


def _wave(x: Any, phase: float, name: str) -> Any:
    """sin(x + phase π) = ±sin(r), where x + phase π = n π + r."""
    wide = x.astype(np.dtype(float))
    rounder = wide.like(1.5 * 2.0**52)
    shifted = fma(wide, 1 / math.pi, phase) + rounder
    turns = shifted - rounder - phase
    r = functools.reduce(lambda r, part: fma(turns, -part, r), PI_PARTS, wide)
    r = (r.bits_as("i") ^ (shifted.bits_as("i") << 63)).bits_as("f").astype(x.dtype)  # odd n
    terms = 11 if x.dtype.itemsize == 8 else 7
    series = ((-1) ** k / math.factorial(2 * k + 1) for k in range(terms))
    near = r * polynomial(r * r, series)
    # Far out, π's three parts are too few. That is rare: a loop that runs once, or not at all.
    far = x.call("llvm.fabs") > 1e6
    lanes = far.code.assign(f"bitcast {far} to i{x.count}")
    any_far = Lanes(x.code, x.code.assign(f"icmp ne i{x.count} {lanes}, 0"), BOOL)
    return x.code.loop(any_far.astype(INDEX), 1, lambda *_: [x.call(name)], [near])[0]


@_libm_for_one
def sin(x: Any) -> Any:
    return _wave(x, 0.0, "llvm.sin")


@_libm_for_one
def cos(x: Any) -> Any:
    return _wave(x, 0.5, "llvm.cos")
