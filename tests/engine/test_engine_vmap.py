"""`vmap` on whole programs: it gives the stacked loop, or says why not.

A `RuntimeWarning` fails a test, so one that expects none has shown that no loop ran.
"""

import contextlib
import copy
import itertools
import math
import pickle
import random
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import autograd as ag
import nn
from autograd import Tensor, Value
from nn.scalar import MLP

rng = np.random.default_rng(0)
X, W = rng.normal(size=(5, 3)), rng.normal(size=(3, 3))
LABELS = np.array([2, 0, 1, 1, 0])
X.flags.writeable = W.flags.writeable = False


def loop(f):
    return lambda *args: ag.stack([f(*sample) for sample in zip(*args, strict=True)])


def close(got, expected, rtol=1e-12):
    got, expected = (x.data if isinstance(x, Tensor) else x for x in (got, expected))
    assert_allclose(got, expected, rtol=rtol, atol=rtol / 10, strict=True)


def looping(why):
    return pytest.warns(RuntimeWarning, match=f"one sample after another: .*{why}")


@pytest.fixture(params=["plain", "jit"])
def run(request):
    if request.param == "plain":
        return lambda f: f
    pytest.importorskip("llvmlite")
    return ag.jit


# Axes and arguments


def test_axes_follow_the_structure_of_arguments_and_results():
    def f(p, shared, *, scale):
        return {"sum": scale * (p["a"] + p["b"][0] + p["b"][1]), "rest": (shared, None, 1.5)}

    mapped = ag.vmap(f, ({"b": [-1, None], "a": 0}, None), {"sum": 1, "rest": 0})
    out = mapped({"a": X, "b": [X.T, W[0]]}, W, scale=2)
    close(out["sum"], 2 * (2 * X + W[0]).T)
    assert_array_equal(out["rest"][0], [W] * 5)
    assert (out["rest"][1], out["rest"][2].tolist()) == (None, [1.5] * 5)


@pytest.mark.parametrize(
    "given",
    [X.tolist(), tuple(map(tuple, X)), pd.DataFrame(X), np.asfortranarray(X), X[::-1][::-1]],
)
def test_input_as_people_hold_it(given):
    close(ag.vmap(lambda x: x @ x)(given), (X * X).sum(1))


def test_lists_of_values_and_of_arrays():
    values = [Value(1.0), Value(2.0)]
    ag.vmap(lambda x: x * x)(values).sum().backward()
    assert [x.grad for x in values] == [2, 4]
    close(ag.vmap(lambda pair: pair[0] * pair[1])([X, X]), X * X)
    assert ag.vmap(ag.grad(lambda x: x * x))(range(3)).tolist() == [0, 2, 4]


@pytest.mark.parametrize("size", [0, 1])
def test_a_batch_of_none_or_one(size):
    gradient = ag.grad(lambda w, x, y: ag.cross_entropy((w @ x).reshape(-1), y))
    found = ag.vmap(gradient, (None, 0, 0))(W, X[:size], LABELS[:size])
    close(found, gradient(W, X[0], LABELS[0])[None][:size])


def test_results_are_the_callers_own():
    same, shared = ag.vmap(lambda x: (x, W))(X)
    same += 1
    shared[0] += 1
    assert_array_equal(shared[1], W)


def test_later_changes_do_not_reach_the_gradient():
    w, x = Tensor(W), X.copy()
    out = ag.vmap(lambda x: ag.cross_entropy(ag.tanh(w @ x), 0))(x)
    expected = ag.grad(lambda w: ag.cross_entropy(ag.tanh(X @ w.T), [0] * 5, reduction="sum"))(W)
    x[:], w.data[:] = 0, 0
    out.sum().backward()
    close(w.grad, expected)


def test_a_sample_has_the_type_that_it_has_in_a_loop():
    def f(x):
        return [
            isinstance(y, kind)
            for y in (x, x[0], x[0].item())
            for kind in (np.ndarray, np.number, float)
        ]

    for x in (X, X.astype(np.float32), LABELS[:, None]):
        assert np.transpose(ag.vmap(f)(x))[0].tolist() == f(x[0])


