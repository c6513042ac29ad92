"""Drops the work that no result needs."""

from dataclasses import replace

import numpy as np

from ..ops import logic
from ..ops.elementwise import absorb, add, divide, multiply, negative, subtract, where
from ..ops.matmul import matmul
from .program import Instruction, Program, copy, guard

_PASS_NAN = (add, subtract, multiply, divide, negative, copy, where)  # `where`, if it is selected


def drop_dead(program: Program) -> Program:
    live = {*program.outputs, *program.floats, *program.updates.values()}
    kept = []
    for x in reversed(program.instructions):
        # Even if nobody reads a call's numbers, the recording may rest on their shape.
        if x in live or x.op is guard or (x.kind == "call" and x.op is not matmul):
            live.update(x.args)
            kept.append(x)
    return replace(program, instructions=kept[::-1])


def assume_no_nan(program: Program) -> bool:
    """Drop the scalar `absorb`s, in exchange for one guard. False if there are too few to matter.

    `absorb` only ever turns a NaN into 0, but in scalar code it costs more than the gradient rule
    before it. Without it the NaN travels on, so it is enough to look for one where it could be
    lost: at the results, and at the ops that do not pass it on.
    """
    dropped = {x: x.args[1] for x in program.instructions if x.op is absorb and x.size == 1}
    dropped = {x: product for x, product in dropped.items() if x.shape == product.shape}
    if len(dropped) < 16:
        return False
    unchecked: set[Instruction] = set()
    suspects: dict[Instruction, None] = {}
    for x in program.instructions:
        if unchecked.isdisjoint(x.args):
            if x in dropped:
                unchecked.add(x)
            continue
        if x in dropped:
            dropped[x] = dropped.get(x.args[1], x.args[1])
        if x in dropped or x.kind == "join" or (x.kind == "map" and x.op in _PASS_NAN):
            unchecked.add(x)
        else:
            suspects.update((dropped.get(a, a), None) for a in x.args if a in unchecked)
        x.args = tuple([dropped.get(a, a) for a in x.args])
    results = [*program.outputs, *program.floats, *program.updates.values()]
    suspects.update((x, None) for x in results if x in unchecked)

    float64, boolean = np.dtype(float), np.dtype(bool)
    terms = [x for x in suspects if x.size == 1]
    first_new = len(terms)
    for x in suspects:
        if x.size > 1:
            axes = tuple(a for a, size in enumerate(x.shape) if size > 1)
            terms.append(Instruction("reduce", add, (x,), (1,) * len(x.shape), x.dtype, axes))
    for i in range(0, 2 * len(terms) - 2, 2):  # a tree, whose additions need not wait in line
        terms.append(Instruction("map", add, (terms[i], terms[i + 1]), (), float64, float64))
    if terms:
        clean = Instruction("map", logic.equal, (terms[-1],) * 2, (), boolean, float64)
        check = Instruction("map", guard, (clean,), (), boolean, boolean)
        program.instructions += [*terms[first_new:], clean, check]
    return True
