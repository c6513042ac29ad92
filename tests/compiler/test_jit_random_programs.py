"""Random stateful programs, changed between calls: `jit` gives the plain result, or refuses and
changes nothing."""

import random
import types

import numpy as np
import pytest

import autograd as ag

# Ways to keep a value: how to make the holder `{h}` round `{v}`, to read it, and to store `{v}`.
HOLDERS = [
    ("{h} = [0, {v}]", "{h}[1]", "{h}.__setitem__(1, {v})"),
    ("{h} = [{v}]", "{h}[-1]", "{h}.append({v})"),
    ("{h} = dict(k={v})", "{h}['k']", "{h}.update(k={v})"),
    ("{h} = collections.deque([{v}])", "{h}[0]", "{h}.appendleft({v})"),
    ("{h} = collections.ChainMap(dict(), dict(k={v}))", "{h}['k']", "{h}.update(k={v})"),
    ("{h} = collections.UserList([{v}])", "{h}[0]", "{h}.insert(0, {v})"),
    ("{h} = dict(k={v}).get", "{h}('k')", "{h}.__self__.update(k={v})"),
    ("{h} = functools.partial(dict.get, dict(k={v}))", "{h}('k')", "{h}.args[0].update(k={v})"),
    ("{h} = types.SimpleNamespace(a={v})", "{h}.a", "setattr({h}, 'a', {v})"),
    ("{h} = Box({v})", "{h}.item", "{h}.put({v})"),
    ("{h} = Box({v})", "{h}.shown", "vars({h}).update(item={v})"),
    ("{h} = Box({v})", "getattr({h}, 'it' + 'EM'.lower())", "{h}.put({v})"),
    ("{h} = Slotted({v})", "{h}()", "setattr({h}, 'slot', {v})"),
    ("{h} = type('C', (), dict(b=staticmethod({v})))()", "{h}.b", "setattr({h}, 'b', {v})"),
    (
        "{h} = type('D', (type('C', (), dict(c=staticmethod({v}))),), dict())",
        "{h}().c",
        "setattr({h}, 'c', {v})",
    ),
    ("{h} = closure({v})", "{h}[0]()", "{h}[1]({v})"),
    ("{h} = lambda d={v}: d", "{h}()", "setattr({h}, '__defaults__', ({v},))"),
    ("{h} = contextvars.ContextVar('v', default={v})", "{h}.get()", "{h}.set({v})"),
    ("{h} = types.ModuleType('m'); {h}.e = {v}", "{h}.e", "setattr({h}, 'e', {v})"),
]
PRELUDE = """
import collections, contextvars, functools, types
import numpy as np, autograd as ag
class Box:
    def __init__(self, item): self.item = item
    def put(self, item): self.item = item
    shown = property(lambda self: self.item)
class Slotted:
    __slots__ = ("slot",)
    def __init__(self, item): self.slot = item
    def __call__(self): return self.slot
def closure(item):
    def put(new):
        nonlocal item
        item = new
    return (lambda: item), put
w = ag.Tensor([1.0, 2.0])
"""


def write_program(rng):
    """Its source, an expression for each number that it keeps, and ways to store each."""
    lines, places = [], []
    for i in range(4):
        # A number inside up to three holders, the inner of which has a name of its own too.
        inner, reads, store = str(i + 1.0), [], None
        for depth in range(rng.randint(1, 3)):
            make, read, put = rng.choice(HOLDERS)
            name = f"h{i}{depth}"
            lines.append(make.format(h=name, v=inner))
            store = store or put.replace("{h}", name)
            inner, reads = name, [read, *reads]
        for read in reads:
            inner = read.format(h=inner)
        places.append((inner, store))
    places.append(("k", "globals().update(k={v})"))
    lines += ["k = 0.5", "def f(x):", "    global k", "    y = w * x"]
    for _ in range(rng.randint(2, 5)):
        (read, store), (other, _) = rng.choice(places), rng.choice(places)
        statements = {
            f"y = y * {read}": 8,
            f"y = y + sum({read} for _ in range(2))": 3,
            f"if {read} > 2.5: y = y - {other}": 4,
            f"if x > {read}: y = -y": 2,
            f"w.data -= 0.01 * {read}": 2,
            "k = 2.0": 1,
            store.format(v="3.0"): 1,
            store.format(v=f"{other} + 1"): 1,
            f"if {read} > 3: " + store.format(v="1.0"): 1,
        }
        lines.append("    " + rng.choices([*statements], statements.values())[0])
    return "\n".join([PRELUDE, *lines, "    return y"]), places


def state(module, places):
    return [*(eval(read, vars(module)) for read, _ in places), *module.w.data]


def run_program(seed):
    """How many calls ran compiled, and how many were refused."""
    rng = random.Random(seed)
    source, places = write_program(rng)
    fast, plain = types.ModuleType("fast"), types.ModuleType("plain")
    for module in (fast, plain):
        exec(source, vars(module))
    compiled, refused = ag.jit(fast.f), 0
    for _ in range(10):
        if rng.random() < 0.6:
            change = rng.choice(places)[1].format(v=rng.choice([1.0, 2.0, 4.0, 5]))
            for module in (fast, plain):
                exec(change, vars(module))
        x = rng.uniform(0, 5)
        try:
            got = compiled(x)
        except TypeError as error:
            assert str(error).startswith("jit:"), source
            refused += 1
        else:
            np.testing.assert_allclose(got.data, plain.f(x).data, rtol=1e-12, err_msg=source)
        np.testing.assert_allclose(state(fast, places), state(plain, places), err_msg=source)
    return 10 - refused - compiled.report().plain_calls, refused


@pytest.mark.filterwarnings("ignore:jit")
def test_random_programs():
    ran, refused = np.sum([run_program(seed) for seed in range(60)], axis=0)
    assert ran > 400 and refused > 0  # of 600 calls
