"""The gates, the norms and attention against mpmath, over the whole range, fused and composed."""

from functools import cache, partial

import accuracy_oracle as oracle
import numpy as np
import pytest
from accuracy_oracle import mp

import autograd as ag
from autograd import composed, fused

each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_form = pytest.mark.parametrize("form", [fused, composed], ids=["fused", "composed"])
exactly = np.frompyfunc(lambda x: mp.mpf(float(x)), 1, 1)


def value_and_pullback(f):
    def both(g, *args):
        value, pull = ag.vjp(f, *args)
        return value, *pull(g)

    return both


def roundings(got, truth, size, dtype):
    """Each error, in roundings of a number of this size. Underflow may cost the smallest normal."""
    assert got.dtype == dtype and np.isfinite(got).all()
    info = np.finfo(dtype)
    beyond = np.maximum(abs(exactly(got) - truth) - float(info.tiny), 0)
    return (beyond / (float(info.eps) * np.maximum(size, float(info.tiny)))).astype(float)


# Gates. Each gives the gate, its slope, and what a rounding of its argument costs in the left tail.


def logistic_gate(u, du_dx):
    u = max(min(u, 1e4), -1e4)
    return 1 / (1 + mp.exp(-u)), mp.sech(u / 2) ** 2 / 4 * du_dx


def normal_gate(x):
    x = max(min(x, 100), -100)
    return mp.ncdf(x), mp.npdf(x), 2 * min(x, 0) ** 2


def tanh_gate(x):
    c, a = 2 * mp.sqrt(2 / mp.pi), mp.mpf("0.044715")
    u = c * (x + a * x**3)
    return *logistic_gate(u, c * (1 + 3 * a * x * x)), 4 * min(max(-u, 0), 1e4)


GATES = {
    "silu": (lambda form: form.silu, lambda x: (*logistic_gate(x, 1), 0)),
    "gelu": (lambda form: form.gelu, normal_gate),
    "gelu by tanh": (lambda form: partial(form.gelu, approximate="tanh"), tanh_gate),
}


@cache
def gate_truth(name, dtype):
    tails = -np.concatenate([np.linspace(9, 14, 60), np.linspace(21, 39, 200)])
    tails = [*tails, *np.log(np.finfo(dtype).tiny) - np.linspace(0, 8, 40), -1.27846, -0.75179]
    points = np.concatenate([oracle.points(dtype)[::-2], tails]).astype(dtype)
    x = exactly(points)
    gate, slope, tail = np.frompyfunc(GATES[name][1], 1, 3)(x)
    return points, x * gate, gate, x * slope, 8 + tail.astype(float)


def assert_gate_is_accurate(name, dtype, value, gradient):
    _, truth, gate, other_term, bound = gate_truth(name, dtype)
    assert (oracle.ulps(value, truth, dtype) <= bound).all()
    # The gradient passes through 0, so its error is measured against its two terms.
    assert (roundings(gradient, gate + other_term, gate + abs(other_term), dtype) <= bound).all()


@each_dtype
@pytest.mark.parametrize("name", GATES)
def test_gates_on_tensors(run, name, dtype):
    x = gate_truth(name, dtype)[0]
    got = run(value_and_pullback(GATES[name][0](fused)))(np.ones_like(x), x)
    assert_gate_is_accurate(name, dtype, *got)


@pytest.mark.parametrize("name", GATES)
def test_gates_on_values(run, name):
    f = run(ag.value_and_grad(GATES[name][0](fused)))
    got = np.array([f(x) for x in gate_truth(name, np.float64)[0].tolist()]).T
    assert_gate_is_accurate(name, np.float64, *got)


@each_dtype
@pytest.mark.parametrize("name", GATES)
def test_stable_composed_gates(run, name, dtype):
    x = gate_truth(name, dtype)[0]
    got = run(value_and_pullback(GATES[name][0](composed)))(np.ones_like(x), x)
    assert_gate_is_accurate(name, dtype, *got)


# Norms


def awkward_rows(width, dtype):
    """Every magnitude; large offsets; an outlier; equal entries; the widest spread that fits."""
    info, rng = np.finfo(dtype), np.random.default_rng(width)
    sizes = 2.0 ** np.linspace(info.minexp + 8, info.maxexp - 4, 12)
    rows = [size * rng.normal(size=width) for size in (*sizes, 1e-3, 1, 30)]
    rows += [size * (1 + 100 * info.eps * rng.normal(size=width)) for size in (-1e4, sizes[-1])]
    rows += [[1e8, *rng.normal(size=width - 1)], [1234.567] * width, [0] * width]
    rows += [info.max * np.resize([1, -1, 0.5], width)]
    return np.array(rows, dtype)


