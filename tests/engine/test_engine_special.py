"""The wider functions at the edges: tails, infinities, zeros, and singular matrices."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from numpy import inf, nan
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import autograd as ag
from autograd import Tensor, Value
from autograd.check import problem

each_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def with_slopes(f):
    def both(*xs):
        out, pull = ag.vjp(f, *xs)
        return out, *pull(np.ones(out.shape, out.dtype))

    return both


def ulps(got, exact, *xs):
    with mpmath.workdps(60):
        want = np.array([float(exact(*map(mpmath.mpf, x))) for x in np.stack(xs, 1).tolist()])
    tiny = np.finfo(got.dtype).smallest_normal  # below it, results may be flushed to 0
    error = np.where(abs(want) < 4 * tiny, 0, abs(got - want))
    return error / np.spacing(abs(want).astype(got.dtype))


@each_dtype
def test_values_and_slopes_keep_their_digits_over_the_whole_range(run, dtype):
    info, mp = np.finfo(dtype), mpmath
    small = np.geomspace(float(info.smallest_normal), 0.9, 40)
    unit = np.r_[small, np.linspace(0.01, 0.99, 60), 1 - np.geomspace(info.eps, 0.1, 20)]
    above_1 = np.r_[1 + np.geomspace(info.eps, 9, 40), np.geomspace(9, float(info.max) / 2, 60)]
    to_overflow = np.r_[unit, np.linspace(1, math.log(info.max) + 0.6, 60)]
    everywhere = np.r_[unit, above_1]
    cases = [
        (ag.tan, mp.tan, lambda x: mp.sec(x) ** 2, np.r_[unit, np.arange(1, 40) * np.pi / 2]),
        (ag.sinh, mp.sinh, mp.cosh, to_overflow),
        (ag.cosh, mp.cosh, mp.sinh, to_overflow),
        (ag.arcsin, mp.asin, lambda x: 1 / mp.sqrt(1 - x * x), unit),
        (ag.arccos, mp.acos, lambda x: -1 / mp.sqrt(1 - x * x), unit),
        (ag.arctan, mp.atan, lambda x: 1 / (1 + x * x), everywhere),
        (ag.arcsinh, mp.asinh, lambda x: 1 / mp.sqrt(1 + x * x), everywhere),
        (ag.arccosh, mp.acosh, lambda x: 1 / mp.sqrt(x * x - 1), above_1),
        (ag.arctanh, mp.atanh, lambda x: 1 / (1 - x * x), unit),
        (ag.expit, mp.sigmoid, lambda x: mp.sigmoid(x) * mp.sigmoid(-x), to_overflow),
        (ag.erf, mp.erf, lambda x: 2 * mp.exp(-x * x) / mp.sqrt(mp.pi), np.r_[unit, 1:27:80j]),
        (ag.erfc, mp.erfc, lambda x: -2 * mp.exp(-x * x) / mp.sqrt(mp.pi), np.r_[unit, 1:27:80j]),
    ]
    points = [(x if f is ag.arccosh else np.r_[x, -x]).astype(dtype) for f, _, _, x in cases]
    results = run(lambda xs: [with_slopes(c[0])(x) for c, x in zip(cases, xs, strict=True)])(points)
    for (f, exact, exact_slope, _), x, (value, slope) in zip(cases, points, results, strict=True):
        assert ulps(value, exact, x).max() <= 8, f
        assert ulps(slope, exact_slope, x).max() <= 8, f


@each_dtype
def test_functions_of_two_neither_overflow_nor_vanish(run, dtype):
    info, mp = np.finfo(dtype), mpmath
    sizes = [float(info.smallest_normal) * 9, 1e-20, 0.3, 0.7, 1, 3, 1e8, 1e25, float(info.max) / 2]
    a, b = np.array(list(itertools.product([*sizes, *np.negative(sizes)], repeat=2)), dtype).T
    cases = [
        (ag.hypot, mp.hypot, lambda a, b: a / mp.hypot(a, b)),
        (ag.arctan2, mp.atan2, lambda a, b: b / (a * a + b * b)),
    ]
    for f, exact, exact_slope in cases:
        value, slope, _ = run(with_slopes(f))(a, b)
        assert ulps(value, exact, a, b).max() <= 4, f
        assert ulps(slope, exact_slope, a, b).max() <= 8, f
    value, slope, other = run(with_slopes(ag.logaddexp))(a, b)
    assert_allclose(value, np.logaddexp(a, b), 8 * info.eps, info.eps)
    assert ulps(slope, lambda a, b: mp.sigmoid(max(a - b, -1000)), a, b).max() <= 8
    assert_allclose(slope + other, 1, 4 * info.eps)


@each_dtype
def test_compiled_code_has_numpys_special_values(dtype):
    edges = np.array([0.0, -0.0, 1, -1, 2, -2, inf, -inf, nan, -1e30], dtype)
    a, b = (x.ravel() for x in np.meshgrid(edges, edges))
    of_one = [np.tan, np.sinh, np.cosh, np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arccosh]
    of_one += [np.arctanh, special.erf, special.erfc]

    def everything(a, b):
        ours = [getattr(ag, f.__name__)(a) for f in of_one]
        return [*ours, ag.hypot(a, b), ag.arctan2(a, b), ag.logaddexp(a, b)]

    with np.errstate(all="ignore"):
        wanted = everything(a, b)
    for got, want in zip(ag.jit(everything)(a, b), wanted, strict=True):
        assert_allclose(got, want, 4 * np.finfo(dtype).eps)
        assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize(
    ("f", "args", "value", "slopes"),
    [
        (ag.logaddexp, (-inf, -inf), -inf, (0, 0)),
        (ag.logaddexp, (-inf, 3), 3, (0, 1)),
        (ag.logaddexp, (inf, 3), inf, (1, 0)),
        (ag.logaddexp, (inf, -inf), inf, (1, 0)),
        (ag.logaddexp, (inf, inf), inf, (0.5, 0.5)),
        (ag.hypot, (0, 0), 0, (0, 0)),
        (ag.arctan2, (0, 0), 0, (nan, nan)),
        (ag.xlogy, (0, 0), 0, (-inf, 0)),
        (ag.xlogy, (0, 1), 0, (0, 0)),
        (ag.xlogy, (2, 0), -inf, (-inf, inf)),
        (ag.xlogy, (0, nan), nan, (nan, 0)),
        (ag.erfc, (inf,), 0, (0,)),
        (ag.expit, (-inf,), 0, (0,)),
        (ag.arctan, (inf,), math.pi / 2, (0,)),
        (ag.arcsin, (1,), math.pi / 2, (inf,)),
        (ag.arctanh, (1,), inf, (inf,)),
        (ag.arccosh, (1,), 0, (inf,)),
        (ag.arcsin, (2,), nan, (nan,)),
        (ag.cosh, (1000,), inf, (inf,)),
    ],
)
def test_limits(run, f, args, value, slopes):
    both = run(ag.value_and_grad(lambda xs: f(*xs)))
    for kind in (float, lambda x: np.array(float(x))):
        got, gradient = both([kind(x) for x in args])
        assert_array_equal([got, *gradient], [value, *slopes])


def test_second_derivatives_at_limits():
    assert_array_equal(ag.hessian(lambda x: ag.logaddexp(*x))(np.array([-inf, -inf])), 0)
    assert_array_equal(ag.hessian(lambda x: ag.logaddexp(*x))(np.zeros(2)), np.eye(2) / 2 - 0.25)
    assert ag.grad(ag.grad(ag.erf))(inf) == 0
    assert ag.grad(ag.grad(lambda y: ag.xlogy(0.0, y)))(0.0) == 0
    assert ag.grad(ag.grad(ag.arcsin))(1e-30) == pytest.approx(1e-30, rel=1e-15, abs=0)


def test_the_entropy_of_a_masked_softmax_has_a_gradient():
    z = Tensor([0.0, 5.0, 1.0])
    q = ag.softmax(z + np.array([0, -inf, 0]))
    ag.xlogy(q, q).sum().backward()
    assert_allclose(z.grad, np.array([-1, 0, 1]) * special.expit(1) * special.expit(-1))


@pytest.mark.parametrize("x", [[2, 0, 3, 5, 7], [0, 2, 0, 3, 5], [0, 0, 2, 0, 3], [0]], ids=str)
def test_products_are_right_at_zeros_to_second_order(run, x):
    def by_hand(x):
        return ag.stack(itertools.accumulate(x, lambda a, b: a * b))

    x, w = np.array(x, float), np.arange(1.0, len(x) + 1)
    for ours, theirs in [
        (ag.prod, lambda x: by_hand(x)[-1]),
        (lambda x: w @ ag.cumprod(x), lambda x: w @ by_hand(x)),
    ]:
        assert_array_equal(run(ag.grad(ours))(x), ag.grad(theirs)(x))
        assert_array_equal(run(ag.hessian(ours))(x), ag.hessian(theirs)(x))


def test_the_gradient_of_a_product_outlives_its_underflow():
    assert_allclose(ag.grad(ag.prod)(np.array([1e-200, 1e-200])), 1e-200)


def test_a_long_running_sum_does_not_drift(run):
    out = run(ag.cumsum)(np.full(1_000_000, 0.1, np.float32))
    assert out.dtype == np.float32 and out[-1] == pytest.approx(1e5, rel=1e-6)


SINGULAR, GOOD = np.array([[1.0, 2.0], [2.0, 4.0]]), np.array([[2.0, 1.0], [1.0, 3.0]])


@pytest.mark.parametrize(
    ("f", "bad", "message"),
    [
        (lambda a: np.linalg.solve(a, np.ones(2)), SINGULAR, "^solve: {} is singular"),
        (np.linalg.inv, SINGULAR, "^inv: {} is singular"),
        (np.linalg.inv, [[0.1, 0.3], [0.7, 2.1]], "^inv: {} is singular"),
        (np.linalg.cholesky, [[1, 2], [2, 1]], "^cholesky: {} is not positive definite"),
        (np.linalg.cholesky, [[2, 0], [1, 2]], "^cholesky: {} is not symmetric"),
        (lambda a: np.linalg.slogdet(a)[1], SINGULAR, "^slogdet: its gradient.*{} is singular"),
        (lambda a: ag.linalg.solve_triangular(a, [1, 1]), np.diag([1, 0]), "{} is singular"),
    ],
)
def test_a_bad_matrix_is_named_and_leaves_no_trace(run, f, bad, message):
    gradient = run(ag.grad(lambda a: f(a).sum()))
    with pytest.raises(LinAlgError, match=message.format("matrix 1 of the stack")):
        gradient(np.stack([GOOD, bad, GOOD]))
    before = gradient(GOOD)
    with pytest.raises(LinAlgError, match=message.format("the matrix")):  # now compiled
        gradient(np.array(bad, float))
    assert_allclose(gradient(GOOD), before)


def test_rounding_does_not_hide_a_singular_matrix():
    rng = np.random.default_rng(0)
    for n in (3, 4, 10, 50) * 10:
        with pytest.raises(LinAlgError, match="singular"):
            ag.linalg.inv(rng.normal(size=(n, n - 1)) @ rng.normal(size=(n - 1, n)))


def test_a_matrix_that_is_only_badly_scaled_or_badly_conditioned_is_solved():
    scale = np.diag([1e30, 1e-30])
    hilbert = 1 / (1 + np.add.outer(np.arange(10), np.arange(10)))
    for a in (scale, scale @ GOOD, GOOD @ scale, hilbert, np.full((2, 2), nan)):
        assert_array_equal(ag.linalg.inv(a), np.linalg.inv(a))
    assert_array_equal(ag.linalg.solve(GOOD, [0, 0]), 0)


def test_a_singular_matrix_has_a_determinant_with_derivatives(run):
    assert ag.linalg.slogdet(Tensor(SINGULAR))[1].item() == -inf
    assert_allclose(run(ag.grad(ag.linalg.det))(SINGULAR), [[4, -2], [-2, 1]])
    assert ag.gradcheck(ag.linalg.det, np.arange(9.0).reshape(3, 3), order=2)
    with pytest.raises(LinAlgError, match="det: its gradient needs the inverse"):
        ag.grad(ag.linalg.det)(np.ones((5, 5)))


@pytest.mark.parametrize("method", ["exact", "float64"])
def test_the_checks_pass_right_gradients_at_the_edges(method, monkeypatch):
    if method != "exact":
        monkeypatch.setattr(problem, "WHOLE", -1)
    for f, x in [
        (lambda x: ag.logaddexp(x, np.array([-inf, 0, 700])), [0.3, -40, 0.1]),
        (ag.linalg.cholesky, GOOD),
        (ag.linalg.cholesky, 1e-6 * GOOD),
        (ag.linalg.inv, SINGULAR + 1e-3 * np.eye(2)),
        (ag.erfc, [-3, 0, 12]),
        (ag.gammaln, [-1.5, 1, 1e5]),
        (ag.cumprod, [2, 0, 3]),
    ]:
        report = ag.gradcheck(f, np.array(x, float))
        assert report and report.method == method, report


def test_wider_floats_can_referee_scipy_and_lapack(monkeypatch):
    def f(x):
        root = ag.linalg.cholesky(GOOD + ag.diag(ag.erfc(x)))
        return ag.linalg.inv(root).sum() * ag.gammaln(x) + ag.linalg.slogdet(root)[1]

    monkeypatch.setattr(problem, "WHOLE", -1)
    x = np.array([0.3, 4.5])
    report = ag.compare(f, f, x)
    assert "Both keep all 15 digits" in str(report) and "in a wider float" in str(report)


def test_many_values_roll_into_arrays():
    def f(xs):
        return sum(ag.hypot(x.arctan(), 2) + ag.gammaln(x) * ag.logaddexp(x, 1) + x % 1 for x in xs)

    xs = np.linspace(0.1, 3.3, 30).tolist()
    assert_allclose(ag.jit(ag.grad(f))(xs), ag.grad(f)(xs), 1e-13)
    assert type(f(list(map(Value, xs)))) is Value
