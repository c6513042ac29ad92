"""The machine code of each elementwise primitive, on vectors. IEEE's special values are kept."""

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from ..op import Op
from ..operands import Number
from ..ops import elementwise as ops, logic, special, trigonometry
from . import special as vector, transcendental
from .code import BOOL, TYPES, DType, Lanes
from .program import Instruction, copy

Rule = Callable[..., Lanes]


def _maximum(a: Lanes, b: Lanes) -> Lanes:
    return (a != a).select(a, (a > b).select(a, b))  # type: ignore[no-any-return]


def _minimum(a: Lanes, b: Lanes) -> Lanes:
    return (a != a).select(a, (a < b).select(a, b))  # type: ignore[no-any-return]


def _right_shift(x: Lanes, bits: Lanes) -> Lanes:
    last = 8 * x.dtype.itemsize - 1  # NumPy shifts everything out; LLVM leaves that undefined
    return (bits.bits_as("u") > last).select(x >> last >> 1, x >> bits)  # type: ignore[no-any-return]


_COMPARISONS: dict[Op, Rule] = {
    op: op.scalar  # type: ignore[misc]
    for op in (
        logic.less,
        logic.less_equal,
        logic.greater,
        logic.greater_equal,
        logic.equal,
        logic.not_equal,
    )
}
_ANY_TYPE: dict[Op, Rule] = {
    **_COMPARISONS,
    copy: lambda x: x,
    ops.cast: lambda x: x,
    ops.where: lambda condition, a, b: condition.select(a, b),
    ops.maximum: _maximum,
    ops.minimum: _minimum,
    ops.multiply: operator.mul,
    logic.bitwise_and: operator.and_,
    logic.bitwise_or: operator.or_,
    logic.bitwise_xor: operator.xor,
    logic.invert: lambda x: x ^ -1,
}
_NUMBERS: dict[Op, Rule] = {
    ops.add: operator.add,
    ops.subtract: operator.sub,
    ops.negative: operator.neg,
    ops.relu: lambda x: (x < 0).select(0, x),
    ops.absolute: lambda x: x.call("llvm.fabs") if x.dtype.kind == "f" else (x < 0).select(-x, x),
    ops.absorb: lambda factor, x: factor.select(x, (x != x).select(0, x)),
    logic.sign: lambda x: (x > 0).select(1, (x < 0).select(-1, x)),
    logic.right_shift: _right_shift,
}
_FLOATS: dict[Op, Rule] = {
    ops.divide: operator.truediv,
    ops.power: lambda a, b: a.call("llvm.pow", b),
    ops.sqrt: lambda x: x.call("llvm.sqrt"),
    ops.sin: transcendental.sin,
    ops.cos: transcendental.cos,
    logic.floor: lambda x: x.call("llvm.floor"),
    ops.exp: transcendental.exp,
    ops.expm1: transcendental.expm1,
    ops.log: transcendental.log,
    ops.log1p: transcendental.log1p,
    ops.tanh: transcendental.tanh,
    ops.sech2: transcendental.sech2,
    special.erf: vector.erf,
    special.erfc: vector.erfc,
    special.logaddexp: vector.logaddexp,
    trigonometry.tan: vector.tan,
    trigonometry.sinh: vector.sinh,
    trigonometry.cosh: vector.cosh,
    trigonometry.arcsin: vector.arcsin,
    trigonometry.arccos: vector.arccos,
    trigonometry.arctan: vector.arctan,
    trigonometry.arcsinh: vector.arcsinh,
    trigonometry.arccosh: vector.arccosh,
    trigonometry.arctanh: vector.arctanh,
    trigonometry.arctan2: vector.arctan2,
    trigonometry.hypot: vector.hypot,
}
RULES = _ANY_TYPE | _NUMBERS | _FLOATS
_SUPPORTED = {"b": _ANY_TYPE, "i": _ANY_TYPE | _NUMBERS, "u": _ANY_TYPE | _NUMBERS, "f": RULES}


def working_type(op: Op, examples: Sequence[Number], result: DType) -> DType | None:
    """The type to which NumPy brings this op's inputs; None if there is no code for that."""
    if op in _COMPARISONS:
        result = np.result_type(*examples)
        if result.kind != "f" and not all(_fits(x, result) for x in examples):
            result = np.dtype(np.int64 if result.itemsize < 8 else float)
    return result if result in TYPES and op in _SUPPORTED[result.kind] else None


def _fits(x: Number, dtype: DType) -> bool:
    """Whether x is safe to compare in `dtype`, to which a Python int does not promote."""
    return type(x) is not int or (dtype.itemsize == 8 and (x >= 0 or dtype.kind == "i"))


def compute(x: Instruction, args: list[Lanes]) -> Lanes:
    assert x.op is not None
    tests_first = x.op is ops.where or x.op is ops.absorb
    for i, arg in enumerate(args):
        args[i] = arg.astype(BOOL if tests_first and not i else x.detail)
    return RULES[x.op](*args)


def neutral(fold: Op | None, dtype: DType) -> float:
    """The number from which a reduction starts."""
    if fold is ops.add:
        return 0
    low, high = (
        (-math.inf, math.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    return low if fold is ops.maximum else high
