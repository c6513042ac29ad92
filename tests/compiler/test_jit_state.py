"""Python's state changes between calls. Each story is told twice: plainly, and with `ag.jit`."""

import importlib
import logging
import subprocess
import sys
import textwrap
import types
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import autograd as ag
import nn
from autograd.operands.tree import leaves

PRELUDE = """
import array, collections, contextlib, contextvars, copy, dataclasses, enum, functools, math
import operator, os, random, sys, threading, time, types, warnings, weakref
import numpy as np, pandas as pd
import autograd as ag, nn
X = np.array([1.0, 2.0, 3.0])
"""


def module_from(source, jit):
    module = types.ModuleType("story")
    module.jit = jit
    exec(PRELUDE + textwrap.dedent(source), vars(module))
    return module


def numbers(result):
    return [
        np.array(getattr(x, "data", x) if isinstance(x, ag.Tensor | ag.Value) else x)
        for x in leaves(result)
    ]


# The definitions, which end with `f`; then each change, which must alter what `f(X)` gives.
STORIES = {
    "a module rebound": (
        "F = ag.fused\ndef f(x): return ag.grad(F.cross_entropy)(40 * x, 2)[2] * 1e18",
        "F = ag.composed",
    ),
    "a module's function replaced": (
        "helpers = types.ModuleType('helpers'); helpers.act = np.sin\n"
        "def f(x): return helpers.act(x) * getattr(helpers, 'gain', 1)",
        "helpers.act = np.cos",
        "helpers.gain = 3",
    ),
    "a built-in name taken": ("def f(x): return abs(-x)", "def abs(x): return x", "del abs"),
    "an inherited method overridden": (
        """
        class Base:
            def loss(self, x): return 2 * x
            def __call__(self, x): return self.loss(x)
        class Net(Base): pass
        net = Net()
        def f(x): return net(x)
        """,
        "Net.loss = lambda self, x: 3 * x",
        "Net.__call__ = lambda self, x: 5 * self.loss(x)",
        "net.loss = lambda x: x",
        "net.__class__ = Base",
        "net.__dict__ = {}",
    ),
    "a class's bases": (
        "class A: k = 2\nclass B: k = 3\nclass C(A): pass\ndef f(x): return x * C().k",
        "C.__bases__ = (B,)",
    ),
    "a class that has changed thousands of times": (
        "class A: k = 1\nfor i in range(3000): A.other = A.k\ndef f(x): return x * A.k",
        "A.k = 2",
        "A.k = 3",
    ),
    "a setting that __init__ reads": (
        """
        SMOOTH = 0.1
        class MyLoss:
            def __init__(self): self.smooth = SMOOTH
            def __call__(self, x): return x * self.smooth
        def f(x): return MyLoss()(x)
        """,
        "SMOOTH = 0.2",
    ),
    "singledispatch": (
        """
        k = 2
        @functools.singledispatch
        def scale(x): return x * k
        scale(X)
        def f(x): return scale(x)
        """,
        "k = 3",
        "scale.register(np.ndarray, lambda x: 7 * x); scale(X)",
    ),
    "a generator made from a seed": (
        "seed = 0\ndef f(x): return x * np.random.default_rng(seed).normal(size=3)",
        "seed = 1",
    ),
    "globals()": ("k = 2\ndef f(x): return x * globals()['k']", "k = 3"),
    "eval": ("k = 2\ndef f(x): return x * eval('k')", "k = 3"),
    "an import inside": (
        "sys.modules['a_story'] = types.ModuleType('a_story'); sys.modules['a_story'].k = 2\n"
        "def f(x):\n    from a_story import k\n    return x * k",
        "sys.modules['a_story'].k = 3",
    ),
    "a read-only mapping": (
        "d = {'k': 2}; view = types.MappingProxyType(d)\ndef f(x): return x * view['k']",
        "d['k'] = 3",
        "view = types.MappingProxyType({'k': 4})",
    ),
    "a frozendict": (
        "from frozendict import frozendict\nd = frozendict(k=[2])\ndef f(x): return x * d['k'][0]",
        "d['k'][0] = 3",
        "d = d.set('k', [4])",
    ),
    "a dict's view": (
        "d = {'a': 2}; values = d.values()\ndef f(x): return x * sum(values)",
        "d['b'] = 3",
    ),
    "a dict's order": (
        "d = {'a': 2, 'b': 3}; o = collections.OrderedDict(d)\n"
        "def f(x): return x * next(iter(d.values())) + next(iter(o.values()))",
        "d['a'] = d.pop('a')",
        "o.move_to_end('a')",
    ),
    "a bound get": ("d = {}; get = d.get\ndef f(x): return x * get('k', 2)", "d['k'] = 3"),
    "buffers": (
        "a, b = array.array('d', [2]), bytearray([1])\ndef f(x): return x * a[0] * b[0]",
        "a[0] = 3",
        "b[0] = 2",
    ),
    "sets and queues": (
        "s, q = {1}, collections.deque([1])\ndef f(x): return x * len(s) + q[0]",
        "s.add(2)",
        "q.appendleft(5)",
    ),
    "a ContextVar": (
        "k = contextvars.ContextVar('k', default=2)\ndef f(x): return x * k.get()",
        "k.set(3)",
    ),
    "a weak reference": (
        "class A: k = 2\na = A(); ref = weakref.ref(a)\ndef f(x): return x * ref().k",
        "a.k = 3",
    ),
    "a widget": (
        "import ipywidgets\nslider = ipywidgets.FloatSlider(2.0)\n"
        "def f(x): return x * slider.value",
        "slider.value = 3",
    ),
    "defaults": (
        "def g(x, k=2, *, c=0): return x * k + c\ndef f(x): return g(x)",
        "g.__defaults__ = (3,)",
        "g.__kwdefaults__['c'] = 1",
    ),
    "a function's attribute": ("def f(x): return x * getattr(g, 'k', 2)\ndef g(): pass", "g.k = 3"),
    "slots": (
        """
        @dataclasses.dataclass(slots=True)
        class Config: k: float = 2.0
        config = Config()
        def f(x): return x * config.k
        """,
        "config.k = 3.0",
    ),
    "attributes that no line names": (
        """
        @dataclasses.dataclass
        class Config: a: float = 2.0; b: float = 1.0
        one, two, three = Config(), Config(), Config()
        name, get = "ab"[:1], operator.attrgetter("ab"[1:])
        def f(x): return x * getattr(one, name) * sum(dataclasses.astuple(two)) * get(three)
        """,
        "one.a = 3.0",
        "two.b = 3.0",
        "three.b = 3.0",
    ),
    "a copy of an object": (
        "class A: pass\na = A(); a.__dict__['k k'] = 2; copy.copy(a)\n"
        "def f(x): return x * sum(vars(copy.copy(a)).values())",
        "a.__dict__['k k'] = 3",
    ),
    "one attribute for another": (
        "c = types.SimpleNamespace(a=1)\n"
        "def f(x):\n    try: return x * c.k\n    except AttributeError: return x",
        "del c.a; c.k = 3",
    ),
    "an equal number of another kind": (
        "ks = [1]\ndef f(x): return x * len(repr(ks[0]))",
        "ks[0] = 1.0",
        "ks[0] = True",
    ),
    "a cached function": (
        "k = 2\n@functools.lru_cache(4)\ndef rate(): return k\nrate()\ndef f(x): return x * rate()",
        "k = 3; rate.cache_clear(); rate()",
    ),
    "the environment": (
        "os.environ.pop('A_STORY', 0)\ndef f(x): return x * int(os.environ.get('A_STORY', 2))",
        "os.environ['A_STORY'] = '3'",
        "del os.environ['A_STORY']",
    ),
    "an enum": (
        "class Mode(enum.Enum): A = 2; B = 3\nmode = Mode.A\ndef f(x): return x * mode.value",
        "mode = Mode.B",
    ),
    "behind grad, no_grad and custom_op": (
        """
        A, k = np.ones(3), 2
        twice = ag.custom_op(lambda x: 2 * x, lambda g, out, x: k * g)
        f = ag.no_grad()(ag.grad(functools.partial(lambda a, x: twice(a * x).sum(), A)))
        """,
        "A[0] = 5",
        "k = 3",
    ),
    "a library's object": (
        "p = np.poly1d([1.0, 2.0]); t = pd.Series([1.0, 2.0])\n"
        "def f(x): return x * p(2.0) * t.sum()",
        "p[0] = 5",
        "t[0] = 7.0",
    ),
    "a namespace compared whole": (
        "a, b = types.SimpleNamespace(k=1), types.SimpleNamespace(k=1)\n"
        "def f(x): return x * (a == b)",
        "b.k = 2",
    ),
    "attributes named in a text or a pattern": (
        """
        @dataclasses.dataclass
        class Config: a: int = 1; b: int = 1
        config = Config()
        def f(x):
            match config:
                case Config(first): return x * first * len("{0.b}".format(config))
        """,
        "config.a = 2",
        "config.b = 10",
    ),
    "a class registered as abstract": (
        "import abc\nclass A(abc.ABC): pass\ndef f(x): return x * isinstance(1, A)",
        "A.register(int)",
    ),
    "hundreds of containers, with any attribute read": (
        "c = types.SimpleNamespace(k=2, rows=[{'x': [i]} for i in range(900)])\n"
        "def f(x): return x * getattr([c][0], 'K'.lower())",
        "c.k = 3",
    ),
    "a copy of a model, trained inside": (
        """
        nn.manual_seed(0)
        model = nn.Linear(3, 1)
        copy.deepcopy(model)
        def f(x):
            twin = copy.deepcopy(model)
            (twin(x) ** 2).sum().backward()
            return twin.weight.grad[0]
        """,
        "model.bias.data += 1",
        "model = nn.Linear(3, 1)",
    ),
    "a parameter put into a module's list": (
        """
        model = nn.Module(); model.extras, model.losses = [], []
        def f(x): return x + len(model.parameters())
        """,
        "model.extras.append(nn.Parameter(X))",
        "model.losses = nn.Linear(1, 1)",
    ),
}


