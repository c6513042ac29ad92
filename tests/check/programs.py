"""Random programs with hand-written backward passes, each right and with one slip planted.

`python tests/check/programs.py 500` checks that many, and prints the counts of the verdicts.
"""

import sys
import time
from collections import Counter

import numpy as np
from floats_only import special

import autograd as ag


def rows(reduce, x):
    return reduce(x, axis=-1, keepdims=True)


def unsort(g, x):
    dx = np.empty_like(g)
    np.put_along_axis(dx, np.argsort(x), g, -1)
    return dx


def pool(x):
    out = np.empty_like(x)
    for i in range(len(x)):
        out[i] = np.maximum(x[i], x[i - 1] / 2)
    return out


def unpool(g, x):
    mine = x > np.roll(x, 1, 0) / 2
    return g * mine + np.roll(g * ~mine, -1, 0) / 2


def cube_root(x):
    y = 1 + x * x
    root = y
    for _ in range(60):
        root = root - (root**3 - y) / (3 * root**2)
        if np.max(abs(root**3 / y - 1)) < 1e-12:
            break
    return root


def rms(x):
    return np.sqrt(rows(np.mean, x * x) + 1e-6)


def batch_norm_rule(g, y, x):
    return (g - g.mean(0) - y * (g * y).mean(0)) / np.sqrt(x.var(0) + 1e-3)


