"""Layers that standardise their input: (x - mean) / √(variance + eps) * weight + bias."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import autograd as ag

from .inputs import Number, count, floats, shape_of
from .module import Module, Parameter


class Standardised(NamedTuple):
    """Standardised numbers, and their statistics as measured from `origin` in `unit`s."""

    values: Number
    origin: Number
    unit: Number
    mean: Number
    variance: Number

    def statistics(self) -> tuple[Number, Number]:
        """The mean and the variance of the original numbers, with no gradient."""
        with ag.no_grad(), np.errstate(over="ignore"):
            return self.origin + self.mean * self.unit, self.variance * self.unit * self.unit


def standardise(x: Number, axes: tuple[int, ...], eps: float) -> Standardised:
    """(x - mean) / √(variance + eps), over `axes`.

    As written, that formula fails twice: the mean of large numbers is rounded by more than they
    may differ, and their squares overflow. But the result is the same from any origin and in any
    unit, so we choose ones that make the numbers small. To the gradient, both are constants.
    """
    with ag.no_grad():
        low, high = ag.min(x, axes, keepdims=True), ag.max(x, axes, keepdims=True)
        origin = ag.clip(0.0, low, high)  # the point of [low, high] nearest to 0
        unit = high / 2 - low / 2 + math.sqrt(eps)
        small_eps = eps / unit / unit
    z = (x - origin) / unit  # equal entries are now exactly 0
    mean = ag.mean(z, axes, keepdims=True)
    deviations = z - mean
    variance = ag.mean(deviations * deviations, axes, keepdims=True)
    values = deviations / ag.sqrt(variance + small_eps)
    return Standardised(values, origin, unit, mean, variance)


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
        y = standardise(x, axes, self.eps).values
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
        n = len(rows)
        if n < 2:
            raise ValueError(
                "BatchNorm1d: batch statistics need more than one row, got shape "
                f"{rows.shape}. To predict, call model.eval() first"
            )
        batch = standardise(rows, (0,), self.eps)
        if self.training and self.track_running_stats:
            self.num_batches_tracked.data += 1
            if self.momentum != 0:
                mean, variance = batch.statistics()
                self._track(mean[0], variance[0] * (n / (n - 1)))
        return batch.values

    def _by_running_averages(self, rows: Number) -> Number:
        if (self.running_var == math.inf).any():  # every output would be 0
            raise OverflowError(
                f"BatchNorm1d: running_var has overflowed {self.running_var.dtype}. "
                "Train on inputs that are scaled down"
            )
        return (rows - self.running_mean) / ag.sqrt(self.running_var + self.eps)

    def _track(self, mean: Number, variance: Number) -> None:
        share = 1 / self.num_batches_tracked if self.momentum is None else self.momentum
        self.running_var.data = (1 - share) * self.running_var + share * variance
        # A share of a small gap would be rounded away, and leave the average short of a constant
        # feature for ever. So it may always move by one step of its last digit.
        gap = mean - self.running_mean
        last_digit = float(np.finfo(gap.dtype).eps) * abs(self.running_mean)
        reach = ag.maximum(share * abs(gap), last_digit)
        self.running_mean.data = self.running_mean + ag.clip(gap, -reach, reach)

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, "
            f"affine={self.affine}, track_running_stats={self.track_running_stats}"
        )
