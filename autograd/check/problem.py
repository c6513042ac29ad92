"""A function and its arguments, ready to be run on any kind of number without touching them."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..backprop import conform
from ..frontend.number import stand_for
from ..functional.own import WrongShape
from ..functional.pull import downstream, pull, with_nodes
from ..gradients.marked import Marked
from ..mode import switch
from ..node import Node, Record, data_of, is_tracked, topological_order
from ..operands import Array, Number, Shape, as_operand, peek, quiet
from ..operands.tree import rebuild
from ..ops.shapes import reshape, stack
from ..tensor import Tensor
from ..value import Value
from .altered import altered
from .arguments import Input, Slot, read, walk
from .isolation import Isolation
from .libraries import library_at_fault, unwrapped
from .progress import tick
from .standins import StandIn, custom, work_of_step
from .wide import Wide

WHOLE = 20_000  # operations up to which the checks use exact arithmetic


@dataclass(frozen=True)
class Problem:
    """`function(*args, **kwargs)` as a function of the floats in `args`."""

    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: dict[str, Any]
    inputs: Sequence[Input]
    arity: int  # how many inputs the function takes; the others are upstream gradients
    order: int = 0  # how many times it has been differentiated
    skipped: frozenset[int] = frozenset()  # inputs whose gradients are not asked for
    half: Any = None  # the 16-bit type in which floats compute it, if any
    unfolded: bool = False  # whether custom ops are recorded as the steps of their forward

    @classmethod
    def of(
        cls, function: Any, args: Sequence[Any], kwargs: dict[str, Any], who: str, own: bool = False
    ) -> Problem:
        """With `own`, a function that is a module has its parameters among the inputs."""
        slots, inputs = read(function, args, kwargs, who, own)
        halves = {np.dtype(x.half) for x in inputs if x.half is not None}
        if len(halves) > 1:
            raise TypeError(f"{who}: the arguments mix float16 and bfloat16")
        half = next(iter(halves), None)
        return cls(function, slots, kwargs, inputs, len(inputs), half=half).tried(who)

    def tried(self, who: str) -> Problem:
        """This problem, once it has run. If it fails for want of a wrapper, the error says so."""
        try:
            return self.floats.problem
        except Exception as error:
            if library := library_at_fault(error):
                raise unwrapped(library, who) from error
            raise

    def at(self, arrays: Sequence[Array]) -> Problem:
        """The same function at other numbers."""
        inputs = [x._replace(array=a) for x, a in zip(self.inputs, arrays, strict=True)]
        return replace(self, inputs=inputs)

    def only(self, k: int) -> Problem:
        return replace(self, skipped=frozenset(range(len(self.inputs))) - {k})

    @cached_property
    def widened(self) -> Problem:
        """In float64, unless the function insists on its type."""
        plain = replace(self, half=None)
        with suppress(Exception):
            wide = plain.at([x.array.astype(float) for x in self.inputs])
            if len(wide.floats.values) == len(self.floats.values):
                return wide
        return plain

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The narrowest float type of the inputs and the outputs."""
        arrays = [*(x.array for x in self.inputs), *self.floats.values]
        narrow = any(x.dtype == np.float32 for x in arrays)
        return np.dtype(self.half if self.half is not None else np.float32 if narrow else float)

    def without_gradients(self) -> dict[int, str]:
        """The inputs that get no gradient: "" if a rule is None, or what is wrong with a shape."""
        seeds = self.seeds(1.0)
        found: dict[int, str] = {}
        asked = [k for k in range(len(self.inputs)) if k not in self.skipped]
        try:
            (call := self.floats).gradients(seeds)
        except WrongShape as error:
            if len(asked) == 1:
                return {asked[0]: str(error)}
            for k in asked:  # one input's wrong shape must not hide the others
                found |= self.only(k).without_gradients()
            return found
        reached = (k for k in asked if call.reached[k])
        return {k: "" for k in reached if call.found.keys().isdisjoint(call.variables[k])}

    def derivative(self, seeds: Sequence[Array]) -> Problem:
        """The backward pass as a function of the inputs and of the upstream gradients."""
        upstream = [
            Input("upstream gradient", g, "value" if isinstance(y, Value) else "tensor", (), "g")
            for g, y in zip(seeds, self.floats.outputs, strict=True)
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
        nodes, size = self.floats.nodes, sum(x.array.size for x in self.inputs)
        work = size + work_of(nodes)
        if is_small(work) and any(node.op and node.op.kind == "custom" for node in nodes):
            custom.work = 0  # one node may hide a whole solver, so count its steps as they run
            with suppress(Exception):
                Trial(self, [Wide.variable(x.array) for x in self.inputs], Wide)
            return max(work, size + custom.work)
        return work

    @cached_property
    def entrywise(self) -> bool:
        """Whether each entry of a gradient scales with the matching upstream entry alone."""
        seeds = self.seeds(1.0)
        shapes = {x.array.shape for k, x in enumerate(self.inputs) if k not in self.skipped}
        if len(seeds) != 1 or (seeds[0].size != 1 and shapes != {seeds[0].shape}):
            return False
        if self.half is not None:  # where scaling would overflow
            return replace(self, half=None).entrywise
        draws = np.random.default_rng(0).permutation(seeds[0].size).reshape(seeds[0].shape)
        factors = (-2.0) ** (draws % 16 + 1)  # these scale a float without rounding
        plain, scaled = self.floats.gradients(seeds), self.floats.gradients([seeds[0] * factors])
        factors = factors.reshape(()) if factors.size == 1 else factors
        return (factors.size == 1 or any(peek(g).any() for g in plain)) and all(
            np.allclose(peek(g) * factors, peek(h), 1e-6, 1e-30, equal_nan=True)
            for k, (g, h) in enumerate(zip(plain, scaled, strict=True))
            if k not in self.skipped
        )

    def seeds(self, scalar: float) -> list[Array]:
        """An upstream gradient for each output."""
        seeds = uneven([y.shape for y in self.floats.values], scalar)
        return seeds if self.half is None else [g.astype(self.half).astype(float) for g in seeds]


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
    records = filter(None, (node.record for node in nodes))
    return sum(work_of_step(record.op, record.values, record.out) for record in records)


def is_small(work: int) -> bool:
    return work <= WHOLE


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
        tick()
        half = problem.half if kind is None else None
        self.problem = problem
        self.tracer = Isolation(kind, problem.unfolded, half) if isolated else None
        self.locals: dict[Node, str] = {}  # what the unfolded function calls its nodes
        # The function may also close over a node that it is passed: that is the same variable.
        self.aliases: dict[Node, Node] = {}
        with self._mode(differentiating=True):
            self.variables = [self._fresh(*pair) for pair in zip(problem.inputs, data, strict=True)]
            aliased = len(self.aliases)
            args = [walk(self._argument, arg, "") for arg in problem.args]
            with _noting_names(self.locals) if problem.unfolded else nullcontext():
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
        if self.tracer is not None and self.tracer.half is not None and x.half is not None:
            self.tracer.narrow[nodes[0]] = data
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
        arrays = [y if y.dtype.kind == "f" else y.astype(float) for y in map(peek, self.data)]
        return [y.astype(np.float32) if y.itemsize == 2 else y for y in arrays]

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
    def gradients(
        self, seeds: Sequence[Number], alter: Callable[[Record], Record] | None = None
    ) -> list[Number]:
        """The gradient of Σ seed · output for each input. `alter` may change each record."""
        tick()
        with self._mode(differentiating=False):
            return self._pull(seeds, len(self.variables), False, alter)

    def _pull(
        self,
        seeds: Sequence[Number],
        count: int,
        build_graph: bool,
        alter: Callable[[Record], Record] | None = None,
    ) -> list[Number]:
        narrow = self.tracer.narrow if self.tracer else {}

        def round_(g: Number) -> Number:
            assert self.tracer is not None
            return Marked(round_(g.data), g.live) if type(g) is Marked else self.tracer.rounded(g)

        def read(node: Node) -> Record:
            record = with_nodes(node) if build_graph else node.record
            assert record is not None
            record = record if alter is None else alter(record)
            if node in narrow:  # the gradient that a narrow node holds is narrow too
                record = altered(record, before=round_)
            ends_here = node in self.aliases  # it is an input, even if it was computed from another
            return record._replace(sources=[None] * len(record.sources)) if ends_here else record

        asked = (v for k, v in enumerate(self.variables[:count]) if k not in self.problem.skipped)
        ends = dict.fromkeys(node for nodes in asked for node in nodes)
        ends |= {original: None for original, node in self.aliases.items() if node in ends}
        order = downstream(self._behind(self.outputs), ends)
        self.found = found = pull(order, self.outputs, seeds, ends, read)
        for original, node in self.aliases.items():
            if original in found:
                g = conform(found.pop(original), node)
                found[node] = found[node] + g if node in found else g
        gradients = []
        for x, nodes in zip(self.problem.inputs, self.variables[:count], strict=False):
            parts = [found[node] if node in found else conform(0.0, node) for node in nodes]
            parts = [round_(parts[0])] if nodes[0] in narrow else parts
            gradients.append(
                reshape(stack(parts), x.array.shape) if x.form == "values" else parts[0]
            )
        return gradients


@contextmanager
def _noting_names(names: dict[Node, str]) -> Iterator[None]:
    """As each of the user's functions returns, note which nodes its variables hold."""

    def watch(frame: Any, event: str, _: Any) -> None:
        if event == "return" and not str(frame.f_globals.get("__name__")).startswith("autograd."):
            for name, x in frame.f_locals.items():
                if isinstance(x, Node):
                    names.setdefault(x, name)

    if sys.getprofile() is not None:  # a profiler is using the hook
        yield
        return
    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(None)


def require_repeatable(problem: Problem, who: str) -> None:
    """Refuse a function that gives another answer each time."""
    again = Trial(problem, [x.array for x in problem.inputs]).values
    for first, second in zip(problem.floats.values, again, strict=True):
        if not np.array_equal(first, second, equal_nan=True):
            raise ValueError(
                f"{who}: the function gives different results for the same arguments. "
                "Draw its random numbers outside it, or with ag.Random"
            )
