"""The operators and methods that nodes and stand-ins share: each hands its work to an op."""

# Users get precise types here, from the open `Number` of the engine.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, Protocol, TypeVar, overload

import numpy as np

from ..op import Op
from ..operands import Data, Number, Operand, Shape, as_operand
from ..ops import (
    arranging,
    diagonals,
    elementwise,
    indexing,
    logic,
    matmul,
    reductions,
    scans,
    shapes,
    sorting,
    trigonometry,
)
from ..ops.keywords import advises_on_keywords
from ..ops.reductions import Axis
from ..ops.updates import At
from . import numpy_functions

# What a type checker is told of results. For a Value these are Value and Tensor.
Same = TypeVar("Same")  # of an op on this alone, or with a single number
Wide = TypeVar("Wide", covariant=True)  # of an op with an array


class Operator(Protocol[Same, Wide]):
    @overload
    def __call__(self, other: Same | float | np.number[Any], /) -> Same: ...
    @overload
    def __call__(self, other: Data, /) -> Wide: ...


class Method(Protocol[Wide]):
    def __call__(self) -> Wide: ...


class Reduction(Protocol[Wide]):
    def __call__(self, axis: Axis = None, keepdims: bool = False) -> Wide: ...


class Scan(Protocol[Wide]):
    def __call__(self, axis: int | None = None) -> Wide: ...


class Selection(Protocol[Wide]):
    def __call__(self, which: Data, /, axis: int | None = None) -> Wide: ...


