"""micrograd's Neuron, Layer and MLP, on `Value`s. A neuron's weighted sum is one node.

Each takes one sample, as a list or an array of numbers or `Value`s; or a batch of such rows, for
which it gives a list of results.
"""

import random
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

import autograd as ag

from .inputs import Number, count, floats, ndim_of
from .module import Leaf, Module

__all__ = ["MLP", "Layer", "Module", "Neuron"]


class _OnScalars(Module):
    def __call__(self, x: Any) -> Number:
        if type(x) is not list or not {ag.Value, float}.issuperset(map(type, x)):
            if hasattr(x, "to_numpy"):  # pandas, which would iterate over a table's column names
                x = x.to_numpy()
            if hasattr(x, "dtype") and x.dtype.kind != "O":
                x = floats(x, type(self).__name__, np.float64)  # which is what a Value holds
            if ndim_of(x) > 1:
                return [self(row) for row in x]
            # A layer with one output gives a bare Value, which the next layer may be given.
            items = x if np.iterable(x) else [x]
            x = [float(v) if issubclass(type(v), (int, np.number)) else v for v in items]
        return super().__call__(x)


class Neuron(_OnScalars):
    """relu(w·x + b), or w·x + b with `nonlin=False`. The weights start uniform in ±1, b at 0."""

    def __init__(self, nin: int, nonlin: bool = True) -> None:
        super().__init__()
        if nonlin not in (True, False):  # "tanh" would pass for True, and give a ReLU
            raise ValueError(
                f"Neuron: nonlin is True (a ReLU) or False, got {nonlin!r}. For another "
                "activation, pass False and apply it to the result"
            )
        self.w = [ag.Value(random.uniform(-1, 1)) for _ in range(count(nin, "Neuron: nin"))]
        self.b = ag.Value(0.0)
        self.nonlin = nonlin

    def forward(self, x: Sequence[Number]) -> Number:
        """One `Value`."""
        z = ag.weighted_sum(self.w, x, self.b)
        return z.relu() if self.nonlin else z

    def parameters(self) -> list[Leaf]:
        """The weights, then the bias."""
        return [*self.w, self.b]

    def __repr__(self) -> str:
        return f"{'ReLU' if self.nonlin else 'Linear'}Neuron({len(self.w)})"


class Layer(_OnScalars):
    """`nout` neurons on the same `nin` inputs. Other arguments go to each neuron."""

    def __init__(self, nin: int, nout: int, **kwargs: Any) -> None:
        super().__init__()
        self.neurons = [Neuron(nin, **kwargs) for _ in range(count(nout, "Layer: nout"))]

    def forward(self, x: Sequence[Number]) -> Number:
        """A list of `Value`s, or a bare one if there is one neuron."""
        outputs = [neuron.forward(x) for neuron in self.neurons]
        return outputs if len(outputs) > 1 else outputs[0]

    def parameters(self) -> list[Leaf]:
        """The parameters of each neuron in turn."""
        return [p for neuron in self.neurons for p in neuron.parameters()]

    def __repr__(self) -> str:
        return f"Layer of {self.neurons}"


class MLP(_OnScalars):
    """Layers of the sizes `nouts`, on `nin` inputs. All but the last end in a ReLU."""

    def __init__(self, nin: int, nouts: Sequence[int]) -> None:
        super().__init__()
        if not np.iterable(nouts):
            raise TypeError(f"MLP: nouts is a list of layer sizes, such as [4, 1]; got {nouts!r}")
        self.layers = [
            Layer(a, b, nonlin=i < len(nouts))
            for i, (a, b) in enumerate(pairwise([nin, *nouts]), start=1)
        ]

    def forward(self, x: Sequence[Number]) -> Number:
        """The last layer's output."""
        for layer in self.layers:
            x = layer(x)
        return x

    def parameters(self) -> list[Leaf]:
        """The parameters of each layer in turn."""
        return [p for layer in self.layers for p in layer.parameters()]

    def __repr__(self) -> str:
        return f"MLP of {self.layers}"
