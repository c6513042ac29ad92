"""`Tensor`: an array in the graph. One node stands for a whole layer, on a whole batch.

Its operators come from `ArrayMethods`, and each just calls an op: `a @ b` is `matmul(a, b)`, whose
rules for matrices are `g @ b.T` and `a.T @ g` (ops/matmul.py). `HoldsArray` has
`.data` and `.grad`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import backprop
from .frontend.array import HoldsArray, own_array, result_as_array
from .frontend.node import pickled
from .frontend.operators import ArrayMethods
from .mode import switched
from .node import Node, Record, births
from .operands import Data, Number
from .ops.carriers import VIEWS
from .ops.keywords import advises_on_keywords

new = object.__new__  # makes a node without calling __init__


class Tensor(HoldsArray, ArrayMethods["Tensor"]):
    """An array that records the ops applied to it. It keeps a copy of `data`.

    A float tensor is tracked unless `requires_grad=False`. Integers stay integers and are not
    tracked, unless `requires_grad=True` turns them into float64.

    >>> w = Tensor([1.0, -3.0])
    >>> (w * w).sum().backward()
    >>> w.grad
    array([ 2., -6.])
    """

    __slots__ = ("record",)
    _rank = 11  # above a Value's: an op on both gives a Tensor
    record: Record | None

    def __init__(
        self,
        data: Data,
        requires_grad: bool | None = None,
        dtype: Any = None,
        label: str | None = None,
    ) -> None:
        self._start(None, own_array(data, requires_grad, dtype))
        self.requires_grad = self.dtype.kind == "f" if requires_grad is None else requires_grad
        self.label, self._computed = label, False

    def _start(self, record: Record | None, data: Number) -> Tensor:
        self.birth, self.record, self._data = next(births), record, data
        self.op = None if record is None else record.op
        self._tracked, self._grad, self.label = record is not None, None, None
        self._computed, self._lent, self._own_grad = True, False, None  # for `HoldsArray`
        return self

    @staticmethod
    def made_by(record: Record | None, out: Number) -> Tensor:
        """The result of an op. With no record, it is not tracked."""
        return new(Tensor)._start(record, out)

    @staticmethod
    def _result(record: Record, tracked: bool) -> Tensor:
        if type(record.out) is not np.ndarray or switched:
            record = record.with_out(result_as_array(record.out))
        out = record.out
        if tracked and out.dtype.kind == "f":
            return new(Tensor)._start(record, out)
        untracked = new(Tensor)._start(None, out)
        if record.op in VIEWS:  # for `t[i] = v`
            untracked._part_of(record.operands[0])
        return untracked

    @advises_on_keywords
    def backward(self, gradient: Data | None = None) -> None:
        """Add d(self)/d(leaf) to each leaf's `.grad`, and set `.grad` on the nodes between.

        Unless this tensor is one number, `gradient` must say how much each entry counts.
        """
        backprop.backward(self, gradient)

    def _sources(self) -> Sequence[Node | None]:
        return () if self.record is None else self.record.sources

    _pass_back = backprop.pass_back

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled(self, Tensor, self._kept(), self._tracked, None, self.label)
