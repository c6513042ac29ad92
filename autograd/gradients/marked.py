"""A number that knows which of its zeros are exact.

A zero in a gradient is one of two things. It may have been computed, as 1 / inf is after an
overflow. Times an infinite slope it is then NaN, rightly: the true product is unknown. Or nothing
flows there at all: a mask did not select the entry, or a constant factor is 0. Such an entry is
*dead*, and stays 0 whatever it is multiplied by.

Rules are linear in `g`. So this needs to know only products, sums and the ops that move entries,
and every rule can run on it as it is. Any other op drops the marks, which can cost a NaN but
never gives a wrong number.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NoReturn

import numpy as np

from ..frontend.operators import ArrayMethods
from ..node import data_of
from ..op import Op
from ..operands import Number, Operand, Params, Shape, as_operand, dtype_of, peek, shape_of
from ..operands.kinds import all_samples, call_foreign
from ..ops import elementwise as e, indexing, logic, reductions, scans, shapes
from ..ops.carriers import MOVES, SCATTERS
from ..ops.matmul import matmul

# Ops that move entries about or add them up, with the operands that hold those entries.
SUMS = dict.fromkeys((reductions.sum_op, reductions.mean_op, scans.cumsum_op), slice(1))
CARRIERS = MOVES | SCATTERS | SUMS
PRODUCTS = (e.multiply, e.times, e.absorb)
SCALINGS = (e.divide, e.negative, e.cast, e.identity)  # of their first operand


class Wrapped(ArrayMethods[Any]):
    """Stands for `data` in an op, so that a subclass can carry a mask along with it."""

    __slots__ = ("data",)
    _rank = 15  # above a node's, since `data` may be a node
    data: Number

    @property
    def shape(self) -> Shape:
        return shape_of(self.data)

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.data)


class Marked(Wrapped):
    """`data`, which is exactly 0 wherever the mask `live` is false. The mask may broadcast."""

    __slots__ = ("live",)

    def __init__(self, data: Number, live: Number) -> None:
        self.data, self.live = data, live

    def _apply(self, op: Op, operands: Sequence[Number], params: Params) -> Number:
        live = live_after(op, operands, params)
        if op is matmul:
            return Marked(_matmul(*operands), live)
        out = op(*map(unmarked, operands), **params)
        if live is None:
            return out
        multiplies = live is not True and (op in PRODUCTS or op is e.divide)
        return Marked(e.absorb(live, out) if multiplies else out, live)

    def _call(self, function: Callable[..., Number], operands: Sequence[Number]) -> Number:
        """Run a user's rule. If it cannot take the marks, it runs without them."""

        def with_marks(live: Number, *plain: Number) -> tuple[Number, Number]:
            given = [Marked(x, live) if i == position else x for i, x in enumerate(plain)]
            try:
                part = as_operand(function(*given), function.__name__)
            except Exception:  # a rule that is at fault will raise again
                reached = reductions.any(live)
                return e.absorb(reached, as_operand(function(*plain), function.__name__)), reached
            return unmarked(part), part.live if type(part) is Marked else True

        position = next(i for i, x in enumerate(operands) if x is self)
        with_marks.__name__ = function.__name__
        return Marked(*call_foreign(with_marks, [self.live, *map(unmarked, operands)]))

    def _peek(self) -> Number:
        return peek(self.data)

    def __bool__(self) -> bool:
        return bool(self.data)

    def copy(self) -> Number:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a marked gradient cannot be kept")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a marked gradient cannot become a NumPy array")


def unmarked(x: Number) -> Number:
    return x.data if type(x) is Marked else x


def marked(x: Number, live: Number) -> Number:
    """x with this mask, unless the mask is plainly true everywhere."""
    return x if not isinstance(live, Operand) and np.all(live) else Marked(x, live)


def live_of(x: Number) -> Number:
    """Which entries are live. A mask's false entries are dead: that is how rules select."""
    return x.live if type(x) is Marked else x if dtype_of(x).kind == "b" else True


def live_after(op: Op, operands: Sequence[Number], params: Params) -> Number:
    """Which entries of an op's result are live; None for an op that this knows nothing of."""
    if op in PRODUCTS:
        return reduce(_both, map(live_of, operands))
    if op in SCALINGS:
        return live_of(operands[0])
    if op is e.add or op is e.subtract:
        return reduce(operator.or_, map(live_of, operands))
    if op is matmul:
        return matmul(*[ones_where(live_of(x), x) for x in operands]) > 0
    if op is e.where:
        return e.where(unmarked(operands[0]), *map(_live_of_filler, operands[1:]))
    if op in CARRIERS:
        live = _live_of_filler if op is indexing.replace else live_of
        return carried(op, operands, params, [live(x) for x in operands])
    return None


def carried(op: Op, operands: Sequence[Number], params: Params, masks: Sequence[Number]) -> Number:
    """Where the entries under these masks end up: the op itself moves the masks."""
    inputs = [unmarked(x) for x in operands]
    for i in range(len(inputs))[CARRIERS[op]]:
        inputs[i] = ones_where(masks[i], inputs[i])
    return op(*inputs, **params) > 0


def _both(a: Number, b: Number) -> Number:
    return b if a is True else a if b is True else a & b


def _live_of_filler(x: Number) -> Number:
    """The 0 of `where(mask, g, 0)` is dead, as a constant is."""
    return live_of(x if isinstance(x, Operand) else marked(x, logic.not_equal(x, 0)))


def ones_where(mask: Number, like: Number) -> Number:
    return shapes.broadcast_op(e.astype(mask, np.float32), shape=shape_of(like))


def _matmul(a: Number, b: Number) -> Number:
    """a @ b, leaving out each term that has a dead factor."""
    x, y = unmarked(a), unmarked(b)
    product = matmul(x, y)
    if not logic.has_nan(all_samples(data_of(product))):
        return product
    good_x, good_y = logic.isfinite(x), logic.isfinite(y)
    spoilt = matmul(ones_where(~good_x, x), ones_where(live_of(b), y))
    spoilt = spoilt + matmul(ones_where(live_of(a), x), ones_where(~good_y, y))
    return e.where(spoilt > 0, product, matmul(e.where(good_x, x, 0), e.where(good_y, y, 0)))
