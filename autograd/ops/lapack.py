"""The forward kernels of linear algebra: LAPACK's, with errors that say what is wrong and where."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np
from numpy.linalg import LinAlgError

from ..operands import Array, quiet

EPSILON = float(np.finfo(float).eps)  # NumPy solves in float64, whatever it is given
ASYMMETRY = 0.01  # as a correlation: more than rounding or a finite difference would leave

SINGULAR = "is singular, or too nearly so to leave a right digit"
INDEFINITE = "is not positive definite. If rounding made it so, add a little to its diagonal"


def refuse(name: str, bad: Array, problem: str) -> NoReturn:
    """`bad` has a truth value for each matrix of a stack."""
    place = tuple(np.argwhere(bad)[0].tolist())
    which = (
        f"matrix {place[0] if len(place) == 1 else place} of the stack" if place else "the matrix"
    )
    raise LinAlgError(f"{name}: {which} {problem}")


def _failures(function: Callable[[Array], Array], a: Array) -> Array:
    """On which matrices of a stack `function` fails. NumPy only says that there is one."""
    bad = np.zeros(a.shape[:-2], bool)
    for place in np.ndindex(bad.shape):
        try:
            function(a[place])
        except LinAlgError:
            bad[place] = True
    return bad


def _factored_once(solver: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    """For one matrix and a stack of right-hand sides, NumPy would factor it again for each."""
    if a.ndim > 2 or b.ndim == 2 or not b.size:
        return solver(a, b)
    columns = np.moveaxis(b, -2, 0)
    return np.moveaxis(solver(a, columns.reshape(len(a), -1)).reshape(columns.shape), 0, -2)


def _lost(a: Array, x: Array, b: Array) -> Array:
    """For each matrix, whether rounding the terms of a @ x could change it by all of b.

    LAPACK only notices a pivot of exactly 0, and rounding seldom leaves one. A matrix whose rows
    merely differ in scale is sound, so the test must hold with the rows made alike as well.
    """
    rounding, b = abs(a) @ abs(x) * (4 * EPSILON), abs(b)
    lost = rounding.max(-2, initial=0) > b.max(-2, initial=0)
    if lost.any():
        rows = abs(a).max(-1, keepdims=True)
        lost &= ((rounding / rows).max(-2) > (b / rows).max(-2)) & np.isfinite(rounding).all(-2)
    return lost.any(-1)  # type: ignore[no-any-return]


@quiet
def solve(a: Array, b: Array, name: str = "solve") -> Array:
    try:
        x = _factored_once(np.linalg.solve, a, b)
    except LinAlgError:
        bad = _failures(np.linalg.inv, a)
    else:
        if not (bad := _lost(a, x, b)).any():
            return x
    refuse(name, bad if a.ndim > 2 else np.array(True), SINGULAR)


def inv(a: Array) -> Array:
    return solve(a, np.eye(a.shape[-1], dtype=a.dtype), "inv")


def solve_triangular(a: Array, b: Array, lower: bool) -> Array:
    if (bad := (a.diagonal(0, -2, -1) == 0).any(-1)).any():
        refuse("solve_triangular", bad, "is singular: it has a 0 on its diagonal")
    if a.ndim == 2 and b.size:
        from scipy.linalg import solve_triangular as substitute

        return _factored_once(lambda a, b: substitute(a, b, lower=lower, check_finite=False), a, b)
    # SciPy would loop over a stack in Python. On an upper triangle, NumPy substitutes too.
    order = slice(None, None, -1 if lower else 1)
    return np.linalg.solve(np.triu(a[..., order, order]), b[..., order, :])[..., order, :]


@quiet
def cholesky(a: Array) -> Array:
    skew, scale = a.mT - a, np.sqrt(abs(a.diagonal(0, -2, -1)))
    if skew.any():
        bad = (abs(skew) > ASYMMETRY * scale[..., None] * scale[..., None, :]).any((-2, -1))
        if bad.any():
            refuse("cholesky", bad, "is not symmetric")
        a = a + skew / 2
    try:
        return np.linalg.cholesky(a)
    except LinAlgError:
        bad = _failures(np.linalg.cholesky, a)
    refuse("cholesky", bad, INDEFINITE if np.isfinite(a[bad][0]).all() else "holds inf or NaN")
