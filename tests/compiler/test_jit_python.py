"""Ordinary Python around the arithmetic. Each program runs twice: plainly, and with `ag.jit`."""

import collections
import copy
import functools
import types

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import Tensor
from autograd.operands.tree import leaves

X = np.array([1.0, 2.0, 3.0])


def same(program):
    def test():
        for got, want in zip(leaves(program(ag.jit)), leaves(program(lambda f: f)), strict=True):
            got, want = (np.asarray(x.data if isinstance(x, Tensor) else x) for x in (got, want))
            assert got.dtype == want.dtype
            np.testing.assert_allclose(got, want, rtol=1e-6)

    return test


def around(change, f):
    before = f(X)
    change()
    after = f(X)
    assert not np.array_equal(ag.Tensor(before, False).data, ag.Tensor(after, False).data)
    return before, after


@same
def test_a_size_that_depends_on_the_numbers(jit):
    mean = jit(ag.grad(lambda w, mask: w[mask].mean()))
    count = jit(lambda y: len(np.unique(y)))
    return mean(X, X > 2), mean(X, X > 0), count(X), count(0 * X)


@same
def test_integers_as_keys_and_in_text(jit):
    rates = {0: 1.0, 1: 0.5, "h0": 3.0, "h1": 4.0, "h2": 5.0}
    f = jit(lambda x, i: x * rates.get(i, 0.1) * rates[f"h{i}"] + (i in {2, 3}))
    cube = jit(lambda n: n * n * n / 2)
    return [f(X, i) for i in range(3)], [cube(n) for n in (1, 2, 3_000_000)]


@same
def test_isinstance_takes_the_plain_path(jit):
    f = jit(lambda x, s: x * s if isinstance(x, np.ndarray) and isinstance(s, float) else x)
    return f(X, 2.0)


@same
def test_assignment_leaves_the_old_array_and_an_update_changes_it(jit):
    w, v = Tensor(X), Tensor(X)
    v.grad = X

    def step():
        w.data = w.data - 1
        v.data -= 1
        v.grad *= 0.5

    step, held = jit(step), []
    for _ in range(3):
        held += [w.data, v.data, v.grad]
        step()
    return held


@same
def test_weights_can_be_put_back(jit):
    w = Tensor(X)

    def probe():
        old = w.data
        w.data = old * 1
        w.data += 1
        loss = (w * w).sum()
        w.data = old
        return loss

    probe = jit(probe)
    return probe(), probe(), w


@same
def test_redefined_code_is_seen(jit):
    class Net:
        def forward(self, x):
            return 2 * x

    def helper(x):
        return x + 1

    net = Net()
    f = jit(lambda x: helper(net.forward(x)))
    return [
        around(lambda: setattr(Net, "forward", lambda self, x: 3 * x), f),
        around(lambda: setattr(net, "forward", lambda x: 4 * x), f),
        around(lambda: setattr(helper, "__code__", (lambda x: x + 5).__code__), f),
    ]


@same
def test_state_reached_in_roundabout_ways_is_seen(jit):
    class Stack(list):
        gain = 1.0

        def scaled(self, x, k):
            return x * self.gain * k

        doubled = functools.partialmethod(scaled, k=2.0)

    config, stack, table = types.SimpleNamespace(w0=1.0), Stack(), collections.UserDict(k=1.0)
    names = np.array(["abc"] * 5000)

    def f(x):
        return stack.doubled(x) * getattr(config, f"w{0}") * getattr(config, "extra", table["k"])

    compiled = jit(lambda x: f(x) * len(names))
    return [
        around(lambda: setattr(stack, "gain", 3.0), compiled),
        around(lambda: setattr(config, "w0", 5.0), compiled),
        around(lambda: table.update(k=7.0), compiled),
        around(lambda: setattr(config, "extra", 11.0), compiled),
    ]


@same
def test_thawing_a_parameter_that_was_passed_over(jit):
    params = [Tensor(X), Tensor(X, requires_grad=False)]
    f = jit(lambda x: sum((p * x).sum() for p in params if p.requires_grad))
    return around(lambda: setattr(params[1], "requires_grad", True), f)


@same
def test_a_copied_trainer_trains_the_copy(jit):
    class Trainer:
        def __init__(self):
            self.w, self.step = Tensor(X), jit(self._step)

        def _step(self):
            self.w.data -= 1.0

    first = Trainer()
    first.step()
    second = copy.deepcopy(first)
    second.step()
    return first.w, second.w


@same
def test_numpy_scalars_promote_as_they_do_plainly(jit):
    single = X.astype(np.float32)
    w = Tensor(single)
    f = jit(lambda x, decay, d: (w * decay / x.std(), w / np.sqrt(d), single * np.sqrt(d)))
    return f(X, np.float64(0.1), 2.0)


@same
def test_arrays_made_inside_can_be_changed_in_place(jit):
    def f(x):
        total, flat, mask, kernel, blurred = np.zeros_like(x), x.flatten(), x > 1, np.zeros(2), []
        total += x
        total[0] = x[2]
        flat -= 1
        alias = mask
        mask &= x < 3
        for i in range(2):
            kernel[i] = 1
            blurred.append(np.convolve(x, kernel))
        return total, flat, alias, blurred, x.sum(0, np.float32), np.linalg.norm(x[None], 2)

    return jit(f)(X)


@same
def test_a_whole_optimisation_inside(jit):
    def f(x):
        w = Tensor(x)
        optimizer = nn.optim.Adam([w], lr=0.1)
        for _ in range(2):
            optimizer.zero_grad()
            (w * w).sum().backward()
            optimizer.step()
        return w

    return jit(f)(X)


def test_steps_that_set_the_mode_are_traced_twice_at_most():
    model = nn.Sequential(nn.Dropout(0.5))
    train, evaluate = ag.jit(lambda x: model.train()(x)), ag.jit(lambda x: model.eval()(x))
    for _ in range(6):
        assert (train(np.ones(99)) == 0).any()
        assert model[0].training
        assert (evaluate(np.ones(99)) == 1).all()
        assert not model[0].training
    for step in (train, evaluate):
        assert step.report().traces <= 2 and not step.report().plain_calls


def refusals():
    state, rates, queue = types.SimpleNamespace(t=0), iter([1.0] * 9), collections.deque([1.0] * 9)
    w = Tensor(X)

    def warm_up(x):
        t = state.t = state.t + 1
        return x * (t > 100)

    def update(params):
        params["w"] = params["w"] - 1

    def swallow(x):
        try:
            return x * float(x[0])
        except TypeError:
            return x

    def fall_back(a):
        try:
            return np.linalg.cholesky(a)
        except np.linalg.LinAlgError:
            return 0 * a

    def through_a_view():
        first, _ = np.split(w.data, [1])
        first *= 0

    def aliased(a):
        w.data -= 1
        return a + 1

    return [
        (warm_up, [X], "changes `t` on each call"),
        (lambda x: x * next(rates), [X], "iterator `rates`"),
        (lambda x: x * queue.popleft(), [X], "changes `queue`"),
        (update, [{"w": X}], "changes a list or a dict"),
        (lambda x, log: log.append(x), [X, []], "changes a list or a dict"),
        (swallow, [X], "float"),
        (fall_back, [-np.eye(2)], "catches a LinAlgError"),
        (through_a_view, [], "shares its memory"),
        (aliased, [w.data], "Pass a copy"),
    ]


@pytest.mark.parametrize(("f", "args", "message"), refusals())
def test_what_would_go_wrong_silently_is_refused(f, args, message):
    with pytest.raises(TypeError, match=message):
        ag.jit(f)(*args)
