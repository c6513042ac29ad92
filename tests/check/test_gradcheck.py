"""`gradcheck` passes every right rule, and catches and describes wrong ones."""

import math

import numpy as np
import pytest
from floats_only import special
from op_samples import SAMPLES

import autograd as ag
import nn
from autograd import Tensor, Value, custom_op
from autograd.check import problem

RNG = np.random.default_rng(0)
X, Z = RNG.normal(size=5), RNG.normal(size=(4, 3))
A, B = RNG.normal(size=(2, 3, 3))
ONE_HOT = np.eye(3)[[0, 2, 1, 1]]


def sigmoid(rule):
    return custom_op(lambda z: 1 / (1 + ag.exp(-z)), rule)


def softmax(rule):
    return custom_op(ag.softmax, rule)


def mean_loss(rule):
    return custom_op(lambda z: -(ONE_HOT * ag.log_softmax(z)).sum() / 4, rule)


flipped = sigmoid(lambda g, s, z: -g * s * (1 - s))
tail_flipped = sigmoid(lambda g, s, z: g * s * (1 - s) * ag.where(abs(z) > 30, -1, 1))
square = custom_op(lambda x: x * x, lambda g, out, x: 2 * x)
ASKEW = 1 + 1e-6

WRONG = {
    **{f"sign at {z}": (flipped, [z], "sign") for z in (13.0, -13.0, 40.0, -40.0, 1e3, -1e3)},
    "sign in float32": (flipped, [np.float32(40)], "sign"),
    "sign in one tiny entry": (tail_flipped, [np.append(Z, 700.0)], "sign"),
    "a millionth": (sigmoid(lambda g, s, z: g * s * (1 - s) * ASKEW), [X], "factor"),
    "a millionth in float32": (
        sigmoid(lambda g, s, z: g * s * (1 - s) * ASKEW), [X.astype(np.float32)], "factor",
    ),
    "a millionth, tiny": (sigmoid(lambda g, s, z: g * s * (1 - s) * ASKEW), [-40.0], "factor"),
    "softmax returns zero": (softmax(lambda g, q, z: 0 * g), [Z], "zero"),
    "saturated softmax returns zero": (softmax(lambda g, q, z: 0.0), [[500.0, 0.0]], "zero"),
    "softmax's diagonal alone": (softmax(lambda g, q, z: g * q * (1 - q)), [Z], "other"),
    "no 1/N": (mean_loss(lambda g, out, z: g * (ag.softmax(z) - ONE_HOT)), [Z], "factor"),
    "1/3 for 1/4": (mean_loss(lambda g, out, z: g * (ag.softmax(z) - ONE_HOT) / 3), [Z], "count"),
    "loss ignores g": (mean_loss(lambda g, out, z: (ag.softmax(z) - ONE_HOT) / 4), [Z], "upstream"),
    "ignores g": (square, [X], "upstream"),
    "ignores g, inside": (lambda x: ag.sin(square(x)).sum(), [X], "upstream"),
    "abs of g": (custom_op(ag.exp, lambda g, out, x: abs(g) * out), [X], "upstream"),
    "Jacobian transposed": (custom_op(lambda x: x @ A, lambda g, out, x: g @ A), [Z], "transposed"),
    "result transposed": (
        custom_op(lambda w: A @ w, lambda g, out, w: g.T @ A), [B], "transposed",
    ),
    "reshaped for transposed": (
        custom_op(lambda x: x.T, lambda g, out, x: g.reshape(x.shape)), [Z], "transposed",
    ),
    "rules swapped": (
        custom_op(lambda a, b: a * b, lambda g, o, a, b: g * a, lambda g, o, a, b: g * b),
        [A, B], "other",
    ),
    "softplus as relu": (custom_op(ag.softplus, lambda g, out, z: g), [40.0], "factor"),
    "relu on the wrong side, at its kink": (
        custom_op(ag.relu, lambda g, out, x: g * (x < 0)), [0.0], "other",
    ),
    "NaN at 0": (
        custom_op(lambda x: x**2, lambda g, out, x: g * 2 * out / x), [0.0], "not finite",
    ),
    "wrong at 0 alone": (lambda z: ag.relu(z) + ag.log1p(ag.exp(-abs(z))), [0.0], "zero"),
    "detached": (lambda x: x * x.detach(), [3.0], "factor"),
    "SciPy forward": (custom_op(special.expit, lambda g, s, z: -g * s * (1 - s)), [13.0], "sign"),
    "SciPy forward, tiny": (
        custom_op(special.expit, lambda g, s, z: -g * s * (1 - s)), [-40.0], "sign",
    ),
    "SciPy forward, a millionth": (
        custom_op(special.expit, lambda g, s, z: g * s * (1 - s) * ASKEW), [X], "factor",
    ),
    "SciPy rule": (
        sigmoid(lambda g, s, z: -g * special.expit(z) * special.expit(-z)), [40.0], "sign",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_rule_is_caught_and_described(name):
    function, args, fault = WRONG[name]
    report = ag.gradcheck(function, *args)
    assert not report and not report.ok
    assert report.fault == fault, report


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.id)
def test_every_op_passes(sample):
    report = ag.gradcheck(sample.function, *sample.args, order=2)
    assert report and report.method == "exact" and not report.kink, report
    assert ag.gradcheck(sample.function, *[x.astype(np.float32) for x in sample.args])


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.id)
def test_every_op_passes_in_floats(sample, monkeypatch):
    monkeypatch.setattr(problem, "WHOLE", -1)
    report = ag.gradcheck(sample.function, *sample.args)
    assert report and report.method == "float64", report


