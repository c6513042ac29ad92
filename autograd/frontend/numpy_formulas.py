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
from ..ops.arranging import sliced, with_axis
from ..ops.convolution import conv1d
from ..ops.einsum import tensordot
from ..ops.shapes import broadcast_to, concatenate, moveaxis, reshape
from ..ops.sorting import sort
from ..ops.trigonometry import arctanh
from ..ops.updates import at
from .numpy_layouts import as_arrays


def _linspace(start: Number, stop: Number, num: int = 50, endpoint: bool = True) -> Number:
    start, stop = as_operand(start), as_operand(stop)
    width = stop - start
    t = np.linspace(0, 1, num, endpoint, dtype=dtype_of(width))
    t = t.reshape(num, *[1] * len(shape_of(width)))
    return e.where(t == 1, stop, start + t * width)


def _average(x: Number, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Number:
    if weights is None:
        return reductions.mean(x, axis, keepdims)
    x, weights = as_arrays(x, weights)
    if weights.shape != x.shape:
        if not isinstance(axis, int) or weights.shape != (x.shape[axis],):
            raise ValueError(f"average: weights {weights.shape} fit neither {x.shape} nor its axis")
        weights = weights.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))
    total = reductions.sum(broadcast_to(weights, x.shape), axis, keepdims)
    return reductions.sum(x * weights, axis, keepdims) / total


def _quantile(x: Number, q: Any, axis: int | None = None) -> Number:
    x, axis = with_axis(x, axis, "quantile")
    if not np.all((np.asarray(q) >= 0) & (np.asarray(q) <= 1)):
        raise ValueError(f"quantile: q must lie between 0 and 1, got {q}")
    x = moveaxis(e.as_float(sort(x, axis)), axis, 0)
    rank = np.multiply(q, len(x) - 1.0)
    below, above = x[np.floor(rank).astype(int)], x[np.ceil(rank).astype(int)]
    part = np.reshape(rank % 1, rank.shape + (1,) * (x.ndim - 1)).astype(x.dtype)
    between = e.where(part == 0, below, (1 - part) * below + part * above)
    return e.where(logic.isnan(x[-1]), x[-1], between)  # a NaN is sorted last


def _interp(x: Any, xp: Any, fp: Any) -> Number:
    x, xp, fp = as_arrays(x, xp, fp)
    if xp.ndim != 1 or xp.shape != fp.shape or len(xp) < 2:
        raise ValueError(f"interp: expected two points or more, got shapes {xp.shape}, {fp.shape}")
    x = e.clip(x, xp[0], xp[-1])
    i = np.searchsorted(logic.constant(xp)[1:-1], logic.constant(x), "right")
    (x0, x1), (f0, f1) = ([arranging.take(y, i + k) for k in (0, 1)] for y in (xp, fp))
    return f0 + e.where(x0 == x1, 1, (x - x0) / (x1 - x0)) * (f1 - f0)


