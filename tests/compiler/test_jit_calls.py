"""A compiled function does what the plain one does, or says why it cannot. Nothing goes stale."""

import copy
import gc
import itertools
import math
import subprocess
import sys
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import special

import autograd as ag
import nn
from autograd import Tensor, Value
from autograd.compiler import function, listing, native

X = np.random.default_rng(0).normal(size=(6, 4))
Y = np.array([0, 1, 2, 2, 1, 0])
SCALE = 2.0


def training(make_optimizer=lambda ps: nn.optim.SGD(ps, 0.1)):
    """The same model twice: with a compiled step, and with a plain one."""
    model = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3))
    made = []
    for model, wrap in ((model, ag.jit), (copy.deepcopy(model), lambda f: f)):  # noqa: B020
        optimizer = make_optimizer(model.parameters())

        def step(x, y, model=model, optimizer=optimizer):
            optimizer.zero_grad()
            loss = ag.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            return loss

        made.append(types.SimpleNamespace(model=model, optimizer=optimizer, step=wrap(step)))
    return made


def assert_same_state(a, b):
    for p, q in zip(a.model.parameters(), b.model.parameters(), strict=True):
        np.testing.assert_allclose(p.data, q.data, rtol=1e-11, atol=1e-13)
        np.testing.assert_allclose(p.grad, q.grad, rtol=1e-11, atol=1e-13)


def test_a_hundred_steps_give_the_same_weights():
    fast, plain = training()
    for _ in range(100):
        assert fast.step(X, Y).item() == pytest.approx(plain.step(X, Y).item(), rel=1e-12)
    assert_same_state(fast, plain)


def test_changes_between_calls_are_seen_without_tracing_again():
    fast, plain = training(lambda ps: nn.optim.Adam(ps, 0.1))
    for i in range(4):
        for run in (fast, plain):
            run.step(X, Y)
            run.optimizer.lr = 0.1 / (i + 2)
            run.model[0].weight.data[0] += 1
            run.model[2].bias.data = [1.0, i, 3.0]
    assert_same_state(fast, plain)
    assert fast.step.report().traces == 1


def test_freezing_and_replacing_layers_is_seen():
    fast, plain = training()
    for run in (fast, plain):
        run.step(X, Y)
        run.model[1] = nn.ReLU()
        run.step(X, Y)
        run.model[0].weight.requires_grad = False
        run.step(X, Y)
    assert fast.model[0].weight.grad is None
    np.testing.assert_allclose(fast.model[0].weight.data, plain.model[0].weight.data)
    np.testing.assert_allclose(fast.model[2].weight.data, plain.model[2].weight.data)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X, np.array([0, 1, 3, 2, 1, 0]), "cross_entropy: label 3 at position 2"),
        (X, np.array([0, 1, 2, 2, 1, -(2**40)]), "cross_entropy: label -1099511627776"),
        (X[:, :3], Y, r"\(6, 3\)"),
        (X, Y[:5], r"cross_entropy.*\(5,\)"),
    ],
)
def test_bad_input_raises_the_plain_error_and_changes_nothing(x, y, message):
    fast, plain = training()
    for run in (fast, plain):
        run.step(X, Y)
        before = run.model.state_dict()
        with pytest.raises(ValueError, match=message):
            run.step(x, y)
        for name, array in run.model.state_dict().items():
            np.testing.assert_array_equal(array, before[name])
        run.step(X, Y)
    assert_same_state(fast, plain)


def test_a_bad_index_on_a_later_call_is_an_index_error():
    table = Tensor(X)
    lookup = ag.jit(lambda rows: table[rows])
    np.testing.assert_array_equal(lookup(np.array([-1, 2])).data, X[[-1, 2]])
    for bad in (6, -7, 2**50):
        with pytest.raises(IndexError, match=str(bad)):
            lookup(np.array([0, bad]))