@pytest.mark.parametrize("story", STORIES)
def test_a_change_is_seen_by_the_next_call(story):
    def tell(jit):
        definitions, *changes = STORIES[story]
        module = module_from(definitions, jit)
        f, results = jit(module.f), []
        for change in ["", *changes]:
            exec(change, vars(module))
            results.append(numbers(f(module.X)))
            np.testing.assert_array_equal(numbers(f(module.X)), results[-1])
        return f, np.array(results)

    (_, want), (compiled, got) = tell(lambda f: f), tell(ag.jit)
    assert np.diff(want, axis=0).any(axis=(1, *range(2, want.ndim))).all()
    np.testing.assert_allclose(got, want, rtol=1e-12)
    assert compiled.report().traces >= 2
    assert not compiled.report().plain_calls


def test_patching_our_own_classes_and_functions(monkeypatch):
    model, x = nn.Sequential(nn.Tanh()), np.array([1.0, 2.0])
    monkeypatch.setattr(ag.Tensor, "act", lambda self: self, raising=False)
    f = ag.jit(lambda x: ag.Tensor(model(x), False).act())
    np.testing.assert_allclose(f(x).data, np.tanh(x))
    monkeypatch.setattr(ag, "tanh", ag.sin)
    np.testing.assert_allclose(f(x).data, np.sin(x))
    monkeypatch.setattr(nn.Tanh, "forward", lambda self, x: 2 * x)
    np.testing.assert_allclose(f(x).data, 2 * x)
    monkeypatch.setattr(ag.Tensor, "act", lambda self: self + 1)
    np.testing.assert_allclose(f(x).data, 2 * x + 1)


