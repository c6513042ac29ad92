"""The engine's activation functions as modules, to go in a `Sequential`."""

from typing import Never

import autograd as ag

from .inputs import Number, floats, ndim_of, refuse_data
from .module import Module


class ReLU(Module):
    """The rectifier. `inplace` is accepted and has no effect."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        refuse_data(type(self), inplace)

    def forward(self, x: Number) -> Number:
        """max(x, 0)."""
        return ag.relu(x)


class _WithoutSettings(Module):
    def __init__(self, *mistaken: Never) -> None:
        super().__init__()
        refuse_data(type(self), *mistaken)
        if mistaken:
            raise TypeError(f"{type(self).__name__} takes no arguments")


class Tanh(_WithoutSettings):
    """Squashes each entry into (-1, 1)."""

    def forward(self, x: Number) -> Number:
        """tanh(x)."""
        return ag.tanh(floats(x, "Tanh"))


class Sigmoid(_WithoutSettings):
    """Squashes each entry into (0, 1)."""

    def forward(self, x: Number) -> Number:
        """1 / (1 + exp(-x))."""
        return ag.sigmoid(x)


class _AlongAxis(Module):
    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        refuse_data(type(self), dim)
        self.dim = dim

    def _axis(self, x: Number) -> int:
        if self.dim is None and ndim_of(x) > 2:
            raise ValueError(
                f"{type(self).__name__}: the input has {ndim_of(x)} axes, so say with dim= which "
                "holds the classes"
            )
        return -1 if self.dim is None else self.dim

    def extra_repr(self) -> str:
        return f"dim={self.dim}"


class Softmax(_AlongAxis):
    """Turns scores into probabilities along `dim`, which is required above two dimensions."""

    def forward(self, x: Number) -> Number:
        """exp(x) / Σ exp(x)."""
        return ag.softmax(x, self._axis(x))


class LogSoftmax(_AlongAxis):
    """Turns scores into log-probabilities along `dim`, which is required above two dimensions."""

    def forward(self, x: Number) -> Number:
        """x - log Σ exp(x)."""
        return ag.log_softmax(x, self._axis(x))
