"""An entry that was not selected adds exactly 0 to every gradient, whatever lies behind it.

Rules select by multiplying with a mask, as in `g * (x > 0)`. In IEEE arithmetic that 0 times an
infinite slope is NaN, and no rule drops a NaN, so it arrives at a leaf. Only then is it worth
asking where it came from: the pass runs again on `Marked` numbers, which keep such zeros exact.
A NaN that survives this is a gradient that cannot be computed.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from numpy import ndarray

from ..mode import mode
from ..node import Node, Record, data_of, is_tracked
from ..op import Op
from ..operands import Number, Operand, shape_of
from ..operands.kinds import all_samples
from ..ops import logic, reductions
from ..ops.indexing import getitem
from .basics import Gradients, Reader
from .marked import Marked, marked, unmarked
from .pinned import Pinned, pinned_after


def any_nan(gradients: Iterable[Number]) -> bool:
    """Whether these gradients may hold a NaN."""
    totals = []
    for g in gradients:
        if type(g) is float:
            if g != g:
                return True
        elif type(g) is not ndarray and isinstance(g := all_samples(data_of(g)), Operand):
            totals.append(reductions.sum(g) if shape_of(g) else g)
        elif logic.has_nan(g):
            return True
    return bool(totals) and _any_nan_when_traced(totals)


def _any_nan_when_traced(totals: list[Number]) -> bool:
    """Each question becomes a guard of the compiled function, so ask as few as possible."""
    if not getattr(mode.tracer, "has_met_nan", False):
        for i in range(0, 2 * len(totals) - 2, 2):  # a tree, whose sums need not wait in line
            totals.append(totals[i] + totals[i + 1])
        if not logic.isnan(totals[-1]):
            return False
    if mode.tracer is not None:
        mode.tracer.has_met_nan = True  # the second pass is always right, only slower
    return True


def leave_out(
    chain_rule: Callable[[Gradients, Reader], Gradients],
    order: Sequence[Node],
    seeds: Gradients,
    read: Reader | None,
) -> Gradients:
    """The gradients that `chain_rule(seeds, read)` gives, with dead entries left out."""
    found = chain_rule(marked_seeds(seeds), marked_records(order, read).__getitem__)
    return {node: unmarked(g) for node, g in found.items()}


def marked_seeds(seeds: Gradients) -> Gradients:
    """A seed selects too: a row of a Jacobian starts from 1 at one output, and 0 at the others."""
    return {
        node: Marked(g, True if is_tracked(g) else logic.not_equal(g, 0))
        for node, g in seeds.items()
    }


def marked_records(order: Sequence[Node], read: Reader | None) -> dict[Node, Record]:
    """Each node's record, with the zeros marked dead that are constant or pinned."""
    records: dict[Node, Record] = {}
    pinned: dict[Node | None, Number] = {}
    for node in order:
        if node.record is None:
            continue
        record = node.record if read is None else read(node)
        op, _, sources, values, params, out, _ = node.record
        operands = [
            x if source is None else Pinned(x, pinned.get(source, False))
            for source, x in zip(sources, values, strict=True)
        ]
        here = pinned[node] = pinned_after(op, operands, params, out)
        if op.kind != "custom":  # whose rules may need plain numbers
            values = [
                _with_marks(x, True if source is None else pinned.get(source, False))
                for source, x in zip(sources, record.values, strict=True)
            ]
            record = record._replace(values=values, out=_with_marks(record.out, here), work=None)
        records[node] = record if op is getitem else record._replace(op=_Marking(op, here))
    return records


def _with_marks(x: Number, fixed: Number) -> Number:
    return x if fixed is False else marked(x, logic.equal(fixed & logic.equal(x, 0), False))


class _Marking(Op):
    """An op whose rules always get a marked `g`, which is dead where it is 0 at a pinned entry.

    Softmax gives a masked logit a gradient of 0. That zero was computed, but it is exact.
    """

    def __init__(self, op: Op, pinned: Number) -> None:
        self._op, self._pinned = op, pinned

    def pullback(self, g: Number, *others: Any, **named: Any) -> list[Number]:
        g = g if type(g) is Marked else Marked(g, True)
        if self._pinned is not False:
            g = g * logic.equal(self._pinned & logic.equal(g, 0), False)
        return self._op.pullback(g, *others, **named)
