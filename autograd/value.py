"""`Value`: one float in the graph.

Scalar graphs have many nodes and little arithmetic, so the cost is all in the bookkeeping. An op
on one or two plain operands therefore keeps its record in the node's own slots:

    _how     the op                 _a, _b   its operands, or None for a constant
    _x, _y   their data at the time (`_y` is None if there is one operand)

Any other op goes the general way, through `Node._apply`, and leaves its `Record` in `_how`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

from . import backprop
from .mode import mode, switched
from .node import Node, Record, data_of, new_record
from .op import Op
from .operand import Number, as_operand, shape_of
from .operators import Arithmetic
from .ops import elementwise
from .ops.elementwise import cast
from .ops.matmul import weighted_sum_op
from .scalar_sweep import scalar_backward

new = object.__new__  # makes a node without the cost of calling __init__


def _unary(op: Op) -> Callable[[Value], Value]:
    kernel: Any = op.scalar

    def method(self: Value) -> Value:
        if switched:
            return op(self)  # type: ignore[no-any-return]
        out = new(Value)
        out._x = x = self._data
        try:
            out._data = kernel(x)
        except (ArithmeticError, ValueError):
            out._data = op(x)
        out._how = op
        out._a = self
        out._b = out._y = None
        out._grad = 0.0
        out._waiting = 0
        return out

    method.__doc__ = op.__doc__
    return method


def _binary(op: Op) -> tuple[Callable[[Value, Any], Any], Callable[[Value, Any], Any]]:
    kernel: Any = op.scalar

    def method(self: Value, other: Any) -> Any:
        if switched:
            return op(self, other)
        out = new(Value)
        if type(other) is Value:
            out._b = other
            out._y = y = other._data
        elif type(other) is float or isinstance(other, (int, float)):
            out._b = None
            out._y = y = other if type(other) is float else float(other)
        else:
            return op(self, other)
        out._x = x = self._data
        try:
            out._data = kernel(x, y)
        except (ArithmeticError, ValueError):
            out._data = op(x, y)
        out._how = op
        out._a = self
        out._grad = 0.0
        out._waiting = 0
        return out

    def reflected(self: Value, other: Any) -> Any:
        if switched or not (type(other) is float or isinstance(other, (int, float))):
            return op(other, self)
        out = new(Value)
        out._x = x = other if type(other) is float else float(other)
        out._y = y = self._data
        try:
            out._data = kernel(x, y)
        except (ArithmeticError, ValueError):
            out._data = op(x, y)
        out._how = op
        out._a = None
        out._b = self
        out._grad = 0.0
        out._waiting = 0
        return out

    return method, reflected


class Value(Node):
    """A float that records the ops applied to it.

    >>> x = Value(3.0)
    >>> (x * x).backward()
    >>> x.grad
    6.0
    """

    __slots__ = ("_a", "_b", "_how", "_waiting", "_x", "_y")
    _how: Op | Record | None
    _a: Value | None
    _b: Value | None
    _x: Any
    _y: Any
    _waiting: int  # during a backward pass: how many consumers have yet to contribute

    requires_grad = _tracked = True

    def __init__(self, data: Number, label: str | None = None) -> None:
        self._data = data if type(data) is float and not switched else _as_data(data)
        self._grad = 0.0
        self._how = None
        self._waiting = 0
        self._label = label

    __add__, __radd__ = _binary(elementwise.add)
    __sub__, __rsub__ = _binary(elementwise.subtract)
    __mul__, __rmul__ = _binary(elementwise.multiply)
    __truediv__, __rtruediv__ = _binary(elementwise.divide)
    __pow__, __rpow__ = _binary(elementwise.power)
    __neg__ = _unary(elementwise.negative)
    __abs__ = abs = _unary(elementwise.absolute)
    exp, expm1 = _unary(elementwise.exp), _unary(elementwise.expm1)
    log, log1p = _unary(elementwise.log), _unary(elementwise.log1p)
    sin, cos = _unary(elementwise.sin), _unary(elementwise.cos)
    sqrt, tanh = _unary(elementwise.sqrt), _unary(elementwise.tanh)
    relu = _unary(elementwise.relu)

    def backward(self, gradient: Number = None) -> None:
        """Add d(self)/d(leaf) to each leaf's `.grad`, and set `.grad` on the nodes between."""
        if switched or gradient is not None or not scalar_backward(self):
            backprop.backward(self, gradient)

    @property
    def data(self) -> Number:
        """The number. Assigning to it does not disturb a graph that was already recorded."""
        if switched and mode.tracer is not None:
            return mode.tracer.read(self, "data")
        return self._data

    @data.setter
    def data(self, data: Number) -> None:
        if type(data) is not float or switched:
            data = _as_data(data)
            if mode.tracer is not None:
                return mode.tracer.write(self, "data", data)
        if self._how is not None:
            self._how = self._record  # which keeps the old output for this node's own rule
        self._data = data

    @property
    def grad(self) -> Number:
        """The derivative that `backward` left here; 0.0 before that."""
        if switched and mode.tracer is not None:
            return mode.tracer.read(self, "grad")
        return self._grad

    @grad.setter
    def grad(self, grad: Number) -> None:
        if type(grad) is not float or switched:
            grad = _as_data(0.0 if grad is None else grad)
            if mode.tracer is not None:
                return mode.tracer.write(self, "grad", grad)
        self._grad = grad

    @property
    def _record(self) -> Record | None:  # type: ignore[override]
        how = self._how
        if not isinstance(how, Op):
            return how
        a, b, x, y = self._a, self._b, self._x, self._y
        if y is None:
            fields: Any = (how, (a,), (a,), (x,), {}, self._data, None)
        else:
            operands = (x if a is None else a, y if b is None else b)
            fields = (how, operands, (a, b), (x, y), {}, self._data, None)
        return new_record(Record, fields)  # type: ignore[no-any-return]

    @classmethod
    def _make(cls, data: Number, record: Record | None) -> Value:
        node = new(Untracked if record is None else Value)
        node._data = data
        node._grad = 0.0
        node._how = record
        node._waiting = 0
        return node

    def _receive(self, gradient: Number) -> None:
        if self._how is None:
            self.grad += gradient
        elif type(self._data) is type(gradient):  # both are floats, or both are stand-ins
            self._grad = gradient
        else:
            self.grad = gradient

    # micrograd's names, which its drawing scripts read.
    _prev = property(lambda self: set(self.inputs))
    _op = property(lambda self: "" if self.op is None else self.op.symbol or self.op.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._data, self.label), (None, {"_grad": self._grad})

    def __repr__(self) -> str:
        label = "" if self.label is None else f", label={self.label!r}"
        return f"Value(data={self._data}, grad={self._grad}{label})"


