"""Nodes as Python and NumPy objects: `-=`, `==`, spellings from PyTorch, and dtypes."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
from autograd import Tensor, Value, composed, fused
from nn import Parameter

each_node = pytest.mark.parametrize("node", [Value, Tensor])


@each_node
def test_a_step_under_no_grad_updates_the_leaves(run, node):
    parameters = [node(3.0), node(-1.0)]
    originals = list(parameters)

    @run
    def step():
        sum(p * p for p in parameters).backward()
        with ag.no_grad():
            for p in parameters:
                p -= 0.25 * p.grad
                p.grad = None

    for _ in range(3):
        step()
    assert [p.item() for p in originals] == [3 / 8, -1 / 8]
    assert all(p.requires_grad and p.op is None for p in parameters)


@each_node
@pytest.mark.parametrize("start", [lambda p: p, lambda p: p.detach()], ids=["tracked", "detached"])
def test_every_augmented_assignment_updates_a_leaf(node, start):
    p = original = start(node(1.0))
    with ag.no_grad():
        p += node(2.0)
        p *= 4
        p /= np.float64(2)
        p **= 2
        p -= 0.5 * p
    assert p is original and p.item() == 18


def test_an_update_keeps_the_dtype_the_shape_and_earlier_graphs():
    w = original = Tensor(np.float32([[1, 2], [3, 4]]))
    loss = (w * w).sum()
    with ag.no_grad():
        w @= np.eye(2)[::-1]
        with pytest.raises(ValueError, match=r"expected shape \(2, 2\), got \(3, 2, 2\)"):
            w += np.ones((3, 2, 2))
    loss.backward()
    assert_array_equal(original.data, np.float32([[2, 1], [4, 3]]), strict=True)
    assert original.grad.tolist() == [[2, 4], [6, 8]]


@each_node
def test_anywhere_else_it_makes_a_new_node(run, node):
    bias = node(1.0)

    def model(x):
        h = skip = x * 2
        h += 1  # a result, which under no_grad has no record
        return h + skip

    def from_the_bias(x):
        total = bias
        total += x
        return total

    assert run(model)(node(1.0)).item() == run(ag.no_grad()(model))(node(1.0)).item() == 5
    assert run(from_the_bias)(2.0).item() == 3
    assert run(ag.no_grad(in_place=False)(from_the_bias))(2.0).item() == 3
    assert run(ag.no_grad()(ag.grad(from_the_bias)))(2.0) == 1
    assert bias.item() == 1


@each_node
def test_an_argument_is_updated_only_if_it_is_a_leaf(run, node):
    @run
    @ag.no_grad()
    def bump(x):
        x += 1
        return x * 1

    untracked = node(1.0).detach()
    arguments = [untracked * 1, untracked, node(1.0) * 1, node(1.0)]
    assert [bump(x).item() for x in arguments] == [2, 2, 2, 2]
    assert [x.item() for x in arguments] == [1, 2, 1, 2]


def test_two_values_are_equal_only_if_they_are_one(run):
    a, b, c = Value(0.0), Value(0.0), Value(0.0)
    items = [a, b, c]
    items.remove(b)
    assert (items.index(c), items.count(a), b in items, a != b, a == a) == (1, 1, False, True, True)
    assert a == 0 and a != 1.0 and np.equal(a, b) and (a == Tensor([0.0, 1.0])).tolist() == [1, 0]
    pulls = run(ag.grad(lambda ps: sum(p for p in ps if p not in ps[:1])))
    assert pulls([2.0, 2.0, 2.0]) == [0, 1, 1]


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda a, b: ag.maximum(a, b) ** 2, 0.5),
        (lambda a, b: ag.max([a, b]) ** 2, 0.5),
        (lambda a, b: ag.clip(a, 0.0, b) ** 2, 2),
        (lambda a, b: ag.max(a) ** 2, 2),
        (lambda a, b: ag.custom_op(ag.relu, lambda g, out, x: g * (out == x))(a) ** 2, 2),
    ],
)
def test_rules_still_compare_numbers_when_they_are_given_values(run, f, expected):
    assert run(ag.hessian(f))(1.0, 1.0) == expected


@pytest.mark.parametrize("axes", [(-2, -1), (0, 1), (0, -1)])
def test_pytorchs_transpose_is_refused(run, axes):
    for shape in [(2, 2), (2, 3), (2, 2, 2)]:
        with pytest.raises(ValueError, match=r"swapaxes.*\.mT"):
            run(lambda w: w.transpose(*axes))(Tensor(np.ones(shape)))


def test_numpys_transposes(run):
    x = np.arange(24.0).reshape(2, 3, 4)

    def each(x):
        matrix = x[0]
        moved = np.moveaxis(x, [0], [1]), np.moveaxis(x, (0, -1), (-1, 1))
        return x.mT, matrix.transpose(1, 0), matrix.transpose((0, 1)), *moved

    for got, want in zip(run(each)(Tensor(x)), each(x), strict=True):
        assert_array_equal(got.data, want, strict=True)
    with pytest.raises(ValueError, match="2 axes cannot go to 1 places"):
        np.moveaxis(Tensor(x), [0, 1], [1])


@pytest.mark.parametrize("dtype", [np.float16, "f2", np.longdouble, complex, str])
def test_a_dtype_that_was_asked_for_is_given_or_refused(run, dtype):
    if np.dtype(dtype) == np.float64:
        pytest.skip("a long double is a double here")
    with pytest.raises(TypeError, match="must be float32, float64"):
        run(lambda x: Tensor(x, dtype=dtype))(np.ones(2))
    assert Tensor(np.ones(2, np.float16)).dtype == np.float32  # nothing was asked for


@pytest.mark.parametrize(
    ("f", "expected"), [(np.std, 2), (np.var, 16), (lambda xs: np.std(xs, ddof=1), 8**0.5)]
)
def test_numpys_spread_of_a_list_of_values(run, f, expected):
    assert run(ag.grad(lambda x: f([x, 5 * x])))(2.0) == pytest.approx(expected, rel=1e-15)


@pytest.mark.parametrize("form", [fused, composed])
@pytest.mark.parametrize(("shape", "axis"), [((2, 0), -1), ((0, 3), 0), ((0, 3), 1), ((0,), 0)])
def test_softmax_with_nothing_to_choose_from(run, form, shape, axis):
    for f in (form.softmax, form.log_softmax):
        value, gradient = run(ag.value_and_grad(lambda z, f=f: f(z, axis).sum()))(np.ones(shape))
        assert (value, gradient.shape, f(np.ones(shape), axis).shape) == (0, shape, shape)
    total = run(lambda z: form.logsumexp(z, axis))(np.ones(shape, "f4"))
    assert_array_equal(total, np.full(np.delete(shape, axis), -np.inf, "f4"), strict=True)


def test_an_array_without_a_copy():
    t = Tensor([1.0, 2.0], requires_grad=False)
    w = Tensor([1.0, 1.0])
    loss = w @ t
    np.asarray(t, copy=False)[0] = 5
    loss.backward()
    assert (t.tolist(), w.grad.tolist()) == ([5, 2], [1, 2])
    with pytest.raises(ValueError, match="copy"):
        np.asarray(t, np.float32, copy=False)


@each_node
@pytest.mark.parametrize(
    ("slope", "expected"),
    [
        (lambda f: ag.grad(f)(2.0), 97),
        (lambda f: ag.grad(f)(np.array([2.0])), 97),
        (lambda f: ag.jacobian(f)(2.0), 97),
        (lambda f: ag.jvp(f, 2.0, 1.0)[1], 97),
        (lambda f: ag.vjp(f, 2.0)[1](1.0)[0], 97),
        (lambda f: ag.hessian(f)(2.0), 25),
        (lambda f: ag.hvp(f)(2.0, 1.0), 25),
        (lambda f: ag.value_and_grad(f)(2.0)[0], 97),
    ],
)
def test_a_derivative_that_depends_on_tracked_nodes_is_a_node(run, node, slope, expected):
    a = node(3.0)
    run(lambda: (slope(lambda x: a * x * x) ** 2 + a).backward())()
    assert a.grad == expected
    with ag.no_grad():
        assert isinstance(slope(lambda x: a * x * x), float | np.ndarray)


def test_nodes_that_the_function_makes_for_itself_do_not_count(run):
    frozen = Tensor([1.0, 2.0], requires_grad=False)
    gradient = run(ag.grad(lambda w: Value(2.0) * (Tensor([3.0, 4.0]) * frozen) @ w))(np.ones(2))
    assert type(gradient) is np.ndarray
    assert_allclose(gradient, [6, 16])


@each_node
def test_the_record_is_public(node):
    x, c = node(3.0), 2.0
    record = (c * x).record
    x.data = 7.0
    assert (str(record.op), record.operands, record.sources) == ("mul", (c, x), (None, x))
    assert (record.values, record.out, record.params, x.record) == ((2, 3), 6, {}, None)


def test_one_function_follows_the_mode_of_each_call(run):
    bias = Tensor(1.0)

    @run
    def add(x):
        total = bias
        total += x
        return total * 1

    for in_place, expected in [(True, 2), (False, 3), (False, 3), (True, 3), (True, 4)]:
        with ag.no_grad(in_place=in_place):
            assert add(1.0).item() == expected


def test_a_result_that_is_made_a_weight_is_updated():
    w = original = Tensor([1, 1]).astype(float) * 2
    w.requires_grad = True
    with ag.no_grad():
        w -= 1
    assert original.tolist() == [1, 1]


def test_membership_follows_the_nodes_of_each_call(run):
    def penalty(ps, frozen):
        return sum(p * p for p in ps if p not in frozen)

    ps, other = [Value(1.0), Value(2.0)], Value(9.0)
    given, closed = run(penalty), run(lambda qs: penalty(qs, ps[:1]))
    assert [given(ps, [p]).item() for p in (other, *ps, other)] == [5, 4, 1, 5]
    assert [closed([p, ps[1]]).item() for p in (other, ps[0], other)] == [85, 4, 85]
    with ag.no_grad():
        assert run(ag.value_and_grad(lambda qs: penalty(qs, ps[:1])))(ps) == (4, [0, 4])
    assert ag.exact(lambda qs: penalty(qs, ps[:1]), ps)[0] == 4


def _named(base):
    def __init__(self, name):
        base.__init__(self, 2.0)
        self.name = name

    return type(f"Named{base.__name__}", (base,), {"__init__": __init__})


NamedValue, NamedTensor, NamedParameter = map(_named, (Value, Tensor, Parameter))


@pytest.mark.parametrize("kind", [NamedValue, NamedTensor, NamedParameter])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_subclass_is_copied_whole(kind, clone):
    x = kind("gain")
    (x * x).backward()
    twin = clone(x)
    assert (type(twin), twin.name, twin.item(), twin.grad) == (kind, "gain", 2, 4)
