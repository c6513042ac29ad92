"""What a recording is: a list of instructions, each of which makes one array."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from ..frontend.tracing import Field
from ..node import Node
from ..op import Op
from ..operands import Shape

Kind = Literal[
    "input",  # supplied by each call; detail: for Python floats, their origin or a vector's members
    "constant",  # detail: its value
    "view",  # other strides over the memory of its one argument; detail: a Layout
    "map",  # an elementwise op; detail: the dtype that it computes in
    "reduce",  # an elementwise op, folded along some axes; detail: those axes
    "matmul",  # a sum of products of its two arguments; detail: a Product, with the loops
    "transpose",  # a matrix with its rows and columns exchanged in memory
    "take",  # rows of a matrix, by number
    "add_rows",  # the reverse of "take": rows added into a matrix of zeros
    "join",  # its arguments are written into it; detail: a Layout for each
    "call",  # Python, between kernels; detail: the function
    # These wait to be lowered: see `rolling`.
    "scalar",  # any elementwise op, on single numbers
    "bundle",  # a vector of its arguments, which are single numbers
    "tap",
]
GIVEN, STATE = "an argument", "a Value from outside"  # the origins of a Python float

# Two elementwise ops that only the compiler has.
copy = Op("copy", lambda x: x, elementwise=True)
guard = Op("guard", lambda holds: holds, elementwise=True)  # the call is abandoned unless true


class Layout(NamedTuple):
    """Where an array's entries lie in a block of memory, counted in entries."""

    offset: int
    strides: Shape


class Instruction:
    __slots__ = ("args", "detail", "dtype", "example", "kind", "op", "shape", "size")
    example: Any  # its number in the call that is traced, if a "scalar" uses it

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


class ScalarOp(Instruction):
    """A "scalar" whose result is a float. There may be very many, so it holds little."""

    __slots__ = ()
    kind, shape, dtype, size, detail = "scalar", (), np.dtype(float), 1, None


# Memory that each thread has for a compact copy of the part of a matrix that a product is using.
PANEL = Instruction("input", None, (), (1 << 16,), np.dtype(np.uint8))


def copy_of(x: Instruction, dtype: np.dtype[Any] | None = None) -> Instruction:
    dtype = x.dtype if dtype is None else dtype
    return Instruction("map", copy, (x,), x.shape, dtype, dtype)


@lru_cache(maxsize=1024)
def dense(shape: Shape) -> Layout:
    return Layout(0, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))


def is_dense(shape: Shape, strides: Shape) -> bool:
    pairs = zip(shape, strides, dense(shape).strides, strict=True)
    return all(size == 1 or have == want for size, have, want in pairs)


@dataclass(slots=True)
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
    numbers: list[Instruction] = field(default_factory=list)  # from Python floats
    outputs: list[Instruction] = field(default_factory=list)  # each into a new array
    floats: list[Instruction] = field(default_factory=list)  # whose entries become Python floats
    updates: dict[Instruction, Instruction] = field(default_factory=dict)  # input: its new value


def fingerprint(instructions: list[Instruction], ends: list[Any]) -> bytes:
    """Equal for two programs with the same ops on the same constants, and the same `ends`."""
    position = {x: i for i, x in enumerate(instructions)}
    digest = hashlib.sha256(repr([position.get(x, x) for x in ends]).encode())
    for x in instructions:
        detail = None if x.kind in ("input", "call", "constant") else x.detail
        text = x.kind, x.name, x.shape, x.dtype.char, [position[arg] for arg in x.args], detail
        digest.update(repr(text).encode())
        if x.kind == "constant":
            digest.update(np.asarray(x.detail).tobytes())
    return digest.digest()
