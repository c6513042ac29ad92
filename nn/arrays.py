"""Takes numbers out of the graph, as plain arrays."""

from typing import Any

import numpy as np
import numpy.typing as npt

import autograd as ag


def as_array(data: Any, name: str) -> npt.NDArray[Any]:
    """The numbers in a node, a list or any library's array. Errors begin with `name`."""
    data = ag.as_operand(data, name)
    return np.asarray(data.data if isinstance(data, ag.Tensor | ag.Value) else data, order="C")
