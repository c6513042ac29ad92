"""Samples of the rest of NumPy and SciPy: special functions, rearranging, and linear algebra.

Most are written once, in NumPy: on nodes they reach our ops through dispatch.
"""

import operator
from functools import partial

import numpy as np
from scipy import linalg, special

import autograd as ag
from autograd.ops import special as ours, trigonometry

from .table import Positive, Unit, add

M, CUBE, SQUARE, STACK = (2, 3), (2, 3, 2), (3, 3), (2, 2, 2)

# Entry by entry

for name in ("erf", "erfc", "expit"):
    add(name, getattr(ag, name), getattr(special, name), M)
for name in ("sinh", "cosh", "arctan", "arcsinh", "copy"):
    add(name, getattr(ag, name), getattr(np, name), M)
for name in ("tan", "arcsin", "arccos", "arctanh"):
    add(name, getattr(ag, name), getattr(np, name), Unit(M))
for name in ("arctan2", "hypot", "logaddexp"):
    add(name, getattr(ag, name), getattr(np, name), M, (3,))
add("arccosh", lambda x: np.arccosh(1 + x), None, Positive(M))
add("gammaln", ag.gammaln, special.gammaln, Positive((3,)))
add("polygamma", special.digamma, None, Positive((2,)))
add("xlogy", ag.xlogy, special.xlogy, M, Positive((3,)))
add("bell", ours.bell, lambda x: np.exp(-(x**2)), M)
add("lead", ours.lead, np.subtract, M, (3,))
add("ratio", ours.ratio, np.divide, M, (3,))
add("one_minus_square", trigonometry.one_minus_square, lambda x: 1 - x**2, M)
add("remainder", operator.mod, None, (3,), Positive((3,)))
add("floor_divide", lambda x: x * (x // 0.75), None, (3,))

# Along an axis

add("cumsum", partial(np.cumsum, axis=1), None, CUBE)
add("cumsum-flat", np.cumsum, None, M)
add("cumprod", partial(np.cumprod, axis=0), None, (5, 2))
add("prod", np.prod, None, M)
add("prod-axes", partial(np.prod, axis=(0, 2), keepdims=True), None, CUBE)
add("diff", partial(np.diff, n=2, prepend=0.5), None, M)
add("sort", partial(np.sort, axis=0), None, (3, 2))
add("argmin", lambda x: x[np.argmin(x)], None, (4,))

# Rearranging

add("take", lambda x: np.take(x, [[2, 0], [2, -2]], axis=1), None, M)
add("take_along_axis", lambda x: np.take_along_axis(x, np.array([[2, 2], [0, 1]]), 1), None, M)
add("pad", lambda x: np.pad(x, ((1, 0), (0, 2))), None, M)
add("pad-value", lambda x: np.pad(x, 1, constant_values=(0.5, 2)), None, M)
add("pad-reflect", lambda x: np.pad(x, 2, "reflect"), None, M)
add("split", lambda x: operator.mul(*np.split(x, [1], axis=1)), None, M)
add("flip", partial(np.flip, axis=1), None, M)
add("roll", lambda x: np.roll(x, (1, -1), (0, 1)), None, M)
add("tile", lambda x: np.tile(x, (2, 1, 2)), None, M)
add("repeat", lambda x: np.repeat(x, [2, 0, 1], axis=1), None, M)
add("diag-vector", partial(np.diag, k=-1), None, (3,))
add("diagonal", partial(np.diagonal, offset=1, axis1=2, axis2=1), None, CUBE)
add("trace", np.trace, None, SQUARE)
add("tril", np.tril, None, CUBE)
add("triu", partial(np.triu, k=1), None, M)
add("einsum", partial(np.einsum, "bij,bjk,k->ib"), None, CUBE, STACK, (2,))
add("einsum-diagonal", partial(np.einsum, "...ii,j"), None, STACK, (3,))
add("tensordot", partial(np.tensordot, axes=([1, 0], [1, 0])), None, CUBE, M)


def assigned(key, x, v):
    x = x.copy()
    x[key] = v
    return x


def added(key, x, v):
    x = x.copy()
    np.add.at(x, key, v)
    return x


for name, key in {"slice": np.s_[1:, ::-1], "repeated": [2, 0, 2]}.items():
    for verb, reference in (("set", assigned), ("add", added)):
        add(
            f"at-{verb}-{name}",
            lambda x, v, key=key, verb=verb: getattr(ag.at(x)[key], verb)(v),
            partial(reference, key),
            (3, 2),
            (3, 1) if name == "repeated" else (2,),
        )

# Linear algebra


def regular(x):
    return x + 4 * np.eye(x.shape[-1], dtype=x.dtype)


add("solve-vector", lambda a, b: np.linalg.solve(regular(a), b), None, SQUARE, (3,))
add("solve-stack", lambda a, b: np.linalg.solve(regular(a), b), None, STACK, (2, 1))
add(
    "solve_triangular",
    lambda a, b: ag.linalg.solve_triangular(regular(a), b, lower=True),
    lambda a, b: linalg.solve_triangular(regular(a), b, lower=True),
    SQUARE,
    (3, 2),
)
add("inv", lambda a: np.linalg.inv(regular(a)), None, STACK)
add("cholesky", lambda a: np.linalg.cholesky(regular(a @ a.mT)), None, (2, 3, 2))
add("det", np.linalg.det, None, SQUARE)
add("det-large", lambda x: np.linalg.det(regular(x[:, None] * x[::-1]) / 4), None, (5,))
add("slogdet", lambda a: operator.mul(*np.linalg.slogdet(regular(a)[:, ::-1])), None, STACK)
