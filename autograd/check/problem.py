"""A function and its arguments, ready to be run on any kind of number without touching them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..backprop import conform
from ..frontend.number import stand_for
from ..functional.pull import downstream, pull, with_nodes
from ..mode import switch
from ..node import Node, Record, data_of, is_tracked, topological_order
from ..operands import Array, Number, Shape, as_operand, dtype_of, peek, quiet, shape_of
from ..operands.tree import rebuild
from ..ops.matmul import linear, matmul
from ..ops.shapes import reshape, stack
from ..tensor import Tensor
from ..value import Value
from .arguments import Input, Slot, read, walk
from .isolation import Isolation
from .standins import StandIn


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
    def of(
        cls, function: Any, args: Sequence[Any], kwargs: dict[str, Any], who: str, own: bool = False
    ) -> Problem:
        """With `own`, a function that is a module has its parameters among the inputs."""
        slots, inputs = read(function, args, kwargs, who, own)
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
            if not isinstance(slot, Slot):
                return None
            number = slot.number
            if isinstance(number, dict):
                return walk(item, number, name)
            return items[number] if slot.place is None else float(items[number][slot.place])

        return tuple(walk(item, arg, "") for arg in self.args)

    @cached_property
    def floats(self) -> Trial:
        """The function, run on the arguments as they are."""
        return Trial(self, [x.array for x in self.inputs])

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
        if (record := node.record) is not None:
            size = max(math.prod(shape_of(x)) for x in (record.out, *record.values))
            if record.op in (matmul, linear):
                size += math.prod(shape_of(record.out)) * record.values[0].shape[-1] // 8
            total += len(record.values) + (
                size * 5 if record.op.kind in ("fused", "custom") else size
            )
    return total


class Trial:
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
            stand_for(node, original)
            if isinstance(original, Node) and original not in self.aliases:
                self.aliases[original] = node
                node.label = original.label or node.label
                if self.tracer is not None:
                    self.tracer.write(original, "data", data_of(node))
        return nodes

    def _argument(self, _: str, slot: Any) -> Any:
        if not isinstance(slot, Slot):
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
        return self._behind(self.outputs)

    def _behind(self, outputs: Sequence[Number]) -> list[Node]:
        return topological_order(filter(is_tracked, outputs), self.aliases.__contains__)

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
        def read(node: Node) -> Record:
            record = with_nodes(node) if build_graph else node.record
            assert record is not None
            ends_here = node in self.aliases  # it is an input, even if it was computed from another
            return record._replace(sources=[None] * len(record.sources)) if ends_here else record

        ends = [*(node for nodes in self.variables[:count] for node in nodes), *self.aliases]
        order = downstream(self._behind(self.outputs), ends)
        self.found = found = pull(order, self.outputs, seeds, ends, read)
        for original, node in self.aliases.items():
            if original in found:
                g = conform(found.pop(original), node)
                found[node] = found[node] + g if node in found else g
        gradients = []
        for x, nodes in zip(self.problem.inputs, self.variables[:count], strict=False):
            parts = [found[node] if node in found else conform(0.0, node) for node in nodes]
            gradients.append(
                reshape(stack(parts), x.array.shape) if x.form == "values" else parts[0]
            )
        return gradients


def float_type(arrays: Sequence[Number]) -> np.dtype[Any]:
    """The narrowest float type among these arrays."""
    return np.dtype(np.float32 if any(dtype_of(x) == np.float32 for x in arrays) else float)


def require_repeatable(problem: Problem, who: str) -> None:
    """Refuse a function that gives another answer each time."""
    again = Trial(problem, [x.array for x in problem.inputs]).values
    for first, second in zip(problem.floats.values, again, strict=True):
        if not np.array_equal(first, second, equal_nan=True):
            raise ValueError(
                f"{who}: the function gives different results for the same arguments. "
                "Draw its random numbers outside it, or with ag.Random"
            )
