"""Ops on plain data leave no record. So `fuse` passes such arguments as nodes that keep one.

They are never tracked, so they cost a backward pass nothing. Whatever they have no op for is done
by NumPy on their numbers, as it would have been.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..mode import mode
from ..node import Node, Record, data_of, is_tracked
from ..op import Op
from ..operands import Number, Params, dtype_of, shape_of
from ..operands.record import keep
from ..operands.tree import branches, is_plain_container, leaves, refill
from ..ops.elementwise import astype, cast
from ..ops.indexing import getitem, index
from ..ops.shapes import reshape_op, transpose_op
from ..tensor import Tensor
from ..value import Untracked, Value

Records = dict[Node, Record]
_DTYPES = (np.float32, np.float64, np.int32, np.int64)


def _on_numbers(function: Callable[..., Any], reflected: bool = False) -> Any:
    def method(self: Noted, *others: Any) -> Any:
        operands = unwrapped((self, *others))
        return function(*(operands[::-1] if reflected else operands))

    return method


def _of_node(name: str) -> Any:
    return property(lambda x: getattr(x.node, name), lambda x, new: setattr(x.node, name, new))


def _is_whole(x: Number) -> bool:
    return isinstance(x, Noted) and dtype_of(x).kind == "i"


def _is_view(op: Op, out: Node, of: Number) -> bool:
    if op not in (getitem, reshape_op, transpose_op) or not shape_of(out):
        return False
    return type(data_of(out)) is not np.ndarray or np.may_share_memory(data_of(out), data_of(of))


class Noted:
    """Stands for the untracked `node`, and notes each op on it in `records`."""

    _rank = 12  # above a Tensor's
    node: Any
    records: Records
    is_plain: bool  # whether the function would have held a float or an array here, and no node

    def _apply(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        if not mode.rewriter:  # the function has stored this somewhere, and the call is over
            return op(*unwrapped(list(operands)), **params)
        nodes = [x.node if isinstance(x, Noted) else x for x in operands]
        out = op(*nodes, **params)
        if not isinstance(out, Node) or is_tracked(out):
            return out
        plain = all(getattr(x, "is_plain", False) for x in operands if isinstance(x, Node))
        if dtype_of(out).kind == "f":
            if op.elementwise and op is not cast and any(map(_is_whole, operands)):
                # To a pattern, whole numbers are floats too.
                floats = [astype(x, dtype_of(out)) if _is_whole(x) else x for x in operands]
                return op(*floats, **params)
            values = [keep(x) for x in nodes]
            self.records[out] = Record(op, nodes, [None] * len(nodes), values, params, data_of(out))
        elif not (plain and dtype_of(out).kind == "i" and shape_of(out)):
            return as_plain(out) if plain else out
        result = noted(out, self.records, plain)
        if plain and isinstance(result, NotedArray) and _is_view(op, out, nodes[0]):
            result.base = self, op, params
        return result

    def _kept(self) -> Number:
        return data_of(self.node)

    def _no_rule(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Number:
        if any(map(is_tracked, leaves((args, kwargs)))) or not self.is_plain:
            return self.node._no_rule(function, args, kwargs)
        result = function(*unwrapped(args), **unwrapped(kwargs))
        for target in leaves(kwargs.get("out")):
            if isinstance(target, NotedArray):
                target[...] = result
        return result

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("node", "is_plain", "dtype", "sort", "fill", "put"):
            raise AttributeError(name)
        return getattr(unwrapped(self), name)

    data, grad, requires_grad = map(_of_node, ("data", "grad", "requires_grad"))
    __floordiv__, __rfloordiv__ = (_on_numbers(operator.floordiv, r) for r in (False, True))
    __mod__, __rmod__ = (_on_numbers(operator.mod, r) for r in (False, True))
    __repr__, __str__ = _on_numbers(repr), _on_numbers(str)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ([unwrapped(self)], 0)


class NotedNumber(Noted, Untracked):
    def __init__(self, node: Value) -> None:
        Value.__init__(self, data_of(node))

    # Two floats are equal if their numbers are, unlike two Values.
    __eq__, __ne__ = _on_numbers(operator.eq), _on_numbers(operator.ne)
    __hash__ = Node.__hash__
    sum = mean = lambda self: self  # np.exp of a float is a NumPy scalar, which has these

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(data_of(self), dtype)


def _in_place(function: Callable[[Any, Any], Any]) -> Any:
    def method(self: NotedArray, other: Number) -> Any:
        if not self.is_plain:
            done = getattr(self.node, f"__i{function.__name__}__")(unwrapped(other))
            return NotImplemented if done is NotImplemented else self
        new = function(self, other)
        if not (isinstance(new, NotedArray) and new.is_plain and self.shape == new.shape != ()):
            return new
        if not np.can_cast(new.dtype, self.dtype, "same_kind"):
            raise TypeError(f"{new.dtype} does not fit in place of {self.dtype}")
        self.become(new if new.dtype == self.dtype else new.astype(self.dtype))
        return self

    return method


class NotedArray(Noted, Tensor):
    def __init__(self, node: Tensor) -> None:
        self._start(None, data_of(node))
        self.base: Any = None  # the caller's array, or the step of which this is a view

    def become(self, new: Any) -> None:
        """A change in place. It reaches whatever shares this array's memory."""
        self.node = new.node
        if isinstance(self.base, tuple):
            whole, op, params = self.base
            array = unwrapped(whole)
            if op is getitem:
                array[params["key"]] = data_of(new)
            else:
                op(array, **params)[...] = data_of(new)
            whole.become(_wrapped(array, self.records))
        elif self.base is not None:
            self.base[...] = data_of(new)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self.is_plain or is_tracked(value):
            self.node[unwrapped(key)] = unwrapped(value)
            return
        array = unwrapped(self)
        array[unwrapped(key)] = unwrapped(value)
        self.become(_wrapped(array, self.records))

    def copy(self) -> Any:
        return noted(self.node if self.is_plain else self.node.copy(), self.records, self.is_plain)

    def flatten(self) -> Any:
        return self.reshape(-1).copy()

    __iter__ = lambda self: (self[i] for i in range(len(self)))  # noqa: E731
    __iadd__, __isub__ = _in_place(operator.add), _in_place(operator.sub)
    __imul__, __itruediv__ = _in_place(operator.mul), _in_place(operator.truediv)
    __ipow__ = _in_place(operator.pow)


