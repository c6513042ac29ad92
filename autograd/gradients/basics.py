"""What a backward pass holds, where it starts and where it ends."""

import math
from collections.abc import Callable

import numpy as np

from ..node import Node, Record, data_of
from ..operands import Number, as_operand, shape_of
from ..ops.elementwise import in_type_of
from ..ops.memory import keep_freed_memory

Gradients = dict[Node, Number]

# A pass may give the rules something other than the numbers in `node.record`: nodes, say.
Reader = Callable[[Node], Record]

NOTHING = float("0")  # the gradient of a node that nothing has reached yet; known by identity


def seed(loss: Node, gradient: Number) -> Number:
    """The gradient of the loss with respect to itself, which is 1; or the caller's, checked."""
    if not loss.requires_grad:
        raise RuntimeError(
            "backward: this node is not tracked. It was made under no_grad(), or only from "
            "constants, integer tensors and nodes that are detached or have requires_grad=False"
        )
    dtype = getattr(loss, "dtype", float)
    if gradient is None and dtype is float:
        return 1.0
    if dtype is not float:
        keep_freed_memory()
    shape = shape_of(loss)
    if gradient is None:
        if math.prod(shape) != 1:
            raise ValueError(
                f"backward: the output has shape {shape}, not one number. "
                "Reduce it with .sum() or .mean(), or pass a gradient of that shape"
            )
        return np.array(1, dtype, ndmin=len(shape))
    gradient = data_of(as_operand(gradient, "backward"))
    if shape_of(gradient) != shape:
        raise ValueError(
            f"backward: the gradient has shape {shape_of(gradient)}, the output has shape {shape}"
        )
    return in_type_of(gradient * 1.0, loss)  # a copy: the caller keeps theirs
