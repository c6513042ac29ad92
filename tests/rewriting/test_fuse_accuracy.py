"""Each rewrite, in several spellings, on input that breaks the textbook's form: against mpmath.

A spelling is run twice: on nodes through `fuse`, and on NumPy arrays of 950-digit numbers, with
the gradient by differences.
"""

from typing import NamedTuple

import mpmath
import numpy as np
import pytest

import autograd as ag
from autograd import Tensor, Value, composed
from autograd.rewriting.table import TABLE

mp = mpmath.MPContext()
mp.dps = 950


def elementary(name):
    exactly = np.frompyfunc(getattr(mp, name), 1, 1)
    return lambda x: exactly(x) if is_exact(x) else getattr(np, name)(x)


def is_exact(x):
    return isinstance(x, mp.mpf) or (isinstance(x, np.ndarray) and x.dtype == object)


exp, log, log1p, expm1 = map(elementary, ["exp", "log", "log1p", "expm1"])
tanh, cosh = elementary("tanh"), elementary("cosh")


def sig(z):
    return 1 / (1 + exp(-z))


def soft(z, axis=-1):
    return exp(z) / exp(z).sum(axis, keepdims=True)


def shifted(z):
    e = exp(z - z.max(1)[:, None])
    return e / e.sum(1).reshape(-1, 1)


def lse(z):
    return log(exp(z).sum(1, keepdims=True))


def either(ours, textbook):
    """An op of the engine's, which mpmath's numbers do not take."""
    return lambda z, *rest: (textbook if is_exact(z) else ours)(z, *rest)


def unstable(name, textbook, **options):
    return either(lambda *args: getattr(composed, name)(*args, stable=False, **options), textbook)


def bce(z, t):
    return -(t * log(sig(z)) + (1 - t) * log(1 - sig(z)))


def listed_softmax(zs, top=0):
    es = [exp(z - top) for z in zs]
    total = sum(es)
    return [e / total for e in es]


sigmoid, softmax = either(ag.sigmoid, sig), either(ag.softmax, soft)
weighted_log = either(lambda y, x: ag.xlogy(x, y), lambda y, x: x * log(y))
Z = [-800.0, -40.0, 0.0, 0.5, 40.0, 800.0]
T = [1.0, 0.0, 0.25, 1.0, 1.0, 0.0]
TINY = [1e-20, -1e-10, 0.5]
ROWS = [[800.0, 0.0, 799.0], [40.0, 0.0, -3.0], [-900.0, -940.0, -901.0]]
OTHER = [[1.0, 900.0, 0.0], [0.0, 2.0, 1.0], [3.0, 0.0, -800.0]]
SOFT = [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.5, 0.25, 0.25]]
ZEROS = np.array(SOFT)
N, Y = np.arange(3), np.array([1, 0, -1])
BIG = [[1e9, 1e9 + 1, 1e9 + 5], [-1e12, -1e12 + 0.5, -1e12 + 3]]


class Case(NamedTuple):
    name: str
    args: list
    spellings: list
    scalars: bool = False  # whether the arguments are lists of Values


def case(name, args, *spellings, scalars=False):
    return Case(name, args, spellings, scalars)


