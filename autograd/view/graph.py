"""The graph behind a node, numbered in topological order, with the groups that hold each node."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..functional.pull import downstream
from ..group import group_of
from ..mode import mode
from ..node import Node, Record, data_of, topological_order
from ..operands import Number, shape_of
from ..ops.elementwise import add, subtract
from .names import Names, one_line

INLINE = -1  # in place of an operand's number: it is written in the formula, and has no card
WIDE = 4  # an op with more operands than this is too long to write out
SHIFTED = ("softmax", "log_softmax", "logsumexp")  # composed forms that subtract the maximum
MAX_NESTING = 8  # groups that lie deeper are ignored


@dataclass(eq=False)
class Scope:
    """One call of a composed function or a module. The whole graph is the scope of depth 0."""

    name: str = ""
    owner: Any = None
    parent: Scope | None = None
    inputs: frozenset[Node] = frozenset()
    outputs: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.around: tuple[Scope, ...] = (*self.parent.around, self.parent) if self.parent else ()
        self.depth = len(self.around)


class Shift(NamedTuple):
    """The maximum that a composed softmax subtracts. The graph holds it as a plain constant."""

    name: str
    value: Number
    logits: list[int]  # one array, or many numbers
    axes: tuple[int, ...]


class Graph:
    """The nodes of a topological order, or those on a path from one of `wrt` to the last.

    Each list has an entry for each vertex: a node, or a constant that needs a card of its own.
    """

    def __init__(self, order: list[Node], wrt: Sequence[Node]) -> None:
        self.order, self.root = order, order[-1]
        self.items: list[Number] = []
        self.records: list[Record | None] = []
        self.inputs: list[Sequence[int]] = []  # one for each operand
        self.users: list[list[int]] = []  # one for each use
        self.place: list[int] = []  # which operand it is of its first user
        self.index: dict[Node | None, int] = {None: INLINE}  # of the tracked nodes
        self._constants: dict[int, int] = {}

        for node in downstream(order, wrt) if wrt else order:
            record = node.record
            row = [] if record is None else [self.index.get(x, INLINE) for x in record.sources]
            if record is not None and INLINE in row and not wrt:
                self._add_constants(record, row)
            self.index[node] = self._add(node, record, row)
        self.last = len(self.items) - 1

        self.scopes = [Scope()]  # each after its parent
        self.scope = self._find_scopes()
        self.depth = max(scope.depth for scope in self.scopes)
        self.names = Names(order, [scope.owner for scope in self.scopes])
        self.shifts = self._find_shifts()

    def __len__(self) -> int:
        return len(self.items)

    def _add(self, item: Number, record: Record | None, row: Sequence[int]) -> int:
        i = len(self.items)
        for position, j in enumerate(row):
            if j != INLINE:
                if not self.users[j]:
                    self.place[j] = position
                self.users[j].append(i)
        self.items.append(item)
        self.records.append(record)
        self.inputs.append(tuple(row))
        self.users.append([])
        self.place.append(0)
        return i

    def _add_constants(self, record: Record, row: list[int]) -> None:
        for position, x in enumerate(record.operands):
            if row[position] != INLINE:
                continue
            if isinstance(x, Node) or shape_of(x):
                if id(x) not in self._constants:
                    self._constants[id(x)] = self._add(x, None, ())
                row[position] = self._constants[id(x)]
            elif len(row) > WIDE:
                row[position] = self._add(x, None, ())

    def _find_scopes(self) -> list[Scope]:
        """From the output backwards: a vertex lies in the innermost group that has all its users,
        unless it is one of that group's inputs."""
        top = self.scopes[0]
        found = [top] * len(self)
        calls: dict[object, Scope] = {}
        for i in reversed(range(len(self))):
            item, scope = self.items[i], top
            if calls:
                scope = common_scope(map(found.__getitem__, self.users[i]))
                if isinstance(item, Node):
                    entered = (s for s in (*scope.around, scope) if item in s.inputs)
                    scope = next((s.around[-1] for s in entered), scope)
            group = group_of(item) if self.records[i] else None
            while group is not None and scope.depth < MAX_NESTING:
                if group.call not in calls:
                    inputs = frozenset(group.inputs)
                    calls[group.call] = Scope(str(group.name), group.owner, scope, inputs)
                    self.scopes.append(calls[group.call])
                scope = calls[group.call]
                scope.outputs.append(i)
                group = group.inner
            found[i] = scope
        return found

    @cached_property
    def paths(self) -> dict[Scope, str]:
        """Where each module that was called lies in the outermost one: blocks.1.attention."""
        known: dict[int, str] = {}
        for scope in self.scopes:
            if id(scope.owner) not in known and hasattr(type(scope.owner), "named_modules"):
                known = {id(module): path for path, module in scope.owner.named_modules()} | known
        return {s: one_line(known[id(s.owner)]) for s in self.scopes if known.get(id(s.owner))}

    def _find_shifts(self) -> dict[tuple[int, int], Shift]:
        """The constants that are a maximum, by the vertex that uses them and their place in it."""
        shifts: dict[tuple[int, int], Shift] = {}
        maxima: dict[Scope, Shift | None] = {}
        for i, (record, scope) in enumerate(zip(self.records, self.scope, strict=True)):
            if scope.name not in SHIFTED or not record or record.op not in (add, subtract):
                continue
            position = int(record.op is subtract)  # z − max, and at the end max + log Σ
            if record.sources[position] is None:
                constant = record.values[position]
                if scope not in maxima:
                    name = f"max{len(maxima) + 1}" if maxima else "max"
                    maxima[scope] = self._as_maximum(scope, constant, self.names.unused(name))
                if (shift := maxima[scope]) and np.array_equal(shift.value, constant):
                    shifts[i, position] = shift
                    if shape_of(constant):
                        self.names.call(record.operands[position], shift.name)
        return shifts

    def _as_maximum(self, scope: Scope, constant: Number, name: str) -> Shift | None:
        logits = sorted(self.index[x] for x in scope.inputs if x in self.index)
        if not logits or (len(logits) > 1 and any(shape_of(self.value(j)) for j in logits)):
            return None
        z = np.array([self.value(j) for j in logits]) if logits[1:] else self.value(logits[0])
        shape = shape_of(constant) or (1,) * np.ndim(z)
        if len(shape) != np.ndim(z) or not np.size(z):
            return None
        axes = tuple(a for a, size in enumerate(shape) if size == 1)
        found = np.all(np.max(z, axes, keepdims=True) == constant)
        return Shift(name, constant, logits, axes) if found else None

    def find(self, node: Node) -> int | None:
        """The number of a node, tracked or not; None if it is not in this graph."""
        return self.index.get(node, self._constants.get(id(node)))

    def has_detour(self, j: int, i: int) -> bool:
        """Whether `j`, an operand of `i`, also reaches it through another operand."""
        pending = [k for k in self.inputs[i] if k > j]
        seen = set(pending)
        while pending:
            row = self.inputs[pending.pop()]
            if j in row:
                return True
            pending += (fresh := {k for k in row if k > j} - seen)
            seen |= fresh
        return False

    def tracked(self, i: int) -> bool:
        """Whether gradients reach this vertex."""
        item = self.items[i]
        if i == self.last:
            return self.root.requires_grad
        return isinstance(item, Node) and self.index.get(item) == i

    def role(self, i: int) -> str:
        """One of "input", "parameter", "constant", "fused" and "op"."""
        if (record := self.records[i]) is not None:
            return "fused" if record.op.kind in ("fused", "custom") else "op"
        if not self.tracked(i):
            return "constant"
        return "parameter" if self.items[i] in self.names.parameters else "input"

    def value(self, i: int) -> Number:
        """The numbers as the forward pass saw them, even if an optimiser has moved them since."""
        if (record := self.records[i]) is not None:
            return record.out
        if self.users[i] and (user := self.records[self.users[i][0]]) is not None:
            return user.values[self.place[i]]
        return data_of(self.items[i])


