"""Turns each primitive into instructions. None means that NumPy is to do it, between kernels."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..op import Op
from ..operands import Number, Params, Shape, dtype_of, shape_of
from ..ops import elementwise, indexing, reductions, shapes, sliding
from ..ops.elementwise import astype, clip, where
from ..ops.matmul import matmul
from . import arithmetic, products, views
from .listing import MANY_SCALARS, Listing
from .order import copied, in_one_order, memory_order, restored, transposed
from .program import Instruction, Layout, copy_of, dense, is_dense
from .traced import Traced

LARGE = 1 << 15  # entries; a loop this long no longer fits the fastest cache
SHORT_ROW = 64  # entries
VIEWS = {
    indexing.getitem: views.index,
    shapes.reshape_op: views.reshape,
    shapes.transpose_op: views.transpose,
    shapes.broadcast_op: views.broadcast,
    sliding.windows: views.windows,
}


def lower(
    builder: Listing, op: Op, args: list[Traced], params: Params, example: Number
) -> Instruction | None:
    shape, dtype = shape_of(example), dtype_of(example)
    sources = tuple([x.instruction for x in args])
    if op.elementwise:
        if op is elementwise.cast and sources[0].dtype == dtype:
            return sources[0]
        working = arithmetic.working_type(op, [x.example for x in args], dtype)
        if working is None:
            return None
        if working.kind == "f":  # convert the 2 of `2 * x` now, not on every call
            sources = tuple([_as_float(builder, x) for x in sources])
        if len(shape) > 2 and (better := in_one_order(builder, sources, shape)):
            order, sources = better
            made = builder.add("map", op, sources, tuple(shape[a] for a in order), dtype, working)
            return restored(builder, made, order)
        return builder.add("map", op, sources, shape, dtype, working)
    if op in VIEWS:
        x = sources[0]
        layout = VIEWS[op](x, shape, params)
        if layout is None:
            x, layout = copied(builder, x), dense(shape)
        return builder.view(x, shape, layout)
    if op not in _RULES:
        return None
    result = _RULES[op](builder, shape, dtype, *args, **params)
    return result.instruction if isinstance(result, Traced) else result


def _as_float(builder: Listing, x: Instruction) -> Instruction:
    is_integer = x.kind == "constant" and type(x.detail) is int
    converted: Instruction = builder.constant(float(x.detail)).instruction if is_integer else x
    return converted


def _reduction(fold: Op) -> Callable[..., Any]:
    def rule(
        builder: Listing, shape: Shape, dtype: np.dtype[Any], x: Traced, axis: Shape, keepdims: bool
    ) -> Instruction | None:
        if dtype.kind == "b":
            return None
        source = astype(x, dtype).instruction
        if order := memory_order(source):
            moved = tuple(sorted(map(order.index, axis)))
            folded = _folded(builder, fold, transposed(builder, source, order), moved)
            folded = restored(builder, folded, order) if folded.size > 1 else folded
        else:
            folded = _folded(builder, fold, source, axis)
        return builder.view(folded, shape, views.reshape(folded, shape, {}))  # type: ignore[arg-type]

    return rule


def _folded(builder: Listing, fold: Op, x: Instruction, axis: Shape) -> Instruction:
    """The reduction, with its axes kept as 1s."""
    short_rows = len(axis) == len(x.shape) > 1 and x.shape[-1] < SHORT_ROW
    if short_rows and is_dense(x.shape, x.layout.strides):  # one long row fills vectors
        x, axis = builder.view(x, (x.size,), Layout(x.layout.offset, (1,))), (0,)
    axes = tuple(a for a in axis if x.shape[a] > 1)
    # A large total goes row by row first, so that threads can share the rows.
    split = x.size >= LARGE and len(axes) > 1 and axes[0] == 0
    for part in [axes[1:], axes[:1]] if split else [axes] if axes else []:
        kept = tuple(1 if a in part else size for a, size in enumerate(x.shape))
        x = builder.add("reduce", fold, (x,), kept, x.dtype, part)
    return x


def _positions(x: Traced, column: Traced) -> Number:
    """Whether each entry of x is the one that its row's column names."""
    # Comparing in x's own float type fills the same vector lanes as x does.
    dtype = x.dtype if x.dtype.kind == "f" and x.shape[-1] < 1 << 24 else np.dtype(np.int64)
    return astype(column, dtype) == np.arange(x.shape[-1], dtype=dtype)


def _pick(builder: Listing, shape: Shape, dtype: Any, x: Traced, column: Traced) -> Number:
    return astype(where(_positions(x, column), x, 0).sum(-1, keepdims=True), dtype)


def _replace(
    builder: Listing, shape: Shape, dtype: Any, x: Traced, column: Traced, new: Traced
) -> Number:
    return where(_positions(x, column), astype(new, dtype), x)


def _argmax(
    builder: Listing, shape: Shape, dtype: Any, x: Traced, axis: int | None, keepdims: bool
) -> Number:
    rows = x.reshape(-1) if axis is None else shapes.moveaxis(x, axis, -1)
    best = (rows == rows.max(-1, keepdims=True)) | (rows != rows)
    width = rows.shape[-1]
    return where(best, np.arange(width), width).min(-1).reshape(shape)


def _join(
    builder: Listing, shape: Shape, dtype: np.dtype[Any], pieces: list[tuple[Any, Number]]
) -> Instruction:
    whole = Instruction("input", None, (), shape, dtype)
    parts, layouts = [], []
    for key, piece in pieces:
        source = piece.instruction
        if source.size:
            # Each piece gets a copy of its own, which the planner then places inside the whole.
            parts.append(builder.append(copy_of(source, dtype)))
            layouts.append(views.index(whole, source.shape, {"key": key}))
    return builder.append(Instruction("join", None, tuple(parts), shape, dtype, tuple(layouts)))


