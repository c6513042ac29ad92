"""Layer norm, batch norm and RMS norm. Each is y * weight + bias, where y is x made of unit size.

With s for the divisor, the gradients with respect to x are

    layer norm, batch norm   y = (x - mean x) / s     (g - mean g - y mean(g y)) / s
    RMS norm                 y = x / s                (g - y mean(g y)) / s

Each term takes out of g a direction in which x can move without changing y: a shift, and a stretch.
The first two differ only in their axes. Their rule is in ops/standardize.py.
"""

from typing import Any, NamedTuple

from ..op import Formula, Op
from ..operands import Number, Shape
from ..ops import standardize
from ..ops.elementwise import unchanged
from ..ops.reductions import deviations, mean
from ..ops.standardize import Spread


class Normalised(NamedTuple):
    y: Number
    spread: Spread


def _rms_gradient(g: Number, y: Number, axis: Shape, spread: Spread) -> Number:
    return (g - y * mean(g * y, axis, keepdims=True)) / (spread.root * spread.unit)


def _norm_op(name: str, measure: Formula, gradient: Formula) -> Op:
    """An op of x, then a weight if there is one, then a bias if there is one."""

    def normalise(x: Number, *_: Number, axis: Shape, eps: float) -> Normalised:
        spread = standardize.spread(x, axis, eps, measure)
        return Normalised(spread.deviations / spread.root, spread)

    def forward(
        x: Number, weight: Number = None, bias: Number = None, *, work: Normalised, **_: Any
    ) -> Number:
        y = work.y if weight is None else work.y * weight
        return y if bias is None else y + bias

    def x_rule(
        g: Number, out: Number, x: Number, *affine: Number, axis: Shape, work: Normalised, **_: Any
    ) -> Number:
        g, y = (g * affine[0], work.y) if affine else (g, out)
        return gradient(g, y, axis, work.spread)

    def weight_rule(g: Number, *_: Number, work: Normalised, **__: Any) -> Number:
        return g * work.y

    op = Op(name, forward, x_rule, weight_rule, unchanged, work=normalise, kind="fused")
    op.arity = 0
    return op


layer_norm_op = _norm_op("layer_norm", deviations, standardize.gradient)
batch_norm_op = _norm_op("batch_norm", deviations, standardize.gradient)
rms_norm_op = _norm_op("rms_norm", lambda x, axis: x, _rms_gradient)
