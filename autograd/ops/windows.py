"""Convolution and pooling, with PyTorch's signatures. Both begin by cutting images into windows.

With each window as a column of a matrix P, and each filter as a row of W, a convolution is W P.
So its gradients are a matrix product's: G Pᵀ for W, and Wᵀ G for P, pasted back into the images.
"""

import math
from collections.abc import Sequence
from typing import Any

from ..op import Op
from ..operands import Number, Shape, as_operand, dtype_of, shape_of
from .elementwise import as_float, astype, where
from .grid import Grid, batch_first, batch_last, for_each_axis
from .logic import matches
from .matmul import matmul
from .reductions import max_op, sum_op
from .shapes import broadcast_to, reshape, swapaxes

Sizes = int | Sequence[int]


def _patches(x: Number, weight: Number, *_: Number, grid: Grid, groups: int) -> Number:
    """P, for each group of channels. It has a column for each position in each image."""
    columns = math.prod(grid.positions(x.shape[2:])) * x.shape[0]
    return reshape(grid.cut(x), (groups, math.prod(weight.shape[1:]), columns))


def _rows(x: Number, groups: int) -> Number:
    """For each group, a matrix with a row for each of its output channels."""
    return reshape(x, (groups, x.shape[0] // groups, math.prod(x.shape[1:])))


def _convolve(
    x: Number, weight: Number, *bias: Number, grid: Grid, groups: int, work: Number
) -> Number:
    shape = (weight.shape[0], *grid.positions(x.shape[2:]), x.shape[0])
    out = reshape(matmul(_rows(weight, groups), work), shape)
    return batch_first(out + reshape(bias[0], (-1, *[1] * (x.ndim - 1))) if bias else out)


def _input_rule(
    g: Number,
    out: Number,
    x: Number,
    weight: Number,
    *_: Number,
    grid: Grid,
    groups: int,
    **__: Any,
) -> Number:
    pieces = matmul(swapaxes(_rows(weight, groups), 1, 2), _rows(batch_last(g), groups))
    return grid.paste(pieces, x.shape)


def _weight_rule(
    g: Number, out: Number, x: Number, weight: Number, *_: Number, work: Number, **how: Any
) -> Number:
    return reshape(matmul(_rows(batch_last(g), how["groups"]), swapaxes(work, 1, 2)), weight.shape)


def _bias_rule(g: Number, *_: Number, **__: Any) -> Number:
    return sum_op(_rows(batch_last(g), 1), axis=(2,), keepdims=False)[0]


conv_op = Op("conv", _convolve, _input_rule, _weight_rule, work=_patches, kind="derived")
biased_conv_op = Op("conv", _convolve, *conv_op.rules, _bias_rule, work=_patches, kind="derived")

WINDOW = (1, 2, 3)  # the axes of `Grid.cut` that run within a window


def _candidates(x: Number, grid: Grid) -> Number:
    """The windows, with padding that cannot win."""
    padded = any(map(any, grid.padding))
    return where(grid.inside(x.shape[2:]), grid.cut(x), -math.inf) if padded else grid.cut(x)


def _per_window(y: Number) -> Number:
    """One number for each window, ready to broadcast against its entries."""
    return batch_last(y)[:, None, None, None]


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


def _images(name: str, x: Number, axes: int) -> tuple[Number, bool]:
    """x as a batch of floats, and whether it was a batch."""
    x = as_float(as_operand(x, name))
    if len(shape_of(x)) not in (axes + 1, axes + 2):
        one = "channels, " + ("length" if axes == 1 else "height, width")
        raise ValueError(
            f"{name}: the input must have shape (batch, {one}) or ({one}), got {shape_of(x)}"
        )
    return (x, True) if x.ndim == axes + 2 else (reshape(x, (1, *x.shape)), False)


def _padding(name: str, given: Sizes | str, size: Shape, stride: Shape, dilation: Shape) -> Any:
    if not isinstance(given, str):
        return tuple((n, n) for n in for_each_axis(name, "padding", given, len(size), least=0))
    if given not in ("same", "valid"):
        raise ValueError(f"{name}: padding must be 'same', 'valid' or numbers, got {given!r}")
    if given == "same" and max(stride) > 1:
        raise ValueError(f"{name}: padding='same' needs a stride of 1, got {stride}")
    lost = [d * (k - 1) if given == "same" else 0 for k, d in zip(size, dilation, strict=True)]
    return tuple((n // 2, n - n // 2) for n in lost)


def _conv(axes: int, x: Number, weight: Number, bias: Number, *options: Any) -> Number:
    name, (stride, padding, dilation, groups) = f"conv{axes}d", options
    (x, batched), weight = _images(name, x, axes), as_operand(weight, name)
    if len(shape_of(weight)) != axes + 2 or 0 in weight.shape:
        kernel = "length" if axes == 1 else "height, width"
        raise ValueError(
            f"{name}: the weight must have shape (out_channels, in_channels / groups, {kernel}), "
            f"none of them 0, got {shape_of(weight)}"
        )
    (groups,) = for_each_axis(name, "groups", groups, 1)
    outputs, inputs, size = weight.shape[0], weight.shape[1] * groups, weight.shape[2:]
    if outputs % groups:
        raise ValueError(f"{name}: {outputs} output channels do not divide into {groups} groups")
    if x.shape[1] != inputs:
        raise ValueError(
            f"{name}: a weight of shape {weight.shape} with groups={groups} takes {inputs} input "
            f"channels, but the input of shape {x.shape[not batched :]} has {x.shape[1]}"
            + (". Channels come before the other axes, not last" if x.shape[-1] == inputs else "")
        )
    stride = for_each_axis(name, "stride", stride, axes)
    dilation = for_each_axis(name, "dilation", dilation, axes)
    grid = Grid(size, stride, dilation, _padding(name, padding, size, stride, dilation))
    grid.check(name, x.shape[2:])
    if bias is None:
        out = conv_op(x, weight, grid=grid, groups=groups)
    elif shape_of(bias := as_operand(bias, name)) == (outputs,):
        out = biased_conv_op(x, weight, bias, grid=grid, groups=groups)
    else:
        raise ValueError(f"{name}: the bias must have shape ({outputs},), got {shape_of(bias)}")
    return out if batched else reshape(out, out.shape[1:])


def conv1d(
    input: Number,
    weight: Number,
    bias: Number = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Number:
    """Slide filters (out, in / groups, k) along signals (batch, in, length), unflipped."""
    return _conv(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Number,
    weight: Number,
    bias: Number = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Number:
    """Slide filters (out, in / groups, kh, kw) over images (batch, in, h, w), unflipped."""
    return _conv(2, input, weight, bias, stride, padding, dilation, groups)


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
    x, batched = _images("max_pool2d", input, 2)
    options = kernel_size, stride, padding, dilation
    out = max_pool_op(x, grid=_pooling_grid("max_pool2d", x.shape[2:], ceil_mode, *options))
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
    x, batched = _images("avg_pool2d", input, 2)
    grid = _pooling_grid("avg_pool2d", x.shape[2:], ceil_mode, kernel_size, stride, padding, 1)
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