def test_a_module_that_is_first_imported_inside_and_then_reloaded(tmp_path, monkeypatch):
    source = tmp_path / "late_helpers.py"
    source.write_text("import autograd as ag\nw = ag.Tensor(2.0)\ndef act(x): return x * w")
    monkeypatch.syspath_prepend(tmp_path)

    @ag.jit
    def f(x):
        import late_helpers

        return late_helpers.act(x)

    try:
        assert f(3.0).item() == 6
        sys.modules["late_helpers"].w.data = 4.0
        assert f(3.0).item() == 12
        source.write_text("def act(x): return x + 1")
        importlib.reload(sys.modules["late_helpers"])
        assert f(3.0) == 4
    finally:
        del sys.modules["late_helpers"]


def test_what_the_function_does_not_read_may_change_freely():
    module = module_from(
        """
        class Net(nn.Module):
            def __init__(self):
                self.layer, self.losses, self.epoch = nn.Linear(3, 1), [], 0
                self.log, self.rng, self.rate = sys.stderr, np.random.default_rng(0), 0.5
                self.state = types.SimpleNamespace(step=lambda: None, step_count=0)
                self.options = types.SimpleNamespace(save=False)

            @jit
            def step(self, x):
                self.zero_grad()
                self.train()
                assert x.ndim == 1, "got {}, a {}".format(x.shape, type(x))
                if self.options.save: print(time.time())
                loss = ag.log(np.sum(self.layer(x) ** 2)) * getattr(self, "rate", 1.0)
                self.state.step()
                loss.backward()
                return loss

        net = Net()
        net.training = True
        net.layer.training = True
        for i in range(50):
            loss = net.step(X)
            net.losses += [loss.item(), loss, (i, {"loss": 1.0})]
            net.layer.step = i
            net.epoch, net.rate = i, float("0.5")
            setattr(net, f"noise{i}", net.rng.random())
            Net.unrelated = np.random.rand()
        """,
        ag.jit,
    )
    assert module.Net.step.report().traces == 1


