"""`custom_op(forward, backward=...)`: a layer as courses write it."""

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import Tensor, Value, custom_op

RNG = np.random.default_rng(0)
X, W, B, Y = RNG.normal(size=(6, 3)), RNG.normal(size=(3, 2)), RNG.normal(size=2), np.arange(6) % 2


def affine_forward(x, w, b):
    return x @ w + b, (x, w)


def affine_backward(dout, cache):
    x, w = cache
    return dout @ w.T, x.T @ dout, dout.sum(0)


def loss_forward(z, y):
    z -= z.max(1, keepdims=True)  # each write in place would spoil an array that was shared
    q = np.empty_like(z)
    for i, row in enumerate(z):
        q[i] = np.exp(row) / np.exp(row).sum()
    return -np.log(q[range(len(y)), y]).mean(), {"q": q, "y": y}


def loss_backward(dout, cache):
    q, y = cache["q"], cache["y"]
    np.subtract.at(q, (np.arange(len(y)), y), 1)
    q *= dout / len(y)
    return q


affine = custom_op(affine_forward, backward=affine_backward)
softmax_loss = custom_op(loss_forward, backward=loss_backward)


def mine(x, w, b):
    return softmax_loss(affine(x, w, b), Y)


def builtin(x, w, b):
    return ag.cross_entropy(x @ w + b, Y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_writes_in_place_disturb_nothing_even_in_a_second_pass(dtype):
    nodes = [Tensor(x, dtype=dtype) for x in (X, W, B)]
    z = affine(*nodes)
    loss = softmax_loss(z, Y)
    loss.backward()
    loss.backward()
    np.testing.assert_allclose(z.data, X @ W + B, atol=1e-6)
    for node, g in zip(nodes, ag.grad(builtin, (0, 1, 2))(X, W, B), strict=True):
        np.testing.assert_allclose(node.grad, 2 * g, atol=1e-6)
        assert node.grad.dtype == dtype


@pytest.mark.parametrize("compiled", [False, True])
def test_it_trains_like_any_op(compiled):
    if compiled:
        pytest.importorskip("llvmlite")

    def train(loss, wrap):
        w, b = nn.Parameter(W), nn.Parameter(B)
        optimizer = nn.optim.SGD([w, b], lr=0.5)

        @wrap
        def step(x):
            optimizer.zero_grad()
            loss(x, w, b).backward()
            optimizer.step()

        for i in range(5):
            step(X + i)
        assert wrap is not ag.jit or not step.report().plain_calls
        return w.data

    found = train(mine, ag.jit if compiled else lambda f: f)
    np.testing.assert_allclose(found, train(builtin, lambda f: f), rtol=1e-10)


def test_values_and_plain_numbers():
    product = custom_op(lambda a, b: (a * b, (a, b)), backward=lambda g, c: (g * c[1], g * c[0]))
    a = Value(2.0)
    (product(a, 3.0) * a).backward()
    assert a.grad == 12 and product(2.0, 3.0) == 6
    assert ag.grad(ag.grad(lambda a: product(a, a) * a))(2.0) == 12


def test_forward_runs_once_so_it_may_be_random_and_keep_state():
    def dropout(x, settings):
        settings["calls"] += 1
        mask = RNG.random(x.shape) < settings["keep"]
        return x * mask, mask

    op, settings = custom_op(dropout, backward=np.multiply), {"keep": 0.5, "calls": 0}
    y = op(x := Tensor(np.ones(100)), settings)
    y.sum().backward()
    assert np.array_equal(x.grad, y.data) and settings["calls"] == 1


def test_a_random_forward_is_refused_where_it_must_run_again():
    def dropout(x):
        mask = RNG.random(x.shape) < 0.5
        return x * mask, mask

    op = custom_op(dropout, backward=np.multiply)
    with pytest.raises(ValueError, match="gave another result"):
        ag.hessian(lambda x: op(x).sum() ** 2)(np.ones(50))


def test_a_dict_of_settings_is_no_input_of_a_check():
    op = custom_op(lambda x, p: (x * p["by"], p), backward=lambda g, p: g * p["by"])
    assert ag.gradcheck(op, X, {"by": 0.5})
    with pytest.raises(TypeError, match="would get no gradient"):
        op(Tensor(X), {"by": Value(0.5)})


def test_no_reader_moves_a_running_mean():
    def forward(x, state):
        state["mean"] *= 0.5
        state["last"] = x
        return 2 * x, None

    op, state = custom_op(forward, backward=lambda g, _: 2 * g), {"mean": np.ones(2)}
    loss = op(x := Tensor(B), state).sum()
    assert ag.gradcheck(lambda x: op(x, state), B) and ag.gradcheck(op, B, state=state)
    assert ag.compare(lambda x: op(x, state), lambda x: x + x, B)
    assert ag.diagnose(loss) and ag.grade(loss, {x: [2, 2]}) and ag.explain(loss)
    assert state["mean"].tolist() == [0.5, 0.5] and type(state["last"]) is np.ndarray


def test_shapes_are_strict_and_an_error_changes_nothing():
    op = custom_op(affine_forward, backward=lambda g, c: (*affine_backward(g, c)[:2], g))
    w, b = Tensor(W), Tensor(B)
    with pytest.raises(ValueError, match=r"input 2 has shape \(6, 2\), but that input has shape"):
        op(X, w, b).sum().backward()
    assert w.grad is None


def test_what_is_missing_is_named():
    with pytest.raises(TypeError, match=r"must return \(out, cache\)"):
        custom_op(lambda x: x, backward=lambda g, cache: g)(Tensor(X))
    for backward in (lambda g, c: affine_backward(g, c)[:2], lambda g, c: None):
        with pytest.raises(TypeError, match="each of the 3 float inputs"):
            custom_op(affine_forward, backward=backward)(X, W, Tensor(B)).sum().backward()
    with pytest.raises(TypeError, match="a rule for each input or backward="):
        custom_op(affine_forward, lambda g, out, x: g, backward=affine_backward)


def test_higher_derivatives_are_right_or_refused():
    np.testing.assert_allclose(
        ag.hessian(lambda w: ag.cross_entropy(affine(X, w, B), Y))(W),
        ag.hessian(lambda w: builtin(X, w, B))(W),
        atol=1e-14,
    )
    assert ag.gradcheck(affine, X, W, B, order=2)
    with pytest.raises(TypeError, match="a higher derivative needs"):
        ag.hessian(lambda w: mine(X, w, B))(W)
    assert not ag.gradcheck(mine, X, W, B, order=2).checked
    # A first derivative that happens to be a node needs none.
    found = ag.grad(lambda x: mine(x, Tensor(W), B))(X)
    np.testing.assert_allclose(found.data, ag.grad(builtin)(X, W, B), atol=1e-14)


def test_an_entry_that_is_not_selected_adds_nothing():
    x = Tensor(X)
    h = affine(x, W, B)
    ag.where(h > 0, ag.sqrt(h), 0).sum().backward()
    z = X @ W + B
    np.testing.assert_allclose(x.grad, (z > 0) / (2 * np.sqrt(abs(z))) @ W.T)


def test_it_can_be_drawn_and_explained():
    loss = mine(X, Tensor(W), Tensor(B))
    assert "affine_forward" in ag.draw(loss, show="backward").svg
    assert "loss_forward" in ag.explain(loss).text and ag.explore(loss)._repr_html_()
