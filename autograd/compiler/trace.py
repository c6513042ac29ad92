"""Runs a function on stand-ins. Nothing outside it changes: what it writes is noted, not done."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..mode import Field, switch
from ..node import Node
from ..operand import Number, quiet
from ..tensor import Tensor
from ..tree import tree_map
from .errors import JitError
from .program import Access
from .record import Builder
from .traced import Traced

STATIC = (type(None), bool, int, float, str, bytes, np.generic, np.dtype, range)


@dataclass
class Result:
    """One leaf of what the function returned."""

    data: Traced
    node: Node | None = None  # if it was a node
    grad: Traced | None = None


class Trace:
    """The `Tracer` that the engine reports to. A node made inside holds a `Traced`; any other
    node is state, which each call of the compiled function must read afresh."""

    def __init__(self) -> None:
        self.builder = Builder()
        self.arguments: set[Node] = set()
        self.result: Any = None
        self._accesses: dict[tuple[Node, Field], Access] = {}
        self._current: dict[tuple[Node, Field], Traced | None] = {}

    def adopt(self, data: Number) -> Traced:
        data = self.builder.lift(data)
        return data if type(data.example) is float else data.copy()  # type: ignore[no-any-return]

    def operand(self, node: Node) -> Traced:
        data = node._data if type(node._data) is Traced else self._state(node, "data")
        assert data is not None
        if not node._is_array:
            return data
        return Traced(data.builder, data.instruction, np.asarray(data.example))

    def read(self, node: Node, field: Field) -> Number:
        made_inside = type(node._data) is Traced
        # An argument's data may be read for an update, once it has a gradient.
        argument = node in self.arguments and (node, "grad") not in self._accesses
        if field == "data" and (made_inside or argument):
            raise JitError(
                ".data needs the numbers of a traced value, which change. Use the node itself, "
                "or .detach() to stop its gradient"
            )
        return node._grad if made_inside else self._state(node, field)

    def write(self, node: Node, field: Field, value: Number) -> None:
        value = None if value is None else self.adopt(value)
        if type(node._data) is Traced:
            setattr(node, f"_{field}", value)
            return
        key = (node, field)
        self._accesses.setdefault(key, Access(node, field))
        current = self._current.get(key)
        # After `p.data -= step`, it is still the same array.
        if value is None or current is None or current.instruction is not value.instruction:
            self._current[key] = value

    def _state(self, node: Node, field: Field) -> Traced | None:
        key = (node, field)
        if key not in self._current:
            example = getattr(node, f"_{field}")
            if example is not None and isinstance(node, Tensor):
                example = np.asarray(example)
            first = self._current[key] = None if example is None else self.builder.input(example)
            before = None if first is None else first.instruction
            self._accesses[key] = Access(node, field, read=True, before=before)
        return self._current[key]

    @quiet
    def run(self, function: Any, args: Any, kwargs: Any) -> None:
        try:
            with switch(tracer=self):
                self.result = tree_map(self._result, function(*args, **kwargs))
        finally:
            self.builder.finished = True

    def _result(self, leaf: Any) -> Any:
        if isinstance(leaf, Node):
            if type(leaf._data) is not Traced:
                return leaf
            grad = None if leaf._grad is None else self.adopt(leaf._grad)
            return Result(self.builder.lift(self.operand(leaf)), leaf, grad)
        if isinstance(leaf, Traced) or (type(leaf) is np.ndarray and leaf.dtype.kind in "fiub"):
            return Result(self.builder.lift(leaf))
        if isinstance(leaf, STATIC):
            return leaf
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
