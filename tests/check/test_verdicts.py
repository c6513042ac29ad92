"""A referee has to be right first: no false FAIL, no false OK, and "not checked" when it is so."""

import math

import numpy as np
import pytest
from floats_only import special
from long_double import skip_without_a_float_wider_than
from programs import Program, verdict
from scipy import optimize

import autograd as ag
import nn
from autograd import Tensor, Value, custom_op
from autograd.check import progress


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize("seed", [*range(4), *range(8, 12), *range(14, 18), 22, 23, 26, 27])
def test_a_share_of_the_random_programs(seed):
    for check, version, report in (program := Program(seed)).reports():
        assert verdict(report) == ("OK" if version == "right" else "FAIL"), (program, check, report)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("factor", [0, 1])
def test_a_rule_between_two_float32_layers(seed, factor):
    nn.manual_seed(seed)
    model = nn.Sequential(nn.Linear(20, 64), nn.Linear(64, 5))
    x, y = normal(seed, 256, 20).astype(np.float32), np.arange(256) % 5
    op = custom_op(lambda h: h, lambda g, out, h: factor * g)
    report = ag.gradcheck(lambda m: ag.cross_entropy(m[1](op(m[0](x))), y), model)
    assert report.ok == bool(factor) and report.fault == (None if factor else "zero"), report


@pytest.mark.parametrize("seed", range(5))
def test_a_relu_net_with_a_hundred_thousand_kinks_nearby(seed):
    nn.manual_seed(seed)
    layers = nn.Linear(20, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 5)
    x, y = normal(seed, 512, 20), np.arange(512) % 5
    assert ag.gradcheck(lambda m, x: ag.cross_entropy(m(x), y), nn.Sequential(*layers), x)


@pytest.mark.parametrize("rule", [lambda g, x: 2 * x, lambda g, x: 2 * x * g * g])
def test_compare_sees_a_scalar_loss_that_mistreats_g(rule):
    op = custom_op(lambda x: (x * x).sum(), lambda g, out, x: rule(g, x))
    assert ag.compare(op, lambda x: (x * x).sum(), [1.0, 2.0]).faults == {0: "upstream"}


def kernel_matrix(seed, n):
    x = np.random.default_rng(seed).uniform(0, 3, n)
    return np.exp(-((x[:, None] - x) ** 2)) + 1e-6 * np.eye(n)


def newton(a, steps=50, tolerance=1e-10):
    x = a
    for _ in range(steps):
        x = (x + a / x) / 2
        if np.max(abs(x * x - a)) < tolerance:
            break
    return x


def bisection(a):
    low, high = 0.0, 4.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if middle * middle < a else (low, middle)
    return low + 0 * a


def series(x):
    return sum(x**n / math.factorial(n) for n in range(1, 18)) + 1


def root_rule(g, out, a):
    return g / (2 * out)


