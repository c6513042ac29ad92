"""What is taken from each row of an array: its sum, its maximum, the entry that a label names.

A list of `Value`s is seen as one row, so that the same patterns serve lists and arrays. Axes are
counted from the end, where broadcasting leaves them in place.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..operands import Shape, dtype_of
from ..ops import arranging, elementwise as e, indexing, lists, reductions, shapes
from .arithmetic import REACH, Weighted, scaled, terms, unscaled
from .expressions import MOVES, Expr, broadcast, entrywise

_ALL = slice(None)


def axes_of(x: Expr) -> Shape:
    """The axes along which a reduction or a softmax works."""
    ndim, axis = len(x.args[0].shape), x.params["axis"]
    axes = range(ndim) if axis is None else normalize_axis_tuple(axis, ndim)
    return tuple(sorted(a - ndim for a in axes))


def kept(shape: Shape, axes: Shape) -> Shape:
    """The shape of a reduction with `keepdims`."""
    return tuple(1 if a in axes else size for a, size in enumerate(shape, -len(shape)))


def dropped(shape: Shape, axes: Shape) -> Shape:
    return tuple(size for a, size in enumerate(shape, -len(shape)) if a not in axes)


def count(x: Expr, axes: Shape) -> int:
    return math.prod(x.shape[a] for a in axes)


def broadcast_alike(a: Shape, b: Shape) -> bool:
    return (1,) * len(b) + a == (1,) * len(a) + b


def _squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def only_adds_axes(x: Expr) -> bool:
    """Whether this step adds or drops axes of length 1, and does no more."""
    if x.op is indexing.getitem:
        if any(type(part) is slice and part != _ALL for part in x.params["key"]):
            return False
    elif x.op not in (shapes.reshape_op, e.identity, arranging.copy):
        return False
    return _squeezed(x.shape) == _squeezed(x.args[0].shape)


def peeled(x: Expr) -> Weighted:
    """x without such steps, and without a constant factor."""
    weight, x = unscaled(x)
    for _ in range(REACH):
        if not only_adds_axes(x):
            break
        inner, x = unscaled(x.args[0])
        weight *= inner
    return weight, x


def moved(move: Expr, x: Expr) -> Expr:
    """x, indexed or reshaped as `move` does its own operand."""
    weight, x = unscaled(x)
    return scaled(weight, Expr(move.op, (x, *move.args[1:]), move.params, move.shape))


def argument_of(function: object, x: Expr, depth: int = 4) -> Expr | None:
    """z, if x is `function(z)`. For a function of each entry, f(z)[i] is f(z[i])."""
    if x.op is function:
        return x.args[0]
    if function is e.exp and x.op is e.power and x.args[0].number == math.e:
        return x.args[1]
    if x.op is shapes.stack_op and x.items and all(item.op is function for item in x.args):
        return stacked([item.args[0] for item in x.args], x.shape[1:])
    if x.op in MOVES and depth and (inner := argument_of(function, x.args[0], depth - 1)):
        return moved(x, inner)
    return None


class Entry(NamedTuple):
    """One entry of each row of an array."""

    move: Expr  # the step that takes it
    labels: Expr | None  # None if it is the same one in every row


def entry_of(z: Expr, axes: Shape, x: Expr) -> Entry | None:
    """Which entry of each of z's rows x holds, if that is what it holds."""
    if len(axes) != 1 or x.op not in MOVES or x.args[0].key != z.key:
        return None
    ndim, axis, key = len(z.shape), axes[0], x.params.get("key", ())
    if x.op is indexing.pick:
        return Entry(x, x.args[1]) if axis == -1 else None
    if x.op is indexing.getitem and None not in key:
        key = key if ... in key else (*key, ...)
        at = key.index(...)
        key = (*key[:at], *[_ALL] * (ndim + 1 - len(key)), *key[at + 1 :])
        others = [(key[a], z.shape[a]) for a in range(-ndim, 0) if a != axis]
        whole = all(part == _ALL or (type(part) is int and size == 1) for part, size in others)
        return Entry(x, None) if whole and type(key[axis]) is int else None
    if x.op is indexing.gather and key == (indexing.ARRAY,) * ndim and ndim <= 2:
        labels, rows = x.args[1:][axis], dropped(z.shape, axes)
        if (
            labels.shape not in (rows, kept(z.shape, axes))
            or dtype_of(labels.value).kind not in "iu"
        ):
            return None
        every_row = np.arange(math.prod(rows)).reshape(labels.shape)
        other = x.args[1:][-3 - axis].value if rows else every_row
        if type(other) is np.ndarray and np.array_equal(other, every_row):
            return Entry(x, labels)
    return None


