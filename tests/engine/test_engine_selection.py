"""A gradient is the truth or NaN. Only an entry that was not selected is exempt."""

import math
import random

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special

import autograd as ag
from autograd import Tensor, Value

inf, nan = math.inf, math.nan


def assert_true_or_nan(got, truth):
    got = np.asarray(got)
    assert_allclose(np.where(np.isnan(got), truth, got), truth, rtol=1e-5, atol=1e-30)


@pytest.mark.parametrize("number", [float, np.array], ids=["Value", "Tensor"])
@pytest.mark.parametrize(
    ("f", "x", "truth"),
    [
        (lambda k: ag.cos(ag.sqrt(k)), 0.0, -0.5),
        (lambda x: ag.sqrt(x) ** 2, 0.0, 1),
        (lambda x: ag.sqrt(x) * ag.sqrt(x), 0.0, 1),
        (lambda x: (x ** (1 / 3)) ** 3, 0.0, 1),
        (lambda x: ag.exp(ag.log(x)), 0.0, 1),
        (lambda x: 1 / (1 / x), 0.0, 1),
        (lambda x: ag.log(1 + ag.exp(x)), 800.0, 1),
        (lambda x: ag.log(ag.exp(x)), 800.0, 1),
        (lambda x: ag.sigmoid(ag.log(x)), 0.0, 1),
        (lambda x: ag.tanh(1 / x) + ag.softplus(ag.log(x)), 0.0, 1),
        (lambda x: ag.softmax(ag.log(ag.stack([x, 1.0])))[0], 0.0, 1),
        (lambda x: ag.log(ag.clip(ag.exp(x), 1e-12)), 800.0, 1),
        (lambda x: ag.logsumexp(ag.where([1, 1, 0], ag.log(x + np.arange(3)), -inf)), 0.0, 2),
        (lambda x: ag.exp(ag.logsumexp(ag.log(ag.stack([x, x])))), 0.0, 2),
        (lambda x: -ag.log(ag.softmax(ag.stack([x, 0.0]))[1]), 1000.0, 1),
    ],
)
def test_a_computed_zero_times_an_infinite_slope(run, number, f, x, truth):
    assert_true_or_nan(run(ag.grad(f))(number(x)), truth)
    leaf = (Value if number is float else Tensor)(x)
    f(leaf).backward()
    assert_true_or_nan(leaf.grad, truth)


def test_an_overflow_is_not_hidden(run):
    gradient = run(ag.grad(lambda z: ag.log(ag.exp(z).sum())))(np.float32([100, 1]))
    assert np.isnan(gradient[0])


def test_an_infinite_input_saturates_only_its_own_row(run):
    x, w = np.array([[inf, 1.0], [2.0, 3.0]]), np.array([0.5, -0.25])
    truth = x[1] / math.cosh(x[1] @ w) ** 2
    assert_allclose(run(ag.grad(lambda w: ag.tanh(x @ w).sum()))(w), truth, rtol=1e-14)
    assert_allclose(run(ag.grad(lambda w: ag.tanh(w @ x.T).sum()))(w), truth, rtol=1e-14)


@pytest.mark.parametrize(
    ("f", "truth"),
    [
        (lambda w: ag.norm(w) ** 2, 2 * np.eye(3)),
        (lambda w: ag.norm(w, axis=0) * ag.norm(w), 2 * np.eye(3)),
        (lambda w: ag.cos(ag.norm(w)), -np.eye(3)),
        (lambda w: w.std() ** 2, 2 * (np.eye(3) - 1 / 3) / 3),
        (lambda w: (abs(w) ** 2).sum(), 2 * np.eye(3)),
    ],
)
def test_a_smooth_function_of_a_kink(run, f, truth):
    assert_array_equal(run(ag.grad(f))(np.zeros(3)), 0)
    assert_true_or_nan(run(ag.hessian(f))(np.zeros(3)), truth)


def test_an_absolute_penalty_at_zero_spoils_no_hessian(run):
    assert_array_equal(run(ag.hessian(lambda w: w @ w + abs(w).sum()))(np.zeros(2)), 2 * np.eye(2))


