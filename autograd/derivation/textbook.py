"""Spells out a fused or compound op in the few that algebra knows, as a textbook defines it.

Nothing here is a derivative: those come from the rules of the ops that are left.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import composed
from ..fused import options
from ..fused.attention_ops import attention_op
from ..fused.gate_ops import gelu_op, gelu_tanh_op, silu_op
from ..fused.log_softmax_ops import log_softmax_op, logsumexp_op
from ..fused.norm_ops import batch_norm_op, layer_norm_op, rms_norm_op
from ..fused.sigmoid_ops import log_sigmoid_op, sigmoid_op, softplus_op
from ..fused.softmax_ops import softmax_op
from ..losses.targets import reduce
from ..op import Op
from ..operands import Number, Params, Shape
from ..ops import indexing, matmul, reductions, shapes, special
from ..ops.elementwise import exp, log, sqrt
from ..ops.logic import equal
from ..ops.standardize import standardize_op


def _mean(x: Number, axis: Shape, keepdims: bool = True, ddof: int = 0) -> Number:
    return x.sum(axis, keepdims) / (math.prod(x.shape[a] for a in axis) - ddof)


def _variance(x: Number, axis: Shape, keepdims: bool = True, ddof: int = 0) -> Number:
    return _mean((x - _mean(x, axis)) ** 2, axis, keepdims, ddof)


def _entry(x: Number, label: Number, axis: int = -1) -> Number:
    """x[label] along an axis, as Σ 1(y, j) x. The label has a 1 in that axis's place."""
    x, label = shapes.moveaxis(x, axis, -1), x.run.step_for(label)
    return (x * equal(label, np.arange(x.shape[-1]))).sum(-1, keepdims=True)


def _binary(z: Number, t: Number, w: Number = 1, p: Number = 1, *, reduction: str) -> Number:
    sigma = sigmoid_op(z)
    return reduce(-w * (p * t * log(sigma) + (1 - t) * log(1 - sigma)), reduction)


def _labelled(z: Number, y: Number, w: Number = 1, count: Number = None, **given: Any) -> Number:
    q = softmax_op(shapes.moveaxis(z, given["axis"], -1), axis=-1)
    return reduce((-w * log(_entry(q, y)))[..., 0], given["reduction"], count)


def _soft(z: Number, t: Number, count: Number = None, **given: Any) -> Number:
    q = softmax_op(shapes.moveaxis(z, given["axis"], -1), axis=-1)
    return reduce(-(t * log(q)).sum(-1), given["reduction"], count)


def _normalised(
    x: Number,
    weight: Number = 1,
    bias: Number = 0,
    *,
    axis: Shape,
    eps: float,
    centre: bool = True,
    **_: bool,
) -> Number:
    d = x - _mean(x, axis) if centre else x
    return d / sqrt(_mean(d**2, axis) + eps) * weight + bias


def _attention(
    q: Number, k: Number, v: Number, allowed: Number = None, bias: Number = None, *, scale: float
) -> Number:
    if allowed is not None or bias is not None:  # a row may be all masked, which no formula covers
        return None
    return softmax_op(q @ k.mT * scale, axis=-1) @ v


DEFINITIONS: dict[Op, Callable[..., Number]] = {
    reductions.mean_op: _mean,
    reductions.var_op: _variance,
    reductions.std_op: lambda x, **given: sqrt(_variance(x, **given)),
    reductions.norm_op: lambda x, axis, keepdims: sqrt((x * x).sum(axis, keepdims)),
    standardize_op: _normalised,
    layer_norm_op: _normalised,
    batch_norm_op: _normalised,
    rms_norm_op: partial(_normalised, centre=False),
    attention_op: _attention,
    silu_op: lambda x: x * sigmoid_op(x),
    gelu_op: lambda x: composed.gelu(x, stable=False),
    gelu_tanh_op: lambda x: composed.gelu(x, "tanh", stable=False),
    special.expit: sigmoid_op,
    special.logaddexp: lambda a, b: b + softplus_op(a - b),
    matmul.linear: lambda x, weight, bias: x @ weight.T + bias,
    indexing.pick: _entry,
    sigmoid_op: lambda z: 1 / (1 + exp(-z)),
    softplus_op: lambda z: log(1 + exp(z)),
    log_sigmoid_op: lambda z: log(sigmoid_op(z)),
    softmax_op: lambda z, axis: composed.softmax(z, axis, stable=False),
    log_softmax_op: lambda z, axis: composed.log_softmax(z, axis, stable=False),
    logsumexp_op: lambda z, **given: composed.logsumexp(z, **given, stable=False),
    options.binary: _binary,
    options.weighted_binary: _binary,
    options.labelled: _labelled,
    options.soft: _soft,
}


def spelt_out(op: Op, args: Sequence[Number], params: Params, shape: Shape) -> Number:
    """The op's result, whose shape is `shape`, in simpler ops; None if it has no simpler form."""
    if op in DEFINITIONS:
        return DEFINITIONS[op](*args, **params)
    if op in (indexing.getitem, indexing.gather):
        return _indexed(args[0], params["key"], args[1:], shape)
    return None


def _indexed(x: Number, key: Sequence[Any], arrays: Sequence[Number], shape: Shape) -> Number:
    """Indexing that only adds or drops axes of length 1, or takes one entry of each row."""
    parts, remaining = [part for part in key if part is not None], iter(arrays)
    if Ellipsis in parts:
        at = parts.index(Ellipsis)
        parts[at : at + 1] = [slice(None)] * (x.ndim - len(parts) + 1)
    if any(isinstance(part, slice) and part != slice(None) for part in parts):
        return None
    if any(array.dtype.kind not in "iu" for array in arrays):
        return None
    chosen = {
        axis: next(remaining) if part == indexing.ARRAY else part % x.shape[axis]
        for axis, part in enumerate(parts)
        if not isinstance(part, slice) and not (x.shape[axis] == 1 and part != indexing.ARRAY)
    }
    if not chosen:
        return x.reshape(shape)
    if len(chosen) == 1 and not np.ndim(label := next(iter(chosen.values()))):
        return _entry(x, label, *chosen).reshape(shape)
    if x.ndim == len(arrays) == len(key) == 2:  # q[range(N), y]
        for axis in (1, 0):
            rows, label, count = chosen[1 - axis], chosen[axis], x.shape[1 - axis]
            given = rows.op is not None or rows in {*x.run.inputs}
            in_order = not given and np.array_equal(rows.value.ravel(), range(count))
            if in_order and label.shape == rows.shape:
                return _entry(x, label.reshape(count, 1), axis).reshape(shape)
    return None
