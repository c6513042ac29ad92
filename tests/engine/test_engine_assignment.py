"""`t.at[...]`, `t[...] = v`, arrays of nodes, and what PyTorch's spellings are told."""

import inspect
import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn
from autograd import Tensor, Value
from autograd.frontend import pytorch
from autograd.ops import keywords

X = np.arange(12.0).reshape(3, 4)
KEYS = [
    1, (-1, 2), np.s_[::-1, 1:3], np.s_[..., None, 0], np.s_[2:2], ..., [2, 0, 2], [],
    ([0, 0, 1], [3, 3, 1]), np.s_[:, [1, 1]], np.ix_([0, 2], [1, -1]), X % 5 == 0, X > 99,
    [True, False, True], np.s_[1:, X[0] > 1], Tensor([1, 1]),
]  # fmt: skip


def assigned(x, key, v):
    x = x.copy()
    x[key] = v
    return x


def added(x, key, v):
    x = x.copy()
    np.add.at(x, key, v)
    return x


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
@pytest.mark.parametrize(("verb", "reference"), [("set", assigned), ("add", added)])
def test_at_gives_what_numpy_leaves(run, key, verb, reference):
    plain = key.data if isinstance(key, Tensor) else key
    shape, w = X[plain].shape, np.cos(X)

    def f(x, vs):
        outs = [getattr(x.at[key], verb)(v) for v in vs]
        return ag.stack(outs)

    vs = [np.array(0.5), np.full(shape[-1:], 7.0), -np.arange(X[plain].size * 1.0).reshape(shape)]
    out, (for_x, for_vs) = run(
        lambda x, vs: (
            f(ag.Tensor(x), vs).data,
            ag.grad(lambda *a: (f(*a) * w).sum(), (0, 1))(x, vs),
        )
    )(X, vs)
    assert_array_equal(out, [reference(X, plain, v) for v in vs])
    # Both are linear, so the gradient of an entry is the effect of a 1 there.
    for place in np.ndindex(X.shape):
        effect = reference(assigned(0 * X, place, 1), plain, 0)
        assert for_x[place] == pytest.approx(3 * (effect * w).sum())
    for v, gradient in zip(vs, for_vs, strict=True):
        for place in np.ndindex(v.shape):
            effect = reference(0 * X, plain, assigned(np.zeros(v.shape), place, 1))
            assert np.asarray(gradient)[place] == pytest.approx((effect * w).sum())


def test_at_compiles_once_for_any_index_or_mask():
    def f(x, i, rows):
        return ag.at(x)[i, 0].set(-1.0) + ag.at(x)[rows].set(x[:2]) + ag.at(x)[x > i].add(2)

    compiled = ag.jit(f)
    for i, rows in [(0, [0, 1]), (2, [2, 2]), (-1, [1, -3]), (1, [0, 0])]:
        assert_array_equal(compiled(X, i, np.array(rows)), f(X, i, np.array(rows)))
    assert len(compiled.report().kernels) == 2  # the first takes the integer for a constant
    with pytest.raises(IndexError):
        compiled(X, 3, np.array([0, 1]))


def test_a_replaced_entry_adds_nothing_whatever_it_held():
    x = Tensor([0.0, 4.0])
    for key in (0, [0], [True, False]):
        x.grad = None
        ag.log(x).at[key].set(1.0).sum().backward()
        assert x.grad.tolist() == [0, 0.25]


def test_at_keeps_the_type_and_names_what_does_not_fit():
    assert Tensor(X, dtype=np.float32).at[0].set(np.ones(4)).dtype == np.float32
    assert Tensor([1, 2]).at[0].add(3).tolist() == [4, 2]
    assert Tensor(X).at[0, :2].set([Value(5.0), 6]).data[0].tolist() == [5, 6, 2, 3]
    with pytest.raises(TypeError, match="floats do not fit"):
        Tensor([1, 2]).at[0].set(0.5)
    with pytest.raises(ValueError, match=r"shape \(3,\) do not fit entries of shape \(4,\)"):
        Tensor(X).at[0].set(np.ones(3))


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_assignment_where_no_gradient_is_at_stake(key):
    expected = assigned(X, key.data if isinstance(key, Tensor) else key, -1)
    leaf, untracked, made = Tensor(X), Tensor(X, requires_grad=False), Tensor(X).detach() * 1
    reshaped = Tensor(X.ravel(), requires_grad=False).reshape(3, 4)
    loss = (leaf * leaf * untracked).sum()
    with ag.no_grad():
        leaf[key] = Tensor(-1.0)
    untracked[key] = made[key] = reshaped[key] = -1
    for t in (leaf, untracked, made, reshaped):
        assert_array_equal(t.data, expected)
    loss.backward()
    assert_array_equal(leaf.grad, 2 * X * X)  # for the numbers of the forward pass
    assert leaf.requires_grad and leaf.op is None


