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


class LeakyReLU(Module):
    """A rectifier that lets a little through below 0. `inplace` is accepted and has no effect."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__()
        refuse_data(type(self), negative_slope)
        self.negative_slope = float(negative_slope)

    def forward(self, x: Number) -> Number:
        """x where it is positive, and negative_slope * x elsewhere."""
        x = floats(x, "LeakyReLU")
        return ag.where(x > 0, x, self.negative_slope * x)

    def extra_repr(self) -> str:
        return f"negative_slope={self.negative_slope}"


class SiLU(Module):
    """A smooth rectifier, also called swish. `inplace` is accepted and has no effect."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        refuse_data(type(self), inplace)

    def forward(self, x: Number) -> Number:
        """x σ(x)."""
        return ag.silu(x)


class GELU(Module):
    """The smooth rectifier of transformers. With `approximate="tanh"`, GPT-2's form of it."""

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        refuse_data(type(self), approximate)
        if approximate not in ("none", "tanh"):
            raise ValueError(f"GELU: approximate must be 'none' or 'tanh', got {approximate!r}")
        self.approximate = approximate

    def forward(self, x: Number) -> Number:
        """x Φ(x), where Φ is the normal distribution function."""
        return ag.gelu(x, self.approximate)

    def extra_repr(self) -> str:
        return f"approximate={self.approximate!r}"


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
