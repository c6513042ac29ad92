"""Where CPython keeps things inside its objects, for machine code to read them there.

The places differ between versions, so most are found by looking into a sample object.
"""

import ctypes
import functools
import types
from typing import Any

WORD = 8  # bytes
HEADER = object.__basicsize__  # its last word is the object's class


def word(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


def _words(thing: Any) -> dict[int, int]:
    """By offset, from the class onwards."""
    offsets = range(HEADER - WORD, type(thing).__basicsize__, WORD)
    return {offset: word(id(thing) + offset) for offset in offsets}


@functools.lru_cache(maxsize=256)
def offset_of(descriptor: Any) -> int:
    """Where objects keep a slot, their class, a cell's contents or a function's code."""
    if type(descriptor) is types.MemberDescriptorType:
        # It ends with the address of a `PyMemberDef`: a name, a type and an offset.
        return word(word(id(descriptor) + type(descriptor).__basicsize__ - WORD) + 2 * WORD)
    samples = [types.CellType(0), lambda x=0, *, y=0: 0, type("Sample", (), {})]
    sample = next(x for x in samples if isinstance(x, descriptor.__objclass__))
    value = descriptor.__get__(sample)
    return next(offset for offset, held in _words(sample).items() if held == id(value))


@functools.cache
def _version_offset() -> int:
    sample: Any = type("Sample", (), {"x": 0})
    hasattr(sample, "x")
    before = _words(sample)
    sample.x = 1
    hasattr(sample, "x")
    return next(offset for offset, held in _words(sample).items() if held != before[offset])


def version_of(kind: type) -> tuple[int, int] | None:
    """The address and the value of the number that Python changes whenever a class is changed.

    A class that has changed very often has no such number.
    """
    type.__getattribute__(kind, "__init__")  # a lookup has Python give it one
    address = id(kind) + _version_offset()
    return (address, word(address)) if ctypes.c_uint32.from_address(address).value else None
