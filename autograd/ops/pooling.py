"""Pooling, with PyTorch's signatures: the largest entry of each window, or their mean."""

import math
from typing import Any

from ..op import Op
from ..operands import Number, Shape, dtype_of
from .elementwise import as_float, astype, where
from .grid import Grid, Sizes, as_images, batch_first, batch_last, for_each_axis
from .logic import matches
from .reductions import max_op, sum_op
from .shapes import broadcast_to, reshape

WINDOW = (1, 2)  # the axes of `Grid.cut` that run within a window


def _candidates(x: Number, grid: Grid) -> Number:
    """The windows, with padding that cannot win."""
    padded = any(map(any, grid.padding))
    return where(grid.inside(x.shape[2:]), grid.cut(x), -math.inf) if padded else grid.cut(x)


def _per_window(y: Number) -> Number:
    """One number for each window, ready to broadcast against its entries."""
    return batch_last(y)[:, None, None]


def _max_rule(g: Number, out: Number, x: Number, grid: Grid, work: Number) -> Number:
    winners = matches(work, _per_window(out))
    if any(map(any, grid.padding)):  # it would tie with an entry of -inf
        winners = winners & grid.inside(x.shape[2:])
    ties = sum_op(astype(winners, dtype_of(x)), axis=WINDOW, keepdims=True)
    return grid.paste(winners * (_per_window(g) / ties), x.shape)


max_pool_op = Op(
    "max_pool",
    lambda x, grid, work: batch_first(max_op(work, axis=WINDOW, keepdims=False)),
    _max_rule,
    work=_candidates,
    kind="derived",
)
avg_pool_op = Op(
    "avg_pool",
    lambda x, count, grid: batch_first(sum_op(grid.cut(x), axis=WINDOW, keepdims=False)) / count,
    lambda g, out, x, count, grid: grid.paste(
        broadcast_to(_per_window(g / count), grid.shape(x.shape)), x.shape
    ),
    None,
    kind="derived",
)


def _pooling_grid(name: str, lengths: Shape, ceil_mode: bool, *options: Any) -> Grid:
    size, stride, padding, dilation = options
    size = for_each_axis(name, "kernel_size", size, 2)
    stride = size if stride is None else for_each_axis(name, "stride", stride, 2)
    dilation = for_each_axis(name, "dilation", dilation, 2)
    padding = for_each_axis(name, "padding", padding, 2, least=0)
    ends = []
    for n, k, s, d, p in zip(lengths, size, stride, dilation, padding, strict=True):
        if 2 * p > k:
            raise ValueError(f"{name}: padding {padding} is more than half of the kernel {size}")
        # `ceil_mode` adds a window that hangs over the end, unless it would start in the padding.
        last_start = n + 2 * p - d * (k - 1) - 1
        extra = -last_start % s
        ends.append((p, p + extra if ceil_mode and last_start + extra < n + p else p))
    grid = Grid(size, stride, dilation, tuple(ends))
    grid.check(name, lengths)
    return grid


def max_pool2d(
    input: Number,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Number:
    """The largest entry of each window. Ties split the gradient evenly."""
    x, batched = as_images("max_pool2d", input, 2)
    options = kernel_size, stride, padding, dilation
    out = max_pool_op(
        as_float(x), grid=_pooling_grid("max_pool2d", x.shape[2:], ceil_mode, *options)
    )
    return out if batched else reshape(out, out.shape[1:])


def avg_pool2d(
    input: Number,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Number:
    """The mean of each window. The zeros of the padding count, unless told otherwise."""
    x, batched = as_images("avg_pool2d", input, 2)
    grid = _pooling_grid("avg_pool2d", x.shape[2:], ceil_mode, kernel_size, stride, padding, 1)
    x = as_float(x)
    count: Number = math.prod(grid.size)
    if divisor_override is not None:
        (count,) = for_each_axis("avg_pool2d", "divisor_override", divisor_override, 1)
    elif ceil_mode or not count_include_pad:
        counted, lengths = grid, x.shape[2:]
        if count_include_pad:  # but what hangs over the padding never counts
            counted = grid._replace(padding=tuple((0, b - a) for a, b in grid.padding))
            lengths = tuple(n + 2 * a for n, (a, _) in zip(lengths, grid.padding, strict=True))
        count = counted.inside(lengths).sum(WINDOW)[0, :, :, 0].astype(x.dtype)
    out = avg_pool_op(x, count, grid=grid)
    return out if batched else reshape(out, out.shape[1:])
