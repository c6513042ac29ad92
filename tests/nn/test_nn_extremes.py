"""Numbers whose squares, sums or differences do not fit in their float type."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn

F32, F64 = np.float32, np.float64
NOISE = np.random.default_rng(0).normal(size=(2, 100))

# Each standardises one vector.
NORMS = {
    "LayerNorm": lambda n, dtype: (nn.LayerNorm(n, dtype=dtype), (1, n)),
    "LayerNorm, two axes": lambda n, dtype: (nn.LayerNorm((2, n // 2), dtype=dtype), (2, n // 2)),
    "LayerNorm, fixed": lambda n, dtype: (nn.LayerNorm(n, elementwise_affine=False), (n,)),
    "BatchNorm1d": lambda n, dtype: (nn.BatchNorm1d(1, dtype=dtype), (n, 1)),
    "BatchNorm1d, fixed": lambda n, dtype: (nn.BatchNorm1d(1, affine=False, dtype=dtype), (n, 1)),
    "BatchNorm1d, sequence": lambda n, dtype: (nn.BatchNorm1d(1, dtype=dtype), (2, 1, n // 2)),
}


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize("dtype", [F32, F64])
def test_a_constant_is_standardised_to_exactly_zero(run, name, dtype):
    layer, shape = NORMS[name](100, dtype)
    layer, largest = run(layer), np.finfo(dtype).max
    for constant in (1.7e9, 1234.567, -0.1, 0, 1e-30, largest, -largest):
        assert_array_equal(layer(np.full(shape, constant, dtype)).tolist(), 0)


@mpmath.workdps(60)
def standardised_exactly(x, g):
    """The output, and the textbook gradient (g - mean(g) - y mean(gy)) / σ."""
    x, g = (np.array([mpmath.mpf(float(v)) for v in array]) for array in (x, g))
    sigma = mpmath.sqrt(((x - x.mean()) ** 2).mean() + 1e-5)
    y = (x - x.mean()) / sigma
    return y.astype(float), ((g - g.mean() - y * (g * y).mean()) / sigma).astype(float)


AWKWARD = {
    "constant": np.full(100, 1.7e9, F32),
    "timestamps": F32(1.7e9 + 300 * NOISE[0]),
    "negative offset": F32(-1234.567 + 1e-3 * NOISE[0]),
    "float64 offset": 1e15 + NOISE[0],
    "squares overflow": F32(1e25 * NOISE[0]),
    "float64 squares overflow": 1e200 * NOISE[0],
    "sum overflows": F32(1e37 + 1e35 * NOISE[0]),
    "tiny": F32(1e-30 * NOISE[0]),
    "outlier": F32([1e8, *NOISE[0, 1:]]),
}


@pytest.mark.parametrize("name", ["LayerNorm", "BatchNorm1d"])
@pytest.mark.parametrize("case", AWKWARD)
def test_standardising_keeps_its_digits(run, name, case):
    x = AWKWARD[case]
    (layer, shape), g = NORMS[name](100, x.dtype), NOISE[1].astype(x.dtype)
    leaf = ag.Tensor(x)

    @run
    def forward_and_back():
        y = layer(leaf.reshape(shape)).ravel()
        (y * g).sum().backward()
        return y

    got = forward_and_back().data, leaf.grad
    for ours, exact in zip(got, standardised_exactly(x, g), strict=True):
        assert_allclose(ours, exact, rtol=0, atol=4 * np.finfo(x.dtype).eps * abs(exact).max())


def test_a_spread_wider_than_the_largest_float(run):
    y = run(nn.LayerNorm(3, dtype=F32))(F32([-3e38, 3e38, 3e38]))
    assert_allclose(y.data, np.array([-2, 1, 1]) / 2**0.5, rtol=1e-6)


def test_the_origin_and_the_unit_leave_second_derivatives_alone(run):
    def plain(x):
        return (x - x.mean()) / ag.sqrt(x.var() + 0.1)

    x, w, layer = 5 + NOISE[0, :4], NOISE[1, :4], nn.LayerNorm(4, 0.1, elementwise_affine=False)
    expected = ag.hessian(lambda x: plain(x) @ w)(x)
    assert_allclose(run(ag.hessian(lambda x: layer(x) @ w))(x), expected, atol=1e-13)


@pytest.mark.parametrize("momentum", [0.1, 0.5, None])
@pytest.mark.parametrize("dtype", [F32, F64])
def test_the_running_mean_arrives_at_a_constant_feature(run, momentum, dtype):
    layer = nn.BatchNorm1d(3, momentum=momentum, dtype=dtype)
    x, call = np.tile([1.7e9, -1234.567, 0.1], (7, 1)).astype(dtype), run(layer)
    for _ in range(400):
        call(x)
    layer.eval()
    assert_array_equal(call(x).data, 0)


def test_running_statistics_of_a_large_offset(run):
    layer, x = nn.BatchNorm1d(1, dtype=F32), AWKWARD["timestamps"][:, None]
    call = run(layer)
    for _ in range(300):
        call(x)
    assert layer.running_mean.item() == F32(x.mean(dtype=F64))
    assert layer.running_var.item() == pytest.approx(x.var(dtype=F64, ddof=1), rel=2e-6)


def test_no_momentum_keeps_the_running_statistics(run):
    layer = nn.BatchNorm1d(1, momentum=0)
    layer.running_mean.data = 5.0
    run(layer)(1e200 * NOISE[0][:, None])
    assert (layer.running_mean.item(), layer.running_var.item()) == (5, 1)


def test_a_running_variance_that_overflowed_is_not_used(run):
    layer, x = nn.BatchNorm1d(1, dtype=F32), AWKWARD["squares overflow"][:, None]
    call = run(layer)
    call(x)
    layer.eval()
    with pytest.raises(OverflowError, match="running_var has overflowed float32"):
        call(x)


@pytest.mark.parametrize("affine", [True, False])
def test_norm_layers_check_their_settings(affine):
    for make in (
        lambda **options: nn.BatchNorm1d(2, affine=affine, **options),
        lambda **options: nn.LayerNorm(2, elementwise_affine=affine, **options),
    ):
        with pytest.raises(TypeError, match="only floats"):
            make(dtype=int)
        with pytest.raises(ValueError, match="eps must be"):
            make(eps=-1)


@mpmath.workdps(60)
def adam_exactly(gradients, lr, eps=1e-8, betas=(0.9, 0.999), amsgrad=False):
    """The path of one parameter from 0, by the algorithm in PyTorch's documentation."""
    (beta1, beta2), p, m, v, largest, path = map(mpmath.mpf, betas), 0, 0, 0, 0, []
    for t, g in enumerate(map(mpmath.mpf, gradients), start=1):
        m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
        largest = max(largest, v) if amsgrad else v
        p -= lr * m / (1 - beta1**t) / (mpmath.sqrt(largest / (1 - beta2**t)) + eps)
        path.append(float(p))
    return path


