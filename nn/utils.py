"""Gradient clipping. Call it between `backward()` and `optimizer.step()`."""

import math
import sys
from collections.abc import Iterable

import numpy as np

import autograd as ag

from .inputs import Number
from .module import Leaf

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


def _with_gradients(parameters: Leaf | Iterable[Leaf]) -> list[Leaf]:
    listed = [parameters] if isinstance(parameters, Leaf) else dict.fromkeys(parameters)
    return [p for p in listed if p.grad is not None]


def _norm(g: Number, p: float) -> Number:
    if p in (1, 2, math.inf):
        return ag.norm(g, p)
    # Measured against the largest entry, the powers can neither overflow nor all vanish.
    unit = ag.clip(ag.max(abs(g)), sys.float_info.min, sys.float_info.max)
    return unit * ag.sum(abs(g / unit) ** p) ** (1 / p)


def clip_grad_norm_(
    parameters: Leaf | Iterable[Leaf],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Number:
    """Scale the gradients, as one vector, down to a norm of `max_norm`. Returns the norm before."""
    p = float(norm_type)
    if not (max_norm >= 0 and p > 0):
        raise ValueError(
            f"clip_grad_norm_: needs max_norm >= 0 and norm_type > 0, got {max_norm} and {p}"
        )
    leaves = _with_gradients(parameters)
    if not leaves:
        return np.float64(0)
    # In float64, because the square of an exploding float32 gradient overflows.
    g = ag.concatenate([leaf.grad for leaf in leaves], axis=None).astype(np.float64)
    norm = _norm(g, p)
    if error_if_nonfinite and not norm < math.inf:
        raise RuntimeError("clip_grad_norm_: the norm of the gradients is not finite")
    scale = ag.minimum(max_norm / (norm + 1e-6), 1.0)
    for leaf in leaves:
        leaf.grad = leaf.grad * scale
    return norm


def clip_grad_value_(parameters: Leaf | Iterable[Leaf], clip_value: float) -> None:
    """Limit each entry of each gradient to [-clip_value, clip_value]."""
    if not clip_value >= 0:
        raise ValueError(f"clip_grad_value_: clip_value must be 0 or more, got {clip_value}")
    for leaf in _with_gradients(parameters):
        leaf.grad = ag.clip(leaf.grad, -clip_value, clip_value)
