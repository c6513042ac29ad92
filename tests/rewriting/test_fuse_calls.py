"""`fuse` round the functions that people write: their arguments, results, modes and effects."""

import copy
import dataclasses
import gc
import math
import pickle
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd as ag
import nn
from autograd import Tensor, Value, exp, log
from autograd.group import group_of
from autograd.node import topological_order
from autograd.rewriting import plain, rewrite


def softplus(z):
    return log(1 + exp(z))


def bce(z, t):
    p = 1 / (1 + exp(-z))
    loss = -(t * log(p) + (1 - t) * log(1 - p))
    return ag.mean(loss)


@ag.fuse
def decorated(z):
    return softplus(z)


SQUARE = np.array([[0.5, -1.0], [2.0, 0.25]])
LOOKALIKES = [
    lambda z: 1 / (2 + exp(-z)),
    lambda z: 1 / (1 + exp(-z) + 1e-30),
    lambda z: 1 / (np.ones(2) + exp(-z)),
    lambda z: exp(z) / exp(z).sum(1),
    lambda z: exp(z) / exp(z).sum(0)[:, None],
    lambda z: exp(z) / (exp(z).sum(1, keepdims=True) + 1e-30),
    lambda z: exp(z) / exp(2 * z).sum(1, keepdims=True),
    lambda z: exp(z) / exp(z.detach()).sum(1, keepdims=True),
    lambda z: exp(z[[1, 0], [0, 1]]) / exp(z).sum(1),
    lambda z: z - ag.logsumexp(z, 1),
    lambda z: ag.logsumexp(z, 1, keepdims=True) - z[np.arange(2), [0, 1]],
    lambda z: log(ag.softmax(z) + 1e-30),
    lambda z: log(ag.clip(ag.sigmoid(z), 1e-7, 1)),
    lambda z: log(1 + z * z + 1e-30),
    lambda z: log((1 - ag.sin(z)) + z * z),
    lambda z: log(1 + ag.cos(z) + z * z),
    lambda z: 1 + z - ag.sigmoid(z),
    lambda z: exp(z) - 1.0000000000000002,
    lambda z: ag.softplus(z) + 2 * z,
    lambda z: (z**2).mean(0) - z.mean(1) ** 2,
    lambda z: (z**2).mean(1) - z.mean(1, keepdims=True) ** 2,
    lambda z: (z**2).sum(1) / 3 - (z.sum(1) / 3) ** 2,
    lambda z: 1 - ag.tanh(z) * ag.tanh(2 * z),
]


@pytest.mark.parametrize("f", LOOKALIKES)
def test_a_lookalike_is_left_alone(f):
    made = []
    fused = ag.fuse(lambda z: made.append(f(z)) or made[0])
    assert fused(Tensor(SQUARE)) is made[0] and not fused.report().names


@pytest.mark.parametrize("one", [1.0, np.ones(2), np.array(1.0)])
def test_an_argument_that_happens_to_be_one_is_no_constant(one):
    f = ag.jit(ag.fuse(lambda z, c: 1 / (c + exp(-z))))
    for z in (np.array([0.5, 2.0]), Tensor([0.5, 2.0])):
        for c in (one, 3 * one):
            assert_allclose(ag.as_operand(f(z, c)).tolist(), 1 / (c + np.exp([-0.5, -2])))
    on_values = ag.jit(ag.fuse(lambda z, c: (c + z.exp()).log()))
    assert on_values(Value(0.0), 1.0).data == math.log(2)
    assert on_values(Value(0.0), 3.0).data == math.log(4)


def test_weights_that_happen_to_be_complements_are_checked_on_each_call():
    def f(z, a, b):
        return ag.sum(a * log(ag.sigmoid(z)) + b * log(ag.sigmoid(-z)))

    compiled, z = ag.jit(ag.fuse(f)), np.array([0.5, -2.0])
    for a, b in [([1, 0], [0, 1]), ([1, 0], [1, 1])]:
        assert_allclose(compiled(z, np.array(a), np.array(b)), f(z, np.array(a), np.array(b)))


