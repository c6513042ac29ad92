"""Chooses how much of a graph to show: the most detailed scene that fits the budget."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ..node import Node
from .graph import Graph, Scope, as_node
from .layout import ADVICE, MAX_CARDS
from .repeats import Repeats, Rolling, unrolled
from .scene import Scene

BUDGET = 150
Folded = dict[Scope, Scope | None]


class Choice:
    """The options that decide what is shown of some graphs."""

    def __init__(
        self, graphs: Sequence[Graph], budget: float, fold: Any, unfold: Any, mark: Node | None
    ) -> None:
        if not budget >= 1:
            raise ValueError(f"budget: expected a number of nodes, at least 1; got {budget!r}")
        if mark is not None and all(g.find(as_node(mark, "mark")) is None for g in graphs):
            raise ValueError("mark: that node is not in the graph")
        self.budget, self.mark = budget, mark
        scopes = [scope for graph in graphs for scope in graph.scopes[1:]]
        self.shut = _chosen(scopes, fold, "fold")
        self.opened = _chosen(scopes, unfold, "unfold")

    def scene(self, graph: Graph, depth: int | None) -> Scene:
        """The graph with `depth` levels of its groups open; with less, if that is too large."""
        if depth is not None and depth < 0:
            raise ValueError(f"depth: expected how many levels of groups to open; got {depth!r}")
        mark = None if self.mark is None else graph.find(self.mark)
        for rolling, folded, most in self._attempts(graph, depth, mark):
            # A quick count first: most attempts on a large graph fail by far.
            pairs = zip(rolling.classes, graph.scope, strict=True)
            if len({kind for kind, scope in pairs if not folded[scope]}) > most:
                continue
            scene = Scene(graph, rolling, folded, mark)
            if MAX_CARDS < len(scene.cards) <= most:
                raise ValueError(
                    f"{len(scene.cards):,} nodes are too many to lay out: the limit is "
                    f"{MAX_CARDS:,}. {ADVICE}"
                )
            tangled = rolling.way == "loop"  # if it has many edges: then it was no loop
            if scene.fits(most) and not (tangled and len(scene.edges) > 2 * len(scene.cards)):
                break
        return scene

    def _attempts(
        self, graph: Graph, depth: int | None, mark: int | None
    ) -> Iterator[tuple[Rolling, Folded, float]]:
        """Ways to show the graph, each with the most cards that it may have. The last one fits."""
        start = graph.depth if depth is None else min(depth, graph.depth)
        foldings = [self._folding(graph, start, mark)]
        yield unrolled(graph), foldings[0], self.budget

        for level in reversed(range(start)):
            folded = self._folding(graph, level, mark)
            sizes = Counter(map(folded.__getitem__, graph.scope))
            if any(group and size > 0.8 * len(graph) for group, size in sizes.items()):
                break  # one box for nearly everything would show nothing
            foldings.append(folded)
        # A graph that has to shrink may as well shrink to a size that is easy to read.
        small = max(self.budget / 3, min(self.budget, 20))
        repeats = Repeats(graph, mark)
        side_by_side = [unrolled(graph), *repeats.alike()]
        yield from ((rolling, folded, small) for folded in foldings for rolling in side_by_side)
        loop = repeats.loop()
        yield from ((loop, folded, small) for folded in foldings)
        yield repeats.stretches(), dict.fromkeys(graph.scopes), len(graph)

    def _folding(self, graph: Graph, level: int, mark: int | None) -> Folded:
        needed = [*self.opened, *([] if mark is None else [graph.scope[mark]])]
        kept_open = {s for scope in needed for s in (*scope.around, scope)}
        folded: Folded = {graph.scopes[0]: None}
        for scope in graph.scopes[1:]:
            closed = (scope in self.shut or scope.depth > level) and scope not in kept_open
            folded[scope] = folded[scope.around[-1]] or (scope if closed else None)
        return folded


def _chosen(scopes: list[Scope], wanted: Any, option: str) -> set[Scope]:
    """The calls of the groups that `wanted` gives: by name, function, class or module."""
    chosen: set[Scope] = set()
    for one in wanted if type(wanted) in (list, tuple, set) else [wanted]:
        if one is None:
            continue
        name = one if isinstance(one, str) else getattr(one, "__name__", None)
        calls = [scope for scope in scopes if scope.name == name or scope.owner is one]
        if not calls:
            known = ", ".join(sorted({scope.name for scope in scopes})) or "none"
            raise ValueError(f"{option}: this graph has no group {one!r}. Its groups: {known}")
        chosen.update(calls)
    return chosen
