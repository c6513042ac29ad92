"""NumPy's rarer ways to reshape, join and cut, in our ops. They are reached through dispatch."""

from typing import Any

import numpy as np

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
    parts = np.array_split(np.arange(x.shape[axis]), indices_or_sections)
    return [arranging.take(x, part, axis) for part in parts]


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
    **{f: _moving(f) for f in (np.delete, np.rot90, np.lib.stride_tricks.sliding_window_view)},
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
