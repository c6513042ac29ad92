"""Ops on plain data leave no record. So `fuse` passes such arguments as nodes that keep one.

They are never tracked, so they cost a backward pass nothing. Whatever they have no op for is done
by NumPy, on the very array that the function would have held. So views and changes in place need
no imitation: a node only has to notice that its array has changed.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..mode import mode
from ..node import Node, Record, data_of, is_tracked
from ..op import Op
from ..operands import Number, Operand, Params, dtype_of, shape_of
from ..operands.record import keep
from ..operands.tree import branches, is_plain_container, leaves, refill
from ..ops.elementwise import astype, cast
from ..ops.indexing import gather, getitem, index
from ..ops.shapes import reshape_op, transpose_op
from ..tensor import Tensor
from ..value import Untracked, Value
from .expressions import identity_of, same_numbers

Records = dict[Node, Record]
_DTYPES = (np.float32, np.float64, np.int32, np.int64)
_SELECTIONS = (getitem, gather, reshape_op, transpose_op)


def _on_numbers(function: Callable[..., Any], reflected: bool = False) -> Any:
    def method(self: Noted, *others: Any) -> Any:
        operands = unwrapped((self, *others))
        return function(*(operands[::-1] if reflected else operands))

    return method


def _of_node(name: str) -> Any:
    return property(lambda x: getattr(x.node, name), lambda x, new: setattr(x.node, name, new))


def _is_whole(x: Number) -> bool:
    return isinstance(x, Noted) and dtype_of(x).kind == "i"


def _is_numpy(x: Number) -> bool:
    return issubclass(type(x), (np.ndarray, np.generic))  # to `isinstance`, a stand-in is too


def _both_ways(function: Callable[..., Any]) -> tuple[Any, Any]:
    return _on_numbers(function), _on_numbers(function, reflected=True)


class Noted:
    """Stands for the untracked `node`, and notes each op on it in `records`."""

    _rank = 12  # above a Tensor's
    node: Any
    records: Records
    is_plain: bool  # whether the function would have held a float or an array here, and no node
    array: Any = None  # that array

    def _apply(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        if not mode.rewriter:  # the function has stored this somewhere, and the call is over
            return op(*unwrapped(list(operands)), **params)
        plain = all(getattr(x, "is_plain", False) for x in operands if isinstance(x, Node))
        part: Any = None
        if plain and op in _SELECTIONS and getattr(operands[0], "array", None) is not None:
            part = op(*unwrapped(list(operands)), **params)  # a view, if NumPy makes one
        nodes = [
            x.node_for(part if i == 0 else None) if isinstance(x, Noted) else x
            for i, x in enumerate(operands)
        ]
        out = op(*nodes, **params)
        if not isinstance(out, Node) or is_tracked(out):
            return out
        if _is_numpy(part) and not part.shape and not same_numbers(part, data_of(out)):
            return _wrapped(part[()], self.records)  # the array has changed since
        if dtype_of(out).kind == "f":
            if op.elementwise and op is not cast and any(map(_is_whole, operands)):
                # To a pattern, whole numbers are floats too.
                floats = [astype(x, dtype_of(out)) if _is_whole(x) else x for x in operands]
                return op(*floats, **params)
            values = [keep(x) for x in nodes]
            self.records[out] = Record(op, nodes, [None] * len(nodes), values, params, data_of(out))
        elif not (plain and dtype_of(out).kind == "i" and shape_of(out)):
            return as_plain(out) if plain else out
        return noted(out, self.records, plain, part)

    def node_for(self, part: Number) -> Any:
        """The node from which to select `part`."""
        return self.node

    def _kept(self) -> Number:
        return data_of(self.node)

    def _no_rule(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Number:
        if any(map(is_tracked, leaves((args, kwargs)))) or not self.is_plain:
            return self.node._no_rule(function, args, kwargs)
        return function(*unwrapped(args), **unwrapped(kwargs))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("node", "is_plain", "dtype"):
            raise AttributeError(name)
        return getattr(unwrapped(self), name)

    data, grad, requires_grad = map(_of_node, ("data", "grad", "requires_grad"))
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __divmod__, __rdivmod__ = _both_ways(divmod)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __repr__, __str__ = _on_numbers(repr), _on_numbers(str)

    def __hash__(self) -> int:
        """As a key, a number is its value. Anything else is itself, as a node is."""
        is_number = self.is_plain and not shape_of(self) and not isinstance(self.data, Operand)
        return hash(unwrapped(self)) if is_number else id(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ([unwrapped(self)], 0)


class NotedNumber(Noted, Untracked):
    def __init__(self, node: Value) -> None:
        Value.__init__(self, data_of(node))

    # Two floats are equal if their numbers are, unlike two Values.
    __eq__, __ne__ = _on_numbers(operator.eq), _on_numbers(operator.ne)
    __hash__ = Noted.__hash__
    sum = mean = lambda self: self  # np.exp of a float is a NumPy scalar, which has these

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(data_of(self), dtype)


def _in_place(name: str) -> Any:
    function, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")

    def method(self: NotedArray, other: Number) -> Any:
        if not self.is_plain:
            update = getattr(self.node, f"__i{name}__", lambda _: NotImplemented)
            return NotImplemented if update(unwrapped(other)) is NotImplemented else self
        new = function(self, other)
        if self.array is None or isinstance(unwrapped(other), Node):
            return new
        if isinstance(new, NotedArray) and new.dtype != self.dtype:
            new = new.astype(self.dtype)
        self.array = in_place(self.array, unwrapped(other))
        if isinstance(new, NotedArray):
            self.stand_for(new.node)
        return self

    return method


class NotedArray(Noted, Tensor):
    def __init__(self, node: Tensor) -> None:
        self._start(None, data_of(node))
        self._overwritten: tuple[Any, Any] = None, None  # the latest row: where, and what it held

    @property
    def node(self) -> Any:
        if self.array is not None and self._has_changed():
            self.stand_for(Tensor(self.array, requires_grad=False))
        return self._node

    @node.setter
    def node(self, node: Tensor) -> None:
        self._node = node

    def stand_for(self, node: Tensor) -> None:
        self._node, self._seen = node, identity_of(self.array)

    def _has_changed(self) -> bool:
        if isinstance(self.array, Operand):  # as under `jit`
            return identity_of(self.array) is not self._seen
        return not same_numbers(self.array, data_of(self._node))

    def node_for(self, part: Number) -> Any:
        # The part will notice a change for itself, so a loop over the rows reads each one once.
        return self._node if _is_numpy(part) else self.node

    shape = property(lambda self: self._node.shape)
    dtype = property(lambda self: self._node.dtype)

    def __getitem__(self, key: Any) -> Any:  # type: ignore[override]
        self._overwritten = None, None
        return index(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        target = self.node if self.array is None or is_tracked(value) else self.array
        numbers = unwrapped(value)
        if type(key) is int and type(target) is type(numbers) is np.ndarray and target.ndim > 1:
            # NumPy shuffles what is no array by `x[i], x[j] = x[j], x[i]`, which must lose no row.
            place, held = self._overwritten
            self._overwritten = target[key].__array_interface__, target[key].copy()
            numbers = held if numbers.__array_interface__ == place else numbers
        target[unwrapped(key)] = numbers

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(unwrapped(self), dtype, copy=copy)

    def copy(self) -> Any:
        return noted(self.node if self.is_plain else self.node.copy(), self.records, self.is_plain)

    __pos__ = copy

    def flatten(self) -> Any:
        return self.reshape(-1).copy()

    __iter__ = lambda self: (self[i] for i in range(len(self)))  # noqa: E731
    __iadd__, __isub__, __imul__, __itruediv__ = map(_in_place, ["add", "sub", "mul", "truediv"])
    __ipow__, __imatmul__, __imod__ = map(_in_place, ["pow", "matmul", "mod"])
    __ifloordiv__ = _in_place("floordiv")


def noted(node: Any, records: Records, is_plain: bool, array: Number = None) -> Any:
    x: Any = NotedNumber(node) if isinstance(node, Value) else NotedArray(node)
    x.node, x.records, x.is_plain = node, records, is_plain
    if is_plain and shape_of(node):
        x.array = as_plain(node) if array is None else array
        x.stand_for(node)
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
        return noted(Tensor(x, requires_grad=False), records, True, x)
    return x


def as_plain(node: Number) -> Number:
    data = data_of(node)
    return data if isinstance(node, Value) else data.copy() if node.shape else index(data, ())


def unwrapped(tree: Any) -> Any:
    """With each of these nodes as what it stands for."""

    def leaf(x: Any) -> Any:
        if not isinstance(x, Noted):
            return x
        return x.array if x.array is not None else as_plain(x.node) if x.is_plain else x.node

    return mapped(leaf, tree)
