"""The instructions recorded so far: what stand-ins and the lowering of ops add to."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..op import Op
from ..operands import Number, Params, Shape
from .code import TYPES
from .errors import JitError
from .program import Instruction, Kind, Layout, is_dense

MAX_INSTRUCTIONS = 2_000_000
MANY_SCALARS = 8


def too_long(limit: int, what: str = "ops") -> JitError:
    return JitError(
        f"the function has more than {limit:,} {what}. Compile the body of its loop, or use "
        "Tensors in place of many Values"
    )


class Listing(ABC):
    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.finished = False
        self.defers = True  # whether ops on scalars wait, to be rolled
        self.failure: JitError | None = None  # raised at the end, even if the function caught it
        self.changed_in_place: Any = None  # the array of the latest `-=` or the like
        self.window_work = 0  # multiplications so far in convolutions
        self._known: dict[tuple[Any, ...], Instruction] = {}

    def add(
        self,
        kind: Kind,
        op: Op | None,
        args: tuple[Instruction, ...],
        shape: Shape,
        dtype: np.dtype[Any],
        detail: Any = None,
    ) -> Instruction:
        """An instruction; the same one again if it was asked for before."""
        key = (kind, op, args, shape, dtype, detail)
        found = self._known.get(key)
        if found is None:
            found = self._known[key] = self.append(Instruction(*key))
        return found

    def append(self, instruction: Instruction) -> Instruction:
        if instruction.dtype not in TYPES:
            raise JitError(f"{instruction.dtype} is not compiled. Use float32 or float64")
        if len(self.instructions) >= MAX_INSTRUCTIONS:
            raise too_long(MAX_INSTRUCTIONS)
        self.instructions.append(instruction)
        return instruction

    def view(self, x: Instruction, shape: Shape, layout: Layout) -> Instruction:
        base = x.base
        if shape == base.shape and not layout.offset and is_dense(shape, layout.strides):
            return base
        return self.add("view", None, (base,), shape, x.dtype, layout)

    # These take and give stand-ins, and `record.Builder` has them.

    @abstractmethod
    def constant(self, value: Number) -> Number: ...
    @abstractmethod
    def lift(self, x: Number) -> Number: ...
    @abstractmethod
    def entries(self, vector: Number) -> list[Number]: ...
    @abstractmethod
    def require(self, holds: Number, outcome: object = None) -> None: ...
    @abstractmethod
    def apply(self, op: Op, operands: Sequence[Number], params: Params) -> Number: ...
    @abstractmethod
    def call(self, function: Callable[..., Number], operands: Sequence[Number]) -> Number: ...
    @abstractmethod
    def inline_or_call(
        self, function: Callable[..., Number], operands: Sequence[Number]
    ) -> Number: ...