CASES = [
    case(
        "sigmoid",
        [Z],
        sig,
        lambda z: (exp(-1 * z) + 1) ** -1,
        lambda z: exp(z) / (1 + exp(z)),
        lambda z: 1 / (1 + exp(z)),
        lambda z: 1 / (1 + 1 / exp(z)),
        lambda z: (1.0 + exp(z)) ** -1 * exp(z),
        lambda z: z / (1 + exp(-2 * z)),
        lambda z: exp(-z) / (1 + exp(-z)) ** 2,
        lambda z: 0.5 * (tanh(z / 2) + 1),
        lambda z: 1 - tanh(z),
        either(lambda z: 1 / (1 + np.e**-z), sig),
        unstable("sigmoid", sig),
    ),
    case("1 - sigmoid", [Z], lambda z: 1 - sigmoid(z), lambda z: -2 * sig(z) + 2),
    case(
        "log-sigmoid",
        [Z],
        lambda z: log(sig(z)),
        lambda z: log(1 - sigmoid(z)),
        lambda z: log1p(-sigmoid(z)),
        lambda z: log(1 - either(ag.expit, sig)(z)),
        lambda z: weighted_log(1 - sig(z), np.array(T)),
        lambda z: log(sigmoid(z).reshape(2, 3).T),
        lambda z: log(np.where(np.array(T) == 1, sig(z), 1 - sig(z))),
        unstable("log_sigmoid", lambda z: log(sig(z))),
    ),
    case(
        "softplus",
        [Z],
        lambda z: log(1 + exp(z)),
        lambda z: log1p(exp(-z)),
        lambda z: log(exp(4 * z) + 1) / 4,
        lambda z: z - log(1 + exp(z)),
        lambda z: -z + either(ag.softplus, lambda z: log(1 + exp(z)))(z),
        unstable("softplus", lambda z: log(1 + exp(z))),
    ),
    case(
        "binary cross-entropy",
        [Z, T],
        bce,
        lambda z, t: -t * log(sigmoid(z)) - (1 - t) * log(1 - sigmoid(z)),
        lambda z, t: log(1 - sig(z)) * (t - 1) - log(sig(z)) * t,
        lambda z, t: log(1 + exp(z)) - t * z,
        lambda z, t: log(sig(z) ** t * (1 - sig(z)) ** (1 - t)),
        lambda z, t: z * t - log1p(exp(z)),
        lambda z, t: bce(z, np.array(T)) + t,
        lambda z, t: bce(z[:, None], t),
        unstable("binary_cross_entropy_with_logits", bce, reduction="none"),
    ),
    case(
        "log-sum-exp",
        [ROWS],
        lse,
        lambda z: log(np.sum(exp(z), axis=0)),
        lambda z: log(exp(z).sum()),
        lambda z: log(exp(z).mean(1)),
        lambda z: log(exp(z).sum(1) / 3),
        lambda z: log(1 + exp(z).sum(1)),
        lambda z: log(exp(z).sum(0)[None] + 1),
        lambda z: log(sum(exp(z))),
        lambda z: log(exp(z[0]) + exp(z[1])),
        lambda z: log(exp(z) + exp(z[:, :1] - 1)),
        lambda z: log(exp(z[:, 1] + 1) / exp(z).sum(1)),
        lambda z: -log(exp(z[0]) * exp(z[1:]).sum(0) ** -1),
        unstable("logsumexp", lambda z: lse(z)[:, 0]),
    ),
    case(
        "log-sum-exp",
        [[[0.0, -40.0], [-50.0, 0.0]]],
        lambda z: z.max(1) + log(exp(z - z.max(1, keepdims=True)).sum(1)),
        lambda z: log(exp(z - z.max(1)[:, None]).sum(1))[:, None] + z.max(1)[:, None],
    ),
    case(
        "softmax",
        [ROWS],
        soft,
        lambda z: exp(z) * (1 / exp(z).sum(1)[:, None]),
        lambda z: exp(z) / np.sum(exp(z), axis=0),
        lambda z: exp(z) / exp(z).sum(),
        lambda z: exp(z) / np.broadcast_to(np.expand_dims(exp(z).sum(1), 1), z.shape),
        lambda z: exp(z[N, Y]) / exp(z).sum(1),
        lambda z: exp(z)[:, 1] / exp(z).sum(1),
        lambda z: exp(z[0]) / (exp(z[0]) + exp(z[1])),
        lambda z: exp(z - lse(z)),
        lambda z: exp(-log(exp(z).sum(0)) + z),
        lambda z: (exp(z.T) / exp(z).sum(1)).T,
        lambda z: exp(z[0]) / (exp(z[0]) + exp(z[1:]).sum(0)),
        lambda z: (exp(z[:, 1:]).sum(1) + exp(z[:, 0])) ** -1 * exp(z[:, 0]),
        unstable("softmax", soft),
    ),
    case(
        "softmax", [[[40.0, 0.0, -1.0]]], lambda z: soft(z - 40)[0, 0], lambda z: soft(-39 + z).T[0]
    ),
    case(
        "log-softmax",
        [ROWS],
        lambda z: log(soft(z)),
        lambda z: log(shifted(z)),
        lambda z: log(softmax(z, 0)),
        lambda z: log(softmax(z))[1],
        lambda z: log(softmax(z)[[0, 0], [1, 2]]),
        lambda z: z - lse(z),
        lambda z: -(lse(z - 1) - (z - 1)),
        lambda z: z - (z.max() + lse(z - z.max())),
        unstable("log_softmax", lambda z: log(soft(z))),
    ),
    case(
        "cross-entropy",
        [ROWS],
        lambda z: -log(soft(z)[N, Y]),
        lambda z: -log(shifted(z)[range(3), Y]),
        lambda z: log(soft(z, 0)[Y, N]),
        lambda z: log(exp(z[N, Y]) / exp(z).sum(1)),
        lambda z: -z[N, Y] + log(exp(z).sum(1)),
        lambda z: z[N, Y][:, None] - lse(z),
        lambda z: lse(z) - np.take_along_axis(z, Y[:, None], 1),
        lambda z: -log(softmax(z[1])[0]),
        either(
            lambda z: composed.cross_entropy(z, Y % 3, reduction="none", stable=False),
            lambda z: -log(soft(z)[N, Y]),
        ),
    ),
    case(
        "cross-entropy",
        [ROWS, SOFT],
        lambda z, t: -(t * log(soft(z))).sum(1),
        lambda z, t: np.sum(log(softmax(z, 0)) * -t, axis=0),
        lambda z, t: -(t * log(shifted(z))).sum() / 3,
        lambda z, t: log(soft(z)) * t,
    ),
    case(
        "entropy",
        [ROWS],
        lambda z: -(soft(z) * log(soft(z))).sum(1),
        lambda z: log(softmax(z)) * -softmax(z),
    ),
    case(
        "KL divergence",
        [ROWS, OTHER],
        lambda a, b: soft(a) * log(soft(a) / soft(b)),
        lambda a, b: softmax(a) * (log(softmax(a)) - log(softmax(b))),
    ),
    case(
        "log-ratio",
        [ROWS, [0.5, 0.25, 0.25]],
        lambda z, p: log(p / soft(z)),
        lambda z, p: log(softmax(z) ** -1 * p),
        lambda z, p: log(soft(z) / p),
        lambda z, p: log((1 / p) * softmax(z)),
    ),
    case(
        "log-ratio",
        [Z],
        lambda z: log(sig(z) / (1 - sig(z))),
        lambda z: log(sigmoid(z) * (1 - sigmoid(z))),
        lambda z: log((z * z + 1) / sig(z)),
        lambda z: log(sigmoid(z) ** -1 * (z * z + 1)),
    ),
    case(
        "mixture",
        [ROWS, [0.5, 0.125, 2.0]],
        lambda z, p: log((p * exp(z)).sum(1)),
        lambda z, p: log(exp(z[0]) * p + (1 - p / 4) * exp(z[1])),
        lambda z, p: log((ZEROS * exp(z)).sum(1, keepdims=True)) * p,
        lambda z, p: log((soft(z) * ZEROS).sum(1)) * p,
        lambda z, p: log(np.sum(ZEROS.T * softmax(z, 0), 0)) * p,
        lambda z, p: log(sig(z) * ZEROS + (1 - sig(z)) * (1 - ZEROS)) * p,
        lambda z, p: log((p * sigmoid(z)).sum(1)),
    ),
    case("expm1", [TINY], lambda x: exp(x) - 1, lambda x: 1 - exp(-x), lambda x: 3 * exp(x) - 3),
    case("log1p", [TINY], lambda x: log(1 + x), lambda x: log(1 - x), lambda x: log(x * x + 1 + x)),
    case(
        "log(1 - exp)",
        [[-1e-20, -0.5, -1.0, -50.0]],
        lambda x: log(1 - exp(x)),
        lambda x: log1p(-exp(x)),
        lambda x: log(-expm1(x)),
    ),
    case("log(exp - 1)", [[1e-20, 2.0, 800.0]], lambda x: log(exp(x) - 1), lambda x: log(expm1(x))),
    case(
        "tanh",
        [[*Z, 1e-20]],
        lambda x: (exp(x) - exp(-x)) / (exp(x) + exp(-x)),
        lambda x: (exp(-x) - exp(x)) * (exp(-x) + exp(x)) ** -1,
        lambda x: (exp(2 * x) - 1) / (exp(2 * x) + 1),
        lambda x: 2 / (1 + exp(-2 * x)) - 1,
        lambda x: 0.5 - sigmoid(x),
        lambda x: (1 - exp(-2 * x)) / (1 + exp(-2 * x)),
    ),
    case("1 - tanh²", [Z], lambda x: 1 - tanh(x) ** 2, lambda x: tanh(x) * tanh(x) - 1),
    case(
        "log(1 - tanh²)",
        [[*Z, 1e-10]],
        lambda x: log(1 - tanh(x) ** 2),
        lambda x: log1p(-np.square(tanh(x))),
    ),
    case(
        "log-cosh",
        [[*Z, 1e-10, 1.0]],
        lambda x: log((exp(x) + exp(-x)) / 2),
        lambda x: log(cosh(x)),
        lambda x: log(2 * cosh(x)),
        lambda x: log(cosh(x) / 0.5),
        lambda x: log(0.5 * exp(-x) + 0.5 * exp(x)),
    ),
    case(
        "variance",
        [BIG],
        lambda x: (x**2).mean(1) - x.mean(1) ** 2,
        lambda x: (x * x).sum(1)[:, None] / 3 - np.square(x.sum(1, keepdims=True) / 3),
        lambda x: -np.mean(x[0]) * np.mean(x[0]) + np.mean(x[0] ** 2),
    ),
    case(
        "softmax",
        [ROWS[0]],
        listed_softmax,
        lambda zs: [exp(z) * sum(exp(z) for z in zs) ** -1 for z in zs],
        scalars=True,
    ),
    case(
        "cross-entropy",
        [ROWS[1]],
        lambda zs: -log(listed_softmax(zs)[0]),
        lambda zs: -log(listed_softmax(zs, max(zs))[0]),
        lambda zs: log(exp(zs[0]) + (exp(zs[1]) + exp(zs[2]))) - zs[0],
        lambda zs: -log((listed_softmax if is_exact(zs[0]) else ag.softmax)(zs)[0]),
        scalars=True,
    ),
    case(
        "binary cross-entropy",
        [Z, T],
        lambda zs, ts: sum(map(bce, zs, ts)),
        lambda zs, ts: [bce(z, t) + u for z, t, u in zip(zs, T, ts, strict=True)],
        scalars=True,
    ),
    case(
        "variance",
        [BIG[0]],
        lambda xs: sum(x * x for x in xs) / 3 - (sum(xs) / 3) ** 2,
        lambda xs: (xs[0] ** 2 + xs[1] ** 2 + xs[2] ** 2) / 3 - ((xs[0] + xs[1] + xs[2]) / 3) ** 2,
        scalars=True,
    ),
]
SPELLINGS = [
    pytest.param(each, f, id=f"{each.name}-{i}-{j}")
    for i, each in enumerate(CASES)
    for j, f in enumerate(each.spellings)
]


