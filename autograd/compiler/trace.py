"""Runs a function on stand-ins. Nothing outside it changes: what it writes is noted, not done."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..frontend import slots
from ..frontend.tracing import Field, Tracer, held, hold
from ..gradients.basics import Gradients
from ..mode import mode, switch
from ..node import Node, new_record
from ..op import Op
from ..operands import Number, as_operand, quiet
from ..operands.tree import branches, is_plain_container, refill
from ..tensor import Tensor
from ..value import Untracked, Value
from .errors import Abandoned, JitError, Plainly
from .program import GIVEN, STATE, Access, Instruction
from .record import Builder
from .rolling.backward import RolledGradients, backpropagate_rolled
from .rolling.finish import finish
from .state.watch import Watch
from .traced import KeptTooLong, Traced, is_traced

_data = slots.NUMBERS["data"].__get__
_LOOKED_UP = (
    "what ag.lookup gives is a copy here, to compute with. To change an item, compare it or read "
    "its .grad, use items[index]"
)
STATIC = (type(None), bool, int, float, str, bytes, np.generic, np.dtype, range)


@dataclass
class Result:
    """One leaf of what the function returned."""

    data: Traced
    node: Node | None = None  # if it was a node
    grad: Traced | None = None
    given: str | None = None  # if it is the caller's own array, the variable that holds it


@dataclass
class Fixed:
    """What every call assigns as it is, even if it is a list."""

    value: Any


class Trace(Tracer):
    """The `Tracer` that the engine reports to. A node made inside holds a `Traced`; any other
    node is state, which each call of the compiled function must read afresh."""

    def __init__(self) -> None:
        self.builder = Builder()
        self.arguments: set[Node] = set()
        self.passed: dict[Instruction, str] = {}  # the arrays among the arguments
        self.result: Any = None
        self.compares_nodes = False
        self.instructions: list[Instruction] = []  # these two are set by `finish`
        self.accesses: list[Access] = []
        self._results: list[Result] = []
        self._late: dict[Node, RolledGradients] = {}  # nodes whose `.grad` is found on request
        self._claimed: dict[int, Any] = {}
        self._stand_ins: set[Node] = set()
        self._lists: list[tuple[list[Any], list[Any]]] = []  # lent, each with what it held
        self._is_rolling = False
        self._accesses: dict[tuple[Node, Field], Access] = {}
        self._current: dict[tuple[Node, Field], Traced | None] = {}

    def adopt(self, data: Number) -> Traced:
        data = self.builder.lift(data)
        return data if type(data.example) is float else data.copy()  # type: ignore[no-any-return]

    def operate(self, op: Op, *operands: Number) -> Number:
        """What `op(*operands)` would do, in a tenth of the calls."""
        builder, sources, values, args, examples = self.builder, [], [], [], []
        tracked = varies = False
        for x in operands:
            kind, source = type(x), None
            if kind is Value or kind is Untracked:
                if kind is Value:
                    source, tracked = x, True
                value = _data(x)
                if type(value) is not Traced:
                    value = self._current.get((x, "data"))
                    value = self._state(x, "data") if value is None else value
            elif kind is float or kind is int:
                value = builder.constant(float(x))
            elif kind is Traced and type(x.example) is float:
                value = x
            else:
                return op(*operands)
            if value.builder is not builder:
                raise KeptTooLong()
            number = value.instruction
            number.example = value.example
            varies = varies or number.kind != "constant"
            sources.append(source)
            values.append(value)
            args.append(number)
            examples.append(value.example)
        if not varies:
            return op(*operands)
        try:
            example = op.scalar(*examples)  # type: ignore[misc]
        except (ArithmeticError, ValueError):
            example = op(*examples)
        out = builder.scalar(op, tuple(args), example)
        if not (tracked and mode.recording):
            return Value.made_by(None, out)
        return Value.made_by(new_record((op, operands, sources, values, {}, out, None)), out)

    def backpropagate(
        self, order: list[Node], seeds: Gradients, leaves: Collection[Node]
    ) -> Gradients | None:
        if self._is_rolling:
            return None
        self._is_rolling = True
        try:
            return backpropagate_rolled(self.builder, order, seeds, leaves)
        finally:
            self._is_rolling = False

    def deliver(self, gradients: Gradients, nothing: float) -> None:
        with self.builder.watch.paused():
            for node, g in gradients.items():
                if g is not nothing:
                    earlier = self.read(node, "grad") if node.op is None else None
                    node.grad = g if earlier is None or _is_zero(earlier) else earlier + g
        if isinstance(gradients, RolledGradients):
            self._late.update(dict.fromkeys(gradients.rolled, gradients))

    def stands_in(self, result: Any) -> None:
        if isinstance(result, Node):
            self._stand_ins.add(result)
        elif isinstance(result, list | tuple):
            self._lists.append((result, list(result)))  # type: ignore[arg-type]
            for item in result:
                self.stands_in(item)
        elif type(result) is Traced:
            result.borrowed = True

    def _refuse_stand_in(self, node: Node) -> None:
        if node in self._stand_ins:
            raise JitError(_LOOKED_UP)

    def operand(self, node: Node) -> Traced:
        data = held(node, "data") if is_traced(node) else self._state(node, "data")
        assert data is not None
        if not isinstance(node, Tensor):
            return data
        return Traced(data.builder, data.instruction, np.asarray(data.example))

    def read(self, node: Node, field: Field) -> Number:
        if not is_traced(node):
            return self._state(node, field)
        if field == "grad":
            self._refuse_stand_in(node)
            self._catch_up(node)
        return held(node, field)

    def _catch_up(self, node: Node) -> None:
        if node in self._late and (g := self._late.pop(node).of(node)) is not None:
            hold(node, "grad", self.adopt(g))

    def write(self, node: Node, field: Field, value: Number) -> None:
        value = None if value is None else self.adopt(value)
        changed, self.builder.changed_in_place = self.builder.changed_in_place, None
        if is_traced(node):
            if field == "grad":
                self._late.pop(node, None)
            else:
                self._refuse_stand_in(node)
            hold(node, field, value)
            return
        key = (node, field)
        access = self._accesses.setdefault(key, Access(node, field))
        # After `p.data -= step`, it is still the same array.
        same = changed is self._current.get(key) is not None
        same = same and getattr(value, "instruction", None) is changed.instruction
        if not same:
            self._current[key], access.rebound = value, True

    def compare(self, *nodes: Node) -> None:
        self.compares_nodes = True
        for node in nodes:
            self._refuse_stand_in(node)
            self.operand(node)  # an argument that is also one of these is then noticed

    def _state(self, node: Node, field: Field) -> Traced | None:
        key = (node, field)
        if key not in self._current:
            example = held(node, field)
            if example is not None and isinstance(node, Tensor):
                example = np.asarray(example)
            origin = GIVEN if node in self.arguments else STATE
            origin = origin if isinstance(node, Value) else None  # type: ignore[assignment]
            first = None if example is None else self.builder.input(example, origin)
            self._current[key] = first
            before = None if first is None else first.instruction
            self._accesses[key] = Access(node, field, read=True, before=before)
        return self._current[key]

    @quiet
    def run(self, function: Any, args: Any, kwargs: Any, watch: Watch) -> None:
        self.builder.watch = watch
        try:
            with switch(tracer=self), watch.following():
                self.result = self._as_results(function(*args, **kwargs))
                if any([*map(id, now)] != [*map(id, was)] for now, was in self._lists):
                    raise JitError(_LOOKED_UP)
                if self.builder.failure is not None:  # the function caught it, and went on
                    raise self.builder.failure
        except Abandoned as abandoned:
            raise abandoned.args[0] from None
        finally:
            self.builder.watch = None

    @quiet
    def finish(self) -> None:
        """Lower the recording. After this, it is an error to compute with its stand-ins."""
        builder = self.builder
        self.accesses = self.touched()
        results = [x for r in self._results for x in (r.data, r.grad) if x is not None]
        written = [a.after for a in self.accesses if a.written and a.after is not None]
        self.instructions = finish(builder, [x.instruction for x in results] + written)
        for x in results:
            x.instruction = builder.home(x.instruction)
        for access in self.accesses:
            access.after = access.after and builder.home(access.after)
        for twin in self.arguments:
            hold(twin, "data", builder.constant(held(twin, "data")))
        builder.finished = True

    def _as_results(self, x: Any) -> Any:
        if id(x) in self.builder.watch.reach.seen and not isinstance(x, Node):  # from outside
            return Fixed(x)
        if (inside := branches(x)) is None:
            return self.as_result(x)
        if not is_plain_container(x):
            raise Plainly(f"the function returns a {type(x).__name__}. Return a dict or a tuple")
        self.claim(x)
        return refill(x, [self._as_results(item) for _, item in inside])

    def claim(self, container: Any) -> None:
        """A compiled call makes this anew for the place that it ends up in, so that must be one."""
        if id(container) in self._claimed and not isinstance(container, tuple):
            raise Plainly("the function leaves one list or dict in two places. Return it once")
        self._claimed[id(container)] = container

    def as_result(self, leaf: Any) -> Any:
        if isinstance(leaf, Node):
            if not is_traced(leaf):
                return leaf
            self._catch_up(leaf)
            return self._result(self.operand(leaf), leaf, held(leaf, "grad"))
        if type(leaf) is Traced:
            if leaf.borrowed and leaf.instruction in self.passed and leaf.builder is self.builder:
                return Result(leaf, given=self.passed[leaf.instruction])
            return self._result(leaf)
        if type(leaf) is np.ndarray:
            return self._result(as_operand(leaf, "jit: the result"))
        if isinstance(leaf, STATIC):
            return leaf
        if hasattr(leaf.__class__, "__array__"):
            raise Plainly(f"the function returns a {leaf.__class__.__name__}. Return an array")
        raise JitError(
            f"the function returned a {type(leaf).__name__}. Return nodes, arrays and numbers, "
            "or lists, tuples and dicts of them"
        )

    def _result(self, data: Number, node: Node | None = None, grad: Number = None) -> Result:
        lift = self.builder.lift
        self._results.append(
            Result(lift(data).copy(), node, None if grad is None else lift(grad).copy())
        )
        return self._results[-1]

    def touched(self) -> list[Access]:
        """What the function read from the nodes outside it, and what it left in them."""
        for key, access in self._accesses.items():
            current = self._current[key]
            access.after = None if current is None else current.instruction
            access.written = access.after is not access.before if access.read else True
        return list(self._accesses.values())


def _is_zero(x: Number) -> bool:
    return (
        x.instruction.kind == "constant" and type(x.example) is float and not x.example
        if type(x) is Traced
        else x == 0
    )
