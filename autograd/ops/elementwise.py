"""Ops that work entry by entry.

Their rules ignore broadcasting, which the backward pass undoes. A rule that selects does so by
multiplying with a mask of bools: `gradients/unselected.py` says why.
"""

import math
import operator
from functools import partial
from typing import Any

import numpy as np

from ..op import Op
from ..operands import PYTHON_NUMBERS, Number, Operand, dtype_of
from .logic import equal, exceeds, floor_divide, has_nan, isnan, matches, not_equal, sign

Elementwise = partial(Op, elementwise=True)


class _OfFloats(Op):
    """A function such as exp, which NumPy would compute in float16 for a uint8."""

    def __call__(self, *operands: Number, **params: Any) -> Number:
        narrow = False
        for x in operands:
            dtype = getattr(x, "dtype", None)
            if dtype is not None and not (narrow := dtype.kind in "fiub" and dtype.itemsize < 4):
                break
        if narrow:
            operands = tuple(astype(x, float) for x in operands)
        return Op.__call__(self, *operands, **params)


OfFloats = partial(_OfFloats, elementwise=True)


def unchanged(g: Number, *_: Number, **__: Any) -> Number:
    """The rule of an input whose local derivative is 1."""
    return g


def _power(a: Number, b: Number) -> Number:
    if type(b) in PYTHON_NUMBERS and b in (3, 4) and dtype_of(a).kind == "f":
        square = np.square(a)  # NumPy's general power is many times slower than multiplying
        return square * (a if b == 3 else square)
    return np.power(a, b)


def _power_base_rule(g: Number, out: Number, a: Number, b: Number) -> Number:
    # b a^(b - 1). At a = 0 that is 0 * inf for b = 0, though x ** 0 is constant.
    if type(b) not in PYTHON_NUMBERS:
        return g * times(b, power(a, _as_precise_as(out, b) - 1.0))
    if b > 0 and b % 1 == 0:  # where Python's own ** neither raises nor turns complex
        return g * b * (a if b == 2 else a ** (b - 1.0))
    return g * b * power(a, b - 1.0) if b else g * False


def _power_log(a: Number, b: Number, n: int) -> Number:
    """aᵇ logⁿ a, which is what n derivatives with respect to b make of aᵇ."""
    return power_log(a, b, n=n) if n else power(a, b)


def _as_precise_as(out: Number, x: Number) -> Number:
    narrow = hasattr(x, "dtype") and x.dtype.itemsize < dtype_of(out).itemsize
    return astype(x, dtype_of(out)) if narrow else x


add = Elementwise(
    "add", np.add, lambda g, out, a, b: g, lambda g, out, a, b: g, scalar=operator.add, symbol="+"
)
subtract = Elementwise(
    "sub",
    np.subtract,
    lambda g, out, a, b: g,
    lambda g, out, a, b: -g,
    scalar=operator.sub,
    symbol="-",
)
multiply = Elementwise(
    "mul",
    np.multiply,
    lambda g, out, a, b: g * b,
    lambda g, out, a, b: g * a,
    scalar=operator.mul,
    symbol="*",
)
divide = Elementwise(
    "div",
    np.divide,
    lambda g, out, a, b: g / b,
    lambda g, out, a, b: -g * out / b,  # not -a / b**2, whose square underflows
    scalar=operator.truediv,
    symbol="/",
)
power: Op = Elementwise(
    "pow",
    _power,
    _power_base_rule,
    lambda g, out, a, b: g * power_log(_as_precise_as(out, a), b, n=1),
    scalar=math.pow,
    symbol="**",
)
# At a = 0 it has the limit 0 for b > 0, and its rules keep that limit through every order.
power_log: Op = Elementwise(
    "power_log",
    lambda a, b, n: times(power(a, b), power(log(a), n)),
    lambda g, out, a, b, n: (
        g * (times(b, _power_log(a, b - 1, n)) + n * _power_log(a, b - 1, n - 1))
    ),
    lambda g, out, a, b, n: g * _power_log(a, b, n + 1),
    kind="derived",
)
remainder = Elementwise(
    "remainder",
    np.remainder,
    lambda g, out, a, b: g,
    lambda g, out, a, b: -g * floor_divide(a, b),
    scalar=operator.mod,
)
negative = Elementwise("neg", np.negative, lambda g, out, x: -g, scalar=operator.neg, symbol="-")
absolute = Elementwise(
    "abs",
    np.absolute,
    lambda g, out, x: g * abs_slope(x, g),
    scalar=abs,
    doc="|x|. The gradient at 0 is 0.",
)
# The sign of x. At the kink it jumps, which a second derivative ignores, except where the first
# one met a gradient `g` of 0 there. Then the function may well be smooth, as |x|² is, and calling
# its curvature 0 would be wrong.
abs_slope: Op = Elementwise(
    "sign",
    lambda x, g: sign(x),
    lambda u, out, x, g: u * where(equal(x, 0) & equal(g, 0), math.nan, 0.0),
    None,
    scalar=lambda x, g: sign(x),
    kind="derived",
)

