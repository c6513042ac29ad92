"""One step of `fit`: it is taken whole, or it changes nothing."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

import autograd as ag

from .history import History
from .inputs import Number
from .module import Module
from .objective import Objective
from .optim import Optimizer
from .utils import clip_grad_norm_

# Takes x, y and whether the prediction is wanted. Gives the loss and that prediction; or None for
# a batch that was skipped because no row of it counts.
TrainOnBatch: TypeAlias = Callable[[Number, Number, bool], tuple[Number, Number] | None]


class NotFiniteError(FloatingPointError):
    """`fit` met a loss or a gradient that is NaN or infinite, and stopped before using it.

    `.diagnosis` is `ag.diagnose`'s report on that batch, and `.history` holds the finished epochs.
    """

    diagnosis: Any
    history: History


class _Spoilt(Exception):
    """Carries a loss that is not finite, or whose gradient is not, out with its prediction."""


def make_step(
    model: Module,
    objective: Objective,
    optimizer: Optimizer,
    max_grad_norm: float | None,
    jit: bool,
    history: History,
) -> TrainOnBatch:
    """The function that trains on one batch."""
    loss, parameters, buffers = objective.loss, optimizer.params, model.buffers()

    def step(x: Number, y: Number, wants_prediction: bool) -> tuple[Number, Number]:
        optimizer.zero_grad()
        prediction = model(x)
        value = loss(prediction, y)
        value.backward()
        if not _all_finite(value, [g for p in parameters if (g := p.grad) is not None]):
            raise _Spoilt(value, prediction)
        if max_grad_norm is not None:
            clip_grad_norm_(parameters, max_grad_norm)
        optimizer.step()
        return value, prediction if wants_prediction else None

    def plain_step(x: Number, y: Number, wants_prediction: bool) -> tuple[Number, Number] | None:
        saved = [buffer.detach() for buffer in buffers]  # the forward pass updates these
        try:
            with np.errstate(all="ignore"):
                return step(x, y, wants_prediction)
        except BaseException as error:
            for buffer, before in zip(buffers, saved, strict=True):
                buffer.data = before
            if not isinstance(error, _Spoilt):
                raise
            value, prediction = error.args
        if objective.counts_nothing(value.item(), prediction, y):
            return None
        raise _not_finite(value, history) from None

    if not jit:
        return plain_step
    compiled: TrainOnBatch = ag.jit(step)

    def compiled_step(x: Number, y: Number, wants_prediction: bool) -> tuple[Number, Number] | None:
        try:
            return compiled(x, y, wants_prediction)
        except _Spoilt:  # nothing was written, and finding out why needs the graph: take it again
            return plain_step(x, y, wants_prediction)

    return compiled_step


def _all_finite(loss: Number, gradients: list[Number]) -> bool:
    # One NaN or infinity anywhere shows in the sum of them all, which is quick to find.
    total = sum(g.sum() if hasattr(g, "sum") else g for g in gradients)
    if (abs(loss) < math.inf) & (abs(total) < math.inf):
        return True
    return all(np.all(abs(x) < math.inf) for x in (loss, *gradients))  # the sum may have overflowed


def _not_finite(loss: Number, history: History) -> NotFiniteError:
    diagnosis = ag.diagnose(loss)
    what = "a gradient is not finite" if math.isfinite(loss.item()) else f"the loss is {loss:g}"
    error = NotFiniteError(
        f"fit: {what} in epoch {len(history.loss) + 1}. The weights are as they were before "
        f"this batch.\n{diagnosis}"
    )
    error.diagnosis, error.history = diagnosis, history
    return error
