"""The gates, the norms and attention: conventions, masks, and input as people hold it."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
from autograd import Tensor, Value, composed, fused

each_form = pytest.mark.parametrize("form", [fused, composed], ids=["fused", "composed"])


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in shapes]


def with_gradients(f):
    def both(*args):
        value, pull = ag.vjp(f, *args)
        return value, *pull(np.cos(np.arange(value.size)).reshape(value.shape))

    return both


SHAPES = {
    "silu": [(3, 4)],
    "gelu": [(3, 4)],
    "layer_norm": [(3, 4), (4,), (4,)],
    "batch_norm": [(3, 4), (4,), (4,)],
    "rms_norm": [(3, 4), (4,)],
    "attention": [(3, 4), (5, 4), (5, 2)],
}
each_pair = pytest.mark.parametrize("name", SHAPES)


@each_pair
def test_a_fused_form_is_one_node(name):
    leaves = [Tensor(x) for x in normal(*SHAPES[name])]
    out = getattr(ag, name)(*leaves)
    assert (out.op.name, out.op.kind, out.record.sources) == (name, "fused", tuple(leaves))


@each_pair
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_compare_finds_that_a_pair_agrees(name, dtype):
    args = [x.astype(dtype) for x in normal(*SHAPES[name])]
    report = ag.compare(getattr(fused, name), getattr(composed, name), *args)
    assert report.ok, report
    assert "fused" in str(report) and "composed" in str(report)


@each_pair
@each_form
def test_lists_of_values_in_give_lists_of_values_out(run, form, name):
    f, args = getattr(form, name), normal(*SHAPES[name])
    out = f([[Value(x) for x in row] for row in args[0]], *args[1:])
    assert type(out) is list and type(out[0][0]) is Value
    first = ag.grad(lambda *args: f(*args)[1][0])
    assert_allclose(run(first)(*[x.tolist() for x in args]), first(*args), atol=1e-14)


@each_pair
@each_form
def test_integers_lists_and_empty_batches(form, name):
    f, args = getattr(form, name), [np.round(3 * x) for x in normal(*SHAPES[name])]
    assert_allclose(f(*[x.astype(np.int8) for x in args]), f(*args), strict=True)
    assert_allclose(f(*[x.tolist() for x in args]), f(*args), strict=True)
    value, *gradients = with_gradients(f)(args[0][:0], *args[1:])
    assert value.shape[0] == 0 and not any(g.any() for g in gradients)
    assert pickle.loads(pickle.dumps(f)) is f


@each_pair
@each_form
def test_per_sample_gradients(run, form, name):
    first, *others = SHAPES[name]
    batch, *shared = normal((2, *first), *others)
    each = with_gradients(getattr(form, name))
    got = run(ag.vmap(lambda x: each(x, *shared)))(batch)
    for i, x in enumerate(batch):
        for part, expected in zip(got, each(x, *shared), strict=True):
            assert_allclose(part[i], expected, atol=1e-13)


MASK = np.array([[1, 1, 0, 1, 0], [0, 1, 0, 0, 0], [1, 0, 1, 1, 1]], bool)
HEADS = [(2, 2, 3, 4), (2, 2, 5, 4), (2, 2, 5, 3)]


def sdpa(functional, *args, **options):
    return functional.scaled_dot_product_attention(*args, **options)


# Our call, PyTorch's, and the shapes of their arguments.
IN_PYTORCH = {
    "silu": (lambda f, x: f.silu(x), lambda f, x: f.silu(x), [(9,)]),
    "gelu": (lambda f, x: f.gelu(x), lambda f, x: f.gelu(x), [(9,)]),
    "tanh": (lambda f, x: f.gelu(x, "tanh"), lambda f, x: f.gelu(x, approximate="tanh"), [(9,)]),
    "layer_norm": (
        lambda f, x, w, b: f.layer_norm(x, w, b, axis=(-2, -1)),
        lambda f, x, w, b: f.layer_norm(x, (3, 4), w, b),
        [(2, 3, 4), (3, 4), (3, 4)],
    ),
    "a bias alone, on axis 0": (
        lambda f, x, b: f.layer_norm(x, bias=b, axis=0),
        lambda f, x, b: f.layer_norm(x.T, (3,), None, b).T,
        [(3, 3), (3,)],
    ),
    "batch_norm": (
        lambda f, x, w, b: f.batch_norm(x, w, b.reshape(1, 3, 1, 1)),
        lambda f, x, w, b: f.batch_norm(x, None, None, w, b, training=True),
        [(3, 3, 3, 3), (3,), (3,)],
    ),
    "rms_norm": (
        lambda f, x, w: f.rms_norm(x, w),
        lambda f, x, w: f.rms_norm(x, (4,), w, 1e-5),
        [(2, 3, 4), (4,)],
    ),
    "causal": (
        lambda f, *x: f.attention(*x, causal=True),
        partial(sdpa, is_causal=True),
        HEADS,
    ),
    "mask of integers, scale": (
        lambda f, *x: f.attention(*x, MASK.astype(int).tolist(), scale=0.3),
        lambda f, q, k, v: sdpa(f, q, k, v, q.new_tensor(MASK).bool(), scale=0.3),
        HEADS,
    ),
    "bias": (lambda f, q, k, v, b: f.attention(q, k, v, bias=b), sdpa, [*HEADS, (2, 1, 3, 5)]),
    "learnt scale, shared keys": (
        lambda f, q, k, v, s: f.attention(q, k, v, scale=s),
        lambda f, q, k, v, s: sdpa(f, q * s, k, v, scale=1.0),
        [(2, 2, 3, 4), (2, 1, 5, 4), (2, 1, 5, 3), ()],
    ),
}


@each_form
@pytest.mark.parametrize("case", IN_PYTORCH)
def test_against_pytorch(run, form, case):
    torch = pytest.importorskip("torch")
    ours, theirs, shapes = IN_PYTORCH[case]
    got = run(with_gradients(partial(ours, form)))(*normal(*shapes))
    leaves = [torch.tensor(x, requires_grad=True) for x in normal(*shapes)]
    out = theirs(torch.nn.functional, *leaves)
    out.backward(torch.arange(out.numel()).double().cos().reshape(out.shape))
    for a, b in zip(got, [out.detach(), *[leaf.grad for leaf in leaves]], strict=True):
        assert_allclose(a, b, rtol=1e-11, atol=1e-13)


@each_form
@pytest.mark.parametrize("garbage", [1.0, np.nan, np.inf])
@pytest.mark.parametrize("way", ["mask", "bias"])
def test_a_query_with_no_key_gives_zero_and_spoils_no_gradient(run, form, way, garbage):
    q, k, v = normal((3, 4), (5, 4), (5, 2))
    mask = MASK & [[True], [False], [True]] & [True, True, True, True, False]

    def total(q, k, v, mask):
        hiding = {"mask": mask} if way == "mask" else {"bias": ag.where(mask, 0.0, -np.inf)}
        out = form.attention(q, k, v, **hiding)
        return ag.sum(ag.sin(out)), out

    def everything(*args):
        return total(*args)[1], *ag.grad(lambda *args: total(*args)[0], (0, 1, 2))(*args)

    expected = everything(q[::2], k[:4], v[:4], mask[::2, :4])
    q[1] = k[4] = garbage
    out, dq, dk, dv = run(everything)(q, k, v, mask)
    assert not np.concatenate([out[1], dq[1], dk[4], dv[4]]).any()
    for got, want in zip([out[::2], dq[::2], dk[:4], dv[:4]], expected, strict=True):
        assert_allclose(got, want, atol=1e-15)


@each_form
def test_left_padding_under_a_causal_mask_has_second_derivatives(form):
    padding = np.array([[0, 0, 1], [1, 1, 1]], bool)[:, None]
    attend = partial(form.attention, mask=padding, causal=True)
    args = normal(*[(2, 3, 2)] * 3)
    assert_allclose(attend(*args)[0], [[0, 0], [0, 0], args[2][0, 2]])
    assert ag.gradcheck(attend, *args, order=2)


def test_a_mask_that_changes_needs_no_new_trace():
    args = normal((3, 4), (5, 4), (5, 2))
    attend = ag.jit(lambda mask: with_gradients(partial(ag.attention, mask=mask))(*args))
    for mask in (MASK, ~MASK, MASK & False):
        assert_allclose(attend(mask)[0], composed.attention(*args, mask), atol=1e-15)
    assert attend.report().traces == 1


@each_form
def test_float32_stays_float32_beside_a_float64_bias(run, form):
    q, k, v = (x.astype(np.float32) for x in normal((3, 4), (5, 4), (5, 2)))
    attend = partial(form.attention, bias=np.where(MASK, 0, -1e300), scale=np.sqrt(0.25))
    assert_allclose(run(attend)(q, k, v), form.attention(q, k, v, MASK), 1e-5, strict=True)


def test_float16_squares_do_not_overflow():
    x = np.float16([300, -400, 0])
    for norm in (ag.rms_norm, ag.layer_norm):
        assert_allclose(norm(x), norm(x.astype(float)))


@each_form
def test_gates_reach_their_limits(run, form):
    for gate in (form.silu, form.gelu, partial(form.gelu, approximate="tanh")):
        value, pull = run(lambda x, gate=gate: (gate(x), ag.grad(lambda x: gate(x).sum())(x)))(
            np.array([-np.inf, np.inf, 0.0, np.nan])
        )
        assert_array_equal(value, [0, np.inf, 0, np.nan])
        assert_array_equal(pull, [0, 1, 0.5, np.nan])


@each_form
def test_second_derivatives_at_zero(run, form):
    gates = (form.silu, form.gelu, partial(form.gelu, approximate="tanh"))
    curvatures = run(lambda x: [ag.grad(ag.grad(gate))(x) for gate in gates])(0.0)
    assert_allclose(curvatures, [0.5, (2 / np.pi) ** 0.5, (2 / np.pi) ** 0.5], rtol=1e-15)
    square = ag.hessian(lambda x: (form.rms_norm(x, eps=0.25) ** 2).sum())
    assert_allclose(run(square)(np.zeros(2)), 8 * np.eye(2), rtol=1e-15)


@each_form
@pytest.mark.parametrize("name", ["silu", "gelu", "layer_norm", "rms_norm"])
def test_a_row_that_is_not_selected_may_hold_nan(run, form, name):
    (x,) = normal((3, 4))
    x[1], keep = np.nan, np.array([1.0, 1.0, 1.0, 0.0])
    gradient = ag.grad(lambda x: (getattr(form, name)(x * keep)[::2] ** 3).sum())
    got = run(gradient)(x)
    assert not got[1].any()
    assert_allclose(got, gradient(np.nan_to_num(x)), atol=1e-14)


X = np.ones((3, 4))


@each_form
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda f: f.layer_norm(X, (4,)), ValueError, r"weight must have shape \(4,\).*axis="),
        (lambda f: f.layer_norm(X, None, X), ValueError, "bias must have shape"),
        (lambda f: f.batch_norm(X, np.ones(3)), ValueError, r"weight must have shape \(4,\)"),
        (lambda f: f.batch_norm(X[0]), ValueError, "batch_norm: axis 1 is out of bounds"),
        (lambda f: f.batch_norm(X[0], axis=0), ValueError, "no axis to normalise over"),
        (lambda f: f.rms_norm(X, eps=-1), ValueError, "eps must be 0 or more"),
        (lambda f: f.rms_norm(X, dim=0), TypeError, "write axis="),
        (lambda f: f.softmax(X, dim=0), TypeError, "write axis="),
        (lambda f: f.gelu(X, True), ValueError, "'none' or 'tanh'"),
        (lambda f: f.silu("x"), TypeError, "silu: expected real numbers"),
        (lambda f: f.attention(X, X.T, X), ValueError, r"got \(3, 4\), \(4, 3\) and \(3, 4\)"),
        (lambda f: f.attention(X[0], X, X), ValueError, "queries, d"),
        (lambda f: f.attention(X, X, X, np.tri(3)), TypeError, "mask holds floats"),
        (lambda f: f.attention(X, X, X, [0, -9, 0]), ValueError, "-9 at position 1, not 0 or 1"),
        (lambda f: f.attention(X, X, X, X > 0), ValueError, r"broadcast to the scores' \(3, 3\)"),
        (lambda f: f.attention(X, X, X, True), TypeError, "causal=True"),
        (lambda f: f.attention(X, X, X, bias=X[:, 0] > 0), TypeError, "bools as the mask"),
    ],
)
def test_bad_arguments_are_refused(form, call, error, message):
    with pytest.raises(error, match=message):
        call(form)


def test_samples_with_and_without_ignored_labels_are_batched_together():
    (z,), y, calls = normal((3, 2, 4)), np.array([[0, 1], [2, -100], [3, 3]]), []

    def loss(z, y):
        calls.append(None)
        return ag.cross_entropy(z, y)

    got = ag.vmap(ag.grad(loss))(z, y)
    assert len(calls) == 1
    assert_allclose(got, [ag.grad(loss)(*sample) for sample in zip(z, y, strict=True)])
