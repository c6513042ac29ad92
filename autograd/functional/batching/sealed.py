"""Under `vmap` a function runs once, where a loop would run it for each sample.

The two agree if the function changes nothing. So it is stopped at its first write to a node.
"""

from collections.abc import Collection
from typing import Any

from ...frontend.tracing import Field, Tracer, held
from ...gradients.basics import Gradients
from ...mode import switch
from ...node import Node
from ...operands import Number, Operand
from ...operands.snapshot import read_only
from ...value import Value
from .apart import Apart
from .batched import Batch, Batched


class Sealed(Tracer):
    """Lets nodes hold batches, and be read. All else is left to the tracer outside it, if any."""

    def __init__(self, batch: Batch, outer: Tracer | None) -> None:
        self.batch, self.outer = batch, outer
        for setting in ("has_met_nan", "isolates", "unfolds", "half"):
            setattr(self, setting, getattr(outer or Tracer, setting))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.outer, name)

    def adopt(self, data: Number) -> Number:
        if type(data) is Batched:
            return data.view()
        return data if self.outer is None else self.outer.adopt(data)

    def constant(self, x: Number) -> Number:
        return x if self.outer is None else self.outer.constant(x)

    def operand(self, node: Node) -> Number:
        data = held(node, "data")
        if type(data) is Batched:
            weak = isinstance(node, Value)
            return data if data.weak == weak else Batched(data.samples, data.batch, weak, True)
        with switch(tracer=self.outer):
            return node._kept()

    def read(self, node: Node, field: Field) -> Number:
        if type(held(node, field)) is Batched:
            return self.operand(node)
        with switch(tracer=self.outer):
            x = getattr(node, field)
        if isinstance(x, Operand) and not isinstance(node, Value):  # it has no read-only form
            return Batched(self.batch.whole(x), self.batch, is_shared=True)
        return read_only(x)

    def write(self, node: Node, field: Field, value: Number) -> None:
        advice = "Use ag.grad" if field == "grad" else "For a layer's statistics, call .eval()"
        raise Apart(self.batch, f"it writes to a node's .{field}. {advice}")

    def backpropagate(
        self, order: list[Node], seeds: Gradients, leaves: Collection[Node]
    ) -> Gradients | None:
        """If only the gradients are batched, as for a Jacobian, `jit` can still roll the graph."""
        if self.outer is None or any(type(held(x, "data")) is Batched for x in order):
            return None
        return self.outer.backpropagate(order, seeds, leaves)

    def compare(self, *nodes: Node) -> None:
        if self.outer is not None:
            self.outer.compare(*[x for x in nodes if type(held(x, "data")) is not Batched])

    def stands_in(self, result: Any) -> None:
        if self.outer is not None:
            self.outer.stands_in(result)
