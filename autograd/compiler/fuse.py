"""Groups instructions into loops, and loops into kernels.

A loop visits each entry of one shape once, and keeps what it computes there in registers. A large
kernel takes a few rows at a time through all of its loops, so that what they pass to each other
stays in the cache: max, exp, sum and scale read each row from memory once.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from ..operands import Shape
from .lower import LARGE
from .program import Instruction, Program, copy_of

TILE = 1 << 12  # entries that each loop of a kernel handles before the next loop has its turn
UPDATES_PER_LOOP = 4
LONGEST_LOOP = 100  # instructions; LLVM's time grows much faster than a loop body's length


@dataclass(eq=False)
class Step:
    """A loop, or one instruction of another kind (`shape` is then None)."""

    position: int
    shape: Shape | None
    instructions: list[Instruction] = field(default_factory=list)
    axes: Shape = ()  # those that its reductions fold
    stored: list[Instruction] = field(default_factory=list)  # what others read from memory
    viewed: set[Instruction] = field(default_factory=set)  # what it reads through a view
    updates: dict[Instruction, Instruction] = field(default_factory=dict)  # result: input

    @property
    def size(self) -> int:
        return 0 if self.shape is None else math.prod(self.shape)

    def reads(self) -> list[Instruction]:
        own = set(self.instructions)
        return list({a: None for x in self.instructions for a in x.args if a not in own})


@dataclass(eq=False)
class Kernel:
    steps: list[Step]
    rows: int = 0  # if not 0, it goes through this many rows, `tile` at a time

    @property
    def tile(self) -> int:
        if self.steps[0].shape is None:
            return 1  # the rows are the shares of a product
        rows = max(1, TILE * self.rows // max(step.size for step in self.steps))
        return rows if rows < 16 else rows - rows % 16


def fuse(program: Program) -> list[Kernel]:
    return _into_kernels(_Loops(program).in_order())


def _domain(x: Instruction) -> Shape:
    return x.args[0].shape if x.kind == "reduce" else x.shape if x.size > 1 else ()


class _Loops:
    """From the end backwards, puts each instruction into the first loop that needs it."""

    def __init__(self, program: Program) -> None:
        self.steps: list[Step] = []
        self.earliest: dict[Shape, Step] = {}  # for each shape, the first loop so far
        self.first_user: dict[Instruction, Step] = {}
        self.in_memory = {*program.outputs, *program.floats}
        self.overwritten: dict[Instruction, Step] = {}
        self.arrays = set(program.inputs)

        instructions = list(program.instructions)
        self._place_updates(program, instructions)
        for position in reversed(range(len(instructions))):
            x = instructions[position]
            if x.kind == "map" or x.kind == "reduce":
                self._place(x, self._loop_for(x, position))
            elif x.kind not in ("input", "constant", "view"):
                self._place(x, self._new_step(position, None))

    def in_order(self) -> list[Step]:
        for step in self.steps:
            step.instructions.reverse()
            step.stored = [x for x in step.instructions if x in self.in_memory or x.kind != "map"]
        return sorted(self.steps, key=lambda step: step.position)

    def _place_updates(self, program: Program, instructions: list[Instruction]) -> None:
        """Parameters are overwritten last of all, once every guard has held."""
        position = len(instructions) + 2 * len(program.updates)
        for target, new in program.updates.items():
            if new.base.kind == "input":  # which may be overwritten itself
                new = copy_of(new)
                instructions.append(new)
            write = copy_of(new)
            step = self.earliest.get(_domain(write))
            if step is None or len(step.updates) >= UPDATES_PER_LOOP:
                step = self._new_step(position, _domain(write))
                position -= 1
            step.updates[write], self.overwritten[target] = target, step
            self.in_memory.add(write)
            self._place(write, step)
        self.earliest.clear()

    def _new_step(self, position: int, shape: Shape | None) -> Step:
        step = Step(position, shape)
        self.steps.append(step)
        if shape is not None:
            self.earliest[shape] = step
        return step

    def _loop_for(self, x: Instruction, position: int) -> Step:
        shape, user = _domain(x), self.first_user.get(x)
        if user is not None:
            direct = x.kind == "map" and user.shape == shape and x not in user.viewed
            if direct and self._suits(x, user):
                return user
            self.in_memory.add(x)
        loop = self.earliest.get(shape)
        in_time = loop is not None and (user is None or loop.position < user.position)
        if loop is not None and in_time and self._suits(x, loop):
            return loop
        return self._new_step(position, shape)

    def _suits(self, x: Instruction, loop: Step) -> bool:
        axes = x.detail if x.kind == "reduce" else loop.axes
        if (loop.axes and axes != loop.axes) or (
            loop.shape and len(loop.instructions) >= LONGEST_LOOP
        ):
            return False
        if 0 in axes and len(axes) < len(loop.shape or ()) and loop.size >= LARGE:
            return False  # it walks down columns, which would slow the others
        return not loop.updates or not any(self._stale(arg, loop) for arg in x.args)

    def _stale(self, x: Instruction, loop: Step) -> bool:
        """Whether x could have been overwritten by the time that this loop reads it."""
        if x.base not in self.arrays:
            return False
        writer = self.overwritten.get(x.base)
        if writer is loop:
            return x.kind == "view"
        # An argument may share its memory with a parameter.
        return writer is None or writer.position < loop.position

    def _place(self, x: Instruction, step: Step) -> None:
        step.instructions.append(x)
        if x.kind == "reduce":
            step.axes = x.detail
        for arg in x.args:
            if arg.kind == "view":
                arg = arg.base
                step.viewed.add(arg)
            user = self.first_user.setdefault(arg, step)
            if user is not step:
                self.in_memory.add(arg)
                if step.position < user.position:
                    self.first_user[arg] = step


def _into_kernels(steps: list[Step]) -> list[Kernel]:
    """Put each loop into the large kernel that it follows, if it goes by the same rows."""
    order: dict[Kernel, int] = {}
    made_in: dict[Instruction, Kernel] = {}
    awaited: set[Kernel] = set()  # those that a later kernel reads from
    for clock, step in enumerate(steps):
        rows = step.shape[0] if step.shape and step.shape[0] > 1 and 0 not in step.axes else 0
        reads = [x for x in step.reads() if x.base in made_in]
        sources = sorted({made_in[x.base] for x in reads}, key=order.__getitem__)
        of_loops = [kernel for kernel in sources if kernel.steps[0].shape]
        home = next((kernel for kernel in reversed(of_loops) if kernel.rows == rows > 0), None)
        if (
            home is not None
            and not step.updates
            and (home is sources[-1] or home not in awaited)
            and all(_own_row(x, step) for x in reads if made_in[x.base] is home)
        ):
            home.steps.append(step)
            if home is not sources[-1]:
                order[home] = clock  # nothing waits for it, so it can wait for the others
        else:
            home = Kernel([step], rows if step.size >= LARGE else _shares(step))
            order[home] = clock
        awaited.update(kernel for kernel in sources if kernel is not home)
        made_in.update(dict.fromkeys(step.stored, home))
    return sorted(order, key=order.__getitem__)


def _shares(step: Step) -> int:
    """How many parts of a product threads can take; 0 if it is not one that they share."""
    x = step.instructions[0]
    return x.detail.shares if x.kind == "matmul" and x.detail.shares > 1 else 0


def _own_row(x: Instruction, step: Step) -> bool:
    """Whether each row of this loop reads x within the same row of the array that holds it."""
    assert step.shape is not None
    if len(x.shape) != len(step.shape) or not x.shape[0] == x.base.shape[0] == step.shape[0]:
        return False
    offset, strides = x.layout
    width = x.base.size // x.shape[0]
    reaches = [(size - 1) * stride for size, stride in zip(x.shape[1:], strides[1:], strict=True)]
    low, high = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)
    return strides[0] == width and offset + low >= 0 and offset + high < width
