"""Finds the zeros and infinities of the forward pass that no leaf can move.

`mask * x` is pinned at 0 wherever the mask is false. `scores + mask` is pinned at -inf, and its
softmax at 0. A zero or an infinity that was merely computed, by an overflow say, is not pinned.
"""

import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np

from ..op import Op
from ..operands import Number, Operand, Params
from ..ops import elementwise as e, logic
from ..ops.matmul import matmul
from .marked import CARRIERS, PRODUCTS, Wrapped, carried, ones_where


class Pinned(Wrapped):
    """Numbers that depend on a leaf, except where `mask` holds. Anything else is a constant."""

    __slots__ = ("mask",)

    def __init__(self, data: Number, mask: Number = False) -> None:
        self.data, self.mask = data, mask

    def _apply(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        out = op(*map(_data, operands), **params)
        return Pinned(out, pinned_after(op, operands, params, out)) if op.rules else out


def pinned_after(op: Op, operands: Sequence[Number], params: Params, out: Number) -> Number:
    """Where `out`, the result of the op, is pinned; False if nowhere, or if that is not known."""
    values = [_data(x) for x in operands]
    fixed = [x.mask if type(x) is Pinned else True for x in operands]
    pinned = [_extreme(x) if mask is True else mask for x, mask in zip(values, fixed, strict=True)]
    if op.kind == "custom" or not any(isinstance(x, Operand) or np.any(x) for x in pinned):
        return False
    if op is e.where:
        found = e.where(values[0], *fixed[1:]) != 0
    elif op.elementwise:
        found = reduce(operator.and_, fixed)
        if op in PRODUCTS:
            found = found | pinned[0] | pinned[1]
        elif op is e.divide:
            found = found | pinned[0]
        elif op is e.add or op is e.subtract:
            found = (
                found | (pinned[0] & logic.isinf(values[0])) | (pinned[1] & logic.isinf(values[1]))
            )
    elif op in CARRIERS:
        found = ~carried(op, values, params, [logic.equal(mask, False) for mask in fixed])
    elif op is matmul:
        free = (
            logic.equal(mask & logic.equal(x, 0), False)
            for mask, x in zip(pinned, values, strict=True)
        )
        found = matmul(*map(ones_where, free, values)) == 0
        (a, b), (p, q) = values, pinned  # and one infinite factor makes its sums infinite
        found = found | (matmul(ones_where(p & logic.isinf(a), a), ones_where(True, b)) > 0)
        found = found | (matmul(ones_where(True, a), ones_where(q & logic.isinf(b), b)) > 0)
    elif op.kind == "fused" and len(operands) == 1:  # softmax and its kin are written in ops
        found = op.evaluate(operands, params).mask
    else:
        return False
    return found & _extreme(out)


def _data(x: Number) -> Number:
    return x.data if type(x) is Pinned else x


def _extreme(x: Number) -> Number:
    return logic.equal(x, 0) | logic.isinf(x)
