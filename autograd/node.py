"""What a node is, how an op on nodes is recorded, and topological order."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy import ndarray

from .mode import mode, switched
from .op import Op, Params
from .operand import Number, Operand, peek, shape_of
from .operators import Arithmetic
from .ops.elementwise import cast
from .snapshot import snapshot


class Record(NamedTuple):
    """How a node was made. It holds the numbers as they were then, whatever happens later."""

    op: Op
    operands: Sequence[Number]  # nodes and constants
    sources: Sequence[Node | None]  # the operands that are tracked, with None for the others
    values: Sequence[Number]  # the data of each operand
    params: Params
    out: Number
    work: Any


class Node(Arithmetic):
    """The common part of `Value` and `Tensor`."""

    __slots__ = ("_data", "_grad", "_group", "_label")
    _rank = 10
    _scalar_type: ClassVar[type[Node]]  # each front end enters itself here
    _array_type: ClassVar[type[Node]]
    _is_array: ClassVar[bool] = False

    _data: Number
    _grad: Number
    _group: Any
    _label: str | None
    _lent = False  # whether someone else may be able to change the data
    _record: Record | None
    _tracked: bool
    data: Number
    grad: Number
    requires_grad: bool

    @classmethod
    def _make(cls, data: Number, record: Record | None) -> Node:
        """A node that takes `data` as its own. It is tracked if it has a record."""
        raise NotImplementedError

    def _frozen(self) -> Number:
        """The data, in a form that will not change under whoever keeps it."""
        return self._data

    def _receive(self, gradient: Number) -> None:
        """Take the result of a backward pass: a leaf adds it up, an inner node replaces its own."""
        raise NotImplementedError

    @property
    def label(self) -> str | None:
        """The node's name in pictures and reports."""
        return getattr(self, "_label", None)

    @label.setter
    def label(self, label: str | None) -> None:
        self._label = label

    @property
    def op(self) -> Op | None:
        """The op that made this node; None for a leaf."""
        record = self._record
        return None if record is None else record.op

    @property
    def inputs(self) -> tuple[Node, ...]:
        """The nodes that this one was made from, in order. Plain constants are left out."""
        record = self._record
        return () if record is None else tuple(x for x in record.operands if isinstance(x, Node))

    def item(self) -> Any:
        """The one number in this node, as a Python number."""
        data = data_of(self)
        return data if type(data) is float else data.item()

    def detach(self) -> Self:
        """A node with the same data that no gradient passes through."""
        return self._make(data_of(self), None)  # type: ignore[return-value]

    def _peek(self) -> Number:
        return peek(data_of(self))

    def __bool__(self) -> bool:
        return bool(data_of(self))

    def __float__(self) -> float:
        self._leave_graph("float() or a math function")
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    @property
    def _mask(self) -> Any:
        # np.ma has no dispatch: it takes any object's `_data`, and then asks for this.
        self._leave_graph("np.ma, or a masked array left of an operator (use its .filled()),")
        return np.False_

    def _leave_graph(self, how: str) -> None:
        if self.requires_grad and mode.recording:
            raise TypeError(
                f"{how} would cut this {type(self).__name__} off from the graph. Use the ag.* "
                "function (ag.exp, ag.stack, ...) to keep the gradient, or .item() or .data "
                "for the plain numbers"
            )

    def _apply(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        """Compute an op, and record it if any operand is tracked."""
        tracer = mode.tracer if switched else None
        recording = op.differentiable and (not switched or mode.recording)
        values = []
        sources: list[Node | None] = []
        tracked = has_array = False
        for x in operands:
            source = None
            if isinstance(x, Node):
                if recording and x._tracked:
                    tracked, source = True, x
                if x._is_array:
                    has_array = True
                x = tracer.operand(x) if tracer else x._frozen() if x._lent else x._data
            elif type(x) is ndarray:
                x = snapshot(x) if recording else x
            elif isinstance(x, Operand):
                x = tracer.adopt(x._saved()) if tracer else x
            elif isinstance(x, np.generic):
                x = x.item()  # so that np.sqrt(2) leaves a float32 tensor float32
            values.append(x)
            sources.append(source)

        work = None
        try:
            if tracer is not None or (op.scalar is not None and not has_array):
                out = op(*values, **params)
            elif op.work is None:
                out = op.forward(*values, **params)
            else:
                work = op.work(*values, **params)
                out = op.forward(*values, work=work, **params)
        except (ValueError, IndexError) as error:
            shapes = " and ".join(str(shape_of(x)) for x in values[:8])
            kind = IndexError if isinstance(error, IndexError) else ValueError
            raise kind(f"{op.name} on shapes {shapes}: {str(error).strip()}") from error
        if not op.differentiable:
            return out

        if has_array or op is cast or shape_of(out):  # a Value has no dtype to be cast to
            front = Node._array_type
            if type(out) is not ndarray and not isinstance(out, Operand):
                out = np.asarray(out)
            tracked = tracked and out.dtype.kind == "f"
        else:
            front = Node._scalar_type
            out = out if type(out) is float else cast(out, dtype=float)
        if tracer is not None:
            out = tracer.adopt(out)
        if not tracked:
            return front._make(out, None)
        return front._make(
            out, new_record(Record, (op, operands, sources, values, params, out, work))
        )


new_record: Any = tuple.__new__  # Record(...) itself would add a Python call to every op


def data_of(x: Number) -> Number:
    """The data of a node, to be read and not changed. Anything else comes back as it is."""
    if not isinstance(x, Node):
        return x
    return x._frozen() if not switched or mode.tracer is None else mode.tracer.operand(x)


def topological_order(roots: Iterable[Node], stop: Container[Node] = ()) -> list[Node]:
    """The tracked nodes behind `roots`, each after all of its inputs. `stop` counts as leaves."""
    order = []
    seen = set()
    # A stack in place of recursion, so that depth is no limit. A node is met twice: once to
    # queue its inputs, and again, under a None, when they are all done.
    stack: list[Any] = list(roots)[::-1]
    while stack:
        node = stack.pop()
        if node is None:
            order.append(stack.pop())
        elif node not in seen:
            seen.add(node)
            record = node._record
            if record is None or node in stop:
                order.append(node)
            else:
                stack += (node, None)
                for source in reversed(record.sources):
                    if source is not None:
                        stack.append(source)
    return order
