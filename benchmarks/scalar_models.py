"""Whole models written in lists of scalars, for any engine's `Value`.

Each is a function `model(weights, engine)` that gives `loss(*sample)`, with a stream of samples.
`weights(rows, columns)` makes a matrix, and `engine` has `lookup` and `max`.
"""

import random
import re
from itertools import cycle, islice, pairwise
from pydoc_data.topics import topics

import numpy as np
from measure import Case, first_run_seconds

LETTERS = "abcdefghijklmnopqrstuvwxyz"
END = len(LETTERS)  # the token before and after each word


def words():
    """The words of Python's own help, as tokens, shuffled."""
    found = sorted(set(re.findall(r"\b[a-z]{2,15}\b", " ".join(topics.values()))))
    random.Random(0).shuffle(found)
    return [([END, *map(LETTERS.index, word), END],) for word in found]


def linear(matrix, xs):
    return [sum(w * x for w, x in zip(row, xs, strict=True)) for row in matrix]


def softmax(logits, engine):
    top = engine.max(z.data for z in logits)
    exps = [(z - top).exp() for z in logits]
    total = sum(exps)
    return [e / total for e in exps]


def surprise(logits, target, engine):
    return -engine.lookup(softmax(logits, engine), target).log()


def rms_norm(xs):
    scale = (sum(x * x for x in xs) / len(xs) + 1e-5) ** -0.5
    return [x * scale for x in xs]


def plus(xs, ys):
    return [x + y for x, y in zip(xs, ys, strict=True)]


def gpt(weights, engine, width=16, heads=4, context=16):
    """One layer, with 4,192 weights."""
    token_table, place_table = weights(END + 1, width), weights(context, width)
    to_query, to_key, to_value, mix = (weights(width, width) for _ in range(4))
    up, down = weights(4 * width, width), weights(width, 4 * width)
    to_logits, size = weights(END + 1, width), width // heads

    def attend(query, keys, values):
        for h in range(0, width, size):
            scores = [sum(query[h + j] * k[h + j] for j in range(size)) / size**0.5 for k in keys]
            shares = softmax(scores, engine)
            for j in range(h, h + size):
                yield sum(share * v[j] for share, v in zip(shares, values, strict=True))

    def loss(tokens):
        keys, values, total = [], [], 0
        for place in range(len(tokens) - 1):
            x = rms_norm(plus(engine.lookup(token_table, tokens[place]), place_table[place]))
            h = rms_norm(x)
            keys.append(linear(to_key, h))
            values.append(linear(to_value, h))
            x = plus(x, linear(mix, list(attend(linear(to_query, h), keys, values))))
            x = plus(x, linear(down, [z.relu() for z in linear(up, rms_norm(x))]))
            total = total + surprise(linear(to_logits, x), tokens[place + 1], engine)
        return total / (len(tokens) - 1)

    return loss, words()


def rnn(weights, engine, width=32):
    """An Elman net that spells."""
    table, recurrent, (bias,) = weights(END + 1, width), weights(width, width), weights(1, width)
    to_logits = weights(END + 1, width)

    def loss(tokens):
        state, total = [0.0] * width, 0
        for token, following in pairwise(tokens):
            inputs = plus(engine.lookup(table, token), bias)
            state = [z.tanh() for z in plus(linear(recurrent, state), inputs)]
            total = total + surprise(linear(to_logits, state), following, engine)
        return total / (len(tokens) - 1)

    return loss, words()


def convolution(weights, engine, side=12, filters=8, classes=10):
    """3x3 filters, a ReLU, 2x2 averages and a dense layer, on one picture."""
    kernels, (biases,) = weights(filters, 9), weights(1, filters)
    inner = side - 2
    dense = weights(classes, filters * (inner // 2) ** 2)

    def loss(picture, label):
        features = []
        for kernel, bias in zip(kernels, biases, strict=True):
            plane = [[bias] * inner for _ in range(inner)]
            for i in range(inner):
                for j in range(inner):
                    for k in range(9):
                        plane[i][j] += picture[i + k // 3][j + k % 3] * kernel[k]
                    plane[i][j] = plane[i][j].relu()
            for i in range(0, inner, 2):
                for j in range(0, inner, 2):
                    corners = plane[i][j] + plane[i][j + 1] + plane[i + 1][j] + plane[i + 1][j + 1]
                    features.append(corners / 4)
        return surprise(linear(dense, features), label, engine)

    rng = random.Random(0)
    pictures = [[[rng.random() for _ in range(side)] for _ in range(side)] for _ in range(100)]
    return loss, [(picture, rng.randrange(classes)) for picture in pictures]


def diffusion(weights, engine, cells=48, steps=40):
    """Fits the conductivity of each link in a rod to its temperatures at the end."""
    (logs,) = weights(1, cells - 1)

    def loss(start, end):
        rates, heat = [0.2 * (1 + w * w) ** -1 for w in logs], list(start)
        for _ in range(steps):
            flows = [k * (b - a) for k, (a, b) in zip(rates, pairwise(heat), strict=True)]
            for i, flow in enumerate(flows):
                heat[i] = heat[i] + flow
                heat[i + 1] = heat[i + 1] - flow
        return sum((h - wanted) ** 2 for h, wanted in zip(heat, end, strict=True))

    rng = random.Random(0)
    return loss, [[[rng.random() for _ in range(cells)] for _ in range(2)] for _ in range(100)]


def mixture(weights, engine, components=8, dimensions=5, batch=32):
    """The negative log-likelihood of a mixture of Gaussians."""
    means, log_widths = weights(components, dimensions), weights(components, dimensions)
    (logits,) = weights(1, components)

    def loss(points):
        shares, total = softmax(logits, engine), 0
        for point in points:
            density = 0
            for share, mean, log_width in zip(shares, means, log_widths, strict=True):
                exponent = 0
                for x, m, s in zip(point, mean, log_width, strict=True):
                    exponent -= 0.5 * ((x - m) / s.exp()) ** 2 + s
                density += share * exponent.exp()
            total -= density.log()
        return total / len(points)

    return loss, [
        (x.tolist(),) for x in np.random.default_rng(0).normal(size=(100, batch, dimensions))
    ]


MODELS = {
    "GPT": gpt,
    "RNN": rnn,
    "convolution": convolution,
    "diffusion": diffusion,
    "mixture": mixture,
}


def build(name, Value, engine, *sizes):
    """The loss, the samples and the parameters."""
    rng, parameters = random.Random(0), []

    def weights(rows, columns):
        matrix = [[Value(rng.gauss(0, 0.08)) for _ in range(columns)] for _ in range(rows)]
        parameters.extend(w for row in matrix for w in row)
        return matrix

    return *MODELS[name](weights, engine, *sizes), parameters


RATE, TIMED = 0.01, 8  # Adam's learning rate; the samples over which a step's time is averaged


def steps(trainer, name):
    step, samples = trainer(name)
    return Case(lambda: [step(*sample).data for sample in samples[:TIMED]], steps=TIMED)


def training_seconds(trainer, name, count):
    step, samples = trainer(name)
    return first_run_seconds(Case(lambda: [step(*x).data for x in islice(cycle(samples), count)]))