def gelu(x):
    return 0.5 * x * (1 + ag.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def gelu_rule(g, out, x):
    t = ag.tanh(0.7978845608028654 * x + 0.035677408136300125 * x**3)
    return g * 0.5 * (1 + t + x * (1 - t * t) * (0.7978845608028654 + 0.10703222440890037 * x * x))


def in_place_rule(g, out, z):
    q = special.softmax(z, -1)
    q[ONE_HOT == 1] -= 1
    return g * q / 4


RIGHT = {
    "textbook rule, saturated": (sigmoid(lambda g, s, z: g * s * (1 - s)), [[-1e3, 13, 40, 1e3]]),
    "rounded constants": (custom_op(gelu, gelu_rule), [[-8.0, -0.7524614220710163, 0, 2]]),
    "cube root": (
        custom_op(lambda x: x ** (1 / 3), lambda g, out, x: g / (3 * out * out)), [[1e-9, 8.0]],
    ),
    "np.cosh": (custom_op(np.sinh, lambda g, out, x: g * np.cosh(x)), [X]),
    "rule in plain NumPy": (mean_loss(in_place_rule), [Z * 10]),
    "rule in math": (custom_op(ag.sin, lambda g, out, x: g * math.cos(x)), [0.3]),
    "0/1 targets": (ag.binary_cross_entropy_with_logits, [[2.0, -3.0], [1.0, 0.0]]),
    "one-hot targets": (ag.cross_entropy, [Z, ONE_HOT]),
    "whole-float labels": (ag.cross_entropy, [Z, [0.0, 2.0, 1.0, 1.0]]),
    "masked class": (ag.log_softmax, [[1.0, -math.inf, 2.0]]),
    "mask of -1e9": (ag.cross_entropy, [[[1.0, -1e9, 2.0]], [0]]),
    "shift by .data": (lambda z: ag.exp(z - z.data.max()) / ag.exp(z - z.data.max()).sum(), [X]),
    "Python branch": (lambda x: x * x if x > 0 else -x, [2.0]),
    "list of Values": (ag.composed.softmax, [[Value(1.0), Value(-2.0), 0.5]]),
    "dict": (lambda p: {"y": p["w"] @ p["x"], "n": p["n"]}, [{"w": A, "x": B[0], "n": 3}]),
    "grad inside": (lambda x: ag.grad(ag.tanh)(x) * x, [0.5]),
    "extreme sizes": (lambda a, b: ag.sqrt(a) + ag.log(b), [1e-300, 1e300]),
    "a gradient of 0": (lambda z: ag.softmax(z).sum(), [X]),
    "empty": (ag.exp, [np.zeros((0, 3))]),
}  # fmt: skip


@pytest.mark.parametrize("name", RIGHT)
def test_no_false_alarm(name):
    function, args = RIGHT[name]
    report = ag.gradcheck(function, *args)
    assert report and not report.kink and report.method == "exact", report


@pytest.mark.parametrize(
    "function, x",
    [
        (ag.relu, [0.0, 1.0]),
        (ag.abs, 0.0),
        (ag.max, [2.0, 2.0, 2.0, 1.0]),
        (ag.norm, [0.0, 0.0]),
        (ag.step, 0.0),
        (ag.relu, np.zeros(100)),
        (lambda x: 3 * ag.relu(x) - ag.relu(-x), 0.0),
        (custom_op(lambda x: np.copysign(x, 1), lambda g, out, x: g * np.sign(x)), 0.0),
    ],
)
def test_a_kink_is_reported_as_one(function, x):
    report = ag.gradcheck(function, x, order=2)
    assert report and report.kink and "kink" in report.verdict, report


def test_an_infinite_slope_is_a_kink_with_no_second_derivative_to_check():
    report = ag.gradcheck(ag.sqrt, 0.0)
    assert report.ok and report.kink
    assert not ag.gradcheck(ag.sqrt, 0.0, order=2).checked


def test_a_kink_quotes_both_slopes():
    assert "-1 on the left and 1 on the right" in ag.gradcheck(ag.abs, [0.0, 2.0]).verdict


@pytest.mark.parametrize("rule", [lambda g, s: g * s.detach(), lambda g, s: g.detach() * s])
def test_order_2_catches_a_frozen_intermediate(rule):
    def frozen(g, out, x):
        return rule(g, out) if hasattr(g, "detach") else g * out

    assert ag.gradcheck(custom_op(ag.exp, frozen), 1.0)
    report = ag.gradcheck(custom_op(ag.exp, frozen), 1.0, order=2)
    assert not report and "second derivative" in report.verdict


def test_an_op_outside_mpmath_is_checked_in_float64_and_says_so():
    def slope(g, out, x):
        return g * (special.ndtr(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi))

    op = custom_op(lambda x: x * (1 + special.erf(x / 2**0.5)) / 2, slope, name="gelu")
    for x in (np.linspace(-12, 12, 49), X.astype(np.float32), RNG.normal(size=(100, 100))):
        report = ag.gradcheck(op, x)
        assert report and report.method == "float64" and not report.kink, report
    assert "`gelu` runs on NumPy's floats alone" in ag.gradcheck(op, X).notes[0]
    assert "cannot be differentiated again" in ag.gradcheck(op, X, order=2).verdict


def test_one_wrong_entry_among_thousands_is_found():
    z = np.linspace(-3, 3, 2500)
    z[-1] = 35
    assert "z[2499] = 35" in ag.gradcheck(tail_flipped, z).verdict


def test_a_large_batch_is_checked_in_floats_and_still_catches_a_wrong_rule():
    z, y = RNG.normal(size=(256, 200)), RNG.integers(200, size=256)
    report = ag.gradcheck(lambda z: ag.cross_entropy(z, y), z)
    assert report and report.method == "float64" and "all the entries" in report.notes[0]

    one_row = np.where(np.arange(256) == 77, 1.5, 1)[:, None]
    for error in (ASKEW, one_row):
        op = custom_op(
            lambda z: ag.cross_entropy(z, y),
            lambda g, out, z, error=error: g * error * (ag.softmax(z) - np.eye(200)[y]) / 256,
        )
        assert not ag.gradcheck(op, z)
    z[100, 10] = 60
    op = sigmoid(lambda g, s, z: g * s * ag.sigmoid(-z) * ag.where(z > 30, -1, 1))
    assert ag.gradcheck(op, z).fault == "sign"


@pytest.mark.parametrize(
    "function, args",
    [(ag.log, [-1.0]), (lambda x: Value(1.0) * 2, [1.0]), (ag.softplus, [math.inf])],
)
def test_a_check_of_nothing_does_not_pass(function, args):
    report = ag.gradcheck(function, *args)
    assert "could not be checked" in report.verdict and "is right" not in str(report)
    assert not report and not report.checked and report.fault is None


def test_modules_are_checked_and_left_alone():
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.3), nn.Linear(4, 3))
    x = Tensor(Z)
    model(x).sum().backward()
    before = [model.state_dict(), [p.grad.copy() for p in (x, *model.parameters())]]

    def loss(model, x):
        return ag.cross_entropy(model(x), [0, 2, 1, 1])

    report = ag.gradcheck(loss, model, x)
    assert report and report.method == "exact" and "every entry (51)" in report.notes[0]
    assert ag.gradcheck(lambda *_: loss(model, x), *model.parameters())
    assert not ag.gradcheck(lambda *_: square(loss(model, x)), *model.parameters())
    assert ag.compare(loss, loss, model, x).draw().svg
    ag.exact(loss, model, x)
    after = [model.state_dict(), [p.grad for p in (x, *model.parameters())]]
    np.testing.assert_equal(after, before)


