"""Convolution and pooling layers. Their input is (N, C, ...) or, for one sample, (C, ...)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import autograd as ag

from .inputs import Number, count, floats, shape_of
from .module import Module, Parameter
from .seeding import generator

Sizes = int | Sequence[int]
NUMPY_MODES: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _sizes(given: Any, axes: int, name: str, least: int = 1) -> tuple[int, ...]:
    """One whole number for each axis, from one for all or one for each."""
    if isinstance(given, ag.Tensor) or np.shape(given) not in ((), (1,), (axes,)):
        raise TypeError(f"{name} must be a whole number, or one for each of {axes} axes")
    return tuple(count(n, name, least) for n in np.resize(given, axes).tolist())


class _Conv(Module):
    _axes: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        *,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        name, axes = type(self).__name__, self._axes
        self.in_channels = count(in_channels, f"{name}: in_channels")
        self.out_channels = count(out_channels, f"{name}: out_channels")
        self.kernel_size = _sizes(kernel_size, axes, f"{name}: kernel_size")
        self.stride = _sizes(stride, axes, f"{name}: stride")
        self.dilation = _sizes(dilation, axes, f"{name}: dilation")
        self.groups, self.padding_mode = count(groups, f"{name}: groups"), padding_mode
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{name}: {in_channels} and {out_channels} channels do not both divide into "
                f"{groups} groups"
            )
        if not isinstance(padding, str):
            padding = _sizes(padding, axes, f"{name}: padding", least=0)
        elif padding not in ("same", "valid"):
            raise ValueError(f"{name}: padding must be 'same', 'valid' or numbers, got {padding!r}")
        elif padding == "same" and max(self.stride) > 1:
            raise ValueError(f"{name}: padding='same' needs a stride of 1, got {stride}")
        self.padding = padding
        if padding_mode not in (modes := ["zeros", *NUMPY_MODES]):
            raise ValueError(f"{name}: padding_mode must be one of {modes}, got {padding_mode!r}")

        shape = (out_channels, in_channels // groups, *self.kernel_size)
        bound = 1 / math.sqrt(math.prod(shape[1:]))  # as for a Linear on one window
        self.weight = Parameter(generator.uniform(-bound, bound, shape), dtype=dtype)
        self.bias = (
            Parameter(generator.uniform(-bound, bound, shape[0]), dtype=dtype) if bias else None
        )

    def forward(self, x: Number) -> Number:
        """(N, in_channels, ...) to (N, out_channels, ...)."""
        x, padding = floats(x, type(self).__name__, self.weight.dtype), self.padding
        # An input with too few axes goes on as it is, to the error that says so.
        if self.padding_mode != "zeros" and len(shape_of(x)) > self._axes:
            x, padding = self._padded(x), "valid"
        convolve = ag.conv1d if self._axes == 1 else ag.conv2d
        return convolve(x, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)

    def _padded(self, x: Number) -> Number:
        """x with a border of its own entries."""
        if isinstance(self.padding, str):
            reach = zip(self.kernel_size, self.dilation, strict=True)
            totals = [d * (k - 1) if self.padding == "same" else 0 for k, d in reach]
        else:
            totals = [2 * n for n in self.padding]
        borders = [(0, 0)] * (x.ndim - self._axes) + [(n // 2, n - n // 2) for n in totals]
        return ag.pad(x, borders, NUMPY_MODES[self.padding_mode])

    def extra_repr(self) -> str:
        usual = {
            "padding": (0,) * self._axes,
            "dilation": (1,) * self._axes,
            "groups": 1,
            "padding_mode": "zeros",
        }
        shown = ["kernel_size", "stride", *(k for k in usual if getattr(self, k) != usual[k])]
        settings = f"{self.in_channels}, {self.out_channels}, {_settings(self, *shown)}"
        return settings + ", bias=False" * (self.bias is None)


def _settings(module: Module, *names: str) -> str:
    return ", ".join(f"{name}={getattr(module, name)}" for name in names)


class Conv1d(_Conv):
    """Slides filters along signals (N, in_channels, L). They start uniform in ±1/√(their size)."""

    _axes = 1


class Conv2d(_Conv):
    """Slides filters over images (N, in_channels, H, W). They start uniform in ±1/√(their size)."""

    _axes = 2


class _Pool2d(Module):
    def __init__(
        self, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, ceil_mode: bool
    ) -> None:
        super().__init__()
        name = type(self).__name__
        self.kernel_size, self.padding, self.ceil_mode = kernel_size, padding, ceil_mode
        self.stride = kernel_size if stride is None else stride
        for setting, least in (("kernel_size", 1), ("stride", 1), ("padding", 0)):
            _sizes(getattr(self, setting), 2, f"{name}: {setting}", least)


class MaxPool2d(_Pool2d):
    """The largest entry of each window. By default, windows lie side by side."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        if return_indices:
            raise ValueError("MaxPool2d: return_indices=True is not supported")
        _sizes(dilation, 2, "MaxPool2d: dilation")
        self.dilation = dilation

    def forward(self, x: Number) -> Number:
        """(N, C, H, W) to (N, C, fewer rows, fewer columns)."""
        window = self.kernel_size, self.stride, self.padding
        return ag.max_pool2d(x, *window, self.dilation, self.ceil_mode)

    def extra_repr(self) -> str:
        return _settings(self, "kernel_size", "stride", "padding", "dilation", "ceil_mode")


class AvgPool2d(_Pool2d):
    """The mean of each window. By default, windows lie side by side."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, x: Number) -> Number:
        """(N, C, H, W) to (N, C, fewer rows, fewer columns)."""
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return ag.avg_pool2d(x, *window, self.count_include_pad, self.divisor_override)

    def extra_repr(self) -> str:
        return _settings(self, "kernel_size", "stride", "padding")
