"""Losses that need no fused form: the chain rule finds their gradients, and loses nothing.

Each has PyTorch's name and numbers, and reduces by "mean", "sum" or "none". A prediction of shape
(N, 1) and a target of shape (N,) are matched row by row, never broadcast.
"""

from ..operands import Data, Number, as_operand, quiet, require, shape_of
from ..ops.elementwise import as_float, clip, log, log1p, relu, where
from ..ops.indexing import one_hot
from ..ops.logic import isnan
from ..ops.reductions import mean, sum
from ..ops.shapes import moveaxis
from ..signatures import of_one
from . import targets

NO_LABEL = -(2**62)  # an `ignore_index` for a loss that ignores nothing


def _errors(prediction: Number, target: Data, reduction: str, name: str) -> Number:
    targets.check_reduction(reduction, name)
    prediction = as_float(as_operand(prediction, name))
    return prediction - targets.aligned(target, prediction, name)


@of_one
def mse_loss(prediction: Number, target: Data, *, reduction: str = "mean") -> Number:
    """(prediction - target)²."""
    return targets.reduce(_errors(prediction, target, reduction, "mse_loss") ** 2, reduction)


@of_one
def l1_loss(prediction: Number, target: Data, *, reduction: str = "mean") -> Number:
    """|prediction - target|."""
    return targets.reduce(abs(_errors(prediction, target, reduction, "l1_loss")), reduction)


@of_one
@quiet
def binary_cross_entropy(
    p: Number, target: Data, *, weight: Data | None = None, reduction: str = "mean"
) -> Number:
    """-[t log p + (1 - t) log(1 - p)] for probabilities p. Each log is held at -100 or above.

    A saturated sigmoid has already lost its digits: prefer `binary_cross_entropy_with_logits`.
    """
    name = "binary_cross_entropy"
    targets.check_reduction(reduction, name)
    p = as_float(as_operand(p, name))
    in_range = ((p >= 0) & (p <= 1)) | isnan(p)  # a NaN passes, for `diagnose` to trace
    hint = f"For logits, use {name}_with_logits or nn.BCEWithLogitsLoss"
    require(in_range, p, f"{name}: probability {{}} is outside [0, 1]. {hint}")
    t = targets.binary(target, p, name)
    losses = -(t * clip(log(p), -100.0) + (1 - t) * clip(log1p(-p), -100.0))
    if weight is not None:
        losses = targets.entry_weights(weight, p, name) * losses
    return targets.reduce(losses, reduction)


def _labelled(
    scores: Number, y: Data, name: str, axis: int | None, weight: Number, ignore_index: int
) -> tuple[Number, Number, targets.Classes]:
    """The scores with their classes last, a mask of each row's true class, and the row weights."""
    scores = as_float(as_operand(scores, name))
    classes = targets.classes(scores, y, name, axis, weight, ignore_index)
    if classes.labels is None:
        raise ValueError(
            f"{name}: needs one class label for each row, got a target of the scores' own shape "
            f"{shape_of(scores)}. For one-hot rows, pass target.argmax(axis=1)"
        )
    scores = moveaxis(scores, classes.axis, -1)
    return scores, one_hot(classes.labels, scores.shape[-1]), classes


@of_one
@quiet
def nll_loss(
    log_q: Number,
    y: Data,
    *,
    axis: int | None = None,
    weight: Data | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Number:
    """-log q[y], given log-probabilities. The options are those of `cross_entropy`."""
    targets.check_reduction(reduction, "nll_loss")
    log_q, is_true, classes = _labelled(log_q, y, "nll_loss", axis, weight, ignore_index)
    if classes.weights is not None:  # an ignored row may hold anything, so it is not selected
        log_q, is_true = classes.weights * log_q, is_true & (classes.weights != 0)
    return targets.reduce(sum(where(is_true, -log_q, 0.0), -1), reduction, classes.count)


@of_one
def multi_margin_loss(
    scores: Number,
    y: Data,
    *,
    axis: int | None = None,
    p: int = 1,
    margin: float = 1.0,
    weight: Data | None = None,
    reduction: str = "mean",
) -> Number:
    """Σ max(0, margin - z[y] + z[j])ᵖ over the wrong classes j, over the number of classes."""
    name = "multi_margin_loss"
    targets.check_reduction(reduction, name)
    if p not in (1, 2):
        raise ValueError(f"{name}: p must be 1 or 2, got {p!r}")
    z, is_true, classes = _labelled(scores, y, name, axis, weight, NO_LABEL)
    true_score = sum(where(is_true, z, 0.0), -1, keepdims=True)
    shortfalls = where(is_true, 0.0, relu(margin - true_score + z))
    terms = shortfalls if p == 1 else shortfalls**2
    terms = terms if classes.weights is None else classes.weights * terms
    return targets.reduce(mean(terms, -1), reduction)