def _are_many_scalars(builder: Listing, shape: Shape, dtype: Any, parts: Sequence[Traced]) -> bool:
    many = len(parts) >= MANY_SCALARS and math.prod(shape) <= 4 * len(parts)
    return (
        builder.defers
        and many
        and all(x.instruction.size == 1 and x.dtype == dtype == np.float64 for x in parts)
    )


def _bundle(builder: Listing, shape: Shape, dtype: Any, parts: Iterable[Traced]) -> Instruction:
    """They may yet turn out to lie side by side in an array."""
    scalars = []
    for part in parts:
        x = part.instruction
        if x.shape:
            x = builder.view(x, (), Layout(x.layout.offset, ()))
        x.example = part.example if type(part.example) is float else part.example.item()
        scalars.append(x)
    made = builder.append(Instruction("bundle", None, tuple(scalars), (len(scalars),), dtype))
    return builder.view(made, shape, dense(shape))


def _joining(keys_of: Callable[..., list[Any]]) -> Callable[..., Any]:
    def rule(builder: Listing, shape: Shape, dtype: Any, *parts: Traced, axis: int) -> Instruction:
        if _are_many_scalars(builder, shape, dtype, parts):
            return _bundle(builder, shape, dtype, parts)
        return _join(builder, shape, dtype, list(zip(keys_of(parts, axis), parts, strict=True)))

    return rule


def _assemble(
    builder: Listing, whole: Shape, dtype: Any, *pieces: Traced, keys: Any, shape: Shape
) -> Number:
    sums: dict[str, tuple[Any, Number]] = {}
    for key, piece in zip(keys, pieces, strict=True):
        earlier = sums.get(repr(key))
        sums[repr(key)] = key, piece if earlier is None else earlier[1] + piece
    parts = [piece for _, piece in sums.values()]
    if _are_many_scalars(builder, shape, dtype, parts):
        places = np.arange(math.prod(shape)).reshape(shape)
        placed: dict[int, Traced] = {places[key].item(): piece for key, piece in sums.values()}
        if len(placed) == len(parts):
            zero: Traced = builder.constant(0.0)
            return _bundle(builder, shape, dtype, [placed.get(i, zero) for i in range(places.size)])
    # A join writes each entry once, so pieces that overlap go into separate joins.
    depth = np.zeros(shape, np.int32)
    layers: dict[int, list[tuple[Any, Number]]] = {}
    for key, piece in sums.values():
        level = int(depth[key].max(initial=0))
        depth[key] = level + 1
        layers.setdefault(level, []).append((key, piece))
    total, *others = (_join(builder, shape, dtype, layer) for layer in layers.values())
    for other in others:
        total = builder.add("map", elementwise.add, (total, other), shape, dtype, dtype)
    return total


def _row_numbers(builder: Listing, shape: Shape, arrays: tuple[Traced, ...], key: Any) -> Number:
    """For integer arrays that index the leading axes: each row's number, with those flattened."""
    used, rest = key[: len(arrays)], key[len(arrays) :]
    if any(part != indexing.ARRAY for part in used) or any(
        x.dtype.kind not in "iu" for x in arrays
    ):
        return None
    if any(part not in (slice(None), Ellipsis) for part in rest):
        return None
    rows: Number = 0
    for array, size in zip(arrays, shape, strict=False):
        array = astype(array, np.int64)
        builder.require(((array >= -size) & (array < size)).all())
        rows = rows * size + where(array < 0, array + size, array)
    # Kernels may run before the guard is read, so they must never see a number out of bounds.
    return clip(rows, 0, math.prod(shape[: len(arrays)]) - 1).reshape(-1)


def _matrix(builder: Listing, x: Traced, rows: int) -> Instruction:
    matrix: Instruction = x.reshape(rows, -1).instruction
    return matrix if is_dense(matrix.shape, matrix.layout.strides) else copied(builder, matrix)


def _gather(
    builder: Listing, shape: Shape, dtype: Any, x: Traced, *arrays: Traced, key: Any
) -> Number:
    rows = _row_numbers(builder, x.shape, arrays, key)
    if rows is None:
        return None
    table = _matrix(builder, x, math.prod(x.shape[: len(arrays)]))
    taken = builder.add("take", None, (table, rows.instruction), (rows.size, table.shape[1]), dtype)
    return builder.view(taken, shape, dense(shape))


def _scatter(
    builder: Listing, whole: Shape, dtype: Any, g: Traced, *arrays: Traced, key: Any, shape: Shape
) -> Number:
    rows = _row_numbers(builder, shape, arrays, key) if g.size else None
    if rows is None:
        return None
    pieces = _matrix(builder, astype(g, float) if rows.size > indexing.MANY_TERMS else g, rows.size)
    table = (math.prod(shape[: len(arrays)]), pieces.shape[1])
    added = builder.add("add_rows", None, (pieces, rows.instruction), table, pieces.dtype)
    if added.dtype != dtype:
        added = builder.append(copy_of(added, dtype))
    return builder.view(added, shape, dense(shape))


_RULES: dict[Op, Callable[..., Any]] = {
    reductions.sum_op: _reduction(elementwise.add),
    reductions.max_op: _reduction(elementwise.maximum),
    reductions.min_op: _reduction(elementwise.minimum),
    reductions.argmax_op: _argmax,
    matmul: products.lower_matmul,
    sliding.overlap_add: products.lower_overlap_add,
    shapes.stack_op: _joining(shapes.stacked_keys),
    shapes.concatenate_op: _joining(shapes.concatenated_keys),
    indexing.assemble: _assemble,
    indexing.gather: _gather,
    indexing.scatter: _scatter,
    indexing.pick: _pick,
    indexing.replace: _replace,
}