def _nan_to_num(x: Number, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Number:
    largest = float(np.finfo(dtype_of(e.as_float(x))).max)
    x = e.where(logic.equal(x, math.inf), largest if posinf is None else posinf, x)
    x = e.where(logic.equal(x, -math.inf), -largest if neginf is None else neginf, x)
    return e.where(logic.isnan(x), nan, x)


def _select(condlist: Any, choicelist: Any, default: Number = 0) -> Number:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = e.where(condition, choice, default)
    return default


def _bincount(x: Any, weights: Any = None, minlength: int = 0) -> Number:
    counts = np.bincount(logic.constant(x), minlength=minlength)
    if weights is None:
        return counts
    weights = e.as_float(as_operand(weights, "bincount"))
    return at(np.zeros(len(counts), weights.dtype))[x].add(weights)


def _nansum(x: Number, axis: Any = None, *, keepdims: bool = False) -> Number:
    return reductions.sum(e.where(logic.isnan(x), 0, x), axis, keepdims)


def _nanmean(x: Number, axis: Any = None, *, keepdims: bool = False) -> Number:
    count = reductions.sum(logic.equal(x, x), axis, keepdims)
    total = _nansum(x, axis, keepdims=keepdims)
    return total / e.astype(count, dtype_of(e.as_float(x)))


def _cov(
    m: Number, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None
) -> Any:
    parts = as_arrays(m) if y is None else as_arrays(m, y)
    x = concatenate([x.reshape(1, -1) if x.ndim < 2 else x if rowvar else x.T for x in parts])
    d = x - x.mean(1, keepdims=True)
    return (d @ d.T / (x.shape[1] - (int(not bias) if ddof is None else ddof))).squeeze()


def _corrcoef(x: Number, y: Any = None, rowvar: bool = True) -> Number:
    c = _cov(x, y, rowvar)
    if not c.ndim:
        return c / c
    spread = e.sqrt(c.diagonal())
    return c / spread / spread[:, None]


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
    a, b = as_arrays(a, b)
    ndim = max(a.ndim, b.ndim)
    left, right = ((1,) * (ndim - x.ndim) + x.shape for x in (a, b))
    a = reshape(a, [n for size in left for n in (size, 1)])
    b = reshape(b, [n for size in right for n in (1, size)])
    return reshape(a * b, [m * n for m, n in zip(left, right, strict=True)])


def _inner(a: Number, b: Number) -> Number:
    a, b = as_arrays(a, b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def _cross(a: Number, b: Number) -> Number:
    a, b = as_arrays(a, b)
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        raise ValueError(f"cross: expected vectors of 3 entries, got {a.shape} and {b.shape}")
    after, before = (..., [1, 2, 0]), (..., [2, 0, 1])
    return a[after] * b[before] - a[before] * b[after]


def _convolve(a: Number, v: Number, mode: str = "full") -> Number:
    short, long = sorted(as_arrays(a, v), key=lambda x: x.size)
    if long.ndim != 1 or short.ndim != 1 or not short.size:
        raise ValueError(f"convolve: expected two vectors, got {long.shape} and {short.shape}")
    n = len(short)
    borders = {"full": n - 1, "same": (n // 2, (n - 1) // 2), "valid": 0}
    if mode not in borders:
        raise ValueError(f"convolve: the mode must be full, same or valid, got {mode!r}")
    padded = arranging.pad(long, borders[mode])
    return conv1d(padded[None, None], short[None, None, ::-1])[0, 0]


def _matrix_power(a: Number, n: int) -> Number:
    a = linalg.square(a, "matrix_power")
    if n < 0:
        return _matrix_power(linalg.inv(a), -n)
    if n < 2:
        return a if n else e.where(False, a, np.eye(a.shape[-1], dtype=a.dtype))
    even = _matrix_power(a @ a, n // 2)
    return even @ a if n % 2 else even


def _logit(p: Number) -> Number:
    """Near 1/2 the two logs would cancel."""
    return e.where(abs(p - 0.5) < 0.25, 2 * arctanh(2 * p - 1), e.log(p) - e.log1p(-p))


def _outer(ufunc: Any, a: Number, b: Number) -> Number:
    a, b = as_arrays(a, b)
    return ufunc(reshape(a, a.shape + (1,) * b.ndim), b)


FORMULAS: dict[Any, Formula] = {
    np.linspace: _linspace,
    np.real: lambda x: x,
    np.average: _average,
    np.median: lambda x, axis=None: _quantile(x, 0.5, axis),
    np.quantile: _quantile,
    np.percentile: lambda x, q, axis=None: _quantile(x, np.divide(q, 100), axis),
    np.interp: _interp,
    np.nan_to_num: _nan_to_num,
    np.select: _select,
    np.bincount: _bincount,
    np.corrcoef: _corrcoef,
    np.astype: e.astype,
    np.vecdot: lambda a, b: reductions.sum(e.multiply(a, b), -1),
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
    np.conjugate: lambda x: +x,
    np.add.reduce: lambda x, axis=0, *, keepdims=False: reductions.sum(x, axis, keepdims),
    np.add.accumulate: lambda x, axis=0: scans.cumsum(x, axis),
    np.multiply.reduce: lambda x, axis=0, *, keepdims=False: scans.prod(x, axis, keepdims),
    np.multiply.accumulate: lambda x, axis=0: scans.cumprod(x, axis),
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
    "logit": _logit,
    "log1p": e.log1p,
    "expm1": e.expm1,
    "entr": lambda p: e.where(p < 0, -math.inf, -special.xlogy(p, p)),
    "psi": lambda x: special.polygamma(x, n=0),
    "ndtr": lambda x: special.erfc(x * -math.sqrt(0.5)) / 2,
    "log_expit": lambda x: -special.logaddexp(0, -x),
}
