"""How to do an op for all samples at once.

A rule is `rule(op, size, *inputs, **params)`, for a batch of `size` samples. Each input is an
`Samples`, and the rule's result has the batch as its first axis. Rules are written in ops, so they
work on arrays, on nodes and on any stand-in. One that has no way for its inputs returns None.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ...fused.log_softmax_ops import log_softmax_op, logsumexp_op
from ...fused.softmax_ops import softmax_op
from ...op import Op
from ...operands import Number, Shape, shape_of
from ...ops import indexing, linalg, lists, reductions, scans, shapes, sliding, sorting
from ...ops.elementwise import cast
from ...ops.matmul import linear, matmul
from ...ops.shapes import moveaxis, reshape_op, swapaxes
from ...ops.standardize import standardize_op
from . import keys
from .inputs import Samples, in_shape

Rule = Callable[..., Number]


def _elementwise(op: Op, size: int, *inputs: Samples, **params: Any) -> Number:
    ndim = max([len(x.shape) for x in inputs])
    out = op(*[x.padded(ndim) for x in inputs], **params)
    if len(inputs) == 1 or type(op.forward) is np.ufunc:
        return out
    # A formula may not need one of its inputs, and then it does not broadcast against it.
    shape = np.broadcast_shapes(*[x.shape for x in inputs])
    if shape_of(out) == (size, *shape):
        return out
    return op(*[x.repeated(size, shape) for x in inputs], **params)


def _cast(op: Op, size: int, x: Samples, dtype: Any) -> Number:
    return op(x.data, dtype=np.dtype(dtype))  # a batch of Python's floats is an array


# Along axes: each lies one further on.


def _along_axes(op: Op, size: int, x: Samples, axis: Any, **params: Any) -> Number:
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return op(x.data, axis=tuple(a + 1 for a in axes), **params)


def _along_one_axis(op: Op, size: int, x: Samples, axis: int | None, **params: Any) -> Number:
    if axis is not None:
        return op(x.data, axis=normalize_axis_index(axis, x.ndim) + 1, **params)
    out = op(reshape_op(x.data, shape=(size, math.prod(x.shape))), axis=1, **params)
    return in_shape(out, (size, *[1] * x.ndim)) if params.get("keepdims") else out


def _joining(op: Op, size: int, *parts: Samples, axis: int) -> Number:
    return op(*[x.repeated(size) for x in parts], axis=axis + 1)


# On the last axes: these ops take any axes in front already.


def _on_last_axes(op: Op, size: int, /, *inputs: Samples, **params: Any) -> Number:
    if "shape" in params:  # of the result
        params["shape"] = (size, *params["shape"])
    return op(*[x.repeated(size) for x in inputs], **params)


def _on_matrices(op: Op, size: int, *inputs: Samples, **params: Any) -> Number:
    ndim = max(x.ndim for x in inputs)  # a matrix that all samples share is factored once
    return op(*[x.padded(ndim) for x in inputs], **params)


def _replace(op: Op, size: int, x: Samples, column: Samples, new: Samples) -> Number:
    entries = new.repeated(size, column.shape) if new.mapped or new.shape else new.data
    return op(x.repeated(size), column.repeated(size), entries)


def _matmul(op: Op, size: int, a: Samples, b: Samples) -> Number:
    if not a.ndim or not b.ndim:
        return None
    # A matrix that all samples share takes one large product, and so does its gradient.
    if not b.mapped and b.ndim <= 2:
        return _by_rows(a.data, b.data)
    if not a.mapped and a.ndim <= 2:
        transposed = a.data if a.ndim == 1 else swapaxes(a.data, 0, 1)
        out = _by_rows(b.data if b.ndim == 1 else swapaxes(b.data, -1, -2), transposed)
        return out if a.ndim == 1 or b.ndim == 1 else swapaxes(out, -1, -2)
    left = a.reshaped((1, *a.shape)) if a.ndim == 1 else a
    right = b.reshaped((*b.shape, 1)) if b.ndim == 1 else b
    ndim = max(left.ndim, right.ndim)
    x, y = left.padded(ndim), right.padded(ndim)
    # So does a shared stack of matrices, if it is worth rearranging the samples for.
    if not b.mapped and math.prod(b.shape) > math.prod(a.shape):
        out = _by_stacked_rows(x, y)
    elif not a.mapped and math.prod(a.shape) > math.prod(b.shape):
        out = swapaxes(_by_stacked_rows(swapaxes(y, -1, -2), swapaxes(x, -1, -2)), -1, -2)
    elif x.shape[-1] == y.shape[-2] == 1:
        out = x * y  # NumPy is slow to multiply many columns by rows, as per-sample gradients do
    else:
        out = matmul(x, y)
    *others, rows, columns = out.shape
    return in_shape(out, (*others, *[rows] * (a.ndim > 1), *[columns] * (b.ndim > 1)))


def _by_rows(x: Number, matrix: Number) -> Number:
    *others, width = x.shape
    out = matmul(in_shape(x, (math.prod(others), width)), matrix)
    return in_shape(out, (*others, *out.shape[1:]))


def _by_stacked_rows(x: Number, matrices: Number) -> Number:
    """x @ matrices, with the rows of all samples under one another in each matrix of x."""
    size, *stack, rows, width = x.shape
    out = matmul(in_shape(moveaxis(x, 0, -3), (*stack, size * rows, width)), matrices)
    return moveaxis(in_shape(out, (*out.shape[:-2], size, rows, out.shape[-1])), -3, 0)


def _linear(op: Op, size: int, x: Samples, weight: Samples, bias: Samples) -> Number:
    shares_the_layer = not weight.mapped and not bias.mapped and x.ndim >= max(bias.ndim, 1)
    return op(x.data, weight.data, bias.data) if shares_the_layer else None


# Shapes and slices


def _reshape(op: Op, size: int, x: Samples, shape: Shape) -> Number:
    if not size:  # a -1 could then be anything
        shape = np.broadcast_to(0, x.shape).reshape(shape).shape
    return op(x.data, shape=(size, *shape))


def _transpose(op: Op, size: int, x: Samples, axes: Shape) -> Number:
    return op(x.data, axes=(0, *[a + 1 for a in axes]))


def _broadcast(op: Op, size: int, x: Samples, shape: Shape) -> Number:
    return op(x.padded(len(shape)), shape=(size, *shape))


def _getitem(op: Op, size: int, x: Samples, key: indexing.Key) -> Number:
    return op(x.data, key=(slice(None), *key))


def _assemble(op: Op, size: int, *pieces: Samples, keys: Any, shape: Shape) -> Number:
    keys = tuple([(slice(None), *key) for key in keys])
    return op(*[x.repeated(size) for x in pieces], keys=keys, shape=(size, *shape))


_ALONG_AXES = (
    reductions.sum_op, reductions.mean_op, reductions.max_op, reductions.min_op, reductions.var_op,
    reductions.std_op, reductions.norm_op, standardize_op, softmax_op, log_softmax_op, logsumexp_op,
    scans.prod_op,
)  # fmt: skip
_ALONG_ONE_AXIS = (reductions.argmax_op, sorting.argsort_op, scans.cumsum_op, scans.cumprod_op)

RULES: dict[Op, Rule | None] = {
    cast: _cast,
    **dict.fromkeys(_ALONG_AXES, _along_axes),
    **dict.fromkeys(_ALONG_ONE_AXIS, _along_one_axis),
    shapes.stack_op: _joining,
    shapes.concatenate_op: _joining,
    **dict.fromkeys((indexing.pick, sliding.windows, sliding.overlap_add), _on_last_axes),
    indexing.replace: _replace,
    **dict.fromkeys(linalg.ON_MATRICES, _on_matrices),
    matmul: _matmul,
    linear: _linear,
    shapes.reshape_op: _reshape,
    shapes.transpose_op: _transpose,
    shapes.broadcast_op: _broadcast,
    indexing.getitem: _getitem,
    indexing.assemble: _assemble,
    indexing.gather: keys.gather,
    indexing.scatter: keys.scatter,
    lists.choose: None,  # it is elementwise for single numbers alone
}


def rule_for(op: Op) -> Rule | None:
    return RULES.get(op, _elementwise if op.elementwise else None)
