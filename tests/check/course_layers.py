"""Six layers as courses write them. Each `backward` makes the slip that it is told to, or none."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import autograd as ag


class Course(NamedTuple):
    forward: Callable
    backward: Callable
    reference: Callable  # the same function, for nodes
    arguments: Callable  # from a generator, and a number that sets the size

    def op(self, slip=None):
        return ag.custom_op(self.forward, backward=lambda g, cache: self.backward(g, cache, slip))


def linear(x, w, b):
    return x @ w + b, (x, w)


def linear_backward(dout, cache, slip):
    x, w = cache
    dx = dout @ (w if slip == "w for w.T" else w.T)
    dw = dout.T @ x if slip == "dw transposed" else x.T @ dout
    if slip == "last row alone":
        for row, g in zip(x, dout, strict=True):
            dw = np.outer(row, g)
    db = dout.sum(1 if slip == "db along rows" else 0)
    db = {"no sum": dout, "keepdims": db[None], "mean": db / len(x), "no db": 0 * db}.get(slip, db)
    return dx, dw, db


def softmax_loss(z, y):
    e = np.exp(z - z.max(1, keepdims=True))
    q = e / e.sum(1, keepdims=True)
    return -np.log(q[np.arange(len(y)), y]).mean(), (q, y)


def softmax_loss_backward(dout, cache, slip):
    dz, y = cache
    n = len(y)
    if slip == "no softmax":
        dz *= 0
    dz[np.arange(n), y] -= 1
    dz /= {"no 1/N": 1, "N - 1": n - 1, "sign": -n}.get(slip, n)
    return dz if slip == "no dout" else dout * dz


def norm(axis):
    def forward(x, gamma, beta):
        mu = x.mean(axis, keepdims=True)
        centred = x - mu
        var = (centred**2).mean(axis, keepdims=True)
        std = np.sqrt(var + 1e-5)
        xhat = centred / std
        return gamma * xhat + beta, (xhat, std, gamma)

    def backward(dout, cache, slip):
        xhat, std, gamma = cache
        g, n = dout * gamma, xhat.shape[axis]
        along = 1 - axis if slip == "other axis" else axis
        through_mean = g.mean(along, keepdims=True) * (slip not in ("no mean", "neither"))
        through_var = xhat * (g * xhat).mean(along, keepdims=True)
        through_var *= {"no var": 0, "neither": 0, "N - 1": n / (n - 1), "+ var": -1}.get(slip, 1)
        dgamma = dout * xhat if slip == "no sum" else (dout * xhat).sum(0)
        return (g - through_mean - through_var) / std, dgamma, dout.sum(0)

    def arguments(rng, n):
        return rng.normal(2, 3, (n + 2, n)), rng.normal(size=n), rng.normal(size=n)

    return Course(forward, backward, lambda *args: forward(*args)[0], arguments)


def embedding(ids, table):
    return table[ids], (ids, table.shape)


def embedding_backward(dout, cache, slip):
    ids, shape = cache
    dtable = np.zeros(shape)
    if slip == "=":
        dtable[ids] = dout
    elif slip == "buffered +=":
        dtable[ids] += dout
    else:
        np.add.at(dtable, ids, -dout if slip == "sign" else dout)
    return dout if slip == "dout itself" else dtable


def convolution(x, w, b):
    (n, _, height, width), (f, _, kh, kw) = x.shape, w.shape
    out = np.zeros((n, f, height - kh + 1, width - kw + 1))
    for i, j in np.ndindex(out.shape[2:]):
        out[:, :, i, j] = np.tensordot(x[:, :, i : i + kh, j : j + kw], w, ([1, 2, 3], [1, 2, 3]))
    out += b[:, None, None]
    return out, (x, w)


def convolution_backward(dout, cache, slip):
    x, w = cache
    kh, kw = w.shape[2:]
    dx, dw = np.zeros_like(x), np.zeros_like(w)
    kernel = w[:, :, ::-1, ::-1] if slip == "kernel flipped" else w
    for i, j in np.ndindex(dout.shape[2:]):
        window = np.s_[:, :, i : i + kh, j : j + kw]
        dx[window] = np.tensordot(dout[:, :, i, j], kernel, 1) + dx[window] * (slip != "dx =")
        dw = np.tensordot(dout[:, :, i, j].T, x[window], 1) + dw * (slip != "dw =")
    dw = dw[:, :, ::-1, ::-1] if slip == "dw flipped" else dw
    return dx, dw, dout.sum((2, 3) if slip == "no sum" else (0, 2, 3))


def convolution_on_nodes(x, w, b):
    (height, width), (kh, kw) = x.shape[2:], w.shape[2:]
    out = b
    for i, j in np.ndindex(kh, kw):
        shifted = x[:, :, i : height - kh + 1 + i, j : width - kw + 1 + j]
        out = out + shifted.transpose(0, 2, 3, 1) @ w[:, :, i, j].T
    return out.transpose(0, 3, 1, 2)


LAYERS = {
    "linear": Course(
        linear,
        linear_backward,
        lambda x, w, b: x @ w + b,
        lambda rng, n: (*rng.normal(size=(2, n, n)), rng.normal(size=n)),
    ),
    "softmax loss": Course(
        softmax_loss,
        softmax_loss_backward,
        lambda z, y: ag.composed.cross_entropy(z, y),
        lambda rng, n: (rng.normal(size=(n + 2, n)), rng.integers(n, size=n + 2)),
    ),
    "batch norm": norm(0),
    "layer norm": norm(1),
    "embedding": Course(
        embedding,
        embedding_backward,
        lambda ids, table: table[ids],
        lambda rng, n: (rng.integers(n, size=(3, n)), rng.normal(size=(n, n + 1))),
    ),
    "convolution": Course(
        convolution,
        convolution_backward,
        convolution_on_nodes,
        lambda rng, n: (
            rng.normal(size=(2, 1 + n // 8, 5, 6)),
            rng.normal(size=(n // 2, 1 + n // 8, 3, 2)),
            rng.normal(size=n // 2),
        ),
    ),
}

# The layer, the slip, and what a report must say: its `faults`, and perhaps some words.
SLIPS = [
    ("linear", "w for w.T", {0: "transposed"}, ""),
    ("linear", "dw transposed", {1: "transposed"}, ""),
    ("linear", "last row alone", {1: "overwritten"}, ""),
    ("linear", "db along rows", {2: "axis"}, ""),
    ("linear", "no sum", {2: "shape"}, "but that input has shape"),
    ("linear", "keepdims", {2: "shape"}, ""),
    ("linear", "mean", {2: "factor"}, "an extra 1/N"),
    ("linear", "no db", {2: "zero"}, ""),
    ("softmax loss", "no 1/N", {0: "factor"}, "a missing 1/N"),
    ("softmax loss", "N - 1", {0: "count"}, "N − 1 in place of N"),
    ("softmax loss", "sign", {0: "sign"}, ""),
    ("softmax loss", "no dout", {0: "upstream"}, ""),
    ("softmax loss", "no softmax", {0: "path"}, "is missing"),
    *(
        (layer, *case)
        for layer in ("batch norm", "layer norm")
        for case in [
            ("no var", {0: "path"}, "the path through `var` is missing"),
            ("no mean", {0: "path"}, "the path through `mu` is missing"),
            ("neither", {0: "path"}, "the paths through `mu` and `var` are missing"),
            ("+ var", {0: "sign"}, "on the path through `var`"),
            ("N - 1", {0: "count"}, "on the path through `var`"),
            ("other axis", {0: "axis"}, ""),
            ("no sum", {1: "shape"}, ""),
        ]
    ),
    ("embedding", "=", {1: "overwritten"}, "np.add.at"),
    ("embedding", "buffered +=", {1: "overwritten"}, ""),
    ("embedding", "sign", {1: "sign"}, ""),
    ("embedding", "dout itself", {1: "shape"}, ""),
    ("convolution", "kernel flipped", {0: "flipped"}, "axes (2, 3)"),
    ("convolution", "dw flipped", {1: "flipped"}, "axes (2, 3)"),
    ("convolution", "dx =", {0: "overwritten"}, ""),
    ("convolution", "dw =", {1: "overwritten"}, ""),
    ("convolution", "no sum", {2: "shape"}, ""),
]
