"""Loops follow the order in which entries lie in memory, as NumPy's do.

Images that keep their batch last pass through an activation or a norm without being turned round.
"""

from collections.abc import Sequence

from ..operands import Shape
from . import views
from .listing import Listing
from .program import Instruction, Layout, copy, dense

SHORTEST_RUN = 4  # entries; fewer neighbours than this are not worth following


def memory_order(x: Instruction) -> Shape | None:
    """The axes from the outermost in, if a loop along the last one would skip through memory."""
    strides = x.layout.strides
    long = [axis for axis, size in enumerate(x.shape) if size > 1]
    if len(x.shape) < 3 or not long or strides[long[-1]] == 1 or min(strides[a] for a in long) != 1:
        return None
    inner = min(long, key=strides.__getitem__)
    order = tuple(sorted(range(len(strides)), key=lambda axis: (axis == inner, -strides[axis])))
    return order if x.shape[inner] >= SHORTEST_RUN else None


def transposed(builder: Listing, x: Instruction, order: Shape) -> Instruction:
    """x with its axes in this order, once broadcasting has given it as many."""
    if not x.shape:
        return x
    missing = len(order) - len(x.shape)
    shape, strides = (1,) * missing + x.shape, (0,) * missing + x.layout.strides
    layout = Layout(x.layout.offset, tuple(strides[axis] for axis in order))
    return builder.view(x, tuple(shape[axis] for axis in order), layout)


def restored(builder: Listing, x: Instruction, order: Shape) -> Instruction:
    return transposed(builder, x, tuple(map(order.index, range(len(order)))))


def in_one_order(
    builder: Listing, sources: Sequence[Instruction], shape: Shape
) -> tuple[Shape, tuple[Instruction, ...]] | None:
    """A better order of the axes for an elementwise op, with its operands in that order."""
    whole = [x for x in sources if x.shape == shape and x.size <= x.base.size]
    order = next(filter(None, map(memory_order, whole)), None)
    if order is None:
        return None
    moved = {x: transposed(builder, x, order) for x in sources}
    strays = [x for x in whole if moved[x].layout.strides[-1] != 1]
    if not all(_as_columns(moved[x]) for x in strays):
        return None
    moved |= {x: copied(builder, moved[x]) for x in strays}
    return order, tuple(moved[x] for x in sources)


def _as_columns(x: Instruction) -> tuple[Shape, Layout] | None:
    """x as a matrix that is stored column by column, if it is one."""
    runs = views.runs(x.shape, x.layout.strides)
    if len(runs) != 2 or runs[0][1] != 1:
        return None
    shape, strides = zip(*runs, strict=True)
    return shape, Layout(x.layout.offset, strides)


def copied(builder: Listing, x: Instruction) -> Instruction:
    """x in memory of its own, row after row."""
    matrix = _as_columns(x)
    if matrix is None or x.size > x.base.size:
        return builder.add("map", copy, (x,), x.shape, x.dtype, x.dtype)
    turned = builder.add("transpose", None, (builder.view(x, *matrix),), matrix[0], x.dtype)
    return builder.view(turned, x.shape, dense(x.shape))
