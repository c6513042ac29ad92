"""What `fit` knows about its loss: whether it sums, and how much each row counts."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

import autograd as ag

from . import losses
from .arrays import as_array
from .inputs import Number, shape_of

LossFunction: TypeAlias = Callable[[Number, Number], Number]


@dataclass
class Objective:
    """A loss, with what was found by trying it on the model."""

    loss: LossFunction
    sums: bool  # whether it adds up its rows' losses, rather than taking their mean
    row_shape: tuple[int, ...] | None  # of one row's prediction; None if that is not one array

    def row_weights(self, y: Number) -> Number:
        """What each row adds to the divisor of the mean, as far as is known."""
        loss = as_module(self.loss)
        by_class = type(loss) in (losses.CrossEntropyLoss, losses.NLLLoss)
        if not by_class or self.sums or y.shape[1:] == self.row_shape:  # the last: soft targets
            return np.ones(len(y))
        labels = y.reshape(len(y), -1).astype(np.int64)
        counted = labels != loss.ignore_index
        weights = 1.0 if loss.weight is None else loss.weight.data[np.where(counted, labels, 0)]
        return (counted * weights).sum(1, dtype=np.float64)

    def is_understood(self) -> bool:
        """Whether `sums` and `row_weights` say all about how the losses of batches combine."""
        loss = as_module(self.loss)
        if type(loss).__module__ != losses.__name__:  # a subclass, too, may do anything
            return self.sums
        # With smoothing, a label of weight 0 adds to a batch's loss, though not to its divisor.
        smooths = getattr(loss, "label_smoothing", 0) and loss.weight is not None
        return not smooths or bool(loss.weight.data.all())

    def counts_nothing(self, value: float, prediction: Number, y: Number) -> bool:
        """Whether a batch's loss `value` is the 0 / 0 of a mean over no rows.

        Unlike the NaN of a fault, that one comes of finite predictions, and depends on none.
        """
        if not math.isnan(value):
            return False
        with ag.no_grad(in_place=False), np.errstate(all="ignore"):
            if not all(np.isfinite(as_array(part, "fit")).all() for part in _parts(prediction)):
                return False
            return not any(np.any(g) for g in _parts(ag.grad(self.loss)(prediction, y)))


def as_module(loss: LossFunction) -> Any:
    """One of the engine's loss functions as the module that does the same; any other as it is."""
    for form in (ag.fused, ag.composed):
        if loss is form.cross_entropy:
            return losses.CrossEntropyLoss()
        if loss is form.binary_cross_entropy_with_logits:
            return losses.BCEWithLogitsLoss()
    return loss


def row_shape_of(prediction: Number, rows: int) -> tuple[int, ...] | None:
    """The shape of one row of a tensor, or of a scalar network's lists of `Value`s."""
    if isinstance(prediction, list) and all(isinstance(x, ag.Value) for x in _parts(prediction)):
        with suppress(ValueError):  # the lists may differ in length
            prediction = as_array(prediction, "fit")
    shape = shape_of(prediction)
    return shape[1:] if shape[:1] == (rows,) else None


def _parts(prediction: Any) -> Iterator[Number]:
    if isinstance(prediction, list | tuple | dict):
        for part in prediction.values() if isinstance(prediction, dict) else prediction:
            yield from _parts(part)
    else:
        yield prediction