def item_of(z: Expr, x: Expr) -> Entry | None:
    """Likewise, if z was made from a list."""
    if z.items is None or x.key not in z.items:
        return None
    return Entry(Expr(indexing.getitem, (z,), {"key": (z.items[x.key],)}, z.shape[1:]), None)


def summands(total: Expr) -> list[Expr]:
    """The items of Python's `sum`, or of a + b + c.

    A long sum is opened only once, or a running total that is used at every step would take
    quadratic time.
    """
    spine: list[Expr] = []
    x = total
    while x.op is e.add and not (x.opened and len(spine) > REACH):
        x.opened = True
        spine.append(x.args[1])
        x = x.args[0]
    if x.number == 0:
        return spine[::-1]
    items: list[Expr] = []
    waiting = [*spine, x]
    while waiting:
        x = waiting.pop()
        if x.op is e.add and len(items) + len(waiting) < REACH:
            waiting += x.args[::-1]
        else:
            items.append(x)
    return items


def stacked(items: list[Expr], shape: Shape) -> Expr:
    """The items as one array, along a new first axis."""
    whole = items[0].args[0] if items[0].op is indexing.getitem else items[0]
    if whole.shape == (len(items), *shape) and all(
        x.op is indexing.getitem and (x.args[0].key, x.params["key"]) == (whole.key, (i,))
        for i, x in enumerate(items)
    ):
        return whole  # a loop over the rows of an array
    rows = [broadcast(x, shape) for x in items]
    z = Expr(shapes.stack_op, rows, {"axis": 0}, (len(items), *shape))
    pairs = list(map(_difference, items))
    if all(pair and pair[1].key == pairs[0][1].key for pair in pairs):  # each one less the same m
        unshifted = [pair[0] for pair in pairs if pair]
        rows = [broadcast(x, shape) for x in unshifted]
        z = Expr(shapes.stack_op, rows, z.params, z.shape)
        z.items = {x.key: i for i, x in enumerate(unshifted)}
        z = entrywise(e.subtract, z, pairs[0][1])
    z.items = {x.key: i for i, x in enumerate(items)}
    return z


def _difference(x: Expr) -> tuple[Expr, ...]:
    """(a, m), for a - m or a + -m or -m + a."""
    parts = terms(x)
    if x.op is e.add:
        parts = sorted(map(unscaled, x.args), key=lambda part: -part[0])
    return tuple(part for _, part in parts) if [w for w, _ in parts] == [1, -1] else ()


def is_shift(m: Expr, z: Expr, axes: Shape) -> bool:
    """Whether m is the same along each row of z, and is there only to keep exp in range."""
    if np.broadcast_shapes(m.shape, kept(z.shape, axes)) != kept(z.shape, axes):
        return False
    top, items = peeled(m)[1], z.items or {}
    if not m.tracked or m.key in items:  # Python's `max` gives one of the items
        return True
    if top.op is lists.largest or top.op is e.maximum:
        return all(x.key in items for x in top.args)
    return top.op is reductions.max_op and top.args[0].key == z.key


def unshifted(z: Expr, axes: Shape) -> Expr:
    """z without a shift by its maximum, which a fused softmax makes for itself."""
    pair = _difference(z)
    if pair and pair[0].shape == z.shape and is_shift(pair[1], pair[0], axes):
        return pair[0]
    return z
