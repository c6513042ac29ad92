"""The kinds of number: Python's, NumPy's, and those that take over when an op meets them."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol, SupportsFloat, TypeAlias

import numpy as np
import numpy.typing as npt

# Rules run on all of these alike, so inside the engine the type is open. Users get the precise
# types of `signatures.py`.
Number: TypeAlias = Any  # a float, an array, a node, or a stand-in for one of them
Array: TypeAlias = npt.NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Params: TypeAlias = dict[str, Any]  # an op's options, such as `axis`

PYTHON_NUMBERS = frozenset({float, int, bool})


class Operand:
    """A kind of number that takes over when an op is applied to it.

    Nodes record the op. Stand-ins (the compiler's, the checker's) do something else with it.
    Among the operands of one call, the one of highest `_rank` decides.
    """

    __slots__ = ()
    _rank: ClassVar[int] = 0

    def _apply(self, op: Any, operands: Sequence[Number], params: Params) -> Number:
        """The result of `op(*operands, **params)`, where this is one of the operands."""
        raise NotImplementedError

    def _stack(self, items: Sequence[Number]) -> Number:
        """A list that holds this, as one array."""
        raise NotImplementedError

    def _peek(self) -> Number:
        """The plain numbers that this stands for just now, for an error message to quote."""
        raise NotImplementedError

    def _kept(self) -> Number:
        """Its numbers, in a form that will not change while a record keeps them."""
        return self

    def _all_samples(self) -> Number:
        """Under `vmap`, the whole batch that this is one sample of."""
        return self

    def _call(self, function: Callable[..., Number], operands: Sequence[Number]) -> Number:
        """Run a user's kernel or rule, which may not be able to take this kind of number."""
        return function(*operands)


class Disguised:
    """Under `jit`, what stands in for a pandas object or the like. An op reads its `array`."""

    array: Number


class HasArray(Protocol):
    def __array__(self) -> Any: ...


# What a user may pass where numbers are expected.
Data: TypeAlias = SupportsFloat | HasArray | Operand | list[Any] | tuple[Any, ...] | range


def call_foreign(function: Callable[..., Number], operands: Sequence[Number]) -> Number:
    """Run a user's kernel or rule, in the way that the highest of its operands asks for."""
    special = [x for x in operands if isinstance(x, Operand)]
    if not special:
        return function(*operands)
    return max(special, key=lambda x: x._rank)._call(function, operands)


def peek(x: Number) -> Array:
    return np.asarray(x._peek() if isinstance(x, Operand) else x)


def all_samples(x: Number) -> Number:
    """x for a test that only chooses between two right ways, and so may look at a whole batch."""
    return x._all_samples() if isinstance(x, Operand) else x


def shape_of(x: Number) -> Shape:
    return getattr(x, "shape", ())


def dtype_of(x: Number) -> np.dtype[Any]:
    dtype = getattr(x, "dtype", None)
    return np.dtype(type(x) if type(x) in PYTHON_NUMBERS else float) if dtype is None else dtype
