"""The graph: repeated passes, data that changes, depth, freeing, copying and threads."""

import copy
import gc
import pickle
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
from autograd import Tensor, Value, composed
from autograd.node import topological_order

each_node = pytest.mark.parametrize("node", [Value, Tensor])
each_size = pytest.mark.parametrize("size", [3, 10_000])  # large arrays share their snapshots


def test_a_fresh_node():
    assert (Value(2).grad, Tensor(2.0).grad) == (0.0, None)
    x = Value(2, label="x")
    y = x * Tensor([1.0, 2.0]) + 1
    assert (x.label, x.op, x.inputs, str(y.op)) == ("x", None, (), "add")
    assert y.inputs[0].inputs[0] is x
    assert (x.item(), int(x), f"{x:.1f}") == (2.0, 2, "2.0")


@each_node
def test_a_node_used_twice(node):
    a = node(1.0)
    b = a + a
    c = b + b
    c.backward()
    assert (a.grad, b.grad, c.grad) == (4, 2, 1)


@each_node
@pytest.mark.parametrize("start", np.random.default_rng(0).normal(size=10))
def test_backward_twice(node, start):
    x = node(start)
    inner = ag.tanh(x * x + x)
    y = inner * x + ag.sigmoid(x / 3) + inner / 7 + ag.weighted_sum([x, 0.3], [inner, x])
    y.backward()
    once, of_inner, graph = float(x.grad), float(inner.grad), topological_order([y])
    y.backward()
    assert (x.grad, inner.grad, y.grad) == (2 * once, of_inner, 1)
    assert list(map(id, topological_order([y]))) == list(map(id, graph))


def test_backward_needs_one_number_or_a_gradient_of_the_right_shape():
    x = Tensor([1.0, 2.0])
    with pytest.raises(ValueError, match=r"shape \(2,\), not one number"):
        (2 * x).backward()
    with pytest.raises(ValueError, match=r"gradient has shape \(3,\)"):
        (2 * x).backward(np.ones(3))
    assert x.grad is None
    (2 * x).backward([1, 10])
    assert_array_equal(x.grad, [2, 20])


@each_node
def test_backward_on_an_untracked_node(node):
    with ag.no_grad():
        unrecorded = node(1.0) * 2
    for untracked in (unrecorded, node(1.0).detach().exp() + 1, Tensor(1) * 2.0):
        with pytest.raises(RuntimeError, match="not tracked"):
            untracked.backward()


@each_node
def test_detach_stops_the_gradient(node):
    x = node(3.0)
    (x * x.detach() + x.detach() ** 2).backward()
    assert x.grad == 3


def test_gradients_cross_between_values_and_tensors():
    a, b, t = Value(2.0), Value(3.0), Tensor([1.0, 10.0])
    (ag.stack([a * b, b]) @ t * a).backward()
    assert (a.grad, b.grad, t.grad.tolist()) == (42, 24, [12, 6])
    assert type(a.grad) is float


def test_gradients_are_not_shared_between_nodes():
    a, b, seed = Tensor([1.0]), Tensor([1.0]), np.ones(1)
    out = a + b
    out.backward(seed)
    seed += 5
    a.grad *= 3
    assert [a.grad, b.grad, out.grad] == [3, 1, 1]


def _subtract(w, earlier):
    w.data -= 5


def _assign(w, earlier):
    w.data = np.zeros(w.shape)


def _set_entry(w, earlier):
    w.data[0] = 7


def _through_earlier(w, earlier):
    earlier[...] = 7


@each_size
@pytest.mark.parametrize("change", [_subtract, _assign, _set_entry, _through_earlier])
@pytest.mark.parametrize("take", [lambda w: np.ones(1), lambda w: w.data, lambda w: w.data[:2]])
def test_changing_data_after_the_forward_pass(size, take, change):
    w = Tensor(np.full(size, 2.0))
    earlier = take(w)
    inner = ag.exp(w.reshape(1, -1) / 2)
    loss = (w * w).sum() + inner.sum() + sum(x * x for x in w[:1]) - w[0] ** 2
    change(w, earlier)
    change(inner, inner.data)
    loss.backward()
    assert_allclose(w.grad, 4 + np.e / 2, rtol=1e-15)


def test_changing_a_values_data_after_the_forward_pass():
    x = Value(2.0)
    inner = (x / 2).exp()
    loss = x * x + inner + ag.weighted_sum([x], [x]) + ag.softplus(x - 2)
    x.data, inner.data = 7, 7
    loss.backward()
    assert x.grad == pytest.approx(8.5 + np.e / 2, rel=1e-15)


@each_size
@pytest.mark.parametrize("hold", [np.array, list, pd.Series])
def test_changing_constants_indices_and_labels_after_the_forward_pass(size, hold):
    def gradient(change):
        w = Tensor(np.linspace(0, 1, 2 * size).reshape(size, 2))
        held = [hold(x) for x in (np.arange(size) / size, np.zeros(size, int), np.ones(size, bool))]
        constant, index, mask = held
        loss = (w[:, 0] * constant).sum() + w[index].sum() + w[mask].sum()
        loss += ag.cross_entropy(w, index) + composed.cross_entropy(w, index)
        loss += ag.binary_cross_entropy_with_logits(w[:, 1], constant, weight=constant)
        loss += ag.where(mask, w[:, 0], 0).sum()
        if change:
            constant[0], index[0], mask[0] = 0.5, 1, False
        loss.backward()
        return w.grad

    assert_array_equal(gradient(change=True), gradient(change=False))


