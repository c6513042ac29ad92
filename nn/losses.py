"""Losses. Each is called as `loss(prediction, target)` and reduces by "mean", "sum" or "none".

A prediction of shape (N, 1) and a target of shape (N,) are matched row by row, never broadcast.
Class scores have their classes on axis 1, as in PyTorch.
"""

from typing import Any, Self

import autograd as ag

from .inputs import Number, ndim_of, refuse_data
from .module import Module


class Loss(Module):
    """What the losses share: a reduction, and weights kept as buffers."""

    weight: Number

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        if cls.__module__ == __name__:  # a user's subclass may well take an array second
            refuse_data(cls, *args[1:2], call="prediction, target")
        return super().__new__(cls)

    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__()
        if reduction not in ("mean", "sum", "none"):
            name = type(self).__name__
            raise ValueError(
                f"{name}: reduction must be 'mean', 'sum' or 'none', got {reduction!r}"
            )
        self.reduction = reduction

    def extra_repr(self) -> str:
        return "" if self.reduction == "mean" else f"reduction={self.reduction!r}"


class MSELoss(Loss):
    """Squared error, for regression."""

    def forward(self, prediction: Number, target: Number) -> Number:
        """(prediction - target)²."""
        return ag.mse_loss(prediction, target, reduction=self.reduction)


class L1Loss(Loss):
    """Absolute error, for regression."""

    def forward(self, prediction: Number, target: Number) -> Number:
        """|prediction - target|."""
        return ag.l1_loss(prediction, target, reduction=self.reduction)


class BCELoss(Loss):
    """Binary cross-entropy on probabilities. As in PyTorch, each log is held at -100 or above.

    A saturated sigmoid has already lost its digits: prefer `BCEWithLogitsLoss`.
    """

    def __init__(self, weight: Number = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)

    def forward(self, prediction: Number, target: Number) -> Number:
        """-[t log p + (1 - t) log(1 - p)]."""
        return ag.binary_cross_entropy(
            prediction, target, weight=self.weight, reduction=self.reduction
        )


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
        return ag.nll_loss(
            log_probabilities,
            target,
            axis=_class_axis(log_probabilities),
            weight=self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
        )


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
        return ag.multi_margin_loss(
            scores,
            target,
            axis=_class_axis(scores),
            p=self.p,
            margin=self.margin,
            weight=self.weight,
            reduction=self.reduction,
        )