def test_assignment_in_a_step(run):
    w = Tensor(X)

    @run
    def step(i):
        with ag.no_grad():
            w[i] += 1
            doubled = w * 2
            doubled[doubled > 9] = 0
        return doubled.sum().item()

    expected = X.copy()
    for i in (0, 1, 0):
        expected[i] += 1
        assert step(i) == 2 * expected[expected < 4.5].sum()
        assert_array_equal(w.data, expected)


def test_assignment_in_a_step_keeps_the_array_and_spares_the_graph(run):
    w, total = Tensor(X), Tensor(0.0, requires_grad=False)
    loss, array = (w * w).sum(), w.data

    @run
    def step(x):
        with ag.no_grad():
            before = w[0]
            w[0] = x
            total[...] = total + x.sum()
        return before

    for k in (1, 2, 3):
        assert_array_equal(step(np.full(4, k * 1.0)).data, X[0] if k == 1 else k - 1)
        assert array is w.data
        assert_array_equal(array, assigned(X, 0, k))
    loss.backward()
    assert_array_equal(w.grad, 2 * X)
    assert total.item() == 24


def test_assignment_under_the_checks():
    def f(x):
        weights = Tensor(np.ones(2), requires_grad=False)
        weights[0] = 3
        return (weights * x * x).sum()

    assert ag.gradcheck(f, np.array([1.0, 2.0]))


def test_assignment_that_would_lose_a_gradient_is_refused():
    w, blank = Tensor(X), Tensor(X, requires_grad=False)
    result = w * 1
    for t, v in [(w, 0), (result, 0), (blank, w[0]), (blank, [Value(1.0)] * 4)]:
        with pytest.raises(TypeError, match=r"t\.at\[index\]\.set\(v\)"):
            t[0] = v
        assert_array_equal(t.data, X)
    with ag.no_grad(), pytest.raises(TypeError, match="cannot record"):
        result[0] = 0


@pytest.mark.parametrize("lent", [False, True])
@pytest.mark.parametrize(
    "part",
    [
        lambda t: t[0],
        lambda t: t.T,
        lambda t: t.ravel(),
        lambda t: next(iter(t)),
        np.rot90,
        lambda t: np.array_split(t, 2)[0],
        lambda t: t.detach(),
        lambda t: t.detach()[0],
    ],
)
def test_assignment_that_would_be_lost_is_refused(run, part, lent):
    t = Tensor(np.ones((2, 3)), requires_grad=False)
    loan = t.data if lent else None

    def assign():
        part(t)[0] = 5

    with pytest.raises(TypeError, match=r"t\[i, j\] = v"):
        run(assign)()
    copy = part(t).copy()
    copy[0] = 5
    assert t.data.max() == 1 and (loan is None or loan is t.data)


@pytest.mark.parametrize("same", [lambda t: +t, np.positive, np.conjugate, np.block])
def test_assignment_to_what_numpy_copies_leaves_the_source(same):
    t = Tensor(X, requires_grad=False)
    same(t)[0] = -1
    assert_array_equal(t.data, X)


def test_a_detached_result_and_an_argument_can_be_assigned_to(run):
    @run
    def targets(w, buffer):
        q = w * 2
        target = q.detach()
        target[0] = buffer[1] = -1
        return target, q

    for _ in range(2):
        target, q = targets(Tensor(X), buffer := Tensor(X, requires_grad=False))
        assert_array_equal(target.data, assigned(2 * X, 0, -1))
        assert_array_equal(q.data, 2 * X)
        assert_array_equal(buffer.data, assigned(X, 1, -1))
    with pytest.raises(TypeError, match="a part of another"):
        targets(Tensor(X), buffer[:2])


