"""Ops at kinks, poles and the ends of the range, and on input as people hold it."""

import math
import operator
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
from autograd import Tensor, Value

inf, nan = math.inf, math.nan


@pytest.fixture(params=["Value", "Tensor"])
def slope(request, run):
    """`slope(f, x)`: the derivative at one number, on one type of node. `backward` must agree."""

    def derivative(f, x):
        on_value = request.param == "Value"
        got = run(ag.grad(f))(float(x) if on_value else np.array([x], float))
        leaf = Value(x) if on_value else Tensor([float(x)])
        f(leaf).backward()
        assert_allclose(leaf.grad, got, rtol=1e-14)
        return np.asarray(got).item()

    return derivative


UNSAFE = [
    ag.sqrt,
    ag.log,
    lambda x: 1 / x,
    lambda x: x**0.5,
    lambda x: x**x,
    lambda x: x * ag.log(x),
    lambda x: ag.exp(1e3 - x) * x,
    lambda x: ag.sigmoid(ag.tanh(ag.sin(ag.log(x)))) / ag.sqrt(x),
    lambda x: ag.maximum(ag.log1p(x - 1), abs(ag.sqrt(x))),
]


@pytest.mark.parametrize("x", [0, -1])
@pytest.mark.parametrize("unsafe", UNSAFE)
def test_an_entry_that_is_not_selected_adds_exactly_zero(slope, unsafe, x):
    def guarded(x):
        return ag.sum(ag.where(x > 0, unsafe(x), 3 * x))

    assert slope(guarded, x) == 3
    assert slope(lambda x: ag.sum(ag.grad(guarded)(x) + 0 * x), x) == 0


def test_a_shared_parameter_gets_the_selected_entries_only(run):
    gradient = run(ag.grad(lambda w, x: ag.where(x > 0, w * ag.log(x), 0).sum()))
    with np.errstate(all="ignore"):  # the log of a plain array is NumPy's, and warns
        assert gradient(2.0, np.array([-1, 0, math.e])) == pytest.approx(1, rel=1e-15)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: x**0, 0, 0),
        (lambda x: x ** (0 * x.detach()), 0, 0),
        (lambda x: x**1, 0, 1),
        (lambda x: x**3, -2, 12),
        (lambda y: 0**y, 2, 0),
        (lambda y: 0.0**y, 0.5, 0),
        (lambda x: 1e-200 / x, 1e-200, -1e200),
        (lambda x: 1e200 / x, 1e200, -1e-200),
        (ag.relu, 0, 0),
        (abs, 0, 0),
        (ag.norm, 0, 0),
        (ag.std, 0.1, 0),
        (ag.step, 0, 0),
        (ag.sqrt, 0, inf),
        (ag.log, 0, inf),
        (ag.expm1, -50, math.exp(-50)),
        (lambda x: ag.maximum(x, 1), 1, 0.5),
        (lambda x: ag.minimum(1, x), 1, 0.5),
        (lambda x: ag.maximum(x, x), 1, 1),
        (lambda x: ag.clip(x, 0, 1), 1, 1),
        (lambda x: ag.clip(x, 0, 1), 2, 0),
        (lambda x: ag.sqrt(ag.relu(x)), -1, 0),
    ],
)
def test_special_points(slope, f, x, expected):
    assert slope(f, x) == pytest.approx(expected, rel=1e-15, abs=0)


def test_a_power_law_through_zero_has_a_second_derivative(run):
    curvature = run(ag.hessian(lambda p, x: ag.sum(x**p)))(2.0, np.array([0.0, 3.0]))
    assert curvature == pytest.approx(9 * math.log(3) ** 2, rel=1e-14)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_narrow_constant_does_not_cost_a_power_its_precision(run, dtype):
    c, x = np.array([3], dtype), np.array([2.0])
    assert_allclose(run(ag.grad(lambda x, c: c**x))(x, c), 9 * math.log(3), rtol=1e-15)
    c = np.array([0.1], dtype)
    expected = float(c[0]) * 2 ** (float(c[0]) - 1)
    assert_allclose(run(ag.grad(lambda x, c: x**c))(x, c), expected, rtol=1e-15)


SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -4.0, 900.0, -900.0, 1e308, 1e-308, inf, -inf, nan]


UNARY = ["exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tanh", "relu", "step", "abs"]
UNARY += ["sigmoid", "softplus", "log_sigmoid"]


@pytest.mark.parametrize(
    "name", [*UNARY, "add", "sub", "mul", "truediv", "pow", "maximum", "minimum"]
)
def test_value_follows_ieee_as_tensor_does(name):
    f, two = getattr(ag, name, None) or getattr(operator, name), name not in UNARY
    columns = [x.ravel() for x in np.meshgrid(*[SPECIAL] * (1 + two))]
    tensors, values = [Tensor(x) for x in columns], [list(map(Value, x)) for x in columns]
    whole, entries = f(*tensors), list(map(f, *values))
    whole.sum().backward()
    for entry in entries:
        entry.backward()
    assert {type(entry.data) for entry in entries} == {float}
    assert_allclose([entry.data for entry in entries], whole.data, rtol=1e-14, atol=1e-300)
    for leaves, tensor in zip(values, tensors, strict=True):
        assert_allclose([leaf.grad for leaf in leaves], tensor.grad, rtol=1e-14, atol=1e-300)


