"""How well a model does on a data set, without training it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import autograd as ag

from . import losses
from .arrays import as_array
from .averaging import Average
from .dataset import Dataset, batches
from .inputs import Number, shape_of
from .module import Leaf, Module
from .objective import LossFunction, Objective, as_module, row_shape_of

ROWS_AT_ONCE = 1024  # enough to hide the cost of a call, and few enough to keep memory small


def score(model: Module, objective: Objective, data: Dataset) -> tuple[float, float | None]:
    """The loss over the validation data, and the accuracy (None unless the loss classifies)."""
    slices = batches(len(data.x), ROWS_AT_ONCE, smallest=2)
    average, right, counted = Average(objective, data.y, slices), 0, 0
    with evaluating(model), ag.no_grad(in_place=False):
        for rows in slices:
            prediction, value, hits = _try_rows(model, objective.loss, data, rows, "validation")
            if not objective.counts_nothing(value, prediction, data.y[rows]):
                average.add(rows, value, prediction)
            right, counted = right + int(hits.sum()), counted + hits.size
        return average.result("validation"), right / counted if counted else None


def check_rows(model: Module, loss: LossFunction, data: Dataset, name: str) -> None:
    """Try every row, so that a bad one is met before any weight changes."""
    with evaluating(model), ag.no_grad(in_place=False):
        for rows in batches(len(data.x), ROWS_AT_ONCE, smallest=2):
            _try_rows(model, loss, data, rows, name)


def examine(model: Module, loss: LossFunction, data: Dataset) -> Objective:
    """Try the model and its loss, to find the shape of a prediction and whether the loss sums."""
    x = data.x[batches(len(data.x), ROWS_AT_ONCE, smallest=2)[0]]
    with evaluating(model), ag.no_grad(in_place=False):
        return Objective(loss, _sums(model, loss, data), row_shape_of(model(x), len(x)))


def _sums(model: Module, loss: LossFunction, data: Dataset) -> bool:
    if reduction := getattr(as_module(loss), "reduction", None):
        return bool(reduction == "sum")
    # The same rows twice over have the same mean, and twice the sum.
    rows = np.arange(0, len(data.x), 1 + 2 * len(data.x) // ROWS_AT_ONCE)
    try:
        samples = data.take(rows), data.take(np.tile(rows, 2))
        once, twice = (loss(model(x), y).item() for x, y in samples)
    except Exception:  # it may be written for batches of just one size
        return False
    return twice != once and math.isclose(twice, 2 * once, rel_tol=1e-5)


@contextmanager
def evaluating(model: Module) -> Iterator[None]:
    """Put the model in evaluation mode, and afterwards each of its modules back as it was."""
    modes = [(module, module.training) for module in model.modules()]
    try:
        model.eval()
        yield
    finally:
        for module, training in modes:
            module.training = training


def _try_rows(
    model: Module, loss: LossFunction, data: Dataset, rows: slice, name: str
) -> tuple[Number, float, Number]:
    """The prediction for some rows, its loss, and which labels it got right."""
    try:
        prediction = model(data.x[rows])
        value = loss(prediction, data.y[rows])
    except Exception as error:
        error.add_note(f"in rows {rows.start} to {rows.stop - 1} of the {name} data")
        raise
    return prediction, _one_number(value), _hits(as_module(loss), prediction, data.y[rows])


def _one_number(value: Number) -> float:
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
    return float(value.item())


def _hits(loss: Any, prediction: Number, y: Number) -> Number:
    """For each label, whether the model chose it. Empty if the loss is not a classifier's."""
    if isinstance(loss, losses.CrossEntropyLoss | losses.NLLLoss | losses.MultiMarginLoss):
        scores = as_array(prediction, "fit")
        if scores.shape[1] == 1:  # its softmax is always 1, and the loss 0
            raise ValueError(
                "fit: the model gives one score for each row, and this loss needs one for each "
                "class. For a single logit, use nn.BCEWithLogitsLoss()"
            )
        chosen = scores.argmax(1)
        if y.shape == scores.shape:  # probabilities, which `ignore_index` does not apply to
            return chosen == y.argmax(1)
        labels = y.reshape(chosen.shape)
        return (chosen == labels)[labels != getattr(loss, "ignore_index", -100)]
    if isinstance(loss, losses.BCELoss | losses.BCEWithLogitsLoss):
        threshold = 0.5 if isinstance(loss, losses.BCELoss) else 0.0
        return (as_array(prediction, "fit").reshape(y.shape) > threshold) == (y > 0.5)
    return np.zeros(0, bool)
