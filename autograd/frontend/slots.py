"""A node's slots as Python source, for compiled calls: a property costs more than a small kernel.

Each function takes the name of a variable that holds a node. `array.py` explains lending.
"""

from operator import attrgetter
from sys import getrefcount

from ..node import Node
from ..operands import Array
from .array import ONLY_OURS, HoldsArray
from .node import NodeMethods

# What a tensor holds besides its numbers that decides how it takes part in a step.
SETTINGS = [vars(HoldsArray)["_tracked"], vars(NodeMethods)["_computed"]]
NUMBERS = {"data": vars(NodeMethods)["_data"], "grad": vars(NodeMethods)["_grad"]}
# Of a Value: its `Record` if it has one; if not, an operator's result and its two sources.
operator_fields = attrgetter("_record", "_data", "_a", "_b")


def field(node: str, name: str) -> str:
    """Where the node holds its "data" or its "grad"."""
    return f"{node}._{name}"


def tracked(tensor: str) -> str:
    """Its `requires_grad`."""
    return f"{tensor}._tracked"


def variable(node: str, like: Node) -> str:
    """`is_variable` of a node that has the type of `like`."""
    if isinstance(like, HoldsArray):
        return f"(not {node}._computed)"
    return (
        f"({node}.op is None)" if like.requires_grad else f"(not getattr({node}, '_computed', 0))"
    )


def lent(tensor: str) -> str:
    """Its `.data`: an array that no graph shares, to be changed in place."""
    return f"({tensor}._data if {tensor}._lent else {tensor}.data)"


def held_elsewhere(array: str) -> str:
    """Whether anyone but its node refers to the array in a `field`, as each view of it does."""
    return f"getrefcount({array}) > {ONLY_OURS}"


def unshared(tensor: HoldsArray) -> Array:
    """The array to overwrite for `tensor.data = new`, which leaves the old one to its holders."""
    if not tensor._lent or getrefcount(tensor._data) > ONLY_OURS:
        tensor._lent = False
        return tensor.data
    return tensor._data  # type: ignore[no-any-return]
