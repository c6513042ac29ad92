"""The operators and methods that nodes and stand-ins share: each hands its work to an op."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from . import numpy_dispatch
from .op import Op
from .operand import Number, Operand, Shape, as_operand
from .ops import elementwise, indexing, logic, matmul, reductions, shapes

Unary = Callable[[Any], Number]
Binary = Callable[[Any, Number], Number]


def _method(op: Op) -> Unary:
    def method(self: Number) -> Number:
        return op(self)

    method.__doc__ = op.__doc__
    return method


def _operator(op: Op) -> Binary:
    return lambda self, other: op(self, other)


def _both_sides(op: Op) -> tuple[Binary, Binary]:
    return _operator(op), lambda self, other: op(other, self)


def _equality(op: Op) -> Any:
    def method(self: Number, other: object) -> Number:
        try:
            other = as_operand(other, op.name)
        except TypeError:  # `node == None` and `node in ["auto", ...]` are not arithmetic
            return NotImplemented
        return op(self, other)

    return method


class Arithmetic(Operand):
    """What any number can do."""

    __slots__ = ()

    __pandas_priority__ = 10_000  # so that `series * node` is ours to compute

    __add__, __radd__ = _both_sides(elementwise.add)
    __sub__, __rsub__ = _both_sides(elementwise.subtract)
    __mul__, __rmul__ = _both_sides(elementwise.multiply)
    __truediv__, __rtruediv__ = _both_sides(elementwise.divide)
    __pow__, __rpow__ = _both_sides(elementwise.power)
    __neg__ = _method(elementwise.negative)
    __abs__ = _method(elementwise.absolute)

    __lt__, __gt__ = _operator(logic.less), _operator(logic.greater)
    __le__, __ge__ = _operator(logic.less_equal), _operator(logic.greater_equal)
    __eq__, __ne__ = _equality(logic.equal), _equality(logic.not_equal)
    __hash__ = object.__hash__  # by identity, so that nodes can key a dict
    __and__, __rand__ = _both_sides(logic.bitwise_and)
    __or__, __ror__ = _both_sides(logic.bitwise_or)
    __xor__, __rxor__ = _both_sides(logic.bitwise_xor)
    __rshift__ = _operator(logic.right_shift)
    __invert__ = _method(logic.invert)

    exp, expm1 = _method(elementwise.exp), _method(elementwise.expm1)
    log, log1p = _method(elementwise.log), _method(elementwise.log1p)
    sin, cos = _method(elementwise.sin), _method(elementwise.cos)
    sqrt, tanh = _method(elementwise.sqrt), _method(elementwise.tanh)
    relu, step = _method(elementwise.relu), _method(elementwise.step)
    abs = _method(elementwise.absolute)
    clip = elementwise.clip

    def __pos__(self) -> Number:
        return self

    def _stack(self, items: Sequence[Number]) -> Number:
        return shapes.stack(items)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Number:
        function = numpy_dispatch.UFUNCS.get(ufunc)
        if function is None or method != "__call__" or kwargs:
            return self._no_rule(
                ufunc if method == "__call__" else getattr(ufunc, method), args, kwargs
            )
        return function(*args)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Number:
        ours = numpy_dispatch.translate(function, args, kwargs)
        return self._no_rule(function, args, kwargs) if ours is None else ours()

    def _no_rule(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Number:
        """Called for a NumPy function, or an option of one, that no op matches."""
        options = f" with {', '.join(kwargs)}" if kwargs else ""
        owner = getattr(function, "__self__", None)  # np.add, for np.add.reduce
        name = f"{owner.__name__}." if isinstance(owner, np.ufunc) else ""
        hint = " (for `array += node`, write `array = array + node`)" if "out" in kwargs else ""
        raise TypeError(
            f"np.{name}{function.__name__}{options} has no gradient rule{hint}. Pass .data or "
            ".item() to leave the graph, build it from the ag.* functions, or declare it "
            "with ag.custom_op"
        )


class ArrayMethods(Arithmetic):
    """What an array can do besides. A subclass supplies `shape` and `dtype`."""

    __slots__ = ()

    @property
    def shape(self) -> Shape:
        raise NotImplementedError

    __matmul__, __rmatmul__ = _both_sides(matmul.matmul)
    __getitem__ = indexing.index
    sum, mean = reductions.sum, reductions.mean
    max, min, argmax = reductions.max, reductions.min, reductions.argmax
    var, std = reductions.var, reductions.std
    any, all = reductions.any, reductions.all
    broadcast_to, squeeze, swapaxes = shapes.broadcast_to, shapes.squeeze, shapes.swapaxes
    astype = elementwise.astype
    dot = matmul.dot

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of entries."""
        return math.prod(self.shape)

    @property
    def T(self) -> Number:
        """The array with its axes reversed."""
        return shapes.transpose(self)

    def reshape(self, *shape: Any) -> Number:
        """The same entries in another shape: `reshape(2, 3)` or `reshape((2, 3))`."""
        return shapes.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Number:
        """The axes in the given order; reversed by default."""
        together = len(axes) == 1 and not isinstance(axes[0], int)
        return shapes.transpose(self, axes[0] if together else axes or None)

    def ravel(self) -> Number:
        """The entries in one row."""
        return shapes.reshape(self, -1)

    flatten = ravel

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Number]:
        return (self[i] for i in range(len(self)))
