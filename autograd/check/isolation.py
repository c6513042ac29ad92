"""Keeps a function that is being checked from changing the nodes that it closes over."""

from typing import Any

import numpy as np

from ..frontend.tracing import Field, Tracer, held
from ..node import Node
from ..operands import Number
from ..operands.snapshot import snapshot
from ..ops.elementwise import cast
from ..tensor import Tensor
from .standins import StandIn


class Isolation(Tracer):
    """A tracer under which `.data` and `.grad` are private copies, so no node ever changes.

    The engine has no 16-bit floats. The nodes in `narrow` hold float32 that is rounded to `half`,
    as hardware does it: an op computes in float32, and its result is rounded once.
    """

    isolates = True

    def __init__(self, kind: type[StandIn] | None, unfolds: bool, half: Any) -> None:
        self.kind, self.unfolds, self.half = kind, unfolds, half
        self.fields: dict[tuple[Node, Field], Number] = {}
        self.narrow: dict[Node, Number] = {}

    def adopt(self, data: Number) -> Number:
        return data if self.kind is None else self.kind.constant(data)

    def constant(self, x: Number) -> Number:
        return self.adopt(x)  # or a rule would do part of its arithmetic (1 - t, say) in floats

    def operand(self, node: Node) -> Number:
        if self.half is not None and self._is_narrow(node):
            return self.narrow[node]
        data = self.fields.get((node, "data"))
        return self.adopt(_as_it_is(node)) if data is None else _copy(data)

    def read(self, node: Node, field: Field) -> Number:
        if (node, field) not in self.fields:
            data = self.operand(node) if field == "data" else self.adopt(held(node, "grad"))
            self.fields[node, field] = _copy(data)
        return self.fields[node, field]

    def write(self, node: Node, field: Field, value: Number) -> None:
        self.fields[node, field] = value

    def rounded(self, x: Number) -> Number:
        return np.asarray(x).astype(self.half).astype(np.float32)

    def _is_narrow(self, node: Node) -> bool:
        """A result is narrow if its tracked arrays were, unless it is a cast to a wider type."""
        if node not in self.narrow and isinstance(node, Tensor) and (record := node.record):
            arrays = [x for x in record.sources if isinstance(x, Tensor)]
            inherited = bool(arrays) and all(x in self.narrow for x in arrays)
            if node.dtype.itemsize == 2 if record.op is cast else inherited:
                self.narrow[node] = self.rounded(record.out)
                node.record = record.with_out(self.narrow[node])
        return node in self.narrow


def _copy(data: Number) -> Number:
    return data.copy() if isinstance(data, np.ndarray | StandIn) else data


def _as_it_is(node: Node) -> Number:
    data = held(node, "data")
    return snapshot(data) if type(data) is np.ndarray else data
