"""Layers that standardise their input: (x - mean) / √(variance + eps) * weight + bias."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import autograd as ag

from .inputs import Number, count, floats, shape_of
from .module import Module, Parameter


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
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine
        self.weight = Parameter(np.ones(shape), dtype=dtype) if elementwise_affine else None
        self.bias = Parameter(np.zeros(shape), dtype=dtype) if elementwise_affine and bias else None

    def forward(self, x: Number) -> Number:
        """(..., *normalized_shape) to the same shape."""
        x = floats(x, "LayerNorm", None if self.weight is None else self.weight.dtype)
        axes = tuple(range(-len(self.normalized_shape), 0))
        if shape_of(x)[-len(axes) :] != self.normalized_shape:
            raise ValueError(
                f"LayerNorm: expected a shape that ends in {self.normalized_shape}, "
                f"got {shape_of(x)}"
            )
        mean, variance = ag.mean(x, axes, keepdims=True), ag.var(x, axes, keepdims=True)
        y = (x - mean) / ag.sqrt(variance + self.eps)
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
        self.eps, self.momentum = eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        ones, zeros = np.ones(num_features, dtype), np.zeros(num_features, dtype)
        self.weight = Parameter(ones) if affine else None
        self.bias = Parameter(zeros) if affine else None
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
            return self._standardise(x)
        rows = x.swapaxes(1, 2).reshape(-1, features)  # each of the L positions is a sample
        return self._standardise(rows).reshape(shape[0], shape[2], features).swapaxes(1, 2)

    def _standardise(self, rows: Number) -> Number:
        if self.training or self.running_mean is None:
            if len(rows) < 2:
                raise ValueError(
                    "BatchNorm1d: batch statistics need more than one row, got shape "
                    f"{rows.shape}. To predict, call model.eval() first"
                )
            mean, variance = ag.mean(rows, 0), ag.var(rows, 0)
            if self.training and self.track_running_stats:
                self._track(mean, variance, len(rows))
        else:
            mean, variance = self.running_mean, self.running_var
        y = (rows - mean) / ag.sqrt(variance + self.eps)
        return y if self.weight is None else y * self.weight + self.bias

    def _track(self, mean: Number, variance: Number, n: int) -> None:
        with ag.no_grad():
            self.num_batches_tracked.data += 1
            share = 1 / self.num_batches_tracked if self.momentum is None else self.momentum
            unbiased = variance * (n / (n - 1))
            self.running_mean.data = (1 - share) * self.running_mean + share * mean
            self.running_var.data = (1 - share) * self.running_var + share * unbiased

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, "
            f"affine={self.affine}, track_running_stats={self.track_running_stats}"
        )
