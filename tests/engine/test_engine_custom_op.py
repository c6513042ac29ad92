"""A user's own op."""

import copy
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd as ag
from autograd import Tensor, Value

each_node = pytest.mark.parametrize("node", [Value, Tensor])

hypot = ag.custom_op(
    lambda a, b: np.sqrt(a * a + b * b),
    lambda g, out, a, b: g * a / out,
    lambda g, out, a, b: g * b / out,
    name="hypot",
)


@each_node
def test_it_is_one_node(node):
    a, b = node(3.0), node(4.0)
    out = hypot(a, b)
    out.backward()
    assert (type(out), str(out.op), out.inputs) == (node, "hypot", (a, b))
    assert (out.data, a.grad, b.grad, hypot(3, 4)) == (5, 0.6, 0.8, 5)


def test_it_broadcasts_and_keeps_float32():
    a, b = Value(3.0), Tensor([4.0, 0.0], dtype="f4")
    out = hypot(a, b)
    out.sum().backward()
    assert out.dtype == b.grad.dtype == np.float32
    assert_allclose([a.grad, *b.grad], [1.6, 0.8, 0], rtol=1e-6)


@pytest.mark.parametrize("point", [[3.0, 4.0], np.array([3.0, 4.0])], ids=["Value", "Tensor"])
def test_higher_order(point):
    assert_allclose(ag.hessian(lambda p: hypot(*p))(point), np.array([[16, -12], [-12, 9]]) / 125)


@each_node
def test_the_rule_is_what_is_used(node):
    for forward in (lambda x: x > 0, lambda x: np.where(x > 0, 1, 0), np.ceil):
        x = node(0.5)
        out = ag.custom_op(forward, lambda g, out, x: 7 * g)(x)
        out.backward()
        assert (out.data, x.grad) == (1, 7)


def test_an_input_without_a_rule_and_keyword_arguments():
    scale = ag.custom_op(lambda x, n, by: x * n * by, lambda g, out, x, n, by: g * n * by, None)
    x, n, by = Tensor([1.0, 1.0]), Tensor(2.0), np.array([3.0, 4.0])
    out = scale(x, n, by=by)
    by[...] = 0
    out.sum().backward()
    assert (x.grad.tolist(), n.grad) == ([6, 8], None)


@each_node
def test_an_entry_that_is_not_selected_adds_zero(node):
    x = node(0.0)
    ag.where(x > 0, hypot(x, x), x).backward()
    assert x.grad == 1


def test_floats_follow_ieee():
    x = Value(0.0)
    out = ag.custom_op(lambda x: 1 / x, lambda g, out, x: -g / x**2)(x)
    out.backward()
    assert (out.data, x.grad) == (math.inf, -math.inf)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda g, out, a, b: g.T, r"returned shape \(3, 2\); that input has shape \(2, 3\)"),
        (lambda g, out, a, b: g.sum(0), r"returned shape \(3,\)"),
        (lambda g, out, a, b: g.sum(), r"returned shape \(\)"),
        (lambda g, out, a, b: None, "None"),
    ],
)
def test_a_bad_rule_is_named_and_changes_no_gradient(rule, message):
    plus = ag.custom_op(lambda a, b: a + b, lambda g, out, a, b: g, rule, name="plus")
    a, b = Tensor(np.ones((2, 3))), Tensor(np.ones((2, 3)))
    with pytest.raises((TypeError, ValueError), match=f"plus: the rule for input 1.*{message}"):
        (plus(a, b) + a).sum().backward()
    assert a.grad is b.grad is None


def test_it_cannot_change_the_graphs_arrays():
    def rule(g, out, x):
        g *= 2
        return g

    with pytest.raises(ValueError, match="read-only"):
        ag.custom_op(lambda x: 2 * x, rule)(Tensor([1.0])).backward()


def test_a_forward_may_reuse_a_buffer():
    buffer = np.zeros(1)
    exp = ag.custom_op(lambda x: np.exp(x, out=buffer), lambda g, out, x: g * out)
    x = Tensor([0.0])
    (exp(x) + exp(Tensor([5.0]))).backward()
    assert x.grad == 1


def test_a_misuse_is_named():
    w = Value(2.0)
    with pytest.raises(TypeError, match="hypot: got 1 inputs, but takes 2"):
        hypot(w)
    with pytest.raises(TypeError, match="a rule for each input"):
        ag.custom_op(np.sin)
    with pytest.raises(TypeError, match="a node that is not one of its inputs"):
        ag.custom_op(lambda x: w * x, lambda g, out, x: g * w)(Value(1.0))


def test_it_is_pickled_and_copied_as_a_function_is():
    assert pickle.loads(pickle.dumps(hypot)) is copy.deepcopy(hypot) is hypot


@each_node
def test_it_is_drawn_by_name_even_after_two_passes(node):
    out = hypot(node(3.0), node(4.0))
    out.backward()
    out.backward()
    source = ag.draw(out).source
    assert all(text in source for text in ("hypot", "1.2", "1.6"))
