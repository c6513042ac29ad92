"""Names a stretch of the graph, so that a picture can fold it."""

from typing import Any, NamedTuple

from .node import Node
from .operand import Number, find_operand


class Group(NamedTuple):
    """The nodes behind some outputs, as far back as `inputs`. Outputs of one call share `call`."""

    name: str
    inputs: tuple[Node, ...]
    owner: Any
    call: object
    inner: "Group | None"  # a group that ended at the same node, and lies inside this one


def group(name: str, output: Number, *inputs: Number, owner: Any = None) -> Number:
    """Mark the nodes from `inputs` to `output` as one group in pictures, and return `output`.

    Each may be a node or a list of nodes. If `owner` has `named_parameters()`, as a module does,
    pictures take the parameters' names from it. Only the output is touched, so this is cheap.
    """
    starts = tuple(nodes_in(inputs))
    call, passed_through = object(), set(starts)
    for node in nodes_in((output,)):
        if node.op is not None and node not in passed_through:
            node._group = Group(name, starts, owner, call, getattr(node, "_group", None))
    return output


def nodes_in(items: Any) -> list[Node]:
    found = []
    for item in items:
        if isinstance(item, Node):
            found.append(item)
        elif find_operand(item) is not None:
            found += nodes_in(item)
    return found
