"""A backward pass from any outputs to any nodes. It leaves every `.grad` alone."""

from collections.abc import Collection, Iterable, Sequence

from ..backprop import backpropagate, conform
from ..frontend.node import as_it_was
from ..gradients.basics import NOTHING, Gradients, Reader
from ..node import Node, Record, is_tracked
from ..operands import Number, quiet
from ..ops.memory import keep_freed_memory


def downstream(order: Sequence[Node], starts: Iterable[Node]) -> list[Node]:
    """The nodes of a topological order that are among `starts`, or were computed from one."""
    found: set[Node | None] = set(starts)
    for node in order:
        if not found.isdisjoint(node._sources()):
            found.add(node)
    return [node for node in order if node in found]


@quiet
def pull(
    order: list[Node],
    outputs: Sequence[Number],
    cotangents: Sequence[Number],
    ends: Collection[Node],
    read: Reader | None = None,
) -> Gradients:
    """The gradient of Σ cotangent · output, for each node of `order` that it reaches.

    A cotangent of None counts as 0. `ends` are the nodes whose gradients are wanted.
    """
    seeds: Gradients = {}
    inside = set(order)
    for output, g in zip(outputs, cotangents, strict=True):
        if g is not None and is_tracked(output) and output in inside:
            if hasattr(output, "dtype"):
                keep_freed_memory()
            g = conform(g, output)
            seeds[output] = seeds[output] + g if output in seeds else g
    gradients = backpropagate(order, seeds, [node for node in ends if node in inside], read)
    return {node: g for node, g in gradients.items() if g is not NOTHING}


def with_nodes(node: Node) -> Record:
    """A node's record with nodes in place of their numbers, so that its rules build a graph."""
    record = node.record
    assert record is not None
    pairs = zip(record.sources, record.values, strict=True)
    values = [x if source is None else as_it_was(source, x) for source, x in pairs]
    # The saved work is plain data, which would have no second derivative.
    return record._replace(values=values, out=as_it_was(node, record.out), work=None)
