"""The code of one fused loop: a nest over its shape, with vectors along the last axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..ops.elementwise import add
from . import arithmetic
from .code import Carried, Code, Index, Lanes
from .fuse import Step
from .program import Instruction
from .views import stretched

Pointers = dict[Instruction, str]
Address = Callable[..., tuple[str, tuple[int, ...]]]  # an array's first entry, and its strides

SHORT_SUM = 32  # terms in one lane; a longer sum needs more precision than its terms have


class Axis(NamedTuple):
    size: int
    length: Index  # the same, unless only a tile of it is visited
    folded: bool
    strides: dict[Instruction, int]


class LoopNest:
    def __init__(
        self, code: Code, step: Step, address: Address, rows: Lanes | None, vector_bytes: int
    ) -> None:
        """`rows` is the length of the first axis in this tile, if the loop is run in tiles."""
        assert step.shape is not None
        self.code, self.step = code, step
        self.reductions = [x for x in step.instructions if x.kind == "reduce"]
        self.pointers: Pointers = {}
        strides = {}
        for x in (*step.reads(), *step.stored):
            self.pointers[x], own = address(x)
            shape, own = (x.shape, own) if x.size > 1 else ((), ())
            strides[x] = stretched(shape, own, len(step.shape))

        axes: list[Axis] = []
        for a, size in enumerate(step.shape):
            length = rows if a == 0 and rows is not None else size
            axis = Axis(size, length, a in step.axes, {x: s[a] for x, s in strides.items()})
            if axes and size > 1 and _continues(axes[-1], axis):
                outer = axes.pop()
                axis = axis._replace(size=outer.size * size, length=outer.length * size)
            axes += [axis] if size > 1 else []
        self.last = axes[-1]
        self.kept = [axis for axis in axes if not axis.folded]
        self.folded = [axis for axis in axes if axis.folded]

        floats = [x.dtype.itemsize for x in step.instructions if x.dtype.kind == "f"]
        count = vector_bytes // min(floats, default=8)
        if self.reductions and self.last.size >= 8 * count and len(step.instructions) < 8:
            count *= 4  # several chains of additions at once
        self.count = min(count, 1 << (self.last.size - 1).bit_length())
        terms = math.prod(axis.size for axis in self.folded)
        self.long_sum = terms > SHORT_SUM * (self.count if self.last.folded else 1)

    def emit(self) -> None:
        # A single number is read, and so converted, once and not in every turn.
        self.fixed = {
            x: self.code.load(self.pointers[x], x.dtype, self.count, 0)
            for x in self.step.reads()
            if x.size == 1
        }
        self._nest(self.kept, self.pointers, None, (), self._fold)

    def _nest(
        self,
        axes: list[Axis],
        pointers: Pointers,
        mask: Lanes | None,
        carried: Carried,
        inside: Callable[[Pointers, Lanes | None, Carried], Carried],
    ) -> Carried:
        if not axes:
            return inside(pointers, mask, carried)
        axis, *inner = axes

        def body(i: Index, mask: Lanes | None, carried: Carried) -> Carried:
            moved = {
                x: self.code.advance(pointer, x.dtype, axis.strides[x] and i * axis.strides[x])
                for x, pointer in pointers.items()
            }
            return self._nest(inner, moved, mask, carried, inside)

        if axis is self.last:
            return self.code.in_vectors(axis.length, self.count, body, carried)
        return self.code.loop(axis.length, 1, lambda i, carried: body(i, mask, carried), carried)

    def _fold(self, pointers: Pointers, mask: Lanes | None, _: Carried) -> Carried:
        """Visit the entries that fold into one result, and store it."""
        start = [part for x in self.reductions for part in self._start(x)]
        totals = iter(self._nest(self.folded, pointers, mask, start, self._visit))
        for x in self.reductions:
            total = next(totals)
            if self._compensated(x):
                error = next(totals)
                total = total + (error == error).select(error, 0)  # it is NaN beside an infinity
            while self.last.folded and total.count > 1:
                half = total.count // 2
                halves = total.shuffle(range(half)), total.shuffle(range(half, 2 * half))
                total = arithmetic.RULES[x.op](*halves)  # type: ignore[index]
            self.code.store(pointers[x], total.astype(x.dtype), self.last.strides[x], mask)
        return ()

    def _visit(self, pointers: Pointers, mask: Lanes | None, carried: Carried) -> Carried:
        """One vector of entries: load, compute, store, and add to the running totals."""
        code, strides = self.code, self.last.strides
        values = self.fixed | {
            x: code.load(pointers[x], x.dtype, self.count, strides[x], mask)
            for x in self.step.reads()
            if x not in self.fixed
        }
        before, after = iter(carried), []
        for x in self.step.instructions:
            if x.kind == "map":
                values[x] = arithmetic.compute(x, [values[arg] for arg in x.args])
                continue
            total, term = next(before), values[x.args[0]]
            if mask is not None and self.last.folded:
                term = term.padded(mask, arithmetic.neutral(x.op, x.dtype))
            new = arithmetic.RULES[x.op](total, term.astype(total.dtype))  # type: ignore[index]
            after.append(new)
            if self._compensated(x):  # Knuth's two-sum: exactly what that addition rounded away
                added = new - total
                after.append(next(before) + ((total - (new - added)) + (term - added)))
        for x in self.step.stored:
            if x.kind == "map":
                code.store(pointers[x], values[x], strides[x], mask)
        return after

    def _start(self, x: Instruction) -> list[Lanes]:
        """A long sum of float32 runs in float64; one of float64 keeps its rounding error apart."""
        wide = self.long_sum and x.op is add and x.dtype.kind == "f"
        dtype = np.dtype(float) if wide else x.dtype
        start = self.code.constant(arithmetic.neutral(x.op, dtype), dtype, self.count)
        return [start] * (2 if self._compensated(x) else 1)

    def _compensated(self, x: Instruction) -> bool:
        return self.long_sum and x.op is add and x.dtype == np.float64


def _continues(outer: Axis, inner: Axis) -> bool:
    """Whether two axes can be walked as one."""
    return outer.folded == inner.folded and all(
        outer.strides[x] == stride * inner.size for x, stride in inner.strides.items()
    )
