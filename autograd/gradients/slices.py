"""The gradient of `x[i]` is zero outside that slice, and those zeros are not worth writing.

Padding each slice's gradient to the size of x would make a loop over x quadratic. So the pieces
wait until it is x's turn, and go into one array together.
"""

from typing import Any

from ..node import Record
from ..operands import Number, Shape, shape_of
from ..ops.indexing import assemble
from .basics import NOTHING, Gradients


class Pending:
    """A gradient: the sum of `whole`, and of some pieces that each belong to a slice."""

    def __init__(self, whole: Number, shape: Shape) -> None:
        self.whole, self.shape = whole, shape
        self.keys: list[Any] = []
        self.pieces: list[Number] = []

    def __add__(self, part: Number) -> "Pending":
        self.whole = part if self.whole is NOTHING else self.whole + part
        return self


def set_aside(record: Record, g: Number, gradients: Gradients) -> None:
    """Note that `g` belongs to the slice that this record took."""
    (x,) = record.sources
    if x is not None and x in gradients:
        if type(pending := gradients[x]) is not Pending:
            pending = gradients[x] = Pending(pending, shape_of(x))
        pending.keys.append(record.params["key"])
        pending.pieces.append(g)


def complete(g: Number) -> Number:
    """A gradient with any pieces that were set aside put in their places."""
    if type(g) is not Pending:
        return g
    pieces = assemble(*g.pieces, keys=tuple(g.keys), shape=g.shape)
    return pieces if g.whole is NOTHING else g.whole + pieces