def cotangent(shape):
    return 1.0 + np.arange(np.prod(shape)).reshape(shape)


def truth(f, each):
    def at(args):
        return np.asarray(f(*[list(x) if each.scalars else x for x in args]), object)

    args = [np.frompyfunc(mp.mpf, 1, 1)(np.array(x)) for x in each.args]
    out, h, gradients = at(args), mp.mpf(10) ** -100, []
    for i, x in enumerate(args):
        gradients.append(np.zeros(x.shape))
        for place in np.ndindex(x.shape):
            moved = x.copy()
            moved[place] += h
            change = at([*args[:i], moved, *args[i + 1 :]]) - out
            gradients[i][place] = np.sum(change * cotangent(out.shape)) / h
    return [out.astype(float), *gradients]


def value_and_gradients(f, each):
    def run(*arrays):
        nodes = [list(map(Value, x.tolist())) if each.scalars else Tensor(x) for x in arrays]
        out = ag.as_operand(f(*nodes))
        ag.sum(out * cotangent(np.shape(out))).backward()
        return [out.data, *[[v.grad for v in x] if each.scalars else x.grad for x in nodes]]

    return run


def agree(got, want):
    # The smallest slopes are below what the differences resolve.
    return all(np.allclose(a, b, 2e-14, 1e-90) for a, b in zip(got, want, strict=True))