def take_rows(x):
    return x[np.arange(len(x)) // 2]


def put_rows(g, x):
    dx = np.zeros_like(x)
    np.add.at(dx, np.arange(len(x)) // 2, g)
    return dx


def lower(x):
    return np.tri(x.shape[1], dtype=x.dtype).T


# The forward, its rule, and the same function in the engine's own ops.
STEPS = {
    "tanh": (np.tanh, lambda g, y, x: g * (1 - y * y), ag.tanh),
    "expit": (special.expit, lambda g, y, x: g * y * (1 - y), ag.sigmoid),
    "softplus": (lambda x: np.logaddexp(0, x), lambda g, y, x: g * special.expit(x), ag.softplus),
    "leaky": (
        lambda x: np.where(x > 0, x, 0.1 * x),
        lambda g, y, x: np.where(x > 0, g, g / 10),
        lambda x: ag.where(x > 0, x, x / 10),
    ),
    "softmax": (
        lambda x: special.softmax(x, -1),
        lambda g, y, x: y * (g - rows(np.sum, g * y)),
        ag.softmax,
    ),
    "rms norm": (
        lambda x: x / rms(x),
        lambda g, y, x: (g - y * rows(np.mean, g * y)) / rms(x),
        lambda x: x * (rows(np.mean, x**2) + 1e-6) ** -0.5,
    ),
    "batch norm": (
        lambda x: (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-3),
        batch_norm_rule,
        lambda x: ag.standardize(x, 0, 1e-3),
    ),
    "sort": (
        np.sort,
        lambda g, y, x: unsort(g, x),
        lambda x: x[np.arange(len(x))[:, None], (x[:, :, None] > x[:, None, :]).sum(-1).argsort()],
    ),
    "cumsum": (
        lambda x: np.cumsum(x, 1) / x.shape[1],
        lambda g, y, x: np.cumsum(g[:, ::-1], 1)[:, ::-1] / x.shape[1],
        lambda x: x @ lower(x) / x.shape[1],
    ),
    "pool": (
        pool,
        lambda g, y, x: unpool(g, x),
        lambda x: ag.maximum(x, x[np.arange(len(x)) - 1] / 2),
    ),
    "newton": (cube_root, lambda g, y, x: g * 2 * x / (3 * y * y), None),
    "decay": (lambda x: x - x * (1 - 0.99999), lambda g, y, x: g - g * 1e-5, lambda x: x * 0.99999),
    "rows": (take_rows, lambda g, y, x: put_rows(g, x), take_rows),
}


def only(where, dx):
    mask = np.zeros(dx.shape, dx.dtype)
    mask[where] = 1
    return mask


# Each takes the right rule, as a function of the upstream gradient.
MUTATIONS = {
    "zero": lambda rule, g: 0 * rule(g),
    "sign": lambda rule, g: -rule(g),
    "a thousandth": lambda rule, g: rule(g) * 1.001,
    "N - 1": lambda rule, g: rule(g) * (len(g) / (len(g) - 1)),
    "no upstream": lambda rule, g: rule(0 * g + 1),
    "one row": lambda rule, g: rule(g) * (1 - only(-1, g)),
    "one entry": lambda rule, g: rule(g) * (1 + only((len(g) // 2, 1), g)),
    "reversed": lambda rule, g: rule(g)[::-1],
    "a leak": lambda rule, g: rule(g) + g / 100,
}
SIZES = [(3, 2), (4, 5), (8, 6), (32, 20), (64, 32), (256, 24), (512, 64)]
BETWEEN = [lambda x: x, ag.relu, ag.tanh, ag.sin]


class Program:
    """x → matrix → built-in → hand-written → ... → matrix → an array or a loss."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.dtype = (np.float64, np.float32)[seed % 2]
        n, d = SIZES[seed // 2 % len(SIZES)]
        self.steps = rng.choice(list(STEPS), rng.integers(1, 4)).tolist()
        self.between = [BETWEEN[rng.integers(len(BETWEEN))] for _ in self.steps]
        self.as_layer = rng.random() < 0.5
        self.mutated, self.mutation = rng.integers(len(self.steps)), rng.choice(list(MUTATIONS))
        self.end = rng.choice(["array", "squares", "classes"])
        self.labels = rng.integers(3, size=n)
        x = rng.normal(size=(n, d)) * rng.choice([0.01, 1, 1, 5])
        first, last = rng.normal(size=(d, d)) / d**0.5, rng.normal(size=(d, 3)) / d**0.5
        self.args = [a.astype(self.dtype) for a in (x, first, rng.normal(size=d), last)]
        self.has_reference = all(STEPS[step][2] for step in self.steps)

    def __repr__(self):
        return f"{self.args[0].shape} {self.dtype.__name__} {self.steps} {self.end} {self.mutation}"

    def op(self, step, mutation):
        forward, right, _ = STEPS[step]

        def rule(g, y, x):
            return mutation(lambda g: right(g, y, x), g) if mutation else right(g, y, x)

        if not self.as_layer:
            return ag.custom_op(forward, rule, name=step)
        return ag.custom_op(
            lambda x: (y := forward(x), (y, x)),
            backward=lambda g, cache: rule(g, *cache),
            name=step,
        )

    def function(self, version):
        mutations = {self.mutated: MUTATIONS[self.mutation]} if version == "mutant" else {}
        ops = [
            STEPS[step][2] if version == "reference" else self.op(step, mutations.get(i))
            for i, step in enumerate(self.steps)
        ]

        def f(x, first, bias, last):
            h = x @ first + bias
            for op, between in zip(ops, self.between, strict=True):
                h = between(op(h)) + h / 4
            z = h @ last
            if self.end == "classes":
                return ag.cross_entropy(z, self.labels)
            return (z * z).mean() if self.end == "squares" else z

        f.__name__ = version
        return f

    def mutation_matters(self):
        """Whether the mutant's gradient differs at all: a row may get none anyway."""
        args, results = [x.astype(float) for x in self.args], []
        for version in ("right", "mutant"):
            out, pullback = ag.vjp(self.function(version), *args)
            results.append(pullback(np.random.default_rng(0).uniform(0.5, 1, np.shape(out)))[0])
        return abs(results[0] - results[1]).max() > 1e-6 * abs(results[0]).max()

    def reports(self):
        """(the check, the version, its report), for each that applies."""
        for version in ("right", "mutant")[: 1 + self.mutation_matters()]:
            yield "gradcheck", version, ag.gradcheck(self.function(version), *self.args)
            if self.has_reference:
                sides = self.function(version), self.function("reference")
                yield "compare", version, ag.compare(*sides, *self.args)


def verdict(report):
    return "OK" if report.ok else "FAIL" if report.checked else "not checked"


if __name__ == "__main__":
    counts, times = Counter(), []
    for seed in range(*map(int, sys.argv[1:])):
        program, start = Program(seed), time.perf_counter()
        for check, version, report in program.reports():
            times.append(time.perf_counter() - start)
            counts[check, version, verdict(report)] += 1
            if verdict(report) != ("OK" if version == "right" else "FAIL"):
                print(seed, program, check, version, verdict(report), report.verdict, flush=True)
            start = time.perf_counter()
    for key, count in sorted(counts.items()):
        print(*key, count)
    print("seconds for a check: median {:.2f}, 95% {:.2f}, most {:.2f}".format(
        *np.percentile(times, [50, 95, 100])))  # fmt: skip
