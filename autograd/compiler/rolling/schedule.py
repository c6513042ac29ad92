"""Groups work of one kind that lies at one depth of the graph: none of it waits for the rest."""

from __future__ import annotations

from itertools import repeat
from typing import Any

from ..program import Instruction
from .work import Work

FEW = 8  # scalar ops; fewer than this are quicker one by one than in a loop
OPS_PER_LOOP = 32  # the least, on average
WORTH_ROLLING = 2000  # scalar ops in all, those of a backward pass included
Group = list[Work]


def schedule(work: list[Work]) -> list[Group]:
    """The groups, in an order in which they can be done.

    The layers of a net line up if each is done as early as it can be. The outputs of a recurrent
    net line up if they are done as late.
    """
    early: dict[Instruction, int] = {}
    for each in work:
        depth = max(map(early.get, each.terms + each.lefts + each.rights, repeat(0)), default=0)
        early[each.result] = depth + (each.kind is not None)
    late = dict.fromkeys(early, 0)
    for each in reversed(work):
        before = late[each.result] - (each.kind is not None)
        for operand in late.keys() & (each.terms + each.lefts + each.rights):
            if late[operand] > before:
                late[operand] = before
    return min(_grouped(work, early), _grouped(work, late), key=len)


def _grouped(work: list[Work], depths: dict[Instruction, int]) -> list[Group]:
    groups: dict[tuple[int, Any], Group] = {}
    for each in work:
        if each.kind is not None:
            groups.setdefault((depths[each.result], each.kind), []).append(each)
    return [groups[key] for key in sorted(groups, key=lambda key: key[0])]


def size(group: Group) -> int:
    return sum(max(each.ops, len(each.terms) // 2, 2 * len(each.lefts)) for each in group)


def is_worth_rolling(groups: list[Group], passes: int = 1) -> bool:
    """Each loop costs as much as dozens of scalar ops do, to compile and to run."""
    sizes = [size(group) for group in groups]
    rolled = [n for n in sizes if n >= FEW]
    enough = max(WORTH_ROLLING / passes, OPS_PER_LOOP * len(rolled), sum(sizes) / 2)
    return sum(rolled) >= enough