@pytest.mark.parametrize("hold", [list, np.array], ids=["Value", "Tensor"])
def test_the_derivatives_of_a_power_at_zero(run, hold):
    def power(v):
        return v[0] ** v[1]

    assert_array_equal(run(ag.hessian(power))(hold([0.0, 3.0])), np.zeros((2, 2)))
    assert_array_equal(run(ag.hessian(power))(hold([0.0, 2.0])), [[2, 0], [0, 0]])
    assert_array_equal(run(ag.jacobian(ag.hessian(power)))(hold([0.0, 4.0])), np.zeros((2, 2, 2)))
    (_, mixed), (other, _) = run(ag.hessian(power))(hold([0.0, 1.0]))  # 1 + log 0
    assert not np.isfinite([mixed, other]).any()


KEEP = np.array([False, False, True])
SELECTIONS = {
    "where": lambda y: ag.where(KEEP, y, 0.0).sum(),
    "where, of a square": lambda y: ag.sqrt((ag.where(KEEP, y, 0.0) ** 2).sum()),
    "an integer": lambda y: y[2],
    "a slice": lambda y: y[2:].sum(),
    "a list": lambda y: y[[2, 2]].mean(),
    "a mask": lambda y: y[KEEP].sum(),
    "max": lambda y: y.max(),
    "min": lambda y: -(-y).min(),
    "maximum": lambda y: ag.maximum(y, 1.0).sum(),
    "relu": lambda y: ag.relu(y - 1).sum(),
    "clip": lambda y: ag.clip(y, 1.0, 5.0).sum(),
    "step": lambda y: ag.step(y).sum() + y[2],
    "a power of 0": lambda y: (y**0).sum() + y[2],
    "a factor of 0": lambda y: 0 * y.sum() + y[2],
    "bools as a factor": lambda y: (y * KEEP).sum(),
    "floats as a factor": lambda y: (np.array([0.0, 0.0, 1.0]) * y).sum(),
    "an untracked factor": lambda y: (Tensor(KEEP * 1.0, requires_grad=False) * y).sum(),
    "a product of matrices": lambda y: np.array([0.0, 0.0, 1.0]) @ y,
    "linear": lambda y: ag.linear(y, np.eye(3), 0.0)[2],
    "weighted_sum": lambda y: ag.weighted_sum([0.0, 0, 1.0], y),
    "after moves": lambda y: ag.concatenate([y, y]).reshape(2, 3).T[2, 1],
    "a loss's weight": lambda y: ag.binary_cross_entropy_with_logits(
        100 * y, np.zeros(3), weight=KEEP * 0.03
    ),
}


@pytest.mark.parametrize("select", SELECTIONS.values(), ids=SELECTIONS)
def test_each_way_of_selecting_is_exempt(run, select):
    def f(x):
        return select(ag.sqrt(x))

    x = np.array([0.0, 0.0, 4.0])
    assert_allclose(run(ag.grad(f))(x), [0, 0, 1 / 4], rtol=1e-14)
    assert_allclose(run(ag.hessian(f))(x), np.diag([0, 0, -1 / 32]), rtol=1e-14)
    assert_allclose(run(lambda x: ag.jvp(f, x, np.ones(3))[1])(x), 1 / 4, rtol=1e-14)
    leaf = Tensor(x)
    f(leaf).backward()
    assert_allclose(leaf.grad, [0, 0, 1 / 4], rtol=1e-14)


def test_a_second_derivative_remembers_what_the_first_did_not_select(run):
    def f(x):
        return ag.where(x > 0, x**1.5, 0.0).sum() ** 2  # the first derivative holds no NaN

    assert_allclose(run(ag.hessian(f))(np.array([0.0, 4.0])), [[0, 0], [0, 24]], rtol=1e-14)


def test_a_seed_selects(run):
    assert_array_equal(run(ag.jacobian(ag.sqrt))(np.array([0.0, 4.0])), [[inf, 0], [0, 0.25]])
    x = Tensor([-1.0, 4.0])
    ag.sqrt(x).backward([0, 1])
    assert x.grad.tolist() == [0, 0.25]


