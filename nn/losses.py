"""Losses. Each is called as `loss(prediction, target)` and reduces by "mean", "sum" or "none".

A prediction of shape (N, 1) and a target of shape (N,) are matched row by row, never broadcast.
Class scores have their classes on axis 1, as in PyTorch.
"""

from typing import Any, Self

import numpy as np

import autograd as ag
from autograd import targets

from .inputs import Number, floats, ndim_of, refuse_data, shape_of
from .module import Module

NO_LABEL = -(2**62)  # an `ignore_index` for a loss that ignores nothing


class Loss(Module):
    """What the losses share: a reduction, and weights kept as buffers."""

    weight: Number

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        if cls.__module__ == __name__:  # a user's subclass may well take an array second
            refuse_data(cls, *args[1:2], call="prediction, target")
        return super().__new__(cls)

    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__()
        targets.check_reduction(reduction, type(self).__name__)
        self.reduction = reduction

    def extra_repr(self) -> str:
        return "" if self.reduction == "mean" else f"reduction={self.reduction!r}"


def _errors(prediction: Number, target: Number, name: str) -> Number:
    prediction = floats(prediction, name)
    return prediction - targets.aligned(target, prediction, name)


class MSELoss(Loss):
    """Squared error, for regression."""

    def forward(self, prediction: Number, target: Number) -> Number:
        """(prediction - target)²."""
        return targets.reduce(_errors(prediction, target, "MSELoss") ** 2, self.reduction)


class L1Loss(Loss):
    """Absolute error, for regression."""

    def forward(self, prediction: Number, target: Number) -> Number:
        """|prediction - target|."""
        return targets.reduce(abs(_errors(prediction, target, "L1Loss")), self.reduction)


class BCELoss(Loss):
    """Binary cross-entropy on probabilities. As in PyTorch, each log is held at -100 or above.

    A saturated sigmoid has already lost its digits: prefer `BCEWithLogitsLoss`.
    """

    def __init__(self, weight: Number = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)

    def forward(self, prediction: Number, target: Number) -> Number:
        """-[t log p + (1 - t) log(1 - p)]."""
        p = floats(prediction, "BCELoss")
        in_range = ((p >= 0) & (p <= 1)) | (p != p)  # a NaN passes, for `diagnose` to trace
        problem = "is outside [0, 1]. For logits, use BCEWithLogitsLoss"
        targets.require(in_range, p, "BCELoss", "probability", problem)
        t = targets.binary(target, p, "BCELoss")
        with np.errstate(divide="ignore"):
            losses = -(t * ag.clip(ag.log(p), -100.0) + (1 - t) * ag.clip(ag.log1p(-p), -100.0))
        if self.weight is not None:
            losses = targets.entry_weights(self.weight, p, "BCELoss") * losses
        return targets.reduce(losses, self.reduction)


class BCEWithLogitsLoss(Loss):
    """Sigmoid and binary cross-entropy as one node; with `fused=False`, as a graph of primitives.

    `weight` scales each loss, and `pos_weight` the part that is due to a positive target.
    """

    pos_weight: Number

    def __init__(
        self,
        weight: Number = None,
        *,
        reduction: str = "mean",
        pos_weight: Number = None,
        fused: bool = True,
    ) -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)
        self.register_buffer("pos_weight", pos_weight)
        self.fused = fused

    def forward(self, logits: Number, target: Number) -> Number:
        """-[t log σ(z) + (1 - t) log(1 - σ(z))]."""
        return (ag.fused if self.fused else ag.composed).binary_cross_entropy_with_logits(
            logits, target, weight=self.weight, pos_weight=self.pos_weight, reduction=self.reduction
        )


def _class_axis(scores: Number) -> int:
    return 1 if ndim_of(scores) > 1 else -1


class CrossEntropyLoss(Loss):
    """Softmax and cross-entropy as one node; with `fused=False`, as a graph of primitives.

    The target holds class labels or, if it has the logits' shape, probabilities. `weight` has an
    entry for each class. Rows labelled `ignore_index` do not count.
    """

    def __init__(
        self,
        weight: Number = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
        fused: bool = True,
    ) -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)
        self.ignore_index, self.label_smoothing, self.fused = ignore_index, label_smoothing, fused

    def forward(self, logits: Number, target: Number) -> Number:
        """-log softmax(z)[y]."""
        return (ag.fused if self.fused else ag.composed).cross_entropy(
            logits,
            target,
            axis=_class_axis(logits),
            weight=self.weight,
            ignore_index=self.ignore_index,
            label_smoothing=self.label_smoothing,
            reduction=self.reduction,
        )


def _labelled(
    scores: Number, target: Number, name: str, weight: Number, ignore_index: int
) -> tuple[Number, Number, targets.Classes]:
    """The scores with their classes last, a mask of each row's true class, and the row weights."""
    scores = floats(scores, name)
    classes = targets.classes(scores, target, name, _class_axis(scores), weight, ignore_index)
    if classes.labels is None:
        raise ValueError(
            f"{name}: needs one class label for each row, got a target of the scores' own shape "
            f"{shape_of(scores)}. For one-hot rows, pass target.argmax(axis=1)"
        )
    scores = np.moveaxis(scores, classes.axis, -1) if scores.ndim > 2 else scores
    return scores, classes.labels == np.arange(scores.shape[-1]), classes


class NLLLoss(Loss):
    """The negative log-likelihood, on the output of `LogSoftmax`.

    `weight` has an entry for each class. Rows labelled `ignore_index` do not count.
    """

    def __init__(
        self, weight: Number = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)
        self.ignore_index = ignore_index

    def forward(self, log_probabilities: Number, target: Number) -> Number:
        """-log q[y]."""
        log_q, is_true, classes = _labelled(
            log_probabilities, target, "NLLLoss", self.weight, self.ignore_index
        )
        if classes.weights is not None:  # an ignored row may hold anything, so it is not selected
            log_q, is_true = classes.weights * log_q, is_true & (classes.weights != 0)
        losses = ag.sum(ag.where(is_true, -log_q, 0.0), -1)
        return targets.reduce(losses, self.reduction, classes.count)


class MultiMarginLoss(Loss):
    """The hinge loss of a multi-class SVM: the true class should lead each other by `margin`.

    `p` is 1 or 2. `weight` has an entry for each class.
    """

    def __init__(
        self, p: int = 1, margin: float = 1.0, weight: Number = None, *, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction=reduction)
        if p not in (1, 2):
            raise ValueError(f"MultiMarginLoss: p must be 1 or 2, got {p!r}")
        self.p, self.margin = p, margin
        self.register_buffer("weight", weight)

    def forward(self, scores: Number, target: Number) -> Number:
        """Σ max(0, margin - z[y] + z[j])ᵖ over the wrong classes j, over the number of classes."""
        z, is_true, classes = _labelled(scores, target, "MultiMarginLoss", self.weight, NO_LABEL)
        true_score = ag.sum(ag.where(is_true, z, 0.0), -1, keepdims=True)
        shortfalls = ag.where(is_true, 0.0, ag.relu(self.margin - true_score + z))
        terms = shortfalls if self.p == 1 else shortfalls**2
        terms = terms if classes.weights is None else classes.weights * terms
        return targets.reduce(ag.mean(terms, -1), self.reduction)