@pytest.mark.parametrize("options", [{}, {"amsgrad": True, "betas": (0.5, 0.6)}])
@pytest.mark.parametrize(
    ("kind", "size", "eps"),
    [
        *[(F32, size, 1e-8) for size in (1e20, 1e30, 3e38)],
        *[(kind, size, 1e-8) for kind in (F64, ag.Value) for size in (1e200, 1.7e308)],
        (F32, 1e-30, 1e-35),
        (F32, 1e-30, 0),
        (F64, 1e-200, 0),
        (ag.Value, 1e-200, 1e-250),
    ],
)
def test_adam_where_the_squared_gradient_does_not_fit(run, kind, size, eps, options):
    # Beside the extreme entry there is an ordinary one, which must not suffer for it.
    gradients = np.outer([1, 1, -1, 0.5, 0, 1e-3, 1, 1], [size, 1])
    leaves = [ag.Value(0), ag.Value(0)] if kind is ag.Value else [ag.Tensor(np.zeros(2, kind))]
    step, path = run(nn.optim.Adam(leaves, lr=2, eps=eps, **options).step), []
    for row in gradients:
        for leaf, g in zip(leaves, row if kind is ag.Value else [row], strict=True):
            leaf.grad = g
        step()
        path.append(np.ravel([leaf.data for leaf in leaves]))
    expected = [adam_exactly(column, 2, eps, **options) for column in gradients.T]
    assert_allclose(np.transpose(path), expected, rtol=1e-6 if kind is F32 else 1e-12)


def test_adam_recovers_from_one_huge_gradient(run):
    w, gradients = ag.Tensor(np.zeros(1, F32)), [1e30] + [-1.0] * 300
    step = run(nn.optim.Adam([w], lr=0.1, betas=(0.5, 0.5)).step)
    for g in gradients:
        w.grad = g
        step()
    assert w.item() == pytest.approx(adam_exactly(gradients, 0.1, betas=(0.5, 0.5))[-1], rel=1e-5)


def test_float32_adam_does_not_drift_on_a_long_run(run):
    w, gradients = ag.Tensor(np.zeros(1, F32)), F32(np.resize(NOISE, 3000)).tolist()
    step = run(nn.optim.Adam([w]).step)
    for g in gradients:
        w.data, w.grad = 0.0, g
        step()
    *_, before, after = adam_exactly(gradients, 1e-3)
    assert w.item() == pytest.approx(after - before, rel=5e-5)


@pytest.mark.parametrize(("size", "p"), [(1e200, 3), (1e8, 50), (1e-200, 3), (0, 3)])
def test_clipping_by_a_norm_whose_powers_do_not_fit(run, size, p):
    w = ag.Tensor([0.0, 0.0])
    w.grad = gradient = size * np.array([3.0, -4.0])
    norm = size * (3.0**p + 4.0**p) ** (1 / p)
    assert_allclose(run(lambda: nn.utils.clip_grad_norm_(w, 1.0, p))(), norm, rtol=1e-14)
    assert_allclose(w.grad, gradient / max(norm, 1), rtol=1e-12)
