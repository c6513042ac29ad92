"""The referee for large inputs: the same function in a wider float, at NumPy's speed.

A wider float still rounds, so each result needs a measure of how far it can be trusted. For that
the function runs again with every operand shaken, by far more than a rounding. An entry that holds
still is sure, however small it is. One that is what was left of a cancellation moves about.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar

import numpy as np

from ..op import Op
from ..operands import Array, Number, Params, dtype_of, quiet
from ..ops import elementwise as e, linalg, reductions, scans, special, trigonometry as t
from ..ops.matmul import matmul
from .kernels import compute
from .matrices import on_matrices
from .precision import Unavailable, lift, now, uncertainty
from .standins import StandIn, is_plain_float

SHAKE = 2.0**-40

# The ops that round, and how many of their operands to shake. An exponent must stay whole.
_OF_SCIPY = (special.erf, special.erfc, special.gammaln, special.polygamma)
_ROUNDING = dict.fromkeys((
    e.add, e.subtract, e.multiply, e.divide, e.remainder, matmul, special.logaddexp, t.arctan2,
    t.hypot, linalg.solve_op, linalg.triangular_op,
), 2) | dict.fromkeys((
    e.power, e.exp, e.expm1, e.log, e.log1p, e.sqrt, e.sin, e.cos, e.tanh, t.tan, t.sinh, t.cosh,
    t.arcsin, t.arccos, t.arctan, t.arcsinh, t.arccosh, t.arctanh, *_OF_SCIPY, reductions.sum_op,
    scans.cumsum_op, scans.cumprod_op, linalg.inv_op, linalg.cholesky_op, linalg.det_op,
    linalg.log_det_op,
), 1)  # fmt: skip
MOST_FOR_MPMATH = 100_000  # entries: some seconds of work


class Wide(StandIn):
    """An array in float64, standing for one in a narrower type."""

    __slots__ = ()
    carrier: ClassVar[Any] = np.float64
    tiny: ClassVar[float] = 1e-38  # below this, the narrower type may give 0

    @classmethod
    def variable(cls, x: Number) -> Number:
        return cls(np.array(x, cls.carrier))

    @classmethod
    def constant(cls, x: Number) -> Number:
        return cls.variable(x) if is_plain_float(x) else x

    @quiet
    def _primitive(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        xs = [x.entries if isinstance(x, Wide) else x for x in operands]
        if op is e.cast and np.dtype(params["dtype"]).kind == "f":
            return self.variable(xs[0])
        if op is e.absorb:  # its kernel does not broadcast unless it meets a NaN
            xs = list(np.broadcast_arrays(*xs))
        out = np.asarray(self._compute(op, xs, params))
        return type(self)(out) if out.dtype.kind == "f" else out[()]

    def _compute(self, op: Op, xs: list[Number], params: Params) -> Number:
        out = np.asarray(op.forward(*xs, **params))
        if op is e.add or op is e.subtract:
            # 1 + 1e-30 is 1 here too. Let the small term leave a trace in the last place, so that
            # taking the 1 away again does not confirm the narrower type's 0.
            for term, other, sign in ((xs[0], xs[1], 1), (xs[1], xs[0], 1 if op is e.add else -1)):
                if (same := out == (other if op is e.add or sign < 0 else -other)).any():
                    small = np.broadcast_to(term, out.shape)[same] * sign
                    trace = np.sign(small) * (abs(small) > self.tiny) * np.finfo(out.dtype).eps
                    out[same] *= 1 + trace * np.sign(out[same])
        return out

    def _peek(self) -> Number:
        return self.entries.astype(float)


class Wider(Wide):
    """An array in long double, standing for one in float64. On x86 that is 11 more bits."""

    __slots__ = ()
    carrier, tiny = np.longdouble, 1e-308

    def _compute(self, op: Op, xs: list[Number], params: Params) -> Number:
        """LAPACK and SciPy have no long double."""
        if op in linalg.ON_MATRICES:
            return on_matrices(
                op, [np.asarray(x, self.carrier) for x in xs], params, self.carrier, np
            )
        if op not in _OF_SCIPY:
            return super()._compute(op, xs, params)
        if xs[0].size > MOST_FOR_MPMATH:
            raise Unavailable(f"{op.name} of so many entries has no form wider than float64")
        with now.mp.workprec(80):  # a long double is the sum of two floats
            high = xs[0].astype(float)
            exact = compute(op, [lift(high) + lift(_finite(xs[0] - high))], params)
            high = exact.astype(float)
            return high.astype(self.carrier) + _finite(exact - lift(high))


def _finite(x: Number) -> Number:
    return np.nan_to_num(np.asarray(x, float), posinf=0, neginf=0)


class Shaken(Wide):
    """An array in float64 that moves a little whenever it enters an op that rounds."""

    __slots__ = ()

    @classmethod
    def constant(cls, x: Number) -> Number:
        if not is_plain_float(x):
            return x
        return cls(np.asarray(x * (1 + uncertainty(np.asarray(x)) * noise(np.shape(x)))))

    def _compute(self, op: Op, xs: list[Number], params: Params) -> Number:
        for i in range(_ROUNDING.get(op, 0)):
            if dtype_of(xs[i]).kind == "f":
                xs[i] = xs[i] + xs[i] * (SHAKE * noise(np.shape(xs[i])))
        return op.forward(*xs, **params)


@cache
def _draws() -> Array:
    return np.random.default_rng(0).uniform(-1, 1, 100_003)


def noise(shape: tuple[int, ...]) -> Array:
    """Numbers from -1 to 1. A stretch of a table is much quicker than drawing them anew."""
    assert now.jitter is not None
    size, start = int(np.prod(shape)), now.jitter.integers(50_000)
    return np.resize(_draws()[start : start + size], shape)


def wider_than(dtype: Any) -> type[Wide]:
    if np.dtype(dtype) != np.float64:
        return Wide
    if np.finfo(np.longdouble).nmant <= np.finfo(float).nmant:
        raise Unavailable("this machine has no float wider than float64")
    return Wider
