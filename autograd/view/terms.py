"""A kind of number that remembers how it was computed. Given to an op's rule, it is a formula."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from ..frontend.operators import ArrayMethods
from ..node import data_of
from ..op import Op
from ..operands import Number, Params, Shape, dtype_of, shape_of
from ..ops import elementwise as ew, indexing, logic, reductions, shapes

MAX_DEPTH = 50
MAX_KEY = 50_000

# These guard against 0 * inf, or only say how the entries are stored: no formula mentions them.
SILENT = {ew.absorb: 1, ew.cast: 0, ew.identity: 0, logic.constant: 0, shapes.broadcast_op: 0}


class Term(ArrayMethods[Any]):
    """A named quantity, a literal (no op and no name), or an op on terms; with its value.

    A pair of names (y, x) stands for ∂y/∂x. Terms that are written alike have the same `key`.
    """

    _rank = 30  # above a node's, so that a rule's formula is never recorded

    def __init__(
        self,
        value: Number,
        name: str | tuple[str, str] | None = None,
        op: Op | None = None,
        args: Sequence[Term] = (),
        params: Params | None = None,
    ) -> None:
        self.value, self.name, self.op = value, name, op
        self.args, self.params = tuple(args), params or {}
        self.depth: int = 1 + max((arg.depth for arg in args), default=0)
        self.key: str = repr(name or value) if op is None else f"{op.name}{self.params}"
        self.key += f"({','.join(arg.key for arg in args)})"

    @property
    def shape(self) -> Shape:
        return shape_of(self.value)

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.value)

    @property
    def literal(self) -> float | None:
        """The number, if this term is just one number, or one number repeated."""
        if self.op is not None or self.name is not None or not np.size(self.value):
            return None
        first = np.asarray(self.value).flat[0]
        return float(first) if np.all(self.value == first) else None

    def _peek(self) -> Number:
        return self.value

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a term is not an array")

    def __bool__(self) -> bool:
        return bool(self.value)  # a rule with an `if` shows the branch that it takes here

    def _apply(self, op: Op, operands: Sequence[Number], params: Params) -> Term:
        args = [as_term(x) for x in operands]
        if any(arg.depth > MAX_DEPTH or len(arg.key) > MAX_KEY for arg in args):
            raise OverflowError("the formula is too long")
        value = op(*[arg.value for arg in args], **params)
        if (same := _unchanged_operand(op, args, value)) is not None:
            return Term(value, same.name, same.op, same.args, same.params)
        if all(arg.literal is not None for arg in args) and op in (ew.negative, *RESHAPING):
            return Term(value)
        if op is ew.abs_slope:  # its second input only matters to a higher derivative
            op, args = logic.sign, args[:1]
        if op is reductions.direction:
            op = ew.divide
        if op is ew.power_log and params["n"] == 1:
            return Term(value, None, ew.multiply, [ew.power(*args), ew.log(args[0])])
        if op is ew.times or op is ew.multiply:
            op = ew.multiply
            for factor, other in (args, args[::-1]):
                if factor.literal == -1:
                    return Term(value, None, ew.negative, [other])
        return Term(value, None, op, args, params)


RESHAPING = (shapes.reshape_op, shapes.transpose_op, indexing.getitem)


def _unchanged_operand(op: Op, args: Sequence[Term], value: Number) -> Term | None:
    """The operand that says as much as the whole: the x of 1 * x."""
    if op in SILENT:
        return args[SILENT[op]]
    if op in (ew.multiply, ew.times) and args[0].literal == 1:
        return args[1]
    if op in (ew.multiply, ew.times, ew.divide, ew.power) and args[1].literal == 1:
        return args[0]
    if op is shapes.reshape_op and args[0].shape == shape_of(value):
        return args[0]
    return None


def as_term(x: Number) -> Term:
    """A term itself; a plain number or array as a literal."""
    return x if isinstance(x, Term) else Term(data_of(x))
