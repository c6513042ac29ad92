"""Ops that read some entries, each with the op that puts their gradients back."""

import math
import operator
from functools import lru_cache
from typing import Any

import numpy as np

from ..op import Op
from ..operands import Array, Number, Operand, Shape, as_operand, dtype_of, shape_of
from .elementwise import astype
from .logic import constant
from .variadic import Variadic

Key = tuple[Any, ...]
ARRAY = "array"  # stands in a key for an index array, which travels as an input of the op
MANY_TERMS = 128  # a scatter adds one term at a time, and more would round away in float32


def _assemble(*pieces: Number, keys: tuple[Key, ...], shape: Shape) -> Array:
    total = np.zeros(shape, np.result_type(*{dtype_of(piece) for piece in pieces}))
    for key, piece in zip(keys, pieces, strict=True):
        total[key] += piece
    return total


# Integers and slices. `assemble` adds any number of pieces into one array of zeros.
getitem: Op = Op(
    "index",
    lambda x, key: np.asarray(x)[key],
    lambda g, out, x, key: assemble(g, keys=(key,), shape=shape_of(x)),
)
assemble: Op = Variadic(
    "assemble",
    _assemble,
    lambda g, out, *pieces, keys, shape: [getitem(g, key=key) for key in keys],
)


def _fill(key: Key, arrays: tuple[Array, ...]) -> Key:
    remaining = iter(arrays)
    return tuple(next(remaining) if part == ARRAY else part for part in key)


def _scatter(g: Number, *arrays: Array, key: Key, shape: Shape) -> Array:
    total = np.zeros(shape, float if max(map(np.size, arrays)) > MANY_TERMS else dtype_of(g))
    terms = np.asarray(g, total.dtype)
    if key == (ARRAY,) and arrays[0].dtype.kind == "i" and total.size:
        # Whole rows, as in an embedding: `add.at` is many times quicker on a flat array.
        width = total.size // shape[0]
        places = arrays[0].astype(np.intp).reshape(-1, 1) * width + np.arange(width)
        np.add.at(total.reshape(-1), places.ravel(), terms.ravel())
    else:
        np.add.at(total, _fill(key, arrays), terms)  # unlike +=, this adds for a repeated index
    return total.astype(dtype_of(g), copy=False)


# Integer and boolean arrays.
gather: Op = Variadic(
    "index",
    lambda x, *arrays, key: np.asarray(x)[_fill(key, arrays)],
    lambda g, out, x, *arrays, key: (
        [scatter(g, *arrays, key=key, shape=shape_of(x))] + [None] * len(arrays)
    ),
)
scatter: Op = Variadic(
    "scatter",
    _scatter,
    lambda g, out, x, *arrays, key, shape: [gather(g, *arrays, key=key)] + [None] * len(arrays),
)


_PLAIN_BOUNDS = {int, type(None)}


def index(x: Number, key: Any) -> Number:
    """x[key], for any key that NumPy takes."""
    if type(key) is int:
        return getitem(x, key=(key,))
    parts, arrays = parted(key)
    return gather(x, *arrays, key=parts) if arrays else getitem(x, key=parts)


def parted(key: Any) -> tuple[Key, list[Number]]:
    """A key with `ARRAY` in place of each index array, and those arrays."""
    parts: list[Any] = []
    arrays = []
    for part in key if isinstance(key, tuple) else (key,):
        if part is None or part is Ellipsis:
            parts.append(part)
        elif isinstance(part, slice):
            bounds = (part.start, part.stop, part.step)
            if not _PLAIN_BOUNDS.issuperset(map(type, bounds)):
                part = slice(*[b if b is None else operator.index(b) for b in bounds])
            parts.append(part)
        elif issubclass(type(part), (int, np.integer)) and not isinstance(part, bool):
            parts.append(int(part))
        else:
            array = constant(as_operand(part, "index"))
            if not isinstance(array, Operand):
                empty_list = isinstance(part, list) and not np.size(array)
                array = np.asarray(array, int if empty_list else None)
            elif not shape_of(array):  # it may stand for a Python number
                array = astype(array, dtype_of(array))
            parts.append(ARRAY)
            arrays.append(array)
    return tuple(parts), arrays


@lru_cache(maxsize=8)
def _row_starts(shape: Shape) -> Array:
    return np.arange(0, math.prod(shape), shape[-1]).reshape(*shape[:-1], 1)


def _places(x: Array, column: Array) -> Array:
    """Where each row's chosen entry lies in x, flattened."""
    return _row_starts(x.shape) + column


def _replace(x: Array, column: Array, new: Number) -> Array:
    return overwrite(x.copy(), column, new)  # type: ignore[no-any-return]


def overwrite(x: Number, column: Number, new: Number) -> Number:
    """`replace`, for a temporary x: a plain array is changed in place, to save a copy."""
    if type(x) is np.ndarray and not isinstance(column, Operand) and not isinstance(new, Operand):
        x.put(_places(x, column), new)
        return x
    return replace(x, column, new)


def one_hot(column: Number, width: int) -> Number:
    return column == np.arange(width)


# One entry in each row, as a classifier's labels choose it. `column` has x's shape with a last
# axis of 1, and holds valid int64 positions.
pick: Op = Op(
    "pick",
    lambda x, column: x.take(_places(x, column)),
    lambda g, out, x, column: replace(np.zeros(x.shape, dtype_of(g)), column, g),
    None,
)
replace: Op = Op(
    "replace",
    _replace,
    lambda g, out, x, column, new: replace(g, column, 0.0),
    None,
    lambda g, out, x, column, new: pick(g, column),
)