def common_scope(scopes: Iterable[Scope]) -> Scope:
    """The innermost scope that is, or holds, each of these."""
    shared, *others = set(scopes)
    for scope in others:
        while shared is not scope and shared not in scope.around:
            shared = shared.around[-1]
    return shared


def graphs_of(roots: Sequence[Node], wrt: Sequence[Node]) -> list[Graph]:
    """The graph behind each root. Each must have one of `wrt`, and each of those must be in one."""
    orders = [topological_order([root]) for root in roots]
    found = [set(wrt).intersection(order) for order in orders]
    if wrt and not (all(found) and set().union(*found) == set(wrt)):
        raise ValueError(
            "wrt: no gradient reaches that node. The output was not computed from it, "
            "or it is a constant (detached, or with requires_grad=False)"
        )
    return [Graph(order, wrt) for order in orders]


def as_node(x: object, name: str) -> Node:
    """`x`, if it is a node. Errors begin with `name`."""
    if mode.tracer is not None:
        raise RuntimeError(
            f"{name}: a function that is being traced (by jit, say) has no numbers to show. "
            "Call it without jit to see its graph"
        )
    if isinstance(x, Node):
        if x.op is not None and x.op.kind == "compiled":
            raise ValueError(
                f"{name}: this is the result of a compiled call, which keeps no graph. "
                "Compute it without jit"
            )
        return x
    hint = "Only nodes record a graph"
    if isinstance(x, list | tuple) and any(isinstance(item, Node) for item in x):
        hint = "Join them with ag.stack(...) or sum(...)"
    elif callable(x):
        hint = "Call it on an input, and pass the result"
    raise TypeError(f"{name}: expected a Value or a Tensor, got {type(x).__name__}. {hint}")


def as_nodes(x: object, name: str) -> list[Node]:
    """None, one node, several, or the tracked parameters of a module, as a list."""
    if x is None:
        return []
    if hasattr(x, "parameters"):
        trained = [p for p in as_nodes(x.parameters(), name) if p.requires_grad]
        if not trained:
            raise ValueError(f"{name}: this {type(x).__name__} has no tracked parameters")
        return trained
    if isinstance(x, Node) or not isinstance(x, Iterable):
        return [as_node(x, name)]
    return [as_node(item, name) for item in x]