@pytest.mark.parametrize(
    "z",
    [
        1000.0,
        np.float32(1000),
        np.array([1000.0]),
        np.array([1000], np.float32),
        Value(1000.0),
        Value(1000.0).detach(),
        Tensor(1000.0),
        Tensor(np.float32([1000])),
        Tensor([1000.0], requires_grad=False),
    ],
    ids=repr,
)
def test_the_result_is_of_the_kind_that_it_was(z):
    for f in (softplus, lambda z: log(exp(z) + exp(0 * z)), lambda z: 2 * bce(z, 0) / 2):
        with np.errstate(all="ignore"):
            got, was = ag.fuse(f)(z), f(z)
        assert isinstance(was, type(got)) and np.shape(got) == np.shape(was)
        assert getattr(got, "dtype", float) == getattr(was, "dtype", float)
        assert getattr(got, "requires_grad", None) == getattr(was, "requires_grad", None)
        assert np.all(got == 1000)


def test_float32_meets_float64_as_it_did():
    z, t = Tensor(np.float32([100, -3])), np.array([0.0, 0.3])
    loss = ag.fuse(bce)(z, t)
    loss.backward()
    assert loss.dtype == np.float64 and z.grad.dtype == np.float32
    assert_allclose(z.grad, (ag.sigmoid(z.data) - t) / 2, 1e-6)


def test_empty_arrays_and_lists_of_floats():
    assert ag.fuse(softplus)(Tensor(np.zeros((0, 3)))).shape == (0, 3)
    assert ag.fuse(lambda z: log(exp(z).sum(1)))(np.zeros((2, 0))).tolist() == [-np.inf] * 2
    assert ag.fuse(lambda zs: log(sum(map(exp, zs))))([1000.0, 0.0]) == 1000
    assert ag.fuse(softplus)([1000.0, 2000.0]).tolist() == [1000, 2000]


@dataclasses.dataclass(frozen=True)
class Outcome:
    loss: Tensor
    note: str


def test_nested_results():
    def f(z, v):
        y = softplus(z)
        return {
            "a": [y, (y, "text")],
            "b": Outcome(2 * y, "x"),
            "c": np.array([softplus(v)]),
            "z": z,
        }

    z = Tensor([1000.0])
    out = ag.fuse(f)(z, v=Value(1000.0))
    assert out["a"][0] is out["a"][1][0] and out["a"][1][1] == "text" and out["z"] is z
    assert out["a"][0].item() == out["b"].loss.item() / 2 == out["c"][0].data == 1000


def test_parameters_that_it_closes_over_with_and_without_grad():
    w = Tensor([[1000.0]])
    fused = ag.fuse(lambda x: softplus(x @ w).sum() + softplus(w).sum())
    fused(np.ones((1, 1))).backward()
    assert w.grad.item() == 2
    with ag.no_grad():
        out = fused(np.ones((1, 1)))
    assert out.item() == 2000 and not out.requires_grad
    w.requires_grad = False
    out = ag.fuse(lambda x: softplus(x @ w))(np.ones((1, 1)))
    assert isinstance(out, Tensor) and out.item() == 1000 and not out.requires_grad


def test_a_module_and_a_method():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(1, 1)

        @ag.fuse
        def forward(self, x):
            return softplus(self.layer(x))

    model = Model()
    model.layer.weight.data, model.layer.bias.data = 1.0, 0.0
    for f in (model, ag.fuse(model), ag.jit(model), copy.deepcopy(model)):
        assert f(np.array([[1000.0]])).item() == 1000
    assert model.forward.report().names == ["softplus"]


def test_a_layer_after_a_replacement_keeps_its_group():
    layer = nn.Linear(1, 1)
    out = ag.fuse(lambda x: layer(softplus(x)))(Tensor([[1000.0]]))
    assert group_of(out).owner is layer and out.inputs[0] in group_of(out).inputs