# The forward, its right rule, and an argument for each seed.
AWKWARD = {
    "sort": (np.sort, lambda g, y, x: g[x.argsort().argsort()], lambda s: normal(s, 10 ** (s + 2))),
    "slogdet": (
        lambda k: np.linalg.slogdet(k)[1],
        lambda g, out, k: g * np.linalg.inv(k).T,
        lambda s: kernel_matrix(s, 10 + 15 * s),
    ),
    "inv": (
        np.linalg.inv,
        lambda g, out, k: -out.T @ g @ out.T,
        lambda s: kernel_matrix(s, 10 + 15 * s),
    ),
    "Newton": (newton, root_rule, lambda s: 2.0 + s),
    "five steps of Newton": (lambda a: newton(a, 5, 0), root_rule, lambda s: [2.0 + s, 0.7]),
    "SciPy's root": (
        lambda a: optimize.brentq(lambda x: x * x - a, 0, 9),
        root_rule,
        lambda s: 2.0 + s,
    ),
    "bisection": (bisection, root_rule, lambda s: 2.3 + s),
    "series": (series, lambda g, out, x: g * np.exp(x), lambda s: normal(s, 3) / 2),
    "1 - 0.99999": (lambda x: x * (1 - 0.99999), lambda g, y, x: g * 1e-5, lambda s: normal(s, 3)),
    "astype(float16)": (
        lambda x: np.tanh(x).astype(np.float16),
        lambda g, out, x: g / np.cosh(x) ** 2,
        lambda s: normal(s, 3),
    ),
    "float32 inside": (
        lambda x: special.expit(np.float32(x)),
        lambda g, y, x: g * y * (1 - y),
        lambda s: normal(s, 30**s),
    ),
    "on a large offset": (
        lambda x: special.expit(x) + 1e7,
        lambda g, y, x: g * special.expit(x) * special.expit(-x),
        lambda s: normal(s, 30**s),
    ),
    "fast wave": (
        lambda x: special.sindg(1e6 * x),
        lambda g, y, x: g * special.cosdg(1e6 * x) * np.pi / 180 * 1e6,
        lambda s: normal(s, 30**s),
    ),
    "tiny inputs": (
        lambda x: special.xlogy(1, x),
        lambda g, y, x: g / x,
        lambda s: np.exp(-10 * abs(normal(s, 30**s))),
    ),
    "a tiny scale": (
        lambda x: np.tanh(1e30 * np.asarray(x)),
        lambda g, y, x: g * 1e30 * (1 - y * y),
        lambda s: 1e-30 * normal(s, 30**s),
    ),
    "zeros at a kink": (
        lambda x: np.copysign(x, 1),
        lambda g, y, x: g * np.sign(x),
        lambda s: np.maximum(normal(s, 200, 10**s), 0),
    ),
    "at an optimum": (
        lambda x: np.square(np.asarray(x) - 1.5).sum(),
        lambda g, y, x: 2 * g * (x - 1.5),
        lambda s: np.full(30**s, 1.5),
    ),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_functions(name, seed):
    forward, rule, argument = AWKWARD[name]
    report = ag.gradcheck(custom_op(forward, rule), argument(seed))
    assert report.ok, report
    for factor in (0, -1, 1.1)[name == "bisection" :]:  # whose slope is 0, to the letter
        wrong = custom_op(forward, lambda *args, factor=factor: factor * rule(*args))
        report = ag.gradcheck(wrong, argument(seed))
        assert not report.ok and report.fault, report


@pytest.mark.parametrize("size", [1, 5, 50_000])
@pytest.mark.parametrize("residual", [0, 1])
def test_a_forward_that_rounds_to_float16_is_no_fault(size, residual):
    def forward(x):
        return np.float16(np.sin(np.asarray(x))) + residual * x

    x = normal(size, size)
    assert not ag.gradcheck(custom_op(forward, lambda g, y, x: g * (np.cos(x) + residual)), x).fault
    assert not ag.gradcheck(custom_op(forward, lambda g, y, x: -g * np.cos(x)), x).ok


@pytest.mark.parametrize("seed", range(6))
def test_a_backward_that_rounds_to_float16_too_is_no_fault(seed):
    def through_half(x):
        return np.asarray(x).astype(np.float16).astype(float)

    op = custom_op(through_half, lambda g, y, x: through_half(g))
    report = ag.gradcheck(
        lambda x: ag.softmax(op(ag.tanh(x))), normal(seed, 2 * 5 ** (seed % 3), 6)
    )
    assert report.fault is None, report


def test_a_small_term_that_ignores_g_is_not_taken_for_rounding():
    op = custom_op(
        lambda w: special.erf(w).sum() + 1e-3 * (w * w).sum(),
        lambda g, out, w: g * 2 / np.sqrt(np.pi) * np.exp(-w * w) + 2e-3 * w,
    )
    assert ag.gradcheck(op, normal(0, 50)).fault == "upstream"


def test_a_nan_that_comes_of_an_overflow_in_the_value_is_no_verdict():
    op = custom_op(special.gamma, lambda g, y, x: g * y * special.digamma(x))
    for x in ([200.0], [2.0, 200.0]):
        assert ag.gradcheck(op, x).fault is None


def test_what_cannot_be_measured_is_not_checked():
    for factor in (0, 1, 3):
        op = custom_op(special.expit, lambda g, s, z, by=factor: by * g * s * special.expit(-z))
        report = ag.gradcheck(op, 38.0)
        assert (report.ok, report.checked, report.fault, report.faults) == (False, False, None, {})
        assert str(report).startswith("NOT CHECKED") and "NOT CHECKED" in report._repr_html_()


def test_a_steep_slope_at_long_steps_does_not_confirm_a_tiny_one():
    op = custom_op(
        lambda x: np.log(np.maximum(np.asarray(x), 0) ** 4 + 1e-8),
        lambda g, out, x: 1.01 * g * 4 * np.maximum(x, 0) ** 3 / (x**4 + 1e-8),
    )
    for seed in range(10):
        assert not ag.gradcheck(lambda x: op(x) / ag.norm(op(x)), 1e-6 * abs(normal(seed, 3)))


def test_a_solver_that_stops_early_is_not_blamed_on_its_rule():
    report = ag.gradcheck(custom_op(lambda a: newton(a, tolerance=1e-4), root_rule), 2.0)
    assert not report.checked and "run for longer" in report.verdict, report


def test_a_target_with_no_rule_is_left_out():
    loss = custom_op(
        lambda z, t: ag.softplus(z) - t * z, lambda g, out, z, t: g * (ag.sigmoid(z) - t), None
    )
    for n in (3, 30_000):
        z, t = normal(0, n), np.arange(n) % 2 * 1.0
        report = ag.gradcheck(loss, z, t)
        assert report.ok and "its rule is None: t" in report.notes[-1]
        assert ag.compare(loss, lambda z, t: ag.softplus(z) - t * z, z, t)
    # But a path that such a rule cuts is missed by the input that it leads to.
    assert ag.gradcheck(lambda z: loss(z, ag.sigmoid(z)), [1.0, 2.0]).fault


def test_a_bias_before_batch_norm_has_a_gradient_of_rounding_alone():
    nn.manual_seed(0)
    model = nn.Sequential(nn.Linear(30, 30), nn.BatchNorm1d(30), nn.Tanh())
    assert ag.gradcheck(model, normal(0, 200, 30))


def test_a_write_through_another_name_is_judged_as_numpy_runs_it():
    def backward(dout, x):
        dx = dout
        dx *= 2 * x  # which changes dout too
        return dx + dout

    assert ag.gradcheck(custom_op(lambda x: (x * x + x, x), backward=backward), [1.0, 2.0]).fault


@pytest.mark.parametrize("size", [5, 50_000])
@pytest.mark.parametrize("z, last", [(30, ag.log), (50, lambda x: 3 * x)])
def test_diagnose_finds_the_same_at_any_size(size, z, last):
    if size > 5:
        skip_without_a_float_wider_than(float)
    difference = 1 - ag.sigmoid(Tensor(np.full(size, float(z))))
    assert ag.diagnose(last(difference)).node is difference
    assert ag.diagnose(last(difference).mean()).node is difference


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rows, noise", [(20, 1), (20, 0), (5000, 1), (5000, 0)])
def test_an_optimum_is_no_fault(rows, noise, dtype):
    if rows > 20:
        skip_without_a_float_wider_than(dtype)
    x = normal(0, rows, 4)
    y = x @ normal(1, 4) + noise * normal(2, rows)
    w = Tensor(np.linalg.lstsq(x, y)[0], dtype=dtype)
    report = ag.diagnose(((x.astype(dtype) @ w - y.astype(dtype)) ** 2).mean())
    assert report.ok, report


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_healthy_network_has_no_fault(dtype):
    skip_without_a_float_wider_than(dtype)
    w, b = Tensor(normal(0, 64, 200), dtype=dtype), Tensor(normal(1, 200), dtype=dtype)
    h = ag.standardize(normal(2, 300, 64).astype(dtype) @ w + b, 0)
    assert ag.diagnose(h) and ag.diagnose(ag.cross_entropy(ag.relu(h), np.arange(300) % 200))


@pytest.mark.parametrize("node", [Value, Tensor])
@pytest.mark.parametrize("t", [0, 0.0, Value(0.0)])
def test_a_zero_is_followed_back_to_the_step_that_made_it(node, t):
    p = ag.sigmoid(node(40.0))
    assert "came from the subtraction `1 - 1`" in str(
        ag.diagnose(-ag.log(t * p + (1 - t) * (1 - p)))
    )
    e = ag.exp(Tensor([[0.0, -800.0]]))
    assert "came from `exp(-800)`" in str(ag.diagnose(ag.log((e / e.sum())[0, 1])))


def test_diagnose_says_when_it_could_not_look():
    report = ag.diagnose(custom_op(special.erf, lambda g, out, x: g)(Value(1.0)))
    assert (report.ok, report.checked, report.node) == (False, False, None)


def test_a_long_check_shows_progress_and_a_short_one_is_silent(capsys, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", math.inf)
    assert ag.gradcheck(ag.exp, 1.0) and not capsys.readouterr().err
    monkeypatch.setattr(progress, "PATIENCE", -1)
    assert ag.gradcheck(ag.exp, 1.0) and "gradcheck" in capsys.readouterr().err
