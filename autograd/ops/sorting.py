"""Order and nearness. A sort is an `argsort`, which has no gradient, and then indexing."""

import numpy as np

from ..op import Op
from ..operands import Number, as_operand, dtype_of, quiet
from . import reductions
from .arranging import take_along_axis, with_axis
from .elementwise import as_float
from .keywords import advises_on_keywords
from .logic import constant, equal, invert, isfinite, isnan

argsort_op = Op("argsort", lambda x, axis: np.argsort(x, axis, kind="stable"))


@advises_on_keywords
def argsort(x: Number, axis: int | None = -1) -> Number:
    """The positions that would sort x, as plain integers. Equal entries keep their order."""
    x, axis = with_axis(x, axis, "argsort")
    return argsort_op(x, axis=axis)


@advises_on_keywords
def sort(x: Number, axis: int | None = -1) -> Number:
    """x in rising order along `axis`. Each entry's gradient goes back to where it came from."""
    x, axis = with_axis(x, axis, "sort")
    return take_along_axis(x, argsort_op(x, axis=axis), axis)


@advises_on_keywords
def argmin(x: Number, axis: int | None = None, keepdims: bool = False) -> Number:
    """The position of the smallest entry, as plain integers: it has no gradient."""
    x = constant(as_operand(x, "argmin"))
    # Inverting the bits reverses the order of bools and unsigned integers too.
    return reductions.argmax(-x if dtype_of(x).kind == "f" else invert(x), axis, keepdims)


@quiet
def isclose(
    a: Number, b: Number, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Number:
    """Where |a - b| ≤ atol + rtol |b|, as plain bools."""
    a, b = constant(as_operand(a, "isclose")), as_float(constant(as_operand(b, "isclose")))
    close = ((abs(a - b) <= atol + rtol * abs(b)) & isfinite(b)) | equal(a, b)
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def allclose(
    a: Number, b: Number, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether |a - b| ≤ atol + rtol |b| for every entry."""
    return bool(reductions.all(isclose(a, b, rtol, atol, equal_nan)))