def test_an_inner_no_grad_or_detach_still_stops_the_gradient():
    def f(z):
        with ag.no_grad():
            fixed = softplus(z)
        return softplus(z) * fixed + softplus(z).detach()

    z = Tensor(2.0)
    ag.fuse(f)(z).backward()
    assert_allclose(z.grad, ag.sigmoid(2.0) * ag.softplus(2.0))


WRAPPERS = {
    "grad(fuse)": lambda f: ag.grad(ag.fuse(f)),
    "fuse(grad)": lambda f: ag.fuse(ag.grad(f)),
    "jit(grad(fuse))": lambda f: ag.jit(ag.grad(ag.fuse(f))),
    "jit(fuse(grad))": lambda f: ag.jit(ag.fuse(ag.grad(f))),
    "grad(jit(fuse))": lambda f: ag.grad(ag.jit(ag.fuse(f))),
    "fuse(jit(grad))": lambda f: ag.fuse(ag.jit(ag.grad(f))),
    "grad(fuse(jit))": lambda f: ag.grad(ag.fuse(ag.jit(f))),
    "grad(fuse(fuse))": lambda f: ag.grad(ag.fuse(ag.fuse(f))),
}


@pytest.mark.parametrize("derivative", WRAPPERS.values(), ids=WRAPPERS)
def test_derivatives_in_any_nesting(derivative):
    def f(z):
        return bce(z, 1.0)

    tiny = math.exp(-40)
    assert_allclose(derivative(f)(40.0), -tiny, 1e-14)
    assert_allclose(derivative(f)(np.array([40.0, -800.0])), [-tiny / 2, -0.5], 1e-14)
    assert_allclose(ag.grad(derivative(f))(40.0), tiny, 1e-14)
    assert_allclose(derivative(ag.grad(ag.fuse(f)))(40.0), tiny, 1e-14)


@pytest.mark.parametrize("nest", [lambda f: ag.fuse(ag.vmap(f)), lambda f: ag.vmap(ag.fuse(f))])
def test_vmap_in_either_nesting(nest):
    z, t = np.array([[1000.0], [-1000.0]]), np.array([[0.0], [1.0]])
    losses = nest(bce)(z, t)
    assert type(losses) is np.ndarray and losses.tolist() == [1000, 1000]
    assert nest(ag.grad(bce))(z, t).tolist() == [[1], [-1]]
    nest(bce)(tracked := Tensor(z), t).sum().backward()
    assert tracked.grad.tolist() == [[1], [-1]]


def test_an_inner_derivative_stays_apart_from_the_outer_variable():
    def f(x):
        y = softplus(x)
        return ag.grad(lambda u: log(exp(u) + exp(y)) * softplus(x))(y)

    assert_allclose(ag.value_and_grad(ag.fuse(f))(0.3), ag.value_and_grad(f)(0.3))


def test_the_checks_accept_a_fused_function():
    def f(z, t):
        e = exp(z)
        return bce(z, t) + (log(1 - ag.tanh(z) ** 2) + log(1 - e / e.sum()) + log(1 - 1 / e)).sum()

    fused = ag.fuse(f)
    assert ag.gradcheck(fused, [0.5, 2.0], [0.25, 0.5], order=2)
    assert {"binary cross-entropy", "log(1 - tanh²)", "softmax"} <= set(fused.report().names)
    assert ag.compare(ag.fuse(softplus), ag.softplus, [1000.0, -50.0])


@pytest.mark.parametrize("compiled", [lambda f: f, ag.jit], ids=["plain", "jit"])
def test_a_whole_training_step(compiled):
    def trained(loss_of, wrap):
        w = Tensor([900.0, -1.0])

        def step(x, t, rate):
            w.grad = None
            loss = loss_of(x @ w, t)
            loss.backward()
            w.data -= rate * w.grad
            return loss

        step = wrap(step)
        losses = [step(SQUARE, np.array([0.0, 1.0]), rate).item() for rate in (1.0, 50.0, 2.0)]
        return [*losses, *w.data]

    want = trained(ag.binary_cross_entropy_with_logits, lambda f: f)
    assert_allclose(trained(bce, lambda f: compiled(ag.fuse(f))), want)


