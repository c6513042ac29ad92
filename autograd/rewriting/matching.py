"""Whether a pattern describes an expression, and what its variables then stand for.

Each function yields every way in which `pattern = scale * x`. The scale is how signs and constant
factors are seen through: `exp(-z)` describes exp(3w), with z = -3w.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache

from ..ops import elementwise as e, indexing, reductions, shapes
from ..ops.logic import equal as equal_entries
from . import rows
from .arithmetic import (
    PRODUCT,
    SUM,
    Operation,
    Path,
    Piece,
    Weight,
    Weighted,
    equal,
    ratio,
    reciprocal,
    scaled,
    unscaled,
)
from .expressions import MOVES, Expr, behind, evaluate
from .language import ALONG_ROWS, REDUCTIONS, Bindings

Matches = Iterator[Bindings]
_SUMS = (reductions.sum_op, reductions.mean_op)
_REDUCTIONS, _ALONG_ROWS = set(REDUCTIONS.values()), set(ALONG_ROWS.values())


def name_of(pattern: Expr) -> str | None:
    """A variable of a pattern holds its name in place of a value."""
    return pattern.value if type(pattern.value) is str else None


@cache
def variables(pattern: Expr) -> list[str]:
    """Each time that one is named."""
    if name := name_of(pattern):
        return [name]
    return [name for arg in pattern.args for name in variables(arg)]


@cache
def parts_of(pattern: Expr) -> tuple[Operation | None, list[Weighted]]:
    """The terms or factors of a pattern, in the order in which to look for them."""
    operation = SUM if SUM.split(pattern) else PRODUCT if PRODUCT.split(pattern) else None

    def turn(part: Weighted) -> tuple[bool, ...]:
        x = part[1]
        picks = any(y.op is indexing.pick for y in behind([x], lambda _: False))
        return x.number is None, bool(name_of(x)), name_of(x) == "z", picks, not x.near

    parts = [] if operation is None else operation.leaves(pattern)
    return operation, sorted([p for p in parts if operation is SUM or p[1].number != 1], key=turn)


def match(pattern: Expr, scale: Weight, x: Expr, bound: Bindings) -> Matches:
    if name := name_of(pattern):
        if name not in bound:
            yield bound | {name: scaled(scale, x)}
        elif name == "m":
            yield from _same_shift(scale, x, bound)
        elif equal(bound[name], scale, x):
            yield bound
    elif pattern.number is not None:
        if x.number == ratio(pattern.number, scale):
            yield bound
    elif pattern.op is indexing.pick:
        yield from _entry(pattern, scale, x, bound)
    elif x.op in (None, e.cast) and pattern.op is e.subtract and pattern.args[0].number == 1:
        yield from _computed_outside(pattern, scale, x, bound)
    elif not pattern.near <= x.near:
        return
    elif parts_of(pattern)[0] is not None:
        yield from _all_parts(pattern, scale, x, bound)
    elif pattern.op in _REDUCTIONS:
        yield from _reduction(pattern, scale, x, bound)
    else:
        weight, x = unscaled(x)
        if weight * scale == 1:
            yield from _function(pattern, x, bound)


def some_parts(
    operation: Operation,
    parts: Sequence[Weighted],
    scale: Weight,
    pieces: Sequence[Piece],
    bound: Bindings,
    taken: tuple[Path, ...] = (),
) -> Iterator[tuple[Bindings, tuple[Path, ...]]]:
    """Each way to find these parts among the pieces, with the pieces that it takes."""
    if not parts:
        yield bound, taken
        return
    wanted, part = parts[0]
    for path, weight, x in pieces[1:]:
        if not part.near <= x.near or (operation is PRODUCT and weight != wanted):
            continue
        if any(path[: len(other)] == other[: len(path)] for other in taken):
            continue
        for more in match(part, ratio(scale * weight, wanted), x, bound):
            others = scale if operation is SUM else 1  # one factor takes all of a product's scale
            yield from some_parts(operation, parts[1:], others, pieces, more, (*taken, path))


def _all_parts(pattern: Expr, scale: Weight, x: Expr, bound: Bindings) -> Matches:
    """The last part has to describe all that the others leave."""
    operation, (*parts, (wanted, last)) = parts_of(pattern)
    assert operation is not None
    pieces = operation.pieces(x) if parts else []
    for more, taken in some_parts(
        operation, parts, scale if operation is SUM else 1, pieces, bound
    ):
        if (rest := operation.without(x, taken)) is None:
            continue
        if operation is SUM:
            yield from match(last, ratio(scale * rest[0], wanted), rest[1], more)
        elif rest[0] == wanted or rest[1].number is None:
            factor = rest[1] if rest[0] == wanted else reciprocal(rest[1])
            yield from match(last, scale if wanted > 0 else ratio(1, scale), factor, more)


def _function(pattern: Expr, x: Expr, bound: Bindings) -> Matches:
    if pattern.op in _ALONG_ROWS:
        if x.op is pattern.op and (more := _along(rows.axes_of(x), bound)):
            yield from match(pattern.args[0], 1, x.args[0], more)
    elif len(pattern.args) == 1:
        if (argument := rows.argument_of(pattern.op, x)) is not None:
            yield from match(pattern.args[0], 1, argument, bound)
    elif x.op is pattern.op:
        for more in match(pattern.args[1], 1, x.args[1], bound):
            yield from match(pattern.args[0], 1, x.args[0], more)


def _along(axes: tuple[int, ...], bound: Bindings) -> Bindings | None:
    return bound | {"axes": axes} if axes and bound.get("axes", axes) == axes else None


def _laid_out(x: Expr, bound: Bindings | None) -> Bindings | None:
    """All that a pattern takes from the rows must line up: (N,) and (N, 1) would broadcast."""
    if bound is None or not rows.broadcast_alike(bound.get("layout", x.shape), x.shape):
        return None
    return {"layout": x.shape} | bound


def _reduction(pattern: Expr, scale: Weight, whole: Expr, bound: Bindings) -> Matches:
    whole = whole.args[0] if whole.op is shapes.broadcast_op else whole  # as an operator would do
    weight, x = rows.peeled(whole)
    if x.op is e.add and pattern.op in _SUMS:
        if (lists := _as_lists(pattern.args[0], x)) is None:
            return
        row = next(iter(lists.values()))
        agree = all(bound[name].key == z.key for name, z in lists.items() if name in bound)
        more = _laid_out(whole, _along((-len(row.shape),), lists | bound)) if agree else None
        if more and _is_to_scale(pattern, weight * scale, x, row.shape[0]):
            yield more
    elif x.op is pattern.op or (x.op in _SUMS and pattern.op in _SUMS):
        row, axes = x.args[0], rows.axes_of(x)
        if not _is_to_scale(pattern, weight * scale, x, rows.count(row, axes)):
            return
        if more := _laid_out(whole, _along(axes, bound)):
            yield from match(pattern.args[0], 1, row, more)
        z = bound.get("z")
        if z and z.op is shapes.transpose_op and len(row.shape) == 2 == len(axes) + 1:
            # The rows of an array are the columns of its transpose: exp(z.T) / exp(z).sum(1).
            flipped = Expr(z.op, (row,), z.params, row.shape[::-1])
            if z.params["axes"] == (1, 0) and (
                more := _laid_out(whole, _along((-3 - axes[0],), bound))
            ):
                yield from match(pattern.args[0], 1, flipped, more)


def _is_to_scale(pattern: Expr, scale: Weight, x: Expr, n: int) -> bool:
    """A mean is a sum over n, or times 1 / n as floats round it."""
    wants_mean, is_mean = pattern.op is reductions.mean_op, x.op is reductions.mean_op
    if not n or wants_mean == is_mean:
        return bool(n and scale == 1)
    return bool(float(scale) == 1 / n if wants_mean else scale == n)


def _as_lists(pattern: Expr, total: Expr) -> Bindings | None:
    """An array for each variable, if `total` adds up `pattern` of their entries."""
    total.lists = total.lists or {}
    if pattern not in total.lists:
        total.lists[pattern], items = None, []
        for x in rows.summands(total):
            if (found := next(match(pattern, 1, x, {}), None)) is None or "axes" in found:
                return None
            items.append(found)
        total.lists[pattern] = {
            name: rows.stacked([item[name] for item in items], total.shape)
            for name in variables(pattern)
        }
    return total.lists[pattern]


def _entry(pattern: Expr, scale: Weight, whole: Expr, bound: Bindings) -> Matches:
    """z[y], or softmax(z)[y]."""
    if "z" in bound and (item := rows.item_of(bound["z"], scaled(scale, whole))):
        yield bound | {"y": item}
        return
    weight, x = unscaled(whole)
    for _ in range(3):  # an entry may itself look like dropping an axis, so peel step by step
        if not x.args or x.op not in MOVES:
            return
        for more in match(pattern.args[0], weight * scale, x.args[0], bound):
            y = rows.entry_of(x.args[0], more["axes"], x)
            if y is not None and (laid_out := _laid_out(whole, more)):
                yield laid_out | {"y": y}
        if not rows.only_adds_axes(x):
            return
        x = x.args[0]


def _same_shift(scale: Weight, x: Expr, bound: Bindings) -> Matches:
    """m, outside the logsumexp, where it may have lost the axis that it had inside."""
    (a, inside), (b, outside) = rows.peeled(bound["m"]), rows.peeled(x)
    same = inside.key == outside.key or (
        inside.op is outside.op is reductions.max_op
        and inside.args[0].key == outside.args[0].key
        and rows.axes_of(inside) == rows.axes_of(outside)
    )
    if same and a == b * scale and (math.prod(x.shape) == 1 or _laid_out(x, bound)):
        yield bound


def _computed_outside(pattern: Expr, scale: Weight, x: Expr, bound: Bindings) -> Matches:
    """For a plain array t, `1 - t` is computed by NumPy, and can be known only by its numbers.

    Under `jit` the comparison becomes a guard, so it is made again on every call.
    """
    t = bound.get(name_of(pattern.args[1]) or "")
    if t and not (t.tracked or x.tracked) and t.shape == x.shape and scale in (1, -1):
        agree = equal_entries(1.0 - evaluate(t), float(scale) * evaluate(x))
        if agree.all() if x.shape else agree:
            yield bound
