"""`.data` and `.grad` of a `Tensor`, and the rest of what makes it feel like an array.

The graph keeps the arrays that its ops read, so those must never change. Yet `.data` is an
ordinary array that anyone may write to. So `.data` lends: it first swaps in a copy if a graph
shares the array, and while the loan lasts, ops read a snapshot. The loan ends when nobody else
refers to the array.
"""

# Users get precise types here, from the open `Number` of the engine.
# mypy: disable-error-code="no-any-return"

from collections.abc import Iterator
from operator import attrgetter
from sys import getrefcount
from typing import TYPE_CHECKING, Any, Self
from weakref import ref

import numpy as np

from ..mode import is_grad_enabled, mode, switched
from ..node import data_of, is_tracked
from ..operands import Array, Data, Number, Operand, Shape, as_operand, dtype_of, shape_of
from ..operands.snapshot import snapshot
from ..operands.tree import tree_map
from ..ops import arranging
from ..ops.elementwise import astype
from ..ops.indexing import getitem
from ..ops.updates import in_dtype_of, replaced
from .node import NodeMethods, as_it_was, is_variable, refuse_to_leave_graph
from .pytorch import AdvisesOnMethods

ONLY_OURS = 2  # references to an array that nobody else holds: our slot and getrefcount's argument


class HoldsArray(NodeMethods, AdvisesOnMethods):
    __slots__ = ("__weakref__", "_lent", "_own_grad", "_tracked", "_whole")
    _own_grad: Number  # the latest gradient that is known to be shared with no other node
    _lent: bool  # whether someone else may be able to change the data
    _tracked: bool
    _whole: ref[Any]  # set by `_part_of` alone

    if TYPE_CHECKING:

        @property
        def shape(self) -> Shape: ...
        @property
        def dtype(self) -> np.dtype[Any]: ...
    else:  # every op reads these, and `attrgetter` spares it a call into Python
        shape = property(attrgetter("_data.shape"), doc="The length of each axis.")
        dtype = property(attrgetter("_data.dtype"), doc="The type of the entries.")

    @property
    def requires_grad(self) -> bool:
        """Whether ops on this tensor are recorded. Assign False to freeze a parameter."""
        return self._tracked

    @requires_grad.setter
    def requires_grad(self, tracked: bool) -> None:
        if tracked and self.dtype.kind != "f":
            raise TypeError(f"Tensor: only floats can have a gradient, not {self.dtype}")
        self._tracked = bool(tracked)
        if tracked and self.op is None:
            self._computed = False  # however it was made, it is a weight now

    @property
    def data(self) -> Array:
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
        elif data is not self._data:  # `t.data -= step` assigns the array that it was lent
            self._data, self._lent = self._like(data, "data"), False

    @property
    def grad(self) -> Array | Any:
        """The gradient that `backward` left here, as an array; None before that."""
        if switched and mode.tracer is not None:
            return mode.tracer.read(self, "grad")
        if self._grad is not self._own_grad:  # `add` gives one array to both inputs: part them
            if self._grad is not None and (
                type(self._grad) is not np.ndarray
                or self._grad.base is not None
                or getrefcount(self._grad) > ONLY_OURS
            ):
                self._grad = np.array(self._grad)
            self._own_grad = self._grad
        return self._grad

    @grad.setter
    def grad(self, grad: Number) -> None:
        if grad is not None and (grad is not self._own_grad or grad is not self._grad or switched):
            grad = self._like(grad, "grad")
        if switched and mode.tracer is not None:
            mode.tracer.write(self, "grad", grad)
        else:
            self._grad = self._own_grad = grad

    def _like(self, new: Number, field: str) -> Number:
        """A copy of `new` in this tensor's shape and dtype. One number fills every entry."""
        if type(new) is np.ndarray and new.shape == self.shape and new.dtype == self.dtype:
            return _copy(new, new.dtype)
        new = data_of(as_operand(new, f"Tensor.{field}"))
        if shape_of(new) != self.shape:
            if shape_of(new):
                raise ValueError(f"Tensor.{field}: expected shape {self.shape}, got {new.shape}")
            new = np.broadcast_to(new, self.shape)
        if dtype_of(new).kind == "f" != self.dtype.kind:
            raise TypeError(f"Tensor.{field}: floats do not fit in a tensor of {self.dtype}")
        return _copy(new, self.dtype)

    def _kept(self) -> Number:
        if switched and mode.tracer is not None:
            return mode.tracer.operand(self)
        if self._lent:
            if getrefcount(self._data) > ONLY_OURS:
                return snapshot(self._data)
            self._lent = False
        return self._data

    def transpose(self, *axes: Any) -> Any:
        """The axes in the given order; reversed by default."""
        ndim = len(self.shape)
        if len(axes) == 2 and (ndim != 2 or axes in ((0, 1), (0, -1), (-2, 1), (-2, -1))):
            raise ValueError(
                f"transpose{axes} gives the new order of all {ndim} axes, as in NumPy. To exchange "
                f"two, as PyTorch does, write .swapaxes{axes}; or .mT for the last two"
            )
        return super().transpose(*axes)  # type: ignore[misc]

    def tolist(self) -> Any:
        """The entries as nested lists of Python numbers."""
        return data_of(self).tolist()

    def __iter__(self) -> Iterator[Any]:
        if not self.shape:
            raise TypeError("a 0-d array cannot be iterated over")
        # One snapshot for the whole loop, if the data is on loan, and not one for each row.
        whole = as_it_was(self, data_of(self)) if self._tracked else self.detach()
        if whole is not self:
            whole._part_of(self)
        return (getitem(whole, key=(i,)) for i in range(self.shape[0]))

    def copy(self) -> Self:
        """The same numbers in a new tensor. The gradient passes through."""
        return arranging.copy(self)

    __pos__ = copy  # as in NumPy: assigning to `+t` must not change t

    def detach(self) -> Self:
        """A leaf with the same data, that no gradient passes through."""
        leaf = super().detach()
        if is_variable(self):  # in PyTorch, `w.detach()[0] = 0` is a way to change w
            leaf._part_of(self)
        return leaf

    def _part_of(self, whole: Number) -> None:
        """Note that in NumPy this would be a view, so that one may expect to assign through it."""
        if isinstance(whole, HoldsArray):
            source = whole._source_of_view()
            self._whole = ref(whole if source is None else source)

    def _source_of_view(self) -> Any:
        """The tensor that this is a slice or the like of, if anyone still holds it."""
        return self._whole() if hasattr(self, "_whole") else None

    def __setitem__(self, key: Any, values: Data) -> None:
        values, recording = as_operand(values, "t[index] = v"), is_grad_enabled()
        if self.op is not None or (recording and (self._tracked or is_tracked(values))):
            raise TypeError(
                "a graph cannot record t[index] = v. Build a new tensor, with "
                "t = t.at[index].set(v), ag.where(mask, v, t) or ag.stack([t[0], v, t[2]]); "
                "or, to change a parameter between steps, assign under ag.no_grad()"
            )
        if not self._tracked and self._source_of_view() is not None:
            raise TypeError(
                "this tensor is a part of another, or its detach(), and assigning to it would not "
                "change that one. Write t[i, j] = v in place of t[i][j] = v, and t.data[i] = v in "
                "place of t.detach()[i] = v; or assign to a .copy()"
            )
        if switched and mode.tracer is not None:
            new = replaced(data_of(self), key, data_of(values), "t[index] = v")
            if is_variable(self) and not mode.tracer.isolates:  # for whoever holds its array
                self.data[...] = new
            else:
                self.data = new
        else:
            self.data[tree_map(data_of, key)] = in_dtype_of(self, data_of(values), "t[index] = v")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        as_object = dtype is None or np.dtype(dtype).kind == "O"
        if as_object and not self.shape and self._tracked and is_grad_enabled():
            # One number goes in as the node itself, so that np.array([a * b, c]) keeps the graph.
            return np.fromiter([self], object).reshape(())
        way = "write ag.stack([a, b]) for np.array([a, b]), and ag.* or np.* for SciPy's functions"
        refuse_to_leave_graph(self, "Converting it to an array", way)
        if copy is False:
            return np.asarray(self.data, dtype, copy=False)
        return np.array(data_of(self), dtype)

    def __index__(self) -> int:
        return data_of(self).__index__()

    def __repr__(self) -> str:
        data = self._kept()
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


