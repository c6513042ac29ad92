"""The gradient of `x[i]` is zero outside that slice, and those zeros are not worth writing.

Padding each slice's gradient to the size of x would make a loop over x quadratic. So the pieces
wait until it is x's turn, and go into one array together.
"""

from typing import Any

from ..node import Record
from ..operands import Number, Shape, shape_of
from ..ops.indexing import assemble
from .basics import NOTHING, Gradients


class Slices:
    """A gradient: the sum of `whole`, and of some pieces that each belong to a slice."""

    def __init__(self, whole: Number, shape: Shape) -> None:
        self.whole, self.shape = whole, shape
        self.keys: list[Any] = []
        self.pieces: list[Number] = []

    @classmethod
    def set_aside(cls, record: Record, g: Number, gradients: Gradients) -> None:
        """Note that `g` belongs to the slice that this record took."""
        (x,) = record.sources
        if x is not None and x in gradients:
            if type(slices := gradients[x]) is not cls:
                slices = gradients[x] = cls(slices, shape_of(x))
            slices.keys.append(record.params["key"])
            slices.pieces.append(g)

    def __add__(self, part: Number) -> "Slices":
        self.whole = part if self.whole is NOTHING else self.whole + part
        return self

    def put_together(self) -> Number:
        """The gradient as one array."""
        pieces = assemble(*self.pieces, keys=tuple(self.keys), shape=self.shape)
        return pieces if self.whole is NOTHING else self.whole + pieces
