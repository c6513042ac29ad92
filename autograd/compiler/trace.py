"""Runs a function on stand-ins. Nothing outside it changes: what it writes is noted, not done."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..frontend.tracing import Field, Tracer, held, hold
from ..mode import switch
from ..node import Node
from ..operands import Number, as_operand, dtype_of, quiet, shape_of
from ..operands.tree import tree_map
from ..tensor import Tensor
from .errors import Abandoned, JitError, Plainly
from .program import Access, Instruction
from .record import Builder
from .state.watch import Watch
from .traced import Traced, is_traced

STATIC = (type(None), bool, int, float, str, bytes, np.generic, np.dtype, range)


@dataclass
class Result:
    """One leaf of what the function returned."""

    data: Traced
    node: Node | None = None  # if it was a node
    grad: Traced | None = None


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
        self.result: Any = None
        self.compares_nodes = False
        self._accesses: dict[tuple[Node, Field], Access] = {}
        self._current: dict[tuple[Node, Field], Traced | None] = {}

    def adopt(self, data: Number) -> Traced:
        data = self.builder.lift(data)
        return data if type(data.example) is float else data.copy()  # type: ignore[no-any-return]

    def operand(self, node: Node) -> Traced:
        data = held(node, "data") if is_traced(node) else self._state(node, "data")
        assert data is not None
        if not isinstance(node, Tensor):
            return data
        return Traced(data.builder, data.instruction, np.asarray(data.example))

    def read(self, node: Node, field: Field) -> Number:
        made_inside = is_traced(node)
        # A leaf's data is there for updates; an argument's, once it has a gradient.
        argument = node in self.arguments and node.requires_grad
        if field == "data" and (
            node.op is not None
            if made_inside
            else argument and (node, "grad") not in self._accesses
        ):
            raise JitError(
                ".data needs the numbers of a traced value, which change. Use the node itself, "
                "or .detach() to stop its gradient"
            )
        return held(node, field) if made_inside else self._state(node, field)

    def write(self, node: Node, field: Field, value: Number) -> None:
        value = None if value is None else self.adopt(value)
        changed, self.builder.changed_in_place = self.builder.changed_in_place, None
        if is_traced(node):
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
            self.operand(node)  # an argument that is also one of these is then noticed

    def _state(self, node: Node, field: Field) -> Traced | None:
        key = (node, field)
        if key not in self._current:
            example = held(node, field)
            if example is not None and isinstance(node, Tensor):
                example = np.asarray(example)
            first = self._current[key] = None if example is None else self.builder.input(example)
            before = None if first is None else first.instruction
            self._accesses[key] = Access(node, field, read=True, before=before)
        return self._current[key]

    @quiet
    def run(self, function: Any, args: Any, kwargs: Any, watch: Watch) -> None:
        self.builder.unwatched = watch.paused
        try:
            with switch(tracer=self), watch.following():
                self.result = tree_map(self.as_result, function(*args, **kwargs))
                if self.builder.failure is not None:  # the function caught it, and went on
                    raise self.builder.failure
        except Abandoned as abandoned:
            raise abandoned.args[0] from None

    def finish(self) -> None:
        """Make it an error to compute with this run's stand-ins, those for arguments too."""
        for twin in self.arguments:
            hold(
                twin,
                "data",
                Traced(
                    self.builder,
                    Instruction("input", None, (), shape_of(twin), dtype_of(twin)),
                    held(twin, "data"),
                ),
            )
        self.builder.finished = True

    def as_result(self, leaf: Any) -> Any:
        if isinstance(leaf, Node):
            if not is_traced(leaf):
                return leaf
            grad = None if held(leaf, "grad") is None else self.adopt(held(leaf, "grad"))
            return Result(self.builder.lift(self.operand(leaf)), leaf, grad)
        if type(leaf) is Traced:
            return Result(self.builder.lift(leaf))
        if type(leaf) is np.ndarray:
            return Result(self.builder.lift(as_operand(leaf, "jit: the result")))
        if isinstance(leaf, STATIC):
            return leaf
        if hasattr(leaf.__class__, "__array__"):
            raise Plainly(f"the function returns a {leaf.__class__.__name__}. Return an array")
        raise JitError(
            f"the function returned a {type(leaf).__name__}. Return nodes, arrays and numbers, "
            "or lists, tuples and dicts of them"
        )

    def accesses(self) -> list[Access]:
        """What the function read from the nodes outside it, and what it left in them."""
        for key, access in self._accesses.items():
            current = self._current[key]
            access.after = None if current is None else current.instruction
            access.written = access.after is not access.before if access.read else True
        return list(self._accesses.values())
