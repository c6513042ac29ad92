"""Drops the work that no result needs."""

from dataclasses import replace

from ..ops.matmul import matmul
from .program import Program, guard


def drop_dead(program: Program) -> Program:
    live = {*program.outputs, *program.floats, *program.updates.values()}
    kept = []
    for x in reversed(program.instructions):
        # Even if nobody reads a call's numbers, the recording may rest on their shape.
        if x in live or x.op is guard or (x.kind == "call" and x.op is not matmul):
            live.update(x.args)
            kept.append(x)
    return replace(program, instructions=kept[::-1])
