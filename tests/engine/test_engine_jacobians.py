"""Jacobians by rows, by batches of rows and by columns; `has_aux`; modules as arguments."""

import copy
import math
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from op_samples import SAMPLES

import autograd as ag
import nn
from autograd import Tensor, Value
from autograd.functional import jacobians
from autograd.functional.recorded import RecordedCall
from nn.scalar import MLP

T = np.linspace(0, 2, 3000)


def row_by_row(f, x):
    y, pull = ag.vjp(f, x)
    rows = [pull(unit.reshape(np.shape(y)))[0] for unit in np.eye(np.size(y))]
    return np.reshape(rows, np.shape(y) + np.shape(x))


@pytest.fixture
def passes(monkeypatch):
    made, pull = [], RecordedCall.pull
    monkeypatch.setattr(RecordedCall, "pull", lambda *args: made.append(None) or pull(*args))
    return made


@pytest.fixture(params=["at once", "in chunks", "by columns"])
def each_way(request, monkeypatch):
    monkeypatch.setattr(jacobians, "ARRAY_OPS", 1)
    monkeypatch.setattr(jacobians, "FLOAT_OPS", 1)
    if request.param == "in chunks":
        monkeypatch.setattr(jacobians, "ROOM", 100)
    if request.param == "by columns":
        monkeypatch.setattr(jacobians, "ENTRIES", -math.inf)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.id)
def test_columns_are_what_rows_are(sample, monkeypatch):
    jacobian = ag.jacobian(lambda args: sample.function(*args))
    rows = jacobian(sample.args)
    monkeypatch.setattr(jacobians, "ENTRIES", -math.inf)
    for got, expected in zip(jacobian(sample.args), rows, strict=True):
        assert_allclose(got, expected, rtol=1e-11, atol=1e-13, strict=True)


def test_blocks_keep_their_structure_and_types(each_way):
    def f(p):
        return {"y": [p["a"] * p["w"], p["a"] ** 2], "none": p["w"][:0], "fixed": np.arange(2)}

    found = ag.jacobian(f)({"a": 3.0, "w": np.float32([[1, 2]]), "unused": np.ones(0)})
    (of_product, of_square) = found["y"]
    assert_array_equal(of_product["a"], np.array([[1.0, 2]]), strict=True)
    assert_array_equal(of_product["w"], np.float32(3 * np.eye(2).reshape(1, 2, 1, 2)), strict=True)
    assert (of_square["a"], type(of_square["a"]), of_square["unused"].shape) == (6, float, (0,))
    assert (found["none"]["w"].shape, found["fixed"]["a"].tolist()) == ((0, 2, 1, 2), [0, 0])


@pytest.mark.parametrize(
    "f",
    [
        ag.sqrt,
        lambda x: ag.where(x > 0, ag.sqrt(x), 0.0),
        lambda x: ag.sqrt(x * x),
        lambda x: ag.cos(ag.sqrt(abs(x) + x)) * x[0],
        lambda x: ag.log(ag.exp(x * 1000).sum()) * x,
        lambda x: ag.softmax(ag.where(x > 0, x, -math.inf)),
        lambda x: ag.softmax(40 * x),
        lambda x: x if x[0] > 0 else -x,
        ag.grad(lambda x: (abs(x) ** 2).sum()),
    ],
)
def test_kinks_and_infinite_slopes_give_what_single_rows_give(f, each_way):
    x = np.array([4.0, 0.0, -1.0, 2.0])
    assert_allclose(ag.jacobian(f)(x), row_by_row(f, x), rtol=1e-13)


def test_a_layer_runs_forward_once_and_keeps_its_cache(each_way):
    masks, rng = [], np.random.default_rng(0)

    def forward(x):
        masks.append(rng.random(x.shape))
        return x * masks[-1], masks[-1]

    found = ag.jacobian(ag.custom_op(forward, backward=np.multiply))(np.ones(5))
    assert_array_equal(found, np.diag(*masks))


def masked_in_place(g, out, x):
    g = g.copy()
    g[x < 0] = 0
    return g


