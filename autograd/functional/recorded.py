"""One recorded call of a function, which `grad` and its relatives pull back."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..backprop import conform
from ..frontend.number import stand_for
from ..mode import is_grad_enabled, mode, switch
from ..node import Node, births, data_of, is_tracked, topological_order
from ..operands import Number, as_operand, dtype_of, shape_of
from ..operands.tree import leaves, rebuild, tree_map
from ..ops.elementwise import as_float, cast, identity
from ..ops.indexing import index
from ..tensor import Tensor
from ..value import Value
from .batching.batched import Batched
from .pull import downstream, pull, with_nodes


class RecordedCall:
    """One recorded call `f(primals)`, to be pulled back as often as needed."""

    def __init__(
        self, f: Callable[[Any], Any], primals: Any, name: str, has_aux: bool = False
    ) -> None:
        given = [x if is_module(x) else as_operand(x, name) for x in leaves(primals)]
        self._start, is_nested = next(births), mode.differentiating
        with switch(recording=True, updating=False, differentiating=True):
            # Fresh nodes, even for nodes: that keeps an inner derivative apart from an outer one.
            arguments = [x if is_module(x) else _variable(x) for x in given]
            each = [_parameters(x, name) if is_module(x) else x for x in arguments]
            self.primals, self.variables = rebuild(primals, each), leaves(each)
            since = next(births)
            self.result, self._aux = _with_aux(f(rebuild(primals, arguments)), has_aux, name)
            self.outputs = [as_operand(y, f"{name}: the result") for y in leaves(self.result)]
            if mode.rewriter:  # inside `fuse`
                self.outputs = mode.rewriter(self.outputs, since)
        # A module is always tracked. Only a derivative around this one wants a graph for that.
        self._own = set() if is_nested else set(self.variables)
        order = self._behind(self.outputs)
        variables = set(self.variables)
        inside = [x for x in order if x.birth > self._start or x in variables]
        self.order = downstream(inside, variables)
        uses_outer_nodes = any(map(is_tracked, given)) or self._lead_out(order)
        self.gives_nodes = uses_outer_nodes and is_grad_enabled()

    def _behind(self, outputs: Sequence[Number]) -> list[Node]:
        """What is older than this call cannot depend on its variables: there is no need to look."""
        return topological_order(filter(is_tracked, outputs), lambda x: x.birth < self._start)

    def _lead_out(self, order: list[Node]) -> bool:
        """Whether any of these tracked nodes is from outside the call."""
        return any(x.birth < self._start and x not in self._own for x in order)

    def value(self) -> Any:
        return rebuild(self.result, map(self.finish, self.outputs))

    def aux(self) -> Any:
        """What `f` returned besides. A node becomes plain data, unless it is needed outside."""

        def finish(x: Any) -> Any:
            is_needed = is_grad_enabled() and self._lead_out(self._behind([x]))
            return _plain(x) if isinstance(x, Node) and not is_needed else x

        return tree_map(finish, self._aux)

    def pull(self, cotangents: Sequence[Number]) -> list[Number]:
        """The gradient of Σ cotangent · output for each variable. None counts as 0."""
        if self.gives_nodes or any(map(is_tracked, cotangents)):
            found = pull(self.order, self.outputs, cotangents, self.variables, with_nodes)
        else:
            found = pull(self.order, self.outputs, [*map(data_of, cotangents)], self.variables)
        return [found[x] if x in found else conform(0.0, x) for x in self.variables]

    def finish(self, x: Number) -> Number:
        """A result as the caller gets it: a node if it will be differentiated, else plain data."""
        return x if self.gives_nodes else _plain(x)


def _plain(x: Number) -> Number:
    x = data_of(x)
    if not shape_of(x):
        return cast(x, dtype=float) if dtype_of(x) == np.float64 else index(x, ())
    if type(x) is Batched:
        return x.copy()
    return np.array(x) if type(x) is np.ndarray else x  # a copy: graphs may share x


def _variable(original: Number) -> Node:
    x = original
    if is_tracked(x):
        node: Node = identity(x)
    else:
        scalar = isinstance(x, Value | float | np.integer) or not hasattr(x, "dtype")
        x = as_float(data_of(x))
        node = Value(x) if scalar or getattr(x, "weak", False) else Tensor(x)
    stand_for(node, original)
    return node


def is_module(x: object) -> bool:
    return hasattr(type(x), "named_parameters")


def _parameters(module: Any, name: str) -> dict[str, Node]:
    """A module is given to the function as it is, so its variables are its own tracked nodes."""
    named = dict(module.named_parameters())
    if not all(isinstance(x, Node) for x in named.values()):
        raise TypeError(f"{name}: the parameters of {type(module).__name__} are not glassgrad's")
    return {key: x for key, x in named.items() if x.requires_grad}


def _with_aux(result: Any, has_aux: bool, name: str) -> tuple[Any, Any]:
    if not has_aux:
        return result, None
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(f"{name}: with has_aux=True, the function must return a pair (result, aux)")
    return result[0], result[1]
