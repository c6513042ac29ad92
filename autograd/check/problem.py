"""A function and its arguments, ready to be run on any kind of number without touching them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from inspect import Parameter, signature
from typing import Any, Literal, NamedTuple

import numpy as np

from .. import backprop
from ..mode import switch
from ..node import Node, Record, data_of, topological_order
from ..op import Op
from ..operand import Array, Number, Operand, Shape, as_operand, dtype_of, peek, quiet, shape_of
from ..ops.matmul import linear, matmul
from ..ops.shapes import reshape, stack
from ..tensor import Tensor
from ..tree import leaves, rebuild
from ..value import Value
from .isolation import Isolation
from .standins import StandIn


class Input(NamedTuple):
    """Something to differentiate for: an array, and the nodes that the function gets it as."""

    name: str
    array: Array
    form: Literal["tensor", "value", "values"]
    originals: Sequence[Any] = ()  # what the caller passed: one item for each node


class _Slot(NamedTuple):
    """Stands in the arguments for an input, or for a module whose parameters are inputs."""

    number: int | dict[str, Any]
    like: Any


def _is_grid(x: Any) -> bool:
    """Whether x is a rectangular list of single numbers, which counts as one array."""
    if type(x) not in (list, tuple) or not (items := leaves(x)):
        return False
    if not all(isinstance(item, int | float | np.number | Value) for item in items):
        return False
    return all(type(item) is int for item in np.array(rebuild(x, [0] * len(items)), object).flat)


def walk(visit: Callable[[str, Any], Any], tree: Any, name: str) -> Any:
    """The same nesting, with `visit(name, item)` in place of each array, number or other item."""
    if isinstance(tree, dict):
        return {key: walk(visit, item, f"{name}[{key!r}]") for key, item in tree.items()}
    if not isinstance(tree, list | tuple) or isinstance(tree, _Slot) or _is_grid(tree):
        return visit(name, tree)
    items = [walk(visit, item, f"{name}[{i}]") for i, item in enumerate(tree)]
    return items if isinstance(tree, list) else getattr(tree, "_make", tuple)(items)


def name_of(function: Any) -> str:
    """What a report calls a function; empty if it has no name."""
    while isinstance(function, partial):
        function = function.func
    name = getattr(function, "__name__", type(function).__name__).replace("<lambda>", "")
    module = str(getattr(function, "__module__", "")).removeprefix("autograd.")
    ours = module in ("fused", "composed") and not isinstance(function, Op)  # not a user's own op
    return f"{module}.{name}" if ours else name


def _parameter_names(function: Any, count: int) -> list[str]:
    try:
        parameters = list(signature(function).parameters.values())
    except (TypeError, ValueError):  # a built-in
        parameters = []
    names = [p.name for p in parameters if p.kind <= Parameter.POSITIONAL_OR_KEYWORD]
    return [*names, *(f"x{i}" if count > 1 else "x" for i in range(len(names), count))][:count]


@dataclass(frozen=True)
class Problem:
    """`function(*args, **kwargs)` as a function of the floats in `args`."""

    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: dict[str, Any]
    inputs: Sequence[Input]
    arity: int  # how many inputs the function takes; the others are upstream gradients
    order: int = 0  # how many times it has been differentiated

    @classmethod
    def of(cls, function: Any, args: Sequence[Any], kwargs: dict[str, Any], who: str) -> Problem:
        if not callable(function):
            raise TypeError(f"{who}: expected a function, got {type(function).__name__}")
        inputs: list[Input] = []

        def take(name: str, x: Any) -> Any:
            if hasattr(x, "named_parameters"):
                parts = {key: take(f"{name}.{key}", p) for key, p in x.named_parameters()}
                return _Slot(parts, x)
            if isinstance(x, np.ndarray) and x.dtype.kind == "O" and _is_grid(x.tolist()):
                x = x.tolist()
            if _is_grid(x) and any(isinstance(item, Value) for item in leaves(x)):
                array = np.array(rebuild(x, [float(peek(item)) for item in leaves(x)]))
                inputs.append(Input(name, array, "values", leaves(x)))
            elif isinstance(x, Node) and not x.requires_grad:
                return x
            elif isinstance(x, float | Node) or hasattr(x, "__array__") or _is_grid(x):
                array = np.array(peek(as_operand(x, f"{who}: {name}")), order="C")
                if array.dtype.kind != "f":
                    return x
                array = array.astype(np.float32 if array.itemsize <= 4 else float)
                form: Any = "value" if isinstance(x, float | Value) else "tensor"
                inputs.append(Input(getattr(x, "_label", None) or name, array, form, [x]))
            else:
                return x
            return _Slot(len(inputs) - 1, x)

        names = _parameter_names(function, len(args))
        slots = [walk(take, arg, name) for arg, name in zip(args, names, strict=True)]
        if not inputs:
            raise TypeError(
                f"{who}: no argument holds floats, so there is nothing to differentiate. "
                "Integers count as labels or sizes: write 2.0 for 2"
            )
        return cls(function, slots, kwargs, inputs, len(inputs))

    def derivative(self, seeds: Sequence[Array]) -> Problem:
        """The backward pass as a function of the inputs and of the upstream gradients."""
        upstream = [
            Input("upstream gradient", seed, "value" if isinstance(y, Value) else "tensor")
            for seed, y in zip(seeds, self.floats.outputs, strict=True)
        ]
        return replace(self, inputs=[*self.inputs, *upstream], order=self.order + 1)

    def per_argument(self, items: Sequence[Any]) -> tuple[Any, ...]:
        """One item for each input, nested as the arguments are, with None for the rest."""

        def item(name: str, slot: Any) -> Any:
            if not isinstance(slot, _Slot):
                return None
            number = slot.number
            return walk(item, number, name) if isinstance(number, dict) else items[number]

        return tuple(walk(item, arg, "") for arg in self.args)

    @cached_property
    def floats(self) -> Call:
        """The function, run on the arguments as they are."""
        return Call(self, [x.array for x in self.inputs])

    @cached_property
    def work(self) -> int:
        """Roughly how many arithmetic operations the function takes."""
        return work_of(self.floats.nodes) + sum(x.array.size for x in self.inputs)

    @cached_property
    def entrywise(self) -> bool:
        """Whether each entry of a gradient scales with the matching upstream entry alone."""
        seeds = self.seeds(1.0)
        if len(seeds) != 1 or any(x.array.shape != seeds[0].shape for x in self.inputs):
            return False
        draws = np.random.default_rng(0).permutation(seeds[0].size).reshape(seeds[0].shape)
        factors = (-2.0) ** (draws % 16 + 1)  # these scale a float without rounding
        plain, scaled = self.floats.gradients(seeds), self.floats.gradients([seeds[0] * factors])
        return any(peek(g).any() for g in plain) and all(
            np.allclose(peek(g) * factors, peek(h), 1e-6, 1e-30, equal_nan=True)
            for g, h in zip(plain, scaled, strict=True)
        )

    def seeds(self, scalar: float) -> list[Array]:
        """An upstream gradient for each output."""
        return uneven([y.shape for y in self.floats.values], scalar)


def uneven(shapes: Sequence[Shape], scalar: float) -> list[Array]:
    """Weights of both signs for outputs of these shapes; or `scalar`, for a lone number.

    Even weights would test only the sum of the outputs, and softmax's sum has no gradient.
    """
    sizes = [math.prod(shape) for shape in shapes]
    if sum(sizes) == 1:
        return [np.full(shape, scalar) for shape in shapes]
    rng = np.random.default_rng(0)
    return [
        (np.where(np.arange(n) % 3, 1, -1) * rng.integers(2**19, 2**20, n) / 2**20).reshape(shape)
        for n, shape in zip(sizes, shapes, strict=True)
    ]


def work_of(nodes: Sequence[Node]) -> int:
    """Roughly how many arithmetic operations made these nodes."""
    total = 0
    for node in nodes:
        if (record := node._record) is not None:
            size = max(math.prod(shape_of(x)) for x in (record.out, *record.values))
            if record.op in (matmul, linear):
                size += math.prod(shape_of(record.out)) * record.values[0].shape[-1] // 8
            total += len(record.values) + (
                size * 5 if record.op.kind in ("fused", "custom") else size
            )
    return total


class Call:
    """One run of a problem on fresh nodes that hold `data`: arrays, or stand-ins of one `kind`."""

    @quiet
    def __init__(
        self,
        problem: Problem,
        data: Sequence[Number],
        kind: type[StandIn] | None = None,
        isolated: bool = True,
    ) -> None:
        self.problem, self.tracer = problem, Isolation(kind) if isolated else None
        # The function may also close over a node that it is passed: that is the same variable.
        self.aliases: dict[Node, Node] = {}
        with self._mode(differentiating=True):
            self.variables = [self._fresh(*pair) for pair in zip(problem.inputs, data, strict=True)]
            aliased = len(self.aliases)
            args = [walk(self._argument, arg, "") for arg in problem.args]
            self.result = problem.function(*args, **problem.kwargs)
            self.names: list[str] = []
            self.outputs: list[Number] = []
            walk(self._output, self.result, "value")
            used = problem.arity
            for _ in range(problem.order):
                upstream = [nodes[0] for nodes in self.variables[used : used + len(self.outputs)]]
                self.outputs = self._pull(upstream, used, build_graph=True)
                used += len(upstream)
            self.data = [data_of(y) for y in self.outputs]
        self.stateless = self.tracer is None or len(self.tracer.fields) == aliased

    def _mode(self, differentiating: bool) -> Any:
        return switch(tracer=self.tracer, recording=True, differentiating=differentiating)

    def _fresh(self, x: Input, data: Number) -> list[Node]:
        nodes: list[Node]
        if x.form == "values":
            nodes = [Value(item) for item in data.reshape(-1)]
        else:
            nodes = [Value(data, x.name) if x.form == "value" else Tensor(data, label=x.name)]
        for original, node in zip(x.originals, nodes, strict=False):
            if isinstance(original, Node) and original not in self.aliases:
                self.aliases[original] = node
                node.label = original.label or node.label
                if self.tracer is not None:
                    self.tracer.write(original, "data", data_of(node))
        return nodes

    def _argument(self, _: str, slot: Any) -> Any:
        if not isinstance(slot, _Slot):
            return slot
        if isinstance(slot.number, dict):
            return slot.like
        nodes = self.variables[slot.number]
        in_lists = self.problem.inputs[slot.number].form == "values"
        return rebuild(slot.like, nodes) if in_lists else nodes[0]

    def _output(self, name: str, y: Any) -> None:
        self.names.append(name)
        self.outputs.append(as_operand(y, "the function's result"))

    @cached_property
    def values(self) -> list[Array]:
        """The outputs, as arrays of floats."""
        return [y if y.dtype.kind == "f" else y.astype(float) for y in map(peek, self.data)]

    @cached_property
    def nodes(self) -> list[Node]:
        """The graph of the outputs, as far back as the inputs."""
        roots = [y for y in self.outputs if isinstance(y, Node) and y.requires_grad]
        return topological_order(roots, stop=self.aliases)

    @cached_property
    def reached(self) -> list[bool]:
        """For each input, whether the graph leads back to it."""
        found = {self.aliases.get(node, node) for node in self.nodes}
        return [not found.isdisjoint(nodes) for nodes in self.variables]

    @quiet
    def gradients(self, seeds: Sequence[Number]) -> list[Number]:
        """The gradient of Σ seed · output for each input."""
        with self._mode(differentiating=False):
            return self._pull(seeds, len(self.variables), build_graph=False)

    def _pull(self, seeds: Sequence[Number], count: int, build_graph: bool) -> list[Number]:
        start: dict[Node, Number] = {}
        for y, g in zip(self.outputs, seeds, strict=True):
            if isinstance(y, Node) and y.requires_grad:
                g = backprop.fit(g, y)
                start[y] = start[y] + g if y in start else g
        if self.tracer is not None and self.tracer.kind is not None:
            for node in topological_order(start, stop=self.aliases):
                self._lift_constants(node._record, self.tracer.kind)
        wrt = {node for nodes in self.variables[:count] for node in nodes}
        self.found = found = backprop.sweep(start, wrt | self.aliases.keys(), build_graph)
        for original, node in self.aliases.items():
            if original in found:
                g = backprop.fit(found.pop(original), node)
                found[node] = found[node] + g if node in found else g
        gradients = []
        for x, nodes in zip(self.problem.inputs, self.variables[:count], strict=False):
            parts = [found[node] if node in found else backprop.fit(0.0, node) for node in nodes]
            gradients.append(
                reshape(stack(parts), x.array.shape) if x.form == "values" else parts[0]
            )
        return gradients

    @staticmethod
    def _lift_constants(record: Record | None, kind: type[StandIn]) -> None:
        """Keep a rule from doing part of its arithmetic (1 - t, say) in floats."""
        if record is not None and isinstance(record.out, Operand):
            record.values[:] = map(kind.constant, record.values)  # type: ignore[index]


def float_type(arrays: Sequence[Number]) -> np.dtype[Any]:
    """The narrowest float type among these arrays."""
    return np.dtype(np.float32 if any(dtype_of(x) == np.float32 for x in arrays) else float)


def require_repeatable(problem: Problem, who: str) -> None:
    """Refuse a function that gives another answer each time."""
    again = Call(problem, [x.array for x in problem.inputs]).values
    for first, second in zip(problem.floats.values, again, strict=True):
        if not np.array_equal(first, second, equal_nan=True):
            raise ValueError(
                f"{who}: the function gives different results for the same arguments. "
                "Draw its random numbers outside it, or with ag.Random"
            )
