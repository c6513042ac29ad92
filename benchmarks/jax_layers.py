"""As much of PyTorch's `nn` as models.py uses, on JAX. Batch norm keeps no running averages."""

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


class ReLU(Module):
    def forward(self, x):
        return jax.nn.relu(x)


class Flatten(Module):
    def __init__(self, first, last):
        self.axes = first, last + 1

    def forward(self, x):
        return jax.lax.collapse(x, *self.axes)
