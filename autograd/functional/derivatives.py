"""Functions of functions: `grad` and its relatives.

They take floats, arrays, and lists, tuples and dicts of them, and give plain data in the same
structure. A result that depends on tracked nodes from outside is a node, so they nest to any order.
They never touch a node's `.grad`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..backprop import conform
from ..frontend.number import stand_for
from ..mode import is_grad_enabled, switch
from ..node import Node, births, data_of, is_tracked, topological_order
from ..operands import Number, as_operand, dtype_of, shape_of
from ..operands.tree import leaves, leaves_like, rebuild
from ..ops.elementwise import as_float, cast, identity
from ..ops.indexing import index
from ..ops.shapes import reshape, stack
from ..tensor import Tensor
from ..value import Value
from .pull import downstream, pull, with_nodes

Function = Callable[..., Any]
Argnums = int | Sequence[int]


class _RecordedCall:
    """One recorded call `f(primals)`, to be pulled back as often as needed."""

    def __init__(self, f: Function, primals: Any, name: str) -> None:
        self.primals = primals
        given = [as_operand(x, name) for x in leaves(primals)]
        start = next(births)
        with switch(recording=True, differentiating=True):
            # Fresh nodes, even for nodes: that keeps an inner derivative apart from an outer one.
            self.variables = [_variable(x) for x in given]
            for variable, x in zip(self.variables, given, strict=True):
                stand_for(variable, x)
            self.result = f(rebuild(primals, self.variables))
            self.outputs = [as_operand(y, f"{name}: the result") for y in leaves(self.result)]
        # What is older than this call cannot depend on its variables: there is no need to look.
        order = topological_order(filter(is_tracked, self.outputs), lambda x: x.birth < start)
        self.order = downstream(order, self.variables)
        uses_outer_nodes = any(map(is_tracked, given)) or (bool(order) and order[0].birth < start)
        self.gives_nodes = uses_outer_nodes and is_grad_enabled()

    def value(self) -> Any:
        return rebuild(self.result, map(self.finish, self.outputs))

    def pull(self, cotangents: Sequence[Number]) -> list[Number]:
        """The gradient of Σ cotangent · output for each variable. None counts as 0."""
        if self.gives_nodes or any(map(is_tracked, cotangents)):
            found = pull(self.order, self.outputs, cotangents, self.variables, with_nodes)
        else:
            found = pull(self.order, self.outputs, [*map(data_of, cotangents)], self.variables)
        return [found[x] if x in found else conform(0.0, x) for x in self.variables]

    def finish(self, x: Number) -> Number:
        """A result as the caller gets it: a node if it will be differentiated, else plain data."""
        if self.gives_nodes:
            return x
        x = data_of(x)
        if not shape_of(x):
            return cast(x, dtype=float) if dtype_of(x) == np.float64 else index(x, ())
        return np.array(x) if type(x) is np.ndarray else x  # a copy: graphs may share x


def _variable(x: Number) -> Node:
    if is_tracked(x):
        return identity(x)  # type: ignore[no-any-return]
    scalar = isinstance(x, Value) or not hasattr(x, "dtype") or isinstance(x, float | np.integer)
    x = as_float(data_of(x))
    return Value(x) if scalar or getattr(x, "weak", False) else Tensor(x)


def _record(
    f: Function, argnums: Argnums, args: Sequence[Any], kwargs: Any, name: str
) -> _RecordedCall:
    """Record `f(*args, **kwargs)` as a function of the arguments that `argnums` chooses."""
    one = isinstance(argnums, int | np.integer)
    chosen: Any = [argnums] if one else argnums
    if not all(-len(args) <= i < len(args) for i in chosen):
        raise TypeError(
            f"{name}: argnums={argnums}, but there are {len(args)} positional arguments"
        )
    if len({i % len(args) for i in chosen}) < len(chosen):
        raise ValueError(f"{name}: argnums={argnums} names an argument twice")

    def of_chosen(primals: Any) -> Any:
        arguments = list(args)
        for i, primal in zip(chosen, [primals] if one else primals, strict=True):
            arguments[i] = primal
        return f(*arguments, **kwargs)

    primals = args[chosen[0]] if one else tuple(args[i] for i in chosen)
    return _RecordedCall(of_chosen, primals, name)


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns `f`'s one number and its gradient, from one forward pass."""

    def value_and_gradient(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        call = _record(f, argnums, args, kwargs, "grad")
        shapes = [shape_of(y) for y in call.outputs]
        if len(shapes) != 1 or any(size != 1 for size in shapes[0]):
            got = f"shape {shapes[0]}" if len(shapes) == 1 else f"{len(shapes)} results"
            raise ValueError(f"grad: the function must return one number, got {got}; see jacobian")
        return call.value(), rebuild(call.primals, map(call.finish, call.pull([1.0])))

    return value_and_gradient


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns the gradient of `f` for the argument(s) that `argnums` names.

    >>> grad(grad(lambda x: x**3))(2.0)
    12.0
    """
    both = value_and_grad(f, argnums)
    return lambda *args, **kwargs: both(*args, **kwargs)[1]


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns every ∂output/∂input, with shape `output.shape + input.shape`."""

    def jacobian_of(*args: Any, **kwargs: Any) -> Any:
        call = _record(f, argnums, args, kwargs, "jacobian")
        blocks = []
        for k, output in enumerate(call.outputs):
            shape, rows = shape_of(output), []
            for place in np.ndindex(shape):
                unit = np.zeros(shape)
                unit[place] = 1
                rows.append(call.pull([unit if i == k else None for i in range(len(call.outputs))]))
            columns = [
                _block([row[i] for row in rows], shape, x) for i, x in enumerate(call.variables)
            ]
            blocks.append(rebuild(call.primals, map(call.finish, columns)))
        return rebuild(call.result, blocks)

    return jacobian_of


def _block(rows: list[Number], shape: tuple[int, ...], x: Node) -> Number:
    if not rows:
        return np.zeros(shape + shape_of(x), dtype_of(x))
    return reshape(stack(rows), shape + shape_of(x)) if shape else rows[0]


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns the second derivatives of `f`: the Jacobian of its gradient."""
    return jacobian(jacobian(f, argnums), argnums)


def _matching(like: Any, tree: Any, nodes: Sequence[Number], what: str) -> list[Number]:
    try:
        found = [as_float(as_operand(x, what)) for x in leaves_like(like, tree)]
    except ValueError as error:
        raise ValueError(f"{what}: {error}") from None
    for x, node in zip(found, nodes, strict=True):
        if shape_of(x) != shape_of(node):
            raise ValueError(f"{what} has shape {shape_of(x)}, expected {shape_of(node)}")
    return found


def vjp(f: Function, *primals: Any) -> tuple[Any, Function]:
    """`f(*primals)`, and a function from a cotangent v to vᵀJ, as a tuple with one per primal."""
    call = _RecordedCall(lambda args: f(*args), primals, "vjp")

    def pullback(cotangent: Any) -> Any:
        given = _matching(call.result, cotangent, call.outputs, "vjp: the cotangent")
        parts = call.pull(given)
        return rebuild(primals, parts if any(map(is_tracked, given)) else map(call.finish, parts))

    return call.value(), pullback


def jvp(f: Function, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """`f(*primals)` and Jv, its derivative along `tangents`. One argument needs no tuples."""
    if not isinstance(primals, tuple):
        primals, tangents = (primals,), (tangents,)
    call = _RecordedCall(lambda args: f(*args), primals, "jvp")
    along = _matching(primals, tangents, call.variables, "jvp: the tangent")
    call.gives_nodes = call.gives_nodes or (is_grad_enabled() and any(map(is_tracked, along)))

    # u -> uᵀJ is linear, so pulling v back through it gives Jv, whatever u is.
    ones = [np.ones(shape_of(y), dtype_of(y))[()] for y in call.outputs]
    transposed = _RecordedCall(call.pull, ones, "jvp")
    transposed.gives_nodes = call.gives_nodes
    return call.value(), rebuild(call.result, map(call.finish, transposed.pull(along)))


def hvp(f: Function) -> Function:
    """A function `(x, v, *args)` that returns Hv, without forming the Hessian H of `f` at x."""
    gradient = grad(f)

    def product(x: Any, v: Any, *args: Any, **kwargs: Any) -> Any:
        return vjp(lambda x: gradient(x, *args, **kwargs), x)[1](v)[0]

    return product
