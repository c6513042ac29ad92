"""Checks the arguments of the norms, GELU and attention, for their composed and fused forms."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..operands import Number, Operand, Shape, as_operand, dtype_of, quiet, require, shape_of
from ..ops.elementwise import as_float, in_type_of
from ..ops.logic import not_equal
from ..ops.reductions import Axis
from ..ops.shapes import reshape


class Norm(NamedTuple):
    """The settings of a norm. The weight and the bias broadcast against its input, or are None."""

    axes: Shape  # those that the statistics are taken over
    eps: float
    weight: Number
    bias: Number


def norm(name: str, x: Number, weight: Number, bias: Number, axis: Axis, eps: float) -> Norm:
    """`axis` holds the features. Batch norm measures across the other axes, the rest along it."""
    if not eps >= 0:
        raise ValueError(f"{name}: eps must be 0 or more, got {eps}")
    shape = shape_of(x)
    every = tuple(range(len(shape)))
    features = every if axis is None else sorted(normalize_axis_tuple(axis, len(shape), name))
    axes = tuple(a for a in every if (a in features) != (name == "batch_norm"))
    if not axes:
        raise ValueError(f"{name}: an input of shape {shape} has no axis to normalise over")
    wanted = tuple(shape[a] for a in features)
    aligned = tuple(shape[a] if a in features else 1 for a in every)

    def for_each_feature(given: Number, role: str) -> Number:
        if given is None:
            return None
        given = as_operand(given, f"{name}: {role}")
        if dtype_of(given).kind != "f":
            given = in_type_of(given, x)
        if _padded(shape_of(given), len(shape)) == aligned:
            return given
        if shape_of(given) == wanted:
            return reshape(given, aligned)
        raise ValueError(
            f"{name}: the {role} must have shape {wanted}, with an entry for each feature, got "
            f"{shape_of(given)}. Choose the features with axis="
        )

    weight, bias = for_each_feature(weight, "weight"), for_each_feature(bias, "bias")
    return Norm(axes, float(eps), weight, bias)


def _padded(shape: Shape, ndim: int) -> Shape:
    return (1,) * (ndim - len(shape)) + shape


def uses_tanh(approximate: str) -> bool:
    """Which form of GELU is asked for."""
    if not isinstance(approximate, str) or approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate must be 'none' or 'tanh', got {approximate!r}")
    return approximate == "tanh"


class Attending(NamedTuple):
    """The inputs of attention, with the mask, `causal` and the bias's -inf joined in `allowed`."""

    q: Number
    k: Number
    v: Number
    allowed: Number  # None if every query may see every key
    bias: Number
    scale: float


def attention(
    q: Number, k: Number, v: Number, mask: Number, bias: Number, causal: bool, scale: Number
) -> Attending:
    k, v = as_float(as_operand(k, "attention: k")), as_float(as_operand(v, "attention: v"))
    scores = _shape_of_scores(shape_of(q), shape_of(k), shape_of(v))
    allowed = np.tri(scores[-2], scores[-1], dtype=np.bool_) if causal else None
    if isinstance(mask, bool):
        raise TypeError(f"attention: the fourth argument is the mask. Did you mean causal={mask}?")
    if mask is not None:
        mask = _as_bools(_for_each_score(mask, "mask", scores))
        allowed = mask if allowed is None else allowed & mask
    if bias is not None:
        bias = _for_each_score(bias, "bias", scores)
        if dtype_of(bias).kind == "b":
            raise TypeError("attention: the bias is added to the scores. Pass bools as the mask")
        bias = quiet(in_type_of)(bias, q)  # -1e300 becomes float32's -inf
        finite = not_equal(bias, -math.inf)
        allowed = finite if allowed is None else allowed & finite
    if isinstance(scale, Operand):  # a learnt temperature, or an argument under `jit`
        q, scale = q * scale, 1.0
    scale = 1 / math.sqrt(q.shape[-1] or 1) if scale is None else float(scale)
    return Attending(q, k, v, allowed, bias, scale)


def _shape_of_scores(q: Shape, k: Shape, v: Shape) -> Shape:
    try:
        if min(map(len, (q, k, v))) >= 2 and q[-1] == k[-1] and k[-2] == v[-2]:
            return (*np.broadcast_shapes(q[:-2], k[:-2], v[:-2]), q[-2], k[-2])
    except ValueError:
        pass
    raise ValueError(
        "attention: expected q (..., queries, d), k (..., keys, d) and v (..., keys, e), got "
        f"{q}, {k} and {v}"
    )


def _for_each_score(x: Number, role: str, scores: Shape) -> Number:
    x = as_operand(x, f"attention: {role}")
    shape = _padded(shape_of(x), len(scores))
    if len(shape) > len(scores) or any(n not in (1, m) for n, m in zip(shape, scores, strict=True)):
        raise ValueError(
            f"attention: a {role} of shape {shape_of(x)} does not broadcast to the scores' "
            f"{scores}, which is (..., queries, keys)"
        )
    return x if shape_of(x) else reshape(x, (1,))


def _as_bools(mask: Number) -> Number:
    kind = dtype_of(mask).kind
    if kind == "f":  # PyTorch would add it to the scores, so that a mask of 0s and 1s hid nothing
        raise TypeError(
            "attention: the mask holds floats. Pass bools that are true where a query may attend, "
            "as in `mask != 0`, or pass numbers to add to the scores as bias="
        )
    if kind != "b":
        require((mask == 0) | (mask == 1), mask, "attention: the mask holds {}, not 0 or 1")
    return not_equal(mask, False)
