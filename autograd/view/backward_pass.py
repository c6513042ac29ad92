"""A backward pass that can be looked into, edge by edge. It leaves every `.grad` alone."""

from functools import cached_property

from ..backprop import chain_rule, conform, contributions
from ..functional.pull import pull
from ..gradients import unselected
from ..gradients.basics import Gradients
from ..gradients.marked import unmarked
from ..node import Node, Record, topological_order
from ..operands import Number, quiet


class BackwardPass:
    """The pass that starts with the gradient `seed` at `root`."""

    def __init__(self, root: Node, seed: Number) -> None:
        self._order = order = topological_order([root])
        self._root, self._seed = root, seed
        # Every node's gradient is on show here, so a NaN in any of them is looked into.
        self.gradients = pull(order, [root], [seed], order)

    @quiet
    def parts(self, node: Node) -> list[Number]:
        """What a node that the pass reached adds to the gradient of each operand, or None."""
        assert node.record is not None
        parts = contributions(node.record, self.gradients[node], node.record.sources)
        if not unselected.any_nan([part for part in parts if part is not None]):
            return parts
        records, gradients = self._with_marks
        parts = contributions(records[node], gradients[node], node.record.sources)
        return [unmarked(part) for part in parts]

    @cached_property
    def _with_marks(self) -> tuple[dict[Node, Record], Gradients]:
        records = unselected.marked_records(self._order, None)
        seeds = unselected.marked_seeds({self._root: conform(self._seed, self._root)})
        return records, chain_rule(self._order, seeds, records.__getitem__)
