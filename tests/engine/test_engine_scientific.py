"""The wider functions: shapes and options against NumPy, and against PyTorch."""

from collections import deque

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from op_samples import slope
from scipy import special

import autograd as ag
from autograd import Tensor, Value
from autograd.frontend.numpy_functions import CONSTANT, FOR_NODES
from autograd.operands.tree import leaves

RNG = np.random.default_rng(0)
ARRAYS = {
    "s": np.array(0.7),
    "v": RNG.normal(size=3),
    "w": RNG.normal(size=6),
    "m": RNG.normal(size=(3, 4)),
    "q": RNG.normal(size=(3, 3)),
    "c": RNG.normal(size=(2, 3, 4)),
    "k": RNG.normal(size=(2, 3, 3)),
    "e": np.zeros((0, 3)),
}

# Each line is run on plain arrays, where NumPy answers, and on nodes, where we do.
CALLS = """
np.einsum("ij,jk", q, m); np.einsum("ji", m); np.einsum("ii", q); np.einsum("bii->bi", k)
np.einsum("...ij,...jk", k, m); np.einsum("i,j,k->kji", v, w, v); np.einsum(",i", s, v)
np.einsum("bij,bij->b", c, c); np.einsum("ij,kl->", m, q); np.einsum("i...,i", c[0], v)
np.einsum("ij,ij->j", m[:1], m); np.einsum("ij,jk,kl,lm->im", q, q, q, m, optimize=True)
np.einsum("aB,B", q, v); np.einsum(q, [0, 1], m, [1, 2], [2, 0]); np.einsum(k, [..., 0, 0])
np.einsum("ij,kj", e, q); np.einsum("ij,ik", e, e); np.einsum("iii", q[:, None] * q)
np.einsum("ij,ji->ij", q, q)
np.einsum("i,i,i", v, v, v); np.einsum(" i j , j -> i ", q, v); np.einsum("...,...", c, m[:, :1])
np.tensordot(c, m); np.tensordot(q, m, 1); np.tensordot(v, m, 0); np.tensordot(c, k, (1, -1))
np.tensordot(c, k, axes=([1, 0], [2, 0])); np.inner(c, m); np.inner(s, v); np.vdot(m, m)
np.kron(q, v); np.kron(s, m); np.cross(k, v); np.linalg.multi_dot([v, q, m])
np.diag(v); np.diag(v, 2); np.diag(m, -1); np.diag(m, 9); np.diag(m, -9); np.diag(e)
np.diagonal(c); np.diagonal(c, 2, -1, 1); c.diagonal(-1, 1, 2); np.trace(c, 1, 1, 2); m.trace()
np.tril(c, 1); np.triu(m, -1); np.tril(v); np.triu(e)
np.cumsum(c, -2); m.cumsum(); np.cumsum(s); np.cumsum(e, 0); c.cumprod(axis=1); np.cumprod(w)
np.cumprod(e, 0); np.prod(c, (2, 0)); c.prod(1, keepdims=True); np.prod(s); np.prod(e, 0)
np.prod(m, ()); np.prod(e, 1); np.diff(c, 2, 1); np.diff(w, 0); np.diff(v, 5)
np.diff(m, prepend=0, append=m[:, :2]); np.diff(v, prepend=s)
np.sort(c); np.sort(m, None); np.sort(m, axis=0, kind="stable"); np.sort(e, 0)
np.argsort(c, 1); m.argsort(axis=None); np.argmin(c, 1, keepdims=True); m.argmin()
np.take(c, 5); np.take(c, [[0], [-1]], 1); m.take([], 1); np.take(c, 2, axis=-1)
np.take_along_axis(c, np.argsort(c, 1)[:, :2], 1); np.take_along_axis(m, np.array([[1, 1]]), 1)
np.take_along_axis(m, np.array([11, 0]), None)
np.pad(m, 1); np.pad(m, (1, 2)); np.pad(m, [[1], [2]]); np.pad(c, [(0, 0), (1, 0), (0, 2)])
np.pad(m, 1, constant_values=-np.pi); np.pad(m, 2, constant_values=((1, 2), (3, 4))); np.pad(e, 1)
np.pad(m, 5, "reflect"); np.pad(m, (4, 1), "symmetric"); np.pad(v, 7, mode="wrap")
np.pad(m, [(0, 1), (2, 0)], "edge"); np.pad(v, (0, 1), constant_values=s)
np.split(w, 3); np.split(c, [1, 3, 9], -1); np.split(w, [4, 2]); np.array_split(m, 3, 1)
np.hsplit(m, 2); np.hsplit(w, 2); np.vsplit(m, [1])
np.flip(c); np.flip(c, (0, -1)); np.flip(s); np.fliplr(c); np.flipud(m); np.rot90(m, 3)
np.roll(m, 5); np.roll(c, -7, 1); np.roll(c, (1, 2), (2, 2)); np.roll(m, 1, (0, 1))
np.roll(e, 1, 0)
np.tile(m, 2); np.tile(v, (2, 1, 2)); np.tile(c, (2, 1)); np.tile(s, 3); np.tile(m, (0, 2))
np.repeat(m, 2); m.repeat(2, 1); np.repeat(c, [1, 0, 3], axis=1); np.repeat(s, 2)
np.repeat(m, 0, 0)
np.copy(m); c.copy(); np.real(m); np.conjugate(v); np.matrix_transpose(c)
np.atleast_1d(s); np.atleast_2d(v, s); np.atleast_3d(m); np.append(m, s); np.append(q, m, axis=1)
np.delete(m, 1, axis=1); np.column_stack([v, m]); np.dstack([m, m]); sliding_window_view(w, 3)
np.meshgrid(v, w); np.meshgrid(v, w, v, indexing="ij"); np.full_like(m, 2); np.full_like(m, s)
np.linspace(s, 2, 5); np.linspace(v, s, 4, endpoint=False); np.linspace(s, 1, 1)
np.average(m); np.average(m, 0, v**2); np.average(m, weights=m**2)
np.average(c, 1, v**2, keepdims=True)
np.median(m); np.median(c, 1); np.ptp(m, 1); np.cov(m); np.cov(m, rowvar=False, ddof=0)
np.cov(v, v**2)
np.nansum(np.where(m > 0, m, np.nan), 0); np.nanmean(np.where(m > 0, m, np.nan))
np.trapezoid(m); np.trapezoid(m, v, axis=0); np.trapezoid(m, m**2); np.trapezoid(w, dx=s)
np.polyval(v, m); np.polyval([1, 2, 3], s); np.polyval(v[:1], w)
np.convolve(w, v); np.convolve(v[:2], w, "same"); np.convolve(w, v, "same")
np.convolve(w, v, "valid")
np.exp2(m); np.deg2rad(m); np.radians(m); np.rad2deg(m); np.degrees(m); m % 0.3; 2 % m; m // 0.3
np.add.reduce(m); np.maximum.reduce(m, 1); np.minimum.reduce(m, axis=1, keepdims=True)
np.add.outer(v, m); np.subtract.outer(v, w); np.multiply.outer(s, v)
np.linalg.solve(k, v); np.linalg.solve(q, k); np.linalg.solve(k[:, None], k)
np.linalg.solve(q, e.T)
np.linalg.inv(k); np.linalg.det(k); np.linalg.det(q[:1, :1]); np.linalg.det(q[:0, :0])
np.linalg.slogdet(k); np.linalg.slogdet(q).logabsdet; np.linalg.norm(m, axis=0)
np.linalg.cholesky(k @ k.mT); np.linalg.cholesky(m @ m.T, upper=True); np.linalg.inv(k[:0])
np.linalg.matrix_power(k, 5); np.linalg.matrix_power(q, -2); np.linalg.matrix_power(k, 0)
special.ndtr(m); special.log_expit(m); special.expit(m); special.erfc(m); special.gammaln(m)
special.xlogy(m, 2); special.erf(s); special.digamma(m)
np.isclose(m, m[0]); np.allclose(m, m + 1e-9); np.allclose(v, 0, atol=0.1); np.array_equal(m, m)
np.argpartition(w, 2); np.argwhere(m); np.count_nonzero(m); np.digitize(w, [0]); np.flatnonzero(m)
np.empty_like(e); np.isin(v, v); np.linalg.matrix_rank(m); np.nonzero(m); np.where(m); np.signbit(m)
np.searchsorted(np.sort(w), v); np.around(m, 1); np.ceil(m); np.rint(m); np.round(m); np.trunc(m)
np.logical_xor(m, 0); np.zeros(2, np.result_type(v, 1.0)); np.iscomplexobj(v)
np.diag_indices_from(q); np.tril_indices_from(q); np.triu_indices_from(m, 1)
np.insert(v, 1, s); np.insert(m, 2, v, axis=1); np.insert(w, [0, 3, 3], v)
np.broadcast_arrays(v, k, s)
np.block([[q, m], [v, m[0]]]); np.block([s, v, s]); np.block([[s], [s]]); np.block([[k, c]])
np.block([[[s]], [[s]]]); np.block(m); np.multiply.reduce(m); np.multiply.accumulate(c, 1)
np.rot90(c, -1, (2, 0)); np.rot90(m, 4); np.rot90(m, 2); np.array_split(w, 1); np.array_split(v, 5)
np.array_split(w, [4, 2, -1])
np.quantile(m, 0.3); np.quantile(c, [0, 0.4, 1], axis=1); np.percentile(w, [25, 75])
np.interp(m, np.sort(v), v**2); np.interp(s, [0, 1, 1], v)
np.interp(w, np.float32([-1, 0, 0, 2]), m[0])
np.nan_to_num(np.where(m > 0, m, np.nan), nan=2.0)
np.nan_to_num(np.where(v > 0, v, -np.inf), neginf=-5)
np.select([m > 1, m > 0], [m, m**2], s); np.bincount([0, 3, 3], v, 5); np.astype(v, v.dtype)
np.corrcoef(m); np.corrcoef(v, v**3); np.vecdot(k, v); np.add.accumulate(m)
special.logit(special.expit(m)); special.entr(m**2); special.log1p(s); special.expm1(m)
"""
CALLS = [call for line in CALLS.strip().splitlines() for call in line.split("; ")]
NAMES = {"np": np, "special": special, "sliding_window_view": sliding_window_view}
each_call = pytest.mark.parametrize("call", CALLS)


