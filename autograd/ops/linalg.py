"""Linear algebra. Each op works on the last two axes, and broadcasts over any before them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from ..op import Op
from ..operands import Number, as_operand, dtype_of, shape_of
from . import lapack
from .arranging import take
from .diagonals import tril, triu
from .elementwise import as_float
from .shapes import reshape
from .variadic import Variadic

SMALL = 4  # up to this many rows, the gradient of a determinant is taken from its minors


def _for_each_matrix(x: Number) -> Number:
    return reshape(x, (*shape_of(x), 1, 1))


def _for_the_matrix(for_b: Number, x: Number, a: Number) -> Number:
    """−for_b xᵀ. If a whole stack shares a, that is one product, and not a matrix for each."""
    if a.ndim == 2 and x.ndim > 2:
        columns = math.prod(x.shape[:-2]) * x.shape[-1]
        for_b, x = (reshape(y.mT, (columns, len(a))).T for y in (for_b, x))
    return -for_b @ x.mT


def _solve_rule(g: Number, x: Number, a: Number, b: Number) -> list[Number]:
    """For x = a⁻¹ b. The two gradients share a⁻ᵀ g, which is the costly part."""
    for_b = solve_op(a.mT, g)
    return [lambda: _for_the_matrix(for_b, x, a), for_b]


def _triangular_rule(g: Number, x: Number, a: Number, b: Number, lower: bool) -> list[Number]:
    for_b = triangular_op(a.mT, g, lower=not lower)
    return [lambda: (tril if lower else triu)(_for_the_matrix(for_b, x, a)), for_b]


def _cholesky_rule(g: Number, root: Number, a: Number) -> Number:
    """For a = L Lᵀ: L⁻ᵀ Φ(Lᵀ g) L⁻¹, made symmetric. Φ is the lower triangle, diagonal halved."""
    inner = root.mT @ g
    inner = (tril(inner) + tril(inner, -1).mT) / 2
    return triangular_op(root.mT, triangular_op(root.mT, inner, lower=False).mT, lower=False)


def _inverse_transposed(a: Number, name: str) -> Number:
    try:
        return inv_op(a).mT
    except LinAlgError as error:
        raise LinAlgError(f"{name}: its gradient needs the inverse. {error}") from None


def _det_rule(g: Number, out: Number, a: Number) -> Number:
    """g times the cofactors. Those are det(a) a⁻ᵀ, but for a singular a only the minors serve."""
    n = a.shape[-1]
    if n > SMALL or n == 0:
        return _for_each_matrix(g * out) * _inverse_transposed(a, "det")
    others = np.array([np.delete(np.arange(n), i) for i in range(n)])
    places = n * others[:, None, :, None] + others[None, :, None, :]
    minors = take(reshape(a, (*a.shape[:-2], n * n)), places, -1)
    signs = (-1) ** np.add.outer(np.arange(n), np.arange(n))
    return _for_each_matrix(g) * det_op(minors) * signs.astype(dtype_of(a))


solve_op: Op = Variadic("solve", lapack.solve, _solve_rule)
triangular_op: Op = Variadic("solve_triangular", lapack.solve_triangular, _triangular_rule)
inv_op: Op = Op("inv", lapack.inv, lambda g, out, a: -out.mT @ g @ out.mT)
cholesky_op = Op("cholesky", lapack.cholesky, _cholesky_rule)
det_op: Op = Op("det", np.linalg.det, _det_rule)
log_det_op = Op(
    "logabsdet",
    lambda a: np.linalg.slogdet(a).logabsdet,
    lambda g, out, a: _for_each_matrix(g) * _inverse_transposed(a, "slogdet"),
)
det_sign_op = Op("det_sign", lambda a: np.linalg.slogdet(a).sign)
ON_MATRICES = (solve_op, triangular_op, inv_op, cholesky_op, det_op, log_det_op, det_sign_op)


def square(a: Number, name: str) -> Number:
    """a as an operand of floats, which must be a square matrix or a stack of them."""
    a = as_float(as_operand(a, name))
    if len(shape := shape_of(a)) < 2 or shape[-1] != shape[-2]:
        raise LinAlgError(f"{name}: expected a square matrix or a stack of them, got shape {shape}")
    return a


def _solved(op: Op, a: Number, b: Number, **params: bool) -> Number:
    a, b = square(a, op.name), as_float(as_operand(b, op.name))
    if shape_of(b)[-2:][:1] != a.shape[-1:]:
        raise ValueError(
            f"{op.name}: a has shape {a.shape}, so b must be a vector of {a.shape[-1]} entries or "
            f"have as many rows; got shape {shape_of(b)}. For a stack of vectors, pass b[..., None]"
        )
    return op(a, b[:, None], **params)[..., 0] if b.ndim == 1 else op(a, b, **params)


def solve(a: Number, b: Number) -> Number:
    """The x for which a @ x = b. b is one vector, a matrix, or a stack of matrices."""
    return _solved(solve_op, a, b)


def solve_triangular(a: Number, b: Number, *, lower: bool = False) -> Number:
    """`solve`, by substitution. It reads only the upper triangle of a, or only the lower."""
    return _solved(triangular_op, a, b, lower=bool(lower))


def cho_solve(c_and_lower: tuple[Number, bool], b: Number) -> Number:
    """`solve(a, b)`, given `(cholesky(a), True)`, or the upper factor and False."""
    if not isinstance(c_and_lower, tuple | list) or len(c_and_lower) != 2:
        raise TypeError("cho_solve: the first argument is a pair, as in (cholesky(a), True)")
    factor, b = square(c_and_lower[0], "cho_solve"), as_operand(b, "cho_solve")
    if len(shape_of(b)) == 1:
        return cho_solve(c_and_lower, b[:, None])[..., 0]
    root = factor if c_and_lower[1] else factor.mT
    return solve_triangular(root.mT, solve_triangular(root, b, lower=True))


def inv(a: Number) -> Number:
    """The inverse. To multiply by it, `solve` is quicker and more accurate."""
    return inv_op(square(a, "inv"))


def cholesky(a: Number, *, upper: bool = False) -> Number:
    """The lower triangle L for which L @ L.T is the symmetric, positive definite a."""
    root = cholesky_op(square(a, "cholesky"))
    return root.mT if upper else root


def det(a: Number) -> Number:
    """The determinant."""
    return det_op(square(a, "det"))


class SignAndLog(NamedTuple):
    sign: Number
    logabsdet: Number


def slogdet(a: Number) -> SignAndLog:
    """The determinant's sign, as plain data, and the log of its size, which does not overflow."""
    a = square(a, "slogdet")
    return SignAndLog(det_sign_op(a), log_det_op(a))
