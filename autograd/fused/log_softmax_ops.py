"""log Σ exp(z), and log q = z - log Σ exp(z)."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ..op import Op
from ..operands import Number, shape_of
from ..ops.elementwise import absorb, exp, where
from ..ops.logic import isfinite
from ..ops.memory import fill, places
from ..ops.reductions import Axis, largest, sum
from ..ops.shapes import squeeze
from .softmax_ops import DOMINANT, balanced, softmax_op

Fused = partial(Op, kind="fused")


class Total(NamedTuple):
    """Σ exp(shifted), where the largest of `shifted` is 0."""

    shifted: Number
    others: Number  # the terms, with 0 for a dominant one
    dominant: Number
    total: Number

    def log(self, axis: Axis) -> Number:
        """A dominant term is exactly 1, and log1p keeps the digits of the rest.

        That takes the 1 for a constant, so this is for forward functions, and not for rules.
        """
        rest = sum(self.others, axis, keepdims=True)
        return where(self.total - rest > DOMINANT, np.log1p(rest), np.log(self.total))


def _total(shifted: Number, axis: Axis) -> Total:
    e = exp(shifted)
    total = sum(e, axis, keepdims=True)
    dominant = places(e > DOMINANT * total)
    return Total(shifted, fill(e, dominant, 0.0), dominant, total)


def log_softmax_terms(z: Number, axis: Axis) -> Total:
    return _total(z - largest(z, axis), axis)


def log_softmax(work: Total, axis: Axis) -> Number:
    return work.shifted - work.log(axis)


def log_softmax_gradient(g: Number, work: Total, axis: Axis) -> Number:
    """g - q Σg."""
    scale = -sum(g, axis, keepdims=True) / work.total
    return balanced(g + work.others * scale, work.dominant, axis)


def _logsumexp(z: Number, axis: Axis, keepdims: bool) -> Number:
    top = largest(z, axis)
    shift = where(isfinite(top), top, 0.0)
    out = shift + _total(z - shift, axis).log(axis)
    return out if keepdims else squeeze(out, axis)


def _logsumexp_rule(g: Number, out: Number, z: Number, axis: Axis, keepdims: bool) -> Number:
    has_a_class = largest(z, axis) != -math.inf  # a row that is all masked has gradient 0
    g = g.reshape(has_a_class.shape) if shape_of(g) else g
    return g * absorb(has_a_class, softmax_op(z, axis=axis))


log_softmax_op = Fused(
    "log_softmax",
    lambda z, axis, work: log_softmax(work, axis),
    lambda g, out, z, axis, work: log_softmax_gradient(g, work, axis),
    work=log_softmax_terms,
)
logsumexp_op = Fused("logsumexp", _logsumexp, _logsumexp_rule)