class Untracked(Value):
    """A Value from `detach` or `no_grad`. Its ops go the general way, where it is a constant."""

    __slots__ = ()
    requires_grad = _tracked = False

    def backward(self, gradient: Number = None) -> None:
        backprop.backward(self, gradient)


for _name in vars(Value).keys() & vars(Arithmetic).keys():
    if callable(vars(Value)[_name]):
        setattr(Untracked, _name, vars(Arithmetic)[_name])

Node._scalar_type = Value


def _as_data(data: Number) -> Number:
    if issubclass(type(data), (float, int)):
        number: Number = float(data)
    else:
        number = as_operand(data, "Value")
        if isinstance(number, Node):
            number._leave_graph("Wrapping it in a Value")
        if math.prod(shape_of(number)) != 1:
            raise TypeError(f"Value: holds one number, got shape {shape_of(number)}; use a Tensor")
        number = data_of(number)
        number = cast(number.reshape(()) if shape_of(number) else number, dtype=float)
    if mode.tracer is not None:
        return mode.tracer.adopt(number)
    return number if type(number) is float else float(number)


def weighted_sum(weights: Iterable[Number], inputs: Iterable[Number], bias: Number = 0.0) -> Number:
    """w₁x₁ + w₂x₂ + ... + bias as one node, where the operators would make two for each term."""
    weights, inputs = list(weights), list(inputs)
    if len(weights) != len(inputs):
        raise ValueError(f"weighted_sum: {len(weights)} weights for {len(inputs)} inputs")
    operands = [bias, *weights, *inputs]
    kinds = set(map(type, operands))
    if switched or Value not in kinds or not kinds <= {Value, float}:
        return weighted_sum_op(*operands)
    if float in kinds:
        sources = [x if type(x) is Value else None for x in operands]
        values = [x._data if type(x) is Value else x for x in operands]
    else:
        sources, values = operands, [x._data for x in operands]
    out = weighted_sum_op.forward(*values)
    fields: Any = (weighted_sum_op, operands, sources, values, {}, out, None)
    return Value._make(out, new_record(Record, fields))
