"""`fit`: the usual training loop."""

import math
import sys
import time
import warnings
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

import autograd as ag

from .dataset import as_dataset, batches, split, validation_pair
from .history import History
from .inputs import Number, count
from .module import Module
from .normalization import BatchNorm1d
from .optim import Adam, Optimizer
from .scoring import LossFunction, rows_behind, score
from .utils import clip_grad_norm_


class NotFiniteError(FloatingPointError):
    """`fit` met a loss or a gradient that is NaN or infinite, and stopped before using it.

    `.diagnosis` is `ag.diagnose`'s report on that batch, and `.history` holds the finished epochs.
    """

    diagnosis: Any
    history: History


def fit(
    model: Module,
    x: Any,
    y: Any,
    loss: LossFunction,
    optimizer: Optimizer | None = None,
    *,
    epochs: int = 10,
    batch_size: int = 32,
    validation: Any = None,
    shuffle: bool = True,
    max_grad_norm: float | None = None,
    after_epoch: Callable[[History], object] | None = None,
    jit: bool = False,
    progress: bool = True,
) -> History:
    """Train `model` to make `loss(model(x), y)` small, and leave it in evaluation mode.

    x, y           arrays, tensors, lists or pandas objects, with a row for each sample
    optimizer      by default, Adam with its default settings
    validation     a pair (x, y) to score after each epoch, or the fraction of rows to hold out
    max_grad_norm  clips each step's gradients to this norm
    after_epoch    is given the history. It may change `optimizer.lr`, or return True to stop
    jit            compiles the step with `ag.jit`

    An interrupt (Ctrl-C) ends the training with a warning, and the history so far is returned.
    A loss or a gradient that is not finite raises `NotFiniteError` before it reaches the weights.
    """
    if isinstance(loss, type) or not callable(loss):
        raise TypeError(f"fit: loss must be a loss such as nn.CrossEntropyLoss(), got {loss!r}")
    epochs, batch_size = count(epochs, "fit: epochs"), count(batch_size, "fit: batch_size")
    optimizer = Adam(model.parameters()) if optimizer is None else optimizer
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"fit: expected an optimiser, as in Adam(parameters), got {optimizer!r}")
    if set(optimizer.params).isdisjoint(model.parameters()):
        raise ValueError("fit: the optimiser was made for another model's parameters")

    train = as_dataset(x, y, "fit:")
    held_out = None
    score(model, loss, train, "training")  # so that a bad row is met before any weight changes
    if isinstance(validation, Real):
        train, held_out = split(train, validation)
    elif validation is not None:
        held_out = validation_pair(validation, x, y)
        score(model, loss, held_out, "validation")

    history = History()
    step = _make_step(model, loss, optimizer, max_grad_norm, jit, history)
    needs_two_rows = any(isinstance(module, BatchNorm1d) for module in model.modules())
    slices = batches(len(train.x), batch_size, smallest=2 if needs_two_rows else 1)
    shares = [rows_behind(loss, rows.stop - rows.start) / len(train.x) for rows in slices]
    bar = _progress_bar(epochs * len(slices), progress)
    try:
        for epoch in range(1, epochs + 1):
            start = time.perf_counter()
            bar.set_description(f"epoch {epoch}/{epochs}", refresh=False)
            model.train()
            inputs, targets = train.shuffled() if shuffle else train
            mean_loss = 0.0
            for rows, share in zip(slices, shares, strict=True):
                mean_loss += share * step(inputs[rows], targets[rows])
                bar.update()
            if held_out is not None:
                val_loss, accuracy = score(model, loss, held_out, "validation")
                history.val_loss.append(val_loss)
                history.val_accuracy += [] if accuracy is None else [accuracy]
            history.loss.append(mean_loss)
            history.seconds.append(time.perf_counter() - start)
            bar.set_postfix_str(history.summary(), refresh=False)
            if after_epoch is not None and after_epoch(history):
                break
    except KeyboardInterrupt:
        history.interrupted = True
    finally:
        bar.close()
        model.eval()
    if history.interrupted:
        warnings.warn(
            f"fit: interrupted after {len(history.loss)} of {epochs} epochs", stacklevel=2
        )
    return history


def _progress_bar(steps: int, shown: bool) -> Any:
    from tqdm import tqdm

    return tqdm(
        total=steps,
        disable=not shown,
        # A notebook paints stderr red, as if something had gone wrong, and wraps a long line.
        file=sys.stdout if "ipykernel" in sys.modules else sys.stderr,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
    )


class _Spoilt(Exception):
    """Carries a loss that is not finite, or whose gradient is not, out of a step."""


def _make_step(
    model: Module,
    loss: LossFunction,
    optimizer: Optimizer,
    max_grad_norm: float | None,
    jit: bool,
    history: History,
) -> Callable[[Number, Number], float]:
    """A function that trains on one batch and returns its loss, or raises and changes nothing."""
    parameters, buffers = optimizer.params, model.buffers()

    def step(x: Number, y: Number) -> Number:
        optimizer.zero_grad()
        value = loss(model(x), y)
        value.backward()
        gradients = [p.grad for p in parameters]
        # One NaN or infinity anywhere shows in the sum of them all.
        total = sum(g.sum() if hasattr(g, "sum") else g for g in gradients if g is not None)
        if not (abs(value) < math.inf) & (abs(total) < math.inf):
            raise _Spoilt(value)
        if max_grad_norm is not None:
            clip_grad_norm_(parameters, max_grad_norm)
        optimizer.step()
        return value

    def plain_step(x: Number, y: Number) -> float:
        saved = [buffer.detach() for buffer in buffers]  # the forward pass updates these
        try:
            with np.errstate(all="ignore"):
                return float(step(x, y).item())
        except BaseException as error:
            for buffer, before in zip(buffers, saved, strict=True):
                buffer.data = before
            if isinstance(error, _Spoilt):
                raise _not_finite(error.args[0], history) from None
            raise

    if not jit:
        return plain_step
    compiled = ag.jit(step)

    def compiled_step(x: Number, y: Number) -> float:
        try:
            return float(compiled(x, y).item())
        except _Spoilt:  # nothing was written, and `diagnose` needs the graph: take it again
            return plain_step(x, y)

    return compiled_step


def _not_finite(loss: Number, history: History) -> NotFiniteError:
    diagnosis = ag.diagnose(loss)
    what = "a gradient is not finite" if math.isfinite(loss.item()) else f"the loss is {loss:g}"
    error = NotFiniteError(
        f"fit: {what} in epoch {len(history.loss) + 1}. The weights are as they were before "
        f"this batch.\n{diagnosis}"
    )
    error.diagnosis, error.history = diagnosis, history
    return error
