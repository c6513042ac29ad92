"""Products of vectors and matrices."""

import math
import operator

import numpy as np

from ..op import Op
from ..operands import Number, as_operand, shape_of
from .elementwise import multiply, unchanged
from .shapes import reshape
from .variadic import Variadic


def _left_rule(g: Number, out: Number, a: Number, b: Number) -> Number:
    if b.ndim == 1:
        return g[..., None] * b
    if a.ndim == 1:
        return (b @ g[..., None])[..., 0]
    return _product(g, b.T) if b.ndim == 2 else g @ b.mT


def _right_rule(g: Number, out: Number, a: Number, b: Number) -> Number:
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if b.ndim == 1:
        return (g[..., None, :] @ a)[..., 0, :]
    if b.ndim == 2:  # one product over the whole batch, not one for each matrix of it
        return _product(_rows(a).T, _rows(g))
    return a.mT @ g


def _product(a: Number, b: Number) -> Number:
    """a @ b for a matrix b, by the quickest way to BLAS."""
    if type(a) is not np.ndarray or type(b) is not np.ndarray:
        return a @ b
    if a.ndim > 2:  # NumPy would make one call for each matrix of the batch
        return _product(_rows(a), b).reshape(*a.shape[:-1], b.shape[1])
    return a.dot(b) if a.ndim == 2 and a.size + b.size < 8192 else a @ b


def _rows(x: Number) -> Number:
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


matmul = Op(
    "matmul",
    np.matmul,
    _left_rule,
    _right_rule,
    symbol="@",
    doc="a @ b, with NumPy's rules for vectors and for batches of matrices.",
)


def _linear(x: Number, weight: Number, bias: Number) -> Number:
    if len(shape_of(weight)) != 2:
        raise ValueError("the weight must be a matrix of shape (outputs, inputs)")
    return _product(x, weight.T) + bias


linear = Op(
    "linear",
    _linear,
    lambda g, out, x, weight, bias: _product(g, weight),
    lambda g, out, x, weight, bias: _product(_rows(g).T, _rows(x)),
    unchanged,
    kind="derived",
    doc="linear(x, weight, bias) is x @ weight.T + bias as one node; weight is (outputs, inputs).",
)


def _weighted_sum(bias: Number, *terms: Number) -> Number:
    n = len(terms) // 2
    return sum(map(operator.mul, terms[:n], terms[n:]), bias)


def _weighted_sum_rule(g: Number, out: Number, bias: Number, *terms: Number) -> list[Number]:
    n = len(terms) // 2
    return [g, *[g * other for other in terms[n:] + terms[:n]]]


weighted_sum_op = Variadic(
    "weighted_sum",
    _weighted_sum,
    _weighted_sum_rule,
    scalar=_weighted_sum,
    elementwise=True,
    kind="derived",
)


def dot(a: Number, b: Number) -> Number:
    """NumPy's `dot`: the sum over the last axis of a and the second to last of b."""
    a, b = as_operand(a, "dot"), as_operand(b, "dot")
    left, right = shape_of(a), shape_of(b)
    if not left or not right:
        return multiply(a, b)
    if len(right) <= 2:
        return matmul(a, b)
    spread = reshape(a, (*left[:-1], *[1] * (len(right) - 1), left[-1]))
    return matmul(spread, b)[..., 0, :]


def outer(a: Number, b: Number) -> Number:
    """Every entry of a times every entry of b."""
    return reshape(a, (-1, 1)) * reshape(b, (1, -1))