@pytest.mark.parametrize("junk", [nan, inf])
@pytest.mark.parametrize("drop", ["ignore_index", "where", "index"])
def test_a_row_that_is_left_out_may_hold_anything_through_a_whole_network(run, junk, drop):
    rng = np.random.default_rng(0)
    x, y, kept = rng.normal(size=(4, 3)), np.array([0, 1, 1, 0]), np.array([1, 0, 1, 1], bool)
    weights = [rng.normal(size=shape) for shape in [(5, 3), 5, (5, 2)]]

    def loss(weights, x, y, kept):
        w, b, v = weights
        h = ag.relu(ag.linear(x, w, b))
        z = ag.softmax((h - h.mean(1, keepdims=True)) / ag.sqrt(h.var(1, keepdims=True) + 1)) @ v
        if drop == "ignore_index":
            return ag.cross_entropy(z, np.where(kept, y, -100), reduction="sum")
        each = ag.cross_entropy(z, y, reduction="none")
        return (ag.where(kept, each, 0.0) if drop == "where" else each[kept]).sum()

    expected = ag.grad(loss)(weights, x[kept], y[kept], kept[kept])
    gradient = run(ag.grad(loss))
    for value in (0.0, junk, 1.0):  # under jit, the same function meets both cases
        x[1, 0] = value
        for got, want in zip(gradient(weights, x, y, kept), expected, strict=True):
            assert_allclose(got, want, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize(
    "gate",
    [ag.relu, lambda h: ag.maximum(h, 0.0), lambda h: ag.clip(h, 0.0, 1.0), lambda h: h.max(1)],
)
def test_a_nan_that_an_op_passes_on_counts_as_selected(run, gate):
    x = np.array([[0.5, 0.25], [nan, 0.5]])
    assert np.isnan(run(ag.grad(lambda w: (gate(x @ w) ** 2).sum()))(np.eye(2))).any(0).all()


@pytest.mark.parametrize("form", [ag.fused, ag.composed])
@pytest.mark.parametrize(
    "mask",
    [
        lambda s: s + np.array([0, -inf, 0]),
        lambda s: ag.where([True, False, True], s, -inf)[None][0],
    ],
)
def test_a_temperature_after_a_mask(run, form, mask):
    def loss(t, s):
        return form.cross_entropy(mask(s) / t, 0)

    q = special.softmax(np.array([1.0, 3.0]) / 2)
    truth = (1 - q @ [1, 3]) / 4
    assert run(ag.grad(loss))(2.0, np.array([1.0, 2.0, 3.0])) == pytest.approx(truth, rel=1e-14)


AFTER_A_MASK = [
    lambda F, z, t: F.softmax(F.log_softmax(z) / t)[0],
    lambda F, z, t: F.cross_entropy(z, F.softmax(t * z)),
    lambda F, z, t: F.logsumexp(t * ag.log(F.softmax(z))),
    lambda F, z, t: ag.sqrt(F.softmax(z)).sum() * t,
    lambda F, z, t: ag.sqrt(ag.exp(z) * t).sum(),
    lambda F, z, t: F.logsumexp(t * F.logsumexp(ag.stack([z, 2 * z]), 0)),
    lambda F, z, t: ag.sqrt(F.sigmoid(z / t)).sum(),
]


@pytest.mark.parametrize("form", [ag.fused, ag.composed])
@pytest.mark.parametrize("f", AFTER_A_MASK)
def test_a_masked_class_is_as_good_as_absent(run, form, f):
    def masked(v):
        return f(form, v[:3] + np.array([0, 0, -inf]), v[3])

    def absent(v):
        return f(form, v[:2], v[3])

    v = np.array([1.0, 2.0, 3.0, 2.0])
    for derivative in (ag.grad, ag.hessian):
        assert_allclose(run(derivative(masked))(v), derivative(absent)(v), 1e-12, 1e-15)


def _in_a_loop(g, out, x):
    part = np.zeros_like(x)
    for i in range(len(x)):
        part[i] = g[i]
    return part


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, out, x: np.nan_to_num(g),
        lambda g, out, x: np.where(g > 0, g, 0),
        lambda g, out, x: linalg.solve(np.eye(2), g),
        lambda g, out, x: [g[0], g[1]],
        lambda g, out, x: g.copy(),
        lambda g, out, x: g if isinstance(g, np.ndarray) else 1 // 0,
        _in_a_loop,
    ],
)
def test_a_users_rule_never_sees_the_nan_of_an_entry_that_was_not_selected(run, rule):
    def f(x):
        h = ag.custom_op(lambda x: x * 1, rule)(x)
        return ag.where(h > 0, ag.sqrt(h), h).sum()

    gradient = run(ag.grad(f))
    for x, expected in [([4.0, 1.0], [0.25, 0.5]), ([4.0, -1.0], [0.25, 1])]:
        assert_allclose(gradient(np.array(x)), expected, rtol=1e-15)