def test_a_compiled_function():
    pytest.importorskip("llvmlite")
    assert ag.gradcheck(ag.jit(lambda x: ag.tanh(x).sum()), X).method == "exact"


def test_bad_input():
    with pytest.raises(TypeError, match=r"write 2\.0 for 2"):
        ag.gradcheck(ag.exp, 2)
    with pytest.raises(ValueError, match="order"):
        ag.gradcheck(ag.exp, 2.0, order=0)
    with pytest.raises(ValueError, match="different results"):
        ag.gradcheck(lambda x: x * RNG.normal(), 2.0)


def test_a_failing_assert_shows_the_reason():
    with pytest.raises(AssertionError, match="sign is flipped"):
        assert ag.gradcheck(flipped, 13.0)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_module_is_checked_for_its_parameters_too(sign):
    scale = custom_op(lambda x, w: x * w, lambda g, _, x, w: g * w, lambda g, _, x, w: sign * g * x)

    class Scale(nn.Module):
        def __init__(self):
            self.gain = nn.Parameter(np.ones(5))

        def forward(self, signal):
            return scale(signal, self.gain)

    model = Scale()
    report = ag.gradcheck(model, X)
    assert report.fault == (None if sign == 1 else "sign")
    assert ("every entry (10)" if sign == 1 else "At gain[0]") in str(report)
    assert model.gain.grad is None


