"""Error against mpmath over the whole range, and the composed forms against the fused ones."""

import accuracy_oracle as oracle
import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd as ag
from autograd import composed, fused

each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_function = pytest.mark.parametrize("name", oracle.ELEMENTWISE)
each_width = pytest.mark.parametrize("width", oracle.WIDTHS)


def elementwise(name, module=ag):
    if not name.startswith("binary"):
        return getattr(module, name, None) or getattr(ag, name)
    loss, target = module.binary_cross_entropy_with_logits, float(name[-1])
    return lambda z: loss(z, np.full(np.shape(z), target), reduction="none")


def with_gradient(f):
    return lambda z, *args: (f(z, *args), ag.grad(lambda z: ag.sum(f(z, *args)))(z))


@each_dtype
@each_function
def test_elementwise_functions_on_tensors(run, name, dtype):
    got = run(with_gradient(elementwise(name)))(oracle.points(dtype))
    assert got[0].dtype == got[1].dtype == dtype
    assert oracle.ulps(got, oracle.elementwise_truth(name, dtype), dtype).max() <= 8


@each_function
def test_elementwise_functions_on_values(run, name):
    f = run(ag.value_and_grad(elementwise(name)))
    got = np.array([f(z) for z in oracle.points(np.float64).tolist()]).T
    assert oracle.ulps(got, oracle.elementwise_truth(name, np.float64), np.float64).max() <= 8


@each_function
def test_elementwise_functions_by_backward_on_values(name):
    leaves = [ag.Value(z) for z in oracle.points(np.float64)]
    outputs = list(map(elementwise(name), leaves))
    for out in outputs:
        out.backward()
    got = [[out.data for out in outputs], [leaf.grad for leaf in leaves]]
    assert oracle.ulps(got, oracle.elementwise_truth(name, np.float64), np.float64).max() <= 8


def softmax_family(z, labels, axis=-1, module=fused):
    def losses(z):
        return module.cross_entropy(z, labels, axis=axis, reduction="none")

    return module.softmax(z, axis), module.log_softmax(z, axis), *with_gradient(losses)(z)


def assert_within_the_row_bound(results, z, truths):
    for got, truth in zip(results, truths, strict=True):
        assert (oracle.ulps(got, truth, z.dtype) <= oracle.row_bound(z)).all()


@each_dtype
@each_width
@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_and_cross_entropy_on_tensors(run, width, dtype, axis):
    z, labels = oracle.rows(width, dtype)
    given = z if axis else z.T.copy()
    results = run(lambda z, labels: softmax_family(z, labels, axis))(given, labels)
    assert {x.dtype for x in results} == {np.dtype(dtype)}
    results = [x if axis else x.T for x in results]
    assert_within_the_row_bound(results, z, oracle.row_truth(width, dtype))


@pytest.mark.parametrize("width", [2, 10])
def test_softmax_and_cross_entropy_on_values(run, width):
    def family(row, label):
        values = [ag.vjp(f, row)[0] for f in (ag.softmax, ag.log_softmax)]
        return *values, *ag.value_and_grad(ag.cross_entropy)(row, label)

    z, labels = (x[::9] for x in oracle.rows(width, np.float64))
    results = zip(*map(run(family), z.tolist(), labels), strict=True)
    truths = [truth[::9] for truth in oracle.row_truth(width, np.float64)]
    assert_within_the_row_bound(results, z, truths)


@pytest.mark.parametrize(
    "loss",
    [
        lambda z: ag.cross_entropy(z, 0),
        lambda z: ag.cross_entropy(z, [1.0, 0.0]),
        lambda z: -ag.log_softmax(z)[0],
        lambda z: ag.softmax(z)[1],
        lambda z: ag.binary_cross_entropy_with_logits(z[0] - z[1], 1.0),
    ],
)
@pytest.mark.parametrize("z", [[40.0, 0.0], np.array([40.0, 0.0])], ids=["Value", "Tensor"])
def test_a_confident_correct_prediction_keeps_its_gradient(run, loss, z):
    value, gradient = run(ag.value_and_grad(loss))(z)
    assert_allclose([value, *gradient], np.exp(-40) * np.array([1, -1, 1]), rtol=1e-14)


@each_dtype
@each_function
def test_stable_composed_functions_equal_the_fused_ones(run, name, dtype):
    z, info = oracle.points(dtype), np.finfo(dtype)
    got = run(with_gradient(elementwise(name, composed)))(z)
    assert_allclose(got, with_gradient(elementwise(name))(z), rtol=8 * info.eps, atol=info.tiny)


@each_dtype
@each_width
def test_the_stable_composed_softmax_family_equals_the_fused_one(run, width, dtype):
    z, labels = oracle.rows(width, dtype)
    results = run(lambda z, labels: softmax_family(z, labels, module=composed))(z, labels)
    rounding = 8 * np.finfo(dtype).eps
    for got, expected in zip(results, softmax_family(z, labels), strict=True):
        assert_allclose(got, expected, rtol=rounding, atol=rounding)


@pytest.mark.parametrize("module", [fused, composed])
@pytest.mark.parametrize("zero", [0.0, np.zeros(())], ids=["Value", "Tensor"])
def test_derivatives_at_zero(run, module, zero):
    def derivatives(z):
        firsts = [ag.grad(elementwise(name, module)) for name in oracle.ELEMENTWISE]
        return [f(z) for f in firsts], [ag.grad(f)(z) for f in firsts]

    first, second = run(derivatives)(zero)
    assert_allclose(first, [0.25, 0.5, 0.5, 1, 0.5, -0.5], rtol=1e-15)
    assert_allclose(second, [0, -0.25, 0.25, 0, 0.25, 0.25], rtol=1e-15, atol=1e-16)


def test_the_textbook_forms_break_where_the_textbook_does(run):
    def textbook(z):
        return [
            composed.softmax(z * 900, stable=False)[0],
            composed.cross_entropy(z * 400, 1, stable=False),
            composed.binary_cross_entropy_with_logits(z[0] * 40, 1.0, stable=False),
            composed.softplus(z[0] * 900, stable=False),
        ]

    assert not np.isfinite(run(textbook)(np.array([1.0, -1.0]))).any()