@pytest.mark.parametrize(
    "rule",
    [
        masked_in_place,
        lambda g, out, x: np.array([g[1] * x[0], -g[0], 1.5 * g[2]]),
        lambda g, out, x: [g[1] * x[0], 0.0, g[2]],
        lambda g, out, x: 0,
        lambda g, out, x: g / x if g[0] else 0,
        lambda g, out, x: np.fft.irfft(np.fft.rfft(g) * np.fft.rfft(x), 3),
        lambda g, out, x: np.float32(g) * math.fsum(x),
        lambda g, out, x: x * g.data[0],
    ],
)
def test_a_users_rule_may_be_any_numpy(rule, each_way):
    op, x = ag.custom_op(np.negative, rule), np.array([2.0, -1.0, 0.5])
    for f in (lambda x: op(x * x), lambda x: op(ag.where(x > 0, ag.sqrt(x), x))):
        assert_allclose(ag.jacobian(f)(x), row_by_row(f, x), rtol=1e-14)


def test_a_tall_jacobian_takes_a_few_passes(passes):
    found = ag.jacobian(lambda p: p[0] * ag.exp(-p[1] * T))(np.array([2.0, 0.5]))
    assert_allclose(found, np.exp(-T / 2)[:, None] * np.c_[T**0, -2 * T], rtol=1e-14)
    assert len(passes) <= 3


def test_memory_is_bounded(monkeypatch):
    def f(x):
        return ag.tanh(x[:, None] * T[:200]).sum(1)

    monkeypatch.setattr(jacobians, "ROOM", 1 << 19)
    x = np.linspace(0, 1, 200)
    ag.grad(ag.sum)(x)  # the first pass over arrays reserves memory that it never touches
    tracemalloc.start()
    found, (_, peak) = ag.jacobian(f)(x), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_allclose(found, np.diag((T[:200] / np.cosh(x[:, None] * T[:200]) ** 2).sum(1)))
    assert peak < 12e6  # all rows at once would take 64 MB for each gradient


def solve(p, stack, y, steps):
    def slope(y):
        return stack([p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]])

    h, path = 0.05, []
    for _ in range(steps):
        k1 = slope(y)
        k2 = slope(y + h / 2 * k1)
        k3 = slope(y + h / 2 * k2)
        y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(y + h * k3))
        path.append(y)
    return stack(path).reshape(-1)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_runge_kutta_jacobian_is_pytorchs_and_takes_one_pass(compiled, passes, monkeypatch):
    torch = pytest.importorskip("torch")
    p, y, steps = np.array([1.1, 0.4, 0.1, 0.4]), np.array([10.0, 5.0]), 4 if compiled else 100
    ours = ag.jacobian(lambda p: solve(p, ag.stack, y, steps))
    theirs = torch.func.jacrev(lambda p: solve(p, torch.stack, torch.tensor(y), steps))
    ours(p)
    assert len(passes) == 1
    if compiled:
        monkeypatch.undo()
        pytest.importorskip("llvmlite")
        ours = ag.jit(ours)
    assert_allclose(ours(p), theirs(torch.tensor(p)), rtol=1e-10)


def test_many_rows_of_a_graph_of_values_are_still_rolled_by_jit():
    pytest.importorskip("llvmlite")
    model, x = MLP(4, [8, 30]), [0.5, -1.0, 0.25, 2.0]
    jacobian = ag.no_grad()(ag.jacobian(lambda x: ag.stack(model(x))))
    compiled = ag.jit(lambda x: jacobian(x))
    assert_allclose(compiled(x), jacobian(x), rtol=1e-12, atol=1e-15)
    assert sum(map(len, compiled.report().kernels.values())) < 60


def test_a_jacobian_can_be_backpropagated(each_way):
    w, x = Tensor(np.arange(12.0).reshape(4, 3) / 10), np.array([0.3, -0.2, 0.5])
    (ag.jacobian(lambda x: ag.sigmoid(w @ x))(x) ** 2).sum().backward()

    def by_hand(w):
        s = ag.sigmoid(w @ x)
        return (((s * (1 - s))[:, None] * w) ** 2).sum()

    assert_allclose(w.grad, ag.grad(by_hand)(w.data), rtol=1e-12)


def test_a_kink_in_one_row_does_not_reach_the_derivative_of_the_others(each_way):
    found = ag.grad(lambda x: ag.jacobian(lambda x: abs(x) + x * x)(x).sum())(np.arange(4.0))
    assert found.tolist() == [2, 2, 2, 2]