# What a function sets is set on every call. Each story leaves what it has seen in `seen`.
EFFECTS = {
    "a flag": """
        done = False
        @jit
        def f(x):
            global done
            done = True
            return x
        seen = []
        for _ in range(3):
            done = False
            seen += [f(X), done]
        """,
    "a write that happens once": """
        class Layer:
            ready, w = False, ag.Tensor(np.zeros(3))
            @jit
            def __call__(self, x):
                if not self.ready:
                    self.w.data, self.ready = x, True
                return self.w * x
        layer = Layer()
        f = Layer.__call__
        seen = [layer(X), layer(2 * X), layer.ready, layer.w]
        """,
    "results kept to be looked at": """
        class Layer:
            w = ag.Tensor(X)
            def __call__(self, x):
                self.out = (self.w * x).tanh()
                self.cache = [x, {"shape": x.shape}]
                return self.out
        layer = Layer()
        @jit
        def f(x):
            layer(x).sum().backward()
        seen = []
        for k in range(5):
            f(X / (k + 1))
            seen += [layer.out, layer.out.grad, layer.cache]
        """,
    "an attribute of the function itself": """
        @jit
        def f(x):
            f.last = x * f.scale
        seen = []
        for f.scale in (2, 3):
            f(X)
            seen += [f.last]
        """,
    "an argument and a list from outside, handed on": """
        kept = []
        @jit
        def f(x):
            global last
            last = x
            return kept, collections.OrderedDict(y=x + 1)
        seen = []
        for _ in range(3):
            x = X.copy()
            result = f(x)
            seen += [last is x, result[0] is kept, type(result[1]) is dict, result[1]]
        """,
    "results of batches of two sizes": """
        layer = types.SimpleNamespace()
        def forward(x):
            layer.out = ag.Tensor(x) * 2
        f, seen = jit(forward), []
        for _ in range(9):
            f(X)
            seen += [layer.out]
            forward(X[:2])
        """,
    "freezing and thawing": """
        a, b = ag.Tensor(X), ag.Tensor(X)
        @jit
        def f(frozen):
            a.requires_grad, b.requires_grad = frozen == "b", frozen == "a"
            (a * b).sum().backward()
        seen = []
        for frozen in "ababba":
            f(frozen)
            seen += [a.requires_grad, b.requires_grad]
        seen += [a.grad, b.grad]
        """,
}


@pytest.mark.parametrize("story", EFFECTS)
def test_assignments_are_repeated(story):
    fast, plain = (module_from(EFFECTS[story], jit) for jit in (ag.jit, lambda f: f))
    for got, want in zip(numbers(fast.seen), numbers(plain.seen), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-12)
    assert fast.f.report().traces <= 5
    assert not fast.f.report().plain_calls


