"""What an op can be given, and how the things that people hold become one of those."""

from __future__ import annotations

import contextvars
import reprlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt

if TYPE_CHECKING:
    from .op import Op, Params

Number: TypeAlias = Any  # a float, an array, a node, or a stand-in for one of them
Array: TypeAlias = npt.NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Function = TypeVar("Function", bound=Callable[..., Any])

PYTHON_NUMBERS = frozenset({float, int, bool})


class Operand:
    """A kind of number that takes over when an op is applied to it.

    Nodes record the op. Stand-ins (the compiler's, the checker's) do something else with it.
    Among the operands of one call, the one of highest `_rank` decides.
    """

    __slots__ = ()
    _rank: ClassVar[int] = 0

    def _apply(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        raise NotImplementedError

    def _stack(self, items: Sequence[Number]) -> Number:
        raise NotImplementedError

    def _peek(self) -> Number:
        """The plain numbers that this stands for just now, for an error message to quote."""
        raise NotImplementedError

    def _saved(self) -> Number:
        """This as a node's op takes it: a stand-in for a NumPy scalar counts as a Python number."""
        return self

    def _call(self, function: Callable[..., Number], operands: Sequence[Number]) -> Number:
        """Run a user's kernel or rule, which may not be able to take this kind of number."""
        return function(*operands)


def quiet(function: Function) -> Function:
    """Let infinities and NaNs arise in `function` as IEEE 754 has them, with no warning."""
    return np.errstate(all="ignore")(function)


def own_context() -> contextvars.Context:
    """`own_context().run(f, *args)` is `quiet(f)(*args)`: NumPy's error state is in the context."""
    context = contextvars.copy_context()
    context.run(np.seterr, all="ignore")
    return context


# The same at a tenth of the cost, for code that reads no other context variable.
bare_context = contextvars.Context().run(own_context).copy


def peek(x: Number) -> Array:
    return np.asarray(x._peek() if isinstance(x, Operand) else x)


def shape_of(x: Number) -> Shape:
    return getattr(x, "shape", ())


def dtype_of(x: Number) -> np.dtype[Any]:
    dtype = getattr(x, "dtype", None)
    return np.dtype(type(x) if type(x) in PYTHON_NUMBERS else float) if dtype is None else dtype


def as_operand(x: object, name: str) -> Number:
    """`x` as a real number, a real array or an `Operand`. Errors begin with `name`."""
    if isinstance(x, Operand) or type(x) in PYTHON_NUMBERS:
        return x
    if (type(x) is np.ndarray or isinstance(x, np.generic)) and x.dtype.kind in "fiub":
        return x
    if isinstance(x, (list, tuple)) and (inner := find_operand(x)) is not None:
        return inner._stack([as_operand(item, name) for item in x])
    if isinstance(x, np.ndarray) and type(x) is not np.ndarray and np.ma.is_masked(x):
        raise TypeError(f"{name}: the array has masked entries; fill them with .filled(value)")
    try:
        array = np.asarray(x)
    except ValueError:
        raise ValueError(f"{name}: the list is ragged: its rows differ in length") from None
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind != "O":
        what = {"c": "complex numbers", "U": "strings", "S": "bytes"}.get(array.dtype.kind)
        raise TypeError(f"{name}: expected real numbers, got {what or array.dtype}")
    if find_operand(array) is not None:
        return as_operand(array.tolist(), name)
    for item in array.flat:  # mixed pandas columns, fractions and huge integers arrive as objects
        if isinstance(item, str | bytes | np.complexfloating) or not hasattr(item, "__float__"):
            raise TypeError(
                f"{name}: expected real numbers, got {reprlib.repr(item)} ({type(item).__name__})"
            )
    return array.astype(float)


def find_operand(x: object) -> Operand | None:
    """The first node or stand-in inside nested lists, tuples or object arrays."""
    if isinstance(x, np.ndarray) and x.dtype.kind == "O":
        x = x.ravel().tolist()
    if isinstance(x, (list, tuple)) and not PYTHON_NUMBERS.issuperset(map(type, x)):
        for item in x:
            if (found := item if isinstance(item, Operand) else find_operand(item)) is not None:
                return found
    return None
