"""How well a model does on a data set, without training it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

import autograd as ag

from . import losses
from .dataset import Dataset, batches
from .inputs import Number, shape_of
from .module import Leaf, Module

LossFunction: TypeAlias = Callable[[Number, Number], Number]

ROWS_AT_ONCE = 1024  # enough to hide the cost of a call, and few enough to keep memory small


def score(model: Module, loss: LossFunction, data: Dataset, name: str) -> tuple[float, Any]:
    """The loss per row in evaluation mode, and the accuracy (None unless `loss` classifies)."""
    total, right, counted = 0.0, 0, 0
    for rows in batches(len(data.x), ROWS_AT_ONCE, smallest=2):
        x, y = data.x[rows], data.y[rows]
        try:
            with _predicting(model):
                prediction = model(x)
                value = loss(prediction, y)
        except Exception as error:
            error.add_note(f"in rows {rows.start} to {rows.stop - 1} of the {name} data")
            raise
        if not isinstance(value, Leaf):
            raise ValueError(
                f"fit: the loss must give a Tensor or a Value, got a {type(value).__name__}. "
                "Plain numbers, as from .item() or .data, have no gradient"
            )
        if np.prod(shape_of(value)) != 1:
            raise ValueError(
                "fit: the loss must give one number for a batch, as reduction='mean' does; "
                f"got a {type(value).__name__} of shape {shape_of(value)}"
            )
        total += value.item() * rows_behind(loss, len(x))
        hits = _hits(loss, prediction, y)
        right, counted = right + int(hits.sum()), counted + hits.size
    return total / len(data.x), right / counted if counted else None


@contextmanager
def _predicting(model: Module) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    try:
        model.eval()
        with ag.no_grad():
            yield
    finally:
        for module, training in modes:
            module.training = training


def rows_behind(loss: LossFunction, rows: int) -> int:
    """What turns a batch's loss into the sum over its rows."""
    return 1 if getattr(loss, "reduction", "mean") == "sum" else rows


def _hits(loss: Any, prediction: Number, y: Number) -> Number:
    """For each label, whether the model chose it. Empty if the loss is not a classifier's."""
    by_class = (losses.CrossEntropyLoss, losses.NLLLoss, losses.MultiMarginLoss)
    categorical = [ag.fused.cross_entropy, ag.composed.cross_entropy]
    binary = [form.binary_cross_entropy_with_logits for form in (ag.fused, ag.composed)]
    if isinstance(loss, by_class) or loss in categorical:
        scores = _numbers(prediction)
        if scores.shape[1] == 1:  # its softmax is always 1, and the loss 0
            raise ValueError(
                "fit: the model gives one score for each row, and this loss needs one for each "
                "class. For a single logit, use nn.BCEWithLogitsLoss()"
            )
        chosen = scores.argmax(1)
        labels = y.argmax(1) if y.shape == scores.shape else y.reshape(chosen.shape)
        return (chosen == labels)[labels != getattr(loss, "ignore_index", -100)]
    if isinstance(loss, losses.BCELoss | losses.BCEWithLogitsLoss) or loss in binary:
        threshold = 0.5 if isinstance(loss, losses.BCELoss) else 0.0
        return (_numbers(prediction).reshape(y.shape) > threshold) == (y > 0.5)
    return np.zeros(0, bool)


def _numbers(prediction: Number) -> Number:
    with ag.no_grad():
        return np.asarray(ag.as_operand(prediction, "fit"))