def results(call, *arrays):
    return leaves(eval(call, NAMES | dict(zip(ARRAYS, arrays, strict=True))))


def total(call, *arrays):
    """One number that depends on every differentiable result."""
    parts = [x for x in results(call, *arrays) if np.size(x)]
    return sum(np.sum(x * np.cos(np.arange(np.size(x))).reshape(np.shape(x))) for x in parts)


@each_call
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_values_shapes_and_types_are_numpys(call, dtype):
    arrays = [x.astype(dtype) for x in ARRAYS.values()]
    tolerance = 1e4 * np.finfo(dtype).eps
    for got, want in zip(results(call, *map(Tensor, arrays)), results(call, *arrays), strict=True):
        got, want = np.asarray(got.data if isinstance(got, Tensor) else got), np.asarray(want)
        assert got.shape == want.shape
        assert got.dtype == (dtype if want.dtype.kind == "f" else want.dtype)
        assert_allclose(got, want, tolerance, tolerance)


@each_call
def test_gradients_are_those_of_numpys_function(call):
    nodes = [Tensor(x) for x in ARRAYS.values()]
    direction = [np.sin(1 + np.arange(x.size)).reshape(x.shape) for x in ARRAYS.values()]
    if isinstance(out := total(call, *nodes), Tensor):
        out.backward()
    got = sum(
        np.sum(x.grad * d) for x, d in zip(nodes, direction, strict=True) if x.grad is not None
    )
    want = slope(lambda *xs: total(call, *xs), list(ARRAYS.values()), direction, 1e-6)
    assert_allclose(got, want, 1e-6, 1e-7)


