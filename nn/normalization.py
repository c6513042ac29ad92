"""Layers that standardise their input: (x - mean) / √(variance + eps) * weight + bias."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import autograd as ag

from .inputs import Number, count, floats, shape_of
from .module import Module, Parameter


def _checked_eps(eps: float, name: str) -> float:
    if not eps >= 0:
        raise ValueError(f"{name}: eps must be 0 or more, got {eps}")
    return float(eps)


class LayerNorm(Module):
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
        super().__init__()
        shape = tuple(count(n, "LayerNorm: normalized_shape") for n in np.ravel(normalized_shape))
        self.normalized_shape, self.elementwise_affine = shape, elementwise_affine
        self.eps = _checked_eps(eps, "LayerNorm")
        ones, zeros = (Parameter(np.full(shape, start), dtype=dtype) for start in (1.0, 0.0))
        self.weight = ones if elementwise_affine else None
        self.bias = zeros if elementwise_affine and bias else None

    def forward(self, x: Number) -> Number:
        """(..., *normalized_shape) to the same shape."""
        x = floats(x, "LayerNorm", None if self.weight is None else self.weight.dtype)
        axes = tuple(range(-len(self.normalized_shape), 0))
        if shape_of(x)[-len(axes) :] != self.normalized_shape:
            raise ValueError(
                f"LayerNorm: expected a shape that ends in {self.normalized_shape}, "
                f"got {shape_of(x)}"
            )
        y = ag.standardize(x, axes, self.eps)
        y = y if self.weight is None else y * self.weight
        return y if self.bias is None else y + self.bias

    def extra_repr(self) -> str:
        return (
            f"{self.normalized_shape}, eps={self.eps}, elementwise_affine={self.elementwise_affine}"
        )


class BatchNorm1d(Module):
    """Standardises each feature over the batch; in evaluation mode, by running averages.

    Each batch moves the averages by the fraction `momentum`. With None, all batches count alike.
    """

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
        self.num_features = count(num_features, "BatchNorm1d: num_features")
        self.eps, self.momentum = _checked_eps(eps, "BatchNorm1d"), momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        ones, zeros = (Parameter(np.full(num_features, start), dtype=dtype) for start in (1.0, 0.0))
        self.weight = ones if affine else None
        self.bias = zeros if affine else None
        for name, start in {
            "running_mean": zeros,
            "running_var": ones,
            "num_batches_tracked": np.int64(0),
        }.items():
            self.register_buffer(name, start if track_running_stats else None)

    def forward(self, x: Number) -> Number:
        """(N, num_features) or (N, num_features, L) to the same shape."""
        state = self.running_mean if self.weight is None else self.weight
        x = floats(x, "BatchNorm1d", None if state is None else state.dtype)
        shape, features = shape_of(x), self.num_features
        if len(shape) not in (2, 3) or shape[1] != features:
            raise ValueError(
                f"BatchNorm1d: expected shape (N, {features}) or (N, {features}, L), got {shape}"
            )
        if len(shape) == 2:
            return self._on_rows(x)
        rows = x.swapaxes(1, 2).reshape(-1, features)  # each of the L positions is a sample
        return self._on_rows(rows).reshape(shape[0], shape[2], features).swapaxes(1, 2)

    def _on_rows(self, rows: Number) -> Number:
        by_batch = self.training or self.running_mean is None
        y = self._by_batch(rows) if by_batch else self._by_running_averages(rows)
        return y if self.weight is None else y * self.weight + self.bias

    def _by_batch(self, rows: Number) -> Number:
        if len(rows) < 2:
            raise ValueError(
                "BatchNorm1d: batch statistics need more than one row, got shape "
                f"{rows.shape}. To predict, call model.eval() first"
            )
        if self.training and self.track_running_stats:
            self.num_batches_tracked.data += 1
            if self.momentum != 0:
                self._track(rows.detach().data if isinstance(rows, ag.Tensor) else rows)
        return ag.standardize(rows, 0, self.eps)

    def _by_running_averages(self, rows: Number) -> Number:
        if (self.running_var == math.inf).any():  # every output would be 0
            raise OverflowError(
                f"BatchNorm1d: running_var has overflowed {self.running_var.dtype}. "
                "Train on inputs that are scaled down"
            )
        return (rows - self.running_mean) / ag.sqrt(self.running_var + self.eps)

    @np.errstate(all="ignore")
    def _track(self, rows: Number) -> None:
        share = 1 / self.num_batches_tracked.data if self.momentum is None else self.momentum
        running_mean, running_var = self.running_mean.data, self.running_var.data
        # Measured from the first row, the mean of a constant feature is exact.
        offsets = rows - rows[:1]
        shift = ag.mean(offsets, 0, keepdims=True)
        mean, squares = (rows[:1] + shift)[0], (offsets - shift) ** 2
        variance = ag.sum(squares, 0) / (len(rows) - 1)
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