def test_results_and_graphs_from_earlier_calls_are_left_alone():
    fast, plain = training()
    first = fast.step(X, Y), plain.step(X, Y)
    kept = [run.model[0].weight.grad for run in (fast, plain)]
    graphs = [run.model(X).sum() for run in (fast, plain)]
    for run, graph in zip((fast, plain), graphs, strict=True):
        run.step(X, Y)
        graph.backward()
    assert first[0].item() == pytest.approx(first[1].item())
    np.testing.assert_allclose(*kept)
    assert_same_state(fast, plain)


def test_gradients_accumulate_and_parameters_can_be_arguments():
    def accumulate(w, x):
        (w * x).sum().backward()

    def descend(params, x):
        for p in params:
            p.grad = None
        (params[0] * params[1] * x).sum().backward()
        for p in params:
            p.data -= 0.5 * p.grad

    w, compiled = Tensor([1.0, 2.0]), ag.jit(accumulate)
    for _ in range(3):
        compiled(w, np.array([1.0, 10.0]))
    np.testing.assert_array_equal(w.grad, [3, 30])

    compiled = ag.jit(descend)
    for tied in (False, True, False):
        results = []
        for run in (compiled, descend):
            a = Tensor([1.0, 2.0])
            params = [a, a if tied else Tensor([3.0, 4.0])]
            run(params, 2.0)
            results.append([p.data for p in params])
        np.testing.assert_allclose(*results)


def test_an_argument_that_is_also_captured():
    w, other = Tensor([1.0, 2.0]), Tensor([5.0, 7.0])
    compiled = ag.jit(lambda v: (v * w).sum().backward())
    for v, wanted in ((other, [5, 7]), (w, [2, 4]), (other, [5, 7])):
        w.grad = other.grad = None
        compiled(v)
        np.testing.assert_array_equal(w.grad, wanted)


def test_updates_read_the_old_values():
    a, b, c = Tensor(X[:4]), Tensor(X[2:]), Tensor([1.0, 2.0, 3.0, 4.0])

    def shuffle():
        a.data, b.data, c.data = b.data.T + c.data, a.data * 1, c.data[::-1] + a.data[0]

    want = [t.data.copy() for t in (a, b, c)]
    compiled = ag.jit(shuffle)
    for _ in range(3):
        compiled()
        want = [want[1].T + want[2], want[0], want[2][::-1] + want[0][0]]
    for t, array in zip((a, b, c), want, strict=True):
        np.testing.assert_allclose(t.data, array)


def test_a_micrograd_style_step():
    def make():
        weights = [Value(0.3), Value(-0.2), Value(0.1)]

        def step(x, target, rate):
            for w in weights:
                w.grad = 0.0
            loss = ((weights[0] * x[0] + weights[1] * x[1] + weights[2]).tanh() - target) ** 2
            loss.backward()
            for w in weights:
                w.data -= rate * w.grad
            return loss

        return weights, step

    (fast, step), (plain, plain_step) = make(), make()
    step = ag.jit(step)
    for i in range(5):
        loss = step([1.0 + i, 2.0], 0.5, 0.1 / (i + 1))
        assert type(loss) is Value
        assert loss.data == pytest.approx(plain_step([1.0 + i, 2.0], 0.5, 0.1 / (i + 1)).data)
    assert [(w.data, w.grad) for w in fast] == [pytest.approx((w.data, w.grad)) for w in plain]
    assert step.report().traces == 1


def test_branches_are_guards_and_nothing_is_written_on_the_wrong_path():
    total = Tensor(0.0)

    def halve(x):
        total.data += x
        while x > 1:
            x = x / 2
        return max(x, 0.6)

    compiled = ag.jit(halve)
    assert [compiled(x) for x in (0.7, 3.0, 0.1, 3.5, 0.8)] == [0.7, 0.75, 0.6, 0.875, 0.8]
    assert total.item() == pytest.approx(8.1)
    assert compiled.report().traces == 3
    assert "while x > 1" in compiled.report().reasons[1]


