"""Whole models, as people write them."""

import random

import numpy as np

import autograd as ag
import nn


class Attention(nn.Module):
    def __init__(self, width, length):
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.mask = np.triu(np.full((length, length), -np.inf), 1)

    def forward(self, x):
        batch, length, width = x.shape
        q = self.query(x).reshape(batch, length, 2, -1).swapaxes(1, 2)
        k = self.key(x).reshape(batch, length, 2, -1).swapaxes(1, 2)
        v = self.value(x).reshape(batch, length, 2, -1).swapaxes(1, 2)
        scores = q @ k.swapaxes(2, 3) / (width / 2) ** 0.5 + self.mask
        att = ag.softmax(scores)
        return self.out((att @ v).swapaxes(1, 2).reshape(batch, length, width))


class Block(nn.Module):
    def __init__(self, width, length):
        super().__init__()
        self.ln1, self.ln2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = Attention(width, length)
        self.mlp = nn.Sequential(nn.Linear(width, 32), nn.ReLU(), nn.Linear(32, width))

    def forward(self, x):
        x = x + self.attention(self.ln1(x))
        return x + self.mlp(self.ln2(x))


class GPT(nn.Module):
    def __init__(self, blocks, width=16, length=8):
        super().__init__()
        self.embed = nn.Embedding(27, width)
        self.blocks = nn.Sequential(*[Block(width, length) for _ in range(blocks)])
        self.head = nn.Linear(width, 27)

    def forward(self, tokens):
        return self.head(self.blocks(self.embed(tokens)))


def seeded(model, spread):
    rng = np.random.default_rng(0)
    for p in model.parameters():
        p.data = rng.normal(0, spread, np.shape(p.data) or None)
    return model


def transformer(blocks):
    model, tokens = seeded(GPT(blocks), 0.4), np.arange(32).reshape(4, 8) % 27
    with ag.keep_names():
        logits = model(tokens)
    return ag.cross_entropy(logits.reshape(32, 27), (tokens.ravel() + 1) % 27), model


def deep_net(activation=nn.Sigmoid, layers=20):
    pairs = [module for _ in range(layers) for module in (nn.Linear(16, 16), activation())]
    model = seeded(nn.Sequential(*pairs, nn.Linear(16, 1)), 0.35)
    return (model(np.random.default_rng(1).normal(size=(64, 16))) ** 2).mean(), model


def scalar_net(points):
    model = seeded(nn.scalar.MLP(2, [16, 16, 1]), 0.5)
    return sum((model([0.1 * i, 1.0]) - 1) ** 2 for i in range(points)), model


class Micrograd:
    """micrograd's MLP(3, [4, 4, 1]): operators alone, and no groups."""

    def __init__(self):
        rng = random.Random(0)
        self.w = [
            [[ag.Value(rng.uniform(-1, 1)) for _ in range(n + 1)] for _ in range(m)]
            for n, m in [(3, 4), (4, 4), (4, 1)]
        ]

    def parameters(self):
        return [w for layer in self.w for row in layer for w in row]

    def __call__(self, x):
        for layer in self.w:
            x = [sum(map(lambda a, b: a * b, w, x), w[-1]).tanh() for w in layer]
        return x[0]


def micrograd_net(points):
    net = Micrograd()
    return sum((net([2.0, 3.0 - i, -1.5]) - 1) ** 2 for i in range(points)), net


def roots_that_fail():
    """The square root meets a negative number in round 45."""
    x = ag.Value(3.0)
    for _ in range(100):
        x = ag.sqrt(x * x - 0.2)
    return x
