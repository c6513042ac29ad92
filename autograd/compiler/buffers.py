"""Gives each stored result a place in memory, and hands that place on once it is dead.

Kernels find their arrays through a table of addresses. Its first slots are filled by each call,
with the inputs and then the outputs; the others point into memory that the program owns.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ..operands import Array, Shape
from .fuse import Kernel
from .program import PANEL, Instruction, Layout, Program, copy_of, dense

ALIGNMENT = 64  # bytes: a cache line


class Place(NamedTuple):
    slot: int
    offset: int  # in entries, as the strides are
    strides: Shape
    per_tile: int = 0  # if not 0, it holds one tile of this many entries for each worker


def claim_outputs(program: Program) -> None:
    """Make each output an instruction that can be computed straight into the output's memory."""
    taken: set[Instruction] = set()
    for results in (program.outputs, program.floats):
        for i, x in enumerate(results):
            made = x.base
            whole = x.size == made.size and x.layout == dense(x.shape)
            fills_it = made.kind != "join" or sum(part.size for part in made.args) == made.size
            if made.kind in ("input", "constant") or made in taken or not (whole and fills_it):
                made = copy_of(x)
                program.instructions.append(made)
            taken.add(made)
            results[i] = made


class Memory:
    def __init__(self, program: Program, kernels: list[Kernel], workers: int) -> None:
        passed = [*program.inputs, *program.outputs]
        self.arrays: list[Array | None] = [None] * len(passed)
        self._places = {x: Place(slot, *dense(x.shape)) for slot, x in enumerate(passed)}
        self.numbers = self._pool(program.numbers, np.zeros(sum(x.size for x in program.numbers)))
        self.floats = self._pool(program.floats, np.zeros(sum(x.size for x in program.floats)))
        self.counter = np.zeros(1, np.int64)  # the next row that is to be done
        self.done = np.zeros(1, np.uint8)  # set when a run has gone through to its end
        self.counter_slot, self.done_slot = self._own(self.counter), self._own(self.done)

        # Constants are data too, so that a recording with other constants reuses the machine code.
        constants = [x for x in program.instructions if x.kind == "constant"]
        for dtype in dict.fromkeys(x.dtype for x in constants):
            single = [x for x in constants if x.dtype == dtype and not x.shape]
            self._pool(single, np.array([x.detail for x in single], dtype))
        for x in constants:
            if x.shape:
                self._places[x] = Place(self._own(np.ascontiguousarray(x.detail)), *x.layout)
        self._workers = workers
        self._allocate(kernels, workers)

    def place(self, x: Instruction) -> Place:
        if x is PANEL and x not in self._places:  # few programs need one
            self._places[x] = Place(self._own(_zeros(x.size * self._workers)), 0, (1,), x.size)
        if x.kind != "view":
            return self._places[x]
        base = self._places[x.base]
        return base._replace(offset=base.offset + x.detail.offset, strides=x.detail.strides)

    def _own(self, array: Array) -> int:
        self.arrays.append(array)
        return len(self.arrays) - 1

    def _pool(self, members: list[Instruction], array: Array) -> Array:
        slot = self._own(array)
        start = 0
        for x in members:
            self._places[x] = Place(slot, start, dense(x.shape).strides)
            start += x.size
        return array

    def _allocate(self, kernels: list[Kernel], workers: int) -> None:
        last_read: dict[Instruction, int] = {}
        part_of: dict[Instruction, tuple[Instruction, Layout]] = {}
        for k, kernel in enumerate(kernels):
            for step in kernel.steps:
                last_read.update(dict.fromkeys((x.base for x in step.reads()), k))
                self._places.update({x: self._places[to] for x, to in step.updates.items()})
                if (join := step.instructions[0]).kind == "join":
                    part_of.update(
                        {x: (join, at) for x, at in zip(join.args, join.detail, strict=True)}
                    )

        free: dict[int, list[int]] = {}  # slots by their size in bytes
        dying: dict[int, list[tuple[int, int]]] = {}
        for k, kernel in enumerate(kernels):
            for x in (x for step in kernel.steps for x in step.stored):
                whole, at = part_of.get(x, (x, None))
                if whole not in self._places:
                    private = kernel.rows and last_read.get(whole, k) == k
                    per_tile = _padded(kernel.tile * x.size // kernel.rows) if private else 0
                    size = _padded((per_tile * workers or whole.size) * whole.dtype.itemsize)
                    # What a join leaves unwritten must stay 0, so it shares with nothing.
                    shares = whole.kind != "join"
                    slot = (
                        free[size].pop() if shares and free.get(size) else self._own(_zeros(size))
                    )
                    if shares:
                        dying.setdefault(last_read.get(whole, k), []).append((size, slot))
                    self._places[whole] = Place(slot, *dense(whole.shape), per_tile)
                if at is not None:
                    home = self._places[whole]
                    self._places[x] = Place(home.slot, home.offset + at.offset, at.strides)
            for size, slot in dying.pop(k, ()):
                free.setdefault(size, []).append(slot)


def _padded(size: int) -> int:
    return ALIGNMENT * math.ceil(max(size, 1) / ALIGNMENT)


def _zeros(size: int) -> Array:
    block = np.zeros(size + ALIGNMENT, np.uint8)
    start = -block.ctypes.data % ALIGNMENT
    return block[start : start + size]


def as_array(memory: Any, x: Instruction, place: Place) -> Array:
    """x as a NumPy array over `memory`, the array in its slot."""
    unit = x.dtype.itemsize
    strides = [stride * unit for stride in place.strides]
    return np.ndarray(x.shape, x.dtype, memory, place.offset * unit, strides)
