"""Linear algebra by plain elimination, for the numbers that LAPACK lacks: exact and long ones."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..op import Op
from ..operands import Array, Params
from ..ops import lapack, linalg

Function = Callable[[Any], Any]


def _eliminate(a: Array, b: Array) -> tuple[list[Any], Array | None]:
    """Factors whose product is det(a); and a⁻¹ b, unless a is singular."""
    rows, n = np.concatenate([a, b], 1), len(a)
    factors = []
    for i in range(n):
        best = i + int(abs(rows[i:, i]).argmax())
        rows[[i, best]] = rows[[best, i]]
        pivot = rows[i, i]
        factors.append(pivot if best == i else -pivot)
        if not pivot:
            return factors, None
        row = rows[i, i:] / pivot
        rows[:, i:] -= rows[:, i, None] * row
        rows[i, i:] = row
    return factors, rows[:, n:]


def _solve(a: Array, b: Array) -> Array:
    if (x := _eliminate(a, b)[1]) is None:
        lapack.refuse("solve", np.array(True), lapack.SINGULAR)
    return x


def _cholesky(a: Array, sqrt: Function) -> Array:
    rest = (a + a.T) / 2
    for i in range(len(a)):
        if rest[i, i] <= 0:
            lapack.refuse("cholesky", np.array(True), lapack.INDEFINITE)
        rest[i:, i] /= sqrt(rest[i, i])
        rest[i + 1 :, i + 1 :] -= rest[i + 1 :, i, None] * rest[i + 1 :, i]
    root: Array = np.tril(rest)
    return root


def on_matrices(
    op: Op, operands: Sequence[Array], params: Params, number: Function, functions: Any
) -> Array:
    """One of `linalg.ON_MATRICES`. `functions` has `sqrt`, `log` and `sign` for a `number`."""

    def pivots(a: Array) -> list[Any]:
        return _eliminate(a, a[:, :0])[0]

    kernels: dict[Op, Callable[..., Any]] = {
        linalg.solve_op: _solve,
        linalg.triangular_op: lambda a, b: _solve(np.tril(a) if params["lower"] else np.triu(a), b),
        linalg.inv_op: lambda a: _solve(a, np.eye(len(a), dtype=int)),
        linalg.cholesky_op: lambda a: _cholesky(a, functions.sqrt),
        linalg.det_op: lambda a: math.prod(pivots(a)),
        linalg.log_det_op: lambda a: sum(functions.log(abs(x)) for x in pivots(a)),
        linalg.det_sign_op: lambda a: math.prod(map(functions.sign, pivots(a))),
    }
    convert = np.frompyfunc(number, 1, 1)
    stack = np.broadcast_shapes(*[x.shape[:-2] for x in operands])
    xs = [np.broadcast_to(x, stack + x.shape[-2:]) for x in operands]
    gives_number = op in (linalg.det_op, linalg.log_det_op, linalg.det_sign_op)
    out = np.empty(stack if gives_number else xs[-1].shape, object)
    for place in np.ndindex(stack):
        out[place] = kernels[op](*[np.asarray(convert(x[place]), x.dtype) for x in xs])
    return np.asarray(convert(out), np.result_type(*operands))
