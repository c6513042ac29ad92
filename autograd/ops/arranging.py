"""NumPy's ways to rearrange an array. They need no rules: each only indexes, reshapes and joins."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..operands import Array, Number, as_operand, dtype_of, shape_of
from .elementwise import Elementwise, astype, unchanged
from .indexing import assemble, index
from .keywords import advises_on_keywords
from .reductions import Axis
from .shapes import broadcast_to, concatenate, moveaxis, reshape

copy = Elementwise(
    "copy",
    lambda x: x.copy() if hasattr(x, "copy") else x,
    unchanged,
    kind="derived",
    doc="The same numbers in a new array. The gradient passes through.",
)


def with_axis(x: Number, axis: int | None, name: str) -> tuple[Number, int]:
    """x as an operand, and its axis counted from 0. With no axis, x is flattened, as in NumPy."""
    x = as_operand(x, name)
    if axis is None:
        return reshape(x, -1), 0
    return x, normalize_axis_index(axis, len(shape_of(x)), name)


def sliced(x: Number, axis: int, *bounds: int | None) -> Number:
    """x[start:stop:step] along one axis."""
    return index(x, (*[slice(None)] * axis, slice(*bounds)))


def positions(x: Number) -> Array:
    """Where each entry of x lies, when x is flattened."""
    return np.arange(math.prod(shape_of(x))).reshape(shape_of(x))


def rearranged(function: Callable[..., Array], x: Number, *args: Any, **kwargs: Any) -> Number:
    """Any NumPy function that only moves entries: it is run on their positions."""
    return index(reshape(x, -1), function(positions(x), *args, **kwargs))


@advises_on_keywords
def flip(x: Number, axis: Axis = None) -> Number:
    """x in reverse order along the given axes, or along all."""
    x = as_operand(x, "flip")
    ndim = len(shape_of(x))
    axes = range(ndim) if axis is None else normalize_axis_tuple(axis, ndim, "flip")
    key = tuple(slice(None, None, -1 if a in axes else None) for a in range(ndim))
    return index(x, key) if key else x


@advises_on_keywords
def roll(x: Number, shift: int | Sequence[int], axis: Axis = None) -> Number:
    """x moved `shift` places along `axis`. What leaves at the end comes back at the start."""
    x = as_operand(x, "roll")
    if axis is None:
        return reshape(roll(reshape(x, -1), shift, 0), shape_of(x))
    axes = normalize_axis_tuple(axis, len(shape_of(x)), "roll", allow_duplicate=True)
    for places, a in np.broadcast(_whole(shift), axes):
        cut = -int(places) % (x.shape[a] or 1)
        x = concatenate([sliced(x, a, cut, None), sliced(x, a, cut)], int(a))
    return x


def _whole(counts: Any) -> Any:
    """Nested counts as Python's integers. `jit` compiles for the ones that it is given."""
    nested = isinstance(counts, list | tuple) or shape_of(counts)
    return [_whole(count) for count in counts] if nested else operator.index(counts)


def tile(x: Number, reps: int | Sequence[int]) -> Number:
    """Copies of the whole of x, side by side: `reps` of them along each axis."""
    x, counts = as_operand(x, "tile"), np.atleast_1d(_whole(reps)).tolist()
    pairs = list(itertools.zip_longest(counts[::-1], shape_of(x)[::-1], fillvalue=1))[::-1]
    x = reshape(x, [n for _, size in pairs for n in (1, size)])
    x = broadcast_to(x, [n for pair in pairs for n in pair])
    return reshape(x, [count * size for count, size in pairs])


@advises_on_keywords
def repeat(x: Number, repeats: Any, axis: int | None = None) -> Number:
    """Each entry along `axis`, `repeats` times in a row: one count, or a count for each."""
    x, axis = with_axis(x, axis, "repeat")
    return take(x, np.repeat(np.arange(x.shape[axis]), _whole(repeats)), axis)