def test_a_first_call_that_sets_something_up_runs_plainly():
    module = module_from(
        """
        weights, masks = None, {}
        @jit
        def f(x):
            global weights
            if weights is None:
                weights = nn.Parameter(x)
            if len(x) not in masks:
                masks[len(x)] = np.arange(len(x))
            return weights * x * masks[len(x)]
        seen = [f(X), f(2 * X), f(3 * X)]
        """,
        ag.jit,
    )
    np.testing.assert_array_equal(numbers(module.seen), np.outer([1, 2, 3], [0, 4, 18]))
    assert type(module.weights) is nn.Parameter
    assert (module.f.report().traces, module.f.report().plain_calls) == (1, 1)


def test_a_cache_keeps_its_entries():
    module = module_from(
        """
        @functools.lru_cache(8)
        def weights(name): return ag.Tensor(np.ones(3))
        w = weights("a")
        w.data *= 5
        @jit
        def f(x): return weights("a") * x + weights("b")
        seen = [f(X), f(X)]
        """,
        ag.jit,
    )
    np.testing.assert_array_equal(numbers(module.seen), [[6, 11, 16]] * 2)
    assert module.weights("a") is module.w and module.f.report().traces == 1


def test_a_custom_op_that_saves_a_result_for_its_rule():
    def double(x):
        saved = []

        def forward(x):
            saved[:] = [np.array(x.tolist(), float) if type(x) is np.ndarray else float(x)]
            return saved[0] ** 2

        return ag.custom_op(forward, lambda g, out, x: 2 * g * saved[0])(x).sum()

    gradient = ag.jit(ag.grad(double))
    with pytest.warns(RuntimeWarning, match="custom op that runs in NumPy changes `saved`"):
        for k in range(12):
            np.testing.assert_array_equal(gradient(np.full(2, k / 2)), [k, k])


def test_what_another_thread_does_meanwhile_is_kept():
    module = module_from(
        """
        class Trainer:
            data, model = [], nn.Sequential(*[nn.Linear(3, 3) for _ in range(30)])
            def step(self, x):
                self.model(x).sum().backward()
                for p in self.model.parameters():
                    p.data -= 0.1 * p.grad
        trainer, done, drawn = Trainer(), threading.Event(), []
        def load():
            while not done.wait(1e-4):
                drawn.append(np.random.rand())
                trainer.data.append(drawn[-1])
        loader = threading.Thread(target=load)
        loader.start()
        try:
            jit(trainer.step)(X)
        finally:
            done.set()
            loader.join()
        """,
        ag.jit,
    )
    assert module.trainer.data == module.drawn
    assert len(set(module.drawn)) == len(module.drawn) > 0


REFUSED = {
    "import numpy.random as npr\ndef f(x): return -x if npr.rand() < 1e-9 else x": "random numbers",
    "from random import random as r\ndef f(x): return x * (r() < 2)": "random numbers",
    "from scipy import stats\ndef f(x): return x * (stats.norm.rvs() < 99)": "random numbers",
    "def f(x): return x * (np.random.default_rng().random() < 2)": "random numbers",
    "def f(x, count=[0]):\n    count[0] += 1\n    return x * (count[0] % 10 == 0)": "changes",
    "calls = 0\ndef f(x):\n    global calls\n    calls += 1": "changes `calls` on each call",
    "log = []\ndef f(x): log.append('called')": "changes `log`",
    "log = []\ndef f(x): log.append(x)": "stores a traced value in `log`",
    "a = np.zeros(1)\ndef f(x): a[0] += 1": "changes `a`",
    "def f(x): f.calls = getattr(f, 'calls', 0) + 1": "changes `calls`",
    "it = iter([1, 2])\ndef f(x):\n    for k in it: return x * k": "iterator `it`",
    "def f(x): return x * (time.time() > 0)": "uses `time`",
    "import datetime\ndef f(x): return x * datetime.date.today().year": "uses `today`",
    "def f(x): return x * np.loadtxt('rates.txt')": "uses `loadtxt`",
    "def f(x): return x * len(open('rates.txt').read())": "uses `open`",
    "local = threading.local(); local.k = 2\ndef f(x): return x * local.k": "`local`, a _local",
    "def f(x):\n    try: return x * time.time()\n    except Exception: return x": "uses `time`",
    "w = ag.Tensor(X); a = w.data\ndef f(x):\n    w.data -= 1\n    return a + 0": "Use a copy",
}