def test_an_update_under_an_outer_no_grad():
    def update(p):
        p -= 1.0

    w = Tensor([3.0])
    with ag.no_grad():
        ag.fuse(update)(w)
    assert w.item() == 2


def test_under_no_grad_the_function_does_not_notice_the_recording():
    def f(w):
        return ag.is_grad_enabled(), float(w * 2), ag.grad(softplus)(w), softplus(w).requires_grad

    with ag.no_grad():
        assert ag.fuse(f)(Value(1000.0))[:3] == (False, 2000, 1)


def test_an_untracked_tensor_is_still_the_callers_own():
    def f(count, x):
        with ag.no_grad():
            count += 1.0
        count.data *= 2
        count[0] = 7.0
        x.requires_grad = True
        softplus(x).sum().backward()
        return x.grad

    count, x = (Tensor([1.0, 1000.0], requires_grad=False) for _ in range(2))
    assert ag.fuse(f)(count, x)[1] == 1 == x.grad[1] and count.tolist() == [7, 2002]


@pytest.mark.parametrize("compiled", [lambda f: f, ag.jit], ids=["plain", "jit"])
def test_arrays_of_whole_numbers_as_logits_and_as_labels(compiled):
    def f(z, y):
        q = np.exp(z) / np.exp(z).sum(1, keepdims=True)
        return q, -np.log(q[np.arange(len(y)), y]), bce(z[:, 0], y), y * 2, y.max()

    fused = ag.fuse(f)
    q, losses, binary, twice, top = compiled(fused)(np.array([[1000, 0], [0, 0]]), np.array([1, 0]))
    assert q.tolist() == [[1, 0], [0.5, 0.5]] and losses.tolist() == [1000, math.log(2)]
    assert (
        binary == math.log(2) / 2 and twice.dtype == int and twice.tolist() == [2, 0] and top == 1
    )
    assert fused.report().names == ["softmax", "cross-entropy", "binary cross-entropy"]


@pytest.mark.parametrize("normalised", [True, False])
def test_a_label_that_is_looked_up_under_jit(normalised):
    zs = [Value(1000.0), Value(0.0), Value(-5.0)]

    def f(labels):
        top = ag.max(z.data for z in zs)
        es = [(z - top).exp() for z in zs]
        total = sum(es)
        if normalised:
            return -ag.lookup([e / total for e in es], labels[0]).log()
        return -(ag.lookup(es, labels[0]) / total).log()

    compiled = ag.jit(ag.fuse(f))
    assert [compiled([k]).data for k in (1, 2, 0, -1)] == [1000, 1005, 0, 1005]
    assert compiled.report().traces == 1


def test_data_that_is_assigned_on_the_way():
    def f(w):
        top = exp(w)
        w.data = w.data + 1
        return top / (1 + exp(w)) + softplus(w) * w

    for make in (Value, Tensor):
        a, b = make(0.5), make(0.5)
        got, want = ag.fuse(f)(a), f(b)
        got.backward(), want.backward()
        assert_allclose([got.item(), a.grad], [want.item(), b.grad])


def test_plain_arguments_can_do_what_they_did():
    def f(x, rate, log_book, settings):
        scores = x.copy()
        scores -= np.max(scores, axis=1, keepdims=True)
        p = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
        x *= 2
        x[0][1] += math.sqrt(rate)
        turned, flat, some = x.T, x.flatten(), x[[0], [1]]
        turned -= 3
        flat += 1
        some += 1
        log_book.append(rate * 2)
        settings["rate"] = rate // 2
        extra = np.percentile(x, 30) + x.astype(int).max() + len({rate}) + (rate == 4.0)
        extra += np.exp(rate).sum() + np.isnan(np.array([rate, rate])).sum()
        return -np.log(p).sum() + extra, x.flags.c_contiguous, f"{rate:.1f} {rate}"

    mine, theirs = ((SQUARE.copy(), 4.0, [1.0], {"rate": 4.0}) for _ in range(2))
    got, want = ag.fuse(f)(*mine), f(*theirs)
    assert got[0] == pytest.approx(want[0]) and got[1:] == want[1:]
    assert (mine[0] == theirs[0]).all() and mine[2:] == theirs[2:] == ([1.0, 8.0], {"rate": 2.0})
    assert type(mine[2][0]) is type(mine[2][1]) is float