def _indices(indices: Any, name: str) -> Number:
    indices = as_operand(indices, name)
    if dtype_of(indices).kind in "iu":
        return indices
    if 0 in shape_of(indices):  # an empty list has no type of its own
        return astype(indices, np.intp)
    raise TypeError(f"{name}: the indices must be integers, got {dtype_of(indices)}")


@advises_on_keywords
def take(x: Number, indices: Any, axis: int | None = None) -> Number:
    """x[indices] along one axis, or of x flattened."""
    x, axis = with_axis(x, axis, "take")
    indices = _indices(indices, "take")
    new = range(len(shape_of(indices)))
    rows = index(moveaxis(x, axis, 0), indices)  # whole rows are the quickest to gather
    return moveaxis(rows, new, [axis + a for a in new])


@advises_on_keywords
def take_along_axis(x: Number, indices: Any, axis: int | None = -1) -> Number:
    """From each line of x along `axis`, the entries that the same line of `indices` names."""
    x, axis = with_axis(x, axis, "take_along_axis")
    indices = _indices(indices, "take_along_axis")
    if len(shape_of(indices)) != x.ndim:
        raise ValueError(
            f"take_along_axis: the indices need as many axes as x, got shapes {x.shape} and "
            f"{shape_of(indices)}"
        )
    key = list(np.indices(x.shape, sparse=True))
    key[axis] = indices
    return index(x, tuple(key))


@advises_on_keywords
def split(x: Number, indices_or_sections: Any, axis: int = 0) -> list[Number]:
    """x cut into that many equal parts along `axis`, or cut at each index of a list."""
    x, axis = with_axis(x, axis, "split")
    cuts, length = _whole(indices_or_sections), x.shape[axis]
    if isinstance(cuts, int):
        if cuts < 1 or length % cuts:
            raise ValueError(f"split: an axis of length {length} has no {cuts} equal parts")
        cuts = [i * length // cuts for i in range(1, cuts)]
    return [sliced(x, axis, a, b) for a, b in itertools.pairwise([None, *cuts, None])]


PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def pad(x: Number, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Number:
    """x with a border. `pad_width` is one width, (before, after), or such a pair for each axis."""
    x, widths = as_operand(x, "pad"), np.array(_whole(pad_width))
    shape = shape_of(x)
    if mode not in PAD_MODES:
        raise ValueError(f"pad: the mode must be one of {', '.join(PAD_MODES)}; got {mode!r}")
    if widths.shape not in ((), (1,), (2,), *itertools.product((1, len(shape)), (1, 2))):
        raise ValueError(
            f"pad: expected one width, (before, after), or such a pair for each of {len(shape)} "
            f"axes, got {pad_width!r}"
        )
    if (widths < 0).any():
        raise ValueError(f"pad: a width cannot be negative, got {pad_width!r}")
    pairs = np.broadcast_to(widths, (len(shape), 2)).tolist()
    if mode == "constant":
        return _with_border(x, pairs, constant_values)
    for axis, pair in enumerate(pairs):
        x = take(x, np.pad(np.arange(shape[axis]), pair, mode), axis)  # type: ignore[call-overload]
    return x


def _with_border(x: Number, widths: list[list[int]], values: Any) -> Number:
    if type(values) in (int, float) and values == 0 and dtype_of(x).kind != "b":
        inside = [slice(a, a + n) for (a, _), n in zip(widths, shape_of(x), strict=True)]
        shape = [part.stop + b for part, (_, b) in zip(inside, widths, strict=True)]
        return assemble(x, keys=(tuple(inside),), shape=tuple(shape))
    values = broadcast_to(astype(as_operand(values, "pad"), dtype_of(x)), (len(widths), 2))
    for axis, pair in enumerate(widths):
        before, after = (
            broadcast_to(values[axis, side], (*x.shape[:axis], width, *x.shape[axis + 1 :]))
            for side, width in enumerate(pair)
        )
        x = concatenate([before, x, after], axis)
    return x