@cache
def norm_truth(centred, width, dtype, eps):
    """The inputs; and the value and three gradients, each with the size of its terms."""
    x = awkward_rows(width, dtype)
    if not eps:
        x = x[np.ptp(x / 2, axis=1) > 0]
    rng = np.random.default_rng(0)
    inputs = [a.astype(dtype) for a in (rng.normal(size=x.shape), x, *rng.normal(size=(2, width)))]
    g, x, w, b = map(exactly, inputs)

    def mean(a):
        return a.sum(1, keepdims=True) / width

    d = (x - x[:, :1]) - mean(x - x[:, :1]) if centred else x
    s = np.frompyfunc(mp.sqrt, 1, 1)(mean(d * d) + eps)
    y, gw = d / s, g * w
    dx = (gw - centred * mean(gw) - y * mean(gw * y)) / s
    top = abs(y).max(1, keepdims=True)
    return inputs, [
        (y * w + centred * b, top * abs(w) + centred * abs(b)),
        (dx, abs(gw).max(1, keepdims=True) / s),
        ((g * y).sum(0), (abs(g) * top).sum(0)),
        (g.sum(0), abs(g).sum(0)),
    ]


NORMS = {
    "layer_norm": lambda form, eps, x, w, b: form.layer_norm(x, w, b, eps=eps),
    "batch_norm": lambda form, eps, x, w, b: form.batch_norm(x.T, eps=eps).T * w + b,
    "rms_norm": lambda form, eps, x, w: form.rms_norm(x, w, eps=eps),
}


@each_dtype
@each_form
@pytest.mark.parametrize(("width", "eps"), [(2, 1e-5), (10, 0.0), (300, 1e-5)])
@pytest.mark.parametrize("name", NORMS)
def test_norms(run, name, width, eps, form, dtype):
    centred = name != "rms_norm"
    inputs, truths = norm_truth(centred, width, dtype, eps)
    results = run(value_and_pullback(partial(NORMS[name], form, eps)))(*inputs[: 3 + centred])
    for got, (truth, size) in zip(results, truths[: 3 + centred], strict=True):
        assert roundings(got, truth, size, dtype).max() <= 16


# Attention


@cache
def attention_truth(spread, dtype):
    """The inputs; and the value and three gradients, each with the size of its terms."""
    rng = np.random.default_rng(0)
    g, q, k, v = rng.normal(size=(4, 12, 4))
    inputs = [a.astype(dtype) for a in (g, q * spread**0.5, k * spread**0.5, v)]
    mask = rng.random((12, 12)) < 0.7
    mask[3] = False
    g, q, k, v = map(exactly, inputs)
    scores = np.where(mask, q @ k.T / 2, -(mp.mpf(10) ** 400))
    shifted = np.maximum(scores - scores.max(1, keepdims=True), -1e4)
    e = np.frompyfunc(mp.exp, 1, 1)(shifted)
    p = e / e.sum(1, keepdims=True) * mask
    # Σⱼ pᵢ pⱼ (dpᵢ - dpⱼ), which does not cancel when one weight is nearly 1
    dp, terms, pairs = (
        g @ v.T,
        abs(g) @ abs(v.T),
        p[:, :, None] * p[:, None] * ~np.eye(12, dtype=bool),
    )
    ds = (pairs * (dp[:, :, None] - dp[:, None])).sum(2)
    size = (pairs * (terms[:, :, None] + terms[:, None])).sum(2)
    truths = [
        (p @ v, p @ abs(v)),
        (ds @ k / 2, size @ abs(k) / 2),
        (ds.T @ q / 2, size.T @ abs(q) / 2),
        (p.T @ g, p.T @ abs(g)),
    ]
    return inputs, mask, truths, 16 + 2 * float((abs(q) @ abs(k.T)).max() / 2)


@each_dtype
@pytest.mark.parametrize("spread", [1e-30, 1e-3, 1, 10, 40, 300, 1e4, 1e30])
def test_attention(run, spread, dtype):
    inputs, mask, truths, bound = attention_truth(spread, dtype)
    results = run(value_and_pullback(partial(fused.attention, mask=mask)))(*inputs)
    for got, (truth, size) in zip(results, truths, strict=True):
        assert roundings(got, truth, size, dtype).max() <= bound


@each_dtype
@pytest.mark.parametrize("spread", [1e-3, 1, 300])
def test_stable_composed_attention(run, spread, dtype):
    inputs, mask, truths, bound = attention_truth(spread, dtype)
    results = run(value_and_pullback(partial(composed.attention, mask=mask)))(*inputs)
    for got, (truth, _) in zip(results, truths, strict=True):
        assert roundings(got, truth, max(1, abs(truth).max()), dtype).max() <= bound


def test_the_textbook_forms_break_where_the_textbook_does(run):
    def textbook(x):
        return [
            composed.gelu(x[1] * 10, stable=False),  # -7.6e-23
            composed.gelu(x[1] * 10, "tanh", stable=False),
            composed.rms_norm(x * 1e200, stable=False)[0],  # 1
            composed.layer_norm(x * 1e200, stable=False)[0],
            composed.attention(x[None] * 900, x[None], x[None], stable=False)[0, 0],
        ]

    np.testing.assert_array_equal(run(textbook)(np.array([1.0, -1.0])), [0, 0, 0, 0, np.nan])
