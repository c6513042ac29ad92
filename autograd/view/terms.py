"""A kind of number that remembers how it was computed. Given to an op's rule, it is a formula."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from ..frontend.operators import ArrayMethods
from ..fused.sigmoid_ops import complement, sigmoid_op
from ..node import data_of
from ..op import Formula, Op
from ..operands import Number, Params, Shape, dtype_of, quiet, shape_of
from ..ops import (
    elementwise as ew,
    indexing,
    logic,
    matmul,
    reductions,
    shapes,
    special,
    trigonometry,
)

MAX_DEPTH = 50
MAX_KEY = 50_000

# These guard against 0 * inf, or only say how the entries are stored: no formula mentions them.
SILENT = {ew.absorb: 1, ew.cast: 0, ew.identity: 0, logic.constant: 0, shapes.broadcast_op: 0}

# These are arranged for accuracy, or for their limits. A formula shows what they stand for.
PLAINLY: dict[Op, Formula] = {
    reductions.direction: ew.divide,
    special.ratio: ew.divide,
    special.lead: ew.subtract,
    special.bell: lambda x: ew.exp(-(x**2)),
    trigonometry.one_minus_square: lambda x: 1 - x**2,
    complement: lambda z, _: sigmoid_op(-z),
    ew.abs_slope: lambda x, _: logic.sign(x),
    ew.power_log: lambda a, b, n: a**b * ew.log(a) ** n,
}

ones = Op("ones", lambda shape: np.ones(shape))


class Term(ArrayMethods[Any]):
    """A named quantity, a literal (no op and no name), or an op on terms; with its value.

    A pair of names (y, x) stands for ∂y/∂x, and a third word says along which path. Terms that
    are written alike have the same `key`.
    """

    _rank = 30  # above a node's, so that a rule's formula is never recorded

    def __init__(
        self,
        value: Number,
        name: str | tuple[str, ...] | None = None,
        op: Op | None = None,
        args: Sequence[Term] = (),
        params: Params | None = None,
    ) -> None:
        self.value, self.name, self.op = value, name, op
        self.args, self.params = tuple(args), params or {}
        self.stretched: Shape | None = None  # its shape before a broadcast that is left unsaid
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
            term = Term(value, same.name, same.op, same.args, same.params)
            term.stretched = _printed_shape(same)
            return term
        if all(arg.literal is not None for arg in args) and op in (ew.negative, *RESHAPING):
            return Term(value)
        if op in (*RESHAPING, matmul.matmul, reductions.sum_op):  # these count each copy
            args = [in_full_shape(arg, arg.shape) for arg in args]
        if op in PLAINLY:
            return made_by(op, args, params, value)
        if op is ew.divide and (mean := _as_mean(args[0], args[1], value)) is not None:
            return mean
        if op is ew.subtract and (centred := _without_shift(args[0], args[1], value)) is not None:
            return centred
        if op is ew.times or op is ew.multiply:
            op = ew.multiply
            for factor, other in (args, args[::-1]):
                if factor.literal == -1:
                    return Term(value, None, ew.negative, [other])
        return Term(value, None, op, args, params)


RESHAPING = (shapes.reshape_op, shapes.transpose_op, indexing.getitem)


@quiet
def made_by(op: Op, args: Sequence[Term], params: Params, value: Number) -> Term:
    """One step as a term, in functions that a reader knows."""
    if op not in PLAINLY and op is not ew.absorb:
        return Term(value, None, op, args, params)
    plain = PLAINLY[op](*args, **params) if op in PLAINLY else args[1]
    return Term(value, plain.name, plain.op, plain.args, plain.params)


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


def _as_mean(total: Term, count: Term, value: Number) -> Term | None:
    """Σ(x) / n, if x has n entries along the sum."""
    if total.op is not reductions.sum_op or total.name is not None:
        return None
    n = math.prod(total.args[0].shape[axis] for axis in total.params["axis"])
    if count.literal != n:
        return None
    if (x := _spread_by(total)) is not None:
        return Term(value, None, reductions.var_op, [x], {**total.params, "ddof": 0})
    return Term(value, None, reductions.mean_op, total.args, total.params)


def _spread_by(total: Term) -> Term | None:
    """x, if the total is Σ (x − mean(x))²: the mean of that is var(x)."""
    (square,) = total.args
    if square.op is not ew.multiply or square.args[0].key != square.args[1].key:
        return None
    if square.args[0].op is not ew.subtract:
        return None
    x, mean = square.args[0].args
    centred = mean.op is reductions.mean_op and mean.args[0].key == x.key
    return x if centred and mean.params["axis"] == total.params["axis"] else None


def _without_shift(x: Term, mean: Term, value: Number) -> Term | None:
    """(x − c) − mean(x − c) is x − mean(x). Rules subtract a c only to keep their digits."""
    if mean.op is not reductions.mean_op or x.op is not ew.subtract or mean.args[0].key != x.key:
        return None
    x, shift = x.args
    if len(shift.shape) != len(x.shape) or any(shift.shape[a] > 1 for a in mean.params["axis"]):
        return None
    return Term(value, None, ew.subtract, [x, reductions.mean_op(x, **mean.params)])


def _printed_shape(term: Term) -> Shape:
    """The shape that a reader would find: smaller than the term's, if a broadcast is left out."""
    if term.literal is not None:
        return ()
    if term.op is not None and term.name is None and term.op.elementwise:
        return np.broadcast_shapes(*map(_printed_shape, term.args))
    return term.shape if term.stretched is None else term.stretched


def in_full_shape(term: Term, shape: Shape) -> Term:
    """The term as an array of this shape, with a factor of ones if it is only repeated to that."""
    if math.prod(_printed_shape(term)) >= math.prod(shape):
        return term
    factor = Term(np.ones(shape, term.dtype), None, ones, (), {"shape": shape})
    if term.literal == 1:
        return factor
    return Term(term.value * factor.value, None, ew.multiply, [term, factor])


def as_term(x: Number) -> Term:
    """A term itself; a plain number or array as a literal."""
    return x if isinstance(x, Term) else Term(data_of(x))
