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
from ..program import Instruction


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
    """result = op(*terms); or, for `add`, Σ ±term ± Σ left · right."""

    __slots__ = ("kind", "lefts", "ops", "result", "rights", "sign", "signs", "terms")

    def __init__(self, result: Instruction, kind: Any, terms: Operands) -> None:
        self.result, self.terms = result, terms
        self.kind = kind  # work of one kind can be done together; None if it is no scalar op
        self.lefts: Operands = ()
        self.rights: Operands = ()
        self.signs: Sequence[int] = ()  # of the terms
        self.sign = 1  # of the products
        self.ops = 1  # how many scalar ops it stands for


Inside = dict[
    Instruction, tuple[Instruction, int]
]  # for an op inside a sum: that sum, and its sign


def find_work(
    instructions: Sequence[Instruction],
    roots: Iterable[Instruction],
    done: Container[Instruction],
    edges: Edges,
    taps: Iterable[Tap],
) -> tuple[list[Work], Inside]:
    """What the roots need, in order."""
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
    inside: Inside = {}
    for x in live:
        if x in inside:
            continue
        found += [Work(tap, None, tap.args) for tap in taps_on.get(x, ())]
        operands = edges.get(x) or x.args
        if x.kind != "scalar":
            found.append(Work(x, None, operands))
        elif x.op in _SUMS and (x.op is not subtract or _is_long_difference(x, once, edges)):
            work, taken = _sum(x, once, edges)
            if work.lefts and len(work.terms) > 2:  # apart, the two sums might cancel
                work, taken = _sum(x, once, edges, with_products=False)
            found.append(work)
            inside.update(taken)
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
    root: Instruction, once: set[Instruction], edges: Edges, with_products: bool = True
) -> tuple[Work, Inside]:
    """Take in each `+`, `-` and `*` below the root whose result nothing else uses."""
    tracked, ways = root in edges, {1: (root, 1), -1: (root, -1)}
    work, taken = Work(root, (add, tracked), ()), {}
    terms: list[tuple[Instruction, int]] = []
    lefts: list[Instruction] = []
    rights: list[Instruction] = []
    stack, subtracts = [(root, 1)], False
    while stack:
        x, sign = item = stack.pop()
        if x is not root and (x not in once or (x in edges) is not tracked):
            terms.append(item)
            continue
        operands = edges[x] if tracked else x.args
        fits = with_products and (sign == work.sign or not lefts)
        if x.op is add:
            stack += (operands[1], sign), (operands[0], sign)
        elif x.op is multiply and fits and operands[0].dtype is not BOOL is not operands[1].dtype:
            a, b = operands  # neither is a mask, whose zeros are exact
            if type(b) is Tap and type(a) is not Tap:  # weights go left, however it was written
                a, b = b, a
            lefts.append(a)
            rights.append(b)
            work.sign = sign
        elif x.op is weighted_sum_op and (fits or x is root):
            n = len(operands) // 2
            stack.append((operands[0], sign))
            lefts += operands[1 : n + 1]
            rights += operands[n + 1 :]
            work.sign = sign if n else work.sign
        elif x.op is subtract and (subtracts := subtracts or _is_long_difference(x, once, edges)):
            stack += (operands[1], -sign), (operands[0], sign)
        else:
            terms.append(item)
            continue
        taken[x] = ways[sign]
    if lefts or len(terms) > 2:  # Python's `sum` starts from 0
        terms = [(x, sign) for x, sign in terms if x.kind != "constant" or x.detail != 0]
    work.terms, work.signs = tuple([x for x, _ in terms]), [sign for _, sign in terms]
    work.lefts, work.rights, work.ops = tuple(lefts), tuple(rights), len(taken)
    del taken[root]
    return work, taken