@each_size
def test_a_buffer_that_is_refilled_between_uses(size):
    w, buffer, loss = Tensor(np.ones(size)), np.zeros(size), 0
    for fill in (1, 1, 2, 3):
        buffer[-1] = fill
        loss += w @ buffer
    loss.backward()
    assert w.grad[-1] == 7


@each_size
def test_writing_to_a_detached_tensor_reaches_no_graph(size):
    w = Tensor(np.full(size, 2.0))
    held = w.data
    detached = w.detach().data
    loss = (w * w).sum()
    detached[...] = 0
    loss.backward()
    assert (set(w.grad), set(held)) == ({4}, {2})


def test_a_tensor_owns_its_data():
    source = np.ones(2)
    t = Tensor(source)
    source[0] = 5
    t.data[1] = 7
    assert (t.data.tolist(), source.tolist()) == ([1, 7], [5, 1])


def test_a_pullback_keeps_the_data_of_its_forward_pass():
    w = Tensor([3.0])
    _, pull = ag.vjp(lambda x: x * x * w, Tensor([2.0]))
    w.data += 10
    assert pull(np.ones(1))[0].item() == 12


@each_node
def test_updates_between_steps(node):
    w = node(3.0)
    for _ in range(3):
        w.grad = 0
        (w * w).backward()
        w.data -= 0.25 * w.grad
    assert w.data == 3 / 8


def test_finite_differences_by_editing_an_entry():
    w = Tensor([1.0, 2.0])
    before = w @ w
    w.data[1] += 0.5
    assert (before.item(), (w @ w).item()) == (5, 7.25)


def test_a_bad_assignment_changes_nothing():
    t = Tensor([1.0, 2.0])
    with pytest.raises(TypeError, match=r"ag\.where.*ag\.stack"):
        t[0] = 5.0
    with pytest.raises(ValueError, match=r"expected shape \(2,\), got \(3,\)"):
        t.data = np.ones(3)
    assert t.data.tolist() == [1, 2]


def live_nodes():
    return sum(map({Value, Tensor}.__contains__, map(type, gc.get_objects())))


@pytest.fixture
def collector_off():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("collector_off")
@each_node
def test_a_chain_of_a_million_ops(node):
    before = live_nodes()
    y = x = node(0.0)
    for _ in range(1_000_000):
        y = y + x
    y.backward()
    assert x.grad == 1_000_001
    del y
    assert live_nodes() == before + 1


@pytest.mark.usefixtures("collector_off")
@pytest.mark.parametrize("form", [ag.fused, composed])
@pytest.mark.parametrize("z", [lambda: Tensor([1.0, 2.0]), lambda: [Value(1), Value(2)]])
def test_a_dropped_graph_is_freed_at_once(form, z):
    z = z()
    before = live_nodes()
    loss = form.cross_entropy(form.log_softmax(z), 0) + sum(form.sigmoid(z))
    loss.backward()
    ag.hessian(form.logsumexp)(z)
    assert live_nodes() > before
    del loss
    assert live_nodes() == before


@pytest.mark.usefixtures("collector_off")
def test_a_dropped_graph_frees_its_arrays():
    y = ag.exp(Tensor(np.zeros(10_000)))
    array, loss = weakref.ref(y.data), (y * y).sum()
    loss.backward()
    del y, loss
    assert array() is None


def test_a_loop_keeps_one_copy_of_a_large_constant():
    matrix, h = np.eye(300), Tensor(np.ones(300))
    tracemalloc.start()
    for _ in range(50):
        h = matrix @ h
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * matrix.nbytes


@each_node
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_of_leaves(node, clone):
    w = node(2.0, label="w")
    (w * w).backward()
    twin, again, frozen, activation = clone([w, w, w.detach(), ag.tanh])
    assert (twin.data, twin.grad, twin.label, frozen.requires_grad) == (2, 4, "w", False)
    assert again is twin
    assert activation is ag.tanh
    (3 * twin).backward()
    twin.data += 1
    assert (twin.grad, w.grad, w.data) == (7, 4, 2)


@each_node
def test_no_grad_leaves_other_threads_alone(node):
    entered, done = threading.Event(), threading.Event()

    def unrecorded():
        with ag.no_grad():
            entered.set()
            done.wait(10)
            return (node(1.0) * 2).requires_grad

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(unrecorded)
        entered.wait(10)
        x = node(3.0)
        (x * x).backward()
        done.set()
    assert (x.grad, other.result()) == (6, False)


@each_node
def test_an_exception_restores_the_mode(node):
    for fails in (ag.no_grad()(lambda x: 1 // 0), ag.grad(lambda x: 1 // 0)):
        with pytest.raises(ZeroDivisionError):
            fails(1.0)
    assert (node(1.0) * 2).requires_grad
    assert type(ag.grad(ag.sin)(0.0)) is float


@each_node
def test_a_node_can_be_compared_with_anything(node):
    x = node(1.0)
    assert x not in [None, "auto", object(), 2]
    assert x == 1
    assert {x: "found"}[x] == "found"


def test_plain_numbers_for_printing():
    assert round(Value(2.567), 1) == 2.6
    assert Tensor([[1.0, 2.0]]).tolist() == [[1.0, 2.0]]
    with pytest.raises(TypeError, match="keepdims must be"):
        Tensor([[1.0, 2.0]]).sum(0, np.float32)
