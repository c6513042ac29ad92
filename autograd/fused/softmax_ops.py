"""Softmax, q = exp(z) / Σ exp(z), and cross-entropy. z holds logits, y each row's true class.

Softmax is the same for z minus any constant. Subtracting the largest logit keeps exp in range.

`ag.cross_entropy` is one node, made in options.py. It computes `terms` once. Its forward function
is the mean of `losses`, and its rule is `gradient`, given g / N.
"""

from typing import NamedTuple

import numpy as np

from ..op import Op
from ..operands import Number
from ..ops.elementwise import exp
from ..ops.indexing import one_hot, overwrite, pick
from ..ops.memory import fill, in_place, places
from ..ops.reductions import Axis, largest, sum


def textbook_gradient(z: Number, y: Number) -> Number:
    """The gradient of the loss -log q[y] with respect to z: q - 1(y, j), for each class j.

    The loss is log Σ exp(z) - z[y]. The first term's derivative is q, and the second's is 1 at y.
    """
    return softmax_op(z, axis=-1) - one_hot(y, z.shape[-1])


class Terms(NamedTuple):
    """The terms exp(z - max z) of each row's softmax, with the true class kept apart."""

    true_logit: Number  # z[y] - max z
    others: Number  # the terms, with 0 in the true class's place
    rest: Number  # their sum


def terms(z: Number, y: Number) -> Terms:
    shifted = z - largest(z, -1)
    true_logit = pick(shifted, y)
    others = overwrite(in_place(exp, shifted), y, 0.0)  # exp(shifted), then 0 at each row's y
    return Terms(true_logit, others, sum(others, -1, keepdims=True))


def gradient(g: Number, y: Number, terms: Terms) -> Number:
    """g times the same gradient, arranged so that nothing cancels. This is the form that runs.

    For a confident, right prediction q[y] rounds to 1, and q[y] - 1 to 0. But q sums to 1, so
    q[y] - 1 is minus the sum of the other classes, which keep their digits.
    """
    scale = g / (terms.rest + np.exp(terms.true_logit))  # a term over the row's total is its q
    return overwrite(terms.others * scale, y, -terms.rest * scale)


def losses(terms: Terms) -> Number:
    """-log q[y] = log(rest + exp(true_logit)) - true_logit. log1p keeps a tiny `rest`."""
    return np.log1p(terms.rest + np.expm1(terms.true_logit)) - terms.true_logit


# Softmax on its own. Its gradient also sums to 0 along each row.

DOMINANT = 0.6  # well over half: one class at most has such a q, and only its entry can cancel


def balanced(gradient: Number, dominant: Number, axis: Axis) -> Number:
    """The same gradient, with a dominant class's entry as minus the sum of the others."""
    others = fill(gradient, dominant, 0.0)  # 0 where the mask holds
    return fill(others, dominant, -sum(others, axis, keepdims=True))


def _softmax(z: Number, axis: Axis) -> Number:
    q = in_place(exp, z - largest(z, axis))
    q /= sum(q, axis, keepdims=True)
    return q


def softmax_gradient(g: Number, q: Number, axis: Axis) -> Number:
    gradient = q * (g - sum(g * q, axis, keepdims=True))  # g times the Jacobian, qᵢ (δᵢⱼ - qⱼ)
    return balanced(gradient, places(q > DOMINANT), axis)


softmax_op: Op = Op(
    "softmax", _softmax, lambda g, q, z, axis: softmax_gradient(g, q, axis), kind="fused"
)