@pytest.mark.parametrize("start", range(0, len(CALLS), 30))
def test_the_same_under_jit(start):
    codes = [compile(call, "<call>", "eval") for call in CALLS[start : start + 30]]

    def everything(*arrays):
        return sum(total(code, *arrays) for code in codes)

    plain = ag.value_and_grad(everything, argnums=tuple(range(len(ARRAYS))))
    compiled = ag.jit(plain)
    for scale in (1, 1.01):
        arrays = [np.array(x * scale) for x in ARRAYS.values()]
        for got, want in zip(leaves(compiled(*arrays)), leaves(plain(*arrays)), strict=True):
            assert_allclose(got, want, 1e-10, 1e-12)
    assert compiled.report().kernels


@each_call
def test_the_same_under_vmap(call):
    def f(*arrays):
        return total(call, *arrays)

    gradient = ag.grad(f, argnums=tuple(range(len(ARRAYS))))
    batch = [np.stack([x, 1.01 * x]) for x in ARRAYS.values()]
    for i, got in enumerate(ag.vmap(gradient)(*batch)):
        assert_allclose(got[1], gradient(*[x[1, ...] for x in batch])[i], 1e-10, 1e-12)


def test_every_function_is_called():
    owners = {f: getattr(f, "__self__", None) for f in (*FOR_NODES, *CONSTANT)}
    for f, owner in owners.items():
        prefix = f"{owner.__name__}." if isinstance(owner, np.ufunc) else ""
        assert any(f"{prefix}{f.__name__}(" in call for call in CALLS), f


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, bool])
def test_integers_and_bools_keep_numpys_rules(dtype):
    x = np.array([[3, 0, 200], [0, 1, 200]]).astype(dtype)
    for name in ("cumsum", "cumprod", "prod", "diff", "sort", "argmin", "tril", "trace", "flip"):
        assert_array_equal(getattr(ag, name)(x), getattr(np, name)(x), strict=True)
    assert_array_equal(ag.pad(x, 1), np.pad(x, 1), strict=True)
    assert_array_equal(ag.diag(x[0], 1), np.diag(x[0], 1), strict=True)
    assert_allclose(ag.hypot(x, x), np.sqrt(2) * x.astype(float), 1e-15)
    assert_allclose(ag.gammaln(x), special.gammaln(x.astype(float)), 1e-15)