def test_norm_and_std_of_a_flat_row_have_gradient_zero(run):
    x = np.array([[0.0, 0.0, 0.0], [0.1, 0.1, 0.1], [2.0, -1.0, 2.0]])
    assert_allclose(run(ag.grad(lambda x: ag.norm(x, axis=1).sum()))(x)[::2], x[::2] / 3)
    assert not run(ag.grad(lambda x: x.std(axis=1).sum()))(x)[:2].any()


@pytest.mark.parametrize(
    ("dtype", "scale"), [("f8", 1e300), ("f8", 1e-300), ("f4", 1e30), ("f4", 1e-30)]
)
def test_norm_and_std_where_the_squares_do_not_fit(run, dtype, scale):
    x, rtol = np.array([3 * scale, -4 * scale], dtype), 4 * np.finfo(dtype).eps
    for f, size, direction in ((ag.norm, 5, [0.6, -0.8]), (ag.std, 3.5, [0.5, -0.5])):
        value, gradient = run(ag.value_and_grad(f))(x)
        assert_allclose([value, *gradient], [size * scale, *direction], rtol=rtol)


def test_a_variance_without_degrees_of_freedom_is_never_negative(run):
    assert run(lambda x: ag.var(x, ddof=3))(np.array([1.0, 2.0])) == inf


def test_ties_split_evenly(run):
    x = np.array([[3.0, 1.0, 3.0, 3.0], [1.0, 1.0, 2.0, 5.0]])
    assert_allclose(
        run(ag.grad(lambda x: x.max(1).sum()))(x), [[1, 0, 1, 1], [0, 0, 0, 3]] / x[0, 0]
    )
    assert_allclose(run(ag.grad(ag.min))(x), (x == 1) / 3)
    assert run(ag.grad(ag.max))([2.0, 2.0, 1.0]) == [0.5, 0.5, 0]


@pytest.mark.parametrize("dtype", ["int64", "int8", "uint8"])
def test_a_repeated_index_adds(run, dtype):
    gradient = run(ag.grad(lambda x, i: x[i].sum()))
    assert_array_equal(gradient(np.zeros(3), np.array([2, 0, 2, 2], dtype)), [1, 0, 3])
    assert_array_equal(gradient(np.zeros((2, 2)), np.array([1, -1])), [[0, 0], [2, 2]])


MILLION = 1_000_000


@pytest.mark.parametrize(
    ("shape", "axis", "order"),
    [
        ((MILLION, 2), 0, "C"),
        ((MILLION, 1), 0, "C"),
        ((2, MILLION), 1, "F"),
        ((2, MILLION, 2), 1, "C"),
        ((1000, 1000, 2), (0, 1), "C"),
        ((100, 100, 2, 100), (0, 1, 3), "C"),
    ],
)
def test_a_long_float32_sum(run, shape, axis, order):
    x = np.full(shape, 0.1, np.float32, order)
    total, mean = run(lambda x: (ag.sum(x, axis), ag.mean(x, axis)))(x)
    assert total.dtype == mean.dtype == np.float32
    assert_allclose(total, 1e5, rtol=1e-5)
    assert_allclose(mean, 0.1, rtol=1e-5)


@pytest.mark.parametrize(
    "repeat",
    [
        lambda b, x: b * x,
        lambda b, x: 0.1 * (b + x),
        lambda b, x: ag.broadcast_to(b, x.shape) * x,
        lambda b, x: 0.1 * ag.linear(x, np.eye(2, dtype="f4"), b),
        lambda b, x: b[None][np.zeros(MILLION, int)] * x,
    ],
    ids=["mul", "add", "broadcast_to", "linear", "index"],
)
def test_a_long_float32_sum_in_the_backward_pass(run, repeat):
    gradient = run(ag.grad(lambda b, x: repeat(b, x).sum()))
    got = gradient(np.ones(2, np.float32), np.full((MILLION, 2), 0.1, np.float32))
    assert got.dtype == np.float32
    assert_allclose(got, 1e5, rtol=1e-5)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, c: (c * x + 1) / 3 - c**x + x**c,
        lambda x, c: x * np.sqrt(2) + np.int64(3) * x,
        lambda x, c: ag.where(x > 1, x, c) + ag.clip(x, 0, c) + ag.maximum(c, x),
        lambda x, c: ag.stack([x[0], c]),
        lambda x, c: x * Value(2.0),
        lambda x, c: x.mean() + x.std() + x.var(ddof=1) + ag.norm(x),
    ],
)
def test_numbers_do_not_promote_float32(run, f):
    value, gradient = run(ag.value_and_grad(lambda x, c: f(x, c).sum()))(np.float32([1, 2]), 1.5)
    assert value.dtype == gradient.dtype == np.float32


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16"])
def test_functions_of_small_integers_are_float64(run, dtype):
    x = np.array([1, 100]).astype(dtype)
    for name in ("exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tanh"):
        f, expected = getattr(ag, name), getattr(np, name)(x.astype(float))
        assert_allclose(run(f)(x), expected, rtol=1e-14, strict=True)
        assert_allclose(f(Tensor(x)).data, expected, rtol=1e-14, strict=True)


