"""`Value`: one float in the graph.

A scalar graph has many nodes and little arithmetic, so its cost is all bookkeeping, and a `Record`
for each `+` would double it. The result of an operator therefore keeps the record's fields in its
own slots. For `a * b` those are the `op`, the nodes `_a` and `_b`, and `_x` and `_y`: the numbers
that a and b held at the time. Any other op leaves a whole `Record`, as on a Tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from . import backprop
from .frontend.node import pickled
from .frontend.number import HoldsNumber, as_number, result_as_number
from .frontend.operators import Arithmetic, Operator
from .gradients.basics import Gradients, Reader
from .mode import mode, switched
from .node import Node, Record, births
from .op import Op
from .operands import Data, Number, shape_of
from .ops import elementwise as ops
from .ops.matmul import weighted_sum_op
from .tensor import Tensor, new


def operator_node(op: Any, out: Number, a: Value | None, b: Value | None, x: Any, y: Any) -> Value:
    """The node for `out = op(x, y)`. A constant has None as its source; one input, None as y."""
    node = new(Value)
    node.birth, node._data, node._grad = next(births), out, 0.0
    node.op, node._a, node._b = op, a, b
    node._x, node._y = x, y
    node._record = node.label = None
    return node


def _operator(op: Op, reflected: bool = False) -> Operator[Value, Tensor]:
    """The method for `self + other` or, reflected, for `other + self`."""
    forward: Any = op.scalar

    def method(self: Value, other: Any) -> Any:
        if self._tracked and not switched:
            try:
                if type(other) is Value and not reflected:
                    x, y = self._data, other._data
                    return operator_node(op, forward(x, y), self, other, x, y)
                if isinstance(other, (float, int)):
                    x, y = self._data, float(other)
                    if reflected:
                        return operator_node(op, forward(y, x), None, self, y, x)
                    return operator_node(op, forward(x, y), self, None, x, y)
            except (ArithmeticError, ValueError):  # Python refuses 1 / 0.0, which is inf
                pass
        a, b = (other, self) if reflected else (self, other)
        return mode.tracer.operate(op, a, b) if mode.tracer else op(a, b)  # any op can go this way

    return method  # type: ignore[return-value]


def _function(op: Op) -> Callable[[Value], Value]:
    """The method for `self.exp()` or the like."""
    forward: Any = op.scalar

    def method(self: Value) -> Value:
        if self._tracked and not switched:
            try:
                return operator_node(op, forward(self._data), self, None, self._data, None)
            except (ArithmeticError, ValueError):
                pass
        return mode.tracer.operate(op, self) if mode.tracer else op(self)  # type: ignore[no-any-return]

    method.__doc__ = op.__doc__
    return method


class Value(HoldsNumber, Arithmetic["Value", Tensor]):
    """A float that records the ops applied to it.

    >>> x = Value(3.0)
    >>> (x * x).backward()
    >>> x.grad
    6.0
    """

    __slots__ = ("_a", "_b", "_x", "_y")
    _rank = 10
    _a: Any
    _b: Any
    _x: Any
    _y: Any
    requires_grad = _tracked = True

    def __init__(self, data: Data, label: str | None = None) -> None:
        self._data = data if type(data) is float and not switched else as_number(data)
        self.birth, self._grad, self.label = next(births), 0.0, label
        self.op = self._a = self._b = self._record = None

    __add__, __radd__ = _operator(ops.add), _operator(ops.add, True)
    __sub__, __rsub__ = _operator(ops.subtract), _operator(ops.subtract, True)
    __mul__, __rmul__ = _operator(ops.multiply), _operator(ops.multiply, True)
    __truediv__, __rtruediv__ = _operator(ops.divide), _operator(ops.divide, True)
    __pow__, __rpow__ = _operator(ops.power), _operator(ops.power, True)
    __neg__, __abs__, abs = map(_function, (ops.negative, ops.absolute, ops.absolute))
    exp, expm1, log, log1p = map(_function, (ops.exp, ops.expm1, ops.log, ops.log1p))
    sin, cos, sqrt, tanh, relu = map(_function, (ops.sin, ops.cos, ops.sqrt, ops.tanh, ops.relu))

    def backward(self, gradient: Data | None = None) -> None:
        """Add d(self)/d(leaf) to each leaf's `.grad`, and set `.grad` on the nodes between."""
        backprop.backward(self, gradient)

    def _sources(self) -> Sequence[Node | None]:
        return (self._a, self._b) if self._record is None else self._record.sources

    def _pass_back(self, gradients: Gradients, read: Reader | None) -> None:
        """`backprop.pass_back`, which for an operator on floats is this. `NOTHING` adds as 0."""
        op: Any = self.op
        if op is None:
            return
        if self._record is not None or read is not None:
            backprop.pass_back(self, gradients, read)
        elif self._y is None:  # an op of one input
            gradients[self._a] += op.rules[0](gradients[self], self._data, self._x)
        else:
            g, a, b = gradients[self], self._a, self._b
            rule_for_a, rule_for_b = op.rules
            if a in gradients:
                gradients[a] += rule_for_a(g, self._data, self._x, self._y)
            if b in gradients:
                gradients[b] += rule_for_b(g, self._data, self._x, self._y)

    @property
    def record(self) -> Record | None:
        """How this node was made; None for a leaf."""
        if self.op is None or self._record is not None:
            return self._record
        n = self.op.arity
        a, b, x, y = self._a, self._b, self._x, self._y
        operands = (x if a is None else a, y if b is None else b)
        return Record(self.op, operands[:n], (a, b)[:n], (x, y)[:n], {}, self._data)

    @staticmethod
    def made_by(record: Record | None, out: Number) -> Value:
        """The result of any op. With no record, it is not tracked."""
        node = operator_node(record and record.op, out, None, None, None, None)
        node._record = record
        if record is None:  # so that the operators can tell by its type alone
            node.__class__, node._computed = Untracked, True
        return node

    @staticmethod
    def _result(record: Record, tracked: bool) -> Node:
        if type(record.out) is not float or switched:
            if shape_of(record.out) or record.op is ops.cast:  # a Value has no shape or dtype
                return Tensor._result(record, tracked)
            record = record.with_out(result_as_number(record.out))
        return Value.made_by(record if tracked else None, record.out)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled(self, Value, self._kept(), self.label)


class Untracked(Value):
    """A Value from `detach` or `no_grad`. To every op it is a constant."""

    __slots__ = ()
    requires_grad = _tracked = False


def weighted_sum(weights: Iterable[Data], inputs: Iterable[Data], bias: Data = 0.0) -> Any:
    """w₁x₁ + w₂x₂ + ... + bias as one node, where the operators would make two for each term."""
    weights, inputs = list(weights), list(inputs)
    if len(weights) != len(inputs):
        raise ValueError(f"weighted_sum: {len(weights)} weights for {len(inputs)} inputs")
    operands: Sequence[Any] = (bias, *weights, *inputs)
    if switched and mode.tracer:
        return mode.tracer.operate(weighted_sum_op, *operands)
    if switched or set(map(type, operands)) - {float} != {Value}:
        return weighted_sum_op(*operands)
    # As with the operators, Values and floats can skip the checks that `Node._apply` makes.
    sources = tuple([x if type(x) is Value else None for x in operands])
    values = tuple([x._data if type(x) is Value else x for x in operands])
    out = weighted_sum_op.forward(*values)
    return Value.made_by(Record(weighted_sum_op, operands, sources, values, {}, out), out)
