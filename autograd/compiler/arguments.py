"""Turns a call's arguments into stand-ins, and writes the checks that a later call is alike."""

from __future__ import annotations

import copy
import itertools
from collections import OrderedDict
from collections.abc import Container
from typing import Any

import numpy as np

from ..frontend import slots
from ..frontend.node import impersonate, is_variable
from ..node import Node
from ..operands import as_operand
from ..operands.tree import refill
from ..tensor import Tensor
from ..value import Untracked, Value
from .errors import JitError, Spot
from .foreign import Foreign, is_foreign
from .program import GIVEN, Instruction
from .source import Source
from .trace import Trace


class Arguments:
    """Arrays, floats and nodes may hold other numbers next time; the rest must stay as it is."""

    def __init__(
        self, call: tuple[Any, Any], pinned: Container[Node], trace_integers: bool
    ) -> None:
        """`pinned` nodes are those that the function also reaches in some other way."""
        self.trace, self.source = Trace(), Source()
        self._containers: list[tuple[Any, list[Any]]] = []  # each with what it held at first
        self.lines: list[str] = []  # they take `args` and `kwargs` apart, or return MISS
        self.arrays: dict[Instruction, str] = {}
        self.numbers: dict[Instruction, str] = {}
        self.nodes: dict[Node, tuple[Node, str]] = {}  # each with its stand-in and its variable
        self.given: list[str] = []  # the variables that hold the caller's own arrays
        self.objects: list[Any] = []  # whose state is to be watched
        self.integers: list[int] = []
        self.has_tokens = False  # a list of integers, which are seldom sizes
        self.summary: list[str] = []
        self._trace_integers, self._pinned = trace_integers, pinned
        self._variables = 0
        self.args = self._items(call[0], "args")
        self.kwargs = self._stand_in(call[1], "kwargs")

    def signature(self) -> str:
        counts = [(what, len(list(run))) for what, run in itertools.groupby(self.summary)]
        parts = [f"{n} of {what}" if n > 2 else ", ".join([what] * n) for what, n in counts]
        return f"({', '.join(parts[:8])}{f', ... {len(self.summary)} in all' * (len(parts) > 8)})"

    def check_unchanged(self, spot: Spot) -> None:
        """The function worked on copies, so what it did to them would be lost."""
        if any(
            list(map(id, _contents(container))) != list(map(id, contents))
            for container, contents in self._containers
        ) or any(
            (twin.requires_grad, twin.label) != (x.requires_grad, x.label)
            for x, (twin, _) in self.nodes.items()
        ):
            raise JitError(
                "the function changes a list or a dict, or a label or a requires_grad, of its "
                "arguments. Return the new values, or assign to a Tensor's .data",
                spot,
            )

    def _container(self, made: Any) -> Any:
        self._containers.append((made, _contents(made)))
        return made

    def _require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return MISS")

    def _items(self, items: Any, expression: str) -> list[Any]:
        names = [f"a{self._variables + i}" for i in range(len(items))]
        self._variables += len(names)
        self.lines.append(f"[{', '.join(names)}] = {expression}")
        return [self._stand_in(item, name) for item, name in zip(items, names, strict=True)]

    def _stand_in(self, x: Any, name: str) -> Any:
        ref = self.source.name
        if name == "kwargs" and not x:
            self._require("not kwargs")
            return {}
        same_type = f"type({name}) is {ref(type(x))}"
        if type(x) in (dict, OrderedDict):
            self._require(f"{same_type} and [*{name}] == {ref(list(x))}")
            values = self._items(x.values(), f"{name}.values()")
            return self._container(refill(x, values))
        if type(x) in (list, tuple) or (isinstance(x, tuple) and hasattr(x, "_make")):
            self._require(same_type)
            self.objects.append(type(x))
            self.has_tokens |= type(x) is list and int in map(type, x)
            return self._container(refill(x, self._items(x, name)))
        if isinstance(x, Node) and x not in self._pinned and not getattr(x, "__dict__", None):
            self._require(same_type + f" and not {name}.__dict__" * hasattr(x, "__dict__"))
            return self._node(x, name)
        if type(x) is float:
            self._require(same_type)
            return self._input(x, self.numbers, name, "float")
        if isinstance(x, int | np.integer) and not isinstance(x, bool):
            self.integers.append(int(x))
            if not self._trace_integers or abs(int(x)) >= 2**63:
                return self._fixed(x, f"{same_type} and {name} == {ref(x)}")
            self._require(f"{same_type} and abs(int({name})) < 2**63")
            return self._input(x, self.arrays, f"contiguous({name})", "int")
        if hasattr(type(x), "__array__") and not isinstance(x, Node | str | np.bool_):
            self._require(same_type)
            array = self._array(x, name)
            return Foreign(x, array) if is_foreign(type(x)) else array
        if isinstance(x, str | bytes | range | slice | np.dtype):
            return self._fixed(x, f"{same_type} and {name} == {ref(x)}")
        self.objects.append(x)
        equal = f" or {same_type} and {name} == {ref(x)}" if hasattr(x, "__self__") else ""
        return self._fixed(x, f"{name} is {ref(x)}{equal}")  # `model.forward` is new each time

    def _fixed(self, x: Any, condition: str) -> Any:
        self._require(condition)
        short = isinstance(x, int | np.integer | str | None)
        self.summary.append(repr(x) if short else f"{type(x).__name__} at {id(x):#x}")
        return x

    def _input(self, example: Any, kind: dict[Instruction, str], expression: str, what: str) -> Any:
        builder = self.trace.builder
        traced = builder.number(example, GIVEN) if kind is self.numbers else builder.input(example)
        traced.borrowed = True
        kind[traced.instruction] = expression
        self.summary.append(what)
        return traced

    def _array(self, x: Any, name: str) -> Any:
        ref = self.source.name
        array = as_operand(x, "jit")
        if isinstance(array, Node):
            raise JitError("an argument is a NumPy array of nodes. Pass a list of them")
        if type(x) is not np.ndarray or array is not x:
            self.lines.append(f"{name} = {ref(as_operand)}({name}, 'jit')")
        self._require(f"{name}.shape == {array.shape} and {name}.dtype == {ref(array.dtype)}")
        self.given.append(name)
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
            self.lines.append(f"{name} = {name}.astype({ref(array.dtype)})")
        what = f"{array.dtype}{list(array.shape)}"
        traced = self._input(array, self.arrays, f"contiguous({name})", what)
        if array is x and type(x) is np.ndarray:
            self.trace.passed[traced.instruction] = name
        return traced

    def _node(self, x: Any, name: str) -> Any:
        if x in self.nodes:
            self._require(f"{name} is {self.nodes[x][1]}")
            return self.nodes[x][0]
        twin: Any = x.detach()
        if type(x) not in (Tensor, Value, Untracked):
            twin = copy.copy(x)
            self.objects.append(type(x))
        if isinstance(x, Tensor):
            twin.requires_grad = x.requires_grad
            dtype = self.source.name(x.dtype)
            array = slots.field(name, "data")
            self._require(f"{array}.shape == {x.shape} and {array}.dtype == {dtype}")
            self._require(f"{slots.tracked(name)} is {x.requires_grad}")
            self.summary.append(f"Tensor of {x.dtype}{list(x.shape)}")
        else:
            twin = Value(x.data) if type(x) is Value else twin
            self.summary.append("Value")
        self._require(f"{slots.variable(name, x)} is {is_variable(x)}")  # which `-=` depends on
        impersonate(twin, x)
        self.trace.arguments.add(twin)
        self.nodes[x] = twin, name
        return twin


def _contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)
