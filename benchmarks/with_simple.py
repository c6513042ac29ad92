"""The simple engine: each node keeps its inputs and its local derivatives, and nothing else.

It makes no closures and no cycles, so it is several times as fast as micrograd.
"""

import math
import operator
import sys
from functools import partial
from types import SimpleNamespace

import on_values
import scalar_models

sys.setrecursionlimit(1_000_000)


class Value:
    __slots__ = ("data", "grad", "inputs", "slopes")

    def __init__(self, data, inputs=(), slopes=()):
        self.data = data
        self.grad = 0.0
        self.inputs = inputs
        self.slopes = slopes

    def __add__(self, other):
        other = other if isinstance(other, Value) else Value(other)
        return Value(self.data + other.data, (self, other), (1, 1))

    def __mul__(self, other):
        other = other if isinstance(other, Value) else Value(other)
        return Value(self.data * other.data, (self, other), (other.data, self.data))

    def __pow__(self, n):
        return Value(self.data**n, (self,), (n * self.data ** (n - 1),))

    def relu(self):
        return Value(max(self.data, 0.0), (self,), (float(self.data > 0),))

    def exp(self):
        out = math.exp(self.data)
        return Value(out, (self,), (out,))

    def log(self):
        return Value(math.log(self.data), (self,), (1 / self.data,))

    def tanh(self):
        out = math.tanh(self.data)
        return Value(out, (self,), (1 - out * out,))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    def __truediv__(self, other):
        return self * other**-1

    def backward(self):
        order, seen = [], set()

        def visit(node):
            if node not in seen:
                seen.add(node)
                for x in node.inputs:
                    visit(x)
                order.append(node)

        visit(self)
        self.grad = 1.0
        for node in reversed(order):
            for x, slope in zip(node.inputs, node.slopes):  # noqa: B905 (strict would slow it)
                x.grad += slope * node.grad


operators = partial(on_values.operators, Value)


def _trainer(name):
    engine = SimpleNamespace(lookup=operator.getitem, max=max)
    loss, samples, parameters = scalar_models.build(name, Value, engine)
    means, squares, t = [0.0] * len(parameters), [0.0] * len(parameters), 0

    def step(*sample):
        nonlocal t
        value = loss(*sample)
        value.backward()
        t += 1
        mean_bias, square_bias = 1 - 0.9**t, 1 - 0.999**t
        for i, p in enumerate(parameters):
            means[i] = m = 0.9 * means[i] + 0.1 * p.grad
            squares[i] = v = 0.999 * squares[i] + 0.001 * p.grad**2
            p.data -= scalar_models.RATE * m / mean_bias / ((v / square_bias) ** 0.5 + 1e-8)
            p.grad = 0.0
        return value

    return step, samples


scalar_steps = partial(scalar_models.steps, _trainer)
scalar_training = partial(scalar_models.training_seconds, _trainer)
