"""Where the windows of a convolution or a pooling lie on a batch of images.

Users hold images as (batch, channels, height, width). In here the batch comes last, so that every
inner loop runs along it, through adjacent numbers, however small the image or long the stride.
Results go back as transposed views, and so the next layer finds them in this order already.
"""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..operands import Number, Shape, as_operand, shape_of
from .indexing import Key, assemble, getitem
from .shapes import reshape_op, transpose_op
from .sliding import overlap_add, positions, windows

Sizes = int | Sequence[int]


def batch_last(x: Number) -> Number:
    """(N, C, H, W) as (C, H, W, N), and in that order in memory, which flattening sees to."""
    batch, *rest = shape_of(x)
    moved = transpose_op(x, axes=(*range(1, len(rest) + 1), 0))
    return reshape_op(reshape_op(moved, shape=(-1,)), shape=(*rest, batch))


def batch_first(x: Number) -> Number:
    last = len(shape_of(x)) - 1
    return transpose_op(x, axes=(last, *range(last)))


class Grid(NamedTuple):
    """Each field has an item for each axis of the image."""

    size: Shape
    stride: Shape
    dilation: Shape
    padding: tuple[tuple[int, int], ...]  # before and after

    def __repr__(self) -> str:
        """As pictures and formulas show it, without the options that do nothing."""
        options = {"stride": (self.stride, 1), "dilation": (self.dilation, 1)}
        options["padding"] = sum(self.padding, ()), 0
        shown = [
            f"{name} {numbers[0] if len(set(numbers)) == 1 else numbers}"
            for name, (numbers, idle) in options.items()
            if set(numbers) != {idle}
        ]
        return ", ".join(["×".join(map(str, self.size)), *shown])

    def padded(self, lengths: Shape) -> Shape:
        return tuple(n + sum(ends) for n, ends in zip(lengths, self.padding, strict=True))

    def positions(self, lengths: Shape) -> Shape:
        return positions(self.padded(lengths), self.size, self.stride, self.dilation)

    def shape(self, images: Shape) -> Shape:
        """That of the windows: (C, KH, KW, OH, OW, N)."""
        batch, channels, *lengths = images
        return (channels, *self.size, *self.positions(tuple(lengths)), batch)

    def cut(self, x: Number) -> Number:
        """The windows of these images, padded with zeros."""
        whole, inside = self._frame(images := shape_of(x))
        x = batch_last(x)
        if whole != shape_of(x):
            x = assemble(x, keys=(inside,), shape=whole)
        return reshape_op(windows(x, **self._options()), shape=self.shape(images))

    def paste(self, pieces: Number, images: Shape) -> Number:
        """The reverse of `cut`, and so its gradient: each piece is added where it was cut from."""
        whole, inside = self._frame(images)
        shape = (images[1], *self.size, 1, *self.positions(images[2:]), images[0])
        pieces = reshape_op(pieces, shape=shape)
        return batch_first(getitem(overlap_add(pieces, shape=whole, **self._options()), key=inside))

    def inside(self, lengths: Shape) -> Number:
        """Which entries of the windows are not padding."""
        return self.cut(np.ones((1, 1, *lengths), bool))

    def _frame(self, images: Shape) -> tuple[Shape, Key]:
        """The shape of the padded images, and where the images lie in it."""
        batch, channels, lengths = images[0], images[1], images[2:]
        spans = [slice(a, a + n) for n, (a, _) in zip(lengths, self.padding, strict=True)]
        return (channels, *self.padded(lengths), batch), (slice(None), *spans)

    def _options(self) -> dict[str, Shape]:
        """Along the batch, a window is one entry long."""
        size, stride, dilation = (*self.size, 1), (*self.stride, 1), (*self.dilation, 1)
        return {"size": size, "stride": stride, "dilation": dilation}

    def check(self, name: str, lengths: Shape) -> None:
        if 0 in lengths:
            raise ValueError(f"{name}: the input has no entries along an axis of {lengths}")
        if min(self.positions(lengths)) < 1:
            span = tuple(d * (k - 1) + 1 for k, d in zip(self.size, self.dilation, strict=True))
            raise ValueError(
                f"{name}: the kernel spans {span}, but the input with its padding is only "
                f"{self.padded(lengths)}"
            )


def as_images(name: str, x: Number, axes: int) -> tuple[Number, bool]:
    """x as a batch, and whether it was a batch."""
    x = as_operand(x, name)
    if len(shape_of(x)) not in (axes + 1, axes + 2):
        one = "channels, " + ("length" if axes == 1 else "height, width")
        raise ValueError(
            f"{name}: the input must have shape (batch, {one}) or ({one}), got {shape_of(x)}"
        )
    return (x, True) if x.ndim == axes + 2 else (reshape_op(x, shape=(1, *x.shape)), False)


def for_each_axis(name: str, option: str, given: Any, axes: int, least: int = 1) -> Shape:
    """An option that users give as one integer, or as one for each axis."""
    items = given if isinstance(given, tuple | list) or shape_of(given) else [given]
    try:
        numbers = tuple(map(operator.index, items))
    except TypeError:
        raise TypeError(f"{name}: {option} must be in whole numbers, got {given!r}") from None
    if len(numbers) not in (1, axes):
        count = "one number" + f" or {axes}" * (axes > 1)
        raise ValueError(f"{name}: {option} must be {count}, got {given!r}")
    if min(numbers) < least:
        raise ValueError(f"{name}: {option} must be at least {least}, got {given!r}")
    return numbers * (axes // len(numbers))
