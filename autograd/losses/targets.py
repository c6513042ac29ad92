"""Checks a loss's targets and options, and puts them in the one form that the formulas take."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..operands import Number, Operand, as_operand, dtype_of, peek, require, shape_of
from ..operands.kinds import all_samples
from ..ops import reductions
from ..ops.elementwise import astype, cast, times, where
from ..ops.indexing import index, one_hot
from ..ops.logic import constant, floor
from ..ops.shapes import moveaxis, reshape_op

INT64 = np.dtype(np.int64)


class Classes(NamedTuple):
    """What cross-entropy is measured against. The class axis is last in each of these."""

    axis: int  # where the classes lie in the logits, counted from the end
    labels: Number = None  # one int64 for each row, as a column; or
    targets: Number = None  # a weight for each class of each row
    weights: Number = None  # with labels: how much each row counts, unless all count once
    count: Number = None  # what a mean divides by, unless it is the number of rows


def check_reduction(reduction: str, name: str) -> None:
    """Refuse a `reduction` that is not one of the three."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"{name}: reduction must be 'mean', 'sum' or 'none', got {reduction!r}")


def reduce(losses: Number, reduction: str, count: Number = None) -> Number:
    """One loss from many. A mean divides by `count`, or by the number of losses."""
    shape = shape_of(losses)
    if reduction == "none":
        return losses
    total = reductions.sum(losses) if shape else losses
    if reduction == "sum" or (count is None and not shape):
        return total
    return total / (math.prod(shape) if count is None else count)


def aligned(targets: Number, prediction: Number, name: str) -> Number:
    """`targets` in the prediction's shape and float type. (N,) and (N, 1) match row by row."""
    targets = as_operand(targets, name)
    have, want = shape_of(targets), shape_of(prediction)
    if have != want:
        if have != (*want, 1) and want != (*have, 1):
            raise ValueError(f"{name}: the prediction has shape {want}, the target {have}")
        targets = reshape_op(targets, shape=want)
    return _unpromoting(targets, prediction)


def binary(targets: Number, prediction: Number, name: str) -> Number:
    """`aligned`, for targets that must lie in [0, 1]."""
    targets = aligned(targets, prediction, name)
    t = constant(targets)
    require((t >= 0) & (t <= 1), t, name + ": target {} is outside [0, 1]")
    return targets


def entry_weights(weight: Number, prediction: Number, name: str) -> Number:
    """A weight that broadcasts against the prediction without enlarging it; 1.0 for None."""
    if weight is None:
        return 1.0
    weight = as_operand(weight, name)
    have, want = shape_of(weight), shape_of(prediction)
    if have == (*want, 1) or want == (*have, 1):
        return aligned(weight, prediction, name)
    if len(have) > len(want) or any(
        a not in (1, b) for a, b in zip(have[::-1], want[::-1], strict=False)
    ):
        raise ValueError(f"{name}: a weight of shape {have} does not fit logits of shape {want}")
    return _unpromoting(weight, prediction)


def classes(
    z: Number,
    y: Number,
    name: str,
    axis: int | None = None,
    weight: Number = None,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Classes:
    """Class labels or soft targets `y` for the scores `z`, with the options folded in."""
    shape = shape_of(z)
    if not shape:
        raise ValueError(f"{name}: needs one logit for each class, got a single number")
    if axis is None and len(shape) > 2:
        raise ValueError(
            f"{name}: say which axis of shape {shape} holds the classes: "
            "axis=1 as in PyTorch, or axis=-1"
        )
    a = normalize_axis_index(-1 if axis is None else axis, len(shape), name)
    axis, width, rows = a - len(shape), shape[a], shape[:a] + shape[a + 1 :]
    if not width:
        raise ValueError(f"{name}: logits of shape {shape} have no classes")
    if type(label_smoothing) is not float or label_smoothing:
        if not 0 <= label_smoothing <= 1:
            raise ValueError(f"{name}: label_smoothing {peek(label_smoothing)} is outside [0, 1]")
        label_smoothing = _unpromoting(label_smoothing, z)
    if weight is not None:
        weight = _unpromoting(as_operand(weight, name), z)
        if shape_of(weight) != (width,):
            raise ValueError(f"{name}: weight has shape {shape_of(weight)} for {width} classes")

    def smoothed(targets: Number) -> Number:
        if label_smoothing:
            targets = (1 - label_smoothing) * targets + label_smoothing / width
        return targets if weight is None else targets * weight

    y = as_operand(y, name)
    given = shape_of(y)
    if given == shape:
        t = constant(y)
        require((t >= 0) & (t < math.inf), t, name + ": soft target {} is not a probability")
        return Classes(axis, targets=smoothed(moveaxis(_unpromoting(y, z), axis, -1)))
    if given != rows and given not in ((*rows, 1), (*shape[:a], 1, *shape[a + 1 :])):
        raise ValueError(
            f"{name}: logits of shape {shape} need labels of shape {rows}, "
            f"or soft targets of shape {shape}; got shape {given}"
        )

    labels, kept = _labels(y, width, ignore_index, name)
    labels = labels.reshape((*rows, 1))
    weights = None if weight is None else index(weight, labels)
    if kept is not None:
        kept = astype(reshape_op(kept, shape=(*rows, 1)), dtype_of(z))
        weights = kept if weights is None else times(kept, weights)
    count = None if weights is None else reductions.sum(weights)
    if label_smoothing:
        targets = smoothed(astype(one_hot(labels, width), dtype_of(z)))
        return Classes(axis, targets=targets if kept is None else times(kept, targets), count=count)
    return Classes(axis, labels, weights=weights, count=count)


def _labels(y: Number, width: int, ignore_index: int, name: str) -> tuple[Number, Number]:
    """Labels that are safe to index with, and which of them count (None if all do)."""
    if type(y) is not np.ndarray or y.dtype != INT64:
        y = constant(y)
        if dtype_of(y).kind == "f":
            whole = (floor(y) == y) & (abs(y) < 2.0**62)
            require(whole, y, name + ": label {} is not a class number")
        y = astype(y, INT64)
    # As unsigned numbers the negative labels are huge, so one comparison checks both ends.
    every = all_samples(y)  # under `vmap`, all samples take the same way
    in_range = not every.size or _largest(every.astype(np.uint64)) < width
    if not 0 <= ignore_index < width and in_range:
        return y, None
    kept = y != ignore_index
    valid = ((y >= 0) & (y < width)) | (y == ignore_index)
    require(valid, y, f"{name}: label {{}} is out of range for {width} classes (0 to {width - 1})")
    return where(kept, y, 0), kept


def _largest(x: Number) -> Number:
    # On a short array, NumPy's argmax takes a fifth of the time that its max does.
    return x.item(x.argmax()) if type(x) is np.ndarray else x.max()


def _unpromoting(x: Number, prediction: Number) -> Number:
    """x in the prediction's float type, so that it promotes nothing."""
    if not hasattr(x, "dtype"):  # a Python number or a Value, which never promotes
        return x if isinstance(x, Operand) else float(x)
    if not hasattr(prediction, "dtype") and not isinstance(x, Operand) and not x.shape:
        return cast(x, dtype=float)
    return x if x.dtype == dtype_of(prediction) else astype(x, dtype_of(prediction))
