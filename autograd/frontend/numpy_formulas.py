"""NumPy's and SciPy's functions that are a line or two in our ops, under their own signatures.

They are reached through dispatch alone: `np.kron(a, node)` ends up here.
"""

import functools
import math
from typing import Any

import numpy as np

from ..op import Formula
from ..operands import Number, as_operand, dtype_of, shape_of
from ..ops import arranging, elementwise as e, linalg, logic, matmul, reductions, scans, special
from ..ops.arranging import rearranged, sliced, with_axis
from ..ops.einsum import tensordot
from ..ops.shapes import broadcast_to, concatenate, moveaxis, reshape, swapaxes
from ..ops.sorting import sort


def _operands(*xs: Any) -> list[Number]:
    """Each with a shape and a dtype, which a Value or a Python number lacks."""
    operands = [as_operand(x) for x in xs]
    return [x if hasattr(x, "dtype") else reshape(x, ()) for x in operands]


def _reshaping(function: Formula) -> Formula:
    """`np.atleast_2d` and the like, which are asked what shape they would give."""

    def ours(*xs: Any) -> Number:
        parts = [reshape(x, function(np.broadcast_to(0, x.shape)).shape) for x in _operands(*xs)]
        return parts[0] if len(parts) == 1 else tuple(parts)

    return ours


def _moving(function: Formula) -> Formula:
    return lambda x, *args, **kwargs: rearranged(function, as_operand(x), *args, **kwargs)


def _array_split(x: Number, indices_or_sections: Any, axis: int = 0) -> list[Number]:
    parts = np.array_split(np.arange(x.shape[axis]), indices_or_sections)
    return [arranging.take(x, part, axis) for part in parts]


def _column_stack(arrays: Any) -> Number:
    return concatenate([x if x.ndim > 1 else x.reshape(-1, 1) for x in _operands(*arrays)], 1)


def _meshgrid(*xs: Any, indexing: str = "xy") -> tuple[Number, ...]:
    lines = [reshape(x, -1) for x in xs]
    grids = np.meshgrid(*[np.arange(len(x)) for x in lines], indexing=indexing)  # type: ignore[call-overload]
    return tuple(x[grid] for x, grid in zip(lines, grids, strict=True))


def _linspace(start: Number, stop: Number, num: int = 50, endpoint: bool = True) -> Number:
    start, stop = as_operand(start), as_operand(stop)
    width = stop - start
    t = np.linspace(0, 1, num, endpoint, dtype=dtype_of(width))
    t = t.reshape(num, *[1] * len(shape_of(width)))
    return e.where(t == 1, stop, start + t * width)


def _average(x: Number, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Number:
    if weights is None:
        return reductions.mean(x, axis, keepdims)
    x, weights = _operands(x, weights)
    if weights.shape != x.shape:
        if not isinstance(axis, int) or weights.shape != (x.shape[axis],):
            raise ValueError(f"average: weights {weights.shape} fit neither {x.shape} nor its axis")
        weights = weights.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))
    total = reductions.sum(broadcast_to(weights, x.shape), axis, keepdims)
    return reductions.sum(x * weights, axis, keepdims) / total


