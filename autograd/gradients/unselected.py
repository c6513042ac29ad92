"""An entry that was not selected adds exactly 0 to every gradient, whatever lies behind it.

Rules select by multiplying with a mask, as in `g * (x > 0)`. In IEEE arithmetic that 0 times an
infinite slope is NaN, and no rule drops a NaN, so it arrives at a leaf. Only then is it worth
asking where it came from: the pass runs again on `Marked` numbers, which keep such zeros exact.
A NaN that survives this is a gradient that cannot be computed.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

from numpy import ndarray

from ..mode import mode
from ..node import Node, Record, data_of, is_tracked
from ..op import Op
from ..operands import Number, Operand, Params, shape_of
from ..ops import logic, reductions
from ..ops.indexing import getitem
from .basics import Gradients, Reader
from .marked import CARRIERS, Marked, carried, constant, live_after, marked, unmarked


def any_nan(gradients: Iterable[Number]) -> bool:
    """Whether these gradients may hold a NaN."""
    totals = []
    for g in gradients:
        if type(g) is float:
            if g != g:
                return True
        elif type(g) is not ndarray and isinstance(g := data_of(g), Operand):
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
    """Each node's record, with the zeros marked that do not depend on any leaf.

    Those are the zeros of the constants, and what the forward pass made of them: `mask * x` is a
    constant 0 wherever the mask is false.
    """
    records: dict[Node, Record] = {}
    live: dict[Node, Number] = {}
    fixed: dict[Node, Number] = {}
    for node in order:
        if node.record is None:
            continue
        record = records[node] = node.record if read is None else read(node)
        op, _, sources, values, params, out, _ = record
        if op.kind == "custom":  # its rules may need plain numbers
            continue
        pairs = list(zip(sources, values, strict=True))
        values = [
            constant(x) if source is None else marked(x, live.get(source)) for source, x in pairs
        ]
        told = [x if type(x) is Marked else Marked(x, True) for x in values]
        live[node] = live_after(op, told, params)
        masks = [logic.isinf(x) if source is None else fixed.get(source) for source, x in pairs]
        fixed[node] = _fixed_infinities(record, masks)
        if fixed[node] is not None and op is not getitem:
            op = _FlatWhere(op, fixed[node])
        records[node] = record._replace(
            op=op, values=values, out=marked(out, live[node]), work=None
        )
    return records


def _fixed_infinities(record: Record, masks: list[Number]) -> Number:
    """Where a result is infinite because a constant is, as `scores + mask` is; None if nowhere."""
    some = [x for x in masks if x is not None and (isinstance(x, Operand) or reductions.any(x))]
    if some and record.op.elementwise:
        return reduce(operator.or_, some) & logic.isinf(record.out)
    if some and record.op in CARRIERS:
        masks = [False if mask is None else mask for mask in masks]
        return carried(record.op, record.values, record.params, masks) & logic.isinf(record.out)
    return None


class _FlatWhere(Op):
    """An op whose result is a fixed infinity in some entries: a masked logit, say.

    Softmax gives such an entry a gradient of 0. That zero was computed, but it is exact.
    """

    def __init__(self, op: Op, fixed: Number) -> None:
        super().__init__(op.name, op.forward, *op.rules)
        self._op, self._fixed = op, fixed

    def pullback(
        self,
        g: Number,
        out: Number,
        inputs: Sequence[Number],
        params: Params,
        wanted: Sequence[Any],
        work: Any = None,
    ) -> list[Number]:
        flowing = logic.equal(self._fixed & logic.equal(g, 0), False)
        return self._op.pullback(g * flowing, out, inputs, params, wanted, work)