def test_lists_and_values_go_in_too():
    a, b = Value(2.0), Value(3.0)
    out = ag.linalg.det([[a, 1], [1, b]]) + ag.prod([a, b]) + ag.einsum("i,i", [a, b], [1, 2])
    (out + np.arctan([a, b]).sum() + ag.cumsum([a, b])[1]).backward()
    assert (a.grad, b.grad) == pytest.approx((8 + 1 / 5, 7 + 1 / 10))
    assert type(ag.hypot(a, 1)) is type(np.logaddexp(a, b)) is type(special.erf(a)) is Value
    assert ag.allclose([a, b], (2, 3)) and ag.isclose(a, 2) and not ag.allclose(a, b)


# Ours, PyTorch's, and the arrays that they take.
TWINS = [
    (lambda x: ag.cumprod(x, 1), lambda t, x: x.cumprod(1), "m"),
    (lambda x: ag.prod(x, 0), lambda t, x: x.prod(0), "m"),
    (lambda x: ag.sort(x.T @ x), lambda t, x: (x.T @ x).sort(stable=True)[0], "m"),
    (lambda *xs: ag.einsum("bij,jk", *xs), lambda t, *xs: t.einsum("bij,jk", *xs), "km"),
    (lambda x: ag.pad(x, [(0, 0), (2, 1)], "reflect"),
     lambda t, x: t.nn.functional.pad(x, (2, 1), "reflect"), "m"),
    (ag.linalg.solve, lambda t, a, b: t.linalg.solve(a, b), "kv"),
    (ag.linalg.solve_triangular, lambda t, a, b: t.linalg.solve_triangular(a, b, upper=True), "km"),
    (lambda a, b: ag.linalg.cho_solve((a, True), b),
     lambda t, a, b: t.cholesky_solve(b, a.tril()), "qm"),
    (ag.linalg.inv, lambda t, a: t.linalg.inv(a), "k"),
    (ag.linalg.det, lambda t, a: t.linalg.det(a), "k"),
    (lambda a: ag.linalg.slogdet(a)[1], lambda t, a: t.linalg.slogdet(a)[1], "k"),
    (ag.linalg.cholesky, lambda t, a: t.linalg.cholesky(a), "p"),
    (ag.logaddexp, lambda t, a, b: t.logaddexp(a, b), "qv"),
    (ag.arctan2, lambda t, a, b: t.atan2(a, b), "qv"),
    (lambda a, b: a % b, lambda t, a, b: a % b, "qv"),
]  # fmt: skip


