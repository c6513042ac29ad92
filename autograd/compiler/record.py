"""Builds a program op by op. It inlines fused ops, folds constants and drops repeated work."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from ..op import Op
from ..operands import PYTHON_NUMBERS, Number, Operand, Params, dtype_of, quiet, shape_of
from ..operands.snapshot import read_only, snapshot
from ..operands.tree import refill
from ..ops.elementwise import cast, multiply
from ..ops.indexing import gather
from . import lower
from .code import BOOL
from .errors import Abandoned, JitError, Spot, users_spot
from .listing import Listing
from .program import Instruction, Layout, ScalarOp, guard
from .shortcuts import SHORTCUTS
from .traced import KeptTooLong, Traced

FLOAT = np.dtype(float)
_SCALARS = PYTHON_NUMBERS | {np.float64, np.bool_}
_new, _layout = object.__new__, partial(tuple.__new__, Layout)


class Builder(Listing):
    def __init__(self) -> None:
        super().__init__()
        self.decisions: list[tuple[Spot, object]] = []  # each guard's line, and how it came out
        self.homes: dict[Instruction, Instruction] = {}  # what has since taken the place of each
        self.settled: set[Instruction] = set()  # behind these, nothing is waiting
        self.rolled: list[tuple[int, str]] = []  # each array op, with the scalar ops that it does
        self.watch: Any = None  # of Python's state, while the function runs

    def number(self, example: float, origin: str) -> Traced:
        """An input that is a Python float."""
        x = _new(Instruction)
        x.kind, x.op, x.args, x.detail = "input", None, (), origin
        x.shape, x.dtype, x.size, x.example = (), FLOAT, 1, example
        self.instructions.append(x)
        return Traced(self, x, example)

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
            self._known[key], found.example = found, value
        return Traced(self, found, found.detail)

    def lift(self, x: Number) -> Traced:
        if type(x) is not Traced:
            return self.constant(x)
        if x.builder is not self or self.finished:
            raise KeptTooLong()
        return x

    def apply(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        if op is guard:  # of a test that was put off, or of a vector of them
            (holds,) = operands
            self.require(holds.all() if holds.shape else holds)
            return holds
        if op is cast and params["dtype"] is float is type(operands[0].example):
            return operands[0]  # the commonest op of a scalar graph changes nothing
        if (
            self.defers
            and op.elementwise
            and not params
            and (later := self._defer(op, operands)) is not None
        ):
            return later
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
        try:
            example = op(*examples, **params)
        except IndexError as error:
            if op is gather:
                self._note_failure(error)
            raise
        if op is multiply and type(example) is int and varies:  # Python's integers never overflow
            if abs(example) >= 2**62:
                raise JitError("a product of traced integers is too large. Pass a float")
            self.require(abs(args[0] * (args[1] * 1.5)) < 1.5 * 2**62)
        # `where(c, 1, x)` is an int or a float as c falls, but a program has one type.
        if type(example) in (int, bool) and op.rules and float in map(type, examples):
            example = float(example)
        empty = type(example) is np.ndarray and not example.size
        if not varies or (empty and op is not gather):  # a mask may select something next time
            return self.constant(example)
        instruction = None if empty else lower.lower(self, op, args, params, example)
        if instruction is None:
            return self.call(op, args, params)
        result = Traced(self, instruction, example)
        if op in lower.VIEWS and type(example) is np.ndarray:
            args[0].lend(result)
        return result

    def _defer(self, op: Op, operands: Sequence[Number]) -> Traced | None:
        """Record an op on scalars as it is. None if it is some other op."""
        varies = False
        for x in operands:
            if type(x) is Traced:
                if x.instruction.shape or x.instruction.dtype.char not in "d?lq":
                    return None
                varies = varies or x.instruction.kind != "constant"
            elif type(x) not in _SCALARS:
                return None
        if not varies:
            return None
        given = [self.lift(x) for x in operands]
        try:
            example = op(*[x.example for x in given])
        except ArithmeticError:  # its formula divides Python's floats; in primitives, that is IEEE
            return None
        if (
            type(example) in (int, bool)
            and op.rules
            and any(type(x.example) is float for x in given)
        ):
            example = float(example)  # as in `apply`
        dtype = dtype_of(example)
        integers = [x.dtype.kind == "i" and x.instruction.kind != "constant" for x in given]
        if dtype != FLOAT and (dtype != BOOL or op.rules or any(integers)):
            return None
        args = []
        for x, is_integer in zip(given, integers, strict=True):
            x = cast(x, dtype=float) if is_integer else x
            x.instruction.example = x.example
            args.append(x.instruction)
        if dtype == FLOAT:
            later = _new(ScalarOp)
            later.op, later.args, later.example = op, tuple(args), example
            return Traced(self, self.append(later), example)
        test = self.add("scalar", op, tuple(args), (), BOOL)  # one guard serves for equal tests
        test.example = example
        return Traced(self, test, example)

    def entries(self, vector: Traced) -> list[Traced]:
        """Each entry as a Python number."""
        whole, numbers = self.lift(vector).instruction, vector.example.tolist()
        if whole.kind == "constant":
            return list(map(self.constant, numbers))
        base, (start, (stride,)) = (whole.base,), whole.layout
        found = []
        for i, number in enumerate(numbers):
            x = _new(Instruction)
            x.kind, x.op, x.args, x.detail = "view", None, base, _layout((start + i * stride, ()))
            x.shape, x.dtype, x.size, x.example = (), whole.dtype, 1, number
            self.instructions.append(x)
            found.append(Traced(self, x, number))
        return found

    def home(self, x: Instruction) -> Instruction:
        while x in self.homes:
            x = self.homes[x]
        return x

    def _note_failure(self, error: Exception) -> None:
        """If the function catches this and goes on, it has branched where no guard can follow."""
        self.failure = JitError(
            f"the function catches a {type(error).__name__} that depends on the numbers. "
            "Test for the case with `if`"
        )

    def require(self, holds: Traced, outcome: object = None) -> None:
        """The rest of the recording is right only in calls where `holds` is true."""
        condition, known = self.lift(holds).instruction, len(self._known)
        if condition.kind == "scalar" and self.defers:
            self.add("scalar", guard, (condition,), (), BOOL).example = True
        elif condition.kind != "constant":
            self.add("map", guard, (condition,), (), condition.dtype, condition.dtype)
        if len(self._known) > known:
            self.decisions.append((users_spot(), outcome))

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
            if isinstance(example, Operand):
                raise JitError(
                    "a custom op that runs in NumPy uses a traced value that is not one of its "
                    "inputs. Make it an input, with None for its rule"
                )
            if np.asarray(example).dtype.kind not in "fiub":
                raise JitError(
                    f"{name} gives {type(example).__name__}, not real numbers. "
                    "Call it outside the compiled function"
                )
            viewed = [x for x in args if np.may_share_memory(x.example, example)]
            example = example if np.isscalar(example) else np.array(example)
            sources = tuple(x.instruction for x in args)
            shape, dtype = shape_of(example), dtype_of(example)
            made = self.append(Instruction("call", Op(name, run), sources, shape, dtype, run))
            result = Traced(self, made, example) if made.size else self.constant(example)
            for x in viewed:
                x.lend(result)
            return result

        name = function.__name__
        try:
            with self.watch.apart(function) if self.watch else nullcontext():
                result = run(*(np.asarray(x.example) for x in args))
        except Exception as error:
            self._note_failure(error)
            raise
        if not isinstance(result, tuple | list):
            return record(run, result)
        parts = [record(_part(run, i), part) for i, part in enumerate(result)]
        return refill(result, parts)

    def inline_or_call(self, function: Callable[..., Number], operands: Sequence[Number]) -> Number:
        length, failure = len(self.instructions), self.failure
        protected = [x.copy() if type(x) is Traced else x for x in operands]
        try:
            return function(*protected)
        except (TypeError, AttributeError, ValueError, ArithmeticError, Abandoned):
            undone = set(self.instructions[length:])  # if it is at fault, it will raise again
            del self.instructions[length:]
            self.failure = failure
            self._known = {key: x for key, x in self._known.items() if x not in undone}
        return self.call(function, operands)


def _part(run: Callable[..., Number], i: int) -> Callable[..., Number]:
    return lambda *arrays: run(*arrays)[i]


def _as_given(array: Number, form: type) -> Number:
    """An array of the program, as the plain function would hold it; and safe from writes."""
    return read_only(array) if form is np.ndarray else form(array[()])
