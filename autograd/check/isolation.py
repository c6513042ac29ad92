"""Keeps a function that is being checked from changing the nodes that it closes over."""

import numpy as np

from ..mode import Field
from ..node import Node
from ..operand import Number
from .standins import StandIn


class Isolation:
    """A tracer under which `.data` and `.grad` are private copies, so no node ever changes."""

    def __init__(self, kind: type[StandIn] | None) -> None:
        self.kind = kind
        self.fields: dict[tuple[Node, Field], Number] = {}

    def adopt(self, data: Number) -> Number:
        return data if self.kind is None else self.kind.constant(data)

    def operand(self, node: Node) -> Number:
        data = self.fields.get((node, "data"))
        if data is None:
            return self.adopt(node._frozen())
        return data.copy() if type(data) is np.ndarray else data

    def read(self, node: Node, field: Field) -> Number:
        if (node, field) not in self.fields:
            data = self.adopt(node._frozen() if field == "data" else node._grad)
            self.fields[node, field] = data.copy() if type(data) is np.ndarray else data
        return self.fields[node, field]

    def write(self, node: Node, field: Field, value: Number) -> None:
        self.fields[node, field] = value
