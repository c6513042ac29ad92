"""Makes one node of each loss: the plain formulas, with their mean, weights and ignored rows.

`losses.targets` has put the options in one form. `weights` say how much each row counts (0 if it
is ignored), and `count` is what a mean divides by, unless that is the number of losses. Smoothed
labels arrive as soft targets.
"""

import math
from typing import Any

from ..losses.targets import reduce
from ..op import Formula, Op
from ..operands import Number, shape_of
from ..ops.elementwise import times
from ..ops.reductions import sum
from ..ops.shapes import moveaxis
from . import sigmoid_ops
from .log_softmax_ops import (
    Total,
    log_softmax,
    log_softmax_gradient,
    log_softmax_op,
    log_softmax_terms,
)
from .sigmoid_ops import sigmoid_op, softplus_op
from .softmax_ops import Terms, gradient, losses, terms


def _share(g: Number, reduction: str, count: Number) -> Number:
    """The gradient that reaches each of the losses before they are reduced."""
    return g / count if reduction == "mean" else g


def _binary_op(losses: Formula, *derivatives: Formula, work: Formula | None = None) -> Op:
    """An op from the loss of each entry, and its derivative with respect to each input."""

    def forward(z: Number, t: Number, *weights: Number, reduction: str, **work: Any) -> Number:
        return reduce(losses(z, t, *weights, **work), reduction)

    def rule_from(derivative: Formula) -> Formula:
        def rule(g: Number, out: Number, *inputs: Number, reduction: str, **work: Any) -> Number:
            count = math.prod(shape_of(inputs[0]))
            return derivative(*inputs, **work) * _share(g, reduction, count)

        return rule

    rules = map(rule_from, derivatives)
    return Op("binary_cross_entropy_with_logits", forward, *rules, work=work, kind="fused")


binary = _binary_op(
    lambda z, t, work: sigmoid_ops.losses(z, work),
    lambda z, t, work: sigmoid_ops.gradient(work),
    lambda z, t, work: -z,
    work=lambda z, t, reduction: sigmoid_ops.parts(z, t),
)


def _unweighted(z: Number, t: Number, p: Number) -> Number:
    return times(p * t, softplus_op(-z)) + times(1 - t, softplus_op(z))


weighted_binary = _binary_op(  # w scales each loss, and p its term for t = 1
    lambda z, t, w, p: times(w, _unweighted(z, t, p)),
    lambda z, t, w, p: times(w, (1 - t) * sigmoid_op(z) - p * t * sigmoid_op(-z)),
    lambda z, t, w, p: times(w, times(p - 1, softplus_op(-z)) - z),
    lambda z, t, w, p: _unweighted(z, t, p),
    lambda z, t, w, p: times(w * t, softplus_op(-z)),
)


def _row_share(g: Number, z: Number, count: Number = None, *, axis: int, reduction: str) -> Number:
    if shape_of(g):
        return g[..., None]
    return _share(g, reduction, z.size // z.shape[axis] if count is None else count)


def _count_rule(g: Number, out: Number, *inputs: Number, reduction: str, **_: Any) -> Number:
    return -g * out / inputs[-1] if reduction == "mean" else None


def _labelled(
    z: Number,
    y: Number,
    weights: Number = None,
    count: Number = None,
    *,
    work: Terms,
    **options: Any,
) -> Number:
    each = losses(work) if weights is None else times(weights, losses(work))
    return reduce(each[..., 0], options["reduction"], count)


def _labelled_rule(
    g: Number,
    out: Number,
    z: Number,
    y: Number,
    weights: Number = None,
    count: Number = None,
    *,
    work: Terms,
    **options: Any,
) -> Number:
    share = _row_share(g, z, count, **options)
    return moveaxis(
        gradient(share if weights is None else share * weights, y, work), -1, options["axis"]
    )


def _weights_rule(
    g: Number,
    out: Number,
    z: Number,
    y: Number,
    weights: Number,
    count: Number,
    *,
    work: Terms,
    **options: Any,
) -> Number:
    return _row_share(g, z, count, **options) * losses(work)


labelled = Op(
    "cross_entropy",
    _labelled,
    *(_labelled_rule, None, _weights_rule, _count_rule),
    work=lambda z, y, *_, axis, reduction: terms(moveaxis(z, axis, -1), y),
    kind="fused",
)


def _soft(z: Number, t: Number, *count: Number, work: Total, **options: Any) -> Number:
    return reduce(0.0 - sum(times(t, log_softmax(work, -1)), -1), options["reduction"], *count)


def _soft_rule(
    g: Number, out: Number, z: Number, t: Number, *count: Number, work: Total, **options: Any
) -> Number:
    # q Σt - t is what log-softmax makes of an upstream gradient of -t.
    upstream = -_row_share(g, z, *count, **options) * t
    return moveaxis(log_softmax_gradient(upstream, work, -1), -1, options["axis"])


def _soft_target_rule(
    g: Number, out: Number, z: Number, t: Number, *count: Number, work: Total, **options: Any
) -> Number:
    log_q = log_softmax_op(moveaxis(z, options["axis"], -1), axis=-1)
    return -_row_share(g, z, *count, **options) * log_q


soft = Op(
    "cross_entropy",
    _soft,
    _soft_rule,
    _soft_target_rule,
    _count_rule,
    work=lambda z, *_, axis, reduction: log_softmax_terms(moveaxis(z, axis, -1), -1),
    kind="fused",
)
labelled.arity = soft.arity = 0  # the weights and the count are there only if they are needed
