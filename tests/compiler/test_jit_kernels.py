"""Compiled code against the plain engine, and its elementary functions against mpmath."""

import random
import re

import mpmath
import numpy as np
import pytest
from op_samples import SAMPLES

import autograd as ag
from autograd.compiler import native
from autograd.operands.tree import leaves
from autograd.ops.elementwise import sech2


def agree(function, *args, tolerance=None, in_numpy=()):
    """The compiled function gives the plain one's types, shapes and numbers.

    It does so in machine code, except for the ops that `in_numpy` names.
    """
    compiled = ag.jit(function)
    with np.errstate(all="ignore"):
        wanted = leaves(function(*args))
    for got, want in zip(leaves(compiled(*args)), wanted, strict=True):
        assert isinstance(got, np.ndarray) == isinstance(want, np.ndarray)
        got, want = np.asarray(got), np.asarray(want)
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if want.dtype.kind != "f":
            np.testing.assert_array_equal(got, want)
            continue
        rounding = tolerance or 200 * np.finfo(want.dtype).eps
        scale = np.abs(want[np.isfinite(want)]).max(initial=1)
        np.testing.assert_allclose(got, want, rtol=rounding, atol=rounding * scale)
    assert compiled.report().kernels, "it fell back on the plain function"
    assert set(re.findall(r"(\w+) \(in NumPy\)", repr(compiled.report()))) <= set(in_numpy)
    return compiled


def with_gradients(function, count):
    def both(*args):
        value, pull = ag.vjp(function, *args)
        size = np.prod(np.shape(value), dtype=int)
        return value, pull(np.cos(np.arange(size)).reshape(np.shape(value)))[:count]

    return both


# The ops without machine code that each sample, or its gradient, calls.
LEFT_TO_NUMPY = {
    **{name: [name] for name in ("cumsum", "cumprod", "floor_divide", "polygamma", "solve", "inv")},
    "gammaln": ["gammaln", "polygamma"],
    "remainder": ["remainder", "floor_divide"],
    "prod": ["cumprod"],
    "sort": ["argsort"],
    "at": ["argsort"],
    "solve_triangular": ["solve_triangular"],
    "cholesky": ["cholesky", "solve_triangular"],
    "det": ["det", "inv"],
    "slogdet": ["logabsdet", "det_sign", "inv"],
}