def test_an_array_of_scalar_nodes_keeps_the_graph(run):
    def f(p, build):
        y = np.array([1.0, 2.0])
        for _ in range(3):
            y = y + 0.1 * build([p[0] * y[1], -np.sin(p[1] * y[0])])
        return ag.sum(np.exp(y) * p)

    p = np.array([0.5, 1.5])
    assert_allclose(run(ag.grad(lambda p: f(p, np.array)))(p), ag.grad(f)(p, ag.stack))
    assert np.array([t := Tensor(1.0), 2.0])[0] is t
    with ag.no_grad():
        assert np.array([t, 2.0]).dtype == float


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("t.view(-1)", "t.reshape("),
        ("t.masked_fill(t > 0, 0)", "ag.where(mask"),
        ("t.clone()", "t.copy()"),
        ("t.detach().numpy()", "t.data"),
        ("t.softmax(-1)", "ag.softmax("),
        ("t.sum(dim=0)", "axis="),
        ("t.mean(0, keepdim=True)", "keepdims="),
        ("t.argmax(dim=1)", "axis="),
        ("t.squeeze(dim=0)", "axis="),
        ("t.var(unbiased=False)", "ddof="),
        ("t.flatten(start_dim=1)", "t.reshape("),
        ("t.flatten(1)", "t.reshape("),
        ("t.repeat(2, 1, 1)", "ag.tile("),
        ("t.sum().backward(retain_graph=True)", "always kept"),
        ("ag.stack([t, t], dim=1)", "axis="),
        ("ag.tril(t, diagonal=1)", "k="),
        ("ag.tensor([1.0])", "ag.Tensor("),
        ("ag.cat([t, t])", "ag.concatenate("),
        ("ag.clamp(t, 0, 1)", ".clip("),
        ("ag.relu(t, inplace=True)", "relu: takes no option inplace="),
        ("ag.Tensor(2, 3)", "np.zeros(shape)"),
        ("ag.softmax(t, dim=1)", "axis="),
        ("ag.vmap(ag.sum, in_dims=0)", "in_axes="),
        ("nn.functional.relu(t)", "ag.relu"),
        ("nn.init.normal_(t)", "p.data ="),
        ("nn.optim.lr_scheduler", "optimizer.lr ="),
        ("nn.ReLU().to('cpu')", "no devices"),
        ("ag.zeros(3)", "np.zeros"),
        ("ag.cholesky(t)", "ag.linalg.cholesky"),
    ],
)
def test_pytorchs_spelling_is_answered_with_ours(theirs, ours):
    with pytest.raises((AttributeError, TypeError)) as caught:
        eval(theirs, {"ag": ag, "nn": nn, "t": Tensor(X)})
    assert ours in str(caught.value)


def test_advice_names_only_what_exists():
    owners = {"ag": ag, "np": np, "nn": nn, "t": Tensor(X), "rng": np.random.default_rng(0)}
    tables = pytorch.METHODS, pytorch.FUNCTIONS, keywords.KEYWORDS, nn.pytorch.NAMES
    for text in [text for table in tables for text in table.values()]:
        for owner, name in re.findall(r"\b(ag|np|nn|t|rng)\.(\w+)", text):
            assert hasattr(owners[owner], name), text


def test_advice_gets_in_nobodys_way():
    class Mine(Tensor):
        def clone(self):
            return 1

    t = Mine(X)
    t.device = "mine"
    assert (t.clone(), t.device) == (1, "mine") and "clone" in dir(t)
    assert not hasattr(t, "view") and "view" not in dir(t) and inspect.getmembers(t.detach())
    assert pickle.loads(pickle.dumps([ag.sum, ag.roll, ag.erf, ag.linalg.inv])) == [
        ag.sum,
        ag.roll,
        ag.erf,
        ag.linalg.inv,
    ]
    parts = nn.ModuleDict({"to": nn.ReLU()})
    assert parts.to is parts["to"] and "cuda" not in dir(parts) and inspect.getmembers(parts)
    assert list(inspect.signature(ag.sum).parameters) == ["x", "axis", "keepdims"]
