"""What a node is, how an op on nodes is recorded, and topological order.

Here and in the next files, `switched` is false in an ordinary program. It is true while some thread
is inside `no_grad`, `jit` or a check.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from .mode import mode, switched
from .op import Op
from .operands import Number, Operand, Params
from .operands.record import compute, keep

births = itertools.count()  # nodes are numbered in the order in which they are made


class Record(NamedTuple):
    """How a node was made. It holds the numbers as they were then, whatever happens later."""

    op: Op
    operands: Sequence[Number]  # what the op was given: nodes and constants
    sources: Sequence[Node | None]  # the operands that need a gradient, with None for the others
    values: Sequence[Number]  # the numbers of each operand
    params: Params
    out: Number  # the numbers of the result
    work: Any = None

    def with_out(self, out: Number) -> Record:
        return new_record(
            (self.op, self.operands, self.sources, self.values, self.params, out, self.work)
        )


class Node(Operand):
    """A number in the graph: a `Value` or a `Tensor`. A leaf is a node that no op made."""

    __slots__ = ("birth", "label", "op")
    birth: int
    label: str | None  # its name in pictures and reports
    op: Op | None  # None for a leaf
    data: Number
    grad: Number
    requires_grad: bool  # whether the node is tracked: ops on it are recorded

    @property
    def record(self) -> Record | None:
        """How this node was made; None for a leaf."""
        raise NotImplementedError

    def _apply(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        """The forward pass, one op at a time: compute the result, and note how it was made."""
        if not op.rules:  # a comparison, say, has no gradient and gives plain data
            return compute(op, [data_of(x) for x in operands], params)[0]
        values, sources, tracked = [], [], False
        for x in operands:
            source = None
            if isinstance(x, Node):
                values.append(x._kept())  # its numbers, safe from later changes
                if x._tracked:
                    source, tracked = x, True
            else:
                values.append(keep(x))  # the same for a constant
            sources.append(source)
        out, work = compute(op, values, params)  # runs `op.forward`
        record = new_record((op, operands, tuple(sources), tuple(values), params, out, work))
        return self._result(record, tracked and (not switched or mode.recording))

    # What `Value` and `Tensor` each supply.
    _tracked: bool  # where `requires_grad` is kept
    _grad: Number  # where `grad` is kept
    _result: Callable[..., Node]  # the node that holds a record's result
    _sources: Callable[[], Sequence[Node | None]]  # `record.sources`; for a leaf, no node
    _pass_back: Callable[..., None]  # one step of the backward pass: see backprop.py
    made_by: Callable[..., Node]  # a new node, from a record and its numbers


new_record = partial(tuple.__new__, Record)  # `Record(...)`, at half the cost


def is_tracked(x: Number) -> bool:
    """Whether x is a node that needs a gradient."""
    return isinstance(x, Node) and x._tracked


def data_of(x: Number) -> Number:
    """The numbers of a node, to be read and not changed. Anything else comes back as it is."""
    return x._kept() if isinstance(x, Node) else x


def topological_order(
    roots: Iterable[Node], stop: Callable[[Node], bool] | None = None
) -> list[Node]:
    """The tracked nodes behind `roots`, each after its sources. It looks no further than `stop`."""
    seen: set[Node | None] = set(roots)
    nodes: list[Any] = list(seen)
    seen.add(None)  # which stands for a constant among the sources
    for node in nodes:  # the list grows as we go, so no graph is too deep
        if node.op is not None and (stop is None or not stop(node)):
            for source in node._sources():
                if source not in seen:
                    seen.add(source)
                    nodes.append(source)
    nodes.sort(key=by_birth)  # an op can only use nodes that exist already
    return nodes


by_birth = attrgetter("birth")
