"""Inputs that cover the whole range, their true results by mpmath, and errors in ULP.

The accuracy tests and benchmarks/accuracy.py share these. Each truth is a pair: the value, and
the gradient of its sum.
"""

from functools import cache

import mpmath
import numpy as np

mp = mpmath.mp.clone()
mp.dps = 40  # enough, since no formula here subtracts nearly equal numbers


def _sigmoid(z):
    return 1 / (1 + mp.exp(-z))


def _softplus(z):
    return mp.log1p(mp.exp(z))


ELEMENTWISE = {
    "sigmoid": lambda z: (_sigmoid(z), mp.sech(z / 2) ** 2 / 4),
    "log_sigmoid": lambda z: (-_softplus(-z), _sigmoid(-z)),
    "softplus": lambda z: (_softplus(z), _sigmoid(z)),
    "tanh": lambda z: (mp.tanh(z), mp.sech(z) ** 2),
    "binary cross-entropy, t = 0": lambda z: (_softplus(z), _sigmoid(z)),
    "binary cross-entropy, t = 1": lambda z: (_softplus(-z), -_sigmoid(-z)),
}
WIDTHS = (2, 3, 10, 100, 1000)


def points(dtype):
    """Evenly up to where exp overflows, more closely near 0, and through every magnitude."""
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    magnitudes = np.concatenate(
        [
            rng.uniform(0, 1.1 * np.log(info.max), 700),
            rng.uniform(0, 20, 700),
            rng.uniform(0, 2, 400),
            2.0 ** rng.uniform(info.minexp, info.maxexp - 1, 200),
            [0, info.tiny, np.log(info.max), -np.log(info.tiny), info.max],
        ]
    )
    return np.concatenate([magnitudes, -magnitudes]).astype(dtype)


@cache
def elementwise_truth(name, dtype):
    truths = [ELEMENTWISE[name](mp.mpf(z)) for z in points(dtype).tolist()]
    return np.array(truths, object).T


def rows(width, dtype):
    """Logits of every spread and offset, and labels: half are the largest logit's class."""
    rng, count = np.random.default_rng(width), max(4000 // width, 8)
    spread = np.geomspace(1e-3, 1.1 * np.log(np.finfo(dtype).max), count)[:, None]
    z = rng.uniform(-1, 0, (count, width)) * spread + rng.choice([0, 5, -1e3, 1e5], (count, 1))
    labels = rng.integers(width, size=count)
    z[np.arange(count), labels] += spread[:, 0] * (np.arange(count) % 2)
    return z.astype(dtype), labels


@cache
def row_truth(width, dtype):
    """softmax, log-softmax, cross-entropy and its gradient for `rows`."""
    results = []
    for row, label in zip(*rows(width, dtype), strict=True):
        shifted = [mp.mpf(z) - float(row.max()) for z in row.tolist()]
        terms = [mp.exp(z) for z in shifted]
        total, log_total = mp.fsum(terms), mp.log1p(mp.fsum(sorted(terms)[:-1]))
        q, log_q = [term / total for term in terms], [z - log_total for z in shifted]
        gradient = [*q[:label], -mp.fsum(q[:label] + q[label + 1 :]), *q[label + 1 :]]
        results.append((q, log_q, [-log_q[label]], gradient))
    return [np.array(part, object) for part in zip(*results, strict=True)]


def row_bound(z):
    """In ULP. Rounding z - max(z) costs its exp an error in proportion to the difference."""
    return 16 + np.ptp(z.astype(float), axis=1, keepdims=True)


def ulps(got, truth, dtype):
    """The error of each entry in units in the last place. Subnormal results may be flushed."""
    info, errors = np.finfo(dtype), []
    for x, true in zip(np.ravel(got).tolist(), truth.flat, strict=True):
        if abs(true) < float(info.tiny) and abs(x) <= float(info.tiny):
            errors.append(0.0)
        else:
            exponent = max(mp.frexp(true)[1] - 1, info.minexp)
            errors.append(float(mp.ldexp(abs(x - true), info.nmant - exponent)))
    return np.nan_to_num(errors, nan=np.inf, posinf=np.inf).reshape(truth.shape)
