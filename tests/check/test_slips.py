"""Each kind of slip, planted in layers as courses write them, is named."""

import numpy as np
import pytest
from course_layers import LAYERS, SLIPS

import autograd as ag

# Small enough for exact arithmetic, and too large for it.
SETTINGS = [(4, np.float64), (4, np.float32), (64, np.float64), (64, np.float32)]


def arguments(layer, size, dtype, seed=0):
    found = LAYERS[layer].arguments(np.random.default_rng(seed), size)
    return [x.astype(dtype) if x.dtype.kind == "f" else x for x in found]


@pytest.mark.parametrize("size, dtype", SETTINGS)
@pytest.mark.parametrize("layer", LAYERS)
def test_the_right_version_passes(layer, size, dtype):
    op, args = LAYERS[layer].op(), arguments(layer, size, dtype)
    for report in (ag.gradcheck(op, *args), ag.compare(op, LAYERS[layer].reference, *args)):
        assert report.ok and report.faults == {}, report


@pytest.mark.parametrize("size, dtype", SETTINGS[::3])
@pytest.mark.parametrize("layer, slip, faults, words", SLIPS)
def test_the_slip_is_named(layer, slip, faults, words, size, dtype):
    op, args = LAYERS[layer].op(slip), arguments(layer, size, dtype)
    report = ag.gradcheck(op, *args)
    assert report.faults == faults and words in report.verdict and not report.ok, report
    report = ag.compare(LAYERS[layer].reference, op, *args)
    assert report.faults == faults and not report.ok, report


def test_each_input_has_its_own_fault():
    forward, backward, *_ = LAYERS["batch norm"]

    def slips(dout, cache):
        dx, dgamma, _ = backward(dout, cache, "no var")
        return dx, -dgamma, dout

    report = ag.gradcheck(ag.custom_op(forward, backward=slips), *arguments("batch norm", 4, float))
    assert report.faults == {0: "path", 1: "sign", 2: "shape"} and report.fault == "path"
    assert all(name in report.verdict for name in ("for x", "for gamma", "for beta"))


def test_the_other_side_of_compare_lends_its_graph_and_its_names():
    forward, backward, *_ = LAYERS["batch norm"]
    op = ag.custom_op(
        lambda x, gamma, beta: forward(np.asarray(x), gamma, beta),  # this takes no node
        backward=lambda dout, cache: backward(dout, cache, "no var"),
    )

    def reference(x, gamma, beta):
        spread = x.var(0)
        return gamma * (x - x.mean(0)) / ag.sqrt(spread + 1e-5) + beta

    args = arguments("batch norm", 4, float)
    assert ag.gradcheck(op, *args).faults == {0: "other"}
    assert "the path through `spread` is missing" in ag.compare(op, reference, *args).verdict


def test_a_slip_is_named_inside_a_larger_graph():
    ids, table = arguments("embedding", 4, float)
    embed = LAYERS["embedding"].op("=")
    assert ag.gradcheck(lambda t: ag.tanh(embed(ids, t)).sum(), table).faults == {0: "overwritten"}

    convolve = LAYERS["convolution"].op("kernel flipped")
    report = ag.gradcheck(
        lambda *args: ag.logsumexp(convolve(*args), axis=None), *arguments("convolution", 4, float)
    )
    assert report.faults == {0: "flipped"}


def test_a_small_slip_with_no_name_is_not_given_one():
    forward, backward, *_ = LAYERS["batch norm"]

    def without_eps(dout, cache):
        xhat, std, gamma = cache
        return backward(dout, (xhat, np.sqrt(std**2 - 1e-5), gamma), None)

    op = ag.custom_op(forward, backward=without_eps)
    assert ag.gradcheck(op, *arguments("batch norm", 4, float)).faults == {0: "other"}


def test_a_residual_connection_that_is_forgotten():
    w = np.random.default_rng(0).normal(size=(3, 3))

    def block(x):
        h = np.tanh(x @ w)
        out = x + h
        return out, h

    op = ag.custom_op(block, backward=lambda dout, h: (dout * (1 - h * h)) @ w.T)
    assert "the path from `x` to `out` is missing" in ag.gradcheck(op, w / 2).verdict
