"""Reads a graph of scalar ops as a list of work: sums, dots, and single ops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import Any

from ...node import Node
from ...ops.elementwise import add, multiply, power, subtract
from ...ops.lists import EXTREMES, choose
from ...ops.matmul import weighted_sum_op
from ..code import BOOL
from ..program import Instruction, ScalarOp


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
    once = {x for x in live if uses[x] == 1 and x.op in _SUMMANDS and x.kind == "scalar"}

    found: list[Work] = []
    inside: dict[Instruction, Instruction] = {}
    for x in live:
        if x in inside:
            continue
        found += [Work(tap, None, tap.args) for tap in taps_on.get(x, ())]
        operands = edges.get(x) or x.args
        if x.kind != "scalar":
            found.append(Work(x, None, operands))
        elif x.op in _SUMS and (x.op is not subtract or _is_long_difference(x, once, edges)):
            found += _sum(x, once, edges, inside)
        else:
            found.append(Work(x, _kind(x, operands, x in edges), operands))
    return found[::-1], inside


_SUMS = frozenset({add, subtract, weighted_sum_op})
_SUMMANDS = _SUMS | {multiply}


def _kind(x: Instruction, operands: Operands, tracked: bool) -> tuple[Any, ...]:
    if x.op in EXTREMES:  # lists of other lengths are padded, but a pad must get no gradient
        return x.op, tracked, len(operands) if tracked else None
    if x.op is choose:
        return x.op, tracked, len(operands)
    if x.op is power and operands[1].kind == "constant":  # a square is cheaper than a power
        return x.op, tracked, operands[1]
    return x.op, tracked, *[operand.dtype is BOOL for operand in operands]


def _is_long_difference(x: Instruction, once: set[Instruction], edges: Edges) -> bool:
    """Whether this ends a chain, as `total -= term` in a loop makes. A lone `-` is just an op."""
    for _ in range(2):
        x = (edges.get(x) or x.args)[0]
        if x not in once or x.op not in _SUMS:
            return False
    return True


def _sum(
    root: Instruction, once: set[Instruction], edges: Edges, inside: dict[Instruction, Instruction]
) -> list[Work]:
    """Take in each `+`, `-` and `*` below the root whose result nothing else uses.

    With a `-` among them it is one sum less another. The work is given last first.
    """
    tracked = root in edges
    taken: list[Instruction] = []
    minus: list[Instruction] = []
    work = _gathered(root, [root], once, edges, tracked, taken, minus)
    if not minus:
        inside.update(dict.fromkeys(taken[1:], root))
        return [work]
    work.result, less = _part(), _part()
    inside.update(dict.fromkeys(taken[1:], work.result))
    taken = []
    others = _gathered(less, minus[::-1], once, edges, tracked, taken, None)
    inside.update(dict.fromkeys(taken, less))
    difference = Work(root, (subtract, tracked, False, False), (work.result, less))
    difference.ops = 0
    return [difference, others, work]


def _part() -> Instruction:
    part = object.__new__(ScalarOp)
    part.op, part.args, part.example = add, (), None
    return part


def _gathered(
    result: Instruction,
    stack: list[Instruction],
    once: set[Instruction],
    edges: Edges,
    tracked: bool,
    taken: list[Instruction],
    minus: list[Instruction] | None,
) -> Work:
    """The sum of what is on the stack. What is subtracted goes to `minus`, if there is one."""
    terms, lefts, rights = [], [], []
    while stack:
        x = stack.pop()
        if x is not result and (x not in once or (x in edges) is not tracked):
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
        elif x.op is weighted_sum_op:
            n = len(operands) // 2
            stack.append(operands[0])
            lefts += operands[1 : n + 1]
            rights += operands[n + 1 :]
        elif minus is not None and (minus or _is_long_difference(x, once, edges)):
            stack.append(operands[0])
            minus.append(operands[1])
        else:
            terms.append(x)
            continue
        taken.append(x)
    if lefts or len(terms) > 2:  # Python's `sum` starts from 0
        terms = [x for x in terms if x.kind != "constant" or x.detail != 0]
    work = Work(result, (add, tracked), tuple(terms))
    work.lefts, work.rights, work.ops = tuple(lefts), tuple(rights), len(taken)
    return work
