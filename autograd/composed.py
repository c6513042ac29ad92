"""Sigmoid, softmax and cross-entropy as graphs of primitives. The chain rule finds the gradients.

With `stable=True` they shift by the maximum and stay in the log domain, and agree with `fused` to
rounding. `stable=False` is the textbook's letter, kept so that you can watch it break.

Given a list of `Value`s, each builds a graph of scalars: one node for every `exp` and every `+`.
"""

import functools
import math
from typing import Any

from . import targets
from .group import group
from .operand import Function, Number, quiet
from .ops.elementwise import exp, log, log1p, times, where
from .ops.indexing import pick
from .ops.logic import constant, isfinite
from .ops.reductions import Axis, any, max, sum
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


def _composed(formula: Function) -> Function:
    """Give a formula its logits as floats, and make its nodes one named group in pictures."""
    name = formula.__name__

    @functools.wraps(formula)
    @quiet
    def function(z: Number, *args: Any, **options: Any) -> Number:
        logits = as_logits(z, name)
        out = formula(logits, *args, **options)
        entries = as_values(out) if isinstance(logits, Scalars) else out
        start = z.items if isinstance(z, Scalars) else z
        group(name, entries, start, args, tuple(options.values()))
        return out if isinstance(z, Scalars) else entries

    return function  # type: ignore[return-value]


def _exp_of_minus_abs(z: Number) -> Number:
    # abs() has gradient 0 at 0, which would be wrong here: the whole function is smooth.
    return exp(where(z >= 0, -z, z))


@_composed
def sigmoid(z: Number, *, stable: bool = True) -> Number:
    """σ(z) = 1 / (1 + exp(-z))."""
    if not stable:
        return 1 / (1 + exp(-z))
    e = _exp_of_minus_abs(z)
    return where(z >= 0, 1.0, e) / (1 + e)


@_composed
def softplus(z: Number, *, stable: bool = True) -> Number:
    """log(1 + exp(z))."""
    if not stable:
        return log(1 + exp(z))
    return where(z >= 0, z, 0.0) + log1p(_exp_of_minus_abs(z))


@_composed
def log_sigmoid(z: Number, *, stable: bool = True) -> Number:
    """log σ(z)."""
    return -softplus(-z) if stable else log(sigmoid(z, stable=False))


@_composed
def binary_cross_entropy_with_logits(
    z: Number,
    t: Number,
    *,
    weight: Number = None,
    pos_weight: Number = None,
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


def _shifted(z: Number, axis: Axis) -> Number:
    # Softmax is the same for z minus any constant, so the maximum needs no gradient.
    return z - max(constant(z), axis, keepdims=True)


@_composed
def softmax(z: Number, axis: Axis = -1, *, stable: bool = True) -> Number:
    """q = exp(z) / Σ exp(z) along `axis`."""
    e = exp(_shifted(z, axis) if stable else z)
    return e / sum(e, axis, keepdims=True)


@_composed
def log_softmax(z: Number, axis: Axis = -1, *, stable: bool = True) -> Number:
    """log q = z - log Σ exp(z) along `axis`."""
    if not stable:
        return log(softmax(z, axis, stable=False))
    z = _shifted(z, axis)
    return z - log(sum(exp(z), axis, keepdims=True))


@_composed
def logsumexp(z: Number, axis: Axis = -1, keepdims: bool = False, *, stable: bool = True) -> Number:
    """log Σ exp(z) along `axis`."""
    if not stable:
        return log(sum(exp(z), axis, keepdims))
    largest = max(constant(z), axis, keepdims=True)
    if any(largest == -math.inf):  # a row with every class masked has gradient 0
        z = where(largest == -math.inf, -math.inf, z)
    shift = where(isfinite(largest), largest, 0.0)
    out = shift + log(sum(exp(z - shift), axis, keepdims=True))
    return out if keepdims else squeeze(out, axis)


@_composed
def cross_entropy(
    z: Number,
    y: Number,
    *,
    axis: int | None = None,
    weight: Number = None,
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
    if soft is not None:
        losses = -sum(times(soft, log_softmax(z, stable=stable)), -1)
    else:
        if stable:
            losses = -pick(log_softmax(z), labels)
        else:
            losses = -log(pick(softmax(z, stable=False), labels))
        losses = (losses if weights is None else times(weights, losses))[..., 0]
    return targets.reduce(losses, reduction, count)
