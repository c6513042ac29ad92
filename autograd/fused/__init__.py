"""Sigmoid, softmax and cross-entropy, each as one node with its analytic gradient.

sigmoid_ops      σ and the binary loss, whose gradient is σ - t
softmax_ops      q and the categorical loss, whose gradient is q - 1(y, j)
log_softmax_ops  log q and log Σ exp
options          makes a node of each loss, with its mean, weights, ignored rows and soft targets

This file checks the arguments. `composed` has the same functions as graphs of primitives.
"""

from ..losses import targets
from ..losses.logits import apply_fused, as_logits
from ..operands import Data, Number
from ..ops.reductions import Axis
from ..signatures import entrywise, of_one
from . import options
from .log_softmax_ops import log_softmax_op, logsumexp_op
from .sigmoid_ops import log_sigmoid_op, sigmoid_op, softplus_op
from .softmax_ops import softmax_op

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


@entrywise
def sigmoid(z: Number) -> Number:
    """σ(z) = 1 / (1 + exp(-z)). Its derivative is σ(1 - σ)."""
    return apply_fused(sigmoid_op, as_logits(z, "sigmoid"))


@entrywise
def log_sigmoid(z: Number) -> Number:
    """log σ(z). Its derivative is 1 - σ."""
    return apply_fused(log_sigmoid_op, as_logits(z, "log_sigmoid"))


@entrywise
def softplus(z: Number) -> Number:
    """log(1 + exp(z)). Its derivative is σ."""
    return apply_fused(softplus_op, as_logits(z, "softplus"))


@of_one
def binary_cross_entropy_with_logits(
    z: Number,
    t: Data,
    *,
    weight: Data | None = None,
    pos_weight: Data | None = None,
    reduction: str = "mean",
) -> Number:
    """-[t log σ(z) + (1 - t) log(1 - σ(z))] for targets t in [0, 1]. Its gradient is σ - t.

    `weight` scales each loss, and `pos_weight` its first term. `reduction` is "mean", "sum" or
    "none".
    """
    name = options.binary.name
    targets.check_reduction(reduction, name)
    z = as_logits(z, name)
    t = targets.binary(t, z, name)
    if weight is None and pos_weight is None:
        return apply_fused(options.binary, z, t, reduction=reduction)
    weights = [targets.entry_weights(w, z, name) for w in (weight, pos_weight)]
    return apply_fused(options.weighted_binary, z, t, *weights, reduction=reduction)


@of_one
def softmax(z: Number, axis: Axis = -1) -> Number:
    """q = exp(z) / Σ exp(z) along `axis`. Its Jacobian is qᵢ(δᵢⱼ - qⱼ)."""
    return apply_fused(softmax_op, as_logits(z, "softmax"), axis=axis)


@of_one
def log_softmax(z: Number, axis: Axis = -1) -> Number:
    """log q = z - log Σ exp(z) along `axis`."""
    return apply_fused(log_softmax_op, as_logits(z, "log_softmax"), axis=axis)


@of_one
def logsumexp(z: Number, axis: Axis = -1, keepdims: bool = False) -> Number:
    """log Σ exp(z) along `axis`. Its gradient is softmax(z)."""
    return apply_fused(logsumexp_op, as_logits(z, "logsumexp"), axis=axis, keepdims=keepdims)


@of_one
def cross_entropy(
    z: Number,
    y: Data,
    *,
    axis: int | None = None,
    weight: Data | None = None,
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
    op, truth = (options.soft, soft) if labels is None else (options.labelled, labels)
    weighting = () if count is None else (count,) if weights is None else (weights, count)
    return apply_fused(op, z, truth, *weighting, axis=axis, reduction=reduction)
