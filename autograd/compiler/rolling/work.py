"""Reads a graph of scalar ops as a list of work: sums, dots, and single ops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import Any

from ...node import Node
from ...ops.elementwise import add, multiply, power
from ...ops.lists import EXTREMES, choose
from ...ops.matmul import weighted_sum_op
from ..code import BOOL
from ..program import Deferred, Instruction


class Tap(Instruction):
    """A number as an op read it from a node that is not rolled: a weight, say.

    The op's gradient goes to that node; with None, nowhere.
    """

    __slots__ = ("source",)

    def __init__(self, number: Instruction, source: Node | None) -> None:
        self.kind, self.args, self.dtype, self.source = "tap", (number,), number.dtype, source


Operands = tuple[Instruction, ...]
Edges = dict[
    Instruction, Operands
]  # for each op that is differentiated, its operands or their taps


class Work:
    """result = op(*terms); or, for `add`, the sum of the terms and of each left times its right."""

    __slots__ = ("kind", "lefts", "ops", "result", "rights", "terms")

    def __init__(self, result: Instruction, kind: Any, terms: Operands) -> None:
        self.result, self.terms = result, terms
        self.kind = kind  # work of one kind can be done together; None if it is no scalar op
        self.lefts: Operands = ()
        self.rights: Operands = ()
        self.ops = 1  # how many scalar ops it stands for


def find_work(
    instructions: Sequence[Instruction],
    roots: Iterable[Instruction],
    done: Container[Instruction],
    edges: Edges,
    taps: Iterable[Tap],
) -> tuple[list[Work], dict[Instruction, Instruction]]:
    """What the roots need, in order; and for each op inside a sum, that sum."""
    taps_on: dict[Instruction, list[Tap]] = {}
    for tap in taps:
        taps_on.setdefault(tap.args[0], []).append(tap)
    needed = {*roots, *taps_on}
    live, used = [], [*needed, *needed]
    for x in reversed(instructions):
        if x in needed and x.args and x not in done:
            operands = edges.get(x) or x.args
            needed.update(operands)
            used += operands
            live.append(x)
    uses = Counter(used)
    once = {x for x in live if uses[x] == 1 and type(x) is Deferred and x.op in _SUMMANDS}

    found: list[Work] = []
    inside: dict[Instruction, Instruction] = {}
    for x in live:
        if x in inside:
            continue
        found += [Work(tap, None, tap.args) for tap in taps_on.get(x, ())]
        operands = edges.get(x) or x.args
        if x.kind != "scalar":
            found.append(Work(x, None, operands))
        elif x.op is add or x.op is weighted_sum_op:
            found.append(_sum(x, once, edges, inside))
        else:
            found.append(Work(x, _kind(x, operands, x in edges), operands))
    return found[::-1], inside


_SUMMANDS = frozenset({add, multiply, weighted_sum_op})


def _kind(x: Instruction, operands: Operands, tracked: bool) -> tuple[Any, ...]:
    if x.op in EXTREMES:  # lists of other lengths are padded, but a pad must get no gradient
        return x.op, tracked, len(operands) if tracked else None
    if x.op is choose:
        return x.op, tracked, len(operands)
    if x.op is power and operands[1].kind == "constant":  # a square is cheaper than a power
        return x.op, tracked, operands[1]
    return x.op, tracked, *[operand.dtype is BOOL for operand in operands]


def _sum(
    root: Instruction, once: set[Instruction], edges: Edges, inside: dict[Instruction, Instruction]
) -> Work:
    """Take in each `+` and `*` below the root whose result nothing else uses."""
    tracked = root in edges
    terms, lefts, rights, ops = [], [], [], 0
    stack = [root]
    while stack:
        x = stack.pop()
        if x is not root and (x not in once or (x in edges) is not tracked):
            terms.append(x)
            continue
        operands = edges[x] if tracked else x.args
        if x.op is add:
            stack += operands[::-1]
        elif x.op is multiply:
            a, b = operands
            if a.dtype is BOOL or b.dtype is BOOL:  # a mask, whose zeros are exact
                terms.append(x)
                continue
            if type(b) is Tap and type(a) is not Tap:  # weights go left, however it was written
                a, b = b, a
            lefts.append(a)
            rights.append(b)
        else:
            n = len(operands) // 2
            stack.append(operands[0])
            lefts += operands[1 : n + 1]
            rights += operands[n + 1 :]
        inside[x] = root
        ops += 1
    del inside[root]
    if lefts or len(terms) > 2:  # Python's `sum` starts from 0
        terms = [x for x in terms if x.kind != "constant" or x.detail != 0]
    work = Work(root, (add, tracked), tuple(terms))
    work.lefts, work.rights, work.ops = tuple(lefts), tuple(rights), ops
    return work
