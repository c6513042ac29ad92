"""Scalar programs that are rolled into array ops, against the same programs run plainly."""

import math
import random
import re
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import Value
from autograd.compiler import function
from autograd.compiler.rolling import schedule
from autograd.operands.tree import leaves

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
import scalar_models


@pytest.fixture
def eager(monkeypatch):
    """Roll even a small program."""
    monkeypatch.setattr(schedule, "WORTH_ROLLING", 1)
    monkeypatch.setattr(schedule, "OPS_PER_LOOP", 1)


def numbers(tree):
    return np.array([x.item() if hasattr(x, "grad") else x for x in leaves(tree)], float)


def rolled(compiled):
    return [title for ops in compiled.report().rolled.values() for _, title in ops]


def trainer(name, sizes, jit):
    loss, samples, parameters = scalar_models.build(name, Value, ag, *sizes)
    optimizer = nn.optim.Adam(parameters, 0.01)

    def step(*sample):
        optimizer.zero_grad()
        value = loss(*sample)
        value.backward()
        optimizer.step()
        return value

    return jit(step), samples, parameters


@pytest.mark.parametrize(
    ("name", "sizes"), [("GPT", (8, 2)), ("RNN", (8,)), ("convolution", (8, 3))]
)
def test_a_model_in_lists_follows_its_plain_run(name, sizes):
    (fast, samples, ours), (plain, _, theirs) = (
        trainer(name, sizes, jit) for jit in (ag.jit, lambda f: f)
    )
    for sample in [s for s in samples if name == "convolution" or 5 <= len(s[0]) <= 8][:50]:
        assert fast(*sample).data == pytest.approx(plain(*sample).data, rel=1e-10)
    for field in ("data", "grad"):
        got, want = ([getattr(p, field) for p in ps] for ps in (ours, theirs))
        np.testing.assert_allclose(got, want, rtol=1e-7, atol=1e-11)
    report = fast.report()
    assert report.traces <= 5 and not report.plain_calls
    assert any("matmul" in title for title in rolled(fast))
    assert re.search(r"[\d,]{5,} scalar ops as \d\d? array ops", repr(report))


@pytest.mark.parametrize("bad", [27, -28, 2**40])
def test_a_bad_index_raises_the_plain_error_and_changes_no_weight(bad):
    step, _, parameters = trainer("RNN", (8,), ag.jit)
    for word in ([1, 2, 3], [4, -1, 5]):
        step(word)
    before = [(p.data, p.grad) for p in parameters]
    for word in ([bad, 2, 3], [1, 2, bad]):
        with pytest.raises(IndexError, match="list index out of range"):
            step(word)
    assert [(p.data, p.grad) for p in parameters] == before


def by_generator(rows, xs, biases):
    return [
        sum(w * x for w, x in zip(row, xs, strict=True)) + b
        for row, b in zip(rows, biases, strict=True)
    ]


def by_columns(rows, xs, biases):
    out = list(biases)
    for j in reversed(range(len(xs))):
        for i, row in enumerate(rows):
            out[i] = xs[j] * row[j] + out[i]
    return out


def by_halves(rows, xs, biases):
    def total(terms):
        half = len(terms) // 2
        return total(terms[:half]) + total(terms[half:]) if half else terms[0]

    products = [[w * xs[j] if j % 2 else xs[j] * w for j, w in enumerate(row)] for row in rows]
    return [total([*terms, b]) for terms, b in zip(products, biases, strict=True)]


def by_subtracting(rows, xs, biases):
    out, negated = list(biases), [-x for x in xs]
    for i, row in enumerate(rows):
        for w, x in zip(row, negated, strict=True):
            out[i] -= w * x
    return out


def by_one_node(rows, xs, biases):
    return [ag.weighted_sum(row, xs, b) for row, b in zip(rows, biases, strict=True)]


def by_numpy(rows, xs, biases):
    return list(np.array(rows, object) @ np.array(xs, object) + np.array(biases, object))


@pytest.mark.parametrize(
    "layer", [by_generator, by_columns, by_halves, by_subtracting, by_one_node, by_numpy]
)
def test_a_matrix_product_is_found_however_it_is_spelt(layer):
    rng = np.random.default_rng(0)
    w, b, batch = rng.normal(size=(12, 10)), rng.normal(size=12), rng.normal(size=(6, 10))
    rows, biases = [list(map(Value, row)) for row in w], list(map(Value, b))

    @ag.jit
    def step(batch):
        hidden = [[Value(x).tanh() for x in xs] for xs in batch]
        sum(z**2 for xs in hidden for z in layer(rows, xs, biases)).backward()

    step(batch.tolist())
    g = 2 * (np.tanh(batch) @ w.T + b)
    np.testing.assert_allclose([[p.grad for p in row] for row in rows], g.T @ np.tanh(batch))
    np.testing.assert_allclose([p.grad for p in biases], g.sum(0))
    assert {"6x10 @ 10x12: matmul", "12x10 @ 10x6: matmul"} & set(rolled(step))


