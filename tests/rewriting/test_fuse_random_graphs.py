"""On random graphs, salted with patterns and with lookalikes, `fuse` changes no function."""

import numpy as np
import pytest
from numpy import exp, log, tanh

import autograd as ag
from autograd import Tensor, Value

# Every array is square, so a sum along the wrong axis or in the wrong layout still broadcasts.
N = 3
ROWS, LABELS = np.arange(N), np.array([2, 0, -2])


class Draws:
    """Random choices from numbers drawn beforehand, since `jit` refuses a generator."""

    def __init__(self, numbers):
        self.random = list(numbers).pop

    def choice(self, items):
        return items[int(self.random() * len(items))]


def program(seed, scalars):
    """A function of three arrays, or of three lists of Values."""
    numbers = tuple(np.random.default_rng(seed).random(400).tolist())

    def f(*inputs):
        rng = Draws(numbers)
        pool = [np.array(x, object) if scalars else x for x in inputs]

        def mostly(usual, *others):
            return usual if rng.random() < 0.8 else rng.choice(others)

        def one():
            return mostly(1, 1.0, 2, 1 + 1e-3, 1 if scalars else np.ones(N))

        def plus(a, b):
            return rng.choice([lambda: a + b, lambda: b + a, lambda: a - -b, lambda: -(-a - b)])()

        def minus(a, b):
            return rng.choice([lambda: a - b, lambda: -b + a, lambda: -1 * (b - a)])()

        def over(a, b):
            return rng.choice([lambda: a / b, lambda: b**-1 * a, lambda: 2 * a * (0.5 / b)])()

        def rows(x, how="sum"):
            if scalars:
                y = {"sum": sum(x), "mean": sum(x) / mostly(N, N + 1), "max": max(x)}[how]
                return np.array([y] * N)
            along, layout = mostly(axis, 0, 1, None), mostly(usual, 0, 1, 2, 3, 4)
            if layout == 0 or along is None:
                return getattr(x, how)(along, keepdims=True)
            y = x.sum(along) / mostly(N, 2) if how == "mean" else getattr(x, how)(along)
            y = [y, y[:, None], y.reshape(1, -1), y[::-1, None]][layout - 1]
            return mostly(y, np.broadcast_to(y, (N, N)))

        def pick(x):
            if scalars:
                return x[[rng.choice(range(N))] * N]
            key = rng.choice([(ROWS, LABELS), (LABELS, ROWS), (LABELS, LABELS), 1, (..., 2)])
            return mostly(x[key], x[key][:, None], x[key][:, None])

        def sigmoid(z):
            if rng.random() < 0.2 and not scalars:
                return ag.sigmoid(z)
            if rng.random() < 0.5:
                return over(1, plus(one(), exp(-z)))
            return over(exp(z), plus(one(), exp(mostly(z, -z, w))))

        def softmax(z):
            if rng.random() < 0.2:
                return np.array(ag.softmax(list(z))) if scalars else ag.softmax(z, mostly(axis, 0))
            z = minus(z, rows(mostly(z, w), "max")) if rng.random() < 0.4 else z
            return over(exp(z), rows(exp(mostly(z, w, 2 * z))))

        def logsumexp(z):
            if rng.random() < 0.6:
                return log(rows(exp(z), mostly("sum", "mean")))
            return plus(rows(z, "max"), log(rows(exp(z - rows(mostly(z, w), "max")))))

        def binary(p, t):
            return -plus(
                t * log(p), minus(one(), mostly(t, w)) * log(minus(one(), mostly(p, p * p)))
            )

        forms = [
            lambda: sigmoid(z) * w,
            lambda: log(sigmoid(z)),
            lambda: log(over(sigmoid(z), mostly(sigmoid(w), exp(w))) * mostly(1, 2, sigmoid(w))),
            lambda: minus(plus(one(), mostly(0, w)), sigmoid(z)),
            lambda: minus(log(plus(one(), exp(z))), mostly(w, 1) * mostly(z, w)),
            lambda: binary(sigmoid(z), mostly(w, 0.25 if scalars else ROWS / 2, 1.0, 0)),
            lambda: softmax(z),
            lambda: log(softmax(z) + mostly(0, 1e-3)),
            lambda: log(pick(softmax(z))),
            lambda: over(pick(exp(z)), rows(exp(z))),
            lambda: minus(logsumexp(z), pick(mostly(z, w))),
            lambda: minus(mostly(z, w), logsumexp(z)),
            lambda: exp(minus(z, logsumexp(z))),
            lambda: rows(w * log(softmax(z))),
            lambda: softmax(w) * log(over(softmax(w), softmax(z))),
            lambda: (p := sigmoid(w)) * minus(log(p), log(softmax(z))),
            lambda: log(plus(exp(z), mostly(exp(w), exp(rows(w)), 2 * exp(w)))),
            lambda: log(rows((w * w + 0.1) * rng.choice([exp, sigmoid, softmax])(z))),
            lambda: log(plus(sigmoid(z) * sigmoid(w), minus(one(), sigmoid(w)) * sigmoid(-z))),
            lambda: log(over(exp(mostly(w, rows(w), pick(w))), rows(exp(z)))),
            lambda: over(exp(w), plus(exp(mostly(w, z)), rows(exp(z)))),
            lambda: over(exp(z.T), rows(exp(mostly(z, z.T)))),
            lambda: plus(one(), tanh(z)) * minus(2 * sigmoid(w), one()),
            lambda: log(plus(one(), rows(exp(z)))),
            lambda: minus(w * mostly(0, 1) + exp(z), one()) * mostly(1, -3),
            lambda: log(minus(one(), exp(-z * z - 0.1))),
            lambda: log(minus(exp(z * z + 1), one())),
            lambda: log(plus(one(), z * z) + mostly(0, 0.1, w * w)),
            lambda: log(minus(one(), tanh(z) * tanh(mostly(z, w)))),
            lambda: log(plus(exp(z), exp(mostly(-z, z, -w))) / mostly(2, 3)),
            lambda: over(minus(exp(z), exp(mostly(-z, -w))), plus(exp(z), exp(-z))),
            lambda: over(minus(one(), exp(2 * z)), plus(exp(mostly(2, 1) * z), one())),
            lambda: minus(rows(z * mostly(z, w), "mean"), rows(z, "mean") ** 2),
        ]
        results = []
        for _ in range(4):
            z, w = rng.choice(pool), rng.choice(pool)
            z = mostly(z, -z, 0.5 * z, z - w, z * w / 3)
            axis, usual = rng.choice([(1, 0), (1, 2), (0, 1), (0, 0), (1, 1)])
            results.append(rng.choice(forms)())
            pool.append(np.sin(results[-1] + 0 * pool[0]))
        return sum(ag.sum(ag.sin(x)) for x in results)

    return f


