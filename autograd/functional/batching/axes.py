"""`vmap`: which axis of each argument holds the samples, and where they go in the results."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...mode import mode
from ...operands import Number, as_operand, shape_of
from ...operands.tree import branches, leaves, rebuild, refill
from ...ops.keywords import advises_on_keywords
from ...ops.shapes import moveaxis
from .draws import Generators
from .inputs import Samples
from .mapping import at_once, in_a_loop


@advises_on_keywords
def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """A function that gives `f` of each sample of a batch, stacked, from one run of `f`.

    `in_axes` is the axis that holds the samples: one for all arguments, or a tuple with one for
    each. None marks an argument that all samples share, as they do the keyword arguments.
    `out_axes` is where the samples go in the results.

    >>> vmap(lambda x, y: x @ y, (0, None))(np.eye(2), np.array([3.0, 4.0]))
    array([3., 4.])
    """
    if not callable(f):
        raise TypeError(f"vmap: expected a function, got {type(f).__name__}")
    name = getattr(f, "__name__", type(f).__name__)

    def mapped(*args: Any, **kwargs: Any) -> Any:
        # Inside `fuse`, which cannot see into a batch of plain arrays, f is fused by itself.
        function, args = mode.rewriter.apart(f, args) if mode.rewriter else (f, args)
        inputs: list[Samples] = []
        build = _take_apart(args, in_axes, inputs, "args")
        sizes = list(dict.fromkeys(x.data.shape[0] for x in inputs))
        if len(sizes) != 1:
            got = f"{' and '.join(map(str, sizes))} samples" if sizes else "no mapped axis"
            raise ValueError(f"vmap: with in_axes={in_axes}, the arguments have {got}")

        def of_one_sample(*sample: Number) -> Any:
            return function(*build(iter(sample)), **kwargs)

        # `jit`, the checks and a `vmap` around this one each look out for draws themselves.
        generators = Generators(f, args, kwargs) if mode.tracer is None else None
        result, why = at_once(of_one_sample, sizes[0], inputs)
        if generators is not None and generators.rewind():
            why = "it draws random numbers. Pass them in, or use ag.Random"
        if why is not None:
            result = in_a_loop(of_one_sample, sizes[0], inputs)
            text = f"vmap: {name} runs for one sample after another: {why}"
            warnings.warn(text, RuntimeWarning, stacklevel=2)
        return rebuild(result, map(_placed, leaves(result), _axis_of_each(result, out_axes)))

    mapped.__name__, mapped.__doc__ = f"vmap({name})", f.__doc__
    return mapped


def _take_apart(tree: Any, axes: Any, inputs: list[Samples], path: str) -> Callable[[Any], Any]:
    """Add the mapped arrays to `inputs`. Gives a function that puts samples in their places."""
    if axes is None:
        return lambda samples: tree
    inside = branches(tree)
    # A list of numbers has no axes of its own to map, so it is an array.
    is_array = path != "args" and isinstance(tree, list | tuple) and _holds_numbers(tree)
    if branches(axes) is not None or (inside is not None and not is_array):
        parts = [
            _take_apart(item, axis, inputs, f"{path}[{key!r}]")
            for key, item, axis in _paired(tree, axes, "in_axes", path)
        ]
        return lambda samples: refill(tree, [part(samples) for part in parts])
    if tree is None:
        return lambda samples: None
    if callable(tree) or isinstance(tree, str) or not shape_of(x := as_operand(tree, "vmap")):
        raise ValueError(
            f"vmap: {path} is a {type(tree).__name__} with no axis to map. If all samples share "
            "it, give None for it in in_axes"
        )
    x = moveaxis(x, _checked(axes, x.ndim, f"in_axes for {path}"), 0)
    inputs.append(Samples(x, x.shape[1:], True))
    return next


def _holds_numbers(tree: Any) -> bool:
    if isinstance(tree, list | tuple):
        return bool(tree) and all(map(_holds_numbers, tree))
    return hasattr(tree, "__float__") and not shape_of(tree)


def _paired(tree: Any, axes: Any, what: str, path: str) -> list[tuple[Any, Any, Any]]:
    """Each branch's key, item and axes. One axis serves all branches."""
    inside, given = dict(branches(tree) or ()), branches(axes)
    each = dict.fromkeys(inside, axes) if given is None else dict(given)
    if each.keys() != inside.keys():
        has = f"the keys {list(tree)}" if isinstance(tree, dict) else f"{len(inside) or 'no'} items"
        raise ValueError(f"vmap: {what} has {axes} for {path}, which has {has}")
    return [(key, item, each[key]) for key, item in inside.items()]


def _checked(axis: Any, ndim: int, what: str) -> int:
    if not hasattr(axis, "__index__") or isinstance(axis, bool):
        raise TypeError(f"vmap: {what} must be a whole number, got {axis!r}")
    return normalize_axis_index(axis, ndim, f"vmap: {what}")


def _axis_of_each(result: Any, axes: Any, path: str = "the result") -> list[Any]:
    if branches(axes) is None:
        return [axes] * len(leaves(result))
    pairs = _paired(result, axes, "out_axes", path)
    return [a for key, item, axis in pairs for a in _axis_of_each(item, axis, f"{path}[{key!r}]")]


def _placed(y: Number, axis: Any) -> Number:
    if y is None:
        return None
    y = moveaxis(y, 0, _checked(axis, y.ndim, "out_axes"))
    return np.array(y, order="C") if type(y) is np.ndarray else y  # a copy: graphs may share y
