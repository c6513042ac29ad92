"""Builds a program op by op. It inlines fused ops, folds constants and drops repeated work."""

from __future__ import annotations

import hashlib
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..op import Op, Params
from ..operand import PYTHON_NUMBERS, Number, Operand, Shape, dtype_of, quiet, shape_of
from ..ops.elementwise import cast
from ..ops.indexing import gather
from ..snapshot import snapshot
from . import lower
from .code import TYPES
from .errors import JitError, users_line
from .program import Instruction, Kind, Layout, guard
from .shortcuts import SHORTCUTS
from .traced import Traced

MAX_INSTRUCTIONS = 500_000


class Builder:
    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.finished = False
        self.branch_line: str | None = None  # the latest `if` on a traced value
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
            raise JitError(
                f"the function has more than {MAX_INSTRUCTIONS:,} ops. Compile the body of its "
                "loop, or use Tensors in place of many Values"
            )
        self.instructions.append(instruction)
        return instruction

    def input(self, example: Number) -> Traced:
        instruction = Instruction("input", None, (), shape_of(example), dtype_of(example))
        if not instruction.size:
            return self.constant(example)
        return Traced(self, self.append(instruction), example)

    def constant(self, value: Number) -> Traced:
        if type(value) in PYTHON_NUMBERS:
            key: tuple[Any, ...] = (repr(value),)  # which tells 1 from 1.0, and 0.0 from -0.0
        else:
            value = snapshot(value) if type(value) is np.ndarray else value
            bits = hashlib.sha1(np.ascontiguousarray(value).data, usedforsecurity=False).digest()
            key = (type(value), value.shape, value.dtype, bits)
        found = self._known.get(key)
        if found is None:
            array = np.asarray(value)
            dtype = array.dtype if array.dtype != object else np.dtype(float)  # a huge integer
            found = self.append(Instruction("constant", None, (), array.shape, dtype, value))
            self._known[key] = found
        return Traced(self, found, found.detail)

    def lift(self, x: Number) -> Traced:
        if type(x) is not Traced:
            return self.constant(x)
        if x.builder is not self or self.finished:
            raise JitError(
                "this value was made while tracing an earlier call, and kept. Return it from the "
                "function; or make the Tensor beforehand, and assign to its .data"
            )
        return x

    def apply(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        if op is cast and params["dtype"] is float is type(operands[0].example):
            return operands[0]  # the commonest op of a scalar graph changes nothing
        shortcut = SHORTCUTS.get(op)
        if shortcut is not None and (simpler := shortcut(*operands)) is not None:
            return simpler
        if op.kind != "primitive":
            result = op.evaluate(operands, params)
            return result.copy() if type(result) is Traced else result
        args, examples, varies = [], [], False
        for x in operands:
            x = self.lift(x)
            args.append(x)
            examples.append(x.example)
            varies = varies or x.instruction.kind != "constant"
        example = op(*examples, **params)
        # `where(c, 1, x)` is an int or a float as c falls, but a program has one type.
        if type(example) in (int, bool) and op.differentiable and float in map(type, examples):
            example = float(example)
        empty = type(example) is np.ndarray and not example.size
        if not varies or (empty and op is not gather):  # a mask may select something next time
            return self.constant(example)
        instruction = None if empty else lower.lower(self, op, args, params, example)
        if instruction is None:
            return self.call(op, args, params)
        result = Traced(self, instruction, example)
        if op in lower.VIEWS and type(example) is np.ndarray:
            args[0].views = (*(v for v in args[0].views if v() is not None), weakref.ref(result))
            result.borrowed = True
        return result

    def view(self, x: Instruction, shape: Shape, layout: Layout) -> Instruction:
        base = x.base
        if shape == base.shape and layout == base.layout:
            return base
        return self.add("view", None, (base,), shape, x.dtype, layout)

    def require(self, holds: Traced) -> None:
        """The rest of the recording is right only in calls where `holds` is true."""
        condition = self.lift(holds).instruction
        if condition.kind != "constant":
            self.add("map", guard, (condition,), (), condition.dtype, condition.dtype)
            self.branch_line = self.branch_line or users_line()

    def call(
        self, function: Callable[..., Number], operands: Sequence[Number], params: Any = None
    ) -> Number:
        """Record a call to Python. Each later call must give results of the same shapes."""
        args = [self.lift(x) for x in operands]
        forms = [type(x.example) for x in args]

        @quiet
        def run(*arrays: Number) -> Number:
            return function(*map(_as_given, arrays, forms), **(params or {}))

        def record(run: Callable[..., Number], example: Number) -> Traced:
            if isinstance(example, Operand) or np.asarray(example).dtype.kind not in "fiub":
                raise JitError(
                    f"{function.__name__} gave {type(example).__name__}, not plain numbers. "
                    "Call it outside the compiled function"
                )
            example = example if np.isscalar(example) else np.array(example)
            sources = tuple(x.instruction for x in args)
            shape, dtype = shape_of(example), dtype_of(example)
            made = self.append(Instruction("call", Op(name, run), sources, shape, dtype, run))
            return Traced(self, made, example) if made.size else self.constant(example)

        name = function.__name__
        result = run(*(np.asarray(x.example) for x in args))
        if not isinstance(result, tuple | list):
            return record(run, result)
        parts = [record(_part(run, i), part) for i, part in enumerate(result)]
        return getattr(result, "_make", type(result))(parts)

    def inline_or_call(self, function: Callable[..., Number], operands: Sequence[Number]) -> Number:
        length = len(self.instructions)
        protected = [x.copy() if type(x) is Traced else x for x in operands]
        try:
            return function(*protected)
        except (TypeError, AttributeError, ValueError):  # if it is at fault, it will raise again
            undone = set(self.instructions[length:])
            del self.instructions[length:]
            self._known = {key: x for key, x in self._known.items() if x not in undone}
        return self.call(function, operands)


def _part(run: Callable[..., Number], i: int) -> Callable[..., Number]:
    return lambda *arrays: run(*arrays)[i]


def _as_given(array: Number, form: type) -> Number:
    """An array of the program, as the plain function would hold it; and safe from writes."""
    if form is not np.ndarray:
        return form(array[()])
    array = array.view()
    array.flags.writeable = False
    return array
