"""The kinds of container whose contents can be listed, and put back."""

import _random
import _thread
import array
import collections
import contextvars
import functools
import gc
import itertools
import pickle
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

ABSENT: Any = object()  # what a name, a slot or a variable holds while it is not set


class Storage(NamedTuple):
    """How to list what one kind of object holds, and how to make it hold such a list."""

    read: Callable[[Any], Iterable[Any]]
    write: Callable[[Any, list[Any]], object]


def _refilled(kind: Any, fill: Callable[[Any, Any], object]) -> Storage:
    return Storage(kind.__iter__, lambda x, items: (kind.clear(x), fill(x, items)))


def _mapping(kind: Any) -> Storage:
    def write(x: Any, items: list[Any]) -> None:
        kind.clear(x)
        for key, value in zip(items[::2], items[1::2], strict=True):
            kind.__setitem__(x, key, value)

    return Storage(lambda x: itertools.chain.from_iterable(kind.items(x)), write)


def _state(get: Callable[[Any], Any], put: Callable[[Any, Any], object]) -> Storage:
    return Storage(lambda x: [pickle.dumps(get(x))], lambda x, was: put(x, pickle.loads(was[0])))


def _cache_of(function: Any) -> dict[Any, Any]:
    return next(
        x for x in gc.get_referents(function) if type(x) is dict and x is not vars(function)
    )


def _cached(function: Any) -> list[Any]:
    cache = _cache_of(function)
    others = [x for x in gc.get_referents(function) if x is not cache and x is not vars(function)]
    return [tuple(cache), *cache.values(), *sorted(others, key=id)]  # a hit changes their order


def _forget_new_results(function: Any, was: list[Any]) -> None:
    cache = _cache_of(function)
    for key in list(cache):
        if not any(key is old for old in was[0]):
            del cache[key]


def _set_entries(x: Any, items: list[Any]) -> None:
    for i, item in enumerate(items):
        x.flat[i] = item


OBJECTS = Storage(lambda x: x.flat, _set_entries)  # of a NumPy array
REGISTRATIONS = Storage(lambda abc: [abc.get_cache_token()], lambda *_: None)
STORAGES: dict[type, Storage] = {
    list: _refilled(list, list.extend),
    set: _refilled(set, set.update),
    collections.deque: _refilled(collections.deque, collections.deque.extend),
    dict: _mapping(dict),
    collections.defaultdict: _mapping(dict),
    collections.OrderedDict: _mapping(collections.OrderedDict),
    bytearray: _state(bytes, lambda x, was: x.__setitem__(slice(None), was)),
    array.array: _state(array.array.__copy__, lambda x, was: x.__setitem__(slice(None), was)),
    _thread.LockType: Storage(lambda x: [x.locked()], lambda x, was: was[0] or x.release()),
    weakref.ref: Storage(lambda x: [x()], lambda x, was: None),
    # A recording is made in a copy of the caller's context, so there is nothing to put back.
    contextvars.ContextVar: Storage(lambda x: [x.get(ABSENT), *gc.get_referents(x)], lambda *_: 0),
    type(functools.cache(id)): Storage(_cached, _forget_new_results),
}
GENERATORS: dict[type, Storage] = {
    _random.Random: _state(_random.Random.getstate, _random.Random.setstate),
    np.random.RandomState: _state(lambda x: x.get_state(False), np.random.RandomState.set_state),
    np.random.BitGenerator: _state(lambda x: x.state, lambda x, was: setattr(x, "state", was)),
}