class OnDiagonal(Protocol[Wide]):
    def __call__(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Wide: ...


class Deviation(Protocol[Wide]):
    def __call__(self, axis: Axis = None, keepdims: bool = False, ddof: int = 0) -> Wide: ...


def _method(op: Op) -> Any:
    def method(self: Number) -> Number:
        return op(self)

    method.__doc__ = op.__doc__
    return method


def _left(op: Op) -> Any:
    return lambda self, other: op(self, other)


def _right(op: Op) -> Any:
    return lambda self, other: op(other, self)


def _as_method(function: Callable[..., Number]) -> Any:
    return function  # Python binds its first argument; a type checker is told by the annotation


def _equality(op: Op) -> Any:
    def method(self: Number, other: object) -> Number:
        try:
            other = as_operand(other, op.name)
        except TypeError:  # `node == None` and `node in ["auto", ...]` are not arithmetic
            return NotImplemented
        return op(self, other)

    return method


class Arithmetic(Operand, Generic[Same, Wide]):
    """What any number can do."""

    __slots__ = ()

    __pandas_priority__ = 10_000  # so that `series * node` is ours to compute

    __add__: Operator[Same, Wide] = _left(elementwise.add)
    __radd__: Operator[Same, Wide] = _right(elementwise.add)
    __sub__: Operator[Same, Wide] = _left(elementwise.subtract)
    __rsub__: Operator[Same, Wide] = _right(elementwise.subtract)
    __mul__: Operator[Same, Wide] = _left(elementwise.multiply)
    __rmul__: Operator[Same, Wide] = _right(elementwise.multiply)
    __truediv__: Operator[Same, Wide] = _left(elementwise.divide)
    __rtruediv__: Operator[Same, Wide] = _right(elementwise.divide)
    __pow__: Operator[Same, Wide] = _left(elementwise.power)
    __rpow__: Operator[Same, Wide] = _right(elementwise.power)
    __mod__: Operator[Same, Wide] = _left(elementwise.remainder)
    __rmod__: Operator[Same, Wide] = _right(elementwise.remainder)
    __floordiv__, __rfloordiv__ = _left(logic.floor_divide), _right(logic.floor_divide)
    __neg__: Method[Same] = _method(elementwise.negative)
    __abs__: Method[Same] = _method(elementwise.absolute)

    __lt__, __gt__ = _left(logic.less), _left(logic.greater)
    __le__, __ge__ = _left(logic.less_equal), _left(logic.greater_equal)
    __eq__, __ne__ = _equality(logic.equal), _equality(logic.not_equal)
    __hash__ = object.__hash__  # by identity, so that nodes can key a dict
    __and__, __rand__ = _left(logic.bitwise_and), _right(logic.bitwise_and)
    __or__, __ror__ = _left(logic.bitwise_or), _right(logic.bitwise_or)
    __xor__, __rxor__ = _left(logic.bitwise_xor), _right(logic.bitwise_xor)
    __rshift__ = _left(logic.right_shift)
    __invert__ = _method(logic.invert)

    exp: Method[Same] = _method(elementwise.exp)
    expm1: Method[Same] = _method(elementwise.expm1)
    log: Method[Same] = _method(elementwise.log)
    log1p: Method[Same] = _method(elementwise.log1p)
    sin: Method[Same] = _method(elementwise.sin)
    cos: Method[Same] = _method(elementwise.cos)
    sqrt: Method[Same] = _method(elementwise.sqrt)
    tanh: Method[Same] = _method(elementwise.tanh)
    relu: Method[Same] = _method(elementwise.relu)
    step: Method[Same] = _method(elementwise.step)
    abs: Method[Same] = _method(elementwise.absolute)

    # For an array of nodes, as in np.arctan([a, b]), NumPy calls each item's method of that name.
    tan: Method[Same] = _method(trigonometry.tan)
    sinh: Method[Same] = _method(trigonometry.sinh)
    cosh: Method[Same] = _method(trigonometry.cosh)
    arcsin: Method[Same] = _method(trigonometry.arcsin)
    arccos: Method[Same] = _method(trigonometry.arccos)
    arctan: Method[Same] = _method(trigonometry.arctan)
    arcsinh: Method[Same] = _method(trigonometry.arcsinh)
    arccosh: Method[Same] = _method(trigonometry.arccosh)
    arctanh: Method[Same] = _method(trigonometry.arctanh)

    def clip(self, min: Data | None = None, max: Data | None = None) -> Same:
        """Limited to [min, max]. On a bound, the gradient goes to this."""
        return elementwise.clip(self, min, max)

    def __pos__(self) -> Same:
        return self  # type: ignore[return-value]

    # A real number is both of these. NumPy's `var` and `std` ask each item of a list for them.
    conjugate = __pos__
    real = property(__pos__)

    def _stack(self, items: Sequence[Number]) -> Number:
        return shapes.stack(items)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Number:
        if method == "__call__" and not kwargs and ufunc in numpy_functions.UFUNCS:
            return numpy_functions.UFUNCS[ufunc](*args)
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self.__array_function__(function, (), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Number:
        ours = numpy_functions.translate(function, args, kwargs)
        return self._no_rule(function, args, kwargs) if ours is None else ours()

    def _no_rule(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Number:
        """Called for a NumPy function, or an option of one, that no op matches."""
        raise numpy_functions.refusal(function, args, kwargs)


class ArrayMethods(Arithmetic[Same, Same]):
    """What an array can do besides. A subclass supplies `shape` and `dtype`."""

    __slots__ = ()

    @property
    def shape(self) -> Shape:
        raise NotImplementedError

    __matmul__: Operator[Same, Same] = _left(matmul.matmul)
    __rmatmul__: Operator[Same, Same] = _right(matmul.matmul)
    __getitem__: Callable[[Any, Any], Same] = indexing.index
    dot: Callable[[Any, Data], Same] = matmul.dot
    sum: Reduction[Same] = _as_method(reductions.sum)
    mean: Reduction[Same] = _as_method(reductions.mean)
    max: Reduction[Same] = _as_method(reductions.max)
    min: Reduction[Same] = _as_method(reductions.min)
    var: Deviation[Same] = _as_method(reductions.var)
    std: Deviation[Same] = _as_method(reductions.std)
    prod: Reduction[Same] = _as_method(scans.prod)
    cumsum: Scan[Same] = _as_method(scans.cumsum)
    cumprod: Scan[Same] = _as_method(scans.cumprod)
    take: Selection[Same] = _as_method(arranging.take)
    repeat: Selection[Same] = _as_method(arranging.repeat)
    diagonal: OnDiagonal[Same] = _as_method(diagonals.diagonal)
    trace: OnDiagonal[Same] = _as_method(diagonals.trace)
    argmax, argmin, argsort = reductions.argmax, sorting.argmin, sorting.argsort
    any, all = reductions.any, reductions.all

    @property
    def at(self) -> At[Same]:
        """`t.at[index].set(v)` and `.add(v)` give a new array, with those entries changed."""
        return At(self)

    def astype(self, dtype: Any) -> Same:
        """In another dtype. Only a float type keeps the gradient."""
        return elementwise.astype(self, dtype)

    def broadcast_to(self, shape: int | Sequence[int]) -> Same:
        """Repeated to fill `shape`, by NumPy's broadcasting rules."""
        return shapes.broadcast_to(self, shape)

    @advises_on_keywords
    def squeeze(self, axis: Axis = None) -> Same:
        """Without the axes of length 1, or without the given ones."""
        return shapes.squeeze(self, axis)

    def swapaxes(self, axis1: int, axis2: int) -> Same:
        """With two axes exchanged."""
        return shapes.swapaxes(self, axis1, axis2)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of entries."""
        return math.prod(self.shape)

    @property
    def T(self) -> Same:
        """The array with its axes reversed."""
        return shapes.transpose(self)

    @property
    def mT(self) -> Same:
        """Each matrix transposed: the last two axes exchanged."""
        return self.swapaxes(-2, -1)

    def reshape(self, *shape: Any) -> Same:
        """The same entries in another shape: `reshape(2, 3)` or `reshape((2, 3))`."""
        return shapes.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Same:
        """The axes in the given order; reversed by default."""
        together = len(axes) == 1 and not isinstance(axes[0], int)
        return shapes.transpose(self, axes[0] if together else axes or None)

    @advises_on_keywords
    def ravel(self) -> Same:
        """The entries in one row."""
        return shapes.reshape(self, -1)

    flatten = ravel

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Same]:
        return (self[i] for i in range(len(self)))
