"""Functions of functions: `grad` and its relatives.

They take floats, arrays, modules, and lists, tuples and dicts of them, and give plain data in the
same structure. A result that depends on tracked nodes from outside is a node, so they nest to any
order. They never touch a node's `.grad`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..mode import is_grad_enabled
from ..node import is_tracked
from ..operands import Number, as_operand, shape_of
from ..operands.tree import leaves_like, rebuild
from ..ops.elementwise import as_float
from .jacobians import blocks, transposed
from .recorded import RecordedCall, is_module

Function = Callable[..., Any]
Argnums = int | Sequence[int]


def _record(
    f: Function, argnums: Argnums, args: Sequence[Any], kwargs: Any, name: str, has_aux: bool
) -> RecordedCall:
    """Record `f(*args, **kwargs)` as a function of the arguments that `argnums` chooses."""
    one = isinstance(argnums, int | np.integer)
    chosen: Any = [argnums] if one else argnums
    if not all(-len(args) <= i < len(args) for i in chosen):
        raise TypeError(
            f"{name}: argnums={argnums}, but there are {len(args)} positional arguments"
        )
    if len({i % len(args) for i in chosen}) < len(chosen):
        raise ValueError(f"{name}: argnums={argnums} names an argument twice")
    for i in chosen:
        # Its variables are its own nodes, so its uses as the other argument would count too.
        if is_module(args[i]) and sum(x is args[i] for x in (*args, *kwargs.values())) > 1:
            raise ValueError(
                f"{name}: one module is given as two arguments, whose derivatives cannot be told "
                "apart. Pass copy.deepcopy(module).requires_grad_(False) for one that is held fixed"
            )

    def of_chosen(primals: Any) -> Any:
        arguments = list(args)
        for i, primal in zip(chosen, [primals] if one else primals, strict=True):
            arguments[i] = primal
        return f(*arguments, **kwargs)

    primals = args[chosen[0]] if one else tuple(args[i] for i in chosen)
    return RecordedCall(of_chosen, primals, name, has_aux)


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that returns `f`'s one number and its gradient, from one forward pass.

    With `has_aux`, `f` returns `(number, aux)`, and this `((number, aux), gradient)`.
    """

    def value_and_gradient(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        call = _record(f, argnums, args, kwargs, "grad", has_aux)
        shapes = [shape_of(y) for y in call.outputs]
        if len(shapes) != 1 or any(size != 1 for size in shapes[0]):
            got = f"shape {shapes[0]}" if len(shapes) == 1 else f"{len(shapes)} results"
            hint = "see jacobian" if len(shapes) == 1 else "see jacobian, or has_aux=True"
            raise ValueError(f"grad: the function must return one number, got {got}; {hint}")
        value = (call.value(), call.aux()) if has_aux else call.value()
        return value, rebuild(call.primals, map(call.finish, call.pull([1.0])))

    return value_and_gradient


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that returns the gradient of `f` for the argument(s) that `argnums` names.

    That of a module is a dict, by the names of its parameters. With `has_aux`, `f` returns
    `(number, aux)`, and this `(gradient, aux)`.

    >>> grad(grad(lambda x: x**3))(2.0)
    12.0
    """
    both = value_and_grad(f, argnums, has_aux)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, found = both(*args, **kwargs)
        return (found, value[1]) if has_aux else found

    return gradient


def jacobian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that returns every ∂output/∂input, with shape `output.shape + input.shape`."""

    def jacobian_of(*args: Any, **kwargs: Any) -> Any:
        call = _record(f, argnums, args, kwargs, "jacobian", has_aux)
        each = [rebuild(call.primals, map(call.finish, row)) for row in blocks(call)]
        found = rebuild(call.result, each)
        return (found, call.aux()) if has_aux else found

    return jacobian_of


def hessian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that returns the second derivatives of `f`: the Jacobian of its gradient."""
    return jacobian(jacobian(f, argnums, has_aux), argnums, has_aux)


def _matching(like: Any, tree: Any, nodes: Sequence[Number], what: str) -> list[Number]:
    try:
        found = [as_float(as_operand(x, what)) for x in leaves_like(like, tree)]
    except ValueError as error:
        raise ValueError(f"{what}: {error}") from None
    for x, node in zip(found, nodes, strict=True):
        if shape_of(x) != shape_of(node):
            raise ValueError(f"{what} has shape {shape_of(x)}, expected {shape_of(node)}")
    return found


def vjp(f: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`f(*primals)`, and a function from a cotangent v to vᵀJ, as a tuple with one per primal."""
    call = RecordedCall(lambda args: f(*args), primals, "vjp", has_aux)

    def pullback(cotangent: Any) -> Any:
        given = _matching(call.result, cotangent, call.outputs, "vjp: the cotangent")
        parts = call.pull(given)
        gives_nodes = any(map(is_tracked, given))
        return rebuild(call.primals, parts if gives_nodes else map(call.finish, parts))

    return (call.value(), pullback, call.aux()) if has_aux else (call.value(), pullback)


def jvp(f: Function, primals: Any, tangents: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`f(*primals)` and Jv, its derivative along `tangents`. One argument needs no tuples."""
    if not isinstance(primals, tuple):
        primals, tangents = (primals,), (tangents,)
    call = RecordedCall(lambda args: f(*args), primals, "jvp", has_aux)
    along = _matching(call.primals, tangents, call.variables, "jvp: the tangent")
    call.gives_nodes = call.gives_nodes or (is_grad_enabled() and any(map(is_tracked, along)))
    found = rebuild(call.result, map(call.finish, transposed(call).pull(along)))
    return (call.value(), found, call.aux()) if has_aux else (call.value(), found)


def hvp(f: Function) -> Function:
    """A function `(x, v, *args)` that returns Hv, without forming the Hessian H of `f` at x."""
    gradient = grad(f)

    def product(x: Any, v: Any, *args: Any, **kwargs: Any) -> Any:
        return vjp(lambda x: gradient(x, *args, **kwargs), x)[1](v)[0]

    return product