@pytest.mark.parametrize("each, f", SPELLINGS)
def test_the_repaired_form_is_exact_where_the_textbooks_is_not(each, f):
    want, arrays, fused = truth(f, each), list(map(np.array, each.args)), ag.fuse(f)
    assert not agree(value_and_gradients(f, each)(*arrays), want)
    got = value_and_gradients(fused, each)(*arrays)
    assert each.name in fused.report().names
    assert agree(got, want), (got, want)
    compiled = ag.jit(value_and_gradients(fused, each))
    assert agree(compiled(*arrays), want)
    assert each.name in fused.report().names and not compiled.report().plain_calls


@pytest.mark.parametrize(
    "f, expected",
    [
        (lambda z: -(ZEROS * log(soft(z))).sum(), np.log(2)),
        (lambda z: -(log(softmax(z)) * ZEROS).sum(1).sum(), np.log(2)),
        (lambda z: -ag.xlogy(ZEROS, soft(z)).sum(), np.log(2)),
        (lambda z: -(soft(z) * log(soft(z))).sum(), np.log(2)),
        (lambda z: (soft(z) * log(soft(z) / soft(2 * z))).sum(), 0),
    ],
)
@pytest.mark.parametrize("compiled", [lambda f: f, ag.jit], ids=["plain", "jit"])
def test_a_masked_class_adds_nothing(f, expected, compiled):
    z = np.array([[-np.inf, 0, -np.inf], [0, -np.inf, -np.inf], [0, 0, 0]])
    value, gradient = compiled(ag.value_and_grad(ag.fuse(f)))(z)
    assert value == pytest.approx(expected and np.log(3), abs=1e-15)
    assert np.isfinite(gradient).all() and not gradient[:2].any()


