"""The kind of number on which ops and their rules give SymPy expressions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
import sympy
from sympy import Expr, S, Tuple

from ..frontend.operators import ArrayMethods
from ..op import Op
from ..operands import Number, Params, Shape, dtype_of, shape_of
from ..ops import elementwise as ew, indexing, logic, matmul, reductions, shapes
from ..view.terms import PLAINLY
from .arrays import (
    Chosen,
    Greater,
    Held,
    Holds,
    Largest,
    Lesser,
    MatrixProduct,
    Moved,
    Positions,
    Smallest,
    Summed,
    Unknown,
    Where,
)
from .symbols import Symbols

Layout = tuple[int, ...]  # for each axis of an array, the axis of its expression; 0 for none


def _equal(a: Expr, b: Expr) -> Expr:
    for label, classes in ((a, b), (b, a)):
        counts = classes.args[0] if isinstance(classes, Moved) else classes
        if isinstance(counts, Positions) and not label.has(Positions):
            return Chosen(label, classes)
    return _holds(a - b, 0, 1, 0)


def _holds(u: Expr, *signs: int) -> Expr:
    return S(signs[int(sympy.sign(u)) + 1]) if u.is_Rational else Holds(u, *signs)


ENTRYWISE: dict[Op, Callable[..., Expr]] = {
    ew.add: lambda a, b: a + b,
    ew.subtract: lambda a, b: a - b,
    ew.multiply: lambda a, b: a * b,
    ew.times: lambda a, b: a * b,
    ew.absorb: lambda factor, product: product,
    ew.divide: lambda a, b: a / b,
    ew.power: lambda a, b: a**b,
    ew.negative: lambda x: -x,
    ew.absolute: lambda x: sympy.Abs(x, evaluate=False),
    ew.exp: sympy.exp,
    ew.expm1: lambda x: sympy.exp(x) - 1,
    ew.log: sympy.log,
    ew.log1p: lambda x: sympy.log(1 + x),
    ew.sqrt: sympy.sqrt,
    ew.sin: sympy.sin,
    ew.cos: sympy.cos,
    ew.tanh: sympy.tanh,
    ew.sech2: lambda x: 1 - sympy.tanh(x) ** 2,
    ew.relu: lambda x: Greater(x, 0),
    ew.maximum: Greater,
    ew.minimum: Lesser,
    ew.where: Where,
    logic.constant: Held,
    logic.sign: lambda x: sympy.sign(x, evaluate=False),
    logic.less: lambda a, b: _holds(a - b, 1, 0, 0),
    logic.less_equal: lambda a, b: _holds(a - b, 1, 1, 0),
    logic.greater: lambda a, b: _holds(a - b, 0, 0, 1),
    logic.exceeds: lambda a, b: _holds(a - b, 0, 0, 1),
    logic.greater_equal: lambda a, b: _holds(a - b, 0, 1, 1),
    logic.equal: _equal,
    logic.not_equal: lambda a, b: 1 - _equal(a, b),
}
OF_TRUTHS: dict[Op, Callable[..., Expr]] = {  # a truth is 0 or 1
    logic.bitwise_and: lambda a, b: a * b,
    logic.bitwise_or: lambda a, b: a + b - a * b,
    ew.add: lambda a, b: a + b - a * b,
    logic.invert: lambda a: 1 - a,
    logic.equal: lambda a, b: a * b + (1 - a) * (1 - b),
    logic.not_equal: lambda a, b: a + b - 2 * a * b,
}
REDUCTIONS = {reductions.sum_op: Summed, reductions.max_op: Largest, reductions.min_op: Smallest}


class Symbolic(ArrayMethods[Any]):
    """An expression, with its numbers in one run.

    Reshaping and transposing change only the `layout`. So a sum over each row stays a column in
    the expression whether or not f keeps its axis, and no formula is cluttered with reshapes.
    """

    _rank = 30

    def __init__(self, symbols: Symbols, expr: Expr, value: Number, layout: Layout | None = None):
        self.symbols, self.expr, self.value = symbols, expr, value
        axes = range(-self.ndim, 0) if layout is None else layout
        self.layout = tuple(axis if axis in symbols.axes(expr) else 0 for axis in axes)

    @property
    def shape(self) -> Shape:
        return shape_of(self.value)

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.value)

    def __bool__(self) -> NoReturn:
        raise TypeError("a symbol has no one truth")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a symbol is not an array")

    def laid_out(self, layout: Layout | None = None) -> Expr:
        """The expression with its axes where `layout` has them; by default, as the array does."""
        places = tuple(range(-self.ndim, 0)) if layout is None else layout
        pairs = zip(reversed(places), reversed(self.layout), strict=False)
        sources = {place: axis for place, axis in pairs if axis}
        if layout is not None and all(place == axis for place, axis in sources.items()):
            return self.expr
        return self.symbols.moved(
            self.expr, [sources.get(p, 0) for p in range(min(places, default=0), 0)]
        )

    def _apply(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        symbols = self.symbols
        args = [x if isinstance(x, Symbolic) else constant(symbols, x) for x in operands]
        args = [x._as_truth() for x in args] if op.elementwise else args
        value, x = op(*[x.value for x in args], **params), args[0]
        shape = shape_of(value)
        if op is logic.constant and x.dtype.kind != "f":  # labels have no gradient to lose
            return x
        truths = all(x.dtype == bool for x in args)
        if (formula := (truths and OF_TRUTHS.get(op)) or ENTRYWISE.get(op)) is not None:
            layout = _common_layout(args, len(shape))
            return Symbolic(symbols, formula(*[x.laid_out(layout) for x in args]), value, layout)
        if op is shapes.broadcast_op or (
            op is ew.cast and _loses_nothing(x.dtype, dtype_of(value))
        ):
            return Symbolic(symbols, x.expr, value, (0,) * (len(shape) - x.ndim) + x.layout)
        if op is shapes.transpose_op:
            return Symbolic(symbols, x.expr, value, tuple(x.layout[a] for a in params["axes"]))
        if _only_moves_ones(op, x.shape, shape, params):
            axes = iter(axis for axis, n in zip(x.layout, x.shape, strict=True) if n != 1)
            return Symbolic(
                symbols, x.expr, value, tuple(0 if n == 1 else next(axes) for n in shape)
            )
        if op in PLAINLY:
            return PLAINLY[op](*args)
        if op in REDUCTIONS:
            return x._reduced(REDUCTIONS[op], value, **params)
        if op is matmul.matmul:
            return _matrix_product(x, args[1], value)
        if op.elementwise and op.kind in ("derived", "fused"):
            return op.evaluate(args, params)
        name = symbols.function(
            op.name, (op, repr(params)), partial(op, **params) if params else op
        )
        symbols.details[name] = _options(params)
        return unknown(name, args, value, op.elementwise)

    def _as_truth(self) -> Symbolic:
        """A mask as a condition, so that what it leaves out is kept apart from the rest."""
        if self.dtype != bool or not self.expr.is_Symbol:
            return self
        return Symbolic(self.symbols, Holds(self.expr, 1, 0, 1), self.value, self.layout)

    def _reduced(self, kind: Any, value: Number, axis: Shape, keepdims: bool) -> Symbolic:
        sizes = self.symbols.lengths(self.shape)
        lengths = {self.layout[a] or 1 + a: sizes[a] for a in axis}  # no expression has axis 1
        layout = [
            0 if a in axis else own
            for a, own in enumerate(self.layout)
            if keepdims or a not in axis
        ]
        return Symbolic(
            self.symbols, self.symbols.reduced(kind, self.expr, lengths), value, tuple(layout)
        )


def constant(symbols: Symbols, value: Number) -> Symbolic:
    """Plain numbers: one number, perhaps repeated; 0, 1, 2, ...; or an array with a name."""
    x = np.asarray(value)
    if x.size and (x == x.flat[0]).all():
        return Symbolic(symbols, symbols.number(float(x.flat[0])), value)
    if x.dtype.kind in "iu" and x.ndim == 1 and np.array_equal(x, range(x.size)):
        return Symbolic(symbols, Positions(*symbols.lengths(x.shape)), value)
    return named_constant(symbols, value)


def named_constant(symbols: Symbols, value: Number, name: str | None = None) -> Symbolic:
    symbol = symbols.new("c", theirs=name, shape=symbols.lengths(shape_of(value)))
    symbols.arrays[symbol] = value
    return Symbolic(symbols, symbol, value)


def unknown(name: Expr, args: Sequence[Symbolic], value: Number, entrywise: bool) -> Symbolic:
    """A function that algebra knows only by name."""
    symbols = args[0].symbols
    if entrywise:
        layout = _common_layout(args, len(shape_of(value)))
        return Symbolic(
            symbols, Unknown(name, (), *[x.laid_out(layout) for x in args]), value, layout
        )
    all_shapes = [symbols.lengths(shape_of(x)) for x in (value, *args)]
    return Symbolic(
        symbols, Unknown(name, Tuple(*all_shapes), *[x.laid_out() for x in args]), value
    )


def _common_layout(args: Sequence[Symbolic], ndim: int) -> Layout:
    """That of the operand with the most axes, or else of the newest; the others must fit in."""
    layout = [0] * ndim
    for x in sorted(args, key=lambda x: (-np.count_nonzero(x.layout), -x.symbols.age(x.expr))):
        for place, axis in enumerate(x.layout, -x.ndim):
            if axis and not layout[place]:
                if axis in layout:
                    return tuple(range(-ndim, 0))
                layout[place] = axis
    return tuple(layout)


def _loses_nothing(before: np.dtype[Any], after: np.dtype[Any]) -> bool:
    return bool(after.kind == "f" or before.kind == "b" or {before.kind, after.kind} <= {"i", "u"})


def _only_moves_ones(op: Op, before: Shape, after: Shape, params: Params) -> bool:
    if op is indexing.getitem:  # which rules use for that, as in g[..., None]
        if any(isinstance(part, slice) and part != slice(None) for part in params["key"]):
            return False
    elif op is not shapes.reshape_op:
        return False
    return [n for n in before if n != 1] == [n for n in after if n != 1]


def _matrix_product(a: Symbolic, b: Symbolic, value: Number) -> Number:
    if a.ndim == b.ndim == 1:
        return (a * b).sum()
    if a.ndim == b.ndim == 2:  # a rule makes a row or a column of a vector, and we write Xᵀ g
        row, column = (len(a.symbols.shape(x.expr)) < 2 for x in (a, b))
        if row and a.shape[0] == 1 < b.shape[1]:
            return (b.T @ a[0])[None]
        if column and b.shape[1] == 1 < a.shape[0]:
            return (a @ b[:, 0])[:, None]
    sizes = [Tuple(*a.symbols.lengths(x.shape)) for x in (a, b)]
    return Symbolic(a.symbols, MatrixProduct(a.laid_out(), b.laid_out(), *sizes), value)


def _options(params: Params) -> str:
    """[1:, 0] for an index, and axis=0 for an axis."""

    def part(p: Any) -> str:
        if not isinstance(p, slice):
            return "…" if p is Ellipsis or p == indexing.ARRAY else str(p)
        bounds = (p.start, p.stop, p.step)[: 2 if p.step is None else 3]
        return ":".join("" if bound is None else str(bound) for bound in bounds)

    keys = params.get("keys", [params["key"]] if "key" in params else [])
    others = [f"{name}={params[name]}" for name in ("axis", "shape") if name in params]
    return ", ".join([f"[{', '.join(map(part, key))}]" for key in keys] or others)