def test_numbers_do_not_promote_float32():
    w, a = Tensor(W, dtype=np.float32), Value(2.0)
    for f in (lambda t: w * t, lambda t: w * (a * t), lambda t: ag.stack([a * t, w[0, 0]])):
        for t in (X[:, 0], LABELS):
            close(ag.vmap(f)(t), loop(f)(t), 1e-6)
    assert ag.vmap(ag.grad(ag.sin))(X[:, 0].astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ag.vmap(3), "expected a function"),
        (lambda: ag.vmap(ag.dot)(X, W), "have 5 and 3 samples"),
        (lambda: ag.vmap(ag.sin, None)(X), "no mapped axis"),
        (lambda: ag.vmap(ag.dot)(X, 2.0), r"args\[1\] .*float.* give None"),
        (lambda: ag.vmap(ag.dot)(nn.Tanh(), X), r"args\[0\] .*Tanh.* give None"),
        (lambda: ag.vmap(ag.dot, (0,))(X, X), "in_axes .* which has 2 items"),
        (lambda: ag.vmap(ag.sin, 2)(X), r"in_axes for args\[0\]: axis 2 is out of bounds"),
        (lambda: ag.vmap(ag.sin, 0.5)(X), "whole number"),
        (lambda: ag.vmap(ag.sin, 0, 2)(X), "out_axes: axis 2"),
        (lambda: ag.vmap(ag.sin, 0, (0, 0))(X), "out_axes .* which has no items"),
        (lambda: ag.vmap(lambda x: "a")(X), "the result: .*strings"),
        (lambda: ag.vmap(lambda x: x[x > 0])(X), r"shape \(\d,\) for sample 0, but"),
        # These would pass for the batch, whose shapes happen to fit.
        (lambda: ag.vmap(lambda x: ag.matmul(x, x))(X[0]), "matmul"),
        (lambda: ag.vmap(lambda x: x + X[:, 0])(X), r"\(3,\) \(5,\)"),
        (lambda: ag.vmap(lambda x: ag.softmax(x, 1))(X), "axis 1"),
        (lambda: ag.vmap(ag.cross_entropy)(X, LABELS + 1), "label 3 .* out of range"),
    ],
)
def test_a_misuse_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


# Indexing


def test_each_sample_may_have_indices_of_its_own():
    cubes, columns = rng.normal(size=(2, 3, 3, 3, 3)), rng.integers(-3, 3, size=(2, 2))
    parts = ["own", "one", slice(1, None), 1, None, ..., np.array([[2], [0]]), W[0] != W[0, 1]]
    for key in itertools.product(parts, repeat=3):
        if sum(part is ... for part in key) > 1 or not any(type(part) is str for part in key):
            continue

        def f(x, i, key=key):
            given = {"own": i, "one": i[0]}
            return x[tuple(given[part] if type(part) is str else part for part in key)]

        both = ag.value_and_grad(lambda x, i, f=f: ag.sum(f(x, i) ** 2))
        close(ag.vmap(f)(cubes, columns), loop(f)(cubes, columns))
        shared = Tensor(cubes[0])
        close(ag.vmap(f, (None, 0))(shared, columns), loop(f)([shared] * 2, columns))
        expected = np.stack([both(*one)[1] for one in zip(cubes, columns, strict=True)])
        close(ag.vmap(both)(cubes, columns)[1], expected)


def test_lookup_takes_a_batched_index(run):
    values = [Value(1.0), Value(2.0), Value(3.0)]

    def step(labels):
        out = ag.vmap(lambda i: ag.lookup(values, i) * ag.lookup(W, i))(labels)
        out.sum().backward()
        return out.data

    close(run(step)(LABELS), (LABELS[:, None] + 1) * W[LABELS])
    close([x.grad for x in values], W.sum(1) * [2, 2, 1])


# Nesting


def energy(x):
    return ag.logsumexp(ag.tanh(ag.linear(x, W, W[0])) * x) + ag.cross_entropy(x * x, 1)


