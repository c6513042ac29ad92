"""The stand-in for one sample. It has a sample's shape, and holds the whole batch.

An op on it is done in the first of these ways that works:

    1. by the op's batching rule;
    2. through the ops that it is written in, if it is not a primitive;
    3. for one sample after another, which is right for any op.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...op import Op
from ...operands import (
    PYTHON_NUMBERS,
    Number,
    Operand,
    Params,
    Shape,
    as_operand,
    dtype_of,
    shape_of,
)
from ...operands.kinds import call_foreign
from ...operands.snapshot import read_only
from ...operands.tree import leaves, rebuild, tree_map
from ...ops import elementwise as e
from ...ops.carriers import MOVES
from ...ops.indexing import getitem
from ...ops.shapes import broadcast_op, stack, stack_op
from .apart import Apart, AsOneSample
from .inputs import Samples
from .rules import rule_for

_depths = itertools.count()


class Batch:
    """One call of `vmap`. A call within it is deeper, and its stand-ins hold this one's."""

    def __init__(self, size: int) -> None:
        self.size, self.depth, self.is_over = size, next(_depths), False

    def owns(self, x: object) -> bool:
        return type(x) is Batched and x.batch is self

    def as_input(self, x: Number) -> Samples:
        if type(x) is Batched and x.batch is self:
            return Samples(x.samples, x.shape, True)
        return Samples(x, shape_of(x), False)

    def whole(self, x: Number) -> Number:
        """x for all samples. A Python number, such as a rule's plain 0, stays one."""
        if type(x) in PYTHON_NUMBERS:
            return x
        return self.as_input(as_operand(x, "vmap")).repeated(self.size)

    def at_once(self, function: Callable[..., Any], *args: Any) -> Any:
        """`function(*args)`, or None if it cannot take the stand-ins."""
        try:
            return function(*args)
        except Apart as apart:
            if apart.batch is not self:
                raise
        except Exception:  # if it is at fault, it will raise again for a single sample
            pass
        return None

    def one_by_one(self, function: Callable[..., Any], operands: Sequence[Any], name: str) -> Any:
        """`function(*operands)` for each sample in turn, with the results as stand-ins."""
        try:
            return self.in_turn(function, operands)
        except Exception as error:  # the caller may catch it, which must not affect other samples
            raise Apart(self, f"{name}: {type(error).__name__}: {error}") from error

    def in_turn(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        if self.is_over or not self.size:
            raise ValueError("there is no sample to run it on")
        results = [
            function(*[x.sample(i) if self.owns(x) else x for x in operands])
            for i in range(self.size)
        ]
        columns = zip(*map(leaves, results), strict=True)
        return rebuild(results[0], map(self._together, columns))

    def _together(self, parts: Sequence[Number]) -> Number:
        if all(x is None for x in parts):
            return None
        if any(map(self.owns, parts)):
            raise TypeError("it uses a batched value that is not one of its inputs")
        shape = max(map(shape_of, parts), key=len)
        # A rule's plain 0, or a mask's plain True, stands for a whole array of them.
        fills = [type(x) in PYTHON_NUMBERS or type(x) is np.bool_ for x in parts]
        if any(shape_of(x) != shape and not fill for x, fill in zip(parts, fills, strict=True)):
            raise ValueError("its shape differs between samples. Use ag.where")
        whole = stack([x if shape_of(x) == shape else broadcast_op(x, shape=shape) for x in parts])
        return Batched(whole, self, all(map(is_weak, parts)))


def batch_of(operands: Sequence[Number]) -> Batch | None:
    """The deepest batch that any of these stands for a sample of."""
    found = None
    for x in operands:
        if type(x) is Batched and (found is None or x.batch.depth > found.depth):
            found = x.batch
    return found


def is_weak(x: Number) -> bool:
    """Whether x is a Python number, or stands for one: it leaves float32 arrays float32."""
    return type(x) in PYTHON_NUMBERS or (type(x) is not np.ndarray and getattr(x, "weak", False))


def by_rule(
    op: Op, size: int, inputs: list[Samples], values: Sequence[Number], params: Params
) -> Number:
    """An op for all samples at once, or None. `values` are the stand-ins behind the inputs."""
    if (rule := rule_for(op)) is None:
        return None
    if op.elementwise or op is stack_op:
        for x in values:
            if getattr(x, "dtype", None) == _SINGLE:
                inputs = _narrowed(inputs, values, op.elementwise)
                break
    return rule(op, size, *inputs, **params)


_SINGLE = np.dtype(np.float32)


def _narrowed(inputs: list[Samples], values: Sequence[Number], broadcasts: bool) -> list[Samples]:
    """A batch of Python numbers is an array, which would promote the float32 beside it."""
    if any(dtype_of(x) == np.float64 and not is_weak(x) for x in values):
        return inputs
    return [
        x._replace(data=e.cast(x.data, dtype=_SINGLE))
        if is_weak(value) and (x.mapped or not broadcasts) and dtype_of(value).kind != "b"
        else x
        for x, value in zip(inputs, values, strict=True)
    ]


class Batched(AsOneSample):
    """`samples[i]`, for every sample i of the batch."""

    __slots__ = ("shape", "weak")
    _rank = 7  # nodes hold these, and these hold the stand-ins of `jit` and the checks
    batch: Batch
    shape: Shape

    def __init__(
        self, data: Number, batch: Batch, weak: bool = False, is_shared: bool = False
    ) -> None:
        self.samples, self.batch = data, batch
        self.shape, self.dtype = data.shape[1:], data.dtype
        self.weak = weak  # whether it stands for a Python number
        self.is_shared = is_shared

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """That of a sample, so that `isinstance(x, np.ndarray)` takes the path of the loop."""
        if self.shape:
            return np.ndarray
        return type(self.dtype.type().item()) if self.weak else self.dtype.type

    def sample(self, i: int) -> Number:
        x = getitem(self.samples, key=(i,))
        return x.item() if self.weak else read_only(x)

    def _apply(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        batch = batch_of(operands)
        assert batch is not None
        if batch.is_over:
            raise Apart(batch, "")
        inputs = [batch.as_input(x) for x in operands]
        if (data := batch.at_once(by_rule, op, batch.size, inputs, operands, params)) is not None:
            if op in MOVES:
                for x in filter(batch.owns, operands):
                    x.is_shared = True
                return Batched(data, batch, is_shared=True)
            if op is e.cast:
                return Batched(data, batch, params["dtype"] is float)
            is_number = data.ndim == 1 and op.elementwise and all(map(is_weak, operands))
            return Batched(data, batch, is_number)
        # A layer with a cache may draw random numbers or keep a running mean, once for each sample.
        is_formula = op.kind != "primitive" and not (op.kind == "custom" and op.work)
        if is_formula and (out := batch.at_once(op.evaluate, operands, params)) is not None:
            return Batched(batch.as_input(out).repeated(batch.size), batch, is_weak(out))
        return batch.one_by_one(lambda *sample: op(*sample, **params), operands, op.name)

    def _call(self, function: Callable[..., Number], operands: Sequence[Number]) -> Number:
        """Run a user's kernel or rule: on stand-ins if it takes them, or else in a loop."""
        outer = batch_of(operands)
        assert outer is not None
        size, name = outer.size, function.__name__
        kinds = [(outer.owns(x), is_weak(x)) for x in operands]

        def for_all(*arrays: Number) -> Any:  # `jit` may keep this, and call it with each batch
            batch = Batch(size)
            given = [
                Batched(x, batch, weak, is_shared=True) if mapped else x
                for x, (mapped, weak) in zip(arrays, kinds, strict=True)
            ]
            try:
                out = function(*given)
            except (Apart, Exception):
                if any(isinstance(x, Operand) for x in arrays):
                    # Their own kind of stand-in will call again, with plain arrays.
                    raise TypeError(f"{name} needs plain numbers") from None
                out = batch.in_turn(function, given)
            return tree_map(batch.whole, out)

        for_all.__name__ = name
        out = call_foreign(for_all, [outer.as_input(x).data for x in operands])
        if any(map(outer.owns, leaves(out))):
            raise Apart(outer, f"{name} uses a batched value that is not one of its inputs")
        return tree_map(lambda y: Batched(y, outer) if shape_of(y) else y, out)

    def _no_rule(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Number:
        """A plain array needs no gradient, so any NumPy function can take its samples."""
        parts = leaves((args, kwargs))
        batch = batch_of(parts) or self.batch
        if "out" in kwargs or function.__name__ == "at":
            raise Apart(batch, "it writes a batched value into a NumPy array. Write `a = a + b`")

        def call(*given: Any) -> Number:
            positional, named = rebuild((args, kwargs), map(read_only, given))
            return function(*positional, **named)

        if isinstance(function, np.ufunc) and function.signature is None and function.nout == 1:
            return self._apply(Op(function.__name__, call, elementwise=True), parts, {})
        return batch.one_by_one(call, parts, function.__name__)

    def _all_samples(self) -> Number:
        return self.samples._all_samples() if type(self.samples) is Batched else self.samples

    def _kept(self) -> Number:
        return self.copy() if self.shape else self.item()  # a NumPy scalar counts as Python's

    def item(self) -> Number:
        wide = np.dtype({"f": float, "b": bool}.get(self.dtype.kind, int))
        one = self.reshape(()) if self.shape else self
        data = one.samples if wide == self.dtype else e.astype(one.samples, wide)
        return Batched(data, self.batch, weak=True)

    def copy(self) -> Batched:
        return Batched(self.samples, self.batch, self.weak)

    def view(self) -> Batched:
        """The same, for someone who may not change it."""
        return Batched(self.samples, self.batch, self.weak, is_shared=True)

    def __repr__(self) -> str:
        return f"Batched({self.samples!r})"
