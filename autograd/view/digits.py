"""How many digits an equation needs to be true as it is printed.

Four are usually enough. But 1 − 1 = −4.54e−5 is false, and wants to be 0.9999546 − 1.
"""

import math
from collections.abc import Callable

import numpy as np

from ..operands import Number, dtype_of, quiet, shape_of
from .notation import Text, stands_as_number
from .numerals import DIGITS, listable
from .terms import Term

ALL_DIGITS = 17  # with these, a float reads back as itself


def rounded(x: Number, digits: int) -> Number:
    """What a reader gets from `x` as it is printed."""
    if type(x) is not float and shape_of(x):
        entries = [rounded(entry, digits) for entry in x.ravel().tolist()]
        return np.reshape(entries, x.shape) if x.dtype.kind == "f" else x
    if (type(x) is not float and dtype_of(x).kind != "f") or (abs(x) < 1e6 and x % 1 == 0):
        return x
    return float(round(float(x)) if 10**digits <= abs(x) < 1e5 else f"{x:.{digits}g}")


def agrees(got: Number, result: Number) -> bool:
    """Whether `got` is within one unit of the last digit that `result` is printed with."""
    if not type(got) is type(result) is float and (shape_of(got) or shape_of(result)):
        return all(agrees(*pair) for pair in np.broadcast(got, result))
    shown = float(rounded(result, DIGITS))
    if not shown or not math.isfinite(shown):
        return bool(got == shown or (got != got and shown != shown))
    return bool(
        abs(got - shown) <= 0.99 * 10.0 ** (math.floor(math.log10(abs(shown))) + 1 - DIGITS)
    )


def fewest_digits(compute: Callable[[int], Number], result: Number) -> int | None:
    """The digits from which `compute` gets the result. None if even all of them are too few.

    That happens when the engine avoids a cancellation that the formula has: 1 − y² at y = 1.0.
    """
    for digits in range(DIGITS, ALL_DIGITS + 1):
        try:
            if agrees(compute(digits), result):
                return digits
        except Exception:  # an op may refuse rounded numbers in any way, as log1p(−1) does
            continue
    return None


@quiet
def digits_for(formula: Term, result: Number, numbers: bool) -> int | None:
    """The digits that a formula needs: in its constants or, with `numbers`, in its values too."""

    def compute(term: Term, digits: int) -> Number:
        if term.literal is not None:
            return rounded(np.asarray(term.value).flat[0], digits) + np.zeros_like(term.value)
        if numbers and stands_as_number(term):
            if shape_of(term.value) and not listable(term.value):
                raise ValueError("only its range would be printed")
            return rounded(term.value, digits)
        if term.op is None or term.name is not None:
            return term.value
        return term.op(*[compute(x, digits) for x in term.args], **term.params)

    if not numbers and not _has_long_constant(formula):
        return DIGITS
    return fewest_digits(lambda digits: compute(formula, digits), result)


def written(formula: Term) -> str:
    """A formula as text, with the digits that its constants need."""
    return Text(digits=digits_for(formula, formula.value, False) or DIGITS).write(formula)


def _has_long_constant(term: Term) -> bool:
    if (literal := term.literal) is not None:
        return bool(rounded(literal, DIGITS) != literal)
    return term.name is None and any(map(_has_long_constant, term.args))
