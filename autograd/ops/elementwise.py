"""Ops that work entry by entry. Their rules ignore broadcasting: the sweep undoes it."""

import math
import operator
from functools import partial
from typing import Any

import numpy as np

from ..op import Op
from ..operand import PYTHON_NUMBERS, Number, dtype_of
from .logic import sign

Elementwise = partial(Op, elementwise=True)
PiecewiseLinear = partial(Elementwise, finite_slope=True)
OfFloats = partial(Elementwise, of_floats=True)


def unchanged(g: Number, *_: Number, **__: Any) -> Number:
    """The rule of an input whose local derivative is 1."""
    return g


def _power(a: Number, b: Number) -> Number:
    if type(b) in PYTHON_NUMBERS and b in (3, 4) and dtype_of(a).kind == "f":
        square = np.square(a)  # NumPy's general power is many times slower than multiplying
        return square * (a if b == 3 else square)
    return np.power(a, b)


def _power_base_rule(g: Number, out: Number, a: Number, b: Number) -> Number:
    # x ** 0 is constant, but b * a ** (b - 1) would be 0 * inf at a = 0.
    if type(b) in PYTHON_NUMBERS:
        lower = a if b == 2 else power(a, b - 1.0) if b % 1 else a ** (b - 1.0)  # never complex
        return g * b * lower if b else 0.0
    return g * times(b, power(a, _as_precise_as(out, b) - 1.0))


def _as_precise_as(out: Number, x: Number) -> Number:
    narrow = hasattr(x, "dtype") and x.dtype.itemsize < dtype_of(out).itemsize
    return astype(x, dtype_of(out)) if narrow else x


add = PiecewiseLinear("add", np.add, unchanged, unchanged, scalar=operator.add, symbol="+")
subtract = PiecewiseLinear(
    "sub", np.subtract, unchanged, lambda g, out, a, b: -g, scalar=operator.sub, symbol="-"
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
    lambda g, out, a, b: times(out, g * log(_as_precise_as(out, a))),  # 0 ** y is constant
    scalar=math.pow,
    symbol="**",
)
negative = PiecewiseLinear(
    "neg", np.negative, lambda g, out, x: -g, scalar=operator.neg, symbol="-"
)
absolute = Elementwise(
    "abs",
    np.absolute,
    lambda g, out, x: times(sign(x), g),
    scalar=abs,
    doc="|x|. The gradient at 0 is 0.",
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
    "sqrt", np.sqrt, lambda g, out, x: g / (2 * out), scalar=math.sqrt, doc="The square root."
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

relu = PiecewiseLinear(
    "relu",
    lambda x: np.maximum(x, 0),
    lambda g, out, x: times(x > 0, g),
    scalar=lambda x: 0.0 if x <= 0 else x,
    doc="max(x, 0). The gradient at 0 is 0.",
)
step = PiecewiseLinear(
    "step",
    lambda x: where(x != x, x, x > 0),
    lambda g, out, x: 0.0,
    scalar=lambda x: x if x != x else float(x > 0),
    kind="derived",
    doc="1 where x > 0, else 0. Its gradient is 0 everywhere.",
)
maximum = PiecewiseLinear(
    "maximum",
    np.maximum,
    lambda g, out, a, b: where(a == b, g / 2, times(a > b, g)),
    lambda g, out, a, b: where(a == b, g / 2, times(b > a, g)),
    scalar=lambda a, b: a if a > b or a != a else b,
    doc="The larger of a and b, entry by entry. A tie splits the gradient evenly.",
)
minimum = PiecewiseLinear(
    "minimum",
    np.minimum,
    lambda g, out, a, b: where(a == b, g / 2, times(a < b, g)),
    lambda g, out, a, b: where(a == b, g / 2, times(b < a, g)),
    scalar=lambda a, b: a if a < b or a != a else b,
    doc="The smaller of a and b, entry by entry. A tie splits the gradient evenly.",
)
where: Op = PiecewiseLinear(
    "where",
    np.where,
    None,
    lambda g, out, condition, a, b: where(condition, g, 0.0),
    lambda g, out, condition, a, b: where(condition, 0.0, g),
    scalar=lambda condition, a, b: a if condition else b,
    doc="where(condition, a, b): a where the condition holds, else b. "
    "The entry that is not selected adds exactly 0 to every gradient.",
)
_clip = PiecewiseLinear(
    "clip",
    lambda x, low, high: minimum(maximum(x, low), high),
    lambda g, out, x, low, high: times(out == x, g),
    lambda g, out, x, low, high: times((x < low) & (low <= high), g),
    lambda g, out, x, low, high: times((out != x) & ((x > high) | (low > high)), g),
    kind="derived",
)


def clip(x: Number, min: Number = None, max: Number = None) -> Number:
    """x limited to [min, max]. On a bound, the gradient goes to x."""
    return _clip(x, -math.inf if min is None else min, math.inf if max is None else max)


def _absorb(factor: Number, product: Number) -> Number:
    flat = np.asarray(product).ravel("K")
    if not math.isnan(flat.dot(flat)):  # the quickest way to learn that no entry is NaN
        return product
    return np.where((factor == 0) & (product != product), 0, product)


# A product in which a zero factor wins, where IEEE would make 0 * inf and 0 * NaN a NaN.
absorb: Op = Elementwise(
    "absorb",
    _absorb,
    None,
    lambda g, out, factor, product: where(product != product, times(factor != 0, g), g),
    scalar=lambda factor, product: 0.0 if factor == 0 and product != product else product,
)

# factor * x, and exactly 0 where the factor is 0, whatever x holds there.
times: Op = Elementwise(
    "mul",
    lambda factor, x: absorb(factor, factor * x),
    lambda g, out, factor, x: g * x,
    lambda g, out, factor, x: times(factor, g),
    scalar=lambda factor, x: factor * x if factor else 0.0,
    symbol="*",
    kind="derived",
)

identity = PiecewiseLinear("identity", lambda x: x, unchanged, kind="derived")

# `dtype=float` asks for a Python float, which is what a Value holds.
cast = PiecewiseLinear(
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