def test_an_epsilon_that_is_an_argument_still_keeps_the_log_finite():
    def f(x, eps):
        return log(1 + x + eps)

    x = Tensor(np.float32([-1]))
    assert ag.fuse(f)(x, 1e-8).item() == f(x, 1e-8).item() == pytest.approx(math.log(1e-8))


CHANGES_IN_PLACE = [
    lambda d: np.fill_diagonal(d, 0),
    lambda d: np.putmask(d, d > 0, 0),
    lambda d: np.add.at(d, [0, 0], 1),
    lambda d: np.put_along_axis(d, np.zeros((4, 1), int), 7, 1),
    lambda d: np.clip(d, 0, 1, d),
    lambda d: np.exp(d, out=d),
    lambda d: np.copyto(d.T[1], 2),
    lambda d: np.asarray(d).fill(3),
    lambda d: d.sort(0),
    lambda d: d.flat.__setitem__(slice(None, None, 5), -1),
    lambda d: d.__setitem__(1, d[0]) or d.__setitem__(2, d[1]),
    lambda d: d.__ifloordiv__(2),
    lambda d: d.__imatmul__(d),
    lambda d: d[1:].__isub__(d[0]),
    lambda d: (+d).fill(0),
    lambda d: d[[0, 1]].fill(0),
    lambda d: np.random.default_rng(0).shuffle(d),
]


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("change", CHANGES_IN_PLACE)
@pytest.mark.parametrize("make", [lambda x: x, lambda x: x @ x.T], ids=["argument", "result"])
def test_a_change_in_place_reaches_the_array_its_views_and_the_caller(change, make):
    def f(x):
        d = make(x)
        row, turned = d[1], d.T
        change(d)
        return d[1, 1] * 1, row[..., 1] * 1, d[[1, 2]] * 1, row * 1, softplus(turned), d

    mine, theirs = (np.random.default_rng(0).normal(size=(4, 4)) / 2 for _ in range(2))
    for got, want in zip((*ag.fuse(f)(mine), mine), (*f(theirs), theirs), strict=True):
        assert_allclose(got, want, atol=1e-14)


@pytest.mark.parametrize("outer", [lambda f: f, ag.jit], ids=["plain", "jit"])
def test_a_formula_is_found_through_steps_in_place(outer):
    def f(z):
        e = np.exp(z)
        e += 1
        first = z * 1
        first[0] = 2000
        return np.log(e) + np.log(1 + np.exp(first))

    fused = outer(ag.fuse(f))
    for z in (1000.0, 900.0):
        assert fused(np.full(2, z)).tolist() == [z + 2000, 2 * z]


def test_a_loop_over_an_argument_reads_each_row_once(monkeypatch):
    sizes = []
    same = plain.same_numbers
    monkeypatch.setattr(plain, "same_numbers", lambda a, b: sizes.append(a.size) or same(a, b))
    x = np.ones((200, 50))
    ag.fuse(lambda x: [x[i].sum() + x[i, 0] + x[[i]] for i in range(len(x))])(x)
    assert x.size <= sum(sizes) < 20 * x.size


def test_a_float_argument_is_a_key_as_its_number_is():
    assert ag.fuse(lambda rate, x: {0.5: 1}.get(rate, 0) + len(set(x)))(0.5, np.ones(3)) == 2


