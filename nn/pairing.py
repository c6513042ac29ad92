"""Checks that the optimiser given to `fit` was made for the model as it is now."""

from typing import Any

from .dataset import Dataset
from .module import Leaf, Module
from .objective import LossFunction
from .optim import Optimizer
from .scoring import evaluating


def require_paired(
    optimizer: Optimizer, model: Module, loss: LossFunction, data: Dataset, slices: list[slice]
) -> None:
    """Refuse an optimiser that holds parameters which are out of use, in place of the model's.

    Either half alone is fine. Fine-tuning leaves some of the model's parameters out, and a loss
    may have parameters of its own, which are not the model's.
    """
    held, own = set(optimizer.params), set(model.parameters())
    unused = held - own - set(loss.parameters() if isinstance(loss, Module) else ())
    if unused != held and not any(p.requires_grad for p in own - held):
        return
    with evaluating(model):
        for rows in slices:  # some parameters may serve only some batches
            if not unused:
                return
            unused -= _nodes_behind(loss(model(data.x[rows]), data.y[rows]))
    if unused == held:
        raise ValueError("fit: the optimiser was made for another model's parameters")
    # A leaf that `forward` wraps and keeps is new each time, and so is no longer in `own`.
    left_out = own - held
    untrained = [name for name, p in model.named_parameters() if p in left_out and p.requires_grad]
    if unused and untrained:
        raise ValueError(
            "fit: the optimiser holds parameters that the model has lost, and would never train "
            f"{untrained[0]!r}. Make it after changing the model"
        )


def _nodes_behind(output: Leaf) -> set[object]:
    seen: set[object] = {output}
    waiting: list[Any] = [output]
    while waiting:
        new = set(waiting.pop().inputs) - seen
        seen |= new
        waiting += new
    return seen
