"""NumPy's rarer ways to reshape, join and cut, in our ops. They are reached through dispatch."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..op import Formula
from ..operands import Number, as_operand, dtype_of, shape_of
from ..ops import arranging, elementwise as e
from ..ops.arranging import positions, rearranged
from ..ops.shapes import broadcast_to, concatenate, reshape, swapaxes


def as_arrays(*xs: Any) -> list[Number]:
    """Each with a shape and a dtype, which a Value or a Python number lacks."""
    operands = [as_operand(x) for x in xs]
    return [x if hasattr(x, "dtype") else e.astype(x, dtype_of(x)) for x in operands]


def _reshaping(function: Formula) -> Formula:
    """`np.atleast_2d` and the like, which are asked what shape they would give."""

    def ours(*xs: Any) -> Number:
        parts = [reshape(x, function(np.broadcast_to(0, x.shape)).shape) for x in as_arrays(*xs)]
        return parts[0] if len(parts) == 1 else tuple(parts)

    return ours


def _moving(function: Formula) -> Formula:
    return lambda x, *args, **kwargs: rearranged(function, as_operand(x), *args, **kwargs)


def _array_split(x: Number, indices_or_sections: Any, axis: int = 0) -> list[Number]:
    if not np.ndim(indices_or_sections):
        parts = np.array_split(np.arange(x.shape[axis]), indices_or_sections)
        indices_or_sections = np.cumsum([len(part) for part in parts])[:-1]
    return arranging.split(x, indices_or_sections, axis)


def _rot90(m: Number, k: int = 1, axes: Any = (0, 1)) -> Number:
    a, b = normalize_axis_tuple(axes, m.ndim, "axes")
    m = m[...]
    for _ in range(k % 4):
        m = swapaxes(arranging.flip(m, b), a, b)
    return m


def _block(arrays: Any) -> Number:
    """The innermost lists join along the last axis, those around them along the one before."""

    def depth(x: Any) -> int:
        if not isinstance(x, list):
            return 0
        if len(depths := set(map(depth, x))) != 1:
            raise ValueError("block: the lists must be nested to one depth, and none be empty")
        return depths.pop() + 1

    def joined(x: Any, level: int) -> Number:
        if not level:
            return as_arrays(x)[0]
        parts = [joined(part, level - 1) for part in x]
        ndim = max(level, *[part.ndim for part in parts])
        return concatenate([reshape(p, (1,) * (ndim - p.ndim) + p.shape) for p in parts], -level)

    return arranging.copy(joined(arrays, depth(arrays)))


def _column_stack(arrays: Any) -> Number:
    return concatenate([x if x.ndim > 1 else x.reshape(-1, 1) for x in as_arrays(*arrays)], 1)


def _meshgrid(*xs: Any, indexing: str = "xy") -> tuple[Number, ...]:
    lines = [reshape(x, -1) for x in xs]
    grids = np.meshgrid(*[np.arange(len(x)) for x in lines], indexing=indexing)  # type: ignore[call-overload]
    return tuple(x[grid] for x, grid in zip(lines, grids, strict=True))


def _insert(arr: Number, obj: Any, values: Number, axis: int | None = None) -> Number:
    arr, values = as_arrays(arr, values)
    order = np.insert(positions(arr), obj, arr.size + positions(values), axis)
    return concatenate([arr, e.astype(values, arr.dtype)], None)[order]


def _broadcast_arrays(*xs: Any) -> tuple[Number, ...]:
    arrays = as_arrays(*xs)
    shape = np.broadcast_shapes(*[x.shape for x in arrays])
    return tuple(broadcast_to(x, shape) for x in arrays)


LAYOUTS: dict[Any, Formula] = {
    **{f: _reshaping(f) for f in (np.atleast_1d, np.atleast_2d, np.atleast_3d)},
    **{f: _moving(f) for f in (np.delete, np.lib.stride_tricks.sliding_window_view)},
    np.rot90: _rot90,
    np.block: _block,
    np.fliplr: lambda m: arranging.flip(m, 1),
    np.flipud: lambda m: arranging.flip(m, 0),
    np.matrix_transpose: lambda x: swapaxes(x, -2, -1),
    np.append: lambda arr, values, axis=None: concatenate([arr, values], axis),
    np.array_split: _array_split,
    np.hsplit: lambda x, parts: arranging.split(x, parts, min(x.ndim - 1, 1)),
    np.vsplit: lambda x, parts: arranging.split(x, parts, 0),
    np.column_stack: _column_stack,
    np.dstack: lambda arrays: concatenate(map(_reshaping(np.atleast_3d), arrays), 2),
    np.meshgrid: _meshgrid,
    np.insert: _insert,
    np.broadcast_arrays: _broadcast_arrays,
    np.full_like: lambda x, fill_value, dtype=None: arranging.copy(
        broadcast_to(e.astype(fill_value, dtype or dtype_of(x)), shape_of(x))
    ),
}
