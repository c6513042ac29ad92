"""`x.at[key].set(v)` and `.add(v)`: a new array, as x would be after `x[key] = v` or `+= v`."""

from typing import Any, Generic, TypeVar

import numpy as np

from ..operands import Data, Number, Shape, as_operand, dtype_of, shape_of
from .arranging import positions
from .elementwise import astype, where
from .indexing import ARRAY, assemble, index, parted, scatter
from .shapes import broadcast_to, concatenate, reshape
from .sorting import argsort

Result = TypeVar("Result")


class At(Generic[Result]):
    """What `x.at` and `x.at[key]` give."""

    def __init__(self, x: Number, key: Any = ...) -> None:
        self._x, self._key = x, key

    def __getitem__(self, key: Any) -> "At[Result]":
        return At(self._x, key)

    def set(self, values: Data) -> Result:
        """x with these entries replaced. Where an index is repeated, the last value stays."""
        return replaced(self._x, self._key, values)  # type: ignore[no-any-return]

    def add(self, values: Data) -> Result:
        """x with `values` added to these entries, once for each time that an index names them."""
        return added(self._x, self._key, values)  # type: ignore[no-any-return]


def at(x: Data) -> At[Any]:
    """`x.at` for an x that may be plain data: `ag.at(x)[i].set(v)`."""
    array = as_operand(x, "at")
    return At(array if hasattr(array, "dtype") else astype(array, dtype_of(array)))


def in_dtype_of(x: Number, values: Any, name: str) -> Number:
    """`values` as x would hold them."""
    values = as_operand(values, name)
    if dtype_of(values).kind == "f" != x.dtype.kind:
        raise TypeError(f"{name}: floats do not fit in an array of {x.dtype}; use .astype(float)")
    same = hasattr(values, "dtype") and values.dtype == x.dtype
    return values if same else astype(values, x.dtype)


def _filling(shape: Shape, values: Number, name: str) -> Number:
    """`values` repeated to fill a selection of this shape."""
    if (given := shape_of(values)) == shape:
        return values
    extra = max(len(given) - len(shape), 0)  # NumPy lets leading axes of length 1 go
    if any(
        a not in (1, b) for a, b in zip(given[::-1], (*shape[::-1], *[1] * extra), strict=False)
    ):
        raise ValueError(f"{name}: values of shape {given} do not fit entries of shape {shape}")
    return broadcast_to(reshape(values, given[extra:]) if extra else values, shape)


def _mask(x: Number, key: tuple[Any, ...], arrays: list[Number]) -> Number:
    """The key as a mask that broadcasts to x, if that is all it is; otherwise None."""
    if key != (ARRAY,) or dtype_of(arrays[0]).kind != "b":
        return None
    shape = shape_of(arrays[0])
    fits = shape == x.shape[: len(shape)]
    return reshape(arrays[0], shape + (1,) * (x.ndim - len(shape))) if fits else None


def replaced(x: Number, key: Any, values: Any, name: str = "at[].set") -> Number:
    values, (parts, arrays) = in_dtype_of(x, values, name), parted(key)
    if not arrays:
        mask = np.zeros(x.shape, bool)
        mask[parts] = True
        values = _filling(shape_of(mask[parts]), values, name)
        return where(mask, assemble(values, keys=(parts,), shape=x.shape), x)
    # Here it does not matter how many entries are chosen, so `jit` compiles once for any mask.
    if not shape_of(values) and (mask := _mask(x, parts, arrays)) is not None:
        return where(mask, values, x)
    places = index(positions(x), key)
    values = reshape(_filling(shape_of(places), values, name), -1)
    if not values.size:
        return where(False, x, x)
    writer = reshape(_last_writers(reshape(places, -1), x.size), x.shape)
    return where(writer > 0, index(values, writer - 1), x)


def _last_writers(places: Number, size: int) -> Number:
    """For each of `size` positions, which of `places` names it last, counting from 1; or 0."""
    order = argsort(places)
    places = index(places, order)
    is_last = concatenate([places[1:] != places[:-1], [True]])
    return scatter((order + 1) * is_last, places, key=(ARRAY,), shape=(size,))


def added(x: Number, key: Any, values: Any, name: str = "at[].add") -> Number:
    values, (parts, arrays) = in_dtype_of(x, values, name), parted(key)
    if not shape_of(values) and (mask := _mask(x, parts, arrays)) is not None:
        return where(mask, x + values, x)
    values = _filling(shape_of(index(np.broadcast_to(False, x.shape), key)), values, name)
    if arrays:
        return x + scatter(values, *arrays, key=parts, shape=x.shape)
    return x + assemble(values, keys=(parts,), shape=x.shape)