@pytest.mark.parametrize("source", REFUSED)
def test_what_cannot_be_watched_is_refused_with_its_line(source):
    module, before = module_from(source, None), np.random.get_state()[1].copy()
    with pytest.raises(TypeError, match=rf"(?s){REFUSED[source]}.*at <string>, line \d"):
        ag.jit(module.f)(module.X)
    np.testing.assert_array_equal(np.random.get_state()[1], before)


@pytest.mark.parametrize("ending", ["float(x[0])", "time.time()", "1 / 0", "next(stop)"])
def test_a_call_that_fails_leaves_python_as_it_was(ending):
    module = module_from(
        f"""
        class Trainer: ready, w = False, ag.Tensor(X)
        trainer, log, table, a = Trainer(), [1], {{"a": 1, "b": 2}}, np.zeros(2)
        mode, stop = contextvars.ContextVar("mode"), iter([1])
        def f(x):
            global added
            try:
                trainer.ready = Trainer.other = added = True
                trainer.w.data = x
                trainer.w.requires_grad = False
                log.append(x)
                table["a"] = table.pop("a")
                a[0] = 1
                mode.set(1)
                {ending}
            finally:
                trainer.cleaned = True
        """,
        None,
    )
    with pytest.raises((TypeError, ZeroDivisionError)):
        ag.jit(module.f)(2 * module.X)
    assert vars(module.trainer) == {} and not hasattr(module.Trainer, "other")
    assert (module.log, [*module.table], module.a[0]) == ([1], ["a", "b"], 0)
    assert module.trainer.w.requires_grad and module.trainer.w.data[0] == 1
    assert (module.mode.get(0), next(module.stop), hasattr(module, "added")) == (0, 1, False)


def test_an_argument_that_later_shares_a_tensors_memory():
    w = ag.Tensor(np.ones(4))
    w.grad = np.ones(4)

    @ag.jit
    def f(a):
        w.data -= 1
        w.grad *= 2
        return a + 0

    f(np.ones(2))
    for alias in (lambda: w.data[:2], lambda: w.data[::2], lambda: w.grad[2:]):
        with pytest.raises(TypeError, match="Pass a copy"):
            f(alias())
    assert (w.data[0], w.grad[0]) == (0, 2)


A, B = pd.Series([1.0, 2.0], ["a", "b"]), pd.Series([10.0, 20.0], ["a", "b"])
M = np.arange(4.0).reshape(2, 2).view(np.matrix)


def overflows(x):
    try:
        with np.errstate(over="raise"):
            return np.exp(x)[0] < 0
    except FloatingPointError:
        return True


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize(
    ("f", "calls", "message"),
    [
        (lambda a, b: (a + b).to_numpy(), [(A, B), (A, B[::-1])], "pandas"),
        (lambda a: a.sum(), [(A,), (A.where(A > 1),)], "pandas"),
        (lambda a: np.sum(a), [(A,), (A.where(A > 1),)], "pandas"),
        (lambda m: np.asarray(m * m), [(M,)], "matrix"),
        (lambda x: (x * A).sum(), [(np.ones(2),), (np.array([1, np.nan]),)], "pandas"),
        (lambda x, b: np.add(x, b).sum(), [(np.array([1, np.nan]), B)], "pandas"),
        (lambda x: np.asarray(x * M), [(np.eye(2) + 1,)], "matrix"),
        (lambda lr: isinstance(lr, Iterable), [(1.0,)], "isinstance"),
        (overflows, [(np.ones(1),), (np.array([1e3]),)], "errstate"),
        (lambda a, b: a is b, [(np.ones(2), np.ones(2)), (np.ones(2),) * 2], "`is`"),
        (lambda x: logging.getLogger().critical("") or x, [(1.0,)], "calls logging"),
        (lambda x: f"{x * 2:.2f}", [(1.0,), (2.0,)], "makes text"),
        (lambda x: str(ag.Value(x)), [(1.0,), (2.0,)], "makes text"),
        (lambda lr: lr * (2 if type(lr) == float else 3), [(1.0,)], "isinstance"),  # noqa: E721
        (lambda lrs: 2 if type(lrs[0]) is float else 3, [([1.0],)], "isinstance"),
        (lambda lr: hasattr(lr, "shape"), [(1.0,)], "isinstance"),
    ],
)
def test_where_a_stand_in_would_show_the_plain_function_runs(f, calls, message):
    compiled = ag.jit(f)
    with pytest.warns(RuntimeWarning, match=rf"(?s){message}.*test_jit_state.py, line") as warned:
        for args in calls * 2:
            np.testing.assert_array_equal(compiled(*args), f(*args))
    assert [w.category for w in warned].count(RuntimeWarning) == 1


