"""`Tensor`: an array in the graph.

The graph keeps the arrays that its ops read, so those must never change. Yet `.data` is an
ordinary array that anyone may write to. So `.data` lends: it first swaps in a copy if a graph
shares the array, and while the loan lasts, ops read a snapshot. The loan ends when nobody else
refers to the array.
"""

from __future__ import annotations

from collections.abc import Iterator
from sys import getrefcount
from typing import Any, NoReturn

import numpy as np

from . import backprop
from .mode import mode, switched
from .node import Node, Record, data_of
from .operand import Array, Number, Operand, Shape, as_operand, dtype_of, shape_of
from .operators import ArrayMethods
from .ops.elementwise import astype
from .ops.indexing import getitem
from .snapshot import snapshot

ONLY_OURS = 2  # references to an array that nobody else holds: our slot and getrefcount's argument


class Tensor(Node, ArrayMethods):
    """An array that records the ops applied to it. It keeps a copy of `data`.

    A float tensor is tracked unless `requires_grad=False`. Integers stay integers and are not
    tracked, unless `requires_grad=True` turns them into float64.
    """

    __slots__ = ("_grad_shared", "_lent", "_record", "_tracked")
    _is_array = True

    def __init__(
        self,
        data: Number,
        requires_grad: bool | None = None,
        dtype: Any = None,
        label: str | None = None,
    ) -> None:
        data = as_operand(data, "Tensor")
        if isinstance(data, Node) and requires_grad is not False:
            data._leave_graph("Wrapping it in a Tensor")
        wanted = np.dtype(dtype_of(data) if dtype is None else dtype).newbyteorder("=")
        if wanted.kind == "f":
            wanted = np.dtype(np.float32 if wanted.itemsize <= 4 else np.float64)
        elif wanted.kind not in "iub":
            raise TypeError(f"Tensor: the dtype must be a float, integer or bool, got {wanted}")
        elif requires_grad and dtype is None:
            wanted = np.dtype(np.float64)
        self._data = _own(data, wanted)
        self._grad = self._record = None
        self._lent = self._grad_shared = False
        self._label = label
        self.requires_grad = wanted.kind == "f" if requires_grad is None else requires_grad

    def backward(self, gradient: Number = None) -> None:
        """Add d(self)/d(leaf) to each leaf's `.grad`, and set `.grad` on the nodes between.

        Unless this tensor is one number, `gradient` must say how much each entry counts.
        """
        backprop.backward(self, gradient)

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._data.shape  # type: ignore[no-any-return]

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the entries."""
        return self._data.dtype  # type: ignore[no-any-return]

    @property
    def requires_grad(self) -> bool:
        """Whether ops on this tensor are recorded. Assign False to freeze a parameter."""
        return self._tracked

    @requires_grad.setter
    def requires_grad(self, tracked: bool) -> None:
        if tracked and self.dtype.kind != "f":
            raise TypeError(f"Tensor: only floats can have a gradient, not {self.dtype}")
        self._tracked = bool(tracked)

    @property
    def data(self) -> Number:
        """The array. Changing it does not disturb a graph that was already recorded."""
        if switched and mode.tracer is not None:
            return mode.tracer.read(self, "data")
        if not self._lent:
            own = self._data.base is None and getrefcount(self._data) <= ONLY_OURS
            if not own or not self._data.flags.c_contiguous:  # compiled code writes row by row
                self._data = self._data.copy()
            self._lent = True
        return self._data

    @data.setter
    def data(self, data: Number) -> None:
        if switched and mode.tracer is not None:
            mode.tracer.write(self, "data", self._like(data, "data"))
        elif data is not self._data:  # after `t.data -= step` it is
            self._data, self._lent = self._like(data, "data"), False

    @property
    def grad(self) -> Number:
        """The gradient that `backward` left here, as an array; None before that."""
        if switched and mode.tracer is not None:
            return mode.tracer.read(self, "grad")
        if self._grad_shared:  # `add` gives one array to both inputs: part them on first use
            self._grad_shared = False
            if (
                type(self._grad) is not np.ndarray
                or self._grad.base is not None
                or getrefcount(self._grad) > ONLY_OURS
            ):
                self._grad = np.array(self._grad)
        return self._grad

    @grad.setter
    def grad(self, grad: Number) -> None:
        if grad is not None and (grad is not self._grad or switched):
            grad = self._like(grad, "grad")
        if switched and mode.tracer is not None:
            mode.tracer.write(self, "grad", grad)
        else:
            self._grad, self._grad_shared = grad, False

    def _like(self, new: Number, field: str) -> Number:
        """A copy of `new` in this tensor's shape and dtype. One number fills every entry."""
        new = data_of(as_operand(new, f"Tensor.{field}"))
        if shape_of(new) != self.shape:
            if shape_of(new):
                raise ValueError(f"Tensor.{field}: expected shape {self.shape}, got {new.shape}")
            new = np.broadcast_to(new, self.shape)
        if dtype_of(new).kind == "f" != self.dtype.kind:
            raise TypeError(f"Tensor.{field}: floats do not fit in a tensor of {self.dtype}")
        return _own(new, self.dtype)

    def _frozen(self) -> Number:
        if self._lent:
            if getrefcount(self._data) > ONLY_OURS:
                return snapshot(self._data)
            self._lent = False
        return self._data

    @classmethod
    def _make(cls, data: Number, record: Record | None) -> Tensor:
        node = object.__new__(Tensor)
        node._data = data
        node._grad = None
        node._record = record
        node._tracked = record is not None
        node._lent = node._grad_shared = False
        return node

    def _receive(self, gradient: Number) -> None:
        if switched and mode.tracer is not None:
            earlier = self.grad if self._record is None else None
            self.grad = gradient if earlier is None else earlier + gradient
        else:
            adds = self._record is None and self._grad is not None
            self._grad = self._grad + gradient if adds else gradient
            self._grad_shared = True

    def tolist(self) -> Any:
        """The entries as nested lists of Python numbers."""
        return data_of(self).tolist()

    def __iter__(self) -> Iterator[Tensor]:
        # One snapshot for the whole loop, if the data is on loan, and not one for each row.
        whole = backprop.as_it_was(self, data_of(self)) if self._tracked else self.detach()
        return (getitem(whole, key=(i,)) for i in range(len(self)))

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError(
            "a Tensor in a graph cannot be changed in place. Build a new one, with "
            "ag.where(mask, new, t) or ag.stack([t[0], new, t[2]]); or, between steps, "
            "write t.data[i] = new"
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        self._leave_graph("Converting it to an array")
        return np.array(data_of(self), dtype)

    def __index__(self) -> int:
        return data_of(self).__index__()  # type: ignore[no-any-return]

    def __reduce__(self) -> tuple[Any, ...]:
        grad = None if self._grad is None else np.array(self._grad)
        return Tensor, (self._data, self._tracked, None, self.label), (None, {"_grad": grad})

    def __repr__(self) -> str:
        data = self._data
        plain = type(data) is np.ndarray
        parts = [np.array2string(data, separator=", ", prefix="Tensor(") if plain else repr(data)]
        if self.dtype != np.float64:
            parts.append(f"dtype={self.dtype}")
        if self.op is not None:
            parts.append(f"op={self.op}")
        elif not self._tracked and self.dtype.kind == "f":
            parts.append("requires_grad=False")
        if self.label is not None:
            parts.append(f"label={self.label!r}")
        return f"Tensor({', '.join(parts)})"


Node._array_type = Tensor


def _own(data: Number, dtype: np.dtype[Any]) -> Number:
    data = data_of(data)
    if not switched or mode.tracer is None:
        return np.array(data, dtype, order="C")
    copy = astype(data, dtype) if isinstance(data, Operand) else np.array(data, dtype, order="C")
    return mode.tracer.adopt(copy)