def test_an_update_written_as_a_loop_rolls():
    def make():
        state = [[Value(0.01 * i), Value(0.0)] for i in range(500)]

        def update(rate):
            for p, v in state:
                p.grad += p.data
                v.data = 0.9 * v.data + 0.1 * p.grad**2
                p.data -= rate * p.grad / (v.data**0.5 + 1e-8)
                p.grad = 0

        return state, update

    (ours, update), (theirs, plain) = make(), make()
    update = ag.jit(update)
    for rate in (0.1, 0.2, 0.3):
        update(rate), plain(rate)
        kept = ours[7][0].data  # a float that someone holds is not overwritten
        ours[3][0].data = theirs[3][0].data = rate
    before = float(repr(kept))
    update(0.1), plain(0.1)
    assert kept == before != ours[7][0].data
    np.testing.assert_allclose(numbers(ours), numbers(theirs), rtol=1e-13)
    assert {type(x) for p, _ in ours for x in (p.data, p.grad)} == {float}
    assert len(rolled(update)) < 20 and update.report().traces == 1
    assert max(map(len, update.report().kernels.values())) < 20


square = ag.custom_op(lambda x: x * x, lambda g, out, x: 2 * g * x)


def random_program(seed):
    """Weights, and a function of some numbers and an index that works on lists of scalars."""
    setup = random.Random(seed)
    weights = [Value(setup.uniform(-1, 1)) for _ in range(60)]
    tensor = ag.Tensor([setup.uniform(-1, 1) for _ in range(12)])

    def program(xs, index, choices):
        choices = iter(choices.split())

        def below(n):
            return int(next(choices)) % n

        def some(items, n):
            start, stride = below(len(items)), below(4)
            return [items[(start + stride * i) % len(items)] for i in range(n)]

        layers = [weights, [w * x for w, x in zip(weights, xs, strict=False)], list(tensor)]
        parts = []
        for _ in range(2 + below(5)):
            n = 1 + below(14)
            a, b = some(layers[-1], n), some(layers[below(len(layers))], n)
            pairs = list(zip(a, b, strict=True))
            kind = below(22)
            if kind < 4:
                rows = [some(weights, n) for _ in range(1 + below(9))]
                new = [sum((w * x for w, x in zip(row, a, strict=True)), row[0]) for row in rows]
            elif kind == 4:  # ragged
                new = [sum(x * y for x, y in pairs[: i + 1]) + sum(b[i:]) for i in range(n)]
            elif kind == 5:  # a product, and a part of a sum, that are used again
                products = [x * y for x, y in pairs]
                part = sum(products[: n // 2], a[0])
                new = [part + sum(products), *products[::2], part]
            elif kind == 6:
                new = [x / (2 + y * y) - y for x, y in pairs]
            elif kind == 7:  # NaNs, that are not selected
                new = [ag.where(x > 0, ag.sqrt(x) * y, y) for x, y in pairs]
            elif kind == 8:
                new = [x.relu() * (y > 0) + ag.sigmoid(y) for x, y in pairs]
            elif kind == 9:
                new = [x * y.data + y.detach() * y for x, y in pairs]
            elif kind == 10:
                new = [ag.max(a[: i + 1]) - ag.min([x.data for x in b[i:]]) for i in range(n)]
            elif kind == 11:
                table = [some(weights, n) for _ in range(3)]
                new = [x * w for x, w in zip(a, ag.lookup(table, index), strict=True)]
            elif kind == 12:
                new = [*ag.softmax(ag.stack(a)), ag.cross_entropy(b, 0)]
            elif kind == 13:
                new = [square(x) + y for x, y in pairs]
            elif kind == 14:
                with ag.no_grad():
                    frozen = [x * y + x for x, y in pairs]
                new = [x * y for x, y in zip(frozen, b, strict=True)]
            elif kind == 15:  # a weight that changes between two of its uses
                w = weights[below(60)]
                new = [x * w for x in a]
                w.data += 0.25
                new += [x * w + 0.0 * y for x, y in pairs]
            elif kind == 16:  # NaNs and infinities, that are selected
                new = [x.log() * y if below(6) == 0 else x * y for x, y in pairs]
            elif kind == 17:
                new = [x**2 - (y * y + 1) ** 0.5 + (1 + x * x) ** y for x, y in pairs]
            elif kind == 18:
                sum(x * y for x, y in pairs).backward()
                new = [x + w.grad for x, w in zip(a, weights, strict=False)]
            elif kind > 19:
                new = [a[0]] * (1 + below(4))
                for x, y in pairs:
                    new = [z - (x * y - x) if below(2) else z + y - x for z in new]
                    parts.append(new[0])
            else:
                new = [ag.weighted_sum(a, b, x) for x in a]
            layers.append([x.tanh() for x in new] if below(2) else new)
        loss = sum(sum(layer) for layer in layers[-2:]) + sum(layers[1])
        loss.backward()
        watched = [x for layer in layers[1:] for x in layer[:2]] + parts[:5]
        return loss, watched, [0.0 if x.grad is None else x.grad for x in watched]

    return weights, tensor, program


def run_random_program(seed):
    rng = random.Random(seed)
    choices = " ".join(str(rng.randrange(10**6)) for _ in range(900))
    (ours, tensor, compiled), (theirs, its_tensor, plain) = (random_program(seed) for _ in range(2))
    compiled = ag.jit(compiled)
    for index in (0, 1, -1):
        xs = [rng.uniform(-1, 1) for _ in range(20)]
        with np.errstate(all="ignore"):
            got, want = ([f(xs, index, choices)] for f in (compiled, plain))
        for found, ws, t in ((got, ours, tensor), (want, theirs, its_tensor)):
            found += [[w.data, w.grad] for w in ws] + ([] if t.grad is None else t.grad.tolist())
        np.testing.assert_allclose(numbers(got), numbers(want), rtol=1e-9, atol=1e-9)
    assert not compiled.report().plain_calls
    return bool(rolled(compiled))


@pytest.mark.parametrize("first", range(0, 30, 10))
def test_random_programs(first, eager):
    assert sum(map(run_random_program, range(first, first + 10))) >= 8


def partial_totals(ws, x):
    total, parts = 0, []
    for i in range(0, len(ws), 10):
        total -= sum(w * x for w in ws[i : i + 10]).tanh()
        parts.append(total)
    return total, parts[10]


def sums_of_one_term(ws, x):
    hidden = [(w * x).tanh() for w in ws]
    same = [sum([h, 0, 0]) for h in hidden]
    return sum((h * 2).exp() for h in same) + 5 * sum(h * h for h in hidden), same[3]


def an_infinite_input(ws, x):
    rows = [ws[i : i + 4] for i in range(0, len(ws), 4)]
    sums = [sum(w * k for w, k in zip(row, [math.inf, x, 2, 3], strict=True)) for row in rows]
    return sum(z.tanh() for z in sums), sums[0]


def terms_that_cancel(ws, x):
    total = 0
    for w in ws:
        total = total + (w + 2.0**30) - x * 2.0**31
    return total, total


@pytest.mark.parametrize(
    "f", [partial_totals, sums_of_one_term, an_infinite_input, terms_that_cancel]
)
def test_awkward_sums(f):
    def run(jit):
        ws = [Value((1 + i % 7) / 2**20) for i in range(800)]

        @jit
        def step(x):
            loss, inner = f(ws, x)
            loss.backward()
            return loss, inner.grad

        return step, numbers([step(0.5), [w.grad for w in ws]])

    (compiled, got), (_, want) = run(ag.jit), run(lambda f: f)
    np.testing.assert_allclose(got, want, rtol=1e-12, equal_nan=False)
    assert rolled(compiled)


def test_a_second_pass_through_a_graph_does_not_roll_the_earlier_steps_again():
    def scalar_ops(steps):
        ws = [Value(i / 500) for i in range(500)]

        @ag.jit
        def train(x):
            for _ in range(steps):
                hidden = [(w * x).tanh() for w in ws]
                sum(hidden).backward()
                sum(h * h for h in hidden).backward()
                for w in ws:
                    w.data -= 0.1 * w.grad

        train(1.0)
        return sum(count for ops in train.report().rolled.values() for count, _ in ops)

    assert scalar_ops(8) <= 4.2 * scalar_ops(2)


def test_higher_derivatives_and_jacobians_of_a_rolled_graph(eager):
    def f(w):
        hidden = [sum(w[i + j] * w[j] for j in range(8)).tanh() for i in range(8)]
        return sum(h * h for h in hidden)

    def everything(w):
        both = ag.jacobian(lambda w: [f(w), f(w[::-1]) * w[0]])(w)
        return ag.hvp(f)(w, w), both

    w = np.linspace(-1, 1, 16).tolist()
    compiled = ag.jit(everything)
    np.testing.assert_allclose(numbers(compiled(w)), numbers(everything(w)), rtol=1e-10, atol=1e-12)
    assert rolled(compiled)


def test_data_is_a_number_with_no_gradient():
    w = Value(3.0)

    @ag.jit
    def f(x):
        y = w * x
        (y * y.data).backward()
        return y.data, y.item(), ag.stack([y, y]).data.tolist()

    assert [f(2.0), f(1.0)] == [(6, 6, [6, 6]), (3, 3, [3, 3])]
    assert w.grad == 12 + 3


@pytest.mark.parametrize(
    "items",
    [
        [Value(1.0), Value(2.0), Value(3.0)],
        [[Value(i + j / 4) for j in range(2)] for i in range(3)],
        ([(Value(1.0), 2.0)], [(Value(3.0), 4.0)], [(Value(5.0), 6.0)]),
        [1.5, 2.5, 3.5],
        [[1, 2], [3, 4], [5, 6]],
        [ag.Tensor([1.0]), ag.Tensor([2.0]), ag.Tensor([3.0])],
        np.arange(3.0),
    ],
)
def test_lookup_is_indexing_with_one_trace_for_every_index(items):
    compiled = ag.jit(lambda i: ag.lookup(items, i))
    for i in (0, 1, 2, -1, -3):
        assert ag.lookup(items, i) is items[i] or isinstance(items, np.ndarray)
        got = compiled(i)
        assert type(got) is type(items[i])
        np.testing.assert_array_equal(numbers(got), numbers(items[i]))
    assert compiled.report().traces == 2


def test_lookup_in_items_that_differ_in_kind_goes_by_the_index():
    items = [[Value(1.0)], [Value(2.0), Value(3.0)], ["a"]]
    compiled = ag.jit(lambda i: len(ag.lookup(items, i)))
    assert [compiled(i) for i in (0, 1, 2, 1)] == [1, 2, 1, 2]


@pytest.mark.parametrize(
    "use", [lambda row: setattr(row[0], "data", 5.0), lambda row: row[0].grad, list.clear]
)
def test_what_lookup_gives_cannot_be_changed_under_jit(use):
    table = [[Value(1.0)], [Value(2.0)]]
    with pytest.raises(TypeError, match=r"use items\[index\]"):
        ag.jit(lambda i: use(ag.lookup(table, i[0])))(np.array([1]))
    assert table[1][0].data == 2


def test_max_and_min_of_a_list_are_of_its_kind():
    a, b, c = Value(1.0), Value(3.0), Value(3.0)
    top = ag.max([a, b, c, 2.0])
    top.backward()
    assert (type(top), top.data, a.grad, b.grad, c.grad) == (Value, 3, 0, 0.5, 0.5)
    assert (type(ag.min([2.0, 1.5])), ag.min(x for x in (2.0, 1.5)), ag.max((1, 4))) == (
        float,
        1.5,
        4,
    )
    assert math.isnan(ag.max([1.0, math.nan, 2.0]))
    with pytest.raises(TypeError, match=r"ag\.max\(\[a, b\]\)"):
        ag.max(0, a)


@pytest.mark.parametrize(
    ("f", "edit"),
    [
        (lambda xs, i: xs[i], r"ag\.lookup\(items, index\)"),
        (lambda xs, i: max(Value(x).data for x in xs), r"ag\.max\(\[\.\.\.\]\)"),
    ],
)
def test_the_warning_shows_the_edit(f, edit):
    compiled, rng = ag.jit(f), np.random.default_rng(0)
    with pytest.warns(RuntimeWarning, match=rf"(?s){edit}.*lambda xs, i"):
        for i in range(60):
            xs = rng.normal(size=60).tolist()
            assert compiled(xs, i) == f(xs, i)


def test_a_long_compilation_says_so(monkeypatch, capsys):
    monkeypatch.setattr(function, "PATIENCE", 0.0)
    wait = ag.custom_op(lambda x: time.sleep(0.2) or x, lambda g, out, x: g)

    def slow(x):
        return wait(x)

    ag.jit(slow)(1.0)
    assert capsys.readouterr().err.count("compiling slow") == 1
