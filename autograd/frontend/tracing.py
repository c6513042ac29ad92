"""A tracer runs a function on stand-ins, and stands between it and the nodes that it did not make.

While one is active in a thread, every `.data` and `.grad` goes through it. The functions here are
its own way to the numbers that a node really holds.
"""

from collections.abc import Collection
from typing import Any, Literal

from ..node import Node, topological_order
from ..op import Op
from ..operands import Number

Field = Literal["data", "grad"]


class Tracer:
    has_met_nan = False  # in the gradients of a backward pass: see gradients/unselected.py
    isolates = False  # whether the function must leave no trace, as under a check
    unfolds = False  # whether a user's own op is recorded as the steps of its forward function
    half: Any = None  # the 16-bit type that float32 arrays stand for, if any

    def adopt(self, data: Number) -> Number:
        """What a new node holds in place of `data`."""
        raise NotImplementedError

    def constant(self, x: Number) -> Number:
        """What a record holds in place of an operand that is plain data."""
        return x

    def operand(self, node: Node) -> Number:
        """What an op receives as the data of `node`."""
        raise NotImplementedError

    def read(self, node: Node, field: Field) -> Number:
        """What the function receives as `node.data` or `node.grad`."""
        raise NotImplementedError

    def write(self, node: Node, field: Field, value: Number) -> None:
        """The function assigns `node.data` or `node.grad`."""
        raise NotImplementedError

    def compare(self, *nodes: Node) -> None:
        """The function asks whether these are the same node."""

    def operate(self, op: Op, *operands: Number) -> Number:
        """An op on `Value`s, of which a function may have very many."""
        return op(*operands)

    def stands_in(self, result: Any) -> None:
        """The function is given these nodes and lists in place of ones from outside."""

    def order(self, loss: Node) -> list[Node]:
        return topological_order([loss])

    def backpropagate(
        self, order: list[Node], seeds: dict[Node, Number], leaves: Collection[Node]
    ) -> dict[Node, Number] | None:
        """The gradients, if the tracer has a quicker way to them than node by node."""
        return None

    def deliver(self, gradients: dict[Node, Number], nothing: float) -> None:
        """Store a pass's results through `.grad`, which is all that a tracer sees."""
        for node, g in gradients.items():
            if g is not nothing:
                earlier = node.grad if node.op is None else None
                node.grad = g if earlier is None else earlier + g


def held(node: Node, field: Field) -> Number:
    """What a node really holds. It is to be read and not changed."""
    return getattr(node, "_data" if field == "data" else "_grad")


def hold(node: Node, field: Field, value: Number) -> None:
    """Make a node hold exactly this."""
    setattr(node, "_data" if field == "data" else "_grad", value)
