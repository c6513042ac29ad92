"""The primitives on arrays of exact numbers. Every other op is written in these."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..op import Op
from ..operands import Array, Number, Params, dtype_of
from ..ops import (
    elementwise as e,
    linalg,
    logic,
    reductions,
    scans,
    sorting,
    special,
    trigonometry as t,
)
from ..ops.carriers import MOVES, SCATTERS
from ..ops.matmul import matmul
from .matrices import on_matrices
from .precision import MOST, each, lift, note, now, rounded

COMPARISONS = (
    logic.less, logic.less_equal, logic.greater, logic.greater_equal, logic.equal, logic.not_equal,
)  # fmt: skip


def numeric(op: Op, count: int) -> range:
    """Which of an op's operands hold numbers, as against positions or a condition."""
    return range(count)[slice(1, 3) if op is e.where else (MOVES | SCATTERS).get(op, slice(None))]


def _ieee(function: Callable[..., Any], ufunc: Any, watch: str = "") -> Callable[..., Any]:
    """A kernel that answers as floats do where mpmath would raise, stall or turn complex."""

    def kernel(*xs: Any) -> Any:
        mp = now.mp
        if all(mp.isfinite(x) and mp.mag(x) < MOST for x in xs):
            try:
                y = function(mp, *xs)
            except (ZeroDivisionError, ValueError):  # a pole
                y = None
            if isinstance(y, mp.mpf) and mp.isfinite(y):
                if watch == "result" and y:
                    note(mp.mag(y))
                elif watch == "divisor":
                    note(-mp.mag(xs[-1]))
                elif watch == "limit":  # tanh and expm1 come this close to ±1
                    note(-3 * int(min(abs(xs[0]), MOST)))
                elif watch == "bell":  # and erf and erfc this close to their limits
                    note(-2 * int(min(xs[0] ** 2, MOST)))
                return y
        with np.errstate(all="ignore"):
            return mp.mpf(float(ufunc(*map(_as_float, xs))))

    return kernel


def _as_float(x: Any) -> np.float64:
    """The nearest float that is zero, or infinite, only if x is."""
    if not x or not now.mp.isfinite(x):
        return np.float64(float(x))
    return np.float64(float(min(max(abs(x), 1e-300), 1e300)) * (1 if x > 0 else -1))


def _larger(a: Any, b: Any) -> Any:
    return a if a > b or a != a else b


def _smaller(a: Any, b: Any) -> Any:
    return a if a < b or a != a else b


def _divide(a: Any, b: Any) -> Any:
    if not b:
        return a * now.mp.inf  # NaN for 0 / 0
    if now.mp.isfinite(b):
        note(-now.mp.mag(b))
    return a / b


def _logaddexp(a: Any, b: Any) -> Any:
    mp, gap = now.mp, abs(a - b)
    if not mp.isfinite(gap):  # a term of -inf must leave every digit of the other
        return _larger(a, b)
    note(-2 * int(min(gap, MOST)))  # it comes this close to the larger
    return max(a, b) + mp.log1p(ENTRYWISE[e.exp](-gap))


def _polygamma(x: Array, n: int) -> Array:
    return each(_ieee(lambda mp, x: mp.psi(n, x), lambda x: special.polygamma(x, n=n)), x)


ENTRYWISE: dict[Op, Callable[..., Any]] = {
    e.divide: _divide,
    e.power: _ieee(lambda mp, a, b: a**b, np.power, "result"),
    e.exp: _ieee(lambda mp, x: mp.exp(x), np.exp, "result"),
    e.expm1: _ieee(lambda mp, x: mp.expm1(x), np.expm1, "limit"),
    e.log: _ieee(lambda mp, x: mp.ln(x), np.log, "divisor"),
    e.log1p: _ieee(lambda mp, x: mp.log1p(x), np.log1p),
    e.sqrt: _ieee(lambda mp, x: mp.sqrt(x), np.sqrt),
    e.sin: _ieee(lambda mp, x: mp.sin(x), np.sin),
    e.cos: _ieee(lambda mp, x: mp.cos(x), np.cos),
    e.tanh: _ieee(lambda mp, x: mp.tanh(x), np.tanh, "limit"),
    e.sech2: _ieee(lambda mp, x: mp.sech(x) ** 2, e.sech2.forward, "result"),
    special.erf: _ieee(lambda mp, x: mp.erf(x), special.erf.forward, "bell"),
    special.erfc: _ieee(lambda mp, x: mp.erfc(x), special.erfc.forward, "bell"),
    special.gammaln: _ieee(lambda mp, x: mp.loggamma(x).real, special.gammaln.forward),
    special.logaddexp: _logaddexp,
    t.tan: _ieee(lambda mp, x: mp.tan(x), np.tan),
    t.sinh: _ieee(lambda mp, x: mp.sinh(x), np.sinh, "result"),
    t.cosh: _ieee(lambda mp, x: mp.cosh(x), np.cosh, "result"),
    t.arcsin: _ieee(lambda mp, x: mp.asin(x), np.arcsin),
    t.arccos: _ieee(lambda mp, x: mp.acos(x), np.arccos),
    t.arctan: _ieee(lambda mp, x: mp.atan(x), np.arctan),
    t.arcsinh: _ieee(lambda mp, x: mp.asinh(x), np.arcsinh),
    t.arccosh: _ieee(lambda mp, x: mp.acosh(x), np.arccosh),
    t.arctanh: _ieee(lambda mp, x: mp.atanh(x), np.arctanh),
    t.arctan2: _ieee(lambda mp, y, x: mp.atan2(y, x), np.arctan2),
    t.hypot: _ieee(lambda mp, a, b: mp.hypot(a, b), np.hypot),
    e.remainder: _ieee(lambda mp, a, b: a - b * mp.floor(a / b), np.remainder),
    logic.floor_divide: _ieee(lambda mp, a, b: mp.floor(a / b), np.floor_divide),
    e.relu: lambda x: _larger(x, now.mp.zero),
    e.maximum: _larger,
    e.minimum: _smaller,
    e.absorb: lambda factor, x: now.mp.zero if not factor and x != x else x,
    logic.floor: lambda x: now.mp.floor(x),
    logic.sign: lambda x: now.mp.sign(x),
}
OPERATORS = (e.add, e.subtract, e.multiply, e.negative, e.absolute, e.where, *COMPARISONS)


