"""A backward pass in which some nodes take their turn in another way."""

from collections.abc import Callable, Sequence
from typing import Any

from ..node import Record
from ..op import Op
from ..operands import Number, Params

# Given the gradient that arrives and the sources that need one, gives a part for each source.
Turn = Callable[[Number, Sequence[Any]], list[Number]]


class _Altered(Op):
    def __init__(self, op: Op, turn: Turn) -> None:
        vars(self).update(vars(op))
        self._turn = turn

    def pullback(
        self,
        g: Number,
        out: Number,
        inputs: Sequence[Number],
        params: Params,
        wanted: Sequence[Any],
        work: Any = None,
    ) -> list[Number]:
        return self._turn(g, wanted)


def altered(
    record: Record,
    before: Callable[[Number], Number] = lambda g: g,
    after: Callable[[Number], Number] = lambda part: part,
) -> Record:
    """The record, with `before` applied to its node's gradient, and `after` to what it sends on."""

    def turn(g: Number, wanted: Sequence[Any]) -> list[Number]:
        op, _, _, values, params, out, work = record
        parts = op.pullback(before(g), out, values, params, wanted, work)
        return [part if part is None else after(part) for part in parts]

    return record._replace(op=_Altered(record.op, turn))
