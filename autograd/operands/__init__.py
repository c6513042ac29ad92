"""What an op can be given, and what has to happen to it first. Nothing here knows any calculus.

kinds     the kinds of number, and `Operand`, the base of those that take an op over
convert   lists, pandas objects and the like as arrays; which operand takes over
ieee      infinities and NaNs in place of warnings and exceptions
snapshot  copies of arrays that someone else may change
record    the numbers that go into a node's record, with or without a tracer
tree      nested lists, tuples and dicts
"""

from .convert import as_operand, require
from .ieee import quiet
from .kinds import (
    PYTHON_NUMBERS,
    Array,
    Data,
    Number,
    Operand,
    Params,
    Shape,
    dtype_of,
    peek,
    shape_of,
)

__all__ = [
    "PYTHON_NUMBERS", "Array", "Data", "Number", "Operand", "Params", "Shape", "as_operand",
    "dtype_of", "peek", "quiet", "require", "shape_of",
]  # fmt: skip