def test_the_report_uses_the_users_names():
    weights = Tensor(SQUARE)

    def loss(inputs, labels):
        logits = inputs @ weights
        e = exp(logits)
        probs = e / e.sum(0)
        return bce(-logits, labels) + softplus(inputs * 2).sum(), probs

    fused = ag.fuse(loss)
    assert repr(fused.report()) == "loss has not been called yet."
    fused(SQUARE, np.eye(2))
    assert [(r.result, r.after) for r in fused.report().repairs] == [
        ("probs", "softmax(logits, axis=0)"),
        (None, "binary_cross_entropy_with_logits(-logits, labels)"),
        (None, "softplus(inputs * 2)"),
    ]
    assert "was  exp(logits) / sum(exp(logits), axis=0)" in repr(fused.report())
    assert "why  exp overflows" in repr(fused.report()) and sys.getprofile() is None


def test_a_label_stays_text_and_stays_on_its_node():
    def f(z):
        y = 2 * softplus(z)
        y.label = "y"
        return y

    fused = ag.fuse(f)
    assert fused(Value(1.0, label="<b>")).label == "y"
    assert "softplus(&lt;b&gt;)" in fused.report()._repr_html_()


def test_errors_pass_through_and_leave_no_mode_behind():
    with pytest.raises(TypeError, match="fuse: expected a function, got float"):
        ag.fuse(1.0)
    with pytest.raises(ZeroDivisionError):
        ag.fuse(lambda z: 1 // 0)(1.0)
    with pytest.raises(TypeError, match="missing 1 required"):
        ag.fuse(softplus)()
    z = Value(1000.0)
    softplus(z).backward()
    assert math.isnan(z.grad) and sys.getprofile() is None


def test_it_can_be_pickled():
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    assert pickle.loads(pickle.dumps(ag.fuse(softplus)))(1000.0) == 1000


def test_no_graph_is_kept_or_left_to_the_collector():
    def f(z, x):
        h = z * x
        seen.append(weakref.ref(h.record.out))
        return bce(h, x) - log(exp(h[0]) / sum(exp(h)))

    fused, seen = ag.fuse(f), []
    fused(Tensor([1.0, 2.0]), np.ones(2))
    gc.disable()
    try:
        fused(Tensor([1.0, 2.0]), np.ones(2))
        assert seen[1]() is None
    finally:
        gc.enable()


def calls_made(f, n):
    count = 0

    def on_call(frame, event, _):
        nonlocal count
        count += event == "call"

    zs = list(map(Value, np.linspace(-1, 1, n).tolist()))
    fused = ag.fuse(f)
    fused(zs[:3])
    sys.setprofile(on_call)
    try:
        fused(zs)
    finally:
        sys.setprofile(None)
    assert fused.report().names
    return count


def entropy(zs):
    es = [z.exp() for z in zs]
    total = sum(es)
    return sum((e / total) * (e / total).log() for e in es)


def running_totals(zs):
    totals = [zs[0].exp()]
    for z in zs[1:]:
        totals.append(totals[-1] + z.exp())
    return [total.log() for total in reversed(totals)]


def long_loss(zs):
    loss = 0
    for z in zs:
        loss = loss - 0.25 * log(ag.sigmoid(z)) - 0.75 * log(1 - ag.sigmoid(z)) + z * z
    return loss


@pytest.mark.parametrize("f", [entropy, running_totals, long_loss])
def test_the_work_is_linear_in_the_graph(f):
    assert calls_made(f, 100) < 2.3 * calls_made(f, 50)


def test_a_deep_chain_and_a_doubling_one():
    def f(z):
        y = softplus(z)
        for _ in range(3000):
            y = y + 1.0
        x = exp(0 * z)
        for _ in range(60):
            x = x + x
        return y, log(x)

    y, x = ag.fuse(f)(Value(1000.0))
    assert y.data == 4000 and x.data == pytest.approx(60 * math.log(2))


def test_rewrite_shares_what_it_can_and_leaves_the_old_graph():
    w = Tensor([1000.0])
    z = 2 * w
    old, other = softplus(z).sum(), z * z
    (new, same), (found,) = rewrite([old, other])
    assert same is other and old.item() == math.inf and new.item() == 2000
    assert [str(x.op) for x in topological_order([new])] == ["None", "mul", "softplus", "sum"]
    assert found.name == "softplus" and found.bound["z"].node is z and found.node is old.inputs[0]
