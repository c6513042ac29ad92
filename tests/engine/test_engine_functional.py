"""`grad` and its relatives."""

import math
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import autograd as ag
from autograd import Tensor, Value

Pair = namedtuple("Pair", "left right")
X0 = np.array([-1.2, 1.0, 0.7, 1.9, 1.3])
each_number = pytest.mark.parametrize("number", [float, np.array], ids=["Value", "Tensor"])


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_the_derivatives_of_rosenbrocks_function():
    assert_allclose(ag.grad(rosenbrock)(X0), optimize.rosen_der(X0), rtol=1e-14)
    assert_allclose(ag.hessian(rosenbrock)(X0), optimize.rosen_hess(X0), rtol=1e-14)
    assert_allclose(ag.hvp(rosenbrock)(X0, X0), optimize.rosen_hess_prod(X0, X0), rtol=1e-14)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "trust-exact", "hess": ag.hessian(rosenbrock)},
        {"method": "trust-ncg", "hessp": ag.hvp(rosenbrock)},
    ],
)
def test_scipy_minimises_rosenbrocks_function(options):
    result = optimize.minimize(ag.value_and_grad(rosenbrock), [-1.2, 1], jac=True, **options)
    assert result.success
    assert_allclose(result.x, 1, atol=1e-4)


def test_newtons_method_matches_scikit_learns_logistic_regression():
    from sklearn.datasets import load_breast_cancer
    from sklearn.linear_model import LogisticRegression

    x, y = load_breast_cancer(return_X_y=True)
    x = (x - x.mean(0)) / x.std(0)

    def loss(theta):
        w, b = theta[:-1], theta[-1]
        return ag.binary_cross_entropy_with_logits(x @ w + b, y, reduction="sum") + w @ w / 2

    theta = np.zeros(31)
    for _ in range(12):
        theta -= np.linalg.solve(ag.hessian(loss)(theta), ag.grad(loss)(theta))
    model = LogisticRegression(C=1, solver="newton-cholesky", tol=1e-14).fit(x, y)
    assert_allclose(theta, [*model.coef_[0], *model.intercept_], rtol=1e-9)


def test_results_are_plain_and_in_the_structure_of_the_arguments():
    def f(p):
        return p["a"] * p["b"][0].sum() + p["b"][1].left * p["b"][1].right

    point = {"a": 2, "b": [np.float32([1, 2]), Pair(3.0, 4.0)], "unused": (np.ones(2, int),)}
    value, gradient = ag.value_and_grad(f)(point)
    assert (value, gradient["a"], gradient["b"][1]) == (18, 3, Pair(4, 3))
    assert (type(gradient["a"]), type(gradient["b"][1])) == (float, Pair)
    assert_array_equal(gradient["b"][0], np.float32([2, 2]), strict=True)
    assert_array_equal(gradient["unused"][0], np.zeros(2), strict=True)


def test_results_are_the_callers_own():
    a, b = ag.grad(lambda a, b: (a + b).sum(), (0, 1))(np.ones(5000), pd.Series(np.ones(5000)))
    a += 1
    assert (set(a), set(b)) == ({2}, {1})


def test_argnums_and_keyword_arguments():
    def f(a, b, *, power):
        return a * b**power

    assert ag.grad(f, np.int64(1))(2, 3, power=2) == ag.grad(f, -1)(2, 3, power=2) == 12
    assert ag.grad(f, [1, 0])(2, 3, power=2) == (12, 9)
    assert ag.hessian(f, (0, 1))(2, 3, power=2) == ((0, 6), (6, 4))


def test_one_array_given_twice_is_two_variables():
    x = np.array([3.0])
    assert ag.grad(lambda a, b: a * b * b, (0, 1))(x, x) == (9, 18)


def test_jacobian_jvp_and_vjp_agree_with_the_matrix():
    rng = np.random.default_rng(0)
    matrix, x, v, u = (rng.normal(size=shape) for shape in [(2, 4, 3), 3, 3, (2, 4)])
    expected = np.cos(matrix @ x)[..., None] * matrix

    def f(x):
        return {"y": ag.sin(matrix @ x), "same": x, "fixed": 1.0}

    jacobian, (_, along), (value, pull) = ag.jacobian(f)(x), ag.jvp(f, x, v), ag.vjp(f, x)
    assert_allclose(value["y"], np.sin(matrix @ x), rtol=1e-14)
    assert_allclose(jacobian["y"], expected, rtol=1e-13, strict=True)
    assert_allclose(along["y"], expected @ v, rtol=1e-13, strict=True)
    assert (jacobian["same"].tolist(), along["fixed"]) == (np.eye(3).tolist(), 0)
    for _ in range(2):
        (back,) = pull({"fixed": 1, "same": v, "y": u})
        assert_allclose(back, np.tensordot(u, expected) + v, rtol=1e-13)


