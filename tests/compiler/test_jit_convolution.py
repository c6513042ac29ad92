"""Compiled convolution and pooling: their numbers, and what the code is spared."""

import numpy as np
import pytest
from convolution_cases import assert_as_in_pytorch, random_case
from numpy.testing import assert_allclose

import autograd as ag
from autograd.compiler import blocks, native, products, run
from autograd.operands.tree import leaves


def kernels_of(compiled):
    (kernels,) = compiled.report().kernels.values()
    assert not any("in NumPy" in kernel for kernel in kernels)
    return kernels


@pytest.mark.parametrize("seed", range(20))
def test_random_shapes_and_options(seed):
    dtype = np.float32 if seed % 2 else np.float64
    kernels_of(assert_as_in_pytorch(*random_case(seed), ag.jit, dtype))


@pytest.mark.parametrize("seed", [seed for seed in range(20, 50) if seed % 5 in (0, 1, 3)])
def test_what_large_convolutions_do_on_small_ones(seed, monkeypatch):
    """Threads, panels and sums in stretches, with vectors of each width."""
    monkeypatch.setattr(products, "WORTH_SHARING", 1)
    monkeypatch.setattr(blocks, "FAST_CACHE", 512)
    monkeypatch.setattr(blocks.PANEL, "size", 1024)
    monkeypatch.setattr(native.Processor, "vector_bytes", 16 << seed // 5 % 3)
    assert_as_in_pytorch(*random_case(seed), ag.jit, np.float32 if seed % 2 else np.float64)


def test_patches_are_never_written(monkeypatch):
    made, memory = [], run.Memory
    monkeypatch.setattr(run, "Memory", lambda *args: made.append(memory(*args)) or made[-1])
    shapes = [(32, 8, 24, 24), (8, 8, 5, 5), (8,)]
    kernels = kernels_of(assert_as_in_pytorch("conv2d", shapes, {}, ag.jit, np.float32))
    assert sum("shares" in kernel for kernel in kernels) == 3
    patches = 4 * 32 * 8 * 5 * 5 * 20 * 20
    assert max(array.nbytes for array in made[-1].arrays if array is not None) < patches / 4


def assert_compiles_to_the_same(function, *args):
    compiled = ag.jit(function)
    for got, want in zip(leaves(compiled(*args)), leaves(function(*args)), strict=True):
        assert_allclose(got, want, rtol=1e-10, atol=1e-11, strict=True)
    return kernels_of(compiled)


def test_images_are_turned_round_once_each_way():
    def loss(weights, x):
        for w in weights:
            x = ag.relu(ag.standardize(ag.conv2d(x, w, padding=1), (0, 2, 3)))
            x = ag.max_pool2d(x + ag.tanh(x), 2)
        return ag.tanh(x.reshape(8, -1) @ np.cos(np.arange(24.0)).reshape(12, 2)).sum()

    rng = np.random.default_rng(0)
    weights = [rng.normal(size=(3, c, 3, 3)) for c in (2, 3)]
    kernels = assert_compiles_to_the_same(ag.grad(loss), weights, rng.normal(size=(8, 2, 8, 8)))
    assert sum("transpose" in kernel for kernel in kernels) == 2
    assert not any("x2x2x1x" in kernel for kernel in kernels)  # pooling stores its gradient once
    assert not any(kernel.startswith("8x3x") for kernel in kernels)


def test_second_derivatives():
    def loss(args):
        return ag.avg_pool2d(ag.max_pool2d(ag.tanh(ag.conv2d(*args)), 2, 1) ** 2, 2, 1).sum()

    rng = np.random.default_rng(0)
    args = rng.normal(size=(5, 2, 5, 6)), rng.normal(size=(3, 2, 2, 3))
    assert_compiles_to_the_same(lambda args: ag.hvp(loss)(args, args), args)


@pytest.mark.parametrize("seed", range(12))
def test_ops_on_arrays_in_any_order(seed):
    """Loops follow memory, and a reshape is a view wherever the strides allow."""
    rng = np.random.default_rng(seed)
    shape = rng.permutation([[1, 4, 6, 9], [2, 4, 4, 5]][seed % 2])
    one, other = rng.permutation(4), np.roll(range(4), rng.integers(4))
    axes = tuple(np.flatnonzero(rng.integers(2, size=4)).tolist())

    def function(a, b):
        a, b = (
            a.transpose(*one)[:, ::-1] if seed % 3 == 0 else a.transpose(*one),
            b.transpose(*other),
        )
        y = ag.where(a > 0, ag.exp(a), a[:1]) * b[0, 0]
        flat = [x.reshape(shape[0] * shape[1], -1) for x in (a, b, y)]
        return y + b, y.sum(axes), b.max(axes, keepdims=True), y.sum(), flat, flat[1].T @ flat[2]

    args = [rng.normal(size=shape[np.argsort(order)]) for order in (one, other)]
    assert_compiles_to_the_same(function, *args)


def test_a_product_with_a_repeated_matrix():
    """It is read in place, as windows are. The padding of a vector must not meet the infinity."""

    def function(a, b):
        wide = ag.broadcast_to(b[:, None], (3, 501, 2)).reshape(1503, 2)
        return a @ wide, wide.T @ a.T

    a, b = np.ones((4, 1503)), np.array([[1.0, 2], [np.inf, 3], [4, 5]])
    with np.errstate(invalid="ignore"):
        assert_compiles_to_the_same(function, a, b)
