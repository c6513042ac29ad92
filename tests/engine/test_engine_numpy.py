"""NumPy's functions on nodes: each records, or raises. None drops the graph."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import autograd as ag
from autograd import Tensor, Value
from autograd.frontend.numpy_functions import FUNCTIONS, UFUNCS

X = np.array([[0.3, 1.2, 0.7], [1.9, 0.5, 1.4]])
C = np.array([[1.1, 0.2, 0.9], [0.4, 1.6, 0.8]])
CALLS = {
    np.where: lambda x: np.where(x > 1, x, C),
    np.clip: lambda x: np.clip(x, 0.4, 1.3),
    np.reshape: lambda x: np.reshape(x, (3, 2)),
    np.swapaxes: lambda x: np.swapaxes(x, 0, -1),
    np.moveaxis: lambda x: np.moveaxis(x, 0, -1),
    np.expand_dims: lambda x: np.expand_dims(x, axis=0),
    np.broadcast_to: lambda x: np.broadcast_to(x, (2, 2, 3)),
    np.dot: lambda x: np.dot(C, x.T),
    np.outer: lambda x: np.outer(x, C),
    np.arccosh: lambda x: np.arccosh(1 + x),
    **{f: lambda x, f=f: f(x / 2) for f in (np.arcsin, np.arccos, np.arctanh)},
    np.matmul: lambda x: C @ x.T,
    **{f: lambda x, f=f: f([x, C]) for f in (np.stack, np.concatenate, np.hstack, np.vstack)},
}
OF_INTEGERS = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.right_shift, np.invert)


@pytest.mark.parametrize("function", [*UFUNCS, *FUNCTIONS], ids=lambda f: f.__name__)
def test_each_dispatched_function_gives_numpys_value_and_its_gradient(function):
    x, c = (np.int64(10 * X), np.int64(3 * C)) if function in OF_INTEGERS else (X, C)
    two = getattr(function, "nin", 1) == 2
    call = CALLS.get(function, (lambda x: function(c, x)) if two else function)
    node = Tensor(x)
    got = call(node)
    assert_allclose(got.data if isinstance(got, Tensor) else got, call(x), rtol=1e-14, strict=True)
    if function not in OF_INTEGERS:
        expected = optimize.approx_fprime(X.ravel(), lambda x: 1.0 * np.sum(call(x.reshape(2, 3))))
        if isinstance(got, Tensor):
            got.sum().backward()
        assert_allclose(0 if node.grad is None else node.grad.ravel(), expected, 1e-5, 1e-5)


def test_reductions_take_numpys_options():
    got = np.std(Tensor(X), 1, ddof=1, keepdims=True) + np.linalg.norm(Tensor(X), 1, np.int64(0))
    assert_allclose(got.data, X.std(1, ddof=1, keepdims=True) + X.sum(0), rtol=1e-14)


def test_numpy_on_values_and_on_lists_of_them():
    a, b = Value(0.0), Value(2.0)
    total = np.exp(a) + np.float32(2) * b + np.dot([a, b], [3, 4]) + np.sin([a, b]).mean()
    (total + np.asarray(b)).backward()
    assert (a.grad, b.grad) == pytest.approx((4.5, 7 + math.cos(2) / 2))


def add_in_place(x):
    total = np.zeros(np.shape(x))
    total += x


@pytest.mark.parametrize("node", [Value, Tensor])
@pytest.mark.parametrize(
    "leave",
    [
        np.cbrt,
        np.nanstd,
        np.divide.accumulate,
        special.j0,
        lambda x: np.sum(x, dtype=np.float32),
        lambda x: np.sum(x, None, np.float32),
        lambda x: np.exp(x, where=False),
        lambda x: np.asarray(x, float),
        lambda x: np.array([x, x], float),
        lambda x: np.ma.array([1.0]) * x,
        np.ma.exp,
        add_in_place,
        math.exp,
        float,
        Value,
        Tensor,
    ],
)
def test_what_would_drop_the_graph_raises_and_shows_the_way(node, leave):
    with pytest.raises(TypeError, match=r"(?=.*\.data)(?=.*\.item\(\))(?=.*ag\.)"):
        leave(node(0.5))


def test_only_a_tracked_tensor_refuses_to_become_an_array():
    t = Tensor(X)
    with pytest.raises(TypeError, match="off from the graph"):
        np.asarray(t)
    np.asarray(t.detach())[...] = 0
    with ag.no_grad():
        assert_allclose(np.asarray(t), X)