def test_variables_attributes_and_arrays_are_watched(monkeypatch):
    offset, shifts, table = 1.0, [1.0], np.ones(2)
    config = types.SimpleNamespace(power=1, options={"sign": 1})

    def helper(x):
        return x * SCALE * config.options["sign"]

    def f(x):
        return helper(x) ** config.power + offset + sum(shifts) + table + table.max()

    compiled, x = ag.jit(f), np.array([1.0, 2.0])

    def check():
        np.testing.assert_allclose(compiled(x), f(x))

    check()
    monkeypatch.setattr(sys.modules[__name__], "SCALE", 3.0)
    check()
    offset = 5.0
    check()
    assert compiled.report().reasons[-1] == "`offset` changed"
    for change in (
        lambda: shifts.append(4.0),
        lambda: table.__setitem__(0, 9.0),
        lambda: setattr(config, "power", 2),
        lambda: config.options.update(sign=-0.5),
    ):
        change()
        check()


def test_methods_and_modules():
    class Scaler:
        def __init__(self, k):
            self._k = k

        @property
        def k(self):
            return self._k

        @ag.jit
        def apply(self, x):
            return self.k * x

    a, b = Scaler(2), Scaler(3)
    assert (a.apply(1.0), b.apply(1.0)) == (2, 3)
    a._k = 7
    assert a.apply(1.0) == 7

    model = nn.Sequential(nn.Linear(4, 50), nn.Dropout(0.5))
    compiled = ag.jit(model)
    assert not np.array_equal(compiled(X).data, compiled(X).data)
    model.eval()
    np.testing.assert_allclose(compiled(X).data, model(X).data)


def test_randomness_and_counters_are_errors():
    rng, ticks, calls, losses = np.random.default_rng(0), itertools.count(), 0, []

    def warm_up(x):
        nonlocal calls
        calls += 1
        return x if calls < 100 else 2 * x

    for f in (
        lambda x: x + np.random.rand(),
        lambda x: x if rng.random() < 0.999 else -x,
        lambda x: x + next(ticks),
        warm_up,
        lambda x: losses.append(x * x),
    ):
        with pytest.raises(TypeError, match=r"(?s)jit: the function.*test_jit_calls.py, line"):
            ag.jit(f)(1.0)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: math.exp(x.sum().item()),
        lambda x: int((x * 2).data[0]),
        lambda x: float(x.detach()[0]),
        lambda x: math.exp(x.detach()[0]),
        lambda x: X[x.argmax(keepdims=True)],
    ],
)
def test_leaving_the_trace_is_an_error_that_names_the_line(f):
    with pytest.raises(TypeError, match=r"(?s)traced value.*line \d+: lambda x"):
        ag.jit(f)(Tensor([1.0, 2.0]))


def test_changing_an_argument_in_place_is_refused():
    def f(x):
        x += 1
        return x

    x = np.ones(2)
    with pytest.raises(TypeError, match="a = a \\+ b"):
        ag.jit(f)(x)
    np.testing.assert_array_equal(x, 1)


def test_arguments_as_people_hold_them():
    def f(x, y, reduction="sum"):
        return {"loss": ag.cross_entropy(x, y, reduction=reduction), "kind": reduction}

    compiled = ag.jit(f)
    for x, y in [
        (X, Y),
        (np.asfortranarray(X), Y[::-1]),
        (X[::2], Y[:3]),
        (X.astype(np.float32), Y.astype(np.uint8)),
        (X.astype(">f8"), Y.astype(float)),
        (pd.DataFrame(X), pd.Series(Y)),
        (X.tolist(), Y.tolist()),
        (X.tolist(), Y[::-1].tolist()),
    ]:
        assert compiled(x, y) == {"loss": pytest.approx(f(x, y)["loss"], rel=1e-6), "kind": "sum"}
    assert compiled(X, Y, reduction="mean")["loss"] == pytest.approx(ag.cross_entropy(X, Y))


