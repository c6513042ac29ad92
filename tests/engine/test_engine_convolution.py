"""Convolution and pooling: PyTorch's numbers on random shapes, the edges, and the errors."""

import tracemalloc

import numpy as np
import pytest
from convolution_cases import assert_as_in_pytorch, random_case
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
from autograd.ops import convolution


@pytest.mark.parametrize("seed", range(200))
def test_random_shapes_and_options(seed):
    assert_as_in_pytorch(*random_case(seed))


@pytest.mark.parametrize("seed", [seed for seed in range(50) if seed % 5 in (0, 1, 3)])
def test_a_batch_that_goes_in_parts(seed, monkeypatch):
    monkeypatch.setattr(convolution, "MOST_PATCHES", 300)
    assert_as_in_pytorch(*random_case(seed))


def test_the_patches_of_a_large_batch_are_never_held_at_once(monkeypatch):
    monkeypatch.setattr(convolution, "MOST_PATCHES", 50_000)
    x, w = ag.Tensor(np.ones((100, 2, 20, 20))), ag.Tensor(np.ones((2, 2, 7, 7)))
    ag.conv2d(x[:1], w).sum().backward()  # the first backward pass reserves memory of its own
    tracemalloc.start()
    ag.conv2d(x, w, padding="same").sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * x.data.nbytes  # the patches alone are 49 times x


@pytest.fixture(params=["plain", "compiled"])
def wrap(request):
    if request.param == "plain":
        return lambda function: function
    pytest.importorskip("llvmlite")
    return ag.jit


def test_ties_split_the_gradient(wrap):
    gradient = wrap(ag.grad(lambda x: ag.max_pool2d(x, 2).sum()))
    x = np.array([[[1.0, 1, 0, 0], [1, 0, 0, 0]]])
    assert_allclose(gradient(x), [[[1 / 3, 1 / 3, 0.25, 0.25], [1 / 3, 0, 0.25, 0.25]]])


def test_padding_never_wins_or_ties(wrap):
    both = wrap(ag.value_and_grad(lambda x: ag.max_pool2d(x, 2, padding=1).sum()))
    for low in (-5.0, -np.inf):
        value, gradient = both(np.full((1, 2, 2), low))
        assert value == 4 * low
        assert_array_equal(gradient, np.ones((1, 2, 2)))


def test_a_nan_wins_its_own_window_only(wrap):
    x = np.array([[[1.0, np.nan, 3, 4]]])
    assert_array_equal(wrap(lambda x: ag.max_pool2d(x, (1, 2)))(x), [[[np.nan, 4]]])


def test_an_entry_that_lost_adds_exactly_zero(wrap):
    gradient = wrap(ag.grad(lambda x: ag.max_pool2d(ag.sqrt(x), 2).sum()))
    assert_array_equal(gradient(np.array([[[0.0, 4], [0, 1]]])), [[[0, 0.25], [0, 0]]])


def test_an_output_that_is_not_selected_adds_exactly_zero(wrap):
    def loss(w, x):
        return ag.where(np.array([True, False, False]), ag.conv1d(x, w), 0).sum()

    x = np.array([[1.0, 2, np.inf, 4]])
    assert_array_equal(wrap(ag.grad(loss))(np.ones((1, 1, 2)), x), [[[1, 2]]])


def test_an_empty_batch(wrap):
    def loss(w, x):
        return ag.avg_pool2d(ag.max_pool2d(ag.conv2d(x, w, padding=1), 2), 2).sum()

    w, x = np.ones((3, 2, 3, 3)), np.ones((0, 2, 4, 4))
    assert ag.conv2d(x, w).shape == (0, 3, 2, 2)
    assert_array_equal(wrap(ag.grad(loss))(w, x), np.zeros_like(w))


def test_input_as_people_hold_it():
    assert_array_equal(ag.conv1d([[1, 2, 4]], [[[-1, 1]]], [10]), [[11, 12]])
    pixels = np.full((1, 2, 2), 200, np.uint8)
    assert ag.conv2d(pixels, pixels[None]).item() == 160_000
    assert ag.conv2d(pixels, np.ones((1, 1, 2, 2), np.float32)).dtype == np.float32
    assert ag.avg_pool2d(pixels, np.int64(2)).item() == 200
    x = np.arange(48.0).reshape(4, 6, 2)[::-1].transpose(2, 0, 1)
    assert_array_equal(ag.max_pool2d(x, [2, 3]), x[:, ::2, 2::3])


def test_a_convolution_is_one_step_that_names_its_options():
    out = ag.conv2d(ag.Tensor(X, label="x"), ag.Tensor(W, label="w"), stride=(1, 2), padding=1)
    assert "conv(x, w, grid 3×3, stride (1, 2), padding 1" in ag.explain(out.sum()).text


def test_per_sample_gradients(wrap):
    gradient = ag.grad(lambda w, x: ag.max_pool2d(ag.conv2d(x, w, padding=1) ** 2, 3, 2).sum())
    rng = np.random.default_rng(0)
    w, images = rng.normal(size=W.shape), rng.normal(size=X.shape)
    together = wrap(ag.vmap(gradient, in_axes=(None, 0)))(w, images)
    assert_allclose(together, [gradient(w, x) for x in images], rtol=1e-11)


def test_a_result_is_an_array_of_its_own():
    x = np.ones((1, 1, 2, 2))
    for out in (ag.max_pool2d(x, 1), ag.avg_pool2d(x, 1), ag.conv2d(x, x[..., :1, :1])):
        out += 1
    assert_array_equal(x, 1)


X, W = np.ones((2, 3, 5, 5)), np.ones((4, 3, 3, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ag.conv2d(X[0, 0], W), r"\(batch, channels, height, width\).*got \(5, 5\)"),
        (lambda: ag.conv1d(X[0], W), r"conv1d: the weight must have shape"),
        (lambda: ag.conv2d(X.transpose(0, 2, 3, 1), W), "takes 3 input channels.*not last"),
        (lambda: ag.conv2d(X, W[:, :1], groups=3), "4 output channels do not divide into 3"),
        (lambda: ag.conv2d(X, W, np.ones(3)), r"bias must have shape \(4,\), got \(3,\)"),
        (lambda: ag.conv2d(X, W, dilation=3), r"spans \(7, 7\).*only \(5, 5\)"),
        (lambda: ag.conv2d(X, W, stride=0), "stride must be at least 1"),
        (lambda: ag.conv2d(X, W, stride=1.5), "stride must be in whole numbers"),
        (lambda: ag.conv2d(X, W, padding=-1), "padding must be at least 0"),
        (lambda: ag.conv2d(X, W, padding=(1, 1, 1)), "padding must be one number or 2"),
        (lambda: ag.conv2d(X, W, padding="full"), "'same', 'valid' or numbers"),
        (lambda: ag.conv2d(X, W, padding="same", stride=2), "needs a stride of 1"),
        (lambda: ag.conv2d(X[:, :, :0], W, padding=2), "no entries"),
        (lambda: ag.max_pool2d(X, 6), r"max_pool2d: the kernel spans \(6, 6\)"),
        (lambda: ag.max_pool2d(X, 2, padding="same"), "padding must be in whole numbers"),
        (lambda: ag.avg_pool2d(X, 2, padding=2), "more than half of the kernel"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
