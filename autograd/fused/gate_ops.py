"""SiLU and GELU: x times a gate that opens from 0 to 1. The product rule gives each gradient.

SiLU            x σ(x)    σ + x σ (1 - σ)
GELU            x Φ(x)    Φ + x φ             Φ and φ: the normal distribution and its density
GELU by tanh    x σ(u)    σ + x σ (1 - σ) u'  since (1 + tanh(u / 2)) / 2 is σ(u)

`times(gate, x)` is gate * x, with its limit 0 where the gate is shut and x infinite.
"""

import math

from ..operands import Number
from ..ops.elementwise import exp, maximum, times
from ..ops.special import erfc
from .sigmoid_ops import Fused, sigmoid_op

SLOPE, CUBIC = 2 * math.sqrt(2 / math.pi), 0.044715  # u = SLOPE (x + CUBIC x³)


def _gated(x: Number, u: Number) -> Number:
    """x σ(u). For u < 0 that is x eᵘ / (1 + eᵘ), with eᵘ in halves lest it underflow."""
    half = exp(-0.5 * abs(u))
    top = maximum(half, u > 0)
    return times(top, x) * top / (1 + half * half)


def _tanh_rule(g: Number, out: Number, x: Number, work: Number) -> Number:
    u, du_dx = work, SLOPE + 3 * SLOPE * CUBIC * x * x
    return g * (sigmoid_op(u) + times(times(sigmoid_op(-u), out), du_dx))


def _density(x: Number) -> Number:
    return exp(-0.5 * x * x) / math.sqrt(2 * math.pi)


# 1 - σ(x) is σ(-x), without the subtraction.
silu_op = Fused(
    "silu",
    lambda x: _gated(x, x),
    lambda g, out, x: g * (sigmoid_op(x) + times(sigmoid_op(-x), out)),
)
gelu_op = Fused(
    "gelu",
    lambda x, work: times(work, x),
    lambda g, out, x, work: g * (work + times(_density(x), x)),
    work=lambda x: 0.5 * erfc(-math.sqrt(0.5) * x),  # Φ. As (1 + erf) / 2, its left tail cancels
)
gelu_tanh_op = Fused(
    "gelu_tanh",
    lambda x, work: _gated(x, work),
    _tanh_rule,
    work=lambda x: x * (SLOPE + SLOPE * CUBIC * x * x),
)
