"""What a node is, how an op on nodes is recorded, and topological order."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from .mode import is_grad_enabled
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
        values = tuple(map(keep, operands))
        out, work = compute(op, values, params)
        node_type, out = self._result_type(op, out)
        sources = tuple([x if is_tracked(x) else None for x in operands])
        if not is_grad_enabled() or NO_SOURCE.issuperset(sources):
            return node_type.made_by(None, out)
        return node_type.made_by(Record(op, operands, sources, values, params, out, work), out)

    # What `Value` and `Tensor` each supply.
    _sources: Callable[[], Sequence[Node | None]]  # `record.sources`, and none for a leaf
    _result_type: Callable[..., tuple[type[Node], Number]]  # which of the two holds a result
    made_by: Callable[..., Node]  # a new node, from its record and its numbers
    _pass_back: Callable[..., None]  # one step of the backward pass: see backprop.py
    _receive: Callable[..., None]  # stores the result of a backward pass in `.grad`


NO_SOURCE = {None}


def is_tracked(x: Number) -> bool:
    """Whether x is a node that needs a gradient."""
    return isinstance(x, Node) and x.requires_grad


def data_of(x: Number) -> Number:
    """The numbers of a node, to be read and not changed. Anything else comes back as it is."""
    return x._kept() if isinstance(x, Node) else x


def topological_order(
    roots: Iterable[Node], stop: Callable[[Node], bool] | None = None
) -> list[Node]:
    """The tracked nodes behind `roots`, each after its sources. It looks no further than `stop`."""
    nodes = list(dict.fromkeys(roots))
    seen = {None, *nodes}
    for node in nodes:  # the list grows as we go, so no graph is too deep
        if stop is None or not stop(node):
            for source in node._sources():
                if source not in seen:
                    seen.add(source)
                    nodes.append(source)  # type: ignore[arg-type]
    nodes.sort(key=by_birth)  # an op can only use nodes that exist already
    return nodes


by_birth = attrgetter("birth")
