"""Convolution, with PyTorch's signatures. It begins by cutting the images into windows.

With each window as a column of a matrix P, and each filter as a row of W, a convolution is W P.
So its gradients are a matrix product's: G Pᵀ for W, and Wᵀ G for P, pasted back into the images.
"""

import math
from typing import Any

import numpy as np

from ..op import Op
from ..operands import Number, Shape, as_operand, shape_of
from .elementwise import as_float, astype
from .grid import Grid, Sizes, as_images, batch_first, batch_last, for_each_axis
from .matmul import matmul
from .reductions import sum_op
from .shapes import concatenate, reshape, swapaxes

MOST_PATCHES = 1 << 22  # entries at a time; P is about as many times x as a kernel has entries


def _patches(x: Number, grid: Grid, groups: int) -> Number:
    """P, for each group of channels. It has a column for each position in each image."""
    rows = x.shape[1] // groups * math.prod(grid.size)
    return reshape(grid.cut(x), (groups, rows, math.prod(grid.positions(x.shape[2:])) * x.shape[0]))


def _rows(x: Number, groups: int) -> Number:
    """For each group, a matrix with a row for each of its output channels."""
    return reshape(x, (groups, x.shape[0] // groups, math.prod(x.shape[1:])))


def _parts(x: Number, grid: Grid) -> list[slice]:
    """A large plain batch goes a few images at a time. Compiled code never writes P at all."""
    if type(x) is not np.ndarray or math.prod(grid.shape(x.shape)) <= MOST_PATCHES:
        return [slice(None)]
    images = max(1, MOST_PATCHES * len(x) // math.prod(grid.shape(x.shape)))
    return [slice(i, i + images) for i in range(0, len(x), images)]


def _kept_patches(x: Number, *_: Number, grid: Grid, groups: int) -> Number:
    return _patches(x, grid, groups) if len(_parts(x, grid)) == 1 else None


def _joined(parts: list[Number]) -> Number:
    return batch_first(concatenate(map(batch_last, parts), -1))


def _convolve(x: Number, weight: Number, *bias: Number, work: Number, **how: Any) -> Number:
    if work is None:
        op = biased_conv_op if bias else conv_op
        return _joined([op(x[part], weight, *bias, **how) for part in _parts(x, how["grid"])])
    out = matmul(_rows(weight, how["groups"]), work)
    out = reshape(out, (weight.shape[0], *how["grid"].positions(x.shape[2:]), x.shape[0]))
    return batch_first(out + reshape(bias[0], (-1, *[1] * (x.ndim - 1))) if bias else out)


def _input_rule(
    g: Number, out: Number, x: Number, weight: Number, *_: Number, **how: Any
) -> Number:
    grid, groups = how["grid"], how["groups"]
    if len(parts := _parts(x, grid)) > 1:
        return _joined([_input_rule(g[part], None, x[part], weight, **how) for part in parts])
    pieces = matmul(swapaxes(_rows(weight, groups), 1, 2), _rows(batch_last(g), groups))
    return grid.paste(pieces, x.shape)


def _weight_rule(
    g: Number, out: Number, x: Number, weight: Number, *_: Number, work: Number, **how: Any
) -> Number:
    if work is None:
        return sum(
            _weight_rule(g[part], None, x[part], weight, work=_patches(x[part], **how), **how)
            for part in _parts(x, how["grid"])
        )
    return reshape(matmul(_rows(batch_last(g), how["groups"]), swapaxes(work, 1, 2)), weight.shape)


def _bias_rule(g: Number, *_: Number, **__: Any) -> Number:
    return sum_op(g, axis=(0, *range(2, g.ndim)), keepdims=False)


conv_op = Op("conv", _convolve, _input_rule, _weight_rule, work=_kept_patches, kind="derived")
biased_conv_op = Op(
    "conv", _convolve, *conv_op.rules, _bias_rule, work=_kept_patches, kind="derived"
)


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
    (x, batched), weight = as_images(name, x, axes), as_operand(weight, name)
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
    if x.dtype.kind != "f":  # bytes beside float32 filters stay as narrow as NumPy keeps them
        x = as_float(astype(x, np.result_type(x.dtype, weight.dtype)))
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
