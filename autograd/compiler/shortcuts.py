"""Cheaper ways to the same numbers. Each holds for infinities and NaNs too, or is not taken."""

import math
from collections.abc import Callable

import numpy as np

from ..op import Op
from ..operands import PYTHON_NUMBERS, Number, dtype_of, shape_of
from ..ops.elementwise import absolute, absorb, add, multiply, negative, power, sqrt, times, where
from .program import Instruction
from .traced import Traced


def _number(x: Number) -> float | None:
    """The value of a constant Python number, which cannot change a dtype or a shape."""
    if type(x) is Traced:
        x = x.example if x.instruction.kind == "constant" else None
    return x if type(x) in PYTHON_NUMBERS else None


def _is_float(x: Number) -> bool:
    return type(x) is Traced and x.dtype.kind == "f"


def _multiply(a: Number, b: Number) -> Number:
    if _number(a) == 1 and _is_float(b):
        return b.copy()
    return a.copy() if _number(b) == 1 and _is_float(a) else None


def _power(x: Number, exponent: Number) -> Number:
    p = _number(exponent)
    if p is None or not _is_float(x):
        return None
    if p in (1, 2, 3, 4):
        return x.copy() if p == 1 else x * power(x, p - 1)
    return 1 / x if p == -1 else sqrt(x) if p == 0.5 and not x.weak else None


def _times(factor: Number, x: Number) -> Number:
    if dtype_of(factor).kind == "b" and dtype_of(x).kind == "f":
        weak_beside_array = shape_of(factor) and getattr(x, "weak", type(x) is float)
        return None if weak_beside_array else where(factor, x, 0.0)
    return None


def _ordinary(x: Instruction) -> bool:
    return x.kind == "constant" and not x.shape and math.isfinite(x.detail)


def _absorb(factor: Number, product: Number) -> Number:
    """Nothing is to be absorbed if the factor is never 0, or if 0 always gives 0."""
    if type(product) is not Traced:
        return None
    if type(factor) is not Traced or factor.instruction.kind == "constant":
        example = factor.example if type(factor) is Traced else factor
        return product.copy() if np.all(example != 0) else None
    made, source = product.instruction, factor.instruction
    if made.op in (multiply, negative) and source in made.args:
        others = [x for x in made.args if x is not source]
        return product.copy() if all(map(_ordinary, others)) else None
    return None


def _negative(x: Number) -> Number:
    made = x.instruction
    if made.op is negative and made.kind == "map":
        return Traced(x.builder, made.args[0], -x.example)
    return None


def _add(a: Number, b: Number) -> Number:
    positive = _negative(b) if _is_float(a) and _is_float(b) else None
    return None if positive is None else a - positive


def _absolute(x: Number) -> Number:
    positive = _negative(x)
    return None if positive is None else absolute(positive)


SHORTCUTS: dict[Op, Callable[..., Number]] = {
    add: _add,
    multiply: _multiply,
    power: _power,
    times: _times,
    absorb: _absorb,
    negative: _negative,
    absolute: _absolute,
}
