"""`exact` and `compare`."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import partial

import mpmath
import numpy as np
import pandas as pd
import pytest
from floats_only import special
from long_double import skip_without_a_float_wider_than

import autograd as ag
from autograd import Tensor, Value, composed, custom_op, fused

RNG = np.random.default_rng(0)
Z, Y = RNG.uniform(-1, 1, (3, 4)), np.array([1, 3, 0])
SOFT, WEIGHT = RNG.dirichlet(np.ones(4), 3), RNG.uniform(0.5, 2, 4)


def cases():
    for name in ("sigmoid", "log_sigmoid", "softplus"):
        yield name, (), {}
    for name, axis in itertools.product(("softmax", "log_softmax", "logsumexp"), (-1, 0, None)):
        yield name, (), {"axis": axis}
    yield "logsumexp", (), {"keepdims": True}
    for reduction in ("mean", "sum", "none"):
        for t, weight in ((SOFT, None), ((SOFT > 0.3) * 1.0, WEIGHT)):
            options = {"weight": weight, "pos_weight": weight, "reduction": reduction}
            yield "binary_cross_entropy_with_logits", (t,), options
        for y, weight, smoothing in (
            (Y, None, 0.0), (Y, WEIGHT, 0.0), (Y, WEIGHT, 0.1), (SOFT, WEIGHT, 0.1),
        ):  # fmt: skip
            options = {"weight": weight, "label_smoothing": smoothing, "reduction": reduction}
            yield "cross_entropy", (y,), options | ({} if weight is None else {"ignore_index": 3})
    yield "cross_entropy", ([0, 2, 1, 1],), {"axis": 0}


@pytest.mark.parametrize("scale", [1, 30, 1000])
@pytest.mark.parametrize("name, targets, options", list(cases()))
def test_fused_is_composed(name, targets, options, scale):
    f, g = getattr(fused, name), getattr(composed, name)
    for dtype in (np.float64, np.float32):
        report = ag.compare(f, g, (scale * Z).astype(dtype), *targets, **options)
        assert report and report.method == "exact", report
    report = ag.gradcheck(f, scale * Z, *targets, order=2, **options)
    assert report and report.method == "exact" and not report.kink, report


def test_a_lost_tiny_gradient_is_ok_and_shown():
    report = ag.compare(fused.cross_entropy, composed.cross_entropy, [[40.0, 0.0]], [0])
    assert report.ok and report.verdict == (
        "Same function, same gradient. fused keeps 15 digits, composed none, at grad z[0, 0]: "
        "it gives 0 for -4.248e-18."
    )
    _, gradient = report.quantities
    assert gradient.ulps[0] < 1 and gradient.ulps[1] > 1e15 and gradient.worst == 0
    assert report.costs[0].nodes == 1 < report.costs[1].nodes
    assert 0 < report.costs[0].bytes < report.costs[1].bytes


def test_ulps_are_the_distance_to_the_truth():
    report = ag.compare(lambda x: x / 3, lambda x: x / 3, 1.0)
    truth = abs(Fraction(1 / 3) - Fraction(1, 3)) / Fraction(math.ulp(1 / 3))
    assert report.quantities[0].ulps == pytest.approx([truth] * 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_confident_weighted_sum_is_ok(dtype):
    y = RNG.integers(2, size=300)
    z = (np.eye(2)[y] * (17 if dtype == np.float32 else 37)).astype(dtype)
    options = {"weight": [100.0, 50.0], "reduction": "sum"}
    assert ag.compare(fused.cross_entropy, composed.cross_entropy, z, y, **options)


textbook = partial(composed.binary_cross_entropy_with_logits, stable=False)
flipped = custom_op(ag.sigmoid, lambda g, s, z: -g * s * (1 - s), name="mine")
dead = custom_op(ag.softmax, lambda g, q, z: 0 * g, name="mine")


@pytest.mark.parametrize(
    "f, g, args, words",
    [
        (fused.binary_cross_entropy_with_logits, textbook, (30.0, 0), "Same function, but"),
        (fused.binary_cross_entropy_with_logits, textbook, (1e3, 0), "gives inf for 1000"),
        (ag.softmax, partial(composed.softmax, stable=False), ([1e3, 0.0],), "gives nan"),
        (ag.log1p, lambda x: ag.log(1 + x), (1e-10,), "Same function, but"),
        (ag.softplus, ag.relu, (40.0,), "Different functions"),
        (ag.sigmoid, flipped, (40.0,), "mine is the wrong one: the sign is flipped"),
        (dead, ag.softmax, (Z,), "mine is the wrong one"),
        (ag.relu, lambda x: ag.maximum(x, 0), (0.0,), "kink"),
        (ag.sum, ag.exp, (Z,), "gives shape"),
        (ag.log, ag.log, (-1.0,), "NaN"),
    ],
)
def test_what_is_not_ok_and_why(f, g, args, words):
    report = ag.compare(f, g, *args)
    assert not report and words in report.verdict, report


def test_rounded_constants_do_not_make_a_different_function():
    assert ag.compare(lambda x: x / 10 - 0.3, lambda x: x * 0.1 - 0.3, [3.0, 1.0])
    assert not ag.compare(lambda x: x / 10, lambda x: x * 0.1000001, [3.0, 1.0])


@pytest.mark.parametrize(
    "z, y",
    [
        (Z.tolist(), Y.tolist()),
        (pd.DataFrame(Z), pd.Series(Y)),
        (Tensor(Z), Tensor(Y)),
        (np.asfortranarray(Z), Y.astype(float)),
        ([[Value(x) for x in row] for row in Z], Y.astype(np.uint8)),
    ],
)
def test_input_as_people_hold_it(z, y):
    report = ag.compare(fused.cross_entropy, composed.cross_entropy, z, y)
    assert report and [q.name for q in report.quantities] == ["value", "grad z"]
    value, (gradient, _) = ag.exact(fused.cross_entropy, z, y)
    clean = ag.exact(composed.cross_entropy, Z, Y)
    assert value == clean.value and np.array_equal(gradient, clean.gradients[0])


def test_infinite_logits():
    z = [[1.0, -math.inf, 2.0], [0.0, 3.0, -math.inf]]
    assert ag.compare(fused.cross_entropy, composed.cross_entropy, z, [0, 1])
    assert ag.compare(fused.log_softmax, composed.log_softmax, z)
    forms = fused.binary_cross_entropy_with_logits, composed.binary_cross_entropy_with_logits
    assert ag.compare(*forms, [math.inf, -math.inf, 1.0], [1, 0, 1])


def test_a_large_batch_is_held_against_a_wider_float():
    skip_without_a_float_wider_than(float)
    z, y = RNG.normal(size=(256, 200)) * 20, RNG.integers(200, size=256)
    report = ag.compare(fused.cross_entropy, composed.cross_entropy, z, y)
    assert report and report.method == "wide" and len(report.quantities[1].exact) == 51_200

    def loss(z):
        return ag.cross_entropy(z, y)

    q = ag.softmax(z)
    error = np.where(q == q[q > 1e-30].min(), 1 + 1e-6, 1)  # in one tiny entry of all
    assert ag.compare(custom_op(loss, lambda g, out, z: g * ag.grad(loss)(z)), loss, z)
    assert not ag.compare(custom_op(loss, lambda g, out, z: g * error * ag.grad(loss)(z)), loss, z)
    assert not ag.compare(fused.cross_entropy, lambda z, y: ag.cross_entropy(z, y) + 1e-9, z, y)


def test_the_truth_comes_from_whichever_side_runs_exactly():
    right = custom_op(special.expit, lambda g, s, z: g * s * special.expit(-z))
    for sign, z in itertools.product((1, -1), (Z, -40.0)):
        op = custom_op(special.expit, lambda g, s, z, sign=sign: sign * g * s * (1 - s), name="op")
        for pair, method in (
            ((ag.sigmoid, op), "exact"),
            ((op, ag.sigmoid), "exact"),
            ((right, op), "float64"),
        ):
            report = ag.compare(*pair, z)
            assert report.ok == (sign == 1) and report.method == method, report
            assert "runs on NumPy's floats alone" in report.notes[0]


@pytest.mark.parametrize("rows", [4, 4000])
@pytest.mark.parametrize("dtype, z, digits", [(float, 20, 7), (float, 50, 0), (np.float32, 12, 2)])
def test_the_verdict_counts_the_digits_that_are_kept(rows, dtype, z, digits):
    if rows > 4:
        skip_without_a_float_wider_than(dtype)
    logits = np.zeros((rows, 2), dtype)
    logits[3, 0] = z
    report = ag.compare(fused.cross_entropy, composed.cross_entropy, logits, [0] * rows)
    error = abs(report.quantities[1].results[1][3, 0] * rows * (1 + math.exp(z)) + 1)
    kept = round(-math.log10(error) - 0.499)
    assert digits <= kept <= digits + 1
    fewest = f"only {kept}" if kept else "none"
    assert report.ok and f"composed {fewest}, at grad z[3, 0]" in report.verdict, report


def test_the_picture_has_gradients_and_the_callers_nodes_have_none():
    z = Value(0.0, label="<b>z</b>")
    report = ag.compare(fused.sigmoid, composed.sigmoid, z)
    svg = report.draw().svg
    assert "fused" in svg and "composed" in svg and "0.25" in svg and z.grad == 0
    assert "<b>z" not in report._repr_html_() and "&lt;b&gt;z" in report._repr_html_()


@pytest.mark.parametrize("z", [0.3, -13.0, 40.0, 200.0, -720.0, 900.0])
def test_exact_is_correctly_rounded(z):
    with mpmath.workprec(4000):
        s = 1 / (1 + mpmath.exp(-z))
        truth = [Fraction(*mpmath.libmp.to_rational(x._mpf_)) for x in (1 - s, -s * (1 - s))]
    value, (gradient,) = ag.exact(lambda z: 1 - composed.sigmoid(z, stable=False), z)
    assert [value, gradient] == [float(x) for x in truth]


def test_exact_looks_past_a_false_agreement():
    assert ag.exact(lambda z: (1 - ag.sigmoid(z)) * ag.exp(z) + 5, 3000.0).value == 6
    assert ag.exact(lambda z: -ag.log(1 - ag.sigmoid(z)), 5000.0) == (5000.0, (1.0,))
    assert ag.exact(lambda x: 1 - ag.tanh(x), 300.0).value == pytest.approx(
        2 * math.exp(-600), abs=0
    )
    assert ag.exact(lambda x: ag.sin(x) ** 2 + ag.cos(x) ** 2, 1.0) == (1.0, (0.0,))


def test_exact_keeps_the_structure_and_the_dtype():
    p = {"w": np.float32([1, 2]), "n": 3}
    value, (gradient,) = ag.exact(lambda p: p["w"] / p["n"], p, upstream=[1, 0])
    np.testing.assert_array_equal(value, np.float32([1, 2]) / 3, strict=True)
    np.testing.assert_array_equal(gradient["w"], np.float32([1, 0]) / 3, strict=True)
    assert gradient["n"] is None


def test_exact_refuses_clearly():
    with pytest.raises(ValueError, match="more than 500,000 operations"):
        ag.exact(ag.cross_entropy, np.zeros((1024, 1000)), np.zeros(1024, int))
    with pytest.raises(ValueError, match="`cbrt` runs on NumPy's floats alone"):
        ag.exact(custom_op(np.cbrt, lambda g, out, x: g / (3 * out**2)), 8.0)


def test_threads_and_mpmath_are_left_alone():
    def job(z):
        return ag.exact(lambda z: 1 - ag.sigmoid(z), z)

    inputs = [1.0, 300.0, 40.0, 700.0] * 4
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, inputs)) == list(map(job, inputs))
    assert mpmath.mp.prec == 53