@pytest.mark.parametrize(
    "order", list(itertools.permutations(["vmap", "vmap", "grad", "jit"]))[::2]
)
def test_it_nests_in_every_order(order):
    pytest.importorskip("llvmlite")

    def nested(vmap, jit):
        transforms = {
            "vmap": vmap,
            "jit": jit,
            "grad": lambda f: ag.grad(lambda x: ag.sum(f(x) ** 2)),
        }
        f = energy
        for name in order:
            f = transforms[name](f)
        return f

    x = np.stack([X, X[::-1] / 2])
    close(nested(ag.vmap, ag.jit)(x), nested(loop, lambda f: f)(x))


def test_an_inner_batch_stays_apart_from_the_outer_one(run):
    def table(vmap):
        return lambda a, b: vmap(lambda x: vmap(lambda y: energy(x * y) + ag.norm(x))(b))(a)

    close(run(table(ag.vmap))(X, W), table(loop)(X, W))
    for i in (0, 1):
        got, expected = (
            ag.grad(lambda a, b, m=m: table(m)(a, b).std(), i) for m in (ag.vmap, loop)
        )
        close(run(got)(X, W), expected(X, W))


def test_backward_through_per_sample_gradients(run):
    def step(vmap, w):
        slopes = vmap(ag.grad(lambda x: energy(w @ x)))(X)
        (slopes**2).sum().backward()

    ours, theirs = Tensor(W), Tensor(W)
    run(lambda: step(ag.vmap, ours))()
    step(loop, theirs)
    close(ours.grad, theirs.grad)


def test_the_other_derivatives_under_vmap(run):
    for f in (
        ag.hessian(energy),
        lambda x: ag.jvp(energy, x, x)[1],
        lambda x: ag.hvp(energy)(x, x),
    ):
        close(run(ag.vmap(f))(X), loop(f)(X))
    wide = ag.jacobian(lambda x: ag.softmax(X @ x))
    close(run(ag.vmap(wide))(W), loop(wide)(W))


def test_a_model_of_values(run):
    model = MLP(3, [4, 2])

    def step(vmap):
        model.zero_grad()
        vmap(lambda x, y: ag.cross_entropy(model(list(x)), y))(X, LABELS % 2).sum().backward()
        return [p.grad for p in model.parameters()]

    close(run(lambda: step(ag.vmap))(), step(loop))


def test_no_grad_and_detach():
    x = Tensor(X)
    with ag.no_grad():
        assert not ag.vmap(energy)(x).requires_grad
        assert type(ag.vmap(ag.grad(energy))(x)) is np.ndarray
    ag.vmap(lambda x: x * x.detach() + x * x.data)(x).sum().backward()
    close(x.grad, 2 * X)


def test_the_checks_and_the_pictures_read_its_graph():
    def f(x, w):
        return ag.vmap(lambda x, y: ag.cross_entropy(ag.linear(x, w, x), y))(x, LABELS).sum()

    assert ag.gradcheck(f, X, W, order=2).ok
    loss = f(Tensor(X), Tensor(W))
    loss.backward()
    assert ag.diagnose(loss).ok
    assert "cross_entropy" in ag.draw(loss).source
    assert "cross_entropy" in str(ag.explain(loss.inputs[0]))


def test_fuse_repairs_the_formula_of_one_sample(run):
    def textbook(z, y):
        return -ag.log(ag.exp(z)[y] / ag.exp(z).sum())

    z, y = np.array([[1000.0, 0], [1, 2]]), np.array([1, 0])
    for transform in (lambda f: f, ag.grad):
        expected = loop(transform(ag.cross_entropy))(z, y)
        for f in (ag.fuse(ag.vmap(transform(textbook))), ag.vmap(transform(ag.fuse(textbook)))):
            assert_allclose(run(f)(z, y), expected, rtol=1e-12, strict=True)
            assert type(f(z, y)) is np.ndarray
    shared = ag.fuse(ag.vmap(textbook, (None, 0)))(z[0], y)
    assert (type(shared), shared.tolist()) == (np.ndarray, [1000, 0])
    table = ag.fuse(lambda z: ag.vmap(lambda a: ag.vmap(lambda b: ag.log(a + ag.exp(b)))(z))(z))
    close(run(table)(np.array([1.0, 2.0])), np.log(np.add.outer([1, 2], np.exp([1, 2]))))
    w = Tensor([1000.0])
    ag.fuse(lambda z: ag.vmap(lambda x: ag.log(1 + ag.exp(w * x)))(z))(z[1]).sum().backward()
    assert w.grad == 3


