"""The tree that the explorer opens and closes: groups within groups, and the repeats in each.

Every vertex and every group is in one block. A block of several is drawn as one card, "× N".
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from .blocks import Blocks
from .graph import Graph, Scope
from .names import one_line
from .repeats import STRETCHES, Numbering, Repeats

FEW = 24  # so many things side by side are read at a glance, and are not rolled


@dataclass(eq=False)
class Branch:
    """A call of a group, or one round of a run that has several units."""

    name: str
    parent: "Branch | None"
    scope: Scope | None = None
    outputs: Sequence[int] = ()
    chained: bool = False  # it is a round of a run in which each feeds the next

    def __post_init__(self) -> None:
        self.around: tuple[Branch, ...] = (*self.parent.around, self.parent) if self.parent else ()


Item = Branch | int


class Outline:
    """`branches`, each after its parent; each vertex's `home`; and each item's `block`."""

    def __init__(self, graph: Graph, budget: float) -> None:
        self.graph, self.budget = graph, budget
        self.branches: list[Branch] = []
        self.home: dict[int, Branch] = {}
        self._items: dict[Branch, list[Item]] = {}
        self.block: dict[Item, int] = {}
        self._numbering, self._blocks = Numbering(), Blocks(graph)
        repeats = cache(lambda: Repeats(graph, None))
        self._alike, self._loop = cache(lambda: repeats().alike()), cache(lambda: repeats().loop())
        self._size = Counter(graph.scope)
        for scope in reversed(graph.scopes[1:]):
            self._size[scope.around[-1]] += self._size[scope]

        self._grow(graph.scopes[0], None)
        shared: dict[Branch, list[int]] = {}
        for i, users in enumerate(graph.users):
            if i not in self.home:  # a leaf goes with its users
                homes = {self.home[user] for user in users}
                home = self._holding(homes.copy(), graph.scope[i])
                if home not in homes and graph.role(i) == "parameter":
                    shared.setdefault(home, []).append(i)
                else:
                    self._put(i, home)
        for home, weights in shared.items():  # those of a model that is called for each sample
            home = self._branch("parameters", home, weights) if len(weights) > FEW else home
            for i in weights:
                self._put(i, home)
        for branch in self.branches:
            self._roll(branch)

    def _branch(self, name: str, parent: Branch | None, outputs: Sequence[int]) -> Branch:
        self.branches.append(branch := Branch(name, parent, None, outputs))
        self._items[branch] = []
        if parent:
            self._items[parent].append(branch)
        return branch

    def _put(self, i: int, branch: Branch) -> int:
        self.home[i] = branch
        self._items[branch].append(i)
        return i

    def _grow(self, unit: Scope | int, parent: Branch | None) -> Item:
        if isinstance(unit, int):
            return self._put(unit, parent or self.branches[0])
        units = self._blocks.units[unit]
        if parent and self._size[unit] == 1:  # a ReLU, say, has nothing to open
            return self._put(unit.outputs[0], parent)
        branch = self._branch(one_line(unit.name), parent, unit.outputs)
        branch.scope = unit
        runs = self._blocks.runs.get(unit, ()) if self._size[unit] > FEW else ()
        done = 0
        for start, period, times, chained in sorted(runs):
            for inner in units[done:start]:
                self._grow(inner, branch)
            done = start + period * times
            for at in range(start, done, period):
                item = self._round(units[at : at + period], branch)
                self.block[item] = self._numbering[branch, "run", start]
                if isinstance(item, Branch):
                    item.chained = chained
        for inner in units[done:]:
            self._grow(inner, branch)
        return branch

    def _round(self, units: list[Scope | int], parent: Branch) -> Item:
        if len(units) == 1:
            return self._grow(units[0], parent)
        if units[-1] == self.graph.last:  # the result stays in sight
            self._grow(units.pop(), parent)
        names = [one_line(unit.name) for unit in units if isinstance(unit, Scope)]
        name = ", ".join(names[:3]) + ", …" * (len(units) > len(names[:3]))
        branch = self._branch(name, parent, [self._blocks.last(units[-1])])
        for unit in units:
            self._grow(unit, branch)
        return branch

    def _holding(self, homes: set[Branch], scope: Scope) -> Branch:
        """The innermost branch around all of these that does not lie in a deeper scope."""
        found = homes.pop() if homes else self.branches[0]
        for home in homes:
            while found.parent and found is not home and found not in home.around:
                found = found.parent
        for branch in (*found.around, found):
            if branch.parent and branch.scope and branch.scope.depth > scope.depth:
                return branch.parent
        return found

    def _roll(self, branch: Branch) -> None:
        """Put the items that are in no run into blocks: rolled, if there are many."""
        items = [item for item in self._items[branch] if item not in self.block]
        keys: Sequence[Hashable] = range(len(items))
        if len(items) > min(FEW, self.budget):
            fitting = [keys] if len(items) <= self.budget else []
            for key in self._ways():
                count = len(set(keys := [*map(key, items)]))
                if count <= min(len(items) / 2, 2 * FEW, self.budget):
                    break
                fitting += [keys] * (count <= self.budget)
            else:
                keys = fitting[0] if fitting else self._stretches(items)
        for item, name in zip(items, keys, strict=True):
            apart = item == self.graph.last
            self.block[item] = self._numbering[branch, "result" if apart else name]

    def _ways(self) -> Iterator[Callable[[Item], Hashable]]:
        def by(classes: Sequence[int]) -> Callable[[Item], Hashable]:
            return lambda item: (
                classes[item]
                if isinstance(item, int)
                else (item.name, frozenset(map(classes.__getitem__, item.outputs)))
            )

        yield from (by(rolling.classes) for rolling in self._alike())
        yield by(self._loop().classes)

    def _stretches(self, items: list[Item]) -> list[Hashable]:
        """With no pattern: a few equal runs of the ops, of the groups, and of each kind of leaf."""
        graph = self.graph
        sorts = [isinstance(x, int) and (bool(graph.records[x]) or graph.role(x)) for x in items]
        counts, seen = Counter(sorts), Counter[object]()
        keys: list[Hashable] = []
        for sort in sorts:
            keys.append((sort, seen[sort] * STRETCHES // counts[sort] if sort is True else 0))
            seen[sort] += 1
        return keys
