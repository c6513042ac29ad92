"""Two programs as a scientist writes them in NumPy, against the same text run by JAX."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import autograd as ag


@pytest.fixture(scope="module")
def jax():
    jax = pytest.importorskip("jax")
    with jax.enable_x64():
        yield jax


RNG = np.random.default_rng(0)
INPUTS = RNG.uniform(-3, 3, (40, 2))
TARGETS = np.sin(INPUTS[:, 0]) * np.cos(INPUTS[:, 1] / 2) + 0.1 * RNG.normal(size=40)


def surprise(theta, np=np):
    """Minus the log marginal likelihood of a Gaussian process, with a length for each input."""
    lengths, signal, noise = np.exp(theta[:2]), np.exp(theta[2]), np.exp(theta[3])
    gaps = (INPUTS[:, None] - INPUTS) / lengths
    kernel = signal**2 * np.exp(-np.einsum("ijk,ijk->ij", gaps, gaps) / 2)
    root = np.linalg.cholesky(kernel + noise**2 * np.eye(40))
    white = np.linalg.solve(root, TARGETS)
    return white @ white / 2 + np.sum(np.log(np.diag(root))) + 20 * np.log(2 * np.pi)


@pytest.fixture(scope="module")
def by_jax(jax):
    def f(theta):
        return surprise(theta, jax.numpy)

    return jax.jit(lambda x: (*jax.value_and_grad(f)(x), jax.hessian(f)(x)))


def test_a_gaussian_process_is_fitted_by_its_marginal_likelihood(run, by_jax):
    both, hessian = run(ag.value_and_grad(surprise)), run(ag.hessian(surprise))
    fit = optimize.minimize(both, np.zeros(4), jac=True, hess=hessian, method="trust-exact")
    assert fit.success and np.exp(fit.x[3]) == pytest.approx(0.1, rel=0.3)

    for theta in (np.zeros(4), fit.x):
        for got, want in zip((*both(theta), hessian(theta)), by_jax(theta), strict=True):
            assert_allclose(got, want, 1e-9, 1e-9)
    assert np.linalg.eigvalsh(hessian(fit.x)).min() > 0
    if run is ag.jit:
        assert len(both.report().kernels) == len(hessian.report().kernels) == 1


def runge_kutta(p, y, array, h=0.2):
    def rates(y):  # of prey and predators
        return array([p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]])

    k1 = rates(y)
    k2 = rates(y + h / 2 * k1)
    k3 = rates(y + h / 2 * k2)
    k4 = rates(y + h * k3)
    return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


START, STEPS, TRUTH = np.array([2.0, 1.0]), 12, np.array([1.1, 0.4, 0.3, 0.9])


def trajectory(p, array):
    ys = [START]
    for _ in range(STEPS):
        ys.append(runge_kutta(p, ys[-1], array))
    return np.concatenate(ys[1:])


OBSERVED = trajectory(TRUTH, np.array) + 0.01 * RNG.normal(size=2 * STEPS)


@pytest.mark.parametrize("array", [np.array, ag.stack])
def test_an_ode_is_fitted_by_least_squares(run, jax, array):
    def residuals(p):
        return trajectory(p, array) - OBSERVED

    def theirs(p):
        def step(y, _):
            return (runge_kutta(p, y, jax.numpy.array),) * 2

        return jax.lax.scan(step, START, length=STEPS)[1].ravel() - OBSERVED

    guess = np.array([1.0, 0.5, 0.5, 1.0])
    jacobian, their_jacobian = run(ag.jacobian(residuals)), jax.jit(jax.jacfwd(theirs))
    assert_allclose(jacobian(guess), their_jacobian(guess), 1e-11, 1e-13)
    fit = optimize.least_squares(
        run(residuals) if array is ag.stack else residuals, guess, jacobian
    )
    assert_allclose(fit.x, optimize.least_squares(jax.jit(theirs), guess, their_jacobian).x, 1e-8)
    assert_allclose(fit.x, TRUTH, 0.05)
