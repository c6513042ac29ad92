"""The reverse sweep: the chain rule, applied once to each node, from the output to the leaves."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from .node import Node, Record, data_of, topological_order
from .operand import Number, Shape, as_operand, dtype_of, quiet, shape_of
from .ops.elementwise import absorb, cast, identity
from .ops.indexing import assemble, getitem
from .ops.reductions import sum_op
from .ops.shapes import broadcast_op, reshape_op


def backward(root: Node, gradient: Number = None) -> None:
    """Set `.grad` on every node behind `root`. If a rule raises, no `.grad` changes."""
    for node, g in sweep({root: starting_gradient(root, gradient)}).items():
        node._receive(g)


def starting_gradient(root: Node, gradient: Number) -> Number:
    """The gradient of the output with respect to itself, or the caller's, checked."""
    if not root.requires_grad:
        raise RuntimeError(
            "backward: this node is not tracked. It was made under no_grad(), or only from "
            "constants, integer tensors and nodes that are detached or have requires_grad=False"
        )
    shape = shape_of(root)
    if gradient is None:
        if shape and math.prod(shape) != 1:
            raise ValueError(
                f"backward: the output has shape {shape}, not one number. "
                "Reduce it with .sum() or .mean(), or pass a gradient of that shape"
            )
        return np.array(1, dtype_of(root), ndmin=len(shape)) if root._is_array else 1.0
    gradient = data_of(as_operand(gradient, "backward"))
    if shape_of(gradient) != shape:
        raise ValueError(
            f"backward: the gradient has shape {shape_of(gradient)}, the output has shape {shape}"
        )
    return fit(gradient * 1.0, root)  # a copy: the caller keeps theirs


@quiet
def sweep(
    seeds: dict[Node, Number],
    wrt: Collection[Node] | None = None,
    build_graph: bool = False,
    keep_inner: bool = True,
) -> dict[Node, Number]:
    """The gradient of each node behind the seeds, or of those on the way to `wrt`.

    With `build_graph` the rules are given nodes, so the gradients can be differentiated again.
    """
    order = topological_order(seeds, stop=wrt or ())
    needed = None if wrt is None else _downstream(order, wrt)
    gradients = dict(seeds)
    slices: dict[Node, list[tuple[Any, Number]]] = {}

    for node in reversed(order):
        if slices and node in slices:
            keys, pieces = zip(*slices.pop(node), strict=True)
            whole = assemble(*pieces, keys=keys, shape=shape_of(node))
            gradients[node] = gradients[node] + whole if node in gradients else whole
        record = node._record
        if record is None or (g := gradients.get(node)) is None:
            continue
        sources: Sequence[Any] = record.sources
        if wrt is not None and needed is not None:
            if node in wrt:
                continue
            sources = [source if source in needed else None for source in sources]
        if not keep_inner:
            del gradients[node]  # its memory can serve the next one

        if record.op is getitem and sources[0] is not None:
            # Padding each x[i] to the size of x would make a loop over x quadratic.
            slices.setdefault(sources[0], []).append((record.params["key"], g))
            continue
        for i, part in enumerate(contributions(node, record, g, sources, build_graph)):
            if part is not None:
                source = sources[i]
                # Never +=: `add` hands the same array to both of its inputs.
                gradients[source] = gradients[source] + part if source in gradients else part
    return gradients


def contributions(
    node: Node, record: Record, g: Number, sources: Sequence[Node | None], build_graph: bool = False
) -> list[Number]:
    """What `node`, whose gradient is `g`, adds to the gradient of each source (or None)."""
    op, _, tracked, values, params, out, work = record
    if build_graph:
        # Saved work is plain data, and would have no second derivative.
        inputs = [as_it_was(*pair) for pair in zip(tracked, values, strict=True)]
        parts = op.pullback(g, as_it_was(node, out), inputs, params, sources)
    else:
        parts = op.pullback(g, out, values, params, sources, work)
    for i, source in enumerate(sources):
        part = parts[i]
        if source is None or part is None:
            parts[i] = None
        else:
            if op.elementwise and not op.finite_slope and part is not g:
                part = absorb(g, part)  # an entry that `where` did not select adds 0, not NaN
            parts[i] = fit(part, source)
    return parts


def fit(gradient: Number, node: Node) -> Number:
    """A gradient in the shape and the float type of its node."""
    data = node._data
    if type(gradient) is float and type(data) is float:
        return gradient
    shape = data.shape if node._is_array else ()
    if getattr(gradient, "shape", ()) != shape:
        gradient = unbroadcast(gradient, shape)
    if not node._is_array:
        return gradient if isinstance(gradient, Node._scalar_type) else cast(gradient, dtype=float)
    dtype = getattr(gradient, "dtype", None)
    return cast(gradient, dtype=data.dtype) if dtype is None or dtype != data.dtype else gradient


def unbroadcast(gradient: Number, shape: Shape) -> Number:
    """Sum over the axes along which an input of this shape was repeated."""
    extra = getattr(gradient, "ndim", 0) - len(shape)
    if extra > 0:
        gradient = sum_op(gradient, axis=tuple(range(extra)), keepdims=False)
    elif extra < 0:
        gradient = reshape_op(gradient, shape=(1,) * -extra + shape_of(gradient))
    if shape_of(gradient) == shape:
        return gradient
    stretched = tuple(a for a, size in enumerate(shape) if size == 1 != gradient.shape[a])
    if stretched:
        gradient = sum_op(gradient, axis=stretched, keepdims=True)
    return gradient if gradient.shape == shape else broadcast_op(gradient, shape=shape)


def _downstream(order: list[Node], wrt: Collection[Node]) -> set[Node]:
    found = set(wrt)
    for node in order:
        record = node._record
        if record is not None and not found.isdisjoint(record.sources):
            found.add(node)
    return found


def as_it_was(node: Node | None, value: Number) -> Number:
    """The node itself or, if its data has been replaced since, a view of it with the old data."""
    if node is None:
        return value
    if node._data is value:
        return node
    return node._make(value, Record(identity, (node,), (node,), (value,), {}, value, None))
