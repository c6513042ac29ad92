"""Copies of arrays that someone else may change before the backward pass reads them."""

from weakref import WeakValueDictionary

import numpy as np

from .kinds import Array, Number

SMALL = 32_768  # bytes; below this, copying is cheaper than looking for an earlier copy

_latest: WeakValueDictionary[tuple[object, ...], Array] = WeakValueDictionary()


def snapshot(array: Array) -> Array:
    """A copy of `array` that nobody writes to.

    A loop that multiplies by the same large matrix a thousand times shares one copy of it.
    """
    if array.nbytes < SMALL:
        return array.copy()
    key = (array.ctypes.data, array.shape, array.strides, array.dtype)
    copy = _latest.get(key)
    if copy is None or not same_bits(copy, array):
        copy = _latest[key] = array.copy("K")
    return copy.view()  # whoever is handed a view knows that the memory is shared


def read_only(x: Number) -> Number:
    """An array as a view that a user's function cannot write to. Anything else is left as it is."""
    if type(x) is np.ndarray:
        x = x.view()
        x.flags.writeable = False
    return x


def same_bits(a: Array, b: Array) -> bool:
    """Whether two arrays of one shape and dtype hold the very same numbers, NaNs included."""
    if a.nbytes < SMALL or a.itemsize not in (1, 2, 4, 8):
        return a.tobytes() == b.tobytes()
    bits = np.dtype(f"u{a.itemsize}")
    return bool((a.view(bits) == b.view(bits)).all())
