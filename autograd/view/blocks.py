"""Finds a model's identical blocks: calls of groups that repeat, as Block, Block, Block does.

A block may be several units long, as in Linear, Sigmoid, Linear, Sigmoid.
"""

from typing import NamedTuple

import numpy as np

from ..operands import shape_of
from .graph import Graph, Scope
from .repeats import Numbering, Rolling

Unit = int | Scope  # an op's vertex, or one call of a group
LONGEST = 32  # units in one block
SIDE_BY_SIDE = 4  # fewer calls than this, as of a query, a key and a value, have different jobs


class Run(NamedTuple):
    """`times` blocks of `period` units each, from the unit `start` on."""

    start: int
    period: int
    times: int
    chained: bool  # each block feeds the next


class Blocks:
    """What each scope is made of, in order, and the runs in that."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.units: dict[Scope, list[Unit]] = {scope: [] for scope in graph.scopes}
        self.end: dict[Scope, int] = {}  # the last vertex of each call
        for i in reversed(range(len(graph))):
            if graph.records[i] is not None:
                scope = graph.scope[i]
                self.units[scope].append(i)
                while scope.parent is not None and scope not in self.end:
                    self.end[scope] = i
                    self.units[scope.parent].append(scope)
                    scope = scope.parent
        for row in self.units.values():
            row.reverse()

        # Two calls are identical if they ran the same ops on the same shapes.
        self.runs: dict[Scope, list[Run]] = {}
        kinds, known = Numbering(), dict[int, list[Run]]()
        kind_of: dict[Scope, int] = {}
        for scope in reversed(graph.scopes if graph.depth else ()):
            units = self.units[scope]
            row = [kind_of[u] if isinstance(u, Scope) else kinds[self._kind(u)] for u in units]
            kind = kind_of[scope] = kinds[scope.name, tuple(row)]
            if kind not in known:
                known[kind] = self._find(units, np.array(row))
            self.runs[scope] = known[kind]

    def _kind(self, i: int) -> object:
        record = self.graph.records[i]
        assert record is not None
        if type(record.out) is float:
            return record.op, len(record.values)
        return record.op, *map(shape_of, record.values)

    def last(self, unit: Unit) -> int:
        """The vertex with which a unit ends."""
        return self.end[unit] if isinstance(unit, Scope) else unit

    def _find(self, units: list[Unit], kinds: np.ndarray) -> list[Run]:
        """The runs that have a group in them: the longest first, and none that overlap."""
        groups = np.cumsum([0, *(isinstance(unit, Scope) for unit in units)])
        found = []
        for period in range(1, min(LONGEST, len(units) // 2) + 1 if groups[-1] > 1 else 0):
            same = np.r_[False, kinds[period:] == kinds[:-period], False]
            starts, stops = np.flatnonzero(same[1:] != same[:-1]).reshape(-1, 2).T
            good = (stops - starts >= period) & (groups[starts + period] > groups[starts])
            for start, stop in zip(starts[good].tolist(), stops[good].tolist(), strict=True):
                first, second = (self.last(units[start + k * period - 1]) for k in (1, 2))
                chained = any(user <= second for user in self.graph.users[first])
                times = (stop - start) // period + 1
                if chained or times >= SIDE_BY_SIDE:
                    found.append(Run(start, period, times, chained))
        free, runs = np.ones(len(units), bool), []
        for run in sorted(found, key=lambda run: -run.period * run.times):
            if (span := free[run.start : run.start + run.period * run.times]).all():
                span[:] = False
                runs.append(run)
        return runs

    def rolling(self) -> Rolling | None:
        """Each run as one block; None if there is no run."""
        graph = self.graph
        if not any(self.runs.values()):
            return None
        numbering = Numbering()
        kind: dict[Unit, int] = {graph.scopes[0]: -1}
        for scope in graph.scopes:
            places = list(range(len(self.units[scope])))
            for start, period, times, _ in self.runs[scope]:
                places[start : start + period * times] = places[start : start + period] * times
            for unit, place in zip(self.units[scope], places, strict=True):
                kind[unit] = numbering[kind[scope], place]
        classes = [
            kind[i] if i in kind else numbering[kind[users[0]], graph.place[i], graph.role(i)]
            for i, users in enumerate(graph.users)
        ]
        return Rolling("blocks", classes, range(len(graph)))
