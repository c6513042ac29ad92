"""Where Python wants something of one sample that a stand-in for all of them may not have."""

import operator
from collections.abc import Callable
from types import NoneType
from typing import Any, NoReturn, SupportsIndex

import numpy as np

from ...frontend.operators import ArrayMethods
from ...operands import Array, Number
from ...ops import elementwise as e, logic, reductions


class Apart(BaseException):
    """The samples of this batch must go one by one from here. No `except Exception` stops it."""

    def __init__(self, batch: Any, reason: str) -> None:
        if batch.is_over:
            raise TypeError(
                "vmap: this value stands for one sample of a call that has ended. Return it from "
                "the function, and do not keep it in a list, an attribute or a closure"
            )
        self.batch, self.reason = batch, reason


def _in_place(op: Callable[..., Number]) -> Any:
    def method(self: "AsOneSample", other: Number) -> Number:
        out = op(self, other)
        if not self.shape or type(out) is not type(self):
            return out
        fits = out.shape == self.shape and np.can_cast(out.dtype, self.dtype, "same_kind")
        if self.is_shared or not fits or out.batch is not self.batch:
            raise Apart(self.batch, "it changes an array in place. Write `a = a + b`")
        self.samples = out.samples if out.dtype == self.dtype else e.astype(out.samples, self.dtype)
        return self

    return method


def _refused(reason: str) -> Any:
    def method(self: "AsOneSample", *_: Any, **__: Any) -> NoReturn:
        raise Apart(self.batch, reason)

    return method


class AsOneSample(ArrayMethods[Any]):
    """Each of these does what it would for every single sample, or raises `Apart`."""

    __slots__ = ("batch", "dtype", "is_shared", "samples")
    batch: Any
    samples: Number  # with the batch as the first axis
    dtype: np.dtype[Any]
    is_shared: bool  # whether a write to a sample would show in another array

    def __bool__(self) -> bool:
        """A branch is as good as any other code, for as long as all samples take the same one."""
        if self.size == 1 and not self.batch.is_over:
            truth = logic.not_equal(self.samples, 0)
            if reductions.all(truth):
                return True
            if not reductions.any(truth):
                return False
        raise Apart(self.batch, "its samples take different branches. Use ag.where")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """One float goes in as an object, so that np.array([a * b, c]) holds the stand-ins."""
        if self.shape or self.dtype.kind != "f" or dtype is not None or self.batch.is_over:
            way = "Use ag.stack; or to index, ag.lookup"
            raise Apart(self.batch, f"it makes a NumPy array of a batched value. {way}")
        return np.fromiter([self], object).reshape(())

    @property
    def has_ended(self) -> bool:
        return bool(self.batch.is_over)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if not self.has_ended:
            raise Apart(self.batch, "it reads a sample's numbers")
        return NoneType, ()  # so a layer that kept it as `self.out` can still be copied

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise Apart(self.batch, f"it uses .{name} of a batched array")
        raise AttributeError(f"a sample of a batch has no attribute {name!r}")

    __iadd__, __isub__ = _in_place(e.add), _in_place(e.subtract)
    __imul__, __itruediv__ = _in_place(e.multiply), _in_place(e.divide)
    __ipow__, __imatmul__ = _in_place(e.power), _in_place(operator.matmul)
    __iand__, __ior__ = _in_place(operator.and_), _in_place(operator.or_)
    __ixor__, __irshift__ = _in_place(operator.xor), _in_place(operator.rshift)
    __ifloordiv__, __imod__ = _in_place(operator.floordiv), _in_place(operator.mod)

    __float__ = __int__ = _refused("it needs a Python number. Use the ag.* functions")
    __index__ = _refused("it needs a Python integer. To index a list, use ag.lookup")
    __hash__ = _refused("it uses a batched value as a key")
    __setitem__ = _refused("it changes an array in place. Use ag.where")
    __format__ = __str__ = _peek = _refused("it reads a sample's numbers")
