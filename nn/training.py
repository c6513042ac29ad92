"""`fit`: the usual training loop."""

import sys
import time
from collections.abc import Callable
from numbers import Real
from typing import Any

from .averaging import Average
from .dataset import Dataset, as_dataset, batches, split, validation_pair
from .history import History
from .inputs import count
from .interrupts import interrupts_held
from .module import Module
from .normalization import BatchNorm
from .objective import LossFunction, Objective
from .optim import Adam, Optimizer
from .pairing import require_paired
from .scoring import check_rows, examine, score
from .stepping import TrainOnBatch, make_step

_last_history: History | None = None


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
    history: History | None = None,
    jit: bool = False,
    progress: bool = True,
) -> History:
    """Train `model` to make `loss(model(x), y)` small, and leave it in evaluation mode.

    x, y           arrays, tensors, lists or pandas objects, with a row for each sample
    optimizer      by default, Adam with its default settings
    validation     a pair (x, y) to score after each epoch, or the fraction of rows to hold out,
                   which are the same rows on every call
    max_grad_norm  clips each step's gradients to this norm
    after_epoch    is given the history. It may change `optimizer.lr`, or return True to stop
    history        an earlier call's, to add this call's epochs to
    jit            compiles the step with `ag.jit`

    An interrupt (Ctrl-C) is raised once the step is complete; `last_history()` has the history.
    A loss or a gradient that is not finite raises `NotFiniteError` before it reaches the weights.
    """
    global _last_history
    if isinstance(loss, type) or not callable(loss):
        raise TypeError(f"fit: loss must be a loss such as nn.CrossEntropyLoss(), got {loss!r}")
    epochs, batch_size = count(epochs, "fit: epochs"), count(batch_size, "fit: batch_size")
    optimizer = Adam(model.parameters()) if optimizer is None else optimizer
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"fit: expected an optimiser, as in Adam(parameters), got {optimizer!r}")
    history = History() if history is None else history
    if not isinstance(history, History):
        raise TypeError(f"fit: history must be what an earlier fit returned, got {history!r}")

    train, held_out = as_dataset(x, y, "fit:"), None
    check_rows(model, loss, train, "training")
    objective = examine(model, loss, train)
    if isinstance(validation, Real):
        train, held_out = split(train, validation)
    elif validation is not None:
        held_out = validation_pair(validation, x, y)
        check_rows(model, loss, held_out, "validation")
    _require_same_curves(history, _validate(model, objective, held_out))
    needs_two_rows = any(isinstance(module, BatchNorm) for module in model.modules())
    slices = batches(len(train.x), batch_size, smallest=2 if needs_two_rows else 1)
    require_paired(optimizer, model, loss, train, slices)

    step = make_step(model, objective, optimizer, max_grad_norm, jit, history)
    done, _last_history = len(history.loss), history
    history.interrupted = False
    bar = _progress_bar(epochs * len(slices), progress)
    try:
        for epoch in range(done + 1, done + epochs + 1):
            start = time.perf_counter()
            bar.set_description(f"epoch {epoch}/{done + epochs}", refresh=False)
            model.train()
            data = train.shuffled() if shuffle else train
            with interrupts_held() as allow_interrupt:
                mean_loss = _train_epoch(step, objective, data, slices, bar, allow_interrupt)
                figures = {"loss": mean_loss, **_validate(model, objective, held_out)}
                figures["seconds"] = time.perf_counter() - start
                for curve, figure in figures.items():
                    getattr(history, curve).append(figure)
            bar.set_postfix_str(history.summary(), refresh=False)
            if after_epoch is not None and after_epoch(history):
                break
    except KeyboardInterrupt as interrupt:
        history.interrupted = True
        interrupt.add_note(
            f"fit: interrupted after {len(history.loss)} of {done + epochs} epochs. "
            "nn.last_history() has them, and fit(..., history=nn.last_history()) goes on"
        )
        raise
    finally:
        model.eval()
        bar.close()
    return history


def last_history() -> History:
    """The history of the latest `fit` that began to train, even if it did not return."""
    if _last_history is None:
        raise RuntimeError("last_history: fit has not trained anything yet")
    return _last_history


def _train_epoch(
    step: TrainOnBatch,
    objective: Objective,
    data: Dataset,
    slices: list[slice],
    bar: Any,
    allow_interrupt: Callable[[], None],
) -> float:
    average = Average(objective, data.y, slices)
    for rows in slices:
        allow_interrupt()
        if average.may_count(rows):
            outcome = step(data.x[rows], data.y[rows], average.keeps_predictions)
            if outcome is not None:
                value, prediction = outcome
                average.add(rows, value.item(), prediction)
        bar.update()
    return average.result("training")


def _validate(model: Module, objective: Objective, held_out: Dataset | None) -> dict[str, float]:
    """The validation figures that there are, under their names in a `History`."""
    if held_out is None:
        return {}
    loss, accuracy = score(model, objective, held_out)
    return {"val_loss": loss} | ({} if accuracy is None else {"val_accuracy": accuracy})


def _require_same_curves(history: History, figures: dict[str, float]) -> None:
    """A curve that missed some epochs would be drawn against the wrong ones."""
    for curve in ("val_loss", "val_accuracy"):
        have, expected = len(getattr(history, curve)), len(history.loss) * (curve in figures)
        if have != expected:
            raise ValueError(
                f"fit: the history has {curve} for {have} of its {len(history.loss)} epochs, and "
                f"this call {'measures' if curve in figures else 'does not measure'} it. "
                "Validate as before, or start a new history"
            )


def _progress_bar(steps: int, shown: bool) -> Any:
    from tqdm import tqdm

    return tqdm(
        total=steps,
        disable=not shown,
        # A notebook paints stderr red, as if something had gone wrong, and wraps a long line.
        file=sys.stdout if "ipykernel" in sys.modules else sys.stderr,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
    )
