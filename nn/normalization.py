"""Layers that bring their input to unit size, then scale it by a weight and shift it by a bias."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

import autograd as ag

from .inputs import Number, count, floats, shape_of
from .module import Module, Parameter


def _checked_eps(eps: float, name: str) -> float:
    if not eps >= 0:
        raise ValueError(f"{name}: eps must be 0 or more, got {eps}")
    return float(eps)


class _OverLastAxes(Module):
    eps: Any

    def __init__(
        self, normalized_shape: int | Sequence[int], elementwise_affine: bool, dtype: Any
    ) -> None:
        super().__init__()
        what = f"{type(self).__name__}: normalized_shape"
        self.normalized_shape = tuple(count(n, what) for n in np.ravel(normalized_shape))
        self.elementwise_affine = elementwise_affine
        ones = Parameter(np.ones(self.normalized_shape), dtype=dtype)
        self.weight = ones if elementwise_affine else None

    def _input_and_axes(self, x: Number) -> tuple[Number, tuple[int, ...]]:
        name, shape = type(self).__name__, self.normalized_shape
        x = floats(x, name, None if self.weight is None else self.weight.dtype)
        if shape_of(x)[-len(shape) :] != shape:
            raise ValueError(f"{name}: expected a shape that ends in {shape}, got {shape_of(x)}")
        return x, tuple(range(-len(shape), 0))

    def extra_repr(self) -> str:
        return (
            f"{self.normalized_shape}, eps={self.eps}, elementwise_affine={self.elementwise_affine}"
        )


class LayerNorm(_OverLastAxes):
    """Standardises each sample over its last axes, whose lengths are `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: Any = None,
    ) -> None:
        super().__init__(normalized_shape, elementwise_affine, dtype)
        self.eps = _checked_eps(eps, "LayerNorm")
        zeros = Parameter(np.zeros(self.normalized_shape), dtype=dtype)
        self.bias = zeros if elementwise_affine and bias else None

    def forward(self, x: Number) -> Number:
        """(..., *normalized_shape) to the same shape."""
        x, axes = self._input_and_axes(x)
        return ag.layer_norm(x, self.weight, self.bias, axis=axes, eps=self.eps)


class RMSNorm(_OverLastAxes):
    """Divides each sample by its root mean square over its last axes. There is no bias.

    With `eps=None`, eps is the precision of the input's type: 1.2e-7 for float32.
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        *,
        dtype: Any = None,
    ) -> None:
        super().__init__(normalized_shape, elementwise_affine, dtype)
        self.eps = None if eps is None else _checked_eps(eps, "RMSNorm")

    def forward(self, x: Number) -> Number:
        """(..., *normalized_shape) to the same shape."""
        x, axes = self._input_and_axes(x)
        eps = float(np.finfo(x.dtype).eps) if self.eps is None else self.eps
        return ag.rms_norm(x, self.weight, axis=axes, eps=eps)


class BatchNorm(Module):
    """Standardises each feature over the batch; in evaluation mode, by running averages.

    Each batch moves the averages by the fraction `momentum`. With None, all batches count alike.
    """

    _layouts: ClassVar[dict[int, str]]  # for each number of axes that it takes, their names
    running_mean: Number
    running_var: Number
    num_batches_tracked: Number

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        self.num_features = count(num_features, f"{name}: num_features")
        self.eps, self.momentum = _checked_eps(eps, name), momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        ones, zeros = (Parameter(np.full(num_features, start), dtype=dtype) for start in (1.0, 0.0))
        self.weight = ones if affine else None
        self.bias = zeros if affine else None
        for buffer, start in {
            "running_mean": zeros,
            "running_var": ones,
            "num_batches_tracked": np.int64(0),
        }.items():
            self.register_buffer(buffer, start if track_running_stats else None)

    def forward(self, x: Number) -> Number:
        """(N, num_features, ...) to the same shape. Each position counts as a sample."""
        name, state = type(self).__name__, self.running_mean if self.weight is None else self.weight
        x = floats(x, name, None if state is None else state.dtype)
        shape = shape_of(x)
        if len(shape) not in self._layouts or shape[1] != self.num_features:
            layouts = " or ".join(self._layouts.values()).replace("C", str(self.num_features))
            raise ValueError(f"{name}: expected shape {layouts}, got {shape}")
        by_batch = self.training or self.running_mean is None
        return self._by_batch(x) if by_batch else self._by_running_averages(x)

    def _by_batch(self, x: Number) -> Number:
        if x.size < 2 * self.num_features:
            raise ValueError(
                f"{type(self).__name__}: batch statistics need more than one row, got shape "
                f"{x.shape}. To predict, call model.eval() first"
            )
        if self.training and self.track_running_stats:
            self.num_batches_tracked.data += 1
            if self.momentum != 0:
                self._track(x.detach().data if isinstance(x, ag.Tensor) else x)
        return ag.batch_norm(x, self.weight, self.bias, eps=self.eps)

    def _by_running_averages(self, x: Number) -> Number:
        if (self.running_var == math.inf).any():  # every output would be 0
            raise OverflowError(
                f"{type(self).__name__}: running_var has overflowed {self.running_var.dtype}. "
                "Train on inputs that are scaled down"
            )

        def on_axis_1(vector: Number) -> Number:
            return vector if x.ndim == 2 else vector.reshape(-1, *[1] * (x.ndim - 2))

        y = (x - on_axis_1(self.running_mean)) / on_axis_1(ag.sqrt(self.running_var + self.eps))
        return y if self.weight is None else y * on_axis_1(self.weight) + on_axis_1(self.bias)

    @np.errstate(all="ignore")
    def _track(self, x: Number) -> None:
        share = 1 / self.num_batches_tracked.data if self.momentum is None else self.momentum
        running_mean, running_var = self.running_mean.data, self.running_var.data
        # Measured from the first sample, the mean of a constant feature is exact.
        axes, first = (0, *range(2, x.ndim)), x[:1, :, *[slice(1)] * (x.ndim - 2)]
        offsets = x - first
        shift = ag.mean(offsets, axes, keepdims=True)
        mean, squares = (first + shift).reshape(-1), (offsets - shift) ** 2
        variance = ag.sum(squares, axes) / (x.size // self.num_features - 1)
        self.running_var.data = (1 - share) * running_var + share * variance
        # A share of a small gap would be rounded away, and leave the average short of a constant
        # feature for ever. So it may always move by one step of its last digit.
        gap = mean - running_mean
        reach = np.maximum(share * abs(gap), float(np.finfo(gap.dtype).eps) * abs(running_mean))
        self.running_mean.data = running_mean + np.minimum(np.maximum(gap, -reach), reach)

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, "
            f"affine={self.affine}, track_running_stats={self.track_running_stats}"
        )


class BatchNorm1d(BatchNorm):
    """Batch norm for rows (N, C) or sequences (N, C, L). After `eval()`, by running averages."""

    _layouts: ClassVar = {2: "(N, C)", 3: "(N, C, L)"}


class BatchNorm2d(BatchNorm):
    """Batch norm for images (N, C, H, W). After `eval()`, by running averages."""

    _layouts: ClassVar = {4: "(N, C, H, W)"}