PLAIN = np.array([[1.0, 2.0], [3.0, 4.0]])
HELD = {
    "list": PLAIN.tolist(),
    "tuples": ((1, 2), (3, 4)),
    "list of arrays": list(PLAIN),
    "frame": pd.DataFrame({"a": [1, 3], "b": [2.0, 4.0]}, index=[7, 5]),
    "fractions": [[Fraction(1), 2], [3, 4]],
    "strided": np.repeat(PLAIN[::-1], 2, 1)[::-1, ::2],
    "fortran": np.asfortranarray(PLAIN),
    "read-only": np.broadcast_to(PLAIN, (2, 2)),
    "big-endian": PLAIN.astype(">f8"),
}


@pytest.mark.parametrize("held", HELD)
def test_arrays_however_they_are_held(run, held):
    x = HELD[held]
    assert_array_equal(Tensor(x, requires_grad=True).data, PLAIN, strict=True)
    gradient = run(ag.grad(lambda w, x: (w * x + x * w + w @ x).sum()))(np.ones((2, 2)), x)
    assert_array_equal(gradient, 2 * PLAIN + PLAIN.sum(1))


@pytest.mark.parametrize("c", [np.array(3.0), np.float32(3), np.int8(3), np.float64(3), 3])
def test_one_number_however_it_is_held(slope, c):
    assert slope(lambda x: c * x + x * c + x / c, 2) == pytest.approx(6 + 1 / 3, rel=1e-15)
    assert type(Value(c).data) is float


def test_a_series_on_either_side():
    x, series = Tensor([1.0, 1.0]), pd.Series([2.0, 3.0], index=[1, 0])
    (series * x + (series - x) + x / series).sum().backward()
    assert_allclose(x.grad, series - 1 + 1 / series)


def test_empty_arrays(run):
    def f(x, w):
        return ag.concatenate([ag.tanh(x @ w), x[[]]]).sum() + ag.norm(x) + x.sum(0).max()

    value, (of_x, of_w) = run(ag.value_and_grad(f, (0, 1)))(np.zeros((0, 2)), PLAIN)
    assert (value, of_x.shape, of_w.tolist()) == (0, (0, 2), [[0, 0], [0, 0]])


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("1.0", "strings"),
        (["1", "2"], "strings"),
        (pd.Series(["a"]), "'a'"),
        (None, "None"),
        ([1.0, None], "None"),
        (1j, "complex"),
        (np.array([np.complex64(1j)], object), "complex"),
        ([[1.0, 2.0], [3.0]], "ragged"),
        (np.ma.array([1.0], mask=[True]), "masked"),
    ],
)
def test_what_is_not_a_real_number_is_named(run, bad, cause):
    uses = [Tensor, Value, ag.exp, ag.softmax, lambda x: Value(1) * x, lambda x: x + Tensor(1.0)]
    for use in [*uses, lambda x: run(ag.grad(lambda w: ag.sum(w * x)))(np.ones(1))]:
        with pytest.raises((TypeError, ValueError), match=cause):
            use(bad)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x + np.ones(2), r"add .*\(2, 3\) and \(2,\)"),
        (lambda x: x @ x, r"matmul .*\(2, 3\) and \(2, 3\)"),
        (lambda x: x.reshape(4), r"reshape .*\(2, 3\)"),
        (lambda x: x[2], r"index .*\(2, 3\).*2"),
        (lambda x: x.sum(2), "sum: axis 2"),
        (lambda x: x.swapaxes(0, 2), "swapaxes: axis 2"),
        (lambda x: ag.stack([x, x.T]), r"stack .*\(2, 3\) and \(3, 2\)"),
        (lambda x: ag.linear(x, x[0], 0.0), "linear .*weight must be a matrix"),
        (lambda x: ag.maximum(x, x, x), "maximum: got 3 inputs, but takes 2"),
        (lambda x: ag.norm(x, 2), "norm: no gradient rule for ord=2"),
        (lambda x: x.astype(complex), "astype: .*complex"),
    ],
)
def test_a_misuse_names_the_op(run, f, message):
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        run(ag.grad(lambda x: f(x).sum()))(np.ones((2, 3)))


def test_an_op_on_plain_numbers_gives_a_plain_number():
    results = [ag.exp(0), ag.log(0), ag.step(2), ag.sigmoid(0), ag.softplus(-1e3), ag.relu(-1)]
    assert results == [1, -inf, 1, 0.5, 0, 0]
    assert {type(x) for x in results} == {float}
