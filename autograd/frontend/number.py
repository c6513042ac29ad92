"""`.data` and `.grad` of a `Value`, and the rest of what makes it feel like a float."""

# Users get precise types here, from the open `Number` of the engine.
# mypy: disable-error-code="no-any-return"

import math
from typing import Any

from ..mode import mode, switched
from ..node import Node, Record, data_of
from ..operands import Number, as_operand, shape_of
from ..ops.elementwise import cast
from .node import NodeMethods, refuse_to_leave_graph


class HoldsNumber(NodeMethods):
    __slots__ = ("_original", "_record")
    _original: Node  # set by `stand_for` alone
    _record: Record | None

    @property
    def data(self) -> float:
        """The number. Assigning to it does not disturb a graph that was already recorded."""
        if switched and mode.tracer is not None:
            return mode.tracer.read(self, "data")
        return self._data

    @data.setter
    def data(self, data: Number) -> None:
        if type(data) is not float or switched:
            data = data if data.__class__ is float else as_number(data)
            if mode.tracer is not None:
                return mode.tracer.write(self, "data", data)
        if self.op is not None:
            self._record = self.record  # which keeps the old result for this node's own rule
        self._data = data

    @property
    def grad(self) -> float:
        """The derivative that `backward` left here; 0.0 before that."""
        if switched and mode.tracer is not None:
            return mode.tracer.read(self, "grad")
        return self._grad

    @grad.setter
    def grad(self, grad: Number) -> None:
        if type(grad) is not float or switched:
            grad = 0.0 if grad is None else grad if grad.__class__ is float else as_number(grad)
            if mode.tracer is not None:
                return mode.tracer.write(self, "grad", grad)
        self._grad = grad

    def _kept(self) -> Number:
        return self._data if not switched or mode.tracer is None else mode.tracer.operand(self)

    # Two Values are equal only if they are the same node, so that `p in frozen` finds p itself.
    # Against anything else, a Value's number is compared.
    def __eq__(self, other: object) -> Any:
        return _same(self, other) if isinstance(other, HoldsNumber) else super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return not _same(self, other) if isinstance(other, HoldsNumber) else super().__ne__(other)

    __hash__ = Node.__hash__

    # micrograd's names, which its drawing scripts read.
    _prev = property(lambda self: set(self.inputs))
    _op = property(lambda self: "" if self.op is None else self.op.symbol or self.op.name)

    def __repr__(self) -> str:
        label = "" if self.label is None else f", label={self.label!r}"
        return f"Value(data={self.data}, grad={self.grad}{label})"


def stand_for(fresh: Node, original: Number) -> None:
    """`grad` and the checks give a function fresh nodes. Let `p in frozen` still find them."""
    if isinstance(fresh, HoldsNumber) and isinstance(original, HoldsNumber):
        fresh._original = getattr(original, "_original", original)


def _same(a: Node, b: Node) -> bool:
    a, b = getattr(a, "_original", a), getattr(b, "_original", b)
    if switched and mode.tracer is not None:
        mode.tracer.compare(a, b)
    return a is b


def as_number(data: Number) -> Number:
    """What a Value holds for `data`: a Python float, or a tracer's stand-in for one."""
    if not issubclass(type(data), (float, int)):
        data = as_operand(data, "Value")
        refuse_to_leave_graph(data, "Wrapping it in a Value")
        if math.prod(shape_of(data)) != 1:
            raise TypeError(f"Value: holds one number, got shape {shape_of(data)}; use a Tensor")
        data = data_of(data)
    return result_as_number(data.reshape(()) if shape_of(data) else data)


def result_as_number(out: Number) -> Number:
    """The same, for one number that is known to be plain data or a stand-in."""
    out = out if type(out) is float else cast(out, dtype=float)
    if switched and mode.tracer is not None:
        return mode.tracer.adopt(out)
    return out if type(out) is float else float(out)