def _median(x: Number, axis: int | None = None) -> Number:
    x, axis = with_axis(x, axis, "median")
    x, n = moveaxis(sort(x, axis), axis, 0), x.shape[axis]
    return e.where(logic.isnan(x[-1]), x[-1], reductions.mean(x[(n - 1) // 2 : n // 2 + 1], 0))


def _nansum(x: Number, axis: Any = None, *, keepdims: bool = False) -> Number:
    return reductions.sum(e.where(logic.isnan(x), 0, x), axis, keepdims)


def _nanmean(x: Number, axis: Any = None, *, keepdims: bool = False) -> Number:
    count = reductions.sum(logic.equal(x, x), axis, keepdims)
    total = _nansum(x, axis, keepdims=keepdims)
    return total / e.astype(count, dtype_of(e.as_float(x)))


def _cov(
    m: Number, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None
) -> Any:
    parts = _operands(m) if y is None else _operands(m, y)
    x = concatenate([x.reshape(1, -1) if x.ndim < 2 else x if rowvar else x.T for x in parts])
    d = x - x.mean(1, keepdims=True)
    return (d @ d.T / (x.shape[1] - (int(not bias) if ddof is None else ddof))).squeeze()


def _trapezoid(y: Number, x: Any = None, dx: Number = 1.0, axis: int = -1) -> Number:
    y, axis = with_axis(y, axis, "trapezoid")
    if x is not None:
        x = as_operand(x, "trapezoid")
        x = x.reshape(-1, *[1] * (y.ndim - 1 - axis)) if x.ndim == 1 else x
        dx = scans.diff(x, 1, axis - y.ndim)
    return reductions.sum(dx * (sliced(y, axis, 1, None) + sliced(y, axis, -1)) / 2, axis)


def _polyval(p: Any, x: Any) -> Number:
    x = as_operand(x, "polyval")
    start = np.zeros(shape_of(x), dtype_of(x)) if hasattr(x, "dtype") else 0.0
    first, *others = as_operand(p, "polyval")
    return functools.reduce(lambda total, c: total * x + c, others, start + first)


def _kron(a: Number, b: Number) -> Number:
    a, b = _operands(a, b)
    ndim = max(a.ndim, b.ndim)
    left, right = ((1,) * (ndim - x.ndim) + x.shape for x in (a, b))
    a = reshape(a, [n for size in left for n in (size, 1)])
    b = reshape(b, [n for size in right for n in (1, size)])
    return reshape(a * b, [m * n for m, n in zip(left, right, strict=True)])


def _inner(a: Number, b: Number) -> Number:
    a, b = _operands(a, b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def _cross(a: Number, b: Number) -> Number:
    a, b = _operands(a, b)
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        raise ValueError(f"cross: expected vectors of 3 entries, got {a.shape} and {b.shape}")
    after, before = (..., [1, 2, 0]), (..., [2, 0, 1])
    return a[after] * b[before] - a[before] * b[after]


def _convolve(a: Number, v: Number, mode: str = "full") -> Number:
    short, long = sorted(_operands(a, v), key=lambda x: x.size)
    if long.ndim != 1 or short.ndim != 1 or not short.size:
        raise ValueError(f"convolve: expected two vectors, got {long.shape} and {short.shape}")
    n = len(short)
    borders = {"full": n - 1, "same": (n // 2, (n - 1) // 2), "valid": 0}
    if mode not in borders:
        raise ValueError(f"convolve: the mode must be full, same or valid, got {mode!r}")
    padded = arranging.pad(long, borders[mode])
    return rearranged(np.lib.stride_tricks.sliding_window_view, padded, n) @ short[::-1]


def _matrix_power(a: Number, n: int) -> Number:
    a = linalg.square(a, "matrix_power")
    if n < 0:
        return _matrix_power(linalg.inv(a), -n)
    if n < 2:
        return a if n else e.where(False, a, np.eye(a.shape[-1], dtype=a.dtype))
    even = _matrix_power(a @ a, n // 2)
    return even @ a if n % 2 else even


def _outer(ufunc: Any, a: Number, b: Number) -> Number:
    a, b = _operands(a, b)
    return ufunc(reshape(a, a.shape + (1,) * b.ndim), b)


FORMULAS: dict[Any, Formula] = {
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
    np.linspace: _linspace,
    np.full_like: lambda x, fill_value, dtype=None: arranging.copy(
        broadcast_to(e.astype(fill_value, dtype or dtype_of(x)), shape_of(x))
    ),
    np.real: lambda x: x,
    np.average: _average,
    np.median: _median,
    np.ptp: lambda x, axis=None: reductions.max(x, axis) - reductions.min(x, axis),
    np.nansum: _nansum,
    np.nanmean: _nanmean,
    np.cov: _cov,
    np.trapezoid: _trapezoid,
    np.polyval: _polyval,
    np.kron: _kron,
    np.inner: _inner,
    np.vdot: lambda a, b: reshape(a, -1) @ reshape(b, -1),
    np.cross: _cross,
    np.convolve: _convolve,
    np.linalg.matrix_power: _matrix_power,
    np.linalg.multi_dot: lambda arrays: functools.reduce(matmul.matmul, arrays),
    np.exp2: lambda x: e.power(2.0, x),
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.radians: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.degrees: lambda x: x * (180 / math.pi),
    np.conjugate: lambda x: x,
    np.add.reduce: lambda x, axis=0, *, keepdims=False: reductions.sum(x, axis, keepdims),
    np.maximum.reduce: lambda x, axis=0, *, keepdims=False: reductions.max(x, axis, keepdims),
    np.minimum.reduce: lambda x, axis=0, *, keepdims=False: reductions.min(x, axis, keepdims),
    **{f.outer: functools.partial(_outer, f) for f in (np.add, np.subtract, np.multiply)},
}

# By name, so that SciPy need not be loaded.
SCIPY_SPECIAL: dict[str, Formula] = {
    "erf": special.erf,
    "erfc": special.erfc,
    "expit": special.expit,
    "gammaln": special.gammaln,
    "xlogy": special.xlogy,
    "psi": lambda x: special.polygamma(x, n=0),
    "ndtr": lambda x: special.erfc(x * -math.sqrt(0.5)) / 2,
    "log_expit": lambda x: -special.logaddexp(0, -x),
}