def own_array(data: Number, requires_grad: bool | None, dtype: Any) -> Number:
    """What a new Tensor holds for `data`: a copy, in a type that the engine computes in."""
    if requires_grad not in (None, True, False):
        raise TypeError(
            f"Tensor: requires_grad must be True or False, got {requires_grad!r}. For a tensor of "
            "some shape, write ag.Tensor(np.zeros(shape))"
        )
    data = as_operand(data, "Tensor")
    if requires_grad is not False:
        refuse_to_leave_graph(data, "Wrapping it in a Tensor")
    wanted = np.dtype(dtype_of(data) if dtype is None else dtype).newbyteorder("=")
    if dtype is None and wanted.kind == "f":
        wanted = np.dtype(np.float32 if wanted.itemsize <= 4 else np.float64)
    elif dtype is None and requires_grad:
        wanted = np.dtype(np.float64)
    elif wanted.kind not in "iub" and wanted not in (np.float32, np.float64):
        raise TypeError(
            f"Tensor: the dtype must be float32, float64, an integer type or bool, got {wanted}"
        )
    return _copy(data_of(data), wanted)


def result_as_array(out: Number) -> Number:
    """What a Tensor holds for the result of an op, which NumPy may have made a scalar."""
    out = out if type(out) is np.ndarray or isinstance(out, Operand) else np.asarray(out)
    return out if not switched or mode.tracer is None else mode.tracer.adopt(out)


def _copy(data: Number, dtype: np.dtype[Any]) -> Number:
    if not switched or mode.tracer is None:
        return np.array(data, dtype, order="C")
    copy = astype(data, dtype) if isinstance(data, Operand) else np.array(data, dtype, order="C")
    return mode.tracer.adopt(copy)
