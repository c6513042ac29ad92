"""JAX at its best: `jit`, donated buffers, arrays made beforehand, and no waiting between calls."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import jax_layers
import models
import workloads
from measure import Case, first_run_seconds

jax.config.update("jax_enable_x64", True)  # float32 arrays stay float32
ACTIVATIONS = {"ReLU": jax.nn.relu, "Tanh": jnp.tanh, "Sigmoid": jax.nn.sigmoid}


def _cross_entropy(z, y):
    return (jax.nn.logsumexp(z, -1) - jnp.take_along_axis(z, y[:, None], -1)[:, 0]).mean()


def _binary(z, t):
    return (jax.nn.softplus(z) - t * z).mean()


def step(sizes, batch, activation, dtype):
    layers, x, y = workloads.classifier_data(sizes, batch, dtype)
    layers, x, y = jax.device_put(([(w.T.copy(), b) for w, b in layers], x, y))

    def objective(layers, x, y):
        for weight, bias in layers[:-1]:
            x = ACTIVATIONS[activation](x @ weight + bias)
        return _cross_entropy(x @ layers[-1][0] + layers[-1][1], y)

    def update(layers, x, y):
        value, gradients = jax.value_and_grad(objective)(layers, x, y)
        return jax.tree.map(lambda p, g: p - workloads.RATE * g, layers, gradients), value

    compiled = jax.jit(update, donate_argnums=0)

    def run():
        nonlocal layers
        layers, value = compiled(layers, x, y)
        return value

    return Case(run, lambda value: [value, run()], jax.block_until_ready)


def model_step(*description, build=models.build):
    functions = SimpleNamespace(
        constant=jnp.asarray,
        layer=lambda kind, *sizes, **options: kind(*sizes, **options),
        softmax=jax.nn.softmax,
        sigmoid=jax.nn.sigmoid,
        tanh=jnp.tanh,
    )
    model, x, y = build(jax_layers, functions, *description)
    weights = dict(model.named_parameters())
    state = weights, *(jax.tree.map(jnp.zeros_like, weights) for _ in range(2)), jnp.float32(0)

    def objective(weights, x, y):
        model.load_state_dict(weights)
        return _cross_entropy(model(x), y)

    def adam(state, x, y):
        weights, means, squares, t = state
        value, gradients = jax.value_and_grad(objective)(weights, x, y)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradients)
        squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, gradients)
        rate, bias = 1e-3 / (1 - 0.9 ** (t + 1)), 1 - 0.999 ** (t + 1)
        weights = jax.tree.map(
            lambda p, m, v: p - rate * m / (jnp.sqrt(v / bias) + 1e-8), weights, means, squares
        )
        return (weights, means, squares, t + 1), value

    compiled = jax.jit(adam, donate_argnums=0)

    def run():
        nonlocal state
        state, value = compiled(state, x, y)
        return value

    return Case(run, lambda value: [value, run()], jax.block_until_ready)


def _channels_last(*description):
    model, x, y = models.convolutional(*description)
    return model, jnp.moveaxis(x, 1, -1), y


def model_conv(*description):
    return model_step(*description, build=_channels_last)


def loss(kind, shape, dtype):
    z, y = jax.device_put(workloads.loss_data(kind, shape, dtype))
    compiled = jax.jit(jax.value_and_grad(_binary if kind == "binary" else _cross_entropy))
    return Case(
        lambda: compiled(z, y),
        lambda result: [result[0], abs(result[1][0]).sum()],
        jax.block_until_ready,
    )


def per_sample(sizes, batch, activation, dtype):
    layers, x, y = jax.device_put(workloads.classifier_data(sizes, batch, dtype))

    def objective(layers, x, y):
        for weight, bias in layers[:-1]:
            x = ACTIVATIONS[activation](weight @ x + bias)
        return -jax.nn.log_softmax(layers[-1][0] @ x + layers[-1][1])[y]

    compiled = jax.jit(jax.vmap(jax.grad(objective), (None, 0, 0)))
    return Case(
        lambda: compiled(layers, x, y), lambda g: [g[0][1].mean(0)[0]], jax.block_until_ready
    )


def compile_step(*model):
    jax.jit(jnp.sin)(1.0)  # starting the compiler is not counted, for either engine
    return first_run_seconds(step(*model))
