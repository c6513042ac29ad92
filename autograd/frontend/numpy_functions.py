"""Which of our functions stands in for each of NumPy's, so that `np.exp(node)` is recorded."""

import inspect
import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from ..op import Formula, Op
from ..operands import Number, as_operand, dtype_of, shape_of
from ..ops import elementwise, logic, matmul, reductions, shapes

UFUNCS: dict[Any, Formula] = {
    op.forward: op
    for module in (elementwise, logic, matmul)
    for op in vars(module).values()
    if isinstance(op, Op) and isinstance(op.forward, np.ufunc)
} | {
    np.power: elementwise.power,
    np.positive: lambda x: x,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.fabs: elementwise.absolute,
    np.log2: lambda x: elementwise.log(x) / math.log(2),
    np.log10: lambda x: elementwise.log(x) / math.log(10),
    np.isnan: logic.isnan,
    np.isinf: logic.isinf,
    np.isfinite: logic.isfinite,
    np.logical_and: lambda a, b: logic.not_equal(a, 0) & logic.not_equal(b, 0),
    np.logical_or: lambda a, b: logic.not_equal(a, 0) | logic.not_equal(b, 0),
    np.logical_not: lambda x: x == 0,
}


def _reduction(function: Formula) -> Formula:
    # NumPy's third positional argument is `dtype` or `out`, where ours is `keepdims`.
    return lambda x, axis=None, *, keepdims=False: function(x, axis, keepdims)


def _deviation(function: Formula) -> Formula:
    return lambda x, axis=None, *, keepdims=False, ddof=0: function(x, axis, keepdims, ddof)


def _filled(fill: Formula) -> Formula:
    return lambda x, dtype=None: fill(shape_of(x), dtype or dtype_of(x))


def _at_least(ndim: int, arrays: Any) -> list[Number]:
    parts = [as_operand(part, "stack") for part in arrays]
    return [shapes.reshape(x, (1,) * (ndim - len(shape_of(x))) + shape_of(x)) for x in parts]


def _hstack(arrays: Any) -> Number:
    parts = _at_least(1, arrays)
    return shapes.concatenate(parts, 0 if parts[0].ndim == 1 else 1)


FUNCTIONS: dict[Any, Formula] = {
    np.sum: _reduction(reductions.sum),
    np.mean: _reduction(reductions.mean),
    np.max: _reduction(reductions.max),
    np.amax: _reduction(reductions.max),
    np.min: _reduction(reductions.min),
    np.amin: _reduction(reductions.min),
    np.argmax: _reduction(reductions.argmax),
    np.any: _reduction(reductions.any),
    np.all: _reduction(reductions.all),
    np.var: _deviation(reductions.var),
    np.std: _deviation(reductions.std),
    np.linalg.norm: reductions.norm,
    np.where: lambda condition, a, b: elementwise.where(condition, a, b),
    np.clip: lambda x, a_min=None, a_max=None, *, min=None, max=None: elementwise.clip(
        x, min if a_min is None else a_min, max if a_max is None else a_max
    ),
    np.reshape: shapes.reshape,
    np.ravel: lambda x: shapes.reshape(x, -1),
    np.transpose: shapes.transpose,
    np.swapaxes: shapes.swapaxes,
    np.moveaxis: shapes.moveaxis,
    np.expand_dims: shapes.expand_dims,
    np.squeeze: shapes.squeeze,
    np.broadcast_to: shapes.broadcast_to,
    np.stack: shapes.stack,
    np.concatenate: shapes.concatenate,
    np.hstack: _hstack,
    np.vstack: lambda arrays: shapes.concatenate(_at_least(2, arrays)),
    np.dot: matmul.dot,
    np.outer: matmul.outer,
    np.shape: shape_of,
    np.ndim: lambda x: len(shape_of(x)),
    np.size: lambda x: math.prod(shape_of(x)),
    np.zeros_like: _filled(np.zeros),
    np.ones_like: _filled(np.ones),
}

_signature = cache(inspect.signature)


def translate(function: Any, args: Any, kwargs: Any) -> Callable[[], Number] | None:
    """Our version of a NumPy call, or None if we lack the function or one of these options."""
    ours = FUNCTIONS.get(function)
    if ours is None:
        return None
    if kwargs or len(args) > 1 or function is np.where:
        try:
            _signature(ours).bind(*args, **kwargs)
        except TypeError:
            return None
    return partial(ours, *args, **kwargs)
