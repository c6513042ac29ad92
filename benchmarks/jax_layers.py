"""As much of PyTorch's `nn` as models.py uses, on JAX. Batch norm keeps no running averages.

Images have their channels last, which is the order that JAX's convolutions run in.
"""

import math
import operator

import jax
import jax.numpy as jnp


class Module:
    def __call__(self, x):
        return self.forward(x)

    def named_parameters(self):
        for name, part in vars(self).items():
            if name in ("weight", "bias"):
                yield name, part
            elif isinstance(part, Module):
                yield from ((f"{name}.{key}", p) for key, p in part.named_parameters())

    def load_state_dict(self, weights, strict=True):
        for key, array in weights.items():
            owner, _, name = key.rpartition(".")
            setattr(operator.attrgetter(owner)(self), name, array)


class Sequential(Module):
    def __init__(self, *layers):
        vars(self).update({str(i): layer for i, layer in enumerate(layers)})

    def forward(self, x):
        for layer in vars(self).values():
            x = layer(x)
        return x


class Linear(Module):
    def __init__(self, inputs, outputs):
        self.weight, self.bias = jnp.zeros((outputs, inputs)), jnp.zeros(outputs)

    def forward(self, x):
        return x @ self.weight.T + self.bias


class Embedding(Module):
    def __init__(self, rows, width):
        self.weight = jnp.zeros((rows, width))

    def forward(self, x):
        return self.weight[x]


class LayerNorm(Module):
    axis = -1

    def __init__(self, width):
        self.weight, self.bias = jnp.ones(width), jnp.zeros(width)

    def forward(self, x):
        return jax.nn.standardize(x, self.axis, epsilon=1e-5) * self.weight + self.bias


class BatchNorm1d(LayerNorm):
    axis = 0


class BatchNorm2d(LayerNorm):
    axis = 0, 1, 2


class Conv2d(Module):
    layout = "NHWC", "OIHW", "NHWC"

    def __init__(self, inputs, outputs, size, stride=1, padding=0, dilation=1, groups=1, bias=True):
        n = len(self.layout[0]) - 2
        self.weight = jnp.zeros((outputs, inputs // groups, *[size] * n))
        if bias:
            self.bias = jnp.zeros(outputs)
        self.options = [stride] * n, [(padding,) * 2] * n, None, [dilation] * n, self.layout, groups

    def forward(self, x):
        x = jax.lax.conv_general_dilated(x, self.weight, *self.options)
        return x + self.bias if hasattr(self, "bias") else x


class Conv1d(Conv2d):
    layout = "NWC", "OIW", "NWC"


class MaxPool2d(Module):
    def __init__(self, size, stride=None):
        self.size, self.stride = size, stride or size

    def tiles(self, x):
        """For windows that do not overlap. Reducing these needs no scatter for its gradient."""
        (n, h, w, c), k = x.shape, self.size
        return x[:, : h - h % k, : w - w % k].reshape(n, h // k, k, w // k, k, c)

    def forward(self, x):
        if self.size == self.stride:
            return self.tiles(x).max((2, 4))
        size, stride = ((1, n, n, 1) for n in (self.size, self.stride))
        return jax.lax.reduce_window(x, -math.inf, jax.lax.max, size, stride, "VALID")


class AvgPool2d(MaxPool2d):
    def forward(self, x):
        return self.tiles(x).mean((2, 4))


class ReLU(Module):
    def forward(self, x):
        return jax.nn.relu(x)


class Tanh(Module):
    def forward(self, x):
        return jnp.tanh(x)


class Flatten(Module):
    def __init__(self, first, last):
        self.first, self.last = first, last

    def forward(self, x):
        if self.last == -1:  # of images, in PyTorch's order
            return jax.lax.collapse(jnp.moveaxis(x, -1, 1), self.first)
        return jax.lax.collapse(x, self.first, self.last + 1)
