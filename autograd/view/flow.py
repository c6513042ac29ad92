"""One backward pass, run by the engine and kept apart from the nodes' own `.grad`."""

import math
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from ..gradients.basics import seed
from ..operands import Number, dtype_of, quiet, shape_of
from .backward_pass import BackwardPass
from .graph import Graph
from .numerals import brief, entry
from .origin import Origin, backward_origin, forward_origin
from .scene import Edge, Scene


class Flow:
    """The gradient of each vertex, and what travels along each edge."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        root = graph.root
        self.caveat = ""
        self._seed = None
        self.weighted = False  # whether the pass starts from an array's own .grad
        if shape_of(root):
            if root.op is not None and root.grad is not None:
                self.weighted = not np.all(root.grad == 1)
            self._seed = root.grad if self.weighted else np.ones(shape_of(root), dtype_of(root))
            name = graph.names.of(root)
            summed = f"{name}.grad · {name}" if self.weighted else name
            self.caveat = f"{name} is an array: gradients are those of {self.top} = Σ({summed})"
        self._latest: tuple[int, list[Number]] = -1, []

    @cached_property
    def _pass(self) -> BackwardPass:
        return BackwardPass(self.graph.root, seed(self.graph.root, self._seed))

    @property
    def top(self) -> str:
        """The one number that is differentiated. The derivative of an array would be a Jacobian."""
        names, root = self.graph.names, self.graph.root
        return names.unused("L") if shape_of(root) else names.of(root)

    @cached_property
    @quiet
    def origin(self) -> Origin | None:
        """Where a NaN or an infinity that reaches the result, or a leaf's gradient, begins."""
        graph = self.graph
        if (found := forward_origin(graph.order, graph.root)) or not graph.root.requires_grad:
            return found
        leaves = [g for x, g in self._pass.gradients.items() if x.op is None]
        if all(math.isfinite(g) if type(g) is float else np.isfinite(g).all() for g in leaves):
            return None
        return backward_origin(graph.order, self._pass)

    @cached_property
    def spoilt(self) -> set[int]:
        """The vertices whose infinities do harm: the origin, and those that it spoils in turn.

        A mask of −∞ is not among them.
        """
        graph = self.graph
        start = self.origin and self.origin.kind == "forward" and graph.find(self.origin.node)
        found = [start] if type(start) is int else []
        seen = set(found)
        for i in found:  # the list grows as we go
            fresh = {j for j in graph.users[i] if not np.isfinite(graph.value(j)).all()} - seen
            found += fresh
            seen |= fresh
        return seen

    def beginning(self) -> str:
        """What begins at the origin, and at which entry."""
        assert self.origin is not None
        kind, node, place, _ = self.origin
        i = self.graph.find(node)
        nan = i is not None and np.isnan(np.ravel(self.graph.value(i))[place])
        what = "a bad gradient" if kind == "backward" else "NaN" if nan else "∞"
        return f"{what} begins here" + entry(" at ", shape_of(node), place) * bool(shape_of(node))

    def gradient(self, i: int) -> Number:
        """The gradient of a vertex; None if none reaches it."""
        return self._pass.gradients.get(self.graph.items[i]) if self.graph.tracked(i) else None

    @quiet
    def parts(self, i: int) -> list[Number]:
        """What a vertex adds to the gradient of each of its operands, or None."""
        record, g = self.graph.records[i], self.gradient(i)
        if record is None or g is None:
            return [None] * len(self.graph.inputs[i])
        if self._latest[0] != i:
            self._latest = i, self._pass.parts(self.graph.items[i])
        return self._latest[1]

    def arriving(self, j: int) -> Iterator[Number]:
        """The contributions that add up to the gradient of a vertex."""
        for i in dict.fromkeys(self.graph.users[j]):
            pairs = zip(self.graph.inputs[i], self.parts(i), strict=False)
            yield from (part for k, part in pairs if k == j and part is not None)

    @quiet
    def along(self, scene: Scene) -> dict[Edge, dict[int, Number]]:
        """For each edge that carries a gradient: how much it brings to each vertex at its end."""
        edges = set(scene.edges)
        carried: dict[Edge, dict[int, Number]] = {}
        for i, row in enumerate(self.graph.inputs):
            for position, (j, part) in enumerate(zip(row, self.parts(i), strict=False)):
                if part is None or j < 0 or scene.unit(i) == scene.unit(j):
                    continue
                edge = Edge(scene.card_of[j], scene.card_of[i], position)
                sums = carried.setdefault(edge if edge in edges else Edge(*edge[:2], None), {})
                sums[j] = sums[j] + part if j in sums else part
        return carried


@quiet
def disagreement(flow: Flow, i: int) -> str:
    """A remark, if a vertex's `.grad` is not what this pass alone would leave there."""
    ours, theirs = flow.gradient(i), held(flow.graph, i)
    if ours is None:
        return ""
    if not has_run(flow.graph) and not np.any(theirs):
        return "what backward() will leave in .grad"
    if theirs is not None:
        # Compiled code adds in another order, so a sum that cancels may differ.
        close = partial(np.allclose, theirs, ours, 1e-5, equal_nan=True)
        if close(atol=0) or close(atol=1e-12 * sum(np.nansum(abs(x)) for x in flow.arriving(i))):
            return ""
    now = "None" if theirs is None else brief(theirs)
    return f"from this pass alone; .grad holds {now} just now"


def held(graph: Graph, i: int) -> Number:
    """A vertex's own `.grad`; None for a constant."""
    return graph.items[i].grad if graph.tracked(i) else None


def has_run(graph: Graph) -> bool:
    """Whether a backward pass has come through this graph. Leaves may hold an earlier graph's."""
    g = held(graph, graph.last)
    return g is not None and (not isinstance(g, float) or g != 0)