@pytest.mark.parametrize("start", range(0, len(SAMPLES), 8))
def test_op_table(start):
    samples = SAMPLES[start : start + 8]
    dtype = (np.float64, np.float32)[start // 8 % 2]
    functions = [with_gradients(s.function, len(s.args)) for s in samples]
    args = [[x.astype(dtype) for x in s.args] for s in samples]
    unusual = {"index-slice-and-array", "index-arrays-apart", "index-mask", "index-slice-and-mask"}
    in_numpy = [] if unusual.isdisjoint(s.id for s in samples) else ["index", "scatter"]
    in_numpy += [name for s in samples for name in LEFT_TO_NUMPY.get(s.id.split("-")[0], [])]
    agree(
        lambda args: [f(*xs) for f, xs in zip(functions, args, strict=True)],
        args,
        in_numpy=in_numpy,
    )


def random_program(seed):
    """A chain of random ops over arrays of odd sizes, in which earlier results are used again."""
    rng = random.Random(seed)
    sizes = [1, 2, 3, 5, 8, 17, 33, 70] + [260] * (seed % 3 == 0) * 8
    n, m = rng.choice(sizes), rng.choice(sizes)
    rows = np.array([rng.randrange(-n, n) for _ in range(n)])
    labels = np.array([rng.randrange(m) for _ in range(n)])
    moves = [
        lambda a, b: a + b,
        lambda a, b: a * ag.tanh(b),
        lambda a, b: a / (2 + ag.sin(b)),
        lambda a, b: ag.where(a > 0.123, b, ag.sigmoid(a)),
        lambda a, b: ag.softplus(a) - b[0],
        lambda a, b: ag.softmax(a, -1) + b[:, -1:],
        lambda a, b: ag.log_softmax(a, 0) - b.mean(),
        lambda a, b: a - b.mean(0) + b.max(1, keepdims=True),
        lambda a, b: ag.tanh(a @ b.T) @ b / n,
        lambda a, b: a @ ag.tanh(a.T @ b) / m,
        lambda a, b: a[::-1] + b[:, ::-1],
        lambda a, b: a[rows] * ag.cos(b),
        lambda a, b: a.T.reshape(n, m) + b,
        lambda a, b: ag.concatenate([a[:, : m // 2], b[:, m // 2 :]], 1),
        lambda a, b: ag.stack([a, b], 1).sum(1),
        lambda a, b: ag.stack([a, b * b]).transpose(1, 2, 0).mean(-1),
        lambda a, b: a + ag.cross_entropy(b, labels, reduction="none")[:, None],
        lambda a, b: a * ag.tanh(b[0, 0]) + ag.log1p(b * b),
        lambda a, b: a + (a @ ag.tanh(b[0]))[:, None] / m,
        lambda a, b: ag.sqrt(a * a + 1) + ag.logsumexp(b, 0),
    ]
    plan = [(rng.choice(moves), rng.random(), rng.random()) for _ in range(rng.randint(2, 8))]

    def program(*known):
        known = list(known)
        for move, i, j in plan:
            known.append(move(known[-1 - int(i**3 * len(known))], known[int(j * len(known))]))
        return known[-1] + known[-2]

    numbers = np.random.default_rng(seed)
    return program, numbers.normal(size=(n, m)), numbers.normal(size=(m, 2 * n)).T[::2]


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(seed, processor):
    program, a, b = random_program(seed)
    agree(with_gradients(program, 2), a, b, tolerance=1e-11)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "shapes",
    [
        [(1, 1), (1, 1)],
        [(13, 7), (7, 67)],
        [(9, 40), (40,)],
        [(2, 3, 5, 9), (3, 9, 4)],
        [(170, 160), (160, 180)],
        [(0, 3), (3, 2)],
        [(2, 0), (0, 3)],
    ],
    ids=str,
)
def test_matmul(shapes, dtype, processor):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=s).astype(dtype) for s in shapes)
    agree(with_gradients(ag.matmul, 2), a, b, in_numpy=["matmul"] * (a.size > 10_000))  # BLAS


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [3, 7, 101])
def test_the_padding_of_a_last_vector_stays_out_of_a_reduction(size, dtype, monkeypatch):
    """It holds 0 / 0 here. On Arm, LLVM drops a `select` on a constant mask, so none is written."""
    written, compile_ir = [], native.compile_ir
    monkeypatch.setattr(native, "compile_ir", lambda *ir: written.append(ir[0]) or compile_ir(*ir))
    x = np.arange(1, size + 1, dtype=dtype)
    for fold in (ag.sum, ag.max, ag.min):
        agree(lambda a, b, fold=fold: fold(a / b), x, x[::-1])
    assert not re.search(r"select <\d+ x i1> <", "".join(written))


def test_empty_arrays():
    def function(x, y):
        joined = ag.concatenate([x, y])
        return ag.exp(x), x.sum(0), joined, ag.grad(lambda x: ag.softmax(x).sum())(x)

    agree(function, np.zeros((0, 3)), np.ones((2, 3)))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.int32, np.uint64, np.int64])
def test_integers(dtype):
    def function(x):
        tests = x > 1, x == -1, x < 300, x.any(), ~x, x & x[::-1]
        return *tests, x / 255.0, x * x, x + x, x.sum(), x.max(), x.argmax(), ag.exp(x)

    x = np.array([0, 1, 5, -1, 100, 100, -128]).astype(dtype)
    agree(function, x, in_numpy=["add", "max"] * (dtype is bool))