def inputs(seed, scalars):
    return list(np.random.default_rng(seed).uniform(-1.5, 1.5, (3, N) if scalars else (3, N, N)))


@np.errstate(all="ignore")  # a lookalike may take the log of a negative number
def run(f, arrays, scalars):
    nodes = [list(map(Value, x.tolist())) if scalars else Tensor(x) for x in arrays]
    out = f(*nodes)
    out.backward()
    return [out.data, *[[v.grad for v in x] if scalars else x.grad for x in nodes]]


def check(seed, scalars, compiled=False):
    f, arrays = program(seed, scalars), inputs(seed, scalars)
    fused = ag.fuse(f)
    want = run(f, arrays, scalars)
    got = (ag.jit if compiled else lambda f: f)(lambda x: run(fused, x, scalars))(arrays)
    for a, b in zip(got, want, strict=True):
        assert (a is None) == (b is None), seed
        if b is not None:
            np.testing.assert_allclose(a, b, 1e-8, 1e-9, err_msg=f"seed {seed}")
    names = fused.report().names
    if not scalars:
        np.testing.assert_allclose(fused(*arrays), want[0], 1e-8, 1e-9, err_msg=f"seed {seed}")
    return names


@pytest.mark.parametrize("scalars, count", [(False, 250), (True, 100)], ids=["Tensor", "Value"])
def test_the_function_is_unchanged(scalars, count):
    found = [check(seed, scalars) for seed in range(count)]
    assert sum(map(bool, found)) > 0.8 * count and len(set().union(*found)) >= 17


@pytest.mark.parametrize("scalars", [False, True], ids=["Tensor", "Value"])
def test_and_so_it_is_under_jit(scalars):
    assert sum(len(check(seed, scalars, compiled=True)) for seed in range(5)) >= 5
