"""`vmap` of every sample of every op gives what the plain loop gives."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from op_samples import SAMPLES

import autograd as ag
from autograd import Tensor
from autograd.functional.batching.batched import Batch

each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.id)
SCALES = (1.0, 0.93, 1.04)


@pytest.fixture(autouse=True)
def no_loops(monkeypatch):
    """A loop is right for any op, so it would hide a rule that is broken or missing."""
    monkeypatch.setattr(Batch, "one_by_one", lambda *args: pytest.fail(f"{args[-1]} is looped"))


def batches(sample, dtype=np.float64):
    """Each way to map all arguments or just one: the axes, the arguments, and those per sample."""
    n, rng = len(sample.args), np.random.default_rng(0)
    for chosen in [range(n), *([[i] for i in range(n)] if n > 1 else [])][:4]:
        axes = [
            int(rng.integers(x.ndim + 1)) if i in chosen else None
            for i, x in enumerate(sample.args)
        ]
        # Reversed, a sample has its largest entry and its masks in other places.
        each = [
            [
                np.array(x if a is None else (np.flip(x) if k == 1 else x) * scale, dtype)
                for x, a in zip(sample.args, axes, strict=True)
            ]
            for k, scale in enumerate(SCALES)
        ]
        args = [
            column[0] if a is None else np.stack(column, a)
            for column, a in zip(zip(*each, strict=True), axes, strict=True)
        ]
        yield tuple(axes), args, each


def close(got, expected, rtol=1e-11):
    assert_allclose(got, expected, rtol=rtol, atol=rtol / 10, strict=True)


def weights(sample, *batch):
    shape = np.shape(sample.reference(*sample.args))
    return np.random.default_rng(1).uniform(0.5, 1.5, (*batch, *shape))


def gradient_of(sample):
    def total(w, *args):
        return ag.sum(w * sample.function(*args))

    return ag.grad(total, tuple(range(1, len(sample.args) + 1)))


@each_sample
def test_value_and_the_gradient_for_each_sample(sample):
    w, gradient = weights(sample, len(SCALES)), gradient_of(sample)
    for axes, args, each in batches(sample):
        values = np.stack([sample.function(*one) for one in each], -1)
        close(ag.vmap(sample.function, axes, -1)(*args), values)
        looped = [gradient(row, *one) for row, one in zip(w, each, strict=True)]
        for got, *parts in zip(ag.vmap(gradient, (0, *axes))(w, *args), *looped, strict=True):
            close(got, np.stack(parts))


@each_sample
def test_backward_through_the_batch(sample):
    w, gradient = weights(sample, len(SCALES)), gradient_of(sample)
    for axes, args, each in batches(sample):
        leaves = list(map(Tensor, args))
        ag.vmap(sample.function, axes)(*leaves).backward(w)
        looped = [gradient(row, *one) for row, one in zip(w, each, strict=True)]
        for leaf, a, *parts in zip(leaves, axes, *looped, strict=True):
            close(leaf.grad, np.sum(parts, 0) if a is None else np.stack(parts, a))


@each_sample
def test_a_batch_of_cotangents(sample):
    w, pull = weights(sample, 2), ag.vjp(sample.function, *sample.args)[1]
    for got, *parts in zip(ag.vmap(pull)(w), *map(pull, w), strict=True):
        close(got, np.stack(parts))


@each_sample
def test_second_derivative_through_a_batch_of_batches(sample):
    (axes, args, _), w = next(batches(sample)), weights(sample, 2, len(SCALES))
    args = tuple(np.stack([x, 0.97 * x]) for x in args)

    def mapped(args):
        return ag.sum(w * ag.vmap(ag.vmap(sample.function, axes))(*args))

    def looped(args):
        moved = [np.moveaxis(x, a + 1, 1) for x, a in zip(args, axes, strict=True)]
        places = itertools.product(range(2), range(len(SCALES)))
        return sum(ag.sum(w[at] * sample.function(*[x[at] for x in moved])) for at in places)

    for got, expected in zip(*[ag.hvp(f)(args, args) for f in (mapped, looped)], strict=True):
        close(got, expected, 1e-9)


@each_sample
def test_float32_stays_float32(sample):
    axes, args, each = next(batches(sample, np.float32))
    values = np.stack([sample.function(*map(Tensor, one)).data for one in each])
    close(ag.vmap(sample.function, axes)(*map(Tensor, args)).data, values, 1e-4)