def test_has_aux():
    def f(x):
        return x**3, {"square": x * x, "note": "as it is"}

    aux = {"square": 4.0, "note": "as it is"}
    assert ag.grad(f, has_aux=True)(2.0) == ag.jacobian(f, has_aux=True)(2.0) == (12, aux)
    assert ag.value_and_grad(f, has_aux=True)(2.0) == ((8, aux), 12)
    assert ag.hessian(f, has_aux=True)(3.0)[0] == 18
    assert ag.jvp(f, 2.0, 0.5, has_aux=True) == (8, 6, aux)
    value, pull, extra = ag.vjp(f, 2.0, has_aux=True)
    assert (value, pull(1.0), extra, type(extra["square"])) == (8, (12,), aux, float)
    with pytest.raises(TypeError, match="must return a pair"):
        ag.grad(ag.sin, has_aux=True)(1.0)


def test_aux_stays_in_an_outer_graph():
    a = Value(3.0)
    slope, aux = ag.grad(lambda x: (x * x, a * x), has_aux=True)(2.0)
    aux.backward()
    assert (type(slope), a.grad) == (float, 2)
    assert ag.grad(lambda y: ag.grad(lambda x: (x, x * x), has_aux=True)(y)[1])(5.0) == 10
    slopes, squares = ag.vmap(ag.grad(lambda x: (x**3, x * x), has_aux=True))([1.0, 2.0])
    assert (slopes.tolist(), squares.tolist()) == ([3, 12], [1, 4])


X = np.array([[1.0, -2.0], [0.5, 3.0], [2.0, 1.0]])


def loss(model):
    return ag.sum(model(X) ** 2)


def test_the_gradient_of_a_module_is_a_dict_by_name():
    tied = nn.Linear(2, 2)
    model = nn.Sequential(tied, nn.Tanh(), tied, nn.Linear(2, 1))
    model[3].bias.requires_grad = False
    found = ag.grad(loss)(model)
    assert all(p.grad is None for p in model.parameters())
    loss(model).backward()
    assert list(found) == ["0.weight", "0.bias", "3.weight"]
    for name, gradient in found.items():
        assert_array_equal(gradient, dict(model.named_parameters())[name].grad, strict=True)


def test_modules_in_the_other_derivatives():
    model = nn.Linear(2, 1)
    v = {"weight": np.array([[1.0, 2.0]]), "bias": np.zeros(1)}
    assert_allclose(ag.jacobian(lambda m: m(X)[:, 0])(model)["weight"][:, 0], X)
    assert_allclose(ag.hessian(loss)(model)["weight"]["weight"][0, :, 0], 2 * X.T @ X)
    assert_allclose(ag.hvp(loss)(model, v)["weight"], 2 * v["weight"] @ X.T @ X)
    assert_allclose(ag.jvp(lambda m: m(X), model, v)[1], X @ v["weight"].T)
    of_model, of_scale = ag.grad(lambda both: both[1] * both[0](X).sum())((model, 2.0))
    assert_allclose([of_model["bias"][0], of_scale], [6, model(X).data.sum()])


def test_what_a_module_computed_earlier_is_a_constant():
    model = nn.Linear(2, 1)
    earlier = model(X)
    found = ag.grad(lambda m: (m(X) * earlier).sum())(model)
    assert_allclose(found["bias"].data, earlier.data.sum())


def test_one_module_as_two_arguments_is_refused():
    def gap(model, target):
        return ag.sum(model(X) - target(X))

    model = nn.Linear(2, 1)
    for argnums in (0, 1, (0, 1)):
        with pytest.raises(ValueError, match="one module is given as two arguments"):
            ag.grad(gap, argnums)(model, model)
    with pytest.raises(ValueError, match="two arguments"):
        ag.jacobian(gap)(model, target=model)
    assert ag.grad(gap)(model, copy.deepcopy(model).requires_grad_(False))["bias"] == [3]


def test_a_module_of_values():
    model = MLP(2, [2, 1])
    found = ag.grad(lambda m: m([1.0, 2.0]) ** 2)(model)
    (model([1.0, 2.0]) ** 2).backward()
    assert found == pytest.approx({name: p.grad for name, p in model.named_parameters()})
