"""Functions of PyTorch and of JAX, as ops and under the checks."""

import ml_dtypes
import numpy as np
import pytest

import autograd as ag

RNG = np.random.default_rng(0)
Z, Y = RNG.normal(size=(4, 3)), np.array([0, 2, 1, 1])


@pytest.fixture(params=["torch", "jax"])
def library(request):
    """The wrapper; a cross-entropy; a square whose backward has a slip; and a stop-gradient."""
    module = pytest.importorskip(request.param)
    if request.param == "jax":
        square = module.custom_vjp(lambda x: x * x)
        square.defvjp(lambda x: (x * x, x), lambda x, g: (g * x,))

        def loss(z, y):
            return -module.nn.log_softmax(z)[module.numpy.arange(len(y)), y].mean()

        return ag.from_jax, loss, square, module.lax.stop_gradient

    class Square(module.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, g):
            return g * ctx.saved_tensors[0]

    return ag.from_torch, module.nn.functional.cross_entropy, Square.apply, module.Tensor.detach


@pytest.mark.parametrize("dtype, tolerance", [(np.float64, 1e-14), (np.float32, 1e-6)])
def test_it_is_an_op(library, dtype, tolerance):
    wrap, loss, *_ = library
    z = ag.Tensor(Z, dtype=dtype)
    out = wrap(loss)(2 * z, Y)
    out.backward()
    out.backward()
    assert out.dtype == z.grad.dtype == dtype
    np.testing.assert_allclose(z.grad, (ag.softmax(2 * Z) - np.eye(3)[Y]), 0, tolerance)
    assert ag.gradcheck(wrap(loss), Z.astype(dtype), Y)
    with pytest.raises(TypeError, match="higher derivative"):
        ag.hessian(wrap(loss))(Z, Y)


def test_it_compiles(library):
    pytest.importorskip("llvmlite")
    wrap, loss, *_ = library
    slope = ag.jit(ag.grad(wrap(loss)))
    for z in (Z, -Z, 2 * Z):
        np.testing.assert_allclose(slope(z, Y), ag.grad(ag.cross_entropy)(z, Y), atol=1e-14)
    assert (slope.report().traces, slope.report().plain_calls) == (1, 0)


def test_the_headline_is_one_call(library):
    wrap, loss, *_ = library
    report = ag.compare(ag.cross_entropy, wrap(loss, name="theirs"), [[40.0, 0.0]], [0])
    assert report.ok and report.method == "exact"
    assert "theirs none, at grad z[0, 0]: it gives 0 for -4.248e-18" in report.verdict


def test_its_own_backward_is_what_is_checked(library):
    wrap, _, square, stop = library
    assert ag.gradcheck(wrap(square), Z).faults == {0: "factor"}
    assert ag.compare(wrap(square), lambda x: x * x, Z).faults == {0: "factor"}
    assert ag.gradcheck(wrap(lambda a, b: a * stop(b)), Z, Z + 1).faults == {1: "zero"}


def test_a_bare_function_says_what_to_write(library):
    wrap, loss, square, _ = library
    for call in (
        lambda: ag.gradcheck(loss, Z, Y),
        lambda: ag.gradcheck(square, Z),
        lambda: ag.compare(ag.cross_entropy, lambda z, y: 2 * loss(z, y), Z, Y),
        lambda: ag.stress(loss, ag.cross_entropy, Z, Y),
        lambda: ag.sweep(square, [1.0, 2.0]),
        lambda: ag.exact(lambda z: square(z), Z),
    ):
        with pytest.raises(TypeError, match=f"ag.{wrap.__name__}"):
            call()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_it_runs_in_half_precision_itself(library, dtype):
    wrap, *_ = library
    seen = set()
    op = wrap(lambda x: seen.add(str(x.dtype)) or x * x)
    assert ag.compare(op, lambda x: x * x, Z.astype(dtype))
    assert any(name.endswith(np.dtype(dtype).name) for name in seen)


def test_a_module_that_insists_on_float32():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Tanh())
    assert ag.gradcheck(ag.from_torch(model), torch.tensor(Z, dtype=torch.float32).requires_grad_())
    assert model[0].weight.grad is None
    with pytest.raises(TypeError, match="from_torch"):
        ag.gradcheck(model, Z)
    with pytest.raises(TypeError, match="expected one tensor"):
        ag.from_torch(lambda x: (x, x))(Z)
