"""Sigmoid, softmax and cross-entropy, each as one node with its analytic gradient.

The gradients are the textbook's, σ - t and q - 1(y, j), arranged so that nothing cancels: a
confident, correct prediction keeps its tiny gradient. `composed` has the same functions as graphs.

Notation: z logits, t targets, y class labels, q = softmax(z), g the upstream gradient.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from . import targets
from .op import Kernel, Op
from .operand import Number, dtype_of, shape_of
from .ops.blocks import by_rows, in_place
from .ops.elementwise import absorb, astype, exp, expm1, log1p, relu, times, where
from .ops.indexing import overwrite, pick
from .ops.logic import constant, isfinite
from .ops.reductions import Axis, max, max_op, sum, sum_op
from .ops.shapes import moveaxis, squeeze
from .scalars import Scalars, as_logits, as_values

__all__ = [
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "log_sigmoid",
    "log_softmax",
    "logsumexp",
    "sigmoid",
    "softmax",
    "softplus",
]

Fused = partial(Op, kind="fused")


def _apply(op: Op, z: Number, *others: Number, **params: Any) -> Number:
    if isinstance(z, Scalars):
        return as_values(op(z) if op.elementwise else z.as_one_node(op, *others, **params))
    return op(z, *others, **params)


def _share(g: Number, reduction: str, losses: int, count: Number = None) -> Number:
    """The gradient that reaches each of the losses before they are reduced."""
    return g / (losses if count is None else count) if reduction == "mean" else g


# Sigmoid and binary cross-entropy

_sigmoid: Op = Fused(
    "sigmoid",
    lambda z: 1 / (1 + exp(-z)),  # where exp overflows, the answer is 0 all the same
    lambda g, out, z: g * out * _sigmoid(-z),  # σ(1 - σ), with 1 - σ(z) as σ(-z)
    elementwise=True,
)
_softplus = Fused(
    "softplus",
    lambda z: relu(z) + log1p(exp(-abs(z))),
    lambda g, out, z: g * _sigmoid(z),
    elementwise=True,
)
_log_sigmoid = Fused(
    "log_sigmoid", lambda z: -_softplus(-z), lambda g, out, z: g * _sigmoid(-z), elementwise=True
)


def _scaled(weight: Number, x: Number) -> Number:
    return x if type(weight) is float and weight == 1 else times(weight, x)


def _binary_losses(z: Number, t: Number, weight: Number = 1.0, pos_weight: Number = 1.0) -> Number:
    # t softplus(-z) + (1 - t) softplus(z), whose two softpluses share their logarithm.
    positive = _scaled(pos_weight, t)
    both = 1.0 if type(pos_weight) is float and pos_weight == 1 else (1 - t) + positive
    slope = _scaled(both, targets.in_type_of(z > 0, z)) - positive
    straight = times(slope, z)  # `times` makes 0 * inf the limit, 0
    return _scaled(weight, _scaled(both, log1p(exp(-abs(z)))) + straight)


def _binary_forward(z: Number, t: Number, *weights: Number, reduction: str) -> Number:
    return targets.reduce(by_rows(_binary_losses, z, t, *weights), reduction)


def _binary_slope(z: Number, t: Number, weight: Number = 1.0, pos_weight: Number = 1.0) -> Number:
    # σ - t, as (1 - t) σ(z) - t σ(-z)
    return _scaled(weight, (1 - t) * _sigmoid(z) - _scaled(pos_weight, t) * _sigmoid(-z))


def _binary_rule(derivative: Kernel) -> Kernel:
    def rule(g: Number, out: Number, z: Number, *others: Number, reduction: str) -> Number:
        share = _share(g, reduction, math.prod(shape_of(z)))
        return by_rows(
            lambda z, share, *rest: times(share, derivative(z, *rest)), z, share, *others
        )

    return rule


_binary_cross_entropy: Op = Fused(
    "binary_cross_entropy_with_logits",
    _binary_forward,
    _binary_rule(_binary_slope),
    _binary_rule(lambda z, t, w=1.0, p=1.0: _scaled(w, _scaled(p - 1, _softplus(-z)) - z)),
    _binary_rule(lambda z, t, w, p: _binary_cross_entropy(z, t, 1.0, p, reduction="none")),
    _binary_rule(lambda z, t, w, p: times(w * t, _softplus(-z))),
)


def sigmoid(z: Number) -> Number:
    """σ(z) = 1 / (1 + exp(-z)). Its derivative is σ(1 - σ)."""
    return _apply(_sigmoid, as_logits(z, "sigmoid"))


def log_sigmoid(z: Number) -> Number:
    """log σ(z). Its derivative is 1 - σ."""
    return _apply(_log_sigmoid, as_logits(z, "log_sigmoid"))


def softplus(z: Number) -> Number:
    """log(1 + exp(z)). Its derivative is σ."""
    return _apply(_softplus, as_logits(z, "softplus"))


def binary_cross_entropy_with_logits(
    z: Number,
    t: Number,
    *,
    weight: Number = None,
    pos_weight: Number = None,
    reduction: str = "mean",
) -> Number:
    """-[t log σ(z) + (1 - t) log(1 - σ(z))] for targets t in [0, 1]. Its gradient is σ - t.

    `weight` scales each loss, and `pos_weight` its first term. `reduction` is "mean", "sum" or
    "none".
    """
    name = _binary_cross_entropy.name
    targets.check_reduction(reduction, name)
    z = as_logits(z, name)
    inputs = [targets.binary(t, z, name)]
    if weight is not None or pos_weight is not None:
        inputs += [targets.entry_weights(w, z, name) for w in (weight, pos_weight)]
    return _apply(_binary_cross_entropy, z, *inputs, reduction=reduction)


# Softmax. Subtracting the largest logit changes nothing but the range, so it has no gradient.


def _largest(z: Number, axis: Axis) -> Number:
    return max(constant(z), axis, keepdims=True)


def _log_sum(shifted: Number, axis: Axis) -> Number:
    """log Σ exp(shifted). The largest term is 1: leave it out, and log1p keeps the others."""
    top = astype(shifted == 0, dtype_of(shifted))
    ties = sum(top, axis, keepdims=True) - 1
    return log1p(sum(exp(shifted) - top, axis, keepdims=True) + ties)


def _if_used(g: Number, axis: Axis, gradient: Number) -> Number:
    """A row that no gradient reaches (ignored, or not selected) adds 0, even if it holds NaN."""
    return absorb(sum(abs(g), axis, keepdims=True), gradient)


def _softmax_forward(z: Number, axis: Axis) -> Number:
    e = exp(z - _largest(z, axis))
    return e / sum(e, axis, keepdims=True)


def _softmax_rule(g: Number, q: Number, z: Number, axis: Axis) -> Number:
    # q (g - Σ g q) is the same for g plus any constant. Measure g from the dominant class, if
    # there is one, and that class's entry does not cancel.
    h = g - sum(times(q > 0.6, g), axis, keepdims=True)
    return _if_used(g, axis, times(q, h - sum(times(q, h), axis, keepdims=True)))


def _log_softmax_forward(z: Number, axis: Axis) -> Number:
    shifted = z - _largest(z, axis)
    return shifted - _log_sum(shifted, axis)


def _log_softmax_rule(g: Number, log_q: Number, z: Number, axis: Axis) -> Number:
    # g - q Σg. For a dominant class that is g (1 - q) - q Σ(the other g), with 1 - q from expm1.
    q = _softmax(z, axis=axis)
    dominant = q > 0.6
    others = sum(where(dominant, 0.0, g), axis, keepdims=True)
    plain = g - q * sum(g, axis, keepdims=True)
    return _if_used(g, axis, where(dominant, -g * expm1(log_q) - q * others, plain))


def _logsumexp_forward(z: Number, axis: Axis, keepdims: bool) -> Number:
    largest = _largest(z, axis)
    shift = where(isfinite(largest), largest, 0.0)
    out = shift + _log_sum(z - shift, axis)
    return out if keepdims else squeeze(out, axis)


def _logsumexp_rule(g: Number, out: Number, z: Number, axis: Axis, keepdims: bool) -> Number:
    largest = _largest(z, axis)
    g = g.reshape(largest.shape) if shape_of(g) else g
    return times(largest != -math.inf, times(g, _softmax(z, axis=axis)))


_softmax: Op = Fused("softmax", _softmax_forward, _softmax_rule)
_log_softmax = Fused("log_softmax", _log_softmax_forward, _log_softmax_rule)
_logsumexp = Fused("logsumexp", _logsumexp_forward, _logsumexp_rule)


def softmax(z: Number, axis: Axis = -1) -> Number:
    """q = exp(z) / Σ exp(z) along `axis`. Its Jacobian is qᵢ(δᵢⱼ - qⱼ)."""
    return _apply(_softmax, as_logits(z, "softmax"), axis=axis)


def log_softmax(z: Number, axis: Axis = -1) -> Number:
    """log q = z - log Σ exp(z) along `axis`."""
    return _apply(_log_softmax, as_logits(z, "log_softmax"), axis=axis)


def logsumexp(z: Number, axis: Axis = -1, keepdims: bool = False) -> Number:
    """log Σ exp(z) along `axis`. Its gradient is softmax(z)."""
    return _apply(_logsumexp, as_logits(z, "logsumexp"), axis=axis, keepdims=keepdims)


# Categorical cross-entropy


class _Terms(NamedTuple):
    """Softmax's terms, with the true class kept apart from the others."""

    true_logit: Number  # z_y - max z
    others: Number  # exp(z - max z), with 0 for the true class
    rest: Number  # their sum
    weights: Number  # how much each row counts
    count: Number  # what a mean divides by, unless it is the number of rows

    def losses(self) -> Number:
        """-log q_y = log(rest + exp(true_logit)) - true_logit."""
        return np.log1p(self.rest + np.expm1(self.true_logit)) - self.true_logit


