"""Finds what repeats in a graph. Each way gives every vertex a class, and a class is one card."""

from collections.abc import Hashable, Sequence
from itertools import accumulate
from typing import NamedTuple

from ..operands import shape_of
from ..ops.elementwise import add
from ..ops.matmul import weighted_sum_op
from .graph import INLINE, WIDE, Graph

MAX_CLASSES = 5000  # more than any folding could bring down to a picture
STRETCHES = 6


class Rolling(NamedTuple):
    """How the vertices are rolled together."""

    way: str  # "none", "blocks", "alike", "loop" or "stretches"
    classes: Sequence[int]
    heads: Sequence[int]  # vertices with one head are one of the class's repeats: a long sum, say


class Numbering(dict[Hashable, int]):
    """Gives each new key the next number."""

    def __missing__(self, key: Hashable) -> int:
        self[key] = number = len(self)
        return number


def unrolled(graph: Graph) -> Rolling:
    """Every vertex by itself."""
    return Rolling("none", range(len(graph)), range(len(graph)))


class Repeats:
    """The ways to roll one graph. The vertex `apart` is never hidden inside a sum."""

    def __init__(self, graph: Graph, apart: int | None) -> None:
        self.graph = graph
        paths = Numbering()
        path = {s: paths[tuple(t.name for t in (*s.around, s))] for s in graph.scopes}
        kinds = Numbering()
        self.kinds = [
            kinds[record.op, shape_of(record.out), path[scope]]
            if record is not None
            else kinds[graph.role(i), shape_of(graph.items[i]), self._side(i)]
            for i, (record, scope) in enumerate(zip(graph.records, graph.scope, strict=True))
        ]
        # a + b + c + ... is recorded as a chain, but it is one sum.
        sums = {number for key, number in kinds.items() if key[0] is add}  # type: ignore[index]
        self.heads = heads = list(range(len(graph)))
        for i in reversed(range(graph.last)):
            if self.kinds[i] in sums and len(graph.users[i]) == 1:
                (user,) = graph.users[i]
                same = self.kinds[user] == self.kinds[i] and graph.scope[user] is graph.scope[i]
                if same and apart not in (i, user):
                    heads[i] = heads[user]

    def _side(self, i: int) -> int:
        """Tells the weights of a product from its inputs."""
        graph = self.graph
        user = graph.records[graph.users[i][0]] if graph.users[i] else None
        if user is None or user.op is add:
            return 0
        place, width = graph.place[i], len(user.operands)
        if user.op is weighted_sum_op:
            return (place > 0) + (place > width // 2)
        return place if width <= WIDE else 0

    def alike(self) -> list[Rolling]:
        """Side by side repeats, as of neurons or samples: the same op on inputs of the same class.

        The first rolling also tells nodes apart by what uses them; the second, only the leaves.
        """
        graph, heads = self.graph, self.heads
        numbering = Numbering()
        made = [INLINE] * (len(graph) + 1)  # the extra entry is what INLINE indexes
        terms: dict[int, set[int]] = {}
        for i, (kind, row) in enumerate(zip(self.kinds, graph.inputs, strict=True)):
            if heads[i] != i or i in terms:
                summed = terms.setdefault(heads[i], set())
                summed.update([made[j] for j in row if j == INLINE or heads[j] == j])
                if heads[i] == i:
                    made[i] = numbering[kind, frozenset(terms.pop(i))]
            else:
                parts = map(made.__getitem__, row)
                made[i] = numbering[kind, tuple(parts) if len(row) <= 3 else frozenset(parts)]
            if len(numbering) > MAX_CLASSES:
                return []
        return [self._by_users("alike", made, inner) for inner in (True, False)]

    def loop(self) -> Rolling:
        """Repeats one after another: the same op, feeding the same operand of the same op."""
        graph, kinds = self.graph, self.kinds
        numbering = Numbering()
        made = [
            numbering[kind, kinds[users[0]], place] if users else INLINE
            for kind, users, place in zip(kinds, graph.users, graph.place, strict=True)
        ]
        return self._by_users("loop", made, inner=False)

    def _by_users(self, way: str, made: list[int], inner: bool) -> Rolling:
        graph = self.graph
        numbering = Numbering()
        classes = [0] * len(graph)
        for i in reversed(range(len(graph))):
            if self.heads[i] != i:
                classes[i] = classes[self.heads[i]]
            elif inner or graph.records[i] is None:
                users = frozenset(map(classes.__getitem__, graph.users[i]))
                classes[i] = numbering[made[i], users]
            else:
                classes[i] = numbering[made[i]]
        return Rolling(way, classes, self.heads)

    def stretches(self) -> Rolling:
        """For a graph with no pattern: a few equal runs of its ops, and its leaves by their run."""
        graph = self.graph
        numbering = Numbering()
        classes, heads = [], []
        ops_before = [0, *accumulate(record is not None for record in graph.records)]
        for i, record in enumerate(graph.records):
            at = i if record or i == graph.last else graph.users[i][0]
            run = ops_before[at] * STRETCHES // max(ops_before[-1], 1)
            classes.append(numbering[run, record is None and graph.role(i)])
            heads.append(i if record is None else len(graph) + run)
        return Rolling("stretches", classes, heads)