def _sum(x: Array, axis: tuple[int, ...], keepdims: Any) -> Number:
    return np.add.reduce(x, axis, keepdims=keepdims, initial=now.mp.zero)


def _extreme(choose: Callable[[Any, Any], Any]) -> Callable[..., Number]:
    def kernel(x: Array, axis: tuple[int, ...], keepdims: bool) -> Number:
        for a in axis:
            x = np.frompyfunc(choose, 2, 1).reduce(x, a, keepdims=True)
        return x if keepdims else x.squeeze(axis)

    return kernel


def _matmul(a: Array, b: Array) -> Number:
    # One `fdot` for each entry is several times quicker than separate products and sums.
    rows = a[..., None, :] if b.ndim > 1 and a.ndim > 1 else a
    columns = b.swapaxes(-1, -2) if b.ndim > 1 else b
    columns = columns[..., None, :, :] if b.ndim > 1 and a.ndim > 1 else columns
    rows, columns = np.broadcast_arrays(rows, columns)
    out = np.empty(rows.shape[:-1], object)
    for place in np.ndindex(out.shape):
        out[place] = now.mp.fdot(rows[place], columns[place])
    return out


def destinations(op: Op, operands: Sequence[Number], params: Params) -> list[Array]:
    """For each operand that a scatter adds, the flat position at which each entry lands."""
    places = np.arange(np.prod(params["shape"], dtype=int)).reshape(params["shape"])
    found = op.pullback(places, None, operands, params, operands)  # its rule reads them back
    return [np.asarray(found[i]) for i in numeric(op, len(operands))]


WHOLE: dict[Op, Callable[..., Number]] = {
    reductions.sum_op: _sum,
    reductions.max_op: _extreme(_larger),
    reductions.min_op: _extreme(_smaller),
    matmul: _matmul,
    scans.cumsum_op: np.cumsum,
    scans.cumprod_op: np.cumprod,
    special.polygamma: _polygamma,
}


def compute(op: Op, operands: Sequence[Number], params: Params) -> Array:
    """A primitive of exact and plain arrays. Truth values and integers come back plain."""
    if not any(dtype_of(x).kind in "Of" for x in operands):
        return np.asarray(op.forward(*operands, **params))
    if op is e.cast:
        x, dtype = lift(operands[0]), np.dtype(params["dtype"])
        if dtype.kind == "f":
            return x.copy()
        return (each(int, x) if dtype.kind in "iu" else np.asarray(x != 0)).astype(dtype)
    xs = list(operands)
    for i in numeric(op, len(xs)):
        xs[i] = lift(xs[i], constant=bool(op.rules))
    if op in ENTRYWISE:
        return each(ENTRYWISE[op], *xs)
    if op in SCATTERS:
        total = np.full(params["shape"], now.mp.zero, object)
        for places, piece in zip(destinations(op, xs, params), xs, strict=False):
            np.add.at(total.reshape(-1), places.ravel(), np.broadcast_to(piece, places.shape).flat)
        return total
    if op in linalg.ON_MATRICES:
        return on_matrices(op, xs, params, now.mp.mpf, now.mp)
    if op is reductions.argmax_op or op is sorting.argsort_op:
        return np.asarray(op.forward(xs[0] if (xs[0] == xs[0]).all() else rounded(xs[0]), **params))
    if op in WHOLE or op in MOVES or op in OPERATORS:
        out = WHOLE.get(op, op.forward)(*xs, **params)
        return np.asarray(out, bool if op in COMPARISONS else object)
    raise TypeError(f"{op.name} has no exact kernel")
