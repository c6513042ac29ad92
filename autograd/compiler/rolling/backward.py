"""A backward pass over many scalar nodes, as a pass over the few `Tensor`s that they roll into."""

from __future__ import annotations

import graphlib
import sys
from collections.abc import Collection
from typing import Any

from ...backprop import backpropagate, conform
from ...frontend import slots
from ...gradients.basics import NOTHING, Gradients
from ...mode import switch
from ...node import Node, Record, data_of
from ...operands import Number
from ...ops.elementwise import identity
from ...ops.indexing import getitem
from ...value import Value
from ..program import Instruction, ScalarOp
from ..record import Builder
from .roller import Roller
from .schedule import FEW, is_worth_rolling, schedule
from .work import Edges, Inside, Tap, find_work


class RolledGradients(Gradients):
    """Holds the nodes that were not rolled. Few ever ask for the others, so `of` finds them."""

    rolled: dict[Node, Instruction]
    inside: Inside
    placed: dict[Instruction, Any]
    found: Gradients

    def of(self, node: Node) -> Number:
        scalar = self.rolled[node]
        whole, sign = self.inside.get(scalar, (scalar, 1))  # a term has its sum's gradient
        array, i = self.placed.get(whole, (None, 0))
        if (g := self.found.get(array, NOTHING)) is NOTHING:
            return None
        return conform(sign * (getitem(g, key=(i,)) if array.shape else g), node)


def backpropagate_rolled(
    builder: Builder, order: list[Node], seeds: Gradients, leaves: Collection[Node]
) -> RolledGradients | None:
    """None if the graph does not roll."""
    if len(order) < FEW:
        return None
    with switch(recording=True):
        graph = _Nodes(builder, order, set(leaves))
        roots = [graph.rolled[node] for node in (*seeds, *graph.fed) if node in graph.rolled]
        # What an earlier pass has rolled can be left alone, unless this one goes through it too.
        done = builder.settled
        if not graph.edges.keys().isdisjoint(builder.homes):
            first = builder.instructions.index(next(iter(graph.edges)))
            done = done.difference(builder.instructions[first:])
        work, inside = find_work(
            builder.instructions, roots, done, graph.edges, graph.taps.values()
        )
        groups = schedule(work)
        tracked = [group for group in groups if group[0].kind[1]]
        if not is_worth_rolling(tracked, passes=3):  # backward is twice the work of forward
            return None
        start, roller = len(builder.instructions), Roller(builder)
        roller.roll(groups)
        builder.settled.update(each.result for each in work)
        builder.settled.update(x for x in builder.instructions[start:] if x.kind != "scalar")

        def node_for(node: Node) -> Node:
            if node not in graph.rolled:
                return graph.twins.get(node, node)
            return roller.gatherer.scalar(graph.rolled[node], True)  # type: ignore[no-any-return]

        for sources in graph.unfinished:
            sources[:] = [None if source is None else node_for(source) for source in sources]
        starts = {node_for(node): g for node, g in seeds.items()}
        try:
            short_order = _in_order(starts, graph.members)
        except graphlib.CycleError:  # an op's value did not depend on one of its operands
            return None
    starts = {node: conform(g, node) for node, g in starts.items()}
    # A NaN on its way to a weight passes through a tap, where it is quicker to look for.
    direct = {source for sources in graph.unfinished for source in sources}
    ends = [*roller.gatherer.taps, *direct.intersection(map(node_for, leaves))]
    arguments = short_order, starts, _among(short_order, ends)
    has_users_rules = any(node.op is not None and node.op.kind == "custom" for node in short_order)
    found = (
        sys.call_tracing(backpropagate, arguments) if has_users_rules else backpropagate(*arguments)
    )

    others = (node for node in order if node not in graph.rolled)
    gradients = RolledGradients((node, found.get(node_for(node), NOTHING)) for node in others)
    gradients.rolled, gradients.inside = graph.rolled, inside
    gradients.placed, gradients.found = roller.gatherer.placed, found
    return gradients


class _Nodes:
    """Sorts the nodes into scalar ops, which are rolled, and the others."""

    def __init__(self, builder: Builder, order: list[Node], leaves: set[Node]) -> None:
        self.members: set[Node | None] = set(order)
        self.rolled: dict[Node, Instruction] = {}
        self.edges: Edges = {}
        self.taps: dict[tuple[Instruction, Node | None], Tap] = {}
        # Any other op gets a twin, whose sources can be pointed into the rolled graph.
        self.twins: dict[Node, Node] = {}
        self.unfinished: list[list[Any]] = []
        self.fed: list[Node] = []

        rolled: dict[Any, Any] = self.rolled
        edges, taps, edge = self.edges, self.taps, self._edge
        for node in order:
            op = node.op
            if op is None:
                continue
            if type(node) is Value and (fields := slots.operator_fields(node))[0] is None:
                out, sources = fields[1], fields[2:]  # much quicker than making its `record`
            else:
                out, sources = node.record.out, node.record.sources  # type: ignore[union-attr,assignment]
            x = getattr(out, "instruction", None)
            if type(x) is not ScalarOp or x.op is not op or x in edges or node in leaves:
                self._twin(node, node.record)  # type: ignore[arg-type]
                continue
            if len(x.args) == 2:  # nearly all of them, so spare the loop
                (a, b), (p, q) = x.args, sources
                edges[x] = (
                    a if rolled.get(p) is a else taps.get((a, p)) or edge(a, p),
                    b if rolled.get(q) is b else taps.get((b, q)) or edge(b, q),
                )
            else:
                edges[x] = tuple(map(edge, x.args, sources))
            rolled[node] = x

    def _twin(self, node: Node, record: Record) -> None:
        sources = list(record.sources)
        self.twins[node] = twin = node.made_by(record._replace(sources=sources), record.out)
        self.members.add(twin)
        self.unfinished.append(sources)
        self.fed += [source for source in sources if source is not None]

    def _edge(self, number: Instruction, source: Node | None) -> Instruction:
        if self.rolled.get(source) is number:  # type: ignore[arg-type]
            return number
        if source is None or source not in self.members:
            if number not in self.edges:
                return number
            source = None  # the number of a node, without its gradient
        elif source in self.rolled:  # which has been given other data since
            source = self._relay(source)
        tap = self.taps.get((number, source))
        if tap is None:
            tap = self.taps[number, source] = Tap(number, self.twins.get(source, source))  # type: ignore[arg-type]
        return tap

    def _relay(self, node: Node) -> Node:
        record = Record(identity, (node,), (node,), (1.0,), {}, 1.0)
        relay = node.made_by(record, data_of(node))
        self._twin(relay, record)
        return relay


def _among(order: list[Node], nodes: list[Node]) -> list[Node]:
    wanted = set(nodes)
    return [node for node in order if node in wanted]


def _in_order(starts: Collection[Node], members: set[Node | None]) -> list[Node]:
    """Twins are older than their sources, so the order of birth will not do."""
    newest = max(node.birth for node in members if node is not None)
    graph: dict[Node, list[Node]] = {}
    waiting = list(starts)
    for node in waiting:
        if node not in graph:
            sources = () if node.record is None else node.record.sources
            graph[node] = [
                x for x in sources if x is not None and (x in members or x.birth > newest)
            ]
            waiting += graph[node]
    return list(graphlib.TopologicalSorter(graph).static_order())