def _terms(
    z: Number, y: Number, weights: Number = 1.0, count: Number = None, *, axis: int, reduction: str
) -> _Terms:
    z = moveaxis(z, axis, -1)
    last = (z.ndim - 1,)
    shifted = z - max_op(constant(z), axis=last, keepdims=True)
    true_logit = pick(shifted, y)
    others = overwrite(in_place(exp, shifted), y, 0.0)
    return _Terms(true_logit, others, sum_op(others, axis=last, keepdims=True), weights, count)


def _row_share(g: Number, z: Number, count: Number = None, *, axis: int, reduction: str) -> Number:
    return g[..., None] if shape_of(g) else _share(g, reduction, z.size // z.shape[axis], count)


def _labels_forward(*_: Number, work: _Terms, axis: int, reduction: str) -> Number:
    return targets.reduce(_scaled(work.weights, work.losses())[..., 0], reduction, work.count)


def _labels_rule(
    g: Number, out: Number, z: Number, y: Number, *weighting: Number, work: _Terms, **options: Any
) -> Number:
    # q - 1(y, j), with the true class's q - 1 as minus the sum of the others.
    share = _scaled(work.weights, _row_share(g, z, work.count, **options))
    scale = share / (work.rest + np.exp(work.true_logit))
    gradient = overwrite(work.others * scale, y, -work.rest * scale)
    return moveaxis(absorb(share, gradient) if shape_of(share) else gradient, -1, options["axis"])


def _soft_forward(z: Number, t: Number, *count: Number, work: Number, **options: Any) -> Number:
    return targets.reduce(0.0 - sum(times(t, work), -1), options["reduction"], *count)


def _soft_rule(
    g: Number, out: Number, z: Number, t: Number, *count: Number, work: Number, **options: Any
) -> Number:
    # q Σt - t is what log-softmax makes of an upstream gradient of -t.
    upstream = -times(t, _row_share(g, z, *count, **options))
    axis = options["axis"]
    return moveaxis(_log_softmax_rule(upstream, work, moveaxis(z, axis, -1), -1), -1, axis)


def _count_rule(g: Number, out: Number, *inputs: Number, reduction: str, **_: Any) -> Number:
    return -g * out / inputs[-1] if reduction == "mean" else None


_label_cross_entropy = Fused(
    "cross_entropy",
    _labels_forward,
    _labels_rule,
    None,
    lambda g, out, z, y, weights, count, work, **options: times(
        _row_share(g, z, count, **options), work.losses()
    ),
    _count_rule,
    work=_terms,
)
_soft_cross_entropy = Fused(
    "cross_entropy",
    _soft_forward,
    _soft_rule,
    lambda g, out, z, t, *count, work, **options: times(-_row_share(g, z, *count, **options), work),
    _count_rule,
    work=lambda z, *_, axis, reduction: _log_softmax(moveaxis(z, axis, -1), axis=-1),
)


def cross_entropy(
    z: Number,
    y: Number,
    *,
    axis: int | None = None,
    weight: Number = None,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
) -> Number:
    """-log softmax(z)[y]. Its gradient is q - 1(y, j).

    `y` holds a class label for each row or, if it has the logits' shape, soft targets t; the
    gradient is then q Σt - t. `axis` holds the classes, and is required above two dimensions.
    `weight` (one for each class), `ignore_index`, `label_smoothing` and `reduction` are PyTorch's.
    """
    targets.check_reduction(reduction, "cross_entropy")
    z = as_logits(z, "cross_entropy")
    axis, labels, soft, weights, count = targets.classes(
        z, y, "cross_entropy", axis, weight, ignore_index, label_smoothing
    )
    op, truth = (_soft_cross_entropy, soft) if labels is None else (_label_cross_entropy, labels)
    weighting = () if count is None else (count,) if weights is None else (weights, count)
    return _apply(op, z, truth, *weighting, axis=axis, reduction=reduction)
