"""Attention: out = p v, where p = softmax(s) and the scores are s = scale q kᵀ + bias.

The gradient goes back through the same three steps:

    dv = pᵀ g     ds = p (dp - Σ dp p), where dp = g vᵀ     dq = scale ds k, dk = scale dsᵀ q

`allowed` says which keys each query may see. It and the bias are there only if they are needed.
"""

import math
from typing import Any

from ..operands import Number, dtype_of
from ..ops.elementwise import astype, where
from ..ops.memory import fill
from ..ops.reductions import any
from ..ops.variadic import Variadic
from .softmax_ops import softmax_gradient, softmax_op


def _sees_a_key(allowed: Number) -> Number:
    return any(allowed, -1, keepdims=True)


def _weights(
    q: Number, k: Number, v: Number, allowed: Number = None, bias: Number = None, *, scale: float
) -> Number:
    scores = (q * scale) @ k.mT
    if bias is not None:
        scores = scores + bias
    if allowed is not None:
        # A query with no key would get 0 / 0. It gets equal scores, and its result is dropped.
        hidden = astype(where(_sees_a_key(allowed), -math.inf, 0.0), dtype_of(scores))
        scores = where(allowed, scores, hidden)
    return softmax_op(scores, axis=-1)


def _forward(
    q: Number, k: Number, v: Number, allowed: Number = None, *_: Number, work: Number, **__: Any
) -> Number:
    out = work @ v
    return out if allowed is None else fill(out, ~_sees_a_key(allowed), 0.0)


def _rule(
    g: Number, out: Number, q: Number, k: Number, v: Number, *masks: Number, **params: Number
) -> list[Number]:
    p, scale = params["work"], params["scale"]
    if masks:
        g = g * _sees_a_key(masks[0])
    ds = softmax_gradient(g @ v.mT, p, -1)
    if masks:
        ds = ds * masks[0]  # it is 0 there already, but a mask's zeros are exact even beside a NaN
    return [(ds @ k) * scale, (ds.mT @ q) * scale, p.mT @ g, None, ds][: 3 + len(masks)]


attention_op = Variadic("attention", _forward, _rule, work=_weights, kind="fused")
