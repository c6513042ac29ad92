"""Names a stretch of the graph, so that a picture can fold it."""

from collections.abc import Collection, Iterable
from functools import partial
from typing import Any, NamedTuple

from numpy import ndarray

from .node import Node
from .operands import Number
from .operands.tree import branches


class Group(NamedTuple):
    """The nodes behind some outputs, as far back as `inputs`. Outputs of one call share `call`."""

    name: str
    inputs: Collection[Node]
    owner: Any
    call: object
    inner: "Group | None"  # a group that ended at the same node, and lies inside this one


new_group = partial(tuple.__new__, Group)  # `Group(...)`, at half the cost


def group(name: str, output: Number, *inputs: Number, owner: Any = None) -> Number:
    """Mark the nodes from `inputs` to `output` as one group in pictures, and return `output`.

    Each may be a node or a list of nodes. If `owner` has `named_parameters()`, as a module does,
    pictures take the parameters' names from it. Only the output is touched, so this is cheap.
    """
    starts = nodes_in(inputs)
    call = object()
    for node in (output,) if isinstance(output, Node) else nodes_in((output,)):
        if node.op is not None and node not in starts:
            node._group = new_group((name, starts, owner, call, group_of(node)))  # type: ignore[attr-defined]
    return output


def group_of(node: Node) -> Group | None:
    """The outermost group that ends at this node."""
    return getattr(node, "_group", None)


def nodes_in(items: Iterable[Any]) -> dict[Node, None]:
    """The nodes among nested lists and dicts, in order."""
    found: dict[Node, None] = {}
    for item in items:
        if isinstance(item, Node):
            found[item] = None
        elif type(item) is ndarray:
            found.update(nodes_in(item.flat) if item.dtype.kind == "O" else {})
        elif (inside := branches(item)) is not None:
            found.update(nodes_in([branch for _, branch in inside]))
    return found
