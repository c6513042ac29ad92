"""Runs a function on stand-ins. No node outside it changes: what it writes is noted, not done."""

from __future__ import annotations

import sys
from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from ..frontend import slots
from ..frontend.tracing import Field, Tracer, held, hold
from ..gradients.basics import Gradients
from ..mode import mode, switch
from ..node import Node, new_record
from ..op import Op
from ..operands import Number, quiet
from ..tensor import Tensor
from ..value import Untracked, Value, operator_node
from .errors import Abandoned, JitError
from .listing import MAX_INSTRUCTIONS, too_long
from .program import GIVEN, STATE, Access, Instruction, ScalarOp
from .results import Results
from .rolling.backward import RolledGradients, backpropagate_rolled
from .rolling.finish import finish
from .state.untraced import untraced
from .state.watch import Watch
from .traced import KeptTooLong, Traced

_new = object.__new__
_data, _grad = (slots.NUMBERS[field].__get__ for field in ("data", "grad"))
_BUSY = ("operate", "read", "write", "deliver", "order")
_LOOKED_UP = (
    "what ag.lookup gives is a copy here, to compute with. To change an item, compare it or read "
    "its .grad, use items[index]"
)


class Trace(Tracer, Results):
    """The `Tracer` that the engine reports to. A node made inside holds a `Traced`; any other
    node is state, which each call of the compiled function must read afresh."""

    def __init__(self) -> None:
        super().__init__()
        self.arguments: set[Node] = set()
        self.compares_nodes = False
        self.result: Any = None
        self.instructions: list[Instruction] = []  # these two are set by `finish`
        self.accesses: list[Access] = []
        # Of the nodes from outside: what they held when first read, and what they hold now.
        self._first: dict[tuple[Node, Field], Instruction | None] = {}
        self._current: dict[Field, dict[Node, Any]] = {"data": {}, "grad": {}}
        self._rebound: set[tuple[Node, Field]] = set()
        self._late: dict[Node, RolledGradients] = {}  # nodes whose `.grad` is found on request
        self._stand_ins: set[Node] = set()
        self._lists: list[tuple[Any, list[Any]]] = []  # that stand in, each with what it held
        self._is_rolling = False

    @quiet
    def run(self, function: Any, args: Any, kwargs: Any, watch: Watch) -> None:
        self.builder.watch = watch
        # A scalar model calls these some hundred thousand times.
        vars(self).update({name: partial(untraced, getattr(self, name)) for name in _BUSY})
        try:
            with switch(tracer=self), watch.following():
                self.result = self.as_results(function(*args, **kwargs), watch.reach.seen)
                if any([*map(id, now)] != [*map(id, was)] for now, was in self._lists):
                    raise JitError(_LOOKED_UP)
                if self.builder.failure is not None:  # the function caught it, and went on
                    raise self.builder.failure
        except Abandoned as abandoned:
            raise abandoned.args[0] from None
        finally:
            self.builder.watch = None
            for name in _BUSY:
                del vars(self)[name]
        for field, nodes in self._current.items():
            for node, now in nodes.items():
                after, key = None if now is None else now.instruction, (node, field)
                before, read = self._first.get(key), key in self._first
                written = after is not before or not read
                self.accesses.append(
                    Access(node, field, read, before, written, key in self._rebound, after)
                )

    @quiet
    def finish(self) -> None:
        """Lower the recording. After this, it is an error to compute with its stand-ins."""
        builder, results = self.builder, self.wanted
        written = [a for a in self.accesses if a.written and a.after is not None]
        wanted = [x.instruction for x in results] + [a.after for a in written if a.after]
        self.instructions = finish(builder, wanted)
        for x in results:
            x.instruction = builder.home(x.instruction)
        for access in written:
            access.after = access.after and builder.home(access.after)
        for twin in self.arguments:
            hold(twin, "data", builder.constant(held(twin, "data")))
        builder.finished = True

    def adopt(self, data: Number) -> Traced:
        data = self.builder.lift(data)
        return data if type(data.example) is float else data.copy()  # type: ignore[no-any-return]

    def operand(self, node: Node) -> Traced:
        data: Traced = self.read(node, "data")
        if not isinstance(node, Tensor):
            return data
        return Traced(data.builder, data.instruction, np.asarray(data.example))

    def read(self, node: Node, field: Field) -> Number:
        if type(_data(node)) is Traced:  # made inside
            if field == "data":
                return _data(node)
            if node in self._stand_ins:
                raise JitError(_LOOKED_UP)
            return self.numbers_of(node)[1]
        current = self._current[field]
        if node not in current:
            example = _data(node) if field == "data" else _grad(node)
            first: Traced | None
            if isinstance(node, Value):
                first = self.builder.number(example, GIVEN if node in self.arguments else STATE)
            else:
                first = None if example is None else self.builder.input(np.asarray(example))
            current[node] = first
            self._first[node, field] = None if first is None else first.instruction
        return current[node]

    def write(self, node: Node, field: Field, value: Number) -> None:
        builder = self.builder
        value = None if value is None else self.adopt(value)
        changed, builder.changed_in_place = builder.changed_in_place, None
        if type(_data(node)) is Traced:
            if field == "data" and node in self._stand_ins:
                raise JitError(_LOOKED_UP)
            if field == "grad":
                self._late.pop(node, None)
            hold(node, field, value)
            return
        # After `p.data -= step`, it is still the same array.
        same = changed is self._current[field].get(node) is not None
        if not (same and getattr(value, "instruction", None) is changed.instruction):
            self._current[field][node] = value
            self._rebound.add((node, field))

    def compare(self, *nodes: Node) -> None:
        if not self._stand_ins.isdisjoint(nodes):
            raise JitError(_LOOKED_UP)
        self.compares_nodes = True
        for node in nodes:
            self.operand(node)  # an argument that is also one of these is then noticed

    def stands_in(self, result: Any) -> None:
        if isinstance(result, Node):
            self._stand_ins.add(result)
        elif isinstance(result, list | tuple):
            self._lists.append((result, list(result)))
            for item in result:
                self.stands_in(item)
        elif type(result) is Traced:
            result.borrowed = True

    def operate(self, op: Op, *operands: Number) -> Number:
        """What `op(*operands)` would do, for `Value`s and Python's numbers."""
        builder, current = self.builder, self._current["data"]
        sources: list[Any] = []
        values, args, examples, varies, tracked = [], [], [], False, False
        for x in operands:
            kind = type(x)
            if kind is Value or kind is Untracked:
                value = _data(x)
                if type(value) is not Traced:
                    value = current[x] if x in current else self.read(x, "data")
            elif kind is float or kind is int:
                value = builder.constant(float(x))
            elif kind is Traced and type(x.example) is float:
                value = x
            else:  # it may be the user's own kind of array
                return sys.call_tracing(op, operands)
            if value.builder is not builder:
                raise KeptTooLong()
            number = value.instruction
            if type(number) is not ScalarOp:
                number.example = value.example
            varies = varies or number.kind != "constant"
            tracked = tracked or kind is Value
            sources.append(x if kind is Value else None)
            values.append(value)
            args.append(number)
            examples.append(value.example)
        if not varies:
            return op(*operands)
        try:
            example = op.scalar(*examples)  # type: ignore[misc]
        except (ArithmeticError, ValueError):
            example = op(*examples)

        number, out = _new(ScalarOp), _new(Traced)
        number.op, number.args, number.example = op, tuple(args), example
        out.builder, out.instruction, out.example = builder, number, example
        out.borrowed, out.views = False, ()
        builder.instructions.append(number)
        if len(builder.instructions) > MAX_INSTRUCTIONS:
            raise too_long(MAX_INSTRUCTIONS)
        if not tracked or not mode.recording:
            return Value.made_by(None, out)
        if op.arity == 2:
            return operator_node(op, out, *sources, *values)
        return Value.made_by(new_record((op, operands, sources, values, {}, out, None)), out)

    def backpropagate(
        self, order: list[Node], seeds: Gradients, leaves: Collection[Node]
    ) -> Gradients | None:
        if self._is_rolling:
            return None
        self._is_rolling = True
        try:
            return untraced(backpropagate_rolled, self.builder, order, seeds, leaves)  # type: ignore[no-any-return]
        finally:
            self._is_rolling = False

    def deliver(self, gradients: Gradients, nothing: float) -> None:
        for node, g in gradients.items():
            if g is not nothing:
                earlier = self.read(node, "grad") if node.op is None else None
                node.grad = g if earlier is None or _is_zero(earlier) else earlier + g
        if isinstance(gradients, RolledGradients):
            self._late.update(dict.fromkeys(gradients.rolled, gradients))

    def numbers_of(self, node: Node) -> tuple[Number, Number]:
        if node in self._late and (g := self._late.pop(node).of(node)) is not None:
            hold(node, "grad", self.adopt(g))
        return self.operand(node), _grad(node)


def _is_zero(x: Number) -> bool:
    if type(x) is Traced:
        x = x.example if x.instruction.kind == "constant" else None
    return type(x) is float and not x
