"""Every sample of every op: its value, two derivatives, both node types and both float types."""

import importlib
import pkgutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from op_samples import SAMPLES, slope

import autograd as ag
from autograd import Tensor, Value, composed, fused, ops
from autograd.op import Op

each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.id)


def cotangent(sample):
    return np.random.default_rng(0).uniform(0.5, 1.5, np.shape(sample.reference(*sample.args)))


def directions(sample, count):
    rng = np.random.default_rng(1)
    return [tuple(rng.uniform(-0.5, 0.5, x.shape) for x in sample.args) for _ in range(count)]


def inner(left, right):
    return sum(np.sum(a * b) for a, b in zip(left, right, strict=True))


def on_tensors(sample, dtype=np.float64):
    leaves = [Tensor(x, dtype=dtype) for x in sample.args]
    out = sample.function(*leaves)
    out.backward(cotangent(sample))
    return out, [leaf.grad for leaf in leaves]


@each_sample
def test_value(sample):
    expected = sample.reference(*sample.args)
    for got in (sample.function(*sample.args), on_tensors(sample)[0].data):
        assert np.shape(got) == np.shape(expected)
        assert_allclose(got, expected, rtol=1e-12, atol=1e-14)


@each_sample
def test_first_derivative(sample):
    w, (_, gradients) = cotangent(sample), on_tensors(sample)
    for i, gradient in enumerate(gradients):
        expected = np.zeros(sample.args[i].shape)
        for place in np.ndindex(expected.shape):
            unit = [np.zeros(x.shape) for x in sample.args]
            unit[i][place] = 0.5
            expected[place] = 2 * np.sum(w * slope(sample.reference, sample.args, unit))
        assert_allclose(gradient, expected, rtol=1e-7, atol=1e-9, strict=True)


@each_sample
def test_second_derivative(sample):
    w, (u, v) = cotangent(sample), directions(sample, 2)
    product = ag.hvp(lambda args: ag.sum(w * sample.function(*args)))(sample.args, v)
    expected = slope(lambda *args: slope(sample.reference, args, u), sample.args, v)
    assert_allclose(inner(u, product), np.sum(w * expected), rtol=1e-6, atol=1e-7)


@each_sample
def test_forward_derivative(sample):
    (v,) = directions(sample, 1)
    expected = slope(sample.reference, sample.args, v)
    assert_allclose(ag.jvp(sample.function, sample.args, v)[1], expected, rtol=1e-7, atol=1e-9)


@each_sample
def test_float32_stays_float32(sample):
    (out, gradients), (exact, exact_gradients) = on_tensors(sample, np.float32), on_tensors(sample)
    assert out.dtype == (np.float64 if sample.id == "astype" else np.float32)
    assert_allclose(out.data, exact.data, rtol=1e-4, atol=1e-5)
    for gradient, expected in zip(gradients, exact_gradients, strict=True):
        assert gradient.dtype == np.float32
        assert_allclose(gradient, expected, rtol=1e-4, atol=1e-5)


def is_entrywise(sample):
    """Whether the reference gives the same when it is handed one number at a time."""
    try:
        one_by_one = np.vectorize(lambda *xs: float(sample.reference(*xs)))(*sample.args)
    except (TypeError, ValueError, IndexError, AttributeError):
        return False
    whole = sample.reference(*sample.args)
    return np.shape(whole) == one_by_one.shape and np.allclose(whole, one_by_one)


def assert_same_on_values(sample, apply):
    leaves = [np.array([Value(x) for x in arg.flat]).reshape(arg.shape) for arg in sample.args]
    out = ag.as_operand(apply(*leaves), "the result")
    ag.sum(out * cotangent(sample)).backward()
    expected, gradients = on_tensors(sample)
    assert_allclose(out.data, expected.data, rtol=1e-13, atol=1e-15)
    for values, gradient in zip(leaves, gradients, strict=True):
        assert {type(x.grad) for x in values.flat} == {float}
        assert_allclose([x.grad for x in values.flat], gradient.ravel(), rtol=1e-12, atol=1e-14)


@each_sample
def test_values_give_what_tensors_give(sample):
    def stacked(*args):
        return sample.function(*[ag.stack(x.flat).reshape(x.shape) for x in args])

    assert_same_on_values(sample, stacked)
    if sample.id.startswith(("fused.", "composed.", "textbook.")):
        assert_same_on_values(sample, lambda *args: sample.function(*[x.tolist() for x in args]))
    elif is_entrywise(sample):
        assert_same_on_values(sample, np.frompyfunc(sample.function, len(sample.args), 1))


def test_every_op_has_a_sample(monkeypatch):
    modules = [
        importlib.import_module(module.name)
        for package in (ag, ops, fused)
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
        if not module.ispkg
    ]
    declared = {op for module in modules for op in vars(module).values() if isinstance(op, Op)}
    reached, call = set(), Op.__call__

    def watched(op, *operands, **params):
        reached.add(op)
        return call(op, *operands, **params)

    monkeypatch.setattr(Op, "__call__", watched)
    for sample in SAMPLES:
        sample.function(*map(Tensor, sample.args))
    assert len(declared) > 60
    assert declared - reached == set()


def test_every_fused_and_composed_function_has_a_sample():
    ids = [sample.id for sample in SAMPLES]
    assert len(set(ids)) == len(ids)
    assert fused.__all__ == composed.__all__
    for form in ("fused", "composed", "textbook"):
        assert {f"{form}.{name}" for name in fused.__all__} <= {id.split("-")[0] for id in ids}
