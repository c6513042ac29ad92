"""Formulas as people write them, each with example arguments."""

import numpy as np

import autograd as ag

rng = np.random.default_rng(0)
z, Z = rng.normal(size=4), rng.normal(size=(4, 3))
t, T = rng.uniform(size=4), rng.dirichlet(np.ones(3), 4)
X, W, y = rng.normal(size=(4, 2)), rng.normal(size=(2, 3)), np.array([2, 0, 1, 2])
gain = rng.normal(size=3)

EXAMPLES = {}


def example(*args):
    def enter(f):
        EXAMPLES[f.__name__] = f, args
        return f

    return enter


@example(z)
def sigmoid(z):
    return 1 / (1 + ag.exp(-z))


@example(z)
def sigmoid_by_steps(x):
    e = np.exp(x)
    total = e + 1
    return e / total


@example(0.3, 1.0)
def binary(z, t):
    p = 1 / (1 + ag.exp(-z))
    return -t * ag.log(p) - (1 - t) * ag.log(1 - p)


@example(z, t)
def binary_mean(z, t):
    return -np.sum(t * np.log(ag.sigmoid(z)) + (1 - t) * np.log(1 - ag.sigmoid(z))) / len(z)


@example(0.3, 1.0)
def squared(z, t):
    return 0.5 * (1 / (1 + ag.exp(-z)) - t) ** 2


@example(0.3, 1.0)
def squared_by_steps(z, t):
    p = (1 + ag.exp(-z)) ** -1
    error = t - p
    return error * error / 2


@example(z)
def softmax(z):
    e = ag.exp(z)
    return e / e.sum()


@example(Z)
def softmax_shifted(z):
    e = np.exp(z - z.max(axis=1, keepdims=True))
    return e / e.sum(axis=1)[:, None]


@example(z)
def log_softmax(z):
    return z - ag.log(ag.exp(z).sum())


@example(Z)
def log_of_softmax(z):
    return np.log(np.exp(z) / np.exp(z).sum(-1, keepdims=True))


@example(z, t)
def soft_targets(z, t):
    e = ag.exp(z)
    q = e / e.sum()
    return -(t * ag.log(q)).sum()


@example(Z, T)
def soft_targets_in_logs(z, t):
    shifted = z - z.max(1, keepdims=True)
    log_q = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    return -np.sum(t * log_q)


@example(z, 1)
def label(z, y):
    return -ag.log((ag.exp(z) / ag.exp(z).sum())[y])


@example(Z, y)
def labels(z, y):
    return np.sum(np.log(np.exp(z).sum(axis=1)) - z[np.arange(len(y)), y])


@example(W, X, y)
def linear_labels(W, X, y):
    N = X.shape[0]
    scores = X @ W
    scores -= np.max(scores, axis=1, keepdims=True)
    probs = np.exp(scores) / np.sum(np.exp(scores), axis=1, keepdims=True)
    return np.sum(-np.log(probs[range(N), y])) / N


@example(W, X, y)
def linear_one_hot(W, X, y):
    T = np.eye(W.shape[1])[y]
    return -(T * ag.log_softmax(X.dot(W))).sum(1).mean()


@example(Z)
def layer_norm(x, eps=1e-5):
    mu = x.mean(-1, keepdims=True)
    d = x - mu
    s = ag.sqrt((d * d).mean(-1, keepdims=True) + eps)
    y = d / s
    return y


@example(Z)
def layer_norm_in_one_line(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


@example(Z)
def batch_norm(x):
    n = x.shape[0]
    mean = 1 / n * np.sum(x, axis=0)
    centred = x - mean
    squares = centred**2
    var = 1 / n * np.sum(squares, axis=0)
    s = np.sqrt(var + 1e-5)
    inverse = 1 / s
    return centred * inverse


@example(Z)
def batch_norm_by_moments(x):
    mean = x.mean(0)
    var = (x * x).mean(0) - mean**2
    return (x - mean) * (var + 1e-5) ** -0.5


@example(Z)
def rms_norm(x):
    return x / ag.sqrt((x**2).mean(-1, keepdims=True) + 1e-6)


@example(z)
def rms_norm_by_scale(x):
    scale = ((x @ x) / len(x) + 1e-6) ** -0.5
    return x * scale


@example(z)
def silu(z):
    return z * ag.sigmoid(z)


@example(z)
def silu_as_quotient(z):
    return z / (1 + np.exp(-z))


@example(0.3)
def focal(z, gamma=2.0):
    p = 1 / (1 + ag.exp(-z))
    return -((1 - p) ** gamma) * ag.log(p)


@example(z, 1)
def focal_for_classes(z, y):
    p = ag.softmax(z)[y]
    return -((1 - p) ** 2) * ag.log(p)


@example(z)
def entropy(z):
    q = ag.exp(z) / ag.exp(z).sum()
    H = -(q * ag.log(q)).sum()
    return H


@example(Z)
def entropy_in_logs(z):
    log_q = z - np.log(np.exp(z).sum(1, keepdims=True))
    return -(np.exp(log_q) * log_q).sum(1)


@example(z, t)
def cosine(a, b):
    return (a @ b) / (ag.norm(a) * ag.norm(b))


@example(Z, T)
def cosine_of_rows(a, b):
    u = a / np.sqrt((a * a).sum(1, keepdims=True))
    v = b / np.sqrt((b * b).sum(1, keepdims=True))
    return (u * v).sum(1)