def test_a_module_that_takes_only_integers():
    assert "every entry (6)" in str(ag.gradcheck(nn.Embedding(3, 2), [0, 2, 2]))


def test_a_modules_arguments_have_the_names_of_its_forward():
    report = ag.compare(nn.CrossEntropyLoss(), nn.CrossEntropyLoss(fused=False), Z, [0, 2, 1, 1])
    assert [q.name for q in report.quantities] == ["value", "grad logits"]


def test_pytorchs_way_to_call_it_is_explained():
    with pytest.raises(TypeError, match="one by one"):
        ag.gradcheck(lambda a, b: a @ b, (A, B))
    with pytest.raises(TypeError, match="no tolerance"):
        ag.gradcheck(lambda a: a * a, A, atol=1e-4)
    with pytest.raises(TypeError, match="Pass the numbers, or the model"):
        ag.gradcheck(lambda: Tensor(A).sum())


def test_the_second_derivative_of_a_layer_is_checked_exactly():
    report = ag.gradcheck(nn.Linear(3, 2), Z, order=2)
    assert report.ok and report.method == "exact"


def test_a_gradient_that_cancels_to_zero_has_no_digits_to_lose():
    nn.manual_seed(0)  # the mean that BatchNorm1d takes away holds the bias
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Tanh())
    report = ag.gradcheck(model, Z)
    assert report.ok and "digits" not in str(report)
    report = ag.compare(lambda m: m(Z), lambda m: m(Z), model)
    (bias,) = (q for q in report.quantities if q.name == "grad m.0.bias")
    assert report.ok and list(bias.exact) == [0, 0, 0]


def test_the_many_values_of_a_scalar_network_are_one_input():
    nn.manual_seed(0)
    model, x = nn.scalar.MLP(2, [6, 1]), [1.0, 2.0]
    assert "every entry (27)" in str(ag.gradcheck(model, x))
    report = ag.compare(lambda m: m(x), lambda m: m(x), model)
    assert [q.name for q in report.quantities] == ["value", "grad m.parameters()"]

    double = custom_op(lambda b: b, lambda g, out, b: 2 * g)
    report = ag.gradcheck(lambda m: m(x) + double(m.parameters()[-1]), model)
    assert not report.ok and "m.parameters()[24]" in report.verdict

    (exact,) = ag.exact(lambda m: m(x), model).gradients
    model(x).backward()
    assert exact == pytest.approx({name: p.grad for name, p in model.named_parameters()})
