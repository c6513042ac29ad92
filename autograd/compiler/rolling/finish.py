"""Lowers the scalar ops that are still waiting, drops dead work, and puts the rest in order."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import filterfalse

from ...ops.matmul import matmul
from ..program import Instruction, Layout, guard
from ..record import Builder
from .roller import Roller
from .schedule import is_worth_rolling, schedule
from .work import find_work


def finish(builder: Builder, results: list[Instruction]) -> list[Instruction]:
    """The instructions that the results and the guards need. `builder.home` finds each result."""
    builder.defers = False
    effects, recorded = _effects(builder.instructions), len(builder.instructions)
    instructions = _needed(builder, builder.instructions, [*results, *effects])
    waiting = [x for x in instructions if x.kind == "scalar" or x.kind == "bundle"]
    if not waiting:
        return instructions

    roots = [*map(builder.home, results), *effects]
    groups = schedule(find_work(instructions, roots, (), {}, ())[0])
    roller = Roller(builder)
    gatherer = roller.gatherer
    if is_worth_rolling(groups):
        roller.roll(groups)
    else:
        for x in waiting:
            if x.op is not None:
                result = builder.lift(x.op(*[gatherer.scalar(arg, False) for arg in x.args]))
                builder.homes[x] = result.instruction
                result.instruction.example = x.example
    for x in waiting:
        if x.kind == "bundle":
            vector = gatherer.vector(x.args, False).astype(x.dtype)
            builder.homes[x] = vector.instruction
    added = builder.instructions[recorded:]
    effects = [x for x in effects if x.kind != "scalar"] + _effects(added)
    return _needed(builder, [*map(builder.home, instructions), *added], [*results, *effects])


def _effects(instructions: list[Instruction]) -> list[Instruction]:
    # Even if nobody reads a call's numbers, the recording may rest on their shape.
    return [x for x in instructions if x.op is guard or (x.kind == "call" and x.op is not matmul)]


def _needed(
    builder: Builder, recorded: list[Instruction], results: Iterable[Instruction]
) -> list[Instruction]:
    """In the order of recording, but that each comes after the homes of its operands."""
    homes = builder.homes
    roots = list(map(builder.home, results))
    stack, live = list(roots), set(roots)
    while stack:
        x = stack.pop()
        if not homes.keys().isdisjoint(x.args):
            _redirect(x, builder)
        for arg in x.args:
            if arg not in live:
                live.add(arg)
                stack.append(arg)

    ordered: dict[Instruction, None] = {}
    for first in filterfalse(ordered.__contains__, [*filter(live.__contains__, recorded), *roots]):
        stack = [first]
        while stack:
            missing = list(filterfalse(ordered.__contains__, stack[-1].args))
            if missing:
                stack += missing[::-1]
            else:
                ordered[stack.pop()] = None
    return list(ordered)


def _redirect(x: Instruction, builder: Builder) -> None:
    x.args = tuple(map(builder.home, x.args))
    if x.kind == "view" and (inner := x.args[0]).kind == "view":  # which is a run of neighbours
        x.args = inner.args
        x.detail = Layout(inner.detail.offset + x.detail.offset, x.detail.strides)
