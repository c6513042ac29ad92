"""Chooses how much of a graph to show: the most detailed scene that fits the budget."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ..node import Node
from ..operands import shape_of
from .blocks import Blocks
from .graph import Graph, Scope, as_node
from .layout import ADVICE, MAX_CARDS
from .page import SLACK, arrange
from .repeats import Repeats, Rolling, unrolled
from .scene import EXACT, Scene

BUDGET = 150
Folded = dict[Scope, Scope | None]


class Choice:
    """The options that decide what is shown of some graphs. With no budget, it is to fit a page."""

    def __init__(
        self,
        graphs: Sequence[Graph],
        budget: float | None,
        fold: Any,
        unfold: Any,
        mark: Node | None,
    ) -> None:
        if budget is not None and not budget >= 1:
            raise ValueError(f"budget: expected a number of nodes, at least 1; got {budget!r}")
        if mark is not None and all(g.find(as_node(mark, "mark")) is None for g in graphs):
            raise ValueError("mark: that node is not in the graph")
        self.budget, self.one_page, self.mark = budget or BUDGET, budget is None, mark
        scopes = [scope for graph in graphs for scope in graph.scopes[1:]]
        self.shut = _chosen(scopes, fold, "fold")
        self.opened = _chosen(scopes, unfold, "unfold")

    def scene(self, graph: Graph, depth: int | None) -> Scene:
        """The graph with `depth` levels of its groups open; with less, if that is too large."""
        check_depth(depth)
        mark = None if self.mark is None else graph.find(self.mark)
        too_long = None  # the first scene that is within the budget, though not on one page
        for rolling, folded, most in self._attempts(graph, depth, mark):
            if too_long and rolling.way == "stretches":
                return too_long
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
            # With many edges, or with most of the cards still there, it was no loop.
            if not scene.fits(most) or (
                rolling.way == "loop"
                and (len(scene.edges) > 2 * len(scene.cards) or 3 * len(scene.cards) > len(graph))
            ):
                continue
            if too_long and rolling.way not in EXACT and 2 * len(scene.cards) > len(too_long.cards):
                continue  # it would lose its formulas, and gain little
            if not self.one_page or arrange(scene).fill <= SLACK:
                break
            too_long = too_long or scene
        return scene

    def _attempts(
        self, graph: Graph, depth: int | None, mark: int | None
    ) -> Iterator[tuple[Rolling, Folded, float]]:
        """Ways to show the graph, each with the most cards that it may have. The last one fits."""
        shut = self.shut | {s for s in graph.scopes if depth is not None and s.depth > depth}
        foldings = [self._folding(graph, shut, mark)]
        yield unrolled(graph), foldings[0], self.budget

        for more in _innermost_first(graph):
            folded = self._folding(graph, shut := shut | more, mark)
            sizes = Counter(map(folded.__getitem__, graph.scope))
            if any(group and size > 0.8 * len(graph) for group, size in sizes.items()):
                break  # one box for nearly everything would show nothing
            if folded != foldings[-1]:
                foldings.append(folded)
        # A graph that has to shrink may as well shrink to a size that is easy to read.
        small = max(self.budget / 3, min(self.budget, 20))
        repeats, blocks = Repeats(graph, mark), Blocks(graph).rolling()
        exact, alike = [blocks or unrolled(graph)], repeats.alike()
        # Arrays have different jobs, as q, k and v do. Numbers side by side are a layer's.
        on_arrays = 2 * sum(bool(shape_of(x)) for x in graph.items) > len(graph)
        for rollings in (exact, alike) if on_arrays else (exact + alike,):
            yield from ((rolling, folded, small) for folded in foldings for rolling in rollings)
        loop = repeats.loop()
        yield from ((loop, folded, small) for folded in foldings)
        yield repeats.stretches(), dict.fromkeys(graph.scopes), len(graph)

    def _folding(self, graph: Graph, shut: set[Scope], mark: int | None) -> Folded:
        needed = [*self.opened, *([] if mark is None else [graph.scope[mark]])]
        kept_open = {s for scope in needed for s in (*scope.around, scope)}
        folded: Folded = {graph.scopes[0]: None}
        for scope in graph.scopes[1:]:
            closed = scope in shut and scope not in kept_open
            folded[scope] = folded[scope.around[-1]] or (scope if closed else None)
        return folded


def check_depth(depth: int | None) -> None:
    if depth is not None and depth < 0:
        raise ValueError(f"depth: expected how many levels of groups to open; got {depth!r}")


def _innermost_first(graph: Graph) -> list[set[Scope]]:
    """The groups in the order of folding: layers, then what is made of them, the shortest first."""
    height, length = dict.fromkeys(graph.scopes, 0), Counter[Scope]()
    length.update(s for s, record in zip(graph.scope, graph.records, strict=True) if record)
    for scope in reversed(graph.scopes[1:]):
        height[scope.around[-1]] = max(height[scope.around[-1]], height[scope] + 1)
        length[scope.around[-1]] += 1
    stages: dict[tuple[int, int], set[Scope]] = {}
    for scope in graph.scopes[1:]:
        stages.setdefault((height[scope], length[scope].bit_length()), set()).add(scope)
    return [stages[key] for key in sorted(stages)]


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
