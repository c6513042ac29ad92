"""Every ∂output/∂input of a recorded call, from as few backward passes as will do.

A backward pass from 1 at one entry of the outputs gives one row of the Jacobian J. Under `vmap`,
one pass gives many rows. The pass itself is the linear function u -> uᵀJ, whose own rows are the
columns of J: that is the shorter way if there are far fewer inputs than outputs.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ..node import data_of
from ..operands import Number, Shape, dtype_of, shape_of
from ..operands.kinds import all_samples
from ..ops import logic, reductions
from ..ops.elementwise import astype
from ..ops.indexing import getitem
from ..ops.shapes import concatenate, moveaxis, stack
from .batching.inputs import Samples, in_shape
from .batching.mapping import at_once
from .recorded import RecordedCall

ROOM = 1 << 23  # entries; the gradients of one pass, for all of its rows, take no more than this
# A batched op takes as long as this many plain ones on arrays, on floats, and on single entries.
ARRAY_OPS, FLOAT_OPS, ENTRIES = 4, 24, 10_000


def blocks(call: RecordedCall) -> list[list[Number]]:
    """For each output, its derivative with respect to each variable."""
    if _is_tall(call) and (found := _by_columns(call)) is not None:
        return found
    rows = _rows(call)
    return [
        [
            _block(part, span, shape_of(y) + shape_of(x))
            for part, x in zip(rows, call.variables, strict=True)
        ]
        for y, span in zip(call.outputs, _spans(call.outputs), strict=True)
    ]


def transposed(call: RecordedCall) -> RecordedCall:
    """u -> uᵀJ. It is linear, so pulling v back through it gives Jv, whatever u is."""
    ones = [np.ones(shape_of(y), dtype_of(y))[()] for y in call.outputs]
    backward = RecordedCall(call.pull, ones, "jvp")
    backward.gives_nodes = call.gives_nodes
    return backward


def _is_tall(call: RecordedCall) -> bool:
    """Whether the columns are worth recording the backward pass for. A user's rule may not let
    itself be recorded; and at a kink, a higher derivative depends on which pass it goes through."""
    spared = _count(call.outputs) - 3 * _count(call.variables)
    is_cheaper = spared * _count(call.order) > 2 * ENTRIES * len(call.order)
    return is_cheaper and not call.gives_nodes and not _has_users_rules(call)


def _by_columns(call: RecordedCall) -> list[list[Number]] | None:
    backward = transposed(call)
    # Only a pass from the outputs knows which zeros beside an infinite slope are exact.
    if not _are_finite(backward.outputs) or not _are_finite(columns := _rows(backward)):
        return None
    return [
        [
            astype(_block(part, span, shape_of(y) + shape_of(x), axis=-1), dtype_of(x))
            for x, span in zip(call.variables, _spans(call.variables), strict=True)
        ]
        for y, part in zip(call.outputs, columns, strict=True)
    ]


def _rows(call: RecordedCall) -> list[Number]:
    """For each variable, the gradients of all entries of the outputs, one after another."""
    height = _count(call.outputs)
    if not height:
        return [np.zeros((0, *shape_of(x)), dtype_of(x)) for x in call.variables]
    step = max(1, ROOM // (_count(call.order) + _count(call.variables) + height))
    chunks = [_chunk(call, range(i, min(i + step, height))) for i in range(0, height, step)]
    return chunks[0] if len(chunks) == 1 else list(map(concatenate, zip(*chunks, strict=True)))


def _chunk(call: RecordedCall, rows: range) -> list[Number]:
    on_arrays = sum(hasattr(x, "shape") for x in call.order)
    on_floats = len(call.order) - on_arrays
    is_quicker = len(rows) * (on_arrays / ARRAY_OPS + on_floats / FLOAT_OPS) >= len(call.order)
    # On nodes, a user's rule is given the nodes themselves, and may look at their numbers.
    if is_quicker and not (call.gives_nodes and _has_users_rules(call)):
        seeds = [Samples(u, shape_of(u)[1:], u is not None) for u in _units(call.outputs, rows)]
        found, failure = at_once(lambda *seed: call.pull(seed), len(rows), seeds)
        # A row's seed is 0 for the other outputs, where a pass of its own would not go at all.
        if failure is None and (len(seeds) == 1 or _are_finite(found)):
            return found  # type: ignore[no-any-return]
    each = [
        call.pull([u if u is None else u[0, ...] for u in _units(call.outputs, range(i, i + 1))])
        for i in rows
    ]
    return list(map(stack, zip(*each, strict=True)))


def _units(outputs: Sequence[Number], rows: range) -> list[Number]:
    """These rows of the identity, cut up among the outputs. None stands for a part that is 0."""
    units: list[Number] = []
    for y, span in zip(outputs, _spans(outputs), strict=True):
        if span.start < rows.stop and rows.start < span.stop and span:
            part = np.eye(len(rows), len(span), rows.start - span.start)
            units.append(part.reshape(len(rows), *shape_of(y)))
        else:
            units.append(None)
    return units


def _block(rows: Number, span: range, shape: Shape, axis: int = 0) -> Number:
    if not shape:
        return getitem(rows, key=(span.start,))
    if len(span) < len(rows):
        rows = getitem(rows, key=(slice(span.start, span.stop),))
    return in_shape(moveaxis(rows, 0, axis), shape)


def _spans(arrays: Sequence[Number]) -> list[range]:
    """Where the entries of each lie, if all are put in one row."""
    ends = itertools.accumulate((math.prod(shape_of(x)) for x in arrays), initial=0)
    return [range(a, b) for a, b in itertools.pairwise(ends)]


def _count(arrays: Sequence[Number]) -> int:
    return sum([math.prod(shape_of(x)) for x in arrays])


def _are_finite(arrays: Sequence[Number]) -> bool:
    with np.errstate(all="ignore"):
        total = sum(reductions.sum(all_samples(data_of(x))) for x in arrays)
    return bool(logic.isfinite(total))


def _has_users_rules(call: RecordedCall) -> bool:
    return any(x.op is not None and x.op.kind == "custom" for x in call.order)
