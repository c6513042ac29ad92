"""`lookup`: indexing a list, in a way that `jit` can compile once for every index."""

from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeVar

import numpy as np

from ..mode import mode
from ..node import data_of
from ..operands import Number, Operand, as_operand, dtype_of, shape_of
from ..operands.tree import refill
from ..ops.elementwise import cast, where
from ..ops.indexing import index as take
from ..ops.lists import choose
from ..tensor import Tensor
from ..value import Value

Item = TypeVar("Item")


def lookup(items: Sequence[Item], index: SupportsIndex) -> Item:
    """`items[index]`. Under `jit`, another index needs no new trace.

    The items may be `Value`s, numbers or tensors, or lists of them.

    >>> lookup([[Value(1.0)], [Value(2.0)]], 1)
    [Value(data=2.0, grad=0.0)]
    """
    return _lookup(items, index)  # type: ignore[no-any-return]


def _lookup(items: Any, index: Any) -> Any:
    i: Number = data_of(index)
    is_traced = isinstance(i, Operand) and not shape_of(i) and dtype_of(i).kind in "iu"
    if is_traced and isinstance(items, np.ndarray | Tensor) and items.dtype.kind != "O":
        return take(items, i)
    if not is_traced or not isinstance(items, list | tuple) or not -len(items) <= i < len(items):
        return items[index]
    try:
        found = _chosen(items, i, cast(where(i < 0, i + len(items), i), dtype=float))
    except _Unlike:
        return items[index]
    mode.tracer.stands_in(found)
    return found


class _Unlike(Exception):
    """The items differ in more than their numbers, so the index has to be known."""


def _chosen(items: Sequence[Any], i: Number, position: Number) -> Any:
    first, kinds = items[0], {x.__class__ for x in items}
    if all(issubclass(kind, Value) for kind in kinds):
        return mode.tracer.operate(choose, position, *items)
    if len(kinds) > 1:
        raise _Unlike
    if isinstance(first, list | tuple) and len(set(map(len, items))) == 1:
        return refill(first, [_chosen(column, i, position) for column in zip(*items, strict=True)])
    if kinds <= {float, int, bool}:
        return take(as_operand(list(items)), i).item()
    is_array = isinstance(first, Tensor | np.ndarray | np.number) and first.dtype.kind in "fiub"
    if is_array and len({(x.shape, x.dtype) for x in items}) == 1:
        return take(as_operand(list(items)), i)
    raise _Unlike
