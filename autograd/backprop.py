"""The backward pass: the chain rule, applied once to each node, from the loss to the leaves."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from .gradients import slices, unselected
from .gradients.basics import NOTHING, Gradients, Reader, deliver, seed
from .node import Node, Record, topological_order
from .operands import Number, Shape, quiet, shape_of
from .operands.ieee import as_numpy_floats
from .ops.elementwise import in_type_of
from .ops.indexing import getitem
from .ops.reductions import sum_op
from .ops.shapes import broadcast_op


def backward(loss: Node, gradient: Number = None) -> None:
    """Set `.grad` on every node behind `loss`. If a rule raises, no `.grad` changes."""
    order = topological_order([loss])
    seeds = {loss: seed(loss, gradient)}  # d loss / d loss = 1
    deliver(backpropagate(order, seeds, [node for node in order if node.op is None]))


def backpropagate(
    order: list[Node], seeds: Gradients, leaves: Collection[Node], read: Reader | None = None
) -> Gradients:
    """The gradient of each node in `order`."""
    gradients = chain_rule(order, seeds, read)
    # A NaN may have come from a branch that was not taken, as in where(x > 0, sqrt(x), 0) at -1.
    if unselected.any_nan([gradients[leaf] for leaf in leaves]):
        return unselected.leave_out(partial(chain_rule, order), order, seeds, read)
    return gradients


def chain_rule(order: list[Node], seeds: Gradients, read: Reader | None) -> Gradients:
    """By a node's turn, all that use it have had theirs, so its own gradient is complete."""
    gradients = dict.fromkeys(order, NOTHING)
    gradients.update(seeds)
    for node in reversed(order):
        node._pass_back(gradients, read)
    return gradients


@quiet
def pass_back(node: Node, gradients: Gradients, read: Reader | None) -> None:
    """One node's turn: add its contribution to the gradient of each of its sources."""
    g = gradients[node] = slices.complete(gradients[node])
    if node.record is None or g is NOTHING:
        return
    record = node.record if read is None else read(node)
    sources = [source if source in gradients else None for source in record.sources]
    if record.op is getitem:
        return slices.set_aside(record, g, gradients)
    for source, part in zip(sources, contributions(record, g, sources), strict=True):
        if source is not None and part is not None:
            # A node that is used twice gets the sum. Never +=: `add` gives both inputs one array.
            gradients[source] = part if gradients[source] is NOTHING else gradients[source] + part


def contributions(record: Record, g: Number, sources: Sequence[Node | None]) -> list[Number]:
    """What the op's rules make of `g`, for each of these sources (or None)."""
    op, _, _, values, params, out, work = record
    params = params if work is None else {**params, "work": work}
    try:
        parts = op.pullback(g, out, values, params, sources)
    except (ZeroDivisionError, OverflowError):  # Python refuses 1 / 0.0, which is inf
        g, out, *values = as_numpy_floats([g, out, *values])
        parts = op.pullback(g, out, values, params, sources)
    return [
        None if source is None or part is None else conform(part, source)
        for part, source in zip(parts, sources, strict=False)
    ]


def conform(gradient: Number, node: Node) -> Number:
    """A gradient in the shape and the float type of its node."""
    if shape_of(gradient) != (shape := shape_of(node)):
        gradient = unbroadcast(gradient, shape)
    return in_type_of(gradient, node)


def unbroadcast(gradient: Number, shape: Shape) -> Number:
    """An input that was repeated, as a bias is for each row, gets the sum over its copies."""
    new_axes = tuple(range(len(shape_of(gradient)) - len(shape)))
    if new_axes:
        gradient = sum_op(gradient, axis=new_axes, keepdims=False)
    if shape_of(gradient) == shape:
        return gradient
    gradient = broadcast_op(gradient, shape=np.broadcast_shapes(shape_of(gradient), shape))
    stretched = tuple(a for a, size in enumerate(shape) if size != gradient.shape[a])
    return sum_op(gradient, axis=stretched, keepdims=True) if stretched else gradient
