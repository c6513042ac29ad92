"""Keeps a function that is being checked from changing the nodes that it closes over."""

import numpy as np

from ..frontend.tracing import Field, Tracer, held
from ..node import Node
from ..operands import Number
from ..operands.snapshot import snapshot
from .standins import StandIn


class Isolation(Tracer):
    """A tracer under which `.data` and `.grad` are private copies, so no node ever changes."""

    def __init__(self, kind: type[StandIn] | None) -> None:
        self.kind = kind
        self.fields: dict[tuple[Node, Field], Number] = {}

    def adopt(self, data: Number) -> Number:
        return data if self.kind is None else self.kind.constant(data)

    def constant(self, x: Number) -> Number:
        return self.adopt(x)  # or a rule would do part of its arithmetic (1 - t, say) in floats

    def operand(self, node: Node) -> Number:
        data = self.fields.get((node, "data"))
        if data is None:
            return self.adopt(_as_it_is(node))
        return data.copy() if type(data) is np.ndarray else data

    def read(self, node: Node, field: Field) -> Number:
        if (node, field) not in self.fields:
            data = self.adopt(_as_it_is(node) if field == "data" else held(node, "grad"))
            self.fields[node, field] = data.copy() if type(data) is np.ndarray else data
        return self.fields[node, field]

    def write(self, node: Node, field: Field, value: Number) -> None:
        self.fields[node, field] = value


def _as_it_is(node: Node) -> Number:
    data = held(node, "data")
    return snapshot(data) if type(data) is np.ndarray else data
