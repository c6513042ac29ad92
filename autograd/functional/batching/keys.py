"""Indexing with arrays, for all samples at once.

`x[i]` for each sample is `xs[arange(size), i]`. What is left is to follow NumPy's rule for where
the axes of the index arrays go: in their place if they stand together in the key, else in front.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...op import Op
from ...operands import Number, Shape, dtype_of
from ...ops.indexing import ARRAY, Key
from ...ops.shapes import moveaxis
from .inputs import Samples


class Indices(NamedTuple):
    arrays: list[Number]  # which broadcast against one another, with the batch first
    samples: Number  # 0, 1, 2, ..., to index the batch with
    place: int  # where their axes begin in one sample's result
    ndim: int  # how many axes they make there

    def axes(self, first: int) -> range:
        return range(1 + first, 1 + first + self.ndim)


def _indices(size: int, ndim: int, arrays: Sequence[Samples], key: Key) -> Indices | None:
    """Of a key into an array with `ndim` axes. None if each sample has a mask of its own."""
    masks = [x for x in arrays if dtype_of(x.data).kind == "b"]
    if any(x.mapped for x in masks):
        return None
    made = max(1 if dtype_of(x.data).kind == "b" else x.ndim for x in arrays)
    chosen = [i for i, part in enumerate(key) if part == ARRAY or type(part) is int]
    before = key[: chosen[0]] if chosen[-1] - chosen[0] < len(chosen) else ()
    named = sum(part is not None and part is not ... for part in key)
    unnamed = ndim - named - sum(x.ndim - 1 for x in masks)
    place = sum(unnamed if part is ... else 1 for part in before)
    samples = np.arange(size).reshape(size, *[1] * made)
    return Indices([x.padded(made) for x in arrays], samples, place, made)


def gather(op: Op, size: int, x: Samples, *arrays: Samples, key: Key) -> Number:
    if (at := _indices(size, x.ndim, arrays, key)) is None:
        return None
    if not x.mapped:  # one table for all, as in an embedding
        return moveaxis(op(x.data, *at.arrays, key=key), at.place, 0)
    out = op(x.data, at.samples, *at.arrays, key=(ARRAY, *key))
    return moveaxis(out, at.axes(0), at.axes(at.place))


def scatter(
    op: Op, size: int, g: Samples, *arrays: Samples, key: Key, shape: Shape, **how: Any
) -> Any:
    if (at := _indices(size, len(shape), arrays, key)) is None:
        return None
    pieces = moveaxis(g.repeated(size), at.axes(at.place), at.axes(0))
    return op(pieces, at.samples, *at.arrays, key=(ARRAY, *key), shape=(size, *shape), **how)