@pytest.mark.parametrize(("ours", "theirs", "names"), TWINS)
def test_values_and_gradients_are_pytorchs(ours, theirs, names):
    torch = pytest.importorskip("torch")
    arrays = ARRAYS | {"m": np.where(ARRAYS["m"] > 0.5, 0, ARRAYS["m"])}
    arrays["p"] = ARRAYS["k"] @ ARRAYS["k"].mT
    nodes = [Tensor(arrays[name]) for name in names]
    twins = [torch.tensor(arrays[name], requires_grad=True) for name in names]
    out, expected = ours(*nodes), theirs(torch, *twins)
    seed = np.cos(np.arange(out.size)).reshape(out.shape)
    out.backward(seed)
    expected.backward(torch.tensor(seed))
    assert_allclose(out.data, expected.detach(), 1e-10, 1e-13)
    for node, twin in zip(nodes, twins, strict=True):
        assert_allclose(node.grad, twin.grad, 1e-9, 1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("np.einsum('ij,jk', m, m)", r"einsum 'ij,jk' on shapes \(3, 4\) and \(3, 4\).* 4 and 3"),
        ("np.einsum('i', m)", r"'i' is not a letter for each axis of shape \(3, 4\)"),
        ("np.einsum('ij,j', m)", "for 2 operands"),
        ("np.einsum('ij->ik', m)", "the result's letters"),
        ("np.einsum('...j->j', m)", r"needs a \.\.\."),
        ("np.tensordot(m, m, 1)", "tensordot: axes"),
        ("np.diag(c)", "diag: expected a vector or a matrix"),
        ("np.trace(v)", "trace: expected a matrix"),
        ("np.split(m, 2)", "length 3 has no 2 equal parts"),
        ("np.pad(m, -1)", "negative"),
        ("np.pad(m, (1, 1, 2, 2))", "such a pair for each of 2 axes"),
        ("np.pad(m, 1, 'median')", "got 'median'"),
        ("np.take(m, [0.5])", "take: the indices must be integers"),
        ("np.take(m, [4], 1)", "out of bounds"),
        ("np.take_along_axis(m, [0], 1)", "as many axes"),
        ("np.cumsum(m, 2)", "cumsum: axis 2 is out of bounds"),
        ("np.linalg.inv(m)", r"inv: expected a square matrix.*\(3, 4\)"),
        ("np.linalg.solve(k, k[:, 0])", r"pass b\[\.\.\., None\]"),
        ("np.linalg.eigh(q, 'U')", "^np.linalg.eigh has no gradient rule"),
        ("np.fft.fft(v)", "^np.fft.fft has no"),
        ("special.j0(v)", "^scipy.special.j0 has no"),
        ("np.nanstd(m, axis=0)", "^np.nanstd has no"),
        ("np.sinc(m)", "^np.sinc has no"),
        ("np.fill_diagonal(q, 0)", r"ag.at\(x\)\[index\].set"),
        ("np.cumsum(m, axis=0, dtype=float)", "^np.cumsum with dtype= has no"),
        ("np.sum(m, 0, float)", "^np.sum with 3 positional arguments has no"),
        ("np.exp(m, where=True)", "^np.exp with where= has no"),
        ("np.add.at(np.zeros(3), [0, 0, 1], v)", r"^np.add.at has no.*ag.at\(x\)"),
        ("np.array([v, v])", r"ag.stack\(\[a, b\]\)"),
        ("np.array([s, s], dtype=float)", r"ag.stack\(\[a, b\]\)"),
    ],
)
def test_an_error_names_its_cause(call, message):
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        results(call, *map(Tensor, ARRAYS.values()))


def test_any_function_takes_a_node_when_no_gradient_is_at_stake():
    m = ARRAYS["m"]
    assert np.nanstd(Tensor(m).detach()) == np.nanstd(m)
    with ag.no_grad():
        assert_array_equal(np.linalg.svd(t := Tensor(m))[1], np.linalg.svd(m)[1])
        with pytest.raises(ValueError, match="read-only"):  # and never a write that is lost
            np.copyto(t, 0)
        with pytest.raises(TypeError, match=r"ag.at\(x\)"):
            np.add.at(t, [0], 1)
    with pytest.raises(TypeError, match="dtype="):
        np.concatenate(deque([t, t]), dtype=float)


def test_the_norm_of_a_plain_array_is_compiled():
    compiled = ag.jit(lambda x: np.linalg.norm(x, axis=0))
    assert_allclose(compiled(ARRAYS["m"]), np.linalg.norm(ARRAYS["m"], axis=0))
    assert "in NumPy" not in repr(compiled.report())
