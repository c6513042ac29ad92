"""A call is whole or nothing, and a function never compiles for ever."""

import copy
import multiprocessing
import pickle
import signal
import types

import numpy as np
import pytest

import autograd as ag
import nn
from autograd.compiler import function


def trainer(sizes, make_optimizer, jit=ag.jit):
    nn.manual_seed(0)
    model = nn.Sequential(nn.Linear(*sizes[:2]), nn.Tanh(), nn.Linear(*sizes[1:]))
    optimizer, steps = make_optimizer(model.parameters()), ag.Value(0.0)

    def step(x):
        optimizer.zero_grad()
        loss = (model(x) ** 2).mean()
        loss.backward()
        optimizer.step()
        steps.data += 1
        return loss

    return types.SimpleNamespace(model=model, optimizer=optimizer, steps=steps, step=jit(step))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize(
    ("sizes", "rows", "window"),
    [((4, 8, 3), 8, 1e-4), ((600, 700, 3), 2, 2e-3), ((300, 400, 3), 64, 2e-3)],
    ids=["one kernel", "threads", "BLAS"],
)
def test_an_interrupt_leaves_a_whole_step_or_none(sizes, rows, window):
    interrupted, calm = (trainer(sizes, nn.optim.Adam) for _ in range(2))
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, sizes[0]))
    interrupted.step(x)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for delay in rng.uniform(1e-6, window, 100):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    interrupted.step(x)
    finally:
        signal.signal(signal.SIGALRM, before)
    while calm.steps.data < interrupted.steps.data:
        calm.step(x)
    for p, q in zip(interrupted.model.parameters(), calm.model.parameters(), strict=True):
        np.testing.assert_array_equal(p.data, q.data)
        np.testing.assert_array_equal(p.grad, q.grad)


def test_an_interrupt_while_tracing_changes_nothing():
    state = types.SimpleNamespace(ready=False, w=ag.Value(1.0))

    def step():
        state.ready, state.w.data = True, 2.0
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ag.jit(step)()
    assert (state.ready, state.w.data) == (False, 1)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_a_signals_handler_is_no_part_of_the_function():
    ticks = []

    def f(x):
        for _ in range(2000):
            x = x + 1
        return x

    before = signal.signal(signal.SIGALRM, lambda *_: ticks.append(len(ticks)))
    signal.setitimer(signal.ITIMER_REAL, 1e-3, 1e-3)
    try:
        assert ag.jit(f)(0.0) == 2000
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert ticks


def restless():
    rng, batch, state = np.random.default_rng(0), np.zeros(3), types.SimpleNamespace(h=0.0)

    def largest(xs):
        return max(xs) + sorted(xs)[3]

    def captured(_):
        return batch + 1

    def recurrent(x):
        state.h = 0.5 * state.h + x
        return state.h

    def fill(i):
        batch[:] = i
        return "x"

    return [
        (largest, lambda i: rng.normal(size=12).tolist(), r"ag\.max.*return max\(xs\)"),
        (lambda context: context.sum(), lambda i: np.ones(i + 1), "padded to a few shapes"),
        (captured, fill, "`batch` changed. Pass it as an argument.*return batch"),
        (recurrent, float, "earlier call kept.*state.h = "),
    ]


@pytest.mark.parametrize("case", range(4))
def test_a_function_that_keeps_needing_variants_runs_plainly(case, monkeypatch):
    monkeypatch.setattr(function, "MAX_CREDIT", 5)
    (f, argument, message), (plain, same_argument, _) = restless()[case], restless()[case]
    compiled = ag.jit(f)
    with pytest.warns(RuntimeWarning, match=f"(?s)keeps needing new traces.*{message}") as warned:
        for i in range(100):
            np.testing.assert_allclose(compiled(argument(i)), plain(same_argument(i)))
    assert len(warned) == 1
    assert compiled.report().traces <= 5


def test_calls_that_are_served_earn_more_traces(monkeypatch):
    monkeypatch.setattr(function, "MAX_CREDIT", 2)
    compiled = ag.jit(lambda x: x + 1)
    for n in range(1, 8):
        for _ in range(function.CALLS_PER_TRACE):
            compiled(np.ones(n))
    assert (compiled.report().traces, compiled.report().plain_calls) == (7, 0)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (nn.optim.SGD, {"lr": 0.1, "momentum": 0.9, "dampening": 0.1, "weight_decay": 0.01}),
        (nn.optim.Adam, {"lr": 0.1, "betas": (0.9, 0.99), "eps": 1e-3, "weight_decay": 0.01}),
        (nn.optim.AdamW, {"lr": 0.1, "betas": (0.9, 0.99), "eps": 1e-3, "weight_decay": 0.1}),
    ],
)
def test_every_number_of_an_optimiser_may_follow_a_schedule(kind, settings):
    runs = [
        trainer((4, 5, 3), lambda ps: kind(ps, **settings), jit) for jit in (ag.jit, lambda f: f)
    ]
    for run in runs:
        for i in range(1, 6):
            run.step(np.eye(4))
            for name, value in settings.items():
                setattr(run.optimizer, name, (np.array(value) / i).tolist())
    for p, q in zip(*(run.model.parameters() for run in runs), strict=True):
        np.testing.assert_allclose(p.data, q.data, rtol=1e-10)
    assert runs[0].step.report().traces == 1


@ag.jit
def square(x):
    return x * x


def test_a_decorated_function_can_be_pickled():
    assert square(2.0) == 4
    assert pickle.loads(pickle.dumps(square)) is copy.deepcopy(square) is square
    assert pickle.loads(pickle.dumps(ag.jit(np.tanh)))(0.0) == 0


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_pool_map_after_threads_have_run():
    large = np.full((2000, 2000), 3.0)
    assert square(large)[0, 0] == 9
    with multiprocessing.get_context("fork").Pool(2) as pool:
        results = pool.map_async(square, [2.0, large]).get(60)
    assert (results[0], results[1][-1, -1]) == (4, 9)
