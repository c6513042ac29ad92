"""Sigmoid, softmax, cross-entropy and a transformer's parts, each as one node with its own rule.

sigmoid_ops      σ and the binary loss, whose gradient is σ - t
softmax_ops      q and the categorical loss, whose gradient is q - 1(y, j)
log_softmax_ops  log q and log Σ exp
options          makes a node of each loss, with its mean, weights, ignored rows and soft targets
norm_ops         layer norm, batch norm and RMS norm
gate_ops         SiLU and GELU
attention_ops    softmax(q kᵀ / √d) v

This file checks the arguments. `composed` has the same functions as graphs of primitives.
"""

from ..losses import layer_inputs, targets
from ..losses.logits import apply_fused, as_logits
from ..op import Op
from ..operands import Data, Number, dtype_of
from ..ops.elementwise import astype
from ..ops.keywords import advises_on_keywords
from ..ops.reductions import Axis
from ..signatures import entrywise, of_one
from . import options
from .attention_ops import attention_op
from .gate_ops import gelu_op, gelu_tanh_op, silu_op
from .log_softmax_ops import log_softmax_op, logsumexp_op
from .norm_ops import batch_norm_op, layer_norm_op, rms_norm_op
from .sigmoid_ops import log_sigmoid_op, sigmoid_op, softplus_op
from .softmax_ops import softmax_op

__all__ = [
    "attention", "batch_norm", "binary_cross_entropy_with_logits", "cross_entropy", "gelu",
    "layer_norm", "log_sigmoid", "log_softmax", "logsumexp", "rms_norm", "sigmoid", "silu",
    "softmax", "softplus",
]  # fmt: skip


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
@advises_on_keywords
def softmax(z: Number, axis: Axis = -1) -> Number:
    """q = exp(z) / Σ exp(z) along `axis`. Its Jacobian is qᵢ(δᵢⱼ - qⱼ)."""
    return apply_fused(softmax_op, as_logits(z, "softmax"), axis=axis)


@of_one
@advises_on_keywords
def log_softmax(z: Number, axis: Axis = -1) -> Number:
    """log q = z - log Σ exp(z) along `axis`."""
    return apply_fused(log_softmax_op, as_logits(z, "log_softmax"), axis=axis)


@of_one
@advises_on_keywords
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


@entrywise
def silu(x: Number) -> Number:
    """x σ(x). Its derivative is σ + x σ (1 - σ)."""
    return apply_fused(silu_op, as_logits(x, "silu"))


@of_one
def gelu(x: Number, approximate: str = "none") -> Number:
    """x Φ(x), where Φ is the normal distribution function. Its derivative is Φ + x φ.

    With `approximate="tanh"` it is GPT-2's form, x (1 + tanh(√(2/π) (x + 0.044715 x³))) / 2.
    """
    op = gelu_tanh_op if layer_inputs.uses_tanh(approximate) else gelu_op
    return apply_fused(op, as_logits(x, "gelu"))


def _norm(op: Op, x: Number, weight: Number, bias: Number, axis: Axis, eps: float) -> Number:
    x = as_logits(x, op.name)
    if dtype_of(x).itemsize < 4:  # float16 cannot hold the square of 300: widen it, as exp does
        x = astype(x, float)
    axes, eps, weight, bias = layer_inputs.norm(op.name, x, weight, bias, axis, eps)
    if weight is None and bias is not None:
        weight = 1.0
    return apply_fused(op, x, *_given(weight, bias), axis=axes, eps=eps)


def _given(*operands: Number) -> list[Number]:
    return [x for x in operands if x is not None]


@of_one
@advises_on_keywords
def layer_norm(
    x: Number,
    weight: Data | None = None,
    bias: Data | None = None,
    *,
    axis: Axis = -1,
    eps: float = 1e-5,
) -> Number:
    """(x - mean) / √(variance + eps) * weight + bias, with each sample's own statistics.

    `axis` holds the features, and the statistics are taken along it. With y for the standardised x
    and s for the divisor, the gradient is (g - mean g - y mean(g y)) / s.
    """
    return _norm(layer_norm_op, x, weight, bias, axis, eps)


@of_one
@advises_on_keywords
def batch_norm(
    x: Number,
    weight: Data | None = None,
    bias: Data | None = None,
    *,
    axis: Axis = 1,
    eps: float = 1e-5,
) -> Number:
    """(x - mean) / √(variance + eps) * weight + bias, with each feature's own statistics.

    `axis` holds the features, and the statistics are taken over all the other axes. They are always
    this batch's: `nn.BatchNorm1d` keeps running averages. The gradient is that of `layer_norm`.
    """
    return _norm(batch_norm_op, x, weight, bias, axis, eps)


@of_one
@advises_on_keywords
def rms_norm(
    x: Number, weight: Data | None = None, *, axis: Axis = -1, eps: float = 1e-5
) -> Number:
    """x / √(mean x² + eps) * weight, along `axis`. Its gradient is (g - y mean(g y)) / s."""
    return _norm(rms_norm_op, x, weight, None, axis, eps)


@of_one
@advises_on_keywords
def attention(
    q: Number,
    k: Data,
    v: Data,
    mask: Data | None = None,
    *,
    causal: bool = False,
    bias: Data | None = None,
    scale: Data | None = None,
) -> Number:
    """softmax(q kᵀ / √d + bias) v, for q (..., queries, d), k (..., keys, d) and v (..., keys, e).

    `mask` is true where a query may see a key. With `causal`, query i may see keys 0 to i. A query
    that may see none gives 0. `scale` takes the place of 1 / √d.
    """
    q = as_logits(q, "attention")
    *operands, scale = layer_inputs.attention(q, k, v, mask, bias, causal, scale)
    return apply_fused(attention_op, *_given(*operands), scale=scale)