# Exact zeros, and samples that go wrong


def test_an_entry_that_is_not_selected_adds_exactly_zero(run):
    def f(x):
        return ag.cross_entropy(ag.where(x > 0, ag.sqrt(x), 0.0) @ W, 1)

    x = np.array([[4.0, 0, -1], [1, 2, 3], [-2, -0.0, 9]])
    expected = loop(ag.grad(f))(x)
    assert (expected[x <= 0] == 0).all()
    close(run(ag.vmap(ag.grad(f)))(x), expected)
    close(run(ag.grad(lambda x: ag.vmap(f)(x).sum()))(x), expected)


@pytest.mark.parametrize("bad", [math.nan, math.inf, 1e300])
def test_a_bad_sample_does_not_touch_the_others(bad, run):
    def f(w, x):
        return ag.cross_entropy(ag.standardize(ag.relu(ag.linear(x, w, W[0])) + x), 1)

    x, good = X.copy(), np.arange(5) != 2
    x[2, 1] = bad
    expected = np.stack([ag.grad(f)(W, one) for one in x])
    assert np.isfinite(expected[good]).all()
    close(run(ag.vmap(ag.grad(f), (None, 0)))(W, x), expected, 1e-9)


def test_a_sample_that_is_not_selected_adds_exactly_zero():
    def losses(w, x):
        return ag.vmap(lambda x: ag.cross_entropy(w @ x, 1))(x)

    x, good = X.copy(), np.arange(5) != 2
    x[2] = math.nan
    got = ag.grad(lambda w: ag.where(good, losses(w, x), 0.0).sum())(W)
    close(got, ag.grad(lambda w: losses(w, X[good]).sum())(W))


def test_some_samples_have_ignored_labels(run):
    z, y = rng.normal(size=(3, 2, 4)), np.array([[0, 3], [1, -100], [2, 2]])
    close(run(ag.vmap(ag.grad(ag.cross_entropy)))(z, y), loop(ag.grad(ag.cross_entropy))(z, y))


# What cannot be done for all samples at once


def halved(x):
    while x @ x > 1:
        x = x / 2
    return x


def filled(x):
    out = np.zeros(2)
    out[0] = x[1]
    return out


def caught(x):
    try:
        return x[int(x[0] > 0) * 7]
    except Exception:
        return -1.0


def changed_through_a_view(x):
    y = x * 2
    first = y[:1]
    first += 1
    return y


@pytest.mark.parametrize(
    ("f", "why"),
    [
        (lambda x: x if x[0] > 0 else -x, r"different branches(.|\n)*line \d+: .*if x\[0\] > 0"),
        (halved, "different branches"),
        (lambda x: max(x), "different branches"),
        (lambda x: math.exp(x[0]), "Python number"),
        (filled, ""),
        (caught, "Python number"),
        (changed_through_a_view, "in place"),
        (lambda x: x[x > 0].sum(), "index: .*shape differs"),
        (lambda x: W[x.argmax()], "ag.lookup"),
        (lambda x: {0: 1.0}.get(x.argmax(), 2.0), "as a key"),
        (lambda x: len(f"{x[0]:.2f}"), "numbers"),
        (lambda x: sorted(x.tolist())[1], ""),
    ],
)
def test_python_on_a_batched_value_runs_in_a_loop(f, why):
    with looping(why):
        close(ag.vmap(f)(X), loop(f)(X))


