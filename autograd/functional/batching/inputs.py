"""An op's input, as a batching rule sees it."""

from typing import NamedTuple

from ...operands import Number, Shape, shape_of
from ...ops.shapes import broadcast_op, reshape_op


class Samples(NamedTuple):
    data: Number
    shape: Shape  # of one sample
    mapped: bool  # whether `data` has an axis for the batch, in front; if not, all samples share it

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def reshaped(self, shape: Shape) -> "Samples":
        batch = self.data.shape[:1] if self.mapped else ()
        return Samples(in_shape(self.data, batch + shape), shape, self.mapped)

    def padded(self, ndim: int) -> Number:
        """The data, ready to broadcast against a batch of samples with `ndim` axes."""
        if not self.mapped or len(self.shape) >= ndim:
            return self.data
        return self.reshaped((1,) * (ndim - self.ndim) + self.shape).data

    def repeated(self, size: int, shape: Shape | None = None) -> Number:
        """The data with an entry for each sample, which is broadcast to `shape` if one is given."""
        whole = (size, *(self.shape if shape is None else shape))
        data = self.padded(len(whole) - 1)
        return data if shape_of(data) == whole else broadcast_op(data, shape=whole)


def in_shape(x: Number, shape: Shape) -> Number:
    return x if shape_of(x) == shape else reshape_op(x, shape=shape)