exp = OfFloats("exp", np.exp, lambda g, out, x: g * out, scalar=math.exp, doc="e to the x.")
expm1 = OfFloats(
    "expm1",
    np.expm1,
    lambda g, out, x: g * exp(x),  # not out + 1, which cancels for negative x
    scalar=math.expm1,
    doc="exp(x) - 1, accurate for small x.",
)
log: Op = OfFloats("log", np.log, lambda g, out, x: g / x, scalar=math.log, doc="The natural log.")
log1p = OfFloats(
    "log1p",
    np.log1p,
    lambda g, out, x: g / (1 + x),
    scalar=math.log1p,
    doc="log(1 + x), accurate for small x.",
)
sqrt = OfFloats(
    "sqrt", np.sqrt, lambda g, out, x: divide(g, 2 * out), scalar=math.sqrt, doc="The square root."
)
sin: Op = OfFloats(
    "sin", np.sin, lambda g, out, x: g * cos(x), scalar=math.sin, doc="The sine of x radians."
)
cos: Op = OfFloats(
    "cos", np.cos, lambda g, out, x: -g * sin(x), scalar=math.cos, doc="The cosine of x radians."
)
tanh: Op = OfFloats(
    "tanh",
    np.tanh,
    lambda g, out, x: g * sech2(x),  # not 1 - out**2, which is 0 once out rounds to 1
    scalar=math.tanh,
    doc="The hyperbolic tangent.",
)
sech2: Op = Elementwise(
    "sech2",
    lambda x: 1 / np.cosh(x) ** 2,
    lambda g, out, x: -2 * g * out * tanh(x),
    scalar=lambda x: 1 / math.cosh(x) ** 2,
)

relu = Elementwise(
    "relu",
    lambda x: np.maximum(x, 0),
    lambda g, out, x: g * exceeds(x, 0),
    scalar=lambda x: 0.0 if x <= 0 else x,
    doc="max(x, 0). The gradient at 0 is 0.",
)
step = Elementwise(
    "step",
    lambda x: where(isnan(x), x, x > 0),
    lambda g, out, x: g * False,
    scalar=lambda x: x if x != x else float(x > 0),
    kind="derived",
    doc="1 where x > 0, else 0. Its gradient is 0 everywhere.",
)


def _winnings(g: Number, a: Number, b: Number) -> Number:
    """All of g where a > b, and half of it for a tie."""
    return g * exceeds(a, b) + g / 2 * equal(a, b)


maximum = Elementwise(
    "maximum",
    np.maximum,
    lambda g, out, a, b: _winnings(g, a, b),
    lambda g, out, a, b: _winnings(g, b, a),
    scalar=lambda a, b: a if a > b or a != a else b,
    doc="The larger of a and b, entry by entry. A tie splits the gradient evenly.",
)
minimum = Elementwise(
    "minimum",
    np.minimum,
    lambda g, out, a, b: _winnings(g, b, a),
    lambda g, out, a, b: _winnings(g, a, b),
    scalar=lambda a, b: a if a < b or a != a else b,
    doc="The smaller of a and b, entry by entry. A tie splits the gradient evenly.",
)
where: Op = Elementwise(
    "where",
    np.where,
    None,
    lambda g, out, condition, a, b: g * not_equal(condition, False),
    lambda g, out, condition, a, b: g * equal(condition, False),
    scalar=lambda condition, a, b: a if condition else b,
    doc="where(condition, a, b): a where the condition holds, else b. "
    "The entry that is not selected adds exactly 0 to every gradient.",
)
_clip = Elementwise(
    "clip",
    lambda x, low, high: minimum(maximum(x, low), high),
    lambda g, out, x, low, high: g * matches(out, x),
    lambda g, out, x, low, high: g * (exceeds(low, x) & (low <= high)),
    lambda g, out, x, low, high: g * (not_equal(out, x) & (exceeds(x, high) | (low > high))),
    kind="derived",
)


def clip(x: Number, min: Number = None, max: Number = None) -> Number:
    """x limited to [min, max]. On a bound, the gradient goes to x."""
    return _clip(x, -math.inf if min is None else min, math.inf if max is None else max)


def _absorb(factor: Number, product: Number) -> Number:
    return (
        np.where((factor == 0) & (product != product), 0, product) if has_nan(product) else product
    )


# A product, mended: 0 where its factor is 0, though IEEE made 0 * inf a NaN.
absorb: Op = Elementwise(
    "absorb",
    _absorb,
    None,
    lambda g, out, factor, product: g * (not_equal(factor, 0) | equal(product, product)),
    scalar=lambda factor, product: 0.0 if factor == 0 and product != product else product,
)

# factor * x, for formulas in which 0 * inf has the limit 0, as t log q has for t = q = 0.
times: Op = Elementwise(
    "mul",
    lambda factor, x: absorb(factor, factor * x),
    lambda g, out, factor, x: g * x,
    lambda g, out, factor, x: g * factor,
    scalar=lambda factor, x: factor * x if factor else 0.0,
    symbol="*",
    kind="derived",
)

identity = Elementwise("identity", lambda x: x, unchanged, kind="derived")

# `dtype=float` asks for a Python float, which is what a Value holds.
cast = Elementwise(
    "astype", lambda x, dtype: float(x) if dtype is float else np.asarray(x, dtype), unchanged
)


def astype(x: Number, dtype: Any) -> Number:
    """x in another dtype. Only a float type keeps the gradient."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "fiub":
        raise TypeError(f"astype: the dtype must be a float, integer or bool, got {dtype}")
    return cast(x, dtype=dtype)


def as_float(x: Number) -> Number:
    """x if it holds floats; integers and bools as float64."""
    if type(x) in PYTHON_NUMBERS:
        return float(x)
    return x if dtype_of(x).kind == "f" else astype(x, np.float64)


def in_type_of(x: Number, like: Number) -> Number:
    """x in the float type of `like`. A Value has no dtype, and nor has a Python number."""
    have, wanted = getattr(x, "dtype", None), getattr(like, "dtype", None)
    if wanted is not None:
        return x if have is not None and have == wanted else cast(x, dtype=wanted)
    if type(x) is float or (have is None and isinstance(x, Operand)):
        return x
    return cast(x, dtype=float)