def test_a_branch_that_all_samples_take_is_no_obstacle(run):
    f = run(ag.vmap(lambda x: 2 * x if x.min() > 0 else -x))
    close(f(abs(X)), 2 * abs(X))
    close(f(-abs(X)), abs(X))
    with looping("different branches"):
        close(f(np.array([[1.0] * 3, [-1] * 3] * 2 + [[1] * 3]))[:2, 0], [2.0, 1.0])


def test_only_the_batch_that_branches_is_looped():
    calls = []

    def f(x, y):
        calls.append(None)
        return y if x > 0 else -y

    with looping("different branches") as warned:
        got = ag.vmap(lambda x: ag.vmap(lambda y: f(x, y))(X))(np.array([1.0, -1.0]))
    close(got, np.stack([X, -X]))
    assert (len(calls), len(warned)) == (3, 1)


def test_gradients_pass_through_the_loop():
    with looping("different branches"):
        got = ag.grad(lambda x: ag.vmap(halved)(x).sum())(X)
    close(got, ag.grad(lambda x: loop(halved)(x).sum())(X))


def test_an_array_may_be_built_from_single_numbers(run):
    def f(y):
        return y + 0.1 * np.array([y[0] * y[1], 1.0, -y[2]])

    close(run(ag.vmap(f))(X), loop(f)(X))
    close(run(ag.vmap(ag.jacobian(f)))(X), loop(ag.jacobian(f))(X))


def test_updates_in_place_are_numpys():
    def f(x):
        y = other_name = x * 2
        y += 1
        return other_name

    close(ag.vmap(f)(X), 2 * X + 1)


def test_an_error_that_is_caught_stays_with_its_sample():
    def f(x, i):
        with contextlib.suppress(IndexError):
            return x[i]
        return -1.0

    with looping("IndexError"):
        close(ag.vmap(f)(X, 2 * LABELS), loop(f)(X, 2 * LABELS))


@pytest.mark.parametrize("kind", [np.array, Tensor])
def test_a_value_that_escapes_cannot_be_used(kind):
    kept = []
    ag.vmap(lambda x: kept.append(2 * x) or x)(kind(X))
    uses = [
        ag.sin,
        lambda x: x + 1,
        lambda x: x.sum().item(),
        lambda x: ag.vmap(lambda y: x + y)(X),
    ]
    for use in [*uses, np.copy if kind is np.array else lambda x: x.data]:
        with pytest.raises(TypeError, match="a call that has ended"):
            use(kept[0])


class Keeper(nn.Linear):
    def forward(self, x):
        out = super().forward(x)
        self.kept = [x, x[0], out, Value(2.0) * x[0]]
        return out


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_layer_that_kept_a_sample_can_still_be_copied(clone):
    layer = Keeper(3, 2)
    ag.vmap(ag.grad(lambda layer, x: layer(x).sum()), (None, 0))(layer, X)
    twin = clone(layer)
    assert twin.kept == [None] * 4
    close(twin(X), layer(X))


def test_writes_to_data_happen_once_for_each_sample():
    def assigned(w, x):
        w.data = w.data + x

    def counted(w, x):
        w.data += 1

    def one_entry(w, x):
        w.data[0] += 1

    for write in (assigned, counted, one_entry):
        ours, theirs = Tensor(W[0]), Tensor(W[0])
        with looping(r"\.data"):
            got = ag.vmap(lambda x, write=write, w=ours: write(w, x) or w * x)(X)
        close(got, loop(lambda x, write=write, w=theirs: write(w, x) or w * x)(X))
        close(ours, theirs)


def test_backward_inside_adds_up_as_in_a_loop():
    w = Tensor(W[0])
    with looping("ag.grad"):
        assert ag.vmap(lambda x: (w @ x).backward())(X) is None
    close(w.grad, X.sum(0))


def test_batch_norm_keeps_its_statistics_as_in_a_loop(run):
    ours, theirs, x = nn.BatchNorm1d(3), nn.BatchNorm1d(3), rng.normal(size=(2, 4, 3))
    with looping(r"\.eval\(\)"):
        close(run(ag.vmap(ours))(x), loop(theirs)(x))
    for name, expected in theirs.state_dict().items():
        close(ours.state_dict()[name], expected)
    close(run(ag.vmap(ours.eval()))(x), loop(theirs.eval())(x))


