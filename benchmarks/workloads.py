"""The programs and the data that every engine is given."""

from itertools import pairwise

import numpy as np


def expression(Value):
    """Ten ops, forward and backward."""
    a, b = Value(-3.0), Value(2.0)
    c = a * b + b**3
    d = (c - (a + b)).relu()
    e = d**2 / 2.0 + 10.0 * c
    e.backward()
    return [e.data, a.grad, b.grad]


def net_data(sizes, batch):
    """A scalar net's weights in one list, each neuron's bias first; and rows of inputs + target."""
    rng = np.random.default_rng(0)
    count = sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(sizes))
    return rng.uniform(-0.5, 0.5, count), rng.uniform(-1, 1, (batch, sizes[0] + 1))


def net_loss(weights, rows, sizes, relu):
    total = 0.0
    for *x, target in rows:
        remaining = iter(weights)
        for layer, width in enumerate(sizes[1:], 2):
            outputs = []
            for _ in range(width):
                z = next(remaining)
                for value in x:
                    z = z + next(remaining) * value
                outputs.append(relu(z) if layer < len(sizes) else z)
            x = outputs
        total = total + (x[0] - target) ** 2
    return total


def pendulum(state, steps):
    """The final angle squared. micrograd has no sine, so every engine uses two terms of it."""
    angle, speed, gravity = state
    for _ in range(steps):
        speed = speed - 0.01 * gravity * (angle - angle**3 / 6)
        angle = angle + 0.01 * speed
    return angle**2


def springs(state, steps):
    """The energy left in a chain of masses on stiffening springs."""
    places, speeds = list(state), [0.0] * len(state)
    for _ in range(steps):
        gaps = [b - a for a, b in zip([0.0, *places], [*places, 0.0], strict=True)]
        pulls = [gap * (1 + gap * gap) for gap in gaps]
        speeds = [v + 0.05 * (pulls[i + 1] - pulls[i]) for i, v in enumerate(speeds)]
        places = [x + 0.05 * v for x, v in zip(places, speeds, strict=True)]
    return sum(v * v for v in speeds)


def scalar_program(name, *size):
    """`loss(weights, rows, relu)`, with its weights and its rows."""
    if name == "net":
        sizes, batch = size
        return lambda w, rows, relu: net_loss(w, rows, sizes, relu), *net_data(sizes, batch)
    simulate, start = {
        "pendulum": (pendulum, np.array([0.8, 0.0, 9.8])),
        "springs": (springs, np.linspace(-0.3, 0.4, 6)),
    }[name]
    return lambda w, rows, relu: simulate(w, *size), start, np.zeros((1, 1))


def classifier_data(sizes, batch, dtype):
    """Each layer's weight and bias, a batch of inputs, and its labels."""
    rng = np.random.default_rng(0)
    layers = [
        ((rng.normal(size=(m, n)) / np.sqrt(n)).astype(dtype), np.zeros(m, dtype))
        for n, m in pairwise(sizes)
    ]
    return (
        layers,
        rng.normal(size=(batch, sizes[0])).astype(dtype),
        rng.integers(sizes[-1], size=batch),
    )


def loss_data(kind, shape, dtype):
    rng = np.random.default_rng(0)
    z = (3 * rng.normal(size=shape)).astype(dtype)
    if kind == "binary":
        return z, rng.integers(2, size=shape).astype(dtype)
    return z, rng.integers(shape[1], size=shape[0])


def activation_data(shape, dtype):
    """Logits, and an upstream gradient for them."""
    rng = np.random.default_rng(0)
    return (3 * rng.normal(size=shape)).astype(dtype), rng.normal(size=shape).astype(dtype)


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def predators_and_prey(p, stack, y):
    """100 Runge-Kutta steps: 200 numbers, from the 4 parameters p."""

    def slope(y):
        return stack([p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]])

    h, path = 0.05, []
    for _ in range(100):
        k1 = slope(y)
        k2 = slope(y + h / 2 * k1)
        k3 = slope(y + h / 2 * k2)
        k4 = slope(y + h * k3)
        y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path.append(y)
    return stack(path).reshape(-1)


RATES_OF_CHANGE, POPULATIONS = np.array([1.1, 0.4, 0.1, 0.4]), np.array([10.0, 5.0])
RATE = 0.01
