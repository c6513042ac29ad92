"""The worst error of glassgrad, PyTorch and JAX against mpmath, as Markdown tables.

    python benchmarks/accuracy.py

It needs the `peers` extra. The inputs and true results are those of the accuracy tests.
"""

import platform
import sys
from functools import partial
from pathlib import Path

import jax
import numpy as np
import torch
from torch.nn import functional

import autograd as ag

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "engine"))
import accuracy_oracle as oracle

jax.config.update("jax_enable_x64", True)
DTYPES = (np.float32, np.float64)


class Glassgrad:
    name = "glassgrad"
    sigmoid, log_sigmoid, softplus, tanh = ag.sigmoid, ag.log_sigmoid, ag.softplus, ag.tanh
    softmax, log_softmax = ag.softmax, ag.log_softmax
    cross_entropy = partial(ag.cross_entropy, reduction="none")
    binary = partial(ag.binary_cross_entropy_with_logits, reduction="none")

    @staticmethod
    def with_gradient(f, z, *others):
        value, pull = ag.vjp(lambda z: f(z, *others), z)
        return value, pull(np.ones_like(value))[0]


class PyTorch:
    name = f"PyTorch {torch.__version__.split('+')[0]}"
    sigmoid, tanh = torch.sigmoid, torch.tanh
    log_sigmoid, softplus = functional.logsigmoid, functional.softplus
    softmax, log_softmax = partial(torch.softmax, dim=-1), partial(torch.log_softmax, dim=-1)
    cross_entropy = partial(functional.cross_entropy, reduction="none")
    binary = partial(functional.binary_cross_entropy_with_logits, reduction="none")

    @staticmethod
    def with_gradient(f, z, *others):
        z = torch.tensor(z, requires_grad=True)
        value = f(z, *map(torch.tensor, others))
        value.sum().backward()
        return value.detach().numpy(), z.grad.numpy()


class Jax:
    """JAX has no losses of its own, so they are written with its stable log functions."""

    name = f"JAX {jax.__version__}"
    sigmoid, log_sigmoid, softplus = jax.nn.sigmoid, jax.nn.log_sigmoid, jax.nn.softplus
    tanh, softmax, log_softmax = jax.nn.tanh, jax.nn.softmax, jax.nn.log_softmax

    @staticmethod
    def cross_entropy(z, y):
        return -jax.nn.log_softmax(z)[np.arange(len(y)), y]

    @staticmethod
    def binary(z, t):
        return -t * jax.nn.log_sigmoid(z) - (1 - t) * jax.nn.log_sigmoid(-z)

    @staticmethod
    def with_gradient(f, z, *others):
        value, pull = jax.vjp(lambda z: f(z, *others), z)
        return np.asarray(value), np.asarray(pull(np.ones_like(value))[0])


ENGINES = (Glassgrad, PyTorch, Jax)


def elementwise_errors(engine, dtype):
    z = oracle.points(dtype)
    for name in oracle.ELEMENTWISE:
        if name.startswith("binary"):
            got = engine.with_gradient(engine.binary, z, np.full_like(z, float(name[-1])))
        else:
            got = engine.with_gradient(getattr(engine, name), z)
        errors = oracle.ulps(got, oracle.elementwise_truth(name, dtype), dtype).max(axis=1)
        yield name, " / ".join(map(figure, errors))


def row_errors(engine, dtype):
    worst = np.zeros(4)
    for width in oracle.WIDTHS:
        z, labels = oracle.rows(width, dtype)
        results = [engine.with_gradient(f, z)[0] for f in (engine.softmax, engine.log_softmax)]
        results += engine.with_gradient(engine.cross_entropy, z, labels)
        pairs = zip(results, oracle.row_truth(width, dtype), strict=True)
        errors = [(oracle.ulps(*pair, dtype) / oracle.row_bound(z)).max() for pair in pairs]
        worst = np.maximum(worst, errors)
    yield "softmax", figure(worst[0])
    yield "log_softmax", figure(worst[1])
    yield "cross_entropy", " / ".join(map(figure, worst[2:]))


def figure(error):
    return f"{error:.2g}".replace("e+0", "e").replace("e+", "e")


def print_table(title, errors):
    print(f"\n{title}\n")
    print("| Function | Type | " + " | ".join(engine.name for engine in ENGINES) + " |")
    print("|---" * (2 + len(ENGINES)) + "|")
    for dtype in DTYPES:
        columns = [dict(errors(engine, dtype)) for engine in ENGINES]
        for name in columns[0]:
            print(f"| {name} | {dtype.__name__} | {' | '.join(c[name] for c in columns)} |")


if __name__ == "__main__":
    print(f"NumPy {np.__version__}, {platform.system()} {platform.machine()}")
    print_table("Worst error in ULP, value / gradient", elementwise_errors)
    print_table("Worst error over the bound of 16 ULP + (max - min), value / gradient", row_errors)