def test_dropout_gives_each_sample_a_mask_of_its_own(run):
    dropout, x = nn.Dropout(), np.ones((2, 4, 50))
    mapped = run(ag.vmap(ag.vmap(ag.grad(lambda x: dropout(x).sum()))))
    nn.manual_seed(0)
    first, second = mapped(x), mapped(x)
    nn.manual_seed(0)
    close(first, np.stack([loop(dropout)(rows) for rows in x]))
    assert len({row.tobytes() for row in np.reshape([first, second], (16, 50))}) == 16


class Noisy:
    def __init__(self, seed):
        self.parts = {"rng": np.random.default_rng(seed)}

    def __call__(self, x):
        return x + self.parts["rng"].normal()


def seeded(draw, seed):
    seed(0)
    return lambda x: x + draw()


@pytest.mark.parametrize(
    "make",
    [
        lambda: Noisy(0),
        lambda: ag.grad(lambda x, noisy=Noisy(0): ag.norm(noisy(x))),  # noqa: B008
        lambda: seeded(np.random.rand, np.random.seed),
        lambda: seeded(np.random.randn, lambda n: (np.random.seed(n), np.random.randn())),
        lambda: seeded(random.random, random.seed),
        lambda: seeded(random.Random(0).random, bool),
        lambda: seeded(np.random.RandomState(0).rand, bool),
    ],
)
def test_other_generators_are_drawn_from_for_each_sample(make):
    with looping("random numbers"):
        got = ag.vmap(make())(X)
    close(got, loop(make())(X))


# Ops that have no rule


def cached_forward(x, w):
    out = np.zeros(len(w))
    for i, row in enumerate(w):
        out[i] = math.sin(row @ x)
    return out, (x, w, np.cos(w @ x))


def cached_backward(g, cache):
    x, w, slope = cache
    return (g * slope) @ w, np.outer(g * slope, x)


OWN_OPS = {
    "in ops": ag.custom_op(
        lambda x, w: np.sin(w @ x),
        lambda g, out, x, w: (g * np.cos(w @ x)) @ w,
        lambda g, out, x, w: np.outer(g * np.cos(w @ x), x),
    ),
    "foreign": ag.custom_op(
        lambda x, w: cached_forward(x, w)[0],
        lambda g, out, x, w: cached_backward(np.asarray(g), cached_forward(x, w)[1])[0],
        lambda g, out, x, w: cached_backward(np.asarray(g), cached_forward(x, w)[1])[1],
    ),
    "layer": ag.custom_op(cached_forward, backward=cached_backward),
}


@pytest.mark.parametrize("op", OWN_OPS.values(), ids=OWN_OPS)
def test_a_users_own_op(op, run):
    def results(op):
        def loss(w, x):
            return ag.where(x > 0, ag.sqrt(x), 0.0) @ op(x, w)

        def through(w, x):
            return ag.vmap(loss, (None, 0))(w, x).std()

        return lambda w, x: [
            *ag.vmap(ag.grad(loss, (0, 1)), (None, 0))(w, x),
            *ag.grad(through, (0, 1))(w, x),
        ]

    expected = results(lambda x, w: ag.sin(w @ x))(W, X)
    for pair in zip(run(results(op))(W, X), expected, strict=True):
        close(*pair)


def test_a_layer_keeps_its_running_total_for_each_sample():
    def forward(x, state):
        state["total"] = state["total"] + x
        return 2 * x, None

    layer, state, x = ag.custom_op(forward, backward=lambda g, _: 2 * g), {"total": 0}, Tensor(X)
    ag.vmap(lambda x: layer(x, state))(x).sum().backward()
    close(state["total"], X.sum(0))
    assert (x.grad == 2).all()


