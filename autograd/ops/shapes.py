"""Ops that move entries about and change none."""

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..op import Op
from ..operands import Array, Number, Shape, as_operand, shape_of
from .elementwise import unchanged
from .indexing import Key, getitem
from .keywords import advises_on_keywords
from .variadic import Variadic


def _broadcast(x: Number, shape: Shape) -> Array:
    if math.prod(shape) > 4096 or np.ndim(x) > len(shape):
        return np.broadcast_to(x, shape)
    return np.full(shape, x)  # for a small array a copy is quicker to make than a view


reshape_op: Op = Op(
    "reshape",
    lambda x, shape: np.asarray(x).reshape(shape),
    lambda g, out, x, shape: reshape_op(g, shape=shape_of(x)),
)
transpose_op: Op = Op(
    "transpose",
    lambda x, axes: np.asarray(x).transpose(axes),
    lambda g, out, x, axes: transpose_op(g, axes=tuple(map(axes.index, range(len(axes))))),
)
broadcast_op = Op("broadcast_to", _broadcast, unchanged)  # the backward pass sums over the copies


def concatenated_keys(parts: Sequence[Number], axis: int) -> list[Key]:
    """Where each part lies in their concatenation."""
    ends = itertools.accumulate((shape_of(part)[axis] for part in parts), initial=0)
    return [(*(slice(None),) * axis, slice(a, b)) for a, b in itertools.pairwise(ends)]


def stacked_keys(parts: Sequence[Number], axis: int) -> list[Key]:
    """Where each part lies in their stack."""
    return [(*(slice(None),) * axis, i) for i in range(len(parts))]


def _split(g: Number, out: Number, *parts: Number, axis: int) -> list[Number]:
    return [getitem(g, key=key) for key in concatenated_keys(parts, axis)]


def _unstack(g: Number, out: Number, *parts: Number, axis: int) -> list[Number]:
    return [getitem(g, key=key) for key in stacked_keys(parts, axis)]


def _stack(*parts: Number, axis: int) -> Array:
    if all(type(part) is float for part in parts):
        return np.array(parts)
    dtype = np.result_type(*parts)  # np.stack alone would let a Python number promote float32
    return np.stack(parts, axis, dtype=dtype if dtype.kind == "f" else None)


concatenate_op = Variadic("concatenate", lambda *parts, axis: np.concatenate(parts, axis), _split)
stack_op = Variadic("stack", _stack, _unstack)


def _as_shape(shape: int | Iterable[int]) -> Shape:
    sizes = shape if isinstance(shape, tuple | list | np.ndarray) else (shape,)
    return tuple(map(operator.index, sizes))


def reshape(x: Number, shape: int | Sequence[int]) -> Number:
    """The entries of x, row by row, in another shape. One size may be -1."""
    return reshape_op(x, shape=_as_shape(shape))


def broadcast_to(x: Number, shape: int | Sequence[int]) -> Number:
    """x repeated to fill `shape`, by NumPy's broadcasting rules."""
    return broadcast_op(x, shape=_as_shape(shape))


def transpose(x: Number, axes: Sequence[int] | None = None) -> Number:
    """x with its axes in the given order; reversed by default."""
    x = as_operand(x, "transpose")
    ndim = len(shape_of(x))
    order = range(ndim)[::-1] if axes is None else normalize_axis_tuple(axes, ndim, "transpose")
    return transpose_op(x, axes=tuple(order))


def swapaxes(x: Number, axis1: int, axis2: int) -> Number:
    """x with two axes exchanged."""
    axes = list(range(len(shape_of(x))))
    i = normalize_axis_index(axis1, len(axes), "swapaxes")
    j = normalize_axis_index(axis2, len(axes), "swapaxes")
    axes[i], axes[j] = j, i
    return transpose_op(x, axes=tuple(axes))


def moveaxis(x: Number, source: int | Sequence[int], destination: int | Sequence[int]) -> Number:
    """x with some axes moved, and the others in their order."""
    if type(source) is type(destination) is int and source == destination == -1:
        return x
    ndim = len(shape_of(x))
    moved = normalize_axis_tuple(source, ndim, "moveaxis")
    places = normalize_axis_tuple(destination, ndim, "moveaxis")
    if len(moved) != len(places):
        raise ValueError(f"moveaxis: {len(moved)} axes cannot go to {len(places)} places")
    axes = [axis for axis in range(ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        axes.insert(place, axis)
    return x if moved == places else transpose_op(x, axes=tuple(axes))


def expand_dims(x: Number, axis: int | Shape) -> Number:
    """x with new axes of length 1."""
    return reshape(x, np.expand_dims(np.broadcast_to(0, shape_of(x)), axis).shape)


def squeeze(x: Number, axis: Any = None) -> Number:
    """x without its axes of length 1, or without the given ones."""
    return reshape(x, np.squeeze(np.broadcast_to(0, shape_of(x)), axis).shape)


def _parts(arrays: Iterable[Number], name: str) -> list[Number]:
    parts = [as_operand(part, name) for part in arrays]
    if not parts:
        raise ValueError(f"{name}: needs at least one array")
    return parts


@advises_on_keywords
def stack(arrays: Iterable[Number], axis: int = 0) -> Number:
    """Join arrays, or scalars, of one shape along a new axis."""
    parts = _parts(arrays, "stack")
    return stack_op(*parts, axis=normalize_axis_index(axis, len(shape_of(parts[0])) + 1, "stack"))


@advises_on_keywords
def concatenate(arrays: Iterable[Number], axis: int | None = 0) -> Number:
    """Join arrays along an axis that they have; with `axis=None`, flattened."""
    parts = _parts(arrays, "concatenate")
    if axis is None:
        parts, axis = [reshape(part, -1) for part in parts], 0
    axis = normalize_axis_index(axis, len(shape_of(parts[0])), "concatenate")
    return concatenate_op(*parts, axis=axis)