def test_print_prints_on_each_call_that_reaches_it(capsys):
    @ag.jit
    def f(x):
        if x > 10:
            print("large:", x)
        return 2 * x

    with pytest.warns(RuntimeWarning, match="print"):
        assert [f(x) for x in (1.0, 11.0, 2.0, 12.0)] == [2, 22, 4, 24]
    assert capsys.readouterr().out == "large: 11.0\nlarge: 12.0\n"
    assert f.report().plain_calls == 2


@pytest.mark.parametrize("statement", ["a %= 1", "a //= 1", "a @= np.eye(3)", "a /= 2"])
def test_no_operator_changes_an_argument(statement):
    module = module_from(f"def f(a):\n    {statement}\n    return a", None)
    with pytest.raises(TypeError, match="would change an argument"):
        ag.jit(module.f)(module.X)


def test_pythons_numbers_raise_where_python_does():
    w = ag.Tensor(1.0)

    @ag.jit
    def step(n, p):
        w.data -= 1 / n + 10.0**p

    step(2.0, 0.0)
    with pytest.raises(ZeroDivisionError):
        step(0.0, 0.0)
    with pytest.raises(OverflowError):
        step(2.0, 400.0)
    assert w.item() == -0.5
    assert ag.jit(lambda x: x**0.5)(-4.0) == pytest.approx(2j)
    assert ag.jit(lambda x: 1 / ag.Value(x))(0.0).data == np.inf


def test_an_errors_message_has_the_real_numbers():
    def f(x):
        if x < 0:
            raise ValueError(f"got {x:.1f}")

    with pytest.raises(ValueError, match=r"got -1\.5"):
        ag.jit(f)(-1.5)


NOTEBOOK = r"""
import sys, pathlib, os
from IPython.core.interactiveshell import InteractiveShell
shell, folder = InteractiveShell.instance(), pathlib.Path(sys.argv[1])
sys.path.insert(0, str(folder))

def cell(text):
    shell.run_cell(text).raise_error()

def write(text, age):
    (folder / "mine" / "layers.py").write_text(text)
    os.utime(folder / "mine" / "layers.py", (2e9 + age, 2e9 + age))

(folder / "mine").mkdir()
(folder / "mine" / "__init__.py").write_text("from .layers import Scale")
write("class Scale:\n    def __call__(self, x):\n        return 2 * x\n", 0)
cell("%load_ext autoreload\n%autoreload 2")
cell("import numpy as np, autograd as ag, mine; scale, F = mine.Scale(), ag.fused")
cell("@ag.jit\ndef f(x): return abs(scale(x)), ag.grad(F.cross_entropy)(np.array([40.0, 0]), 0)[0]")
cell("assert f(-1.0)[0] == 2 and f(-1.0)[1] < 0")
for _ in range(40):
    cell("assert f(-1.0)[0] == 2 and f.report().traces == 1 and not f.report().plain_calls")
write("class Scale:\n    def __call__(self, x):\n        return 30 * x\n", 10)
cell("assert f(-1.0)[0] == 30")
cell("def abs(x): return x")
cell("assert f(-1.0)[0] == -30")
cell("F = ag.composed")
cell("assert f(-1.0)[1] == 0")
cell("w = ag.Value(1.0)\n@ag.jit\ndef h(x): w.grad = 0; w.data = x; return w * x")
for _ in range(3):
    cell("assert h(2.0).data == 4 and h.report().traces == 1")
# No guard sees inside the engine, but the next recording differs.
cell("g = ag.jit(ag.grad(ag.sin)); assert g(0.0) == 1")
cell("ag.sin.rules = (lambda g, out, x: 5 * g,)")
cell("assert g(0.0) == 5 and g.report().traces == 2")
"""


def test_in_a_notebook(tmp_path):
    command = [sys.executable, "-c", NOTEBOOK, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.returncode == 0, done.stdout + done.stderr
