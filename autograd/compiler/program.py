"""What a recording is: a list of instructions, each of which makes one array."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from ..frontend.tracing import Field
from ..node import Node
from ..op import Op
from ..operands import Shape
from .errors import Spot

Kind = Literal[
    "input",  # supplied by each call
    "constant",  # detail: its value
    "view",  # other strides over the memory of its one argument; detail: a Layout
    "map",  # an elementwise op; detail: the dtype that it computes in
    "reduce",  # an elementwise op, folded along some axes; detail: those axes
    "matmul",
    "transpose",  # a matrix with its rows and columns exchanged in memory
    "take",  # rows of a matrix, by number
    "add_rows",  # the reverse of "take": rows added into a matrix of zeros
    "join",  # its arguments are written into it; detail: a Layout for each
    "call",  # Python, between kernels; detail: the function
]

# Two elementwise ops that only the compiler has.
copy = Op("copy", lambda x: x, elementwise=True)
guard = Op("guard", lambda holds: holds, elementwise=True)  # the call is abandoned unless true


class Layout(NamedTuple):
    """Where an array's entries lie in a block of memory, counted in entries."""

    offset: int
    strides: Shape


class Instruction:
    __slots__ = ("args", "detail", "dtype", "kind", "op", "shape", "size")

    def __init__(
        self,
        kind: Kind,
        op: Op | None,
        args: tuple[Instruction, ...],
        shape: Shape,
        dtype: np.dtype[Any],
        detail: Any = None,
    ) -> None:
        self.kind, self.op, self.args, self.detail = kind, op, args, detail
        self.shape, self.dtype, self.size = shape, dtype, math.prod(shape)

    @property
    def base(self) -> Instruction:
        """The instruction whose memory this one reads."""
        return self.args[0] if self.kind == "view" else self

    @property
    def layout(self) -> Layout:
        return self.detail if self.kind == "view" else dense(self.shape)

    @property
    def name(self) -> str:
        if self.kind == "reduce":
            return {"add": "sum", "maximum": "max", "minimum": "min"}[str(self.op)]
        return self.kind if self.op is None else self.op.name


def copy_of(x: Instruction, dtype: np.dtype[Any] | None = None) -> Instruction:
    dtype = x.dtype if dtype is None else dtype
    return Instruction("map", copy, (x,), x.shape, dtype, dtype)


@lru_cache(maxsize=1024)
def dense(shape: Shape) -> Layout:
    return Layout(0, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))


def is_dense(shape: Shape, strides: Shape) -> bool:
    pairs = zip(shape, strides, dense(shape).strides, strict=True)
    return all(size == 1 or have == want for size, have, want in pairs)


@dataclass
class Access:
    """One field of a node from outside the function: what it held, and what it is left holding."""

    node: Node
    field: Field
    read: bool = False
    before: Instruction | None = None  # None, if it was read, for a `.grad` of None
    written: bool = False
    rebound: bool = False  # by `=`, where `-=` would have changed the array in place
    after: Instruction | None = None

    @property
    def in_place(self) -> bool:
        """Whether an array that others may hold is written to."""
        return self.written and not self.rebound and hasattr(self.node, "shape")


@dataclass
class Program:
    instructions: list[Instruction]
    inputs: list[Instruction] = field(default_factory=list)  # each from an array
    numbers: list[Instruction] = field(default_factory=list)  # each from a Python float
    outputs: list[Instruction] = field(default_factory=list)  # each into a new array
    floats: list[Instruction] = field(default_factory=list)  # each into a new Python float
    updates: dict[Instruction, Instruction] = field(default_factory=dict)  # input: its new value


class Outline(NamedTuple):
    """Enough of a recording to compare it with another."""

    instructions: list[Instruction]
    ends: list[Any]  # what is returned and written: an instruction's position, or a fixed value
    guards: dict[Instruction, Spot]

    def matches(self, other: Outline) -> bool:
        """Whether the two hold the same ops on the same constants, and give the same of them."""
        lengths = {len(self.instructions), len(other.instructions), self._shared(other)}
        return len(lengths) == 1 and self.ends == other.ends

    def fork(self, others: list[Outline]) -> Spot | None:
        """The line on which this leaves the last of the other recordings."""
        rest = self.instructions[max(map(self._shared, others)) :]
        return (
            None
            if not rest or rest[0].kind == "call"
            else next(filter(None, map(self.guards.get, rest)), None)
        )

    def _shared(self, other: Outline) -> int:
        """How many instructions the two begin with alike."""
        twins: dict[Instruction, Instruction] = {}
        for x, y in zip(self.instructions, other.instructions, strict=False):
            if not (
                (x.kind, x.name, x.shape, x.dtype) == (y.kind, y.name, y.shape, y.dtype)
                and tuple(map(twins.get, x.args)) == y.args
                and _same_detail(x, y)
            ):
                break
            twins[x] = y
        return len(twins)


def _same_detail(x: Instruction, y: Instruction) -> bool:
    if x.kind == "constant":
        return np.asarray(x.detail).tobytes() == np.asarray(y.detail).tobytes()
    return x.kind == "call" or x.detail == y.detail
