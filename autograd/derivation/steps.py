"""Runs f once, and notes each step.

The recorded graph will not do here: it keeps a comparison, a label or a maximum that was taken
as a constant only as numbers, and a formula has to know where they came from.
"""

from __future__ import annotations

import inspect
import math
import sys
import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..frontend.numpy_functions import CONSTANT
from ..frontend.operators import ArrayMethods
from ..mode import switch
from ..node import Node, data_of
from ..op import Op
from ..operands import Array, Number, Params, Shape, as_operand, dtype_of, quiet, shape_of
from ..operands.tree import leaves, tree_map
from ..ops import logic
from ..ops.elementwise import identity
from .inputs import Signature, is_ours
from .textbook import spelt_out

MAX_STEPS = 1000


class TooLarge(ValueError):
    """The function is past one of `derive`'s limits."""


class RunStep(ArrayMethods[Any]):
    """An input, a constant, or an op on earlier steps; with its value in this run."""

    _rank = 30  # above a node's

    def __init__(
        self,
        run: FormulaRun,
        value: Number,
        op: Op | None = None,
        args: Sequence[RunStep] = (),
        params: Params | None = None,
    ) -> None:
        self.run, self.value, self.op = run, value, op
        self.args, self.params = args, params or {}
        self.name: str | None = None
        self.of_a_node = False  # whose numbers may change, and so are never a literal
        self.from_array: bool = any(x.from_array for x in args) if op else bool(self.shape)
        self.tracked: bool = op is not None and bool(op.rules) and any(x.tracked for x in args)
        self.users: list[RunStep] = []  # among the steps that the result needs
        self.number = len(run.steps)
        run.steps.append(self)
        if self.number >= MAX_STEPS:
            raise TooLarge(f"derive: f takes more than {MAX_STEPS:,} steps. Derive a part of it")

    @property
    def shape(self) -> Shape:
        return shape_of(self.value)

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.value)

    def _apply(self, op: Op, operands: Sequence[Number], params: Params) -> RunStep:
        self.run.read_names()
        args = [self.run.step_for(x) for x in operands]
        value = op(*[x.value for x in args], **params)  # which raises what f would raise
        simpler = spelt_out(op, args, params, shape_of(value))
        return RunStep(self.run, value, op, args, params) if simpler is None else simpler

    def detach(self) -> RunStep:
        return logic.constant(self)  # type: ignore[no-any-return]

    data = property(detach)

    def _peek(self) -> Number:
        return self.value

    def __bool__(self) -> bool:
        outcome = bool(self.value)
        # The engine only asks about arrays to check them, or to choose between equal forms.
        if not (self.from_array and is_ours(sys._getframe(1).f_globals)):
            self.run.branches.append((self, outcome))
        return outcome

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        """Labels may index an array of the user's own, as in np.eye(C)[y]."""
        if self.tracked:
            raise TypeError(
                "derive: f turns a quantity into a plain number or array, and its gradient cannot "
                "follow. Use ag.exp or np.exp for math.exp, and ag.stack for np.array"
            )
        self.run.escaped.add(self)
        return np.array(self.value, dtype)

    def __float__(self) -> float:
        return float(self.__array__())

    def __int__(self) -> int:
        return int(self.item())

    def _no_rule(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Number:
        """As for a node: where no gradient is at stake, NumPy can have the plain numbers."""
        given = [x for x in leaves((args, kwargs)) if isinstance(x, RunStep)]
        if function not in CONSTANT and any(x.tracked for x in given):
            return super()._no_rule(function, args, kwargs)
        self.run.escaped.update(given)
        args, kwargs = tree_map(lambda x: x.value if isinstance(x, RunStep) else x, (args, kwargs))
        return function(*args, **kwargs)

    def item(self) -> Number:
        self.run.escaped.add(self)
        return np.asarray(self.value).item()


class FormulaRun:
    """The steps of one call. `values` replace the inputs of the example."""

    @quiet
    def __init__(self, signature: Signature, values: Sequence[Number], wanted: Sequence[int]):
        self.values = values
        self.steps: list[RunStep] = []
        self.branches: list[tuple[RunStep, bool]] = []  # what each `if` asked, and its answer
        self.escaped: set[RunStep] = set()  # steps whose numbers went on in plain code
        self.whole_numbers: dict[str, int] = {}  # f's variables that may hold a size
        self._constants: dict[int, tuple[Any, RunStep]] = {}
        self._frames: dict[Any, None] = {}

        self.inputs = [RunStep(self, value) for value in values]
        for i in wanted:
            self.inputs[i].tracked = True
        pairs = list(zip(self.inputs, signature.inputs, strict=True))
        for step, given in pairs:
            step.name = given.name
        with switch(differentiating=True):  # so that a compiled function runs as the plain one
            result = signature.call([given.value if given.fixed else step for step, given in pairs])
        self.output = self._result(result)
        self._name_variables()
        self._frames.clear()

    def _result(self, result: Any) -> RunStep:
        try:
            if isinstance(result, tuple):
                raise TypeError
            step = self.step_for(as_operand(result))
        except (TypeError, ValueError):
            raise TypeError(
                f"derive: f must return one number or one array, got {type(result).__name__}"
            ) from None
        return step if step.op else identity(step)

    def step_for(self, x: Number) -> RunStep:
        if isinstance(x, RunStep):
            return x
        if not shape_of(x) and not isinstance(x, Node):
            return RunStep(self, x)
        known = self._constants.get(id(x))
        if known is None or not np.array_equal(known[1].value, data_of(x), equal_nan=True):
            step = RunStep(self, np.array(data_of(x)))
            step.name = x.label if isinstance(x, Node) else None
            step.of_a_node = isinstance(x, Node)
            known = self._constants[id(x)] = x, step
        return known[1]

    def read_names(self) -> None:
        """Look at the variables of f and its helpers, before any of them is assigned again."""
        frames = []
        for frame, _ in traceback.walk_stack(inspect.currentframe()):
            if frame.f_code is Signature.call.__code__:
                break
            if not is_ours(frame.f_globals):
                frames.append(frame)
        self._frames.update(dict.fromkeys(reversed(frames)))
        self._name_variables()
        self._frames = dict.fromkeys(reversed(frames))  # a helper that has returned is done with

    def _name_variables(self) -> None:
        for frame in self._frames:
            for name, x in frame.f_locals.items():
                if type(x) is int:
                    self.whole_numbers[name] = x
                elif type(x) is list and len(x) < MAX_STEPS:
                    for i, item in enumerate(x):
                        self._name(item, f"{name}{i}")
                elif frame.f_code.co_name[0] != "<" or frame.f_code.co_name == "<lambda>":
                    self._name(x, name)

    def _name(self, x: Any, name: str) -> None:
        step = x if isinstance(x, RunStep) else self._constants.get(id(x), (None, None))[1]
        if step is not None and step.name is None and name.isidentifier() and name[0] != "_":
            step.name = name

    def needed(self) -> list[RunStep]:
        """The steps behind the result and the branches, in order. Each learns of its `users`."""
        needed = {self.output, *(step for step, _ in self.branches)}
        for step in self.steps:
            step.users = []
        for step in reversed(self.steps):
            for arg in step.args if step in needed else ():
                needed.add(arg)
                arg.users.append(step)
        return [step for step in self.steps if step in needed]

    @property
    def surprises(self) -> int:
        """How often f looked at numbers, which a formula cannot do."""
        return len(self.branches) + len(self.escaped)

    @property
    def ops(self) -> list[Any]:
        """All that two runs share if they are one formula, but for its constants."""
        steps = [
            (x.op, [arg.number for arg in x.args], repr({**x.params, "shape": None}))
            for x in self.steps
        ]
        return [steps, [(x.number, outcome) for x, outcome in self.branches], self.output.number]

    @property
    def outline(self) -> list[Any]:
        """That, and which axes are broadcast."""
        return [self.ops, [[size == 1 for size in x.shape] for x in self.steps]]

    @property
    def work(self) -> int:
        """About how many operations on single numbers the run took."""
        products = (x for x in self.steps if x.op is not None and x.op.name == "matmul")
        more = sum(x.size * x.args[0].shape[-1] for x in products)
        return more + sum(math.prod(x.shape) for x in self.steps)
