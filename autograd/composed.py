"""Sigmoid, softmax and cross-entropy as graphs of primitives. The chain rule finds the gradients.

With `stable=True` they shift by the maximum and stay in the log domain, and agree with `fused` to
rounding. `stable=False` is the formula exactly as textbooks print it, kept so that you can watch
it break.

Given a list of `Value`s, each builds a graph of scalars: one node for every `exp` and every `+`.

    @composed        converts the logits z, and makes the function's nodes one group in pictures
    times(a, b)      a * b, with 0 * inf taken for its limit, 0
    largest(z, axis) the maximum, as a constant
    pick(z, y)       the entry of each row that its label names, as a column
    targets          checks the targets and the options, and takes the mean

The norms, GELU, SiLU and attention are written in the same way, in composed_layers.py.
"""

import math

from .composed_layers import attention, batch_norm, gelu, layer_norm, rms_norm, silu
from .losses import targets
from .losses.logits import composed
from .operands import Data, Number
from .ops.elementwise import exp, log, log1p, times, where
from .ops.indexing import pick
from .ops.logic import isfinite
from .ops.reductions import Axis, any, largest, sum
from .ops.shapes import moveaxis, squeeze

__all__ = [
    "attention", "batch_norm", "binary_cross_entropy_with_logits", "cross_entropy", "gelu",
    "layer_norm", "log_sigmoid", "log_softmax", "logsumexp", "rms_norm", "sigmoid", "silu",
    "softmax", "softplus",
]  # fmt: skip


def _exp_of_minus_abs(z: Number) -> Number:
    # abs() has gradient 0 at 0, which would be wrong here: the whole function is smooth.
    return exp(where(z >= 0, -z, z))


@composed
def sigmoid(z: Number, *, stable: bool = True) -> Number:
    """σ(z) = 1 / (1 + exp(-z))."""
    if not stable:
        return 1 / (1 + exp(-z))
    e = _exp_of_minus_abs(z)
    return where(z >= 0, 1.0, e) / (1 + e)


@composed
def softplus(z: Number, *, stable: bool = True) -> Number:
    """log(1 + exp(z))."""
    if not stable:
        return log(1 + exp(z))
    return where(z >= 0, z, 0.0) + log1p(_exp_of_minus_abs(z))


@composed
def log_sigmoid(z: Number, *, stable: bool = True) -> Number:
    """log σ(z)."""
    return -softplus(-z) if stable else log(sigmoid(z, stable=False))


@composed
def binary_cross_entropy_with_logits(
    z: Number,
    t: Number,
    *,
    weight: Data | None = None,
    pos_weight: Data | None = None,
    reduction: str = "mean",
    stable: bool = True,
) -> Number:
    """-[t log σ(z) + (1 - t) log(1 - σ(z))], with the options of the fused form."""
    name = "binary_cross_entropy_with_logits"
    targets.check_reduction(reduction, name)
    t = targets.binary(t, z, name)
    positive = t if pos_weight is None else targets.entry_weights(pos_weight, z, name) * t
    if stable:
        losses = times(positive, softplus(-z)) + times(1 - t, softplus(z))
    else:
        p = sigmoid(z, stable=False)
        losses = -(positive * log(p) + (1 - t) * log(1 - p))
    if weight is not None:
        losses = times(targets.entry_weights(weight, z, name), losses)
    return targets.reduce(losses, reduction)


@composed
def softmax(z: Number, axis: Axis = -1, *, stable: bool = True) -> Number:
    """q = exp(z) / Σ exp(z) along `axis`."""
    e = exp(z - largest(z, axis) if stable else z)  # subtracting a constant changes nothing
    return e / sum(e, axis, keepdims=True)


@composed
def log_softmax(z: Number, axis: Axis = -1, *, stable: bool = True) -> Number:
    """log q = z - log Σ exp(z) along `axis`."""
    if not stable:
        return log(softmax(z, axis, stable=False))
    z = z - largest(z, axis)
    return z - log(sum(exp(z), axis, keepdims=True))


@composed
def logsumexp(z: Number, axis: Axis = -1, keepdims: bool = False, *, stable: bool = True) -> Number:
    """log Σ exp(z) along `axis`."""
    if not stable:
        return log(sum(exp(z), axis, keepdims))
    top = largest(z, axis)
    if any(top == -math.inf):  # a row with every class masked has gradient 0
        z = where(top == -math.inf, -math.inf, z)
    shift = where(isfinite(top), top, 0.0)
    out = shift + log(sum(exp(z - shift), axis, keepdims=True))
    return out if keepdims else squeeze(out, axis)


@composed
def cross_entropy(
    z: Number,
    y: Data,
    *,
    axis: int | None = None,
    weight: Data | None = None,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
    stable: bool = True,
) -> Number:
    """-log softmax(z)[y], with the options of the fused form."""
    targets.check_reduction(reduction, "cross_entropy")
    axis, labels, soft, weights, count = targets.classes(
        z, y, "cross_entropy", axis, weight, ignore_index, label_smoothing
    )
    z = moveaxis(z, axis, -1)
    if soft is not None:  # a probability for each class, in place of a label
        losses = -sum(times(soft, log_softmax(z, stable=stable)), -1)
        return targets.reduce(losses, reduction, count)
    losses = (
        -pick(log_softmax(z), labels) if stable else -log(pick(softmax(z, stable=False), labels))
    )
    losses = (losses if weights is None else times(weights, losses))[..., 0]
    return targets.reduce(losses, reduction, count)
