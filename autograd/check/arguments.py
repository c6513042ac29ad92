"""Reads the arguments of a check: which of them are differentiated, and what each is called."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from inspect import Parameter, isfunction, signature
from typing import Any, Literal, NamedTuple

import numpy as np
from ml_dtypes import bfloat16

from ..node import Node
from ..op import Op
from ..operands import Array, as_operand, peek
from ..operands.tree import branches, leaves, rebuild, refill
from ..value import Value
from .libraries import library_of, require_wrapped
from .precision import is_half

FEW = 16  # a module with more `Value`s than this has them checked as one array


class Input(NamedTuple):
    """Something to differentiate for: an array, and the nodes that the function gets it as."""

    name: str
    array: Array
    form: Literal["tensor", "value", "values"]
    originals: Sequence[Any] = ()  # what the caller passed: one item for each node
    position: int | str = 0  # of its argument; or the name of a parameter of the function's own
    half: Any = None  # its type, if that has 16 bits; the array is then float32


class Slot(NamedTuple):
    """Stands in the arguments for an input, or for a module whose parameters are inputs."""

    number: int | dict[str, Any]
    like: Any
    place: int | None = None  # of a parameter that shares its input with others


def _is_grid(x: Any) -> bool:
    """Whether x is a rectangular list of single numbers, which counts as one array."""
    if type(x) not in (list, tuple) or not (items := leaves(x)):
        return False
    if not all(isinstance(item, int | float | np.number | Value) for item in items):
        return False
    return all(type(item) is int for item in np.array(rebuild(x, [0] * len(items)), object).flat)


def walk(visit: Callable[[str, Any], Any], tree: Any, name: str) -> Any:
    """The same nesting, with `visit(name, item)` in place of each array, number or other item."""
    inside = None if isinstance(tree, Slot) or _is_grid(tree) else branches(tree)
    if inside is None:
        return visit(name, tree)
    return refill(tree, [walk(visit, item, f"{name}[{key!r}]") for key, item in inside])


def name_of(function: Any) -> str:
    """What a report calls a function; empty if it has no name."""
    while isinstance(function, partial):
        function = function.func
    name = getattr(function, "__name__", type(function).__name__).replace("<lambda>", "")
    module = str(getattr(function, "__module__", "")).removeprefix("autograd.")
    ours = module in ("fused", "composed") and not isinstance(function, Op)  # not a user's own op
    return f"{module}.{name}" if ours else name


def parameter_names(function: Any, count: int) -> list[str]:
    try:  # a module or an op takes any arguments, and passes them to its forward
        parameters = list(signature(getattr(function, "forward", function)).parameters.values())
    except (TypeError, ValueError):  # a built-in
        parameters = []
    names = [p.name for p in parameters if p.kind <= Parameter.POSITIONAL_OR_KEYWORD]
    return [*names, *(f"x{i}" if count > 1 else "x" for i in range(len(names), count))][:count]


def require_call(function: Any, args: Sequence[Any], kwargs: dict[str, Any], who: str) -> None:
    """Refuse what is not a function, and a function that cannot take these arguments."""
    if not callable(function):
        raise TypeError(f"{who}: expected a function, got {type(function).__name__}")
    require_wrapped(function, who)
    if isfunction(function):
        try:
            signature(function, follow_wrapped=False).bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(
                f"{who}: the function cannot take these arguments ({error}). Give them one by one, "
                "not in a tuple. Keyword arguments go to it too: there is no tolerance to set"
            ) from None


def read(
    function: Any, args: Sequence[Any], kwargs: dict[str, Any], who: str, own: bool
) -> tuple[list[Any], list[Input]]:
    """The arguments with a `Slot` in place of each input, and the inputs."""
    require_call(function, args, kwargs, who)
    inputs: list[Input] = []

    def take_parameters(prefix: str, named: dict[str, Any]) -> dict[str, Any]:
        if len(named) <= FEW or not all(isinstance(p, Value) for p in named.values()):
            return {key: take(prefix + key, p) for key, p in named.items()}
        # Each input costs passes of its own, so one for each would take quadratic time.
        together = take(f"{prefix}parameters()", list(named.values()))
        return {key: together._replace(place=i) for i, key in enumerate(named)}

    def take(name: str, x: Any) -> Any:
        if library_of(x) == "torch" and hasattr(x, "detach"):
            brain = str(x.dtype).endswith("bfloat16")  # which it cannot hand to NumPy
            x = x.detach().float().numpy().astype(bfloat16) if brain else x.detach().numpy()
        if hasattr(x, "named_parameters"):
            return Slot(take_parameters(f"{name}.", dict(x.named_parameters())), x)
        if isinstance(x, np.ndarray) and x.dtype.kind == "O" and _is_grid(x.tolist()):
            x = x.tolist()
        if _is_grid(x) and any(isinstance(item, Value) for item in leaves(x)):
            array = np.array(rebuild(x, [float(peek(item)) for item in leaves(x)]))
            inputs.append(Input(name, array, "values", leaves(x)))
        elif isinstance(x, Node) and not x.requires_grad:
            return x
        elif isinstance(x, float | Node) or hasattr(x, "__array__") or _is_grid(x):
            half = x.dtype if is_half(getattr(x, "dtype", None)) else None
            array = x if half is None or isinstance(x, Node) else np.asarray(x, np.float32)
            array = np.array(peek(as_operand(array, f"{who}: {name}")), order="C")
            if array.dtype.kind != "f":
                return x
            array = array.astype(np.float32 if array.itemsize <= 4 else float)
            form: Any = "value" if isinstance(x, float | Value) else "tensor"
            label = (isinstance(x, Node) and x.label) or name
            inputs.append(Input(label, array, form, [x], half=half))
        else:
            return x
        return Slot(len(inputs) - 1, x)

    names = parameter_names(function, len(args))
    slots = []
    for position, (arg, name) in enumerate(zip(args, names, strict=True)):
        before = len(inputs)
        settings = isinstance(function, Op) and isinstance(arg, dict)  # an op's dict is no input
        slots.append(arg if settings else walk(take, arg, name))
        inputs[before:] = [x._replace(position=position) for x in inputs[before:]]
    if own and hasattr(function, "named_parameters"):
        passed, before = {id(original) for x in inputs for original in x.originals}, len(inputs)
        take_parameters("", {k: p for k, p in function.named_parameters() if id(p) not in passed})
        inputs[before:] = [x._replace(position=x.name) for x in inputs[before:]]
    if not inputs:
        hint = (
            "Integers count as labels or sizes: write 2.0 for 2"
            if args
            else "Pass the numbers, or the model, after the function"
        )
        raise TypeError(
            f"{who}: no argument holds floats, so there is nothing to differentiate. {hint}"
        )
    return slots, inputs
