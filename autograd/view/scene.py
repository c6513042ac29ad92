"""The cards and edges that show a graph, given which groups are folded and what is rolled."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from ..node import Node
from .graph import INLINE, WIDE, Graph, Scope, common_scope
from .names import one_line
from .repeats import Rolling

EXACT = ("none", "blocks")  # the ways in which a card has one formula
EDGES_PER_CARD = 3
BENDS_PER_CARD = 50


@dataclass(eq=False)
class Card:
    """One box of the picture."""

    members: list[int]
    frame: Scope  # the open group that it is drawn in
    group: Scope | None  # the folded group that it stands for
    shown: list[int] = field(default_factory=list)  # the members whose numbers it displays
    count: int = 1  # the N of "× N"


class Edge(NamedTuple):
    """Data flows from the card `source` to the card `target`."""

    source: int
    target: int
    position: int | None  # which operand of the target it is; None for a bundle of edges


class Scene:
    """Cards in the order of the forward pass, and the edges between them.

    `folded` maps each scope to the outermost folded group around it, or to None.
    """

    def __init__(
        self, graph: Graph, rolling: Rolling, folded: dict[Scope, Scope | None], mark: int | None
    ) -> None:
        self.graph, self.way, self.mark = graph, rolling.way, mark
        self._heads, self._folded = rolling.heads, folded
        top = graph.scopes[0]

        # Calls of one group that give results of one class are drawn as one: the first of them.
        first: dict[Hashable, Scope] = {}
        stand_in = {top: top}
        for scope in graph.scopes[1:]:
            results = frozenset(map(rolling.classes.__getitem__, scope.outputs))
            key = stand_in[scope.around[-1]], scope.name, results, folded[scope] is None
            stand_in[scope] = top if self.way == "stretches" else first.setdefault(key, scope)
        self.calls = Counter(stand_in.values())
        self.parent = {s: stand_in[s.around[-1]] for s in first.values()}

        members: dict[Hashable, list[int]] = {}
        for i, (kind, scope) in enumerate(zip(rolling.classes, graph.scope, strict=True)):
            group = folded[scope]
            where = (stand_in[group], None) if group else (stand_in[scope], kind)
            if group and self.way in EXACT and self._is_callers_array(i):
                where = top, kind
            members.setdefault(i if i == mark else where, []).append(i)
        self.cards = []
        for row in members.values():
            scope = graph.scope[row[0]]
            alone = len(row) == 1 or (self.way in EXACT and all(map(self._is_callers_array, row)))
            group = None if alone else folded[scope]
            self.cards.append(Card(row, stand_in[group.around[-1] if group else scope], group))
        self.depth = max(card.frame.depth for card in self.cards)  # levels of open groups
        self.edges: list[Edge] = []
        self.card_of: list[int] = []

    def fits(self, budget: float) -> bool:
        """Connect the cards, unless there are too many; and say if all is within the budget."""
        if len(self.cards) > budget:
            return False
        self._number_cards()
        self.cards = [self.cards[c] for c in self._forward_order()]
        self._number_cards()
        for c, card in enumerate(self.cards):
            self._describe(card)
            self.edges += self._edges_into(c)
        self._place_leaves()
        return (
            len(self.edges) <= EDGES_PER_CARD * budget and self.bends() <= BENDS_PER_CARD * budget
        )

    def ranks(self, leaves_late: bool = False) -> list[int]:
        """How far each card lies from the leaves: those are at 1 or, as drawn, by their users."""
        ranks = [1] * len(self.cards)
        for source, target, _ in self.edges:
            if source < target:
                ranks[target] = max(ranks[target], ranks[source] + 1)
        for source, target, _ in reversed(self.edges) if leaves_late else ():
            if self.graph.records[self.cards[source].shown[0]] is None:
                ranks[source] = ranks[target] - 1
        return ranks

    def beside(self) -> dict[int, list[Edge]]:
        """For a layer's op, the edges from its weight and bias, which are drawn level with it."""
        uses = Counter(edge.source for edge in self.edges)
        held: dict[int, list[Edge]] = {}
        for edge in self.edges:
            card = self.cards[edge.source]
            weight = not card.group and self.graph.role(card.shown[0]) == "parameter"
            if weight and uses[edge.source] == 1 and card.frame.depth:
                held.setdefault(edge.target, []).append(edge)
        return {target: pair for target, pair in held.items() if len(pair) <= 2}

    def bends(self) -> int:
        """How often an edge must get past a rank. This, more than the cards, makes layout slow."""
        ranks = self.ranks(leaves_late=True)
        return sum(max(ranks[target] - ranks[source] - 1, 0) for source, target, _ in self.edges)

    def _number_cards(self) -> None:
        self.card_of = [INLINE] * (len(self.graph) + 1)  # the extra entry is what INLINE indexes
        for c, card in enumerate(self.cards):
            for i in card.members:
                self.card_of[i] = c

    def _sources(self, c: int) -> list[int]:
        operands = chain.from_iterable(map(self.graph.inputs.__getitem__, self.cards[c].members))
        return [s for s in dict.fromkeys(map(self.card_of.__getitem__, operands)) if s != INLINE]

    def _forward_order(self) -> list[int]:
        """Each card after its sources, except along the edges that close a rolled loop."""
        if self.way == "loop":  # the leaves, and then the order of the first round
            firsts = [card.members[0] for card in self.cards]
            keys = [(self.graph.records[i] is not None, self._heads[i]) for i in firsts]
            return sorted(range(len(keys)), key=keys.__getitem__)
        order, seen = [], set()
        stack = [(self.card_of[self.graph.last], False)]
        while stack:
            c, finished = stack.pop()
            if finished:
                order.append(c)
            elif c not in seen:
                seen.add(c)
                stack += [(c, True), *[(s, False) for s in reversed(self._sources(c))]]
        return order

    def once_a_call(self, card: Card) -> bool:
        """Whether a card stands for one node in each of the blocks that its frame stands for."""
        return self.way == "blocks" and card.count == self.calls[card.frame] > 1

    def unit(self, i: int) -> Hashable:
        """A vertex's card, and which one of that card's repeats it belongs to."""
        return self.card_of[i], self._folded[self.graph.scope[i]] or self._heads[i]

    def _describe(self, card: Card) -> None:
        if card.group is None:
            card.shown = list({self._heads[i]: i for i in card.members}.values())
            card.count = len(card.shown)
        else:
            calls = dict.fromkeys(self._folded[self.graph.scope[i]] for i in card.members)
            card.shown = sorted(i for call in calls if call for i in call.outputs)
            card.count = len(calls)

    def _edges_into(self, c: int) -> Iterator[Edge]:
        members, inputs = self.cards[c].members, self.graph.inputs
        positions: dict[int, list[int]] = {}
        if len(members) == 1:
            for position, j in enumerate(inputs[members[0]]):
                positions.setdefault(self.card_of[j], []).append(position)
        for source in self._sources(c):
            if source == c:
                inside = ((i, j) for i in members for j in inputs[i] if self.card_of[j] == c)
                if any(self.unit(i) != self.unit(j) for i, j in inside):
                    yield Edge(c, c, None)
            elif len(self.cards[source].members) == 1 and 0 < len(positions.get(source, ())) < WIDE:
                yield from (Edge(source, c, position) for position in positions[source])
            else:
                yield Edge(source, c, None)

    def _place_leaves(self) -> None:
        """Parameters go beside their users, and the caller's own arrays outside every group."""
        graph = self.graph
        frames: dict[int, list[Scope]] = {}
        for edge in self.edges:
            frames.setdefault(edge.source, []).append(self.cards[edge.target].frame)
        for c, card in enumerate(self.cards):
            i = card.members[0]
            if card.group is None and graph.records[i] is None and c in frames:
                if graph.role(i) == "parameter":
                    shared = common_scope(frames[c])
                    card.frame = shared if shared in self.parent else card.frame
                elif self._is_callers_array(i):
                    card.frame = graph.scopes[0]

    def _is_callers_array(self, i: int) -> bool:
        """Groups record only nodes as inputs, but an array that the caller names is one too."""
        item = self.graph.items[i]
        return not isinstance(item, Node) and self.graph.names.given(item) is not None

    def note(self) -> str:
        """What the picture does not show, in a sentence; empty if it shows everything."""
        if len(self.cards) == len(self.graph):
            return ""
        ways = []
        if names := list(dict.fromkeys(one_line(c.group.name) for c in self.cards if c.group)):
            ways.append(f"{', '.join(names[:4])}{', …' * (len(names) > 4)} folded")
        if self.way == "stretches":
            ways.append("runs of ops merged")
        elif any(card.count > 1 for card in self.cards):
            ways.append("repeats rolled into × N")
        if self.way != "stretches" and any(
            len(card.members) > card.count and not card.group for card in self.cards
        ):
            ways.append("chains of + merged")
        if any(edge.source >= edge.target for edge in self.edges):
            ways.append("dashed edges lead to the next round")
        hidden = len(self.graph) - len(self.cards)
        return f"{len(self.graph):,} nodes, {hidden:,} hidden: {'; '.join(ways)}"
