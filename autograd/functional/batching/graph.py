"""Turns the graph of one sample, whose nodes hold stand-ins, into the graph of the whole batch.

What leaves `vmap` is then made of ordinary nodes, for `backward`, the pictures and the checks.
"""

from collections.abc import Callable, Sequence
from typing import Any

from ...backprop import unbroadcast
from ...frontend.node import as_it_was
from ...frontend.tracing import held
from ...gradients.marked import Marked, live_of, unmarked
from ...node import Node, Record, is_tracked, topological_order
from ...op import Op
from ...operands import Number, Params, shape_of
from ...operands.tree import leaves
from ...ops.reductions import sum_op
from ...ops.shapes import broadcast_op
from ...ops.variadic import Variadic
from ...tensor import Tensor
from .apart import Apart
from .batched import Batch, by_rule
from .inputs import Samples

# `vmap` itself: takes a function, the size of the batch, and the function's inputs.
Mapper = Callable[[Callable[..., Any], int, Sequence[Samples]], Any]


def whole_graph(
    outputs: Sequence[Number], wholes: dict[Node, Number], batch: Batch, mapper: Mapper
) -> list[Samples]:
    """Each output for the whole batch. `wholes` has that of the arguments, and gains the rest."""

    def is_batched(x: Number) -> bool:
        return isinstance(x, Node) and batch.owns(held(x, "data"))

    def whole(x: Number) -> Samples:
        if not is_batched(x):
            return batch.as_input(x)
        data = wholes[x] if x in wholes else Tensor.made_by(None, held(x, "data").samples)
        return Samples(data, shape_of(x), True)

    roots = [x for x in outputs if is_tracked(x) and is_batched(x)]
    for node in topological_order(roots, lambda x: not is_batched(x)):
        if node in wholes or not is_batched(node) or (record := node.record) is None:
            continue
        if any(map(batch.owns, leaves(record.params))):
            raise Apart(batch, f"{record.op.name} has a batched option. Make it an input")
        inputs = [
            batch.as_input(x)
            if source is None
            else whole(source if is_batched(source) else as_it_was(source, x))
            for source, x in zip(record.sources, record.values, strict=True)
        ]
        # The rule runs again, now on nodes. A weight that all samples share then gets its gradient
        # from one large product, and not as the sum of one for each sample.
        made = by_rule(record.op, batch.size, inputs, record.values, record.params)
        if made is None:
            made = _as_one_node(record, inputs, batch, mapper)
        wholes[node], made.label = made, made.label or node.label
    return [whole(x) for x in outputs]


def _as_one_node(record: Record, inputs: list[Samples], batch: Batch, mapper: Mapper) -> Node:
    op = Mapped(record.op, batch.size, [x.mapped for x in inputs], mapper)
    operands = tuple(x.data for x in inputs)
    sources = tuple(x if is_tracked(x) else None for x in operands)
    values = tuple(batch.as_input(x).data for x in record.values)
    whole = Record(op, operands, sources, values, record.params, record.out.samples)
    return Tensor._result(whole, any(x is not None for x in sources))


class Mapped(Variadic):
    """An op that has no batching rule, for each sample. It keeps the op's own gradient rules."""

    def __init__(self, op: Op, size: int, mapped: list[bool], mapper: Mapper) -> None:
        super().__init__(op.name, self._forward, self.pullback, kind="derived")
        self.op, self.size, self.mapped, self.mapper = op, size, mapped, mapper
        if op.kind == "custom":
            self.kind, self.context = op.kind, op.context

    def _forward(self, *inputs: Number, **params: Any) -> Number:
        given = list(map(_input, inputs, self.mapped))
        return self.mapper(lambda *sample: self.op(*sample, **params), self.size, given)

    def pullback(
        self,
        g: Number,
        out: Number,
        inputs: Sequence[Number],
        params: Params,
        wanted: Sequence[Any],
        work: Any = None,
    ) -> list[Number]:
        # A number that knows its exact zeros goes in and comes out as its data and its mask.
        def of_one_sample(*given: Number) -> list[Any]:
            g, out, *inputs = map(_joined, given[::2], given[1::2])
            parts = self.op.pullback(g, out, inputs, params, wanted)
            return [
                _split(None if part is None else unbroadcast(part, shape_of(x)))
                for part, x in zip(parts, inputs, strict=True)
            ]

        given = [
            _input(half, mapped and half is not None)
            for x, mapped in zip((g, out, *inputs), (True, True, *self.mapped), strict=True)
            for half in _split(x)
        ]
        parts = [_joined(*pair) for pair in self.mapper(of_one_sample, self.size, given)]
        return [
            part if mapped or part is None else sum_op(part, axis=(0,), keepdims=False)
            for part, mapped in zip(parts, self.mapped, strict=True)
        ]


def _input(x: Number, mapped: bool) -> Samples:
    return Samples(x, shape_of(x)[mapped:], mapped)


def _split(x: Number) -> tuple[Number, Number]:
    if type(x) is not Marked:
        return x, None
    return unmarked(x), broadcast_op(live_of(x), shape=x.shape)


def _joined(data: Number, live: Number) -> Number:
    return data if live is None else Marked(data, live)