def noted(node: Any, records: Records, is_plain: bool) -> Any:
    x = NotedNumber(node) if isinstance(node, Value) else NotedArray(node)
    x.node, x.records, x.is_plain = node, records, is_plain
    return x


def _items(tree: Any) -> list[Any]:
    return [item for _, item in branches(tree) or ()]


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree_map`, but a container in which nothing changes stays the very same one."""
    if not is_plain_container(tree):
        return function(tree)
    old = _items(tree)
    new = [mapped(function, item) for item in old]
    return tree if all(map(operator.is_, old, new)) else refill(tree, new)


class Handed:
    """The arguments as the function gets them, in copies of the lists and dicts that hold any."""

    def __init__(self, arguments: Any, records: Records) -> None:
        self._records = records
        self._originals: dict[int, tuple[Any, Any]] = {}
        self._copies: list[tuple[Any, Any, list[Any]]] = []
        self.args, self.kwargs = self._handed(arguments)

    def _handed(self, x: Any) -> Any:
        if not is_plain_container(x):
            new = _wrapped(x, self._records)
        else:
            items = [self._handed(item) for item in _items(x)]
            new = x if all(map(operator.is_, items, _items(x))) else refill(x, items)
            if new is not x and not isinstance(x, tuple):
                self._copies.append((new, x, items))
        if new is not x:
            self._originals[id(new)] = new, x
        return new

    def hand_back(self) -> None:
        """What the function has done to such a copy, do to the caller's own."""
        for copy, original, items in self._copies:
            now = _items(copy)
            if len(now) != len(items) or not all(map(operator.is_, now, items)):
                known = self._originals
                now = [known[id(x)][1] if id(x) in known else unwrapped(x) for x in now]
                original.clear()
                if isinstance(original, dict):
                    original.update(zip(copy, now, strict=True))
                else:
                    original.extend(now)


def _wrapped(x: Any, records: Records) -> Any:
    if isinstance(x, Node):
        return x if is_tracked(x) or dtype_of(x).kind != "f" else noted(x, records, False)
    if isinstance(x, float):
        return noted(Value(x).detach(), records, True)
    if x.__class__ in (np.ndarray, np.float32) and x.dtype in _DTYPES:
        result = noted(Tensor(x, requires_grad=False), records, True)
        result.base = x if x.shape else None
        return result
    return x


def as_plain(node: Number) -> Number:
    data = data_of(node)
    return data if isinstance(node, Value) else data.copy() if node.shape else index(data, ())


def unwrapped(tree: Any) -> Any:
    """With each of these nodes as what it stands for."""

    def leaf(x: Any) -> Any:
        return x if not isinstance(x, Noted) else as_plain(x.node) if x.is_plain else x.node

    return mapped(leaf, tree)
