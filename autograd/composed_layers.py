"""The parts of a transformer as graphs of primitives. Reach them as `composed.layer_norm` etc.

As in composed.py, `stable=False` is the formula as papers print it, and `stable=True` is the same
function arranged to stay in range. `layer_inputs` checks the arguments.
"""

import math

from .losses import layer_inputs
from .losses.logits import composed
from .operands import Data, Number
from .ops.elementwise import clip, exp, maximum, sqrt, tanh, where
from .ops.reductions import Axis, any, largest, mean, sum
from .ops.special import erf, erfc


def _normalised(x: Number, norm: layer_inputs.Norm, centred: bool, stable: bool) -> Number:
    axes, eps, weight, bias = norm
    if stable:
        # Another origin and another unit change nothing. From the middle of their range, entries
        # that are large and close keep their digits; and near 1, their squares stay in range.
        if centred:
            x = x - (largest(x, axes) / 2 - largest(-x, axes) / 2)
        unit = maximum(largest(abs(x), axes), math.sqrt(eps))
        x, eps = x / unit, eps / unit / unit
    d = x - mean(x, axes, keepdims=True) if centred else x
    y = d / sqrt(mean(d * d, axes, keepdims=True) + eps)
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


@composed
def layer_norm(
    x: Number,
    weight: Data | None = None,
    bias: Data | None = None,
    *,
    axis: Axis = -1,
    eps: float = 1e-5,
    stable: bool = True,
) -> Number:
    """(x - mean) / √(variance + eps) * weight + bias, with each sample's own statistics."""
    norm = layer_inputs.norm("layer_norm", x, weight, bias, axis, eps)
    return _normalised(x, norm, centred=True, stable=stable)


@composed
def batch_norm(
    x: Number,
    weight: Data | None = None,
    bias: Data | None = None,
    *,
    axis: Axis = 1,
    eps: float = 1e-5,
    stable: bool = True,
) -> Number:
    """(x - mean) / √(variance + eps) * weight + bias, with each feature's own statistics."""
    norm = layer_inputs.norm("batch_norm", x, weight, bias, axis, eps)
    return _normalised(x, norm, centred=True, stable=stable)


@composed
def rms_norm(
    x: Number,
    weight: Data | None = None,
    *,
    axis: Axis = -1,
    eps: float = 1e-5,
    stable: bool = True,
) -> Number:
    """x / √(mean x² + eps) * weight."""
    norm = layer_inputs.norm("rms_norm", x, weight, None, axis, eps)
    return _normalised(x, norm, centred=False, stable=stable)


FAR = 1e4  # beyond it every gate is shut or open to the last digit, and x may be infinite


def _gated(x: Number, u: Number) -> Number:
    """x σ(u). For u < 0 that is x eᵘ / (1 + eᵘ), with eᵘ in halves lest it underflow."""
    half = exp(where(u >= 0, -u, u) / 2)
    top = where(u >= 0, 1.0, half)
    return x * top * top / (1 + half * half)


@composed
def silu(x: Number, *, stable: bool = True) -> Number:
    """x σ(x)."""
    if not stable:
        return x / (1 + exp(-x))
    near = clip(x, -FAR, FAR)
    return where(x > FAR, x, _gated(near, near))


@composed
def gelu(x: Number, approximate: str = "none", *, stable: bool = True) -> Number:
    """x Φ(x), where Φ is the normal distribution function; or its approximation by tanh."""
    by_tanh, near = layer_inputs.uses_tanh(approximate), clip(x, -FAR, FAR) if stable else x
    u = math.sqrt(2 / math.pi) * (near + 0.044715 * near**3) if by_tanh else near / math.sqrt(2)
    if not stable:
        return 0.5 * x * (1 + (tanh(u) if by_tanh else erf(u)))
    # For a negative u those sums cancel. But 1 + tanh(u) is 2 σ(2u), and 1 + erf(u) is erfc(-u).
    return where(x > FAR, x, _gated(near, 2 * u) if by_tanh else 0.5 * near * erfc(-u))


@composed
def attention(
    q: Number,
    k: Number,
    v: Number,
    mask: Data | None = None,
    *,
    causal: bool = False,
    bias: Data | None = None,
    scale: Number = None,
    stable: bool = True,
) -> Number:
    """softmax(q kᵀ / √d + bias) v, over the keys that each query is allowed to see."""
    q, k, v, allowed, bias, scale = layer_inputs.attention(q, k, v, mask, bias, causal, scale)
    scores = (q * scale) @ k.mT
    scores = scores if bias is None else scores + bias
    scores = scores if allowed is None else where(allowed, scores, -math.inf)
    may_be_blind = stable and allowed is not None
    if may_be_blind:  # a query with no key would get 0 / 0: give it any scores, and drop its result
        sees = any(allowed, -1, keepdims=True)
        scores = where(sees, scores, 0.0)
    e = exp(scores - largest(scores, -1) if stable else scores)
    out = (e / sum(e, -1, keepdims=True)) @ v
    return where(sees, out, 0.0) if may_be_blind else out