def test_an_integer_that_keeps_changing_is_traced():
    scale = ag.jit(lambda x, i: x * i + i // 2)
    for i in range(100):
        np.testing.assert_allclose(scale(X, i), X * i + i // 2)
    assert scale.report().traces == 2
    repeat = ag.jit(lambda x, n: sum(x.sum(n % 2) for _ in range(n)))
    for n in (1, 2, 3, 2):
        np.testing.assert_allclose(repeat(X, n), n * X.sum(n % 2))


def test_a_mask_may_select_another_number_of_entries():
    compiled = ag.jit(ag.value_and_grad(lambda x: (x[x > 0] ** 2).sum()))
    for x in ([-1.0, -2.0, -3.0], [1.0, -2.0, 3.0], [-1.0, 2.0, 3.0], [1.0, 2.0, 3.0]):
        value, gradient = compiled(np.array(x))
        assert value == (np.maximum(x, 0) ** 2).sum()
        np.testing.assert_array_equal(gradient, 2 * np.maximum(x, 0))


def test_what_cannot_be_inlined_is_called_between_kernels():
    erf = ag.custom_op(special.erf, lambda g, out, x: g * 2 / math.sqrt(math.pi) * np.exp(-x * x))
    opaque = ag.custom_op(
        lambda x: np.array([math.exp(v) for v in x.ravel()]).reshape(x.shape),
        lambda g, out, x: np.asarray(g) * np.asarray(out),
    )

    def f(x):
        value, gradient = ag.value_and_grad(lambda x: (opaque(erf(2 * x)) * x).sum())(x)
        return value, np.sort(gradient, axis=0).cumsum(1), np.linalg.svd(x)[1]

    compiled = ag.jit(f)
    for x in (X, X + 1):
        for got, want in zip(compiled(x), f(x), strict=True):
            np.testing.assert_allclose(got, want)
    assert compiled.report().traces == 1
    assert "in NumPy" in repr(compiled.report())


def test_gradients_through_a_compiled_call():
    square = ag.jit(lambda x: (x * x).sum())
    np.testing.assert_array_equal(ag.grad(square)(X), 2 * X)
    np.testing.assert_array_equal(ag.jit(ag.grad(square))(X), 2 * X)
    x = Tensor(X)
    with pytest.raises(RuntimeError, match="inside the compiled function"):
        (square(x) + x.sum()).backward()
    assert x.grad is None
    with ag.no_grad():
        assert not square(x).requires_grad


def test_limits(monkeypatch):
    monkeypatch.setattr(function, "MAX_VARIANTS", 3)
    compiled = ag.jit(lambda x: x + 1)
    for n in (1, 2, 3):
        compiled(np.ones(n))
    with pytest.warns(RuntimeWarning, match="keeps needing new traces"):
        np.testing.assert_array_equal(compiled(np.ones(4)), [2] * 4)
    np.testing.assert_array_equal(compiled(np.ones(2)), 2)

    def endless(x):
        while True:
            x = x + 1

    monkeypatch.setattr(listing, "MAX_INSTRUCTIONS", 1000)
    with pytest.raises(TypeError, match="more than 1,000 ops"):
        ag.jit(endless)(1.0)


def test_calls_from_two_threads():
    w = Tensor(np.ones((300, 300)))
    compiled = ag.jit(lambda x, k: ag.softmax(w * x) * k)

    def work(k):
        x = np.linspace(0, k, 300)
        want = (ag.softmax(w * x) * k).data  # plainly, while the other thread may be tracing
        return all(np.allclose(compiled(x, k).data, want) for _ in range(50))

    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(work, [1.0, 2.0, 3.0, 4.0]))


def test_dropping_a_function_frees_its_code_and_what_it_captured():
    ag.jit(abs)(1.0)  # the code that checks the state is made once, and stays
    gc.collect()
    before = len(native._compiled)
    model = nn.Linear(4, 37)
    compiled = ag.jit(model)
    compiled(X)
    assert len(native._compiled) == before + 1
    alive = weakref.ref(model)
    del model, compiled
    gc.collect()
    assert alive() is None
    assert len(native._compiled) == before


def test_without_llvmlite_only_jit_is_missing():
    script = """
import sys
sys.modules["llvmlite"] = None
import autograd as ag, nn
print(ag.grad(ag.sigmoid)(0.0))
ag.jit(abs)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "0.25\n"
    assert "glassgrad[jit]" in done.stderr