@pytest.mark.parametrize("node", [Value, Tensor])
def test_inner_nodes_get_their_zero_too(node):
    x = node(-1.0)
    inner = ag.relu(x)
    y = ag.where(x > 0, ag.log(inner), x)
    y.backward()
    assert (x.grad, inner.grad) == (1, 0)
    assert ag.diagnose(y).ok
    assert "NaN" not in ag.explain(y).text


def test_a_rule_that_calls_scipy_is_exempt_too(run):
    gammaln = ag.custom_op(special.gammaln, lambda g, out, x: g * special.digamma(x))
    gradient = run(ag.grad(lambda x: ag.where(x > 0, gammaln(x), 0.0).sum()))
    assert_allclose(gradient(np.array([-1.0, 1.0])), [0, -np.euler_gamma], rtol=1e-14)


def test_a_rule_that_mixes_entries_is_not_taken_for_an_elementwise_one(run):
    flipped_root = ag.custom_op(
        lambda x: np.sqrt(np.flip(x)), lambda g, out, x: np.flip(g / (2 * out))
    )
    gradient = run(ag.grad(lambda x: flipped_root(x)[0]))(np.array([4.0, -1.0]))
    assert np.isnan(gradient[1])


def test_many_passes_that_meet_nans_need_few_variants():
    rows = ag.jit(ag.jacobian(ag.sqrt))
    for zeros in np.ndindex((2,) * 7):
        x = 4.0 * np.array(zeros)
        assert_array_equal(rows(x), np.diag(np.where(x, 0.25, inf)))
    assert rows.report().traces <= 8


# Each is (on nodes, on mpmath). All are defined, from the right, wherever their input is >= 0.
PIECES = [
    (ag.sqrt, mpmath.sqrt),
    (lambda x: x**2, lambda x: x**2),
    (lambda x: x**0.25, lambda x: x**0.25),
    (lambda x: x**4, lambda x: x**4),
    (lambda x: 1 - ag.cos(x), lambda x: 1 - mpmath.cos(x)),
    (ag.tanh, mpmath.tanh),
    (ag.log1p, mpmath.log1p),
    (lambda x: ag.exp(ag.log(x)), lambda x: x),
    (lambda x: ag.sigmoid(ag.log(x)), lambda x: x / (1 + x)),
    (lambda x: ag.relu(x - 0.3), lambda x: max(x - 0.3, 0)),
    (lambda x: ag.minimum(x, 0.7), lambda x: min(x, 0.7)),
    (lambda x: ag.where(x > 0.4, x, 0.0), lambda x: x if x > 0.4 else 0),
    (lambda x: 0 * x, lambda x: 0),
]


def test_random_programs_at_zero_give_the_truth_or_nan():
    rng, finite = random.Random(0), 0
    for _ in range(400):
        chains = [rng.choices(PIECES, k=rng.randint(1, 4)) for _ in range(2)]
        combine = rng.choice([lambda a, b: a + b, lambda a, b: a * b, lambda a, b: (1 + a) * b])

        def f(x, side, chains=chains, combine=combine):
            results = [x, x]
            for i, chain in enumerate(chains):
                for piece in chain:
                    results[i] = piece[side](results[i])
            return combine(*results)

        got = ag.grad(f)(0.0, 0)
        assert_array_equal(ag.grad(f)(np.array(0.0), 0), got)
        if math.isfinite(got):
            with mpmath.workprec(20_000):
                h = mpmath.mpf(2) ** -8000
                assert got == pytest.approx(float(f(h, 1) / h), abs=1e-9)
            finite += 1
    assert finite > 100
