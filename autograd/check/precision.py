"""Numbers of any precision: into them, out of them, and how many bits a computation needs."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ml_dtypes
import mpmath
import numpy as np

from ..operands import Array, Number

AGREE = 70  # bits that two exact results share if they are the same
FLOOR = 1500  # below 2 ** -FLOOR (e ** -1040, far under any float) a result counts as 0
GUARD = 192  # bits to start with, and to add to whatever a computation may cancel
MOST = 2**15  # the precision at which the search gives up


class _Working(threading.local):
    """This thread's arithmetic. It is not mpmath's global one, which belongs to the user."""

    def __init__(self) -> None:
        self.mp = mpmath.MPContext()
        self.mp.prec = GUARD
        self.large = self.small = 0  # the most bits above 1, and below it, that have been met
        self.jitter: np.random.Generator | None = None
        self.rounded = False  # whether a constant has been met that looks rounded


now = _Working()


@contextmanager
def precision(bits: int, jitter: int | None = None) -> Iterator[None]:
    """Compute with this many bits. Given a seed as `jitter`, `lift` shakes rounded constants."""
    now.large = now.small = 0
    now.jitter = None if jitter is None else np.random.default_rng(jitter)
    try:
        with now.mp.workprec(bits):
            yield
    finally:
        now.jitter = None


def finfo(dtype: Any) -> Any:
    """NumPy's `finfo`, for bfloat16 too."""
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def is_half(dtype: Any) -> bool:
    return dtype in (np.float16, ml_dtypes.bfloat16)


def note(bits: int) -> None:
    """Remember a magnitude of 2 ** bits: a sum that holds it may need as many bits more."""
    if now.large < bits < MOST:
        now.large = bits
    elif now.small < -bits < MOST:
        now.small = -bits


def each(function: Callable[..., Any], *arrays: Number) -> Array:
    """`function` of the matching entries, as an array of objects."""
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def uncertainty(constant: Array) -> Array:
    """What part of each entry may be the rounding that it met before it got here.

    1/3 and sqrt(2/π) were rounded, so two right formulas can differ in the 16th digit. A small
    constant may be a difference, as 1 - 0.99999 is, and carry the rounding of a 1.
    """
    x = np.where(np.isfinite(constant), constant, 0)
    looks_rounded = (np.frexp(x)[0] * 4096 % 1 != 0) & (x != np.floor(x))
    if x.dtype == np.float32:
        return looks_rounded * 2.0**-21  # type: ignore[no-any-return]
    return looks_rounded * 2.0**-50 / np.clip(abs(x), 2.0**-26, 2.0**-6)  # type: ignore[no-any-return]


def lift(x: Number, constant: bool = False) -> Array:
    """Plain numbers as exact ones. Shaking a constant shows what its rounding can explain."""
    x = np.asarray(x)
    if x.dtype.kind == "O":
        return x  # type: ignore[no-any-return]
    exact = each(now.mp.mpf, x.astype(object))
    if x.dtype.kind != "f" or not x.size:
        return exact
    exponent = np.frexp(np.where(np.isfinite(x), x, 0))[1]
    note(int(exponent.max()))
    note(int(exponent.min()))
    if constant and (size := uncertainty(x)).any():
        now.rounded = True
        if now.jitter is not None:
            shake = size * now.jitter.uniform(-1, 1, x.shape)
            return each(lambda c, u: c + c * u if u else c, exact, shake)
    return exact


def rounded(x: Array, dtype: Any = float) -> Array:
    """The nearest floats, rounded once, subnormal numbers too."""
    if x.dtype.kind != "O":
        return x.astype(dtype, copy=False)
    mp, info = now.mp, finfo(dtype)

    def nearest(y: Any) -> float:
        if not y or not mp.isfinite(y):
            return float(y)
        size = mp.frexp(y)[1]
        if size > info.maxexp:
            return math.inf if y > 0 else -math.inf
        last = max(size - 1, info.minexp) - info.nmant  # the place of the last bit
        return float(mp.ldexp(mp.nint(mp.ldexp(y, -last)), last))

    with np.errstate(all="ignore"):
        return each(nearest, x).astype(float).astype(dtype)


def finite(x: Array) -> Array:
    """Which numbers, exact or not, are neither infinite nor NaN."""
    return each(now.mp.isfinite, x).astype(bool) if x.dtype.kind == "O" else np.isfinite(x)


def flushed(x: Array) -> Array:
    """With 0 for what lies below the floor: that is all that is left of a sum that cancels."""
    if x.dtype.kind != "O":
        return x
    floor = now.mp.ldexp(1, -FLOOR)
    return each(lambda y: now.mp.zero if abs(y) <= floor else y, x)


def same(a: Array, b: Array, slack: Number = 0, bits: int = AGREE) -> Array:
    """Which exact numbers agree to `bits` bits, or to within `slack`. NaN agrees with NaN."""
    mp = now.mp
    relative, floor = mp.ldexp(1, -bits), mp.ldexp(1, -FLOOR)

    def agree(x: Any, y: Any, more: Any) -> bool:
        if not (mp.isfinite(x) and mp.isfinite(y)):
            return bool(x == y or (x != x and y != y))
        gap = abs(x - y)
        return bool(gap <= relative * abs(y) or gap <= floor or gap <= more)

    return each(agree, a, b, slack).astype(bool)


class Unavailable(Exception):
    """Exact arithmetic cannot answer. The message says why, as a clause."""


def settle(
    compute: Callable[[], list[Array]], reach: int = FLOOR, judged: int | None = None
) -> tuple[list[Array], int]:
    """What `compute` gives once more bits leave its first `judged` arrays alone, and the bits.

    Agreement alone is not enough: 1 - σ(200) is 0 with 128 bits and with 256. So the precision
    also covers the largest magnitude met (up to `reach` bits), and a 0 is only believed at a
    precision that resolves 2 ** -FLOOR.
    """
    bits, before, deep = GUARD, None, False
    while bits <= 2 * MOST:
        with precision(bits):
            arrays = compute()
        result = np.concatenate(arrays[:judged])
        large, small = now.large, now.small
        unchanged = before is not None and bool(same(result, before, bits=AGREE + 10).all())
        vanished = small > 60 and bool((result == 0).any())
        deep = deep or (before is not None and not unchanged) or vanished
        needed = GUARD - 64 + min(large, reach) + (FLOOR if deep else 0)
        if not finite(result).all():  # perhaps log(1 - σ), with σ rounded to 1
            needed = max(needed, GUARD - 64 + large + small)
        if needed > bits:
            bits, before = needed + 64, None
        elif unchanged:
            return arrays, bits
        else:
            bits, before = bits + 64 if before is None else 2 * bits, result
    raise Unavailable(f"the result does not settle within {2 * MOST:,} bits")