def test_a_batched_value_that_is_not_an_input_of_an_op():
    scaled = ag.custom_op(lambda x, by: x * by, lambda g, out, x, by: g * by)
    w = Tensor(W[0])
    with looping("option"):
        ag.vmap(lambda x: scaled(w, by=x))(X).sum().backward()
    close(w.grad, X.sum(0))


def test_numpy_functions_without_a_rule(run):
    def f(x):
        return special.jv(0, x) + np.median(x) + np.convolve(x, W[0], "same") + x // 0.3

    close(run(ag.vmap(f))(X), loop(f)(X))


# Beside PyTorch


class Tiny(nn.Module):
    def __init__(self):
        self.embed, self.norm = nn.Embedding(7, 4), nn.LayerNorm(4)
        self.mix, self.head = nn.Linear(4, 4, bias=False), nn.Linear(4, 7)

    def forward(self, tokens):
        h = self.norm(self.embed(tokens))
        return self.head(ag.softmax(self.mix(h) @ h.T) @ h + h)


def test_per_sample_gradients_of_a_model_are_pytorchs(run):
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional

    def theirs(p, x, y):
        h = functional.layer_norm(p["embed.weight"][x], (4,), p["norm.weight"], p["norm.bias"])
        h = (h @ p["mix.weight"].T @ h.T).softmax(-1) @ h + h
        return functional.cross_entropy(h @ p["head.weight"].T + p["head.bias"], y)

    def ours(model, x, y):
        return ag.cross_entropy(model(x), y)

    nn.manual_seed(0)
    model, mapped = Tiny(), run(ag.vmap(ag.grad(ours), (None, 0, 0)))
    for x, y in rng.integers(7, size=(2, 2, 6, 5)):
        state = {name: torch.tensor(p) for name, p in model.state_dict().items()}
        each = torch.func.vmap(torch.func.grad(theirs), (None, 0, 0))
        expected, got = each(state, torch.tensor(x), torch.tensor(y)), mapped(model, x, y)
        assert got.keys() == expected.keys()
        for name in got:
            close(got[name], expected[name].numpy(), 1e-10)
        model.head.weight.data *= 2
    assert all(p.grad is None for p in model.parameters())


@pytest.mark.parametrize(
    "f",
    [
        ag.linalg.solve,
        ag.linalg.solve_triangular,
        lambda a, b: a.reshape(4, 25, 100) @ b,
        lambda a, b: b.T @ a.reshape(2, 100, 50),
    ],
)
def test_a_shared_matrix_costs_no_matrix_for_each_sample(f):
    n = 100
    a, b = np.random.default_rng(1).normal(size=(2, n, n))
    a += n * np.eye(n)
    for_a, for_b = ag.grad(lambda a, b: ag.sum(f(a, b.T) ** 2), (0, 1))(a, b)

    def loss(a, row):
        return ag.sum(f(a, row) ** 2)

    tracemalloc.start()
    try:
        got_a = ag.grad(lambda a: ag.vmap(loss, (None, 0))(a, b).sum())(a)
        got_b = ag.vmap(ag.grad(loss, 1), (None, 0))(a, b)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < n * a.nbytes / 2
    for got, expected in ((got_a, for_a), (got_b, for_b)):  # sums in another order, which cancel
        assert abs(got - expected).max() < 1e-13 * abs(expected).max()


@pytest.mark.parametrize("sample", [(3,), (2, 3), (4, 1, 3), (2, 1, 1, 3), (1, 0, 3)])
@pytest.mark.parametrize("size", [0, 1, 5])
def test_a_shared_stack_of_matrices_on_either_side(run, sample, size):
    rng = np.random.default_rng(2)
    x, stack = rng.normal(size=(size, *sample)), rng.normal(size=(4, 3, 6))

    def f(x, stack):
        return x @ stack, stack.mT @ (x if x.ndim == 1 else x.mT)

    shapes = [y.shape for y in f(np.ones(sample), stack)]
    for i, got in enumerate(run(ag.vmap(f, (0, None)))(x, stack)):
        close(got, np.reshape([f(one, stack)[i] for one in x], (size, *shapes[i])))
