"""Lowers matrix products. Each becomes a nest of loops around `c[...] += a[...] * b[...]`.

A plain product has three loops. But a matrix that would be copied out of overlapping windows is
read where it lies, with a loop for each axis of the windows, and a product that would be added back
into windows is added there directly. So a convolution never writes out its patches.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..operands import Number, Shape
from ..ops import shapes, sliding
from ..ops.elementwise import astype, multiply
from ..ops.matmul import matmul
from . import views
from .listing import Listing
from .order import copied
from .program import Instruction, Layout, copy, copy_of, dense, is_dense
from .threads import WORKERS
from .traced import Traced

SMALL_MATMUL = 1 << 22  # multiplications; above this, BLAS is worth the trip through Python
SMALL_MATVEC = 1 << 17  # the same, if one of the two is a vector
WORTH_SHARING = 6 << 20  # multiplications; waking a thread takes about 50 µs
LONG_ROW = 1024  # entries


class Dimension(NamedTuple):
    """One loop, and how far each turn of it moves in a, b and c. A sum does not move in c."""

    size: int
    a: int = 0
    b: int = 0
    c: int = 0

    def times(self, step: int, size: int) -> Dimension:
        """A loop of `size` turns, each as far as `step` of these."""
        return Dimension(size, self.a * step, self.b * step, self.c * step)


class Product(NamedTuple):
    loops: tuple[Dimension, ...]
    adds: bool  # whether entries of c are met more than once, or never
    shares: int = 1  # parts that threads may take side by side
    cut: int = 0  # the loop that is cut into them

    def share(self) -> tuple[Dimension, tuple[Dimension, ...]]:
        """The loop over the shares, and the loops of one."""
        if self.shares == 1:
            return Dimension(1), self.loops
        loops, whole = list(self.loops), self.loops[self.cut]
        each = whole.size // self.shares
        loops[self.cut] = whole._replace(size=each)
        return whole.times(each, self.shares), tuple(merged(loops))


def lower_matmul(builder: Listing, shape: Shape, dtype: Any, a: Traced, b: Traced) -> Number:
    if dtype.kind != "f":
        return None
    a, b = astype(a, dtype), astype(b, dtype)
    a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    if b.ndim == 2 and a.ndim > 2:
        a = a.reshape(-1, a.shape[-1])
    (m, k), n = a.shape[-2:], b.shape[-1]
    whole = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), m, n)
    left, right = a.instruction, b.instruction
    along_sum = left.layout.strides[-1] == right.layout.strides[-2] == 1
    # BLAS keeps its threads spinning, so one call to it leaves the convolutions with one thread.
    most = max(SMALL_MATVEC if min(m, n) == 1 else SMALL_MATMUL, 4 * builder.window_work)

    if found := _in_windows(left, right, whole):
        product = _product(builder, *found, whole)
        builder.window_work += product.size * k
    elif m * n * k > most:
        sides = _for_blas(builder, left), _for_blas(builder, right)
        product = builder.add("call", matmul, sides, whole, dtype, np.matmul)
    elif k == 1:
        return (a * b).reshape(shape)
    elif min(m, n) <= 2 and k >= 8 and along_sum:
        # Too thin to fill a vector along the output, so go along the sum.
        return (
            (a[..., None, :] * shapes.swapaxes(b, -1, -2)[..., None, :, :]).sum(-1).reshape(shape)
        )
    else:
        if n > 1 and right.layout.strides[-1] != 1 and not (along_sum and k >= LONG_ROW):
            right = copied(builder, right)
        product = _product(builder, left, right, _matrix_loops(left, right, whole), whole)
    return builder.view(product, shape, dense(shape))


def lower_overlap_add(
    builder: Listing, whole: Shape, dtype: Any, pieces: Traced, shape: Shape, **how: Shape
) -> Instruction | None:
    x, made = pieces.instruction, pieces.instruction.base
    places = sliding.window_strides(dense(shape).strides, how["stride"], how["dilation"])
    if x.size == math.prod(shape) and is_dense(x.shape, places):  # as for a kernel of one entry
        return pieces.reshape(shape).instruction  # type: ignore[no-any-return]
    reshaped = x.size == made.size and is_dense(x.shape, x.layout.strides)
    if not sliding.may_overlap(**how):
        # Without the reshape between them, the loop that makes the pieces can store them too.
        layout = Layout(0, places)
        target = Instruction("view", None, (), x.shape, dtype, layout)
        direct = views.reshape(target, made.shape, {}) if reshaped else None
        part = builder.append(copy_of(made if direct else x))
        return builder.append(Instruction("join", None, (part,), shape, dtype, (direct or layout,)))
    if reshaped and (loops := _through(_loops_of(made), "c", x.shape, places)):
        return _product(builder, made.args[0], made.args[1], loops, shape, adds=True)
    if dtype.kind != "f":
        return None
    one = builder.constant(dtype.type(1)).instruction
    axes = zip(x.shape, x.layout.strides, places, strict=True)
    return _product(builder, one, x, [Dimension(n, 0, b, c) for n, b, c in axes], shape, adds=True)


def _loops_of(x: Instruction) -> list[Dimension]:
    """Those that make x, if it is a product in any of the forms that `lower_matmul` gives."""
    if x.kind == "matmul" and not x.detail.adds:
        return list(x.detail.loops)
    if x.op is matmul and x.detail is np.matmul:
        return _matrix_loops(x.args[0], x.args[1], x.shape)
    if x.op is multiply and x.kind == "map" and all(y.dtype == x.dtype for y in x.args):
        a, b = (views.stretched(y.shape, y.layout.strides, len(x.shape)) for y in x.args)
        return list(map(Dimension, x.shape, a, b, x.layout.strides)) * (x.dtype.kind == "f")
    return []


def _for_blas(builder: Listing, x: Instruction) -> Instruction:
    """It needs rows or columns of neighbours that lie clear of each other."""
    (m, n), (down, across) = x.shape[-2:], x.layout.strides[-2:]
    suits = min(m, n) == 1 or (across == 1 and down >= n) or (down == 1 and across >= m)
    return x if suits else copied(builder, x)


def _matrix_loops(left: Instruction, right: Instruction, shape: Shape) -> list[Dimension]:
    a, b = (views.stretched(x.shape, x.layout.strides, len(shape)) for x in (left, right))
    c = dense(shape).strides
    return [
        *map(Dimension, shape[:-2], a, b, c),
        Dimension(shape[-2], a[-2], 0, c[-2]),
        Dimension(shape[-1], 0, b[-1], c[-1]),
        Dimension(left.shape[-1], a[-1], b[-2], 0),
    ]


def _in_windows(
    left: Instruction, right: Instruction, shape: Shape
) -> tuple[Instruction, Instruction, list[Dimension]] | None:
    """The two sides and the loops, if one side is a copy that is larger than what it copies."""
    for side, x in (("b", right), ("a", left)):
        made = x.base
        if made.op is copy and made.size > made.args[0].base.size and _is_all_of_base(x):
            (source,) = made.args
            loops = _matrix_loops(left, right, shape)
            found = _through(loops, side, source.shape, source.layout.strides)
            if found and source.dtype == x.dtype:
                return (left, source, found) if side == "b" else (source, right, found)
    return None


def _is_all_of_base(x: Instruction) -> bool:
    """Whether x has each entry of the array that it views once, in whatever order of axes."""
    strides, shape = zip(*sorted(zip(x.layout.strides, x.shape, strict=True))[::-1], strict=True)
    return x.size == x.base.size and is_dense(shape, strides)


def _through(
    loops: Iterable[Dimension], side: str, shape: Shape, strides: Shape
) -> list[Dimension] | None:
    """These loops, whose `side` is a dense array of `shape`, for an array with other strides.

    A loop that runs across several axes becomes several loops. None if it ends within a row.
    """
    found = []
    for loop in loops:
        step, covered = getattr(loop, side), 1
        if not step:
            found.append(loop)
            continue
        for size, unit, stride in zip(shape, dense(shape).strides, strides, strict=True):
            low, high = max(step, unit), min(step * loop.size, unit * size)
            if low < high:
                if low % step or low % unit or high % low or unit * size % high:
                    return None
                part = loop.times(low // step, high // low)
                found.append(part._replace(**{side: stride * (low // unit)}))
                covered *= part.size
        if covered != loop.size:
            return None
    return found


def merged(loops: Iterable[Dimension]) -> list[Dimension]:
    """The same work in as few loops as may be."""
    found: list[Dimension] = []
    for loop in (loop for loop in loops if loop.size > 1):
        if found and found[-1] == loop.times(loop.size, found[-1].size):
            loop = loop._replace(size=loop.size * found.pop().size)
        found.append(loop)
    return found


def _product(
    builder: Listing,
    a: Instruction,
    b: Instruction,
    loops: list[Dimension],
    shape: Shape,
    adds: bool = False,
) -> Instruction:
    loops = merged(loops)
    # Where windows overlap, two threads must not meet: each gets a slab of c to itself.
    choices = [
        (i, count)
        for i, loop in enumerate(loops)
        if loop.c and (not adds or _has_slabs(loop, loops, shape))
        for count in range(2, 4 * WORKERS + 1)
        if loop.size % count == 0
    ]

    def merit(choice: tuple[int, int]) -> tuple[float, ...]:
        loop, count = loops[choice[0]], choice[1]
        busy = count / (WORKERS * math.ceil(count / WORKERS))
        # Small shares even out a late start. But those that read the same b must each fetch it.
        return min(busy, 0.85), abs(loop.b), count if abs(loop.b) > 1 else -count

    worth_it = choices and math.prod(loop.size for loop in loops) >= WORTH_SHARING
    cut, shares = max(choices, key=merit) if worth_it else (0, 1)
    product = Product(tuple(loops), adds, shares, cut)
    return builder.add("matmul", None, (a, b), shape, a.dtype, product)


def _has_slabs(loop: Dimension, loops: list[Dimension], shape: Shape) -> bool:
    """Whether this loop's turns divide c among them, and the other loops stay within one."""
    reach = sum((other.size - 1) * other.c for other in loops if other is not loop)
    return reach < loop.c and loop.c * loop.size == math.prod(shape)
