"""Numbers and arrays as short text."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..operands import Array, Number, Shape, shape_of

DIGITS = 4


class Summary(NamedTuple):
    """What stands for an array that is too large to list."""

    ends: list[float]  # the least and the greatest finite entry; one, if they are equal
    trouble: str  # how many entries are not finite
    zeros: float  # the share of the entries that are 0


def number(x: Number, digits: int = DIGITS) -> str:
    """One number to a few significant digits, with a true minus sign."""
    x = float(x)
    if not math.isfinite(x):
        return "NaN" if x != x else "∞" if x > 0 else "−∞"
    whole = abs(x) < 1e6 if x.is_integer() else 10**digits <= abs(x) < 1e5
    text = str(round(x)) if whole else f"{x:.{digits}g}"
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-").replace("-", "−")


def dimensions(shape: Shape) -> str:
    """A shape, as NumPy prints it."""
    return str(tuple(shape))


def listable(x: Number) -> bool:
    """Whether an array is small enough to show entry by entry."""
    if len(shape_of(x)) > 2:
        return False
    rows, columns = (1, 1, *shape_of(x))[-2:]
    return rows <= 4 and columns <= 6 and 0 < rows * columns <= 16


def together(arrays: Sequence[Number]) -> Array:
    """One array itself; or the entries of several, in one row."""
    if len(arrays) == 1:
        return np.asarray(arrays[0])
    if set(map(type, arrays)) <= {float}:
        return np.array(arrays)
    return np.concatenate([np.ravel(x) for x in arrays])


def summarise(x: Array) -> Summary:
    """The range of an array, and what is amiss in it."""
    finite = x[np.isfinite(x)]
    ends = sorted({float(finite.min()), float(finite.max())}) if finite.size else []
    counts = {"NaN": np.isnan(x).sum(), "∞": np.isposinf(x).sum(), "−∞": np.isneginf(x).sum()}
    trouble = ", ".join(f"{count:,} × {name}" for name, count in counts.items() if count)
    return Summary(ends, trouble, float((x == 0).mean()) if x.size else 0.0)


def brief(x: Number, digits: int = DIGITS) -> str:
    """A number, the entries of a small array, or the range of a large one, on one line."""
    x = np.asarray(x)
    if not x.ndim:
        return number(x, digits)
    if listable(x):
        return f"[{', '.join(brief(row, digits) for row in x)}]"
    ends, trouble, _ = summarise(x)
    span = " … ".join(number(end, digits) for end in ends)
    span = f"all {span}" if len(ends) == 1 and not trouble else span
    size = "×".join(map(str, x.shape)) if x.ndim > 1 else f"{x.size:,} entries"
    return f"[{size}: {', '.join(filter(None, (span, trouble))) or 'empty'}]"


def entry(name: str, shape: Shape, place: int) -> str:
    """`z[3, 1]`, from a flat position."""
    return f"{name}[{', '.join(map(str, np.unravel_index(place, shape)))}]" if shape else name