@pytest.mark.parametrize(
    "f, expected",
    [
        (lambda p, z: -(p * log(p)).sum(), 1.5 * np.log(2)),
        (lambda p, z: -np.sum(np.log2(p) * p), 1.5),
        (lambda p, z: (p * log(p / (z + 0.25))).sum(), 8.5 * np.log(2) - 4 * np.log(2)),
        (lambda p, z: (log(p * (z + 1) ** -1) * p).sum(), -1.5 * np.log(2)),
        (lambda p, z: (p * log(p / soft(z))).sum(), 3 * np.log(3) - 1.5 * np.log(2)),
        (lambda p, z: ((log(p) - log(softmax(z))) * p).sum(), 3 * np.log(3) - 1.5 * np.log(2)),
    ],
)
@pytest.mark.parametrize("compiled", [lambda f: f, ag.jit], ids=["plain", "jit"])
def test_a_probability_of_zero_adds_nothing(f, expected, compiled):
    z = np.zeros((3, 3))
    with np.errstate(all="ignore"):
        assert np.isnan(f(ZEROS, z))
    assert compiled(ag.fuse(f))(ZEROS, z) == pytest.approx(expected, rel=1e-15)


def test_a_tracked_weight_of_zero_gets_its_gradient():
    z, p = Tensor([1003.0, 1000.0, 3000.0]), Tensor([0.0, 2.0, 0.0])
    out = ag.fuse(lambda z, p: log((p * exp(z)).sum()))(z, p)
    out.backward()
    assert out.item() == 1000 + np.log(2) and z.grad.tolist() == [0, 1, 0]
    assert p.grad.tolist() == [np.exp(3) / 2, 0.5, np.inf]


def test_a_tracked_weight_of_zero_keeps_its_mixed_derivative():
    by_p = ag.grad(ag.fuse(lambda z, p: log((p * exp(z)).sum())), 1)
    mixed = ag.grad(lambda z: by_p(z, np.array([0.0, 1.0]))[0])(np.array([3.0, 1.0]))
    assert mixed == pytest.approx([np.exp(2), -np.exp(2)], rel=1e-15)


def test_every_function_in_the_table_has_a_case():
    assert {row[0] for row in TABLE} == {each.name for each in CASES}
