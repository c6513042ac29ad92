"""Lets a function written for arrays take a list of `Value`s and give `Value`s back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce, wraps
from typing import Any, Concatenate

import numpy as np

from ..frontend.operators import ArrayMethods
from ..group import group, nodes_in
from ..node import data_of
from ..op import Op
from ..operands import Array, Number, Operand, Params, Shape, as_operand, peek, quiet, shape_of
from ..operands.convert import find_operand
from ..ops.elementwise import add, as_float, cast, identity, maximum, where
from ..ops.indexing import one_hot, pick
from ..ops.keywords import advises_on_keywords
from ..ops.reductions import max_op, sum_op
from ..ops.shapes import stack_op
from ..ops.variadic import Variadic
from ..signatures import OfOne, Options
from ..tensor import Tensor
from ..value import Value


class Scalars(ArrayMethods[Any]):
    """An array of separate scalars. An op on it records one node for each entry."""

    __slots__ = ("items",)
    _rank = 20
    dtype = np.dtype(float)

    def __init__(self, items: Array) -> None:
        self.items = items

    @property
    def shape(self) -> Shape:
        return self.items.shape

    def _apply(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        if op is pick and isinstance(operands[1], Operand):  # a label that is not known yet
            return where(one_hot(operands[1], self.shape[-1]), self, 0.0).sum(-1, keepdims=True)
        arrays = [_entries(x) for x in operands]
        if op.elementwise:
            out = np.frompyfunc(partial(op, **params), len(arrays), 1)(*arrays)
        elif op in (sum_op, max_op):
            fold = np.frompyfunc(add if op is sum_op else maximum, 2, 1).reduce
            out = reduce(lambda x, a: fold(x, a, keepdims=True), params["axis"], arrays[0])
            out = out if params["keepdims"] else out.squeeze(params["axis"])
        else:
            out = op.forward(*arrays, **params)
        return Scalars(_entries(out))

    def _peek(self) -> Number:
        return np.array([peek(x) for x in self.items.flat]).reshape(self.shape)

    def __bool__(self) -> bool:
        return bool(self.items.item())

    def as_one_node(self, op: Op, *others: Number, **params: Any) -> Number:
        """Apply `op` to the whole array as a single node, whose inputs are the scalars."""
        return _spread(op)(*self.items.flat, *others, shape=self.shape, **params)


def as_logits(z: object, name: str) -> Number:
    """`z` as floats: `Scalars` if it is a list of `Value`s, else one number, array or node."""
    if type(z) is Tensor and z.requires_grad:
        return z
    if isinstance(find_operand(z), Value) and all(isinstance(x, Value) for x in nodes_in([z])):
        items = np.array(z, object)
        if any(isinstance(item, list | tuple) for item in items.flat):
            raise ValueError(f"{name}: the list is ragged: its rows differ in length")
        return Scalars(items)
    return as_float(as_operand(z, name))


def apply_fused(op: Op, z: Number, *others: Number, **params: Any) -> Number:
    """A fused op on what `as_logits` gave."""
    if isinstance(z, Scalars):
        return as_values(op(z) if op.elementwise else z.as_one_node(op, *others, **params))
    return op(z, *others, **params)


def as_values(result: Number) -> Number:
    """A result as one `Value`, or as nested lists of them."""
    return _entries(result, object).tolist()


def _entries(x: Number, dtype: type | None = None) -> Array:
    if isinstance(x, Scalars):
        return x.items
    if not isinstance(x, Operand):
        return np.asarray(x, dtype)
    items = np.empty(shape_of(x), object)
    for place in np.ndindex(items.shape):
        item = x[place] if place else x  # type: ignore[index]
        items[place] = _as_value(item) if isinstance(item, Tensor) else item
    return items


def _as_value(entry: Tensor) -> Value:
    """The same step of the graph as a 0-d tensor, as a Value."""
    step = entry if entry.record is not None else identity(entry)
    return Value.made_by(step.record, cast(data_of(step), dtype=float))


@cache
def _spread(op: Op) -> Op:
    def together(inputs: Sequence[Number], shape: Shape) -> list[Number]:
        n = int(np.prod(shape))
        return [stack_op(*inputs[:n], axis=0).reshape(shape), *inputs[n:]]

    def forward(*inputs: Number, shape: Shape, **params: Any) -> Number:
        return op(*together(inputs, shape), **params)

    def rule(g: Number, out: Number, *inputs: Number, shape: Shape, **params: Any) -> list[Number]:
        whole = together(inputs, shape)
        first, *others = op.pullback(g, out, whole, params, whole)
        return [*first.reshape(-1), *others]

    return Variadic(op.name, forward, rule, kind=op.kind)


def composed(formula: Callable[Concatenate[Any, Options], Any]) -> OfOne[Options]:
    """Give a formula its logits as floats, and make its nodes one named group in pictures."""
    name = formula.__name__

    @wraps(formula)
    @quiet
    def function(z: Number, *args: Any, **options: Any) -> Number:
        logits = as_logits(z, name)
        out = formula(logits, *args, **options)
        entries = as_values(out) if isinstance(logits, Scalars) else out
        start = z.items if isinstance(z, Scalars) else z
        group(name, entries, start, args, tuple(options.values()))
        return out if isinstance(z, Scalars) else entries

    function.__module__ = "autograd.composed"  # its public name, for reports and pickles
    return advises_on_keywords(function)  # type: ignore[arg-type]