@each_number
def test_high_orders_through_a_fused_op(number):
    s, f = 1 / (1 + math.exp(-0.3)), lambda z: ag.binary_cross_entropy_with_logits(z, 1.0)
    d = s * (1 - s)
    for expected in (s - 1, d, d * (1 - 2 * s), d * (1 - 6 * d), d * (1 - 2 * s) * (1 - 12 * d)):
        f = ag.grad(f)
        assert f(number(0.3)) == pytest.approx(expected, rel=1e-13)


def test_the_third_derivative_of_cross_entropy():
    z = np.array([0.5, -1.0, 2.0])
    q = np.exp(z) / np.exp(z).sum()
    centred = np.eye(3) - q
    cumulant = np.einsum("n,ni,nj,nk->ijk", q, centred, centred, centred)
    assert_allclose(ag.jacobian(ag.hessian(ag.cross_entropy))(z, 1), cumulant, rtol=1e-12)


@each_number
def test_an_inner_derivative_stays_apart_from_the_outer_one(number):
    assert ag.grad(lambda x: x * ag.grad(lambda y: x + y)(number(1.0)))(number(1.0)) == 1
    assert ag.grad(lambda x: x * ag.grad(lambda y: x + y)(x))(number(1.0)) == 1
    assert ag.grad(lambda x: x * ag.grad(lambda y: x * y)(2.0))(number(3.0)) == 6
    assert ag.grad(lambda x: ag.jvp(lambda y: x * y * y, x, x)[1])(number(2.0)) == 24


def test_second_derivatives_where_a_value_scales_a_product_of_arrays():
    def f(a, x):
        return a * (x @ x) + a * x.max()

    (_, mixed), (_, of_x) = ag.hessian(f, (0, 1))(3.0, np.array([1.0, 2.0]))
    assert (mixed.tolist(), of_x.tolist()) == ([2, 5], [[6, 0], [0, 6]])
    assert ag.grad(lambda a: ag.grad(f, 1)(a, np.array([1.0, 2.0])).sum())(3.0) == 7


@pytest.mark.parametrize("node", [Value, Tensor])
def test_other_nodes_keep_their_grad(node):
    w = node(3.0)
    inner = w * w
    inner.backward()
    assert ag.grad(lambda x: inner * w * x)(1.0) == 27
    assert ag.hessian(lambda x: inner * x * x)(1.0) == 18
    assert (w.grad, inner.grad) == (6, 1)


@pytest.mark.parametrize("node", [Value, Tensor])
def test_a_tracked_argument_gives_a_gradient_that_can_be_backpropagated(node):
    x, w = node(2.0), node(3.0)
    (ag.grad(lambda x: w * x * x)(x) ** 2).backward()
    assert (x.grad, w.grad) == (144, 96)


def test_grad_works_under_no_grad():
    with ag.no_grad():
        assert ag.grad(ag.grad(lambda x: x**3))(2.0) == 12


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ag.grad(ag.sin)(np.ones(2)), r"one number, got shape \(2,\); see jacobian"),
        (lambda: ag.grad(lambda x: (x, x))(1.0), "one number, got 2 results"),
        (lambda: ag.grad(lambda x: None)(1.0), "the result: .*None"),
        (lambda: ag.grad(ag.sin)("1"), "grad: .*strings"),
        (lambda: ag.grad(ag.sin, 1)(1.0), "argnums=1, but there are 1"),
        (lambda: ag.grad(ag.sin, (0, -1))(1.0), "twice"),
        (lambda: ag.jvp(ag.sin, np.ones(2), np.ones(3)), r"tangent has shape \(3,\), expected"),
        (lambda: ag.vjp(lambda x: {"a": x}, 1.0)[1]({"b": 1}), r"keys \['a'\]"),
    ],
)
def test_a_misuse_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
