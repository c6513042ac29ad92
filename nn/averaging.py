"""The loss over a whole data set, from the losses of its batches.

It is not simply their mean. With class weights or ignored rows, a batch's loss is divided by the
total weight of its labels, so that total is how much the batch should count. We can work it out
for our own losses. For a user's function we cannot, so we call it again, on all the predictions.
"""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

import autograd as ag

from .arrays import as_array
from .inputs import Number
from .objective import Objective

MOST_KEPT = 2**24  # predicted numbers that may be kept for that one call: 128 MB of float64


@dataclass(slots=True)
class Batch:
    """What is remembered of one batch."""

    rows: slice
    weight: float
    loss: float
    prediction: Number  # None unless it is kept


class Average:
    """Is given the loss of each of the batches `slices`, and gives the loss over all of `y`."""

    def __init__(self, objective: Objective, y: Number, slices: list[slice]) -> None:
        self._objective, self._y = objective, y
        self._batches: list[Batch] = []
        starts = [rows.start for rows in slices]
        totals = np.add.reduceat(objective.row_weights(y), starts).tolist()
        self._weights: dict[int, float] = dict(zip(starts, totals, strict=True))
        shape = objective.row_shape
        fits = shape is not None and len(y) * math.prod(shape) <= MOST_KEPT
        self.keeps_predictions = fits and len(slices) > 1 and not objective.is_understood()

    def may_count(self, rows: slice) -> bool:
        """False if the labels alone show that this batch's loss is a mean over nothing."""
        return self._weights[rows.start] != 0

    def add(self, rows: slice, loss: float, prediction: Number) -> None:
        """Count one batch."""
        kept = as_array(prediction, "fit") if self.keeps_predictions else None
        self._batches.append(Batch(rows, self._weights[rows.start], loss, kept))

    def result(self, name: str) -> float:
        """The loss over the data called `name`. A loss that sums is divided by the rows."""
        counted = [batch for batch in self._batches if batch.weight]
        if not counted:
            raise ValueError(
                f"fit: no row of the {name} data counts, so its loss is NaN whatever the model "
                "predicts. Are all its labels ignored, or of weight 0?"
            )
        if self._objective.sums:
            return sum(batch.loss for batch in counted) / len(self._y)
        if self.keeps_predictions and self._can_take_all_at_once():
            return self._loss_of(self._batches)
        total = sum(batch.weight for batch in counted)
        return sum(batch.weight / total * batch.loss for batch in counted)

    def _can_take_all_at_once(self) -> bool:
        """Whether the function is a mean over rows, of its arguments alone.

        If so, an earlier batch, given twice over, has the loss that it had at the time. That
        fails if it reads weights that have moved since, or what the model kept of its last batch.
        """
        if earlier := self._batches[:-1]:
            sample = max(earlier, key=lambda batch: abs(batch.loss))
            with suppress(Exception):  # it worked on each batch, which is all that it promised
                return math.isclose(self._loss_of([sample, sample]), sample.loss, rel_tol=1e-5)
        return False

    def _loss_of(self, batches: list[Batch]) -> float:
        predictions = np.concatenate([batch.prediction for batch in batches])
        y = np.concatenate([self._y[batch.rows] for batch in batches])
        with ag.no_grad(in_place=False):
            return float(self._objective.loss(ag.Tensor(predictions, False), y).item())
