"""The backward pass: the chain rule, applied once to each node, from the loss to the leaves.

    backward -> backpropagate -> chain_rule -> for each node, pass_back -> the op's rules

`gradients` maps each node to d loss / d node so far. Each starts as `NOTHING`, a zero that needs no
array. `read` is None in an ordinary pass: a higher derivative uses it to hand the rules nodes.
"""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from .gradients import unselected
from .gradients.basics import NOTHING, Gradients, Reader, seed
from .gradients.slices import Slices
from .mode import mode, switched
from .node import Node, Record, topological_order
from .operands import Number, Shape, quiet, shape_of
from .operands.ieee import as_numpy_floats
from .ops.elementwise import in_type_of
from .ops.indexing import getitem
from .ops.reductions import sum_op
from .ops.shapes import broadcast_op


@quiet
def backward(loss: Node, gradient: Number = None) -> None:
    """Set `.grad` on every node behind `loss`. If a rule raises, no `.grad` changes."""
    if mode.rewriter:  # inside `fuse`
        (loss,) = mode.rewriter([loss])
    tracer = mode.tracer if switched else None  # under `jit` or a check
    order = tracer.order(loss) if tracer else topological_order([loss])
    leaves = [node for node in order if node.op is None]
    gradients = backpropagate(order, {loss: seed(loss, gradient)}, leaves)
    if tracer:
        return tracer.deliver(gradients, NOTHING)  # type: ignore[no-any-return]
    for node, g in gradients.items():
        if g is not NOTHING:  # a leaf adds up all passes, and an inner node keeps the latest
            node._grad = node._grad + g if node.op is None and node._grad is not None else g


def backpropagate(
    order: list[Node], seeds: Gradients, leaves: Collection[Node], read: Reader | None = None
) -> Gradients:
    """The gradient of each node in `order`: one run of `chain_rule`, unless that meets a NaN."""
    tracer = mode.tracer if switched and not read else None
    if tracer and (rolled := tracer.backpropagate(order, seeds, leaves)) is not None:
        return rolled  # type: ignore[no-any-return]
    gradients = chain_rule(order, seeds, read)
    # A NaN may have come from a branch that was not taken, as in where(x > 0, sqrt(x), 0) at -1.
    if unselected.any_nan(map(gradients.get, leaves)):
        return unselected.leave_out(partial(chain_rule, order), order, seeds, read)
    return gradients


def chain_rule(order: list[Node], seeds: Gradients, read: Reader | None) -> Gradients:
    """By a node's turn, all that use it have had theirs, so its own gradient is complete."""
    gradients = dict.fromkeys(order, NOTHING)
    gradients.update(seeds)
    for node in reversed(order):
        node._pass_back(gradients, read)
    return gradients


def pass_back(node: Node, gradients: Gradients, read: Reader | None) -> None:
    """One node's turn: add its contribution to the gradient of each of its sources."""
    g = gradients[node]
    if type(g) is Slices:  # for speed, the gradients of x[0], x[1], ... were set aside until now
        g = gradients[node] = g.put_together()
    if node.record is None or g is NOTHING:
        return
    record = node.record if read is None else read(node)
    if record.op is getitem:
        return Slices.set_aside(record, g, gradients)

    # The chain rule.
    sources: list[Any] = [source if source in gradients else None for source in record.sources]
    for i, part in enumerate(contributions(record, g, sources)):
        if part is not None:
            # A node that is used twice gets the sum. Not +=, since nodes may share an array.
            total = gradients[sources[i]]
            gradients[sources[i]] = part if total is NOTHING else total + part


def contributions(record: Record, g: Number, sources: Sequence[Node | None]) -> list[Number]:
    """What the op's rules make of `g`, for each of these sources; None for the others."""
    op, _, _, values, params, out, work = record
    try:
        parts = op.pullback(g, out, values, params, sources, work)
    except (ZeroDivisionError, OverflowError):  # Python refuses 1 / 0.0, which is inf
        g, out, *values = as_numpy_floats([g, out, *values])
        parts = op.pullback(g, out, values, params, sources, work)
    for i, part in enumerate(parts):
        if part is not None and not (type(part) is float is type(values[i])):  # floats always fit
            parts[i] = conform(part, sources[i])
    return parts


def conform(gradient: Number, node: Any) -> Number:
    """A gradient in the shape and the float type of its node. A Value has neither."""
    if getattr(gradient, "shape", ()) != (shape := getattr(node, "shape", ())):
        gradient = unbroadcast(gradient, shape)
    same_type = getattr(gradient, "dtype", None) is getattr(node, "dtype", None)
    return gradient if same_type else in_type_of(gradient, node)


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