def test_special_values_pass_through_every_elementwise_op(processor):
    special = np.array([0.0, -0.0, 1, -1, -2, 0.5, 1e-320, 1e300, -1e300, np.inf, -np.inf, np.nan])
    unary = [ag.exp, ag.expm1, ag.log, ag.log1p, ag.sqrt, ag.tanh, ag.relu, ag.step, ag.abs]
    unary += [ag.sin, ag.cos]

    def function(x):
        y = x[:, None]
        pairs = [ag.maximum(x, y), ag.minimum(x, y), x / y, x**y, x**2, x**0.5, x**-1]
        return [f(x) for f in unary] + pairs + [ag.maximum(x[:-1], y).max(1), x.min(), x.argmax()]

    with np.errstate(all="ignore"):
        wanted = function(special)
    for got, want in zip(ag.jit(function)(special), wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_elementary_functions_are_within_4_ulp(dtype, processor):
    info = np.finfo(dtype)
    edge = np.log(float(info.max))
    small = np.geomspace(float(info.smallest_subnormal), 3, 150)
    around_0 = np.concatenate(
        [small, -small, np.linspace(-3, 3, 200), np.linspace(-edge, edge - 0.01, 200)]
    )
    positive = np.concatenate(
        [small, np.linspace(0.5, 2, 200), np.geomspace(2, float(info.max) / 2, 99)]
    )
    angles = np.concatenate([around_0, np.arange(-99, 99) * np.pi / 2, np.geomspace(9, 1e30, 200)])
    cases = [
        (ag.sin, mpmath.sin, angles),
        (ag.cos, mpmath.cos, angles),
        (ag.exp, mpmath.exp, around_0),
        (ag.expm1, mpmath.expm1, around_0),
        (ag.tanh, mpmath.tanh, around_0),
        (sech2, lambda x: mpmath.sech(x) ** 2, around_0),
        (ag.log, mpmath.log, positive),
        (ag.log1p, mpmath.log1p, np.concatenate([positive, -small[small < 1], [-0.999]])),
    ]
    points = [x.astype(dtype) for _, _, x in cases]
    results = ag.jit(lambda xs: [case[0](x) for case, x in zip(cases, xs, strict=True)])(points)
    for (op, exact, _), xs, got in zip(cases, points, results, strict=True):
        with mpmath.workdps(60):
            want = np.array([float(exact(mpmath.mpf(float(x)))) for x in xs])
        unit = np.maximum(
            np.spacing(np.abs(want).astype(dtype)), info.smallest_normal * info.eps * 4
        )
        assert (np.abs(got - want) / unit).max() <= 4, op


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_long_sums_do_not_drift(dtype):
    x = np.full((500_000, 2), 0.1, dtype)
    by_column, total = ag.jit(lambda x: (x.sum(0), x.reshape(-1).sum()))(x)
    exact = 500_000 * float(dtype(0.1))
    np.testing.assert_allclose([*by_column, total / 2], exact, rtol=2 * np.finfo(dtype).eps)


@pytest.mark.parametrize("shape", [(5001, 7), (333, 1001), (9, 40_000)], ids=str)
def test_large_cross_entropy_reads_each_row_once(shape, processor):
    rng = np.random.default_rng(0)
    z, y = rng.normal(size=shape), rng.integers(shape[1], size=shape[0])
    compiled = agree(ag.value_and_grad(ag.cross_entropy), z, y)
    (kernels,) = compiled.report().kernels.values()
    assert sum("x".join(map(str, shape)) in kernel for kernel in kernels) == 1


def test_second_derivatives():
    rng = np.random.default_rng(0)
    loss = lambda z: ag.cross_entropy(ag.tanh(z), [1, 0])  # noqa: E731
    agree(
        lambda z: (ag.hessian(loss)(z), ag.jvp(ag.softmax, z, z), ag.hvp(loss)(z, z)),
        rng.normal(size=(2, 3)),
    )


def test_long_scalar_code_over_an_array():
    def chain(w):
        total = 0.0
        for i in range(600):
            total = ag.tanh(total * w[i % 7] + w[i % 5]).relu() + 0.1 * w[i % 3] ** 2
        return total + sum(v * v for v in w)

    agree(ag.value_and_grad(chain), np.linspace(-1, 1, 7), tolerance=1e-12)


def test_scalar_code_still_absorbs_what_was_not_selected():
    def roots(xs):
        return sum(ag.where(x > 0, ag.sqrt(x) * xs[0], 0.0) for x in xs)

    gradient = ag.grad(roots)
    compiled = ag.jit(gradient)
    for xs in ([1.0 + i for i in range(20)], [4.0, 0.0, -1.0] + [1.0] * 17, [2.0] * 20):
        np.testing.assert_allclose(compiled(xs), gradient(xs), rtol=1e-14, equal_nan=False)
