"""Checks in float16 and bfloat16, and `stress`."""

from functools import partial

import numpy as np
import pytest
from ml_dtypes import bfloat16

import autograd as ag
from autograd import composed, custom_op, fused

RNG = np.random.default_rng(0)
Z, Y = RNG.normal(size=(8, 5)), np.arange(8) % 5
HALVES = [np.float16, bfloat16]


def rms_norm(x):
    return x / np.sqrt((x * x).mean())


fused_norm = custom_op(
    rms_norm, lambda g, y, x: (g - y * (g * y).mean()) / np.sqrt((x * x).mean()), name="fused"
)


def test_a_composed_graph_overflows_where_numpy_does():
    x = np.float16([300, 400])
    report = ag.compare(fused_norm, rms_norm, x)
    assert not report.ok and "in float16 rms_norm gives 0 for 1.131" in report.verdict
    once = rms_norm(x.astype(float)).astype(np.float16)
    np.testing.assert_array_equal(report.quantities[0].results, [once, [0, 0]])
    assert ag.compare(fused_norm, rms_norm, x.astype(bfloat16))  # which has float32's range
    assert ag.compare(fused_norm, lambda x: rms_norm(x.astype(np.float32)).astype(np.float16), x)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("size", [20, 20_000])
def test_each_node_rounds_as_the_type_itself_does(dtype, size):
    x, one = RNG.uniform(-3, 3, size).astype(dtype), dtype(1)
    report = ag.compare(fused.sigmoid, partial(composed.sigmoid, stable=False), x)
    value, gradient = report.quantities
    e = np.exp(-x.astype(np.float32)).astype(dtype)
    total = one + e
    np.testing.assert_array_equal(value.results[1], one / total)
    through_total = (-(one / total).astype(np.float32) / total).astype(dtype)
    np.testing.assert_array_equal(gradient.results[1], -through_total * e)
    assert (
        report.ok and value.ulps[0] < 0.51 < value.ulps[1] and gradient.ulps[0] < gradient.ulps[1]
    )


@pytest.mark.parametrize("dtype", HALVES)
def test_a_wrong_rule_is_told_from_rounding(dtype):
    assert ag.compare(fused.cross_entropy, composed.cross_entropy, Z.astype(dtype), Y)
    askew = custom_op(ag.tanh, lambda g, y, x: 1.001 * g * (1 - y * y))
    assert ag.compare(askew, ag.tanh, Z.astype(dtype)).faults == {0: "factor"}
    assert ag.gradcheck(fused_norm, Z.astype(dtype))


@pytest.mark.parametrize("dtype, edge", [(np.float16, 11.09), (bfloat16, 89)])
def test_sweep_finds_the_overflow_of_that_type(dtype, edge):
    forms = {"textbook": lambda z: ag.log(1 + ag.exp(z)), "fused": ag.softplus}
    for report in (
        ag.sweep(forms, np.linspace(0, 100, 21), dtype),
        ag.sweep(forms, np.linspace(0, 100, 21).astype(dtype)),
    ):
        assert round(report["textbook"].not_finite[0], 2) == edge
        assert not report["fused"].starts_losing and np.dtype(dtype).name in report.verdict


def test_the_two_half_types_do_not_mix():
    with pytest.raises(TypeError, match="mix float16 and bfloat16"):
        ag.compare(ag.maximum, ag.maximum, Z.astype(np.float16), Z.astype(bfloat16))


@pytest.mark.parametrize(
    "dtype, edge", [(np.float64, 709.8), (np.float32, 88.7), (np.float16, 11.1), (bfloat16, 88.7)]
)
def test_stress_finds_an_overflow_and_shrinks_it(dtype, edge):
    def naive(z):
        return ag.log(1 + ag.exp(z))

    assert ag.compare(ag.softplus, naive, Z.astype(dtype))
    report = ag.stress(ag.softplus, naive, Z.astype(dtype))
    (z,) = report.args
    assert not report and z.size == 1 and z.dtype == dtype and edge < float(z.item()) < 2.2 * edge
    assert not ag.compare(ag.softplus, naive, *report.args)
    assert str(report.diagnosis.node.op) == "exp"
    assert f"overflows {np.dtype(dtype)}" in report.diagnosis.verdict


def one_pass_variance(x):
    return (x * x).mean() - x.mean() ** 2


def one_hot_loss(z, y):
    return -(np.eye(5)[y] * ag.log_softmax(z)).sum() / len(y)


clipped = custom_op(ag.logsumexp, lambda g, y, z: g * ag.softmax(z.clip(-9, 9)))


def all_winners(g, out, x):
    return g * (x == out)


@pytest.mark.parametrize(
    "f, g, args, how",
    [
        (ag.var, one_pass_variance, [Z.astype(np.float32)], "offset"),
        (ag.norm, lambda x: ag.sqrt((x * x).sum()), [Z], "zeros"),
        (ag.abs, lambda x: ag.relu(x) + ag.relu(-x) ** 2 / (abs(x) + 1e-300), [Z], "scaling"),
        (lambda x: x / ag.sqrt(x * x + 1e-30), lambda x: x / abs(x), [1.0], "as given"),
        (ag.softplus, lambda z: ag.relu(z) + ag.log1p(ag.exp(-abs(z))), [Z], "zeros"),
        (ag.logsumexp, clipped, [Z[0]], "offset"),
        (fused.cross_entropy, partial(composed.cross_entropy, stable=False), [Z, Y], ""),
        (fused.cross_entropy, one_hot_loss, [Z, Y], "mask"),
        (lambda p: p["z"] ** 2, lambda p: p["z"] * abs(p["z"]), [{"z": 2.0, "n": 3}], "signs"),
    ],
)  # fmt: skip
def test_stress_finds_each_kind_of_trouble(f, g, args, how):
    report = ag.stress(f, g, *args)
    assert not report.ok and how in report.notes[0], report
    assert not ag.compare(f, g, *report.args)


def test_labels_shrink_with_their_rows():
    z, y = ag.stress(fused.cross_entropy, partial(composed.cross_entropy, stable=False), Z, Y).args
    assert len(z) == len(y) == 1 and z.size <= 5


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "name, args",
    [
        ("softplus", []),
        ("softmax", []),
        ("cross_entropy", [Y]),
        ("binary_cross_entropy_with_logits", [(Z > 0) * 1.0]),
    ],
)
def test_stable_forms_survive(name, args, dtype):
    report = ag.stress(getattr(fused, name), getattr(composed, name), Z.astype(dtype), *args)
    assert report.ok and report.args is None and report.diagnosis is None, report


def test_an_input_that_is_too_hard_for_both_is_no_difference():
    assert ag.stress(ag.matmul, lambda a, b: (a[:, :, None] * b).sum(1), Z[:4, :4], Z[4:, :4])


def test_a_kink_is_no_difference_and_nan_is_no_verdict():
    assert ag.stress(ag.relu, lambda x: ag.maximum(x, 0), Z[0])
    assert ag.stress(ag.max, custom_op(ag.max, all_winners), Z[0])
    report = ag.stress(ag.log, ag.log, -1.0)
    assert not report.ok and not report.checked
