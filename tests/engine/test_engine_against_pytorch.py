"""Conventions against PyTorch, on random shapes and combinations of options."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd as ag
from autograd import composed, fused

torch = pytest.importorskip("torch")
functional = torch.nn.functional

each_form = pytest.mark.parametrize("form", [fused, composed], ids=["fused", "composed"])
REDUCTIONS = ["mean", "sum", "none"]


def generators(count=60):
    return map(np.random.default_rng, range(count))


def random_shape(rng, smallest=1):
    return tuple(rng.integers(1, 5, rng.integers(smallest, 5)).tolist())


def assert_agree(ours, theirs, *arrays):
    nodes = [ag.Tensor(x) for x in arrays]
    tensors = [torch.tensor(x, requires_grad=True) for x in arrays]
    got, expected = ours(*nodes), theirs(*tensors)
    assert_allclose(got.data, expected.detach().numpy(), rtol=1e-11, atol=1e-13, strict=True)
    if np.isfinite(got.data).all():
        weights = np.random.default_rng(0).normal(size=got.shape)
        got.backward(weights)
        expected.backward(torch.tensor(weights))
        for node, tensor in zip(nodes, tensors, strict=True):
            assert_allclose(node.grad, tensor.grad.numpy(), rtol=1e-10, atol=1e-12, strict=True)


def as_torch(options):
    return {key: torch.tensor(x) if isinstance(x, np.ndarray) else x for key, x in options.items()}


def check_cross_entropy(rng, form):
    shape = random_shape(rng)
    axis = min(1, len(shape) - 1)
    width, z = shape[axis], 3 * rng.normal(size=shape)
    options = {
        "weight": rng.uniform(0.1, 2, width) if rng.random() < 0.5 else None,
        "label_smoothing": float(rng.choice([0, 0, 0.2, 1])),
        "reduction": str(rng.choice(REDUCTIONS)),
    }
    assert_agree(
        lambda z, t: form.cross_entropy(z, t, axis=axis, **options),
        lambda z, t: functional.cross_entropy(z, t, **as_torch(options)),
        z,
        rng.uniform(0, 1, shape),
    )
    options["ignore_index"] = ignored = int(rng.choice([-100, -1, 0, 255]))
    rows = shape[:axis] + shape[axis + 1 :]
    y = np.where(rng.random(rows) < rng.choice([0, 0.3]), ignored, rng.integers(width, size=rows))
    assert_agree(
        lambda z: form.cross_entropy(z, y, axis=axis, **options),
        lambda z: functional.cross_entropy(z, torch.tensor(y), **as_torch(options)),
        z,
    )


def check_binary_cross_entropy(rng, form):
    shape = random_shape(rng, 0)
    options = {
        "weight": rng.uniform(0, 2, shape) if rng.random() < 0.5 else None,
        "pos_weight": rng.uniform(0, 3, shape[-1:]) if rng.random() < 0.5 else None,
        "reduction": str(rng.choice(REDUCTIONS)),
    }
    assert_agree(
        lambda z, t: form.binary_cross_entropy_with_logits(z, t, **options),
        lambda z, t: functional.binary_cross_entropy_with_logits(z, t, **as_torch(options)),
        rng.normal(0, 3, shape),
        rng.uniform(0, 1, shape).round(rng.integers(2)),
    )


def check_softmax_family(rng, form):
    z = rng.normal(0, 3, random_shape(rng))
    axis = int(rng.integers(-z.ndim, z.ndim))
    assert_agree(lambda z: form.softmax(z, axis), lambda z: z.softmax(axis), z)
    assert_agree(lambda z: form.log_softmax(z, axis), lambda z: z.log_softmax(axis), z)
    assert_agree(lambda z: form.logsumexp(z, axis), lambda z: z.logsumexp(axis), z)


@each_form
@pytest.mark.parametrize(
    "check", [check_cross_entropy, check_binary_cross_entropy, check_softmax_family]
)
def test_fused_and_composed_functions(check, form):
    for rng in generators():
        check(rng, form)


def check_reductions(rng):
    x = rng.integers(-2, 3, random_shape(rng)) * 1.0  # with ties, and with kinks
    axes = tuple(rng.permutation(x.ndim)[: rng.integers(x.ndim) + 1].tolist())
    keep = bool(rng.integers(2))
    assert_agree(lambda x: x.sum(axes, keep), lambda x: x.sum(axes, keep), x)
    assert_agree(lambda x: x.mean(axes, keep), lambda x: x.mean(axes, keep), x)
    assert_agree(lambda x: x.max(axes, keep), lambda x: x.amax(axes, keep), x)
    assert_agree(lambda x: x.min(axes, keep), lambda x: x.amin(axes, keep), x)
    assert_agree(lambda x: x.var(axes, keep), lambda x: x.var(axes, False, keep), x)
    assert_agree(lambda x: x.std(axes, keep), lambda x: x.std(axes, False, keep), x)
    assert_agree(lambda x: ag.norm(x, None, axes, keep), lambda x: x.norm(2, axes, keep), x)


def broadcastable(rng, shape):
    return tuple(int(rng.choice([size, size, 1])) for size in shape[rng.integers(len(shape) + 1) :])


def check_broadcasting(rng):
    shape = random_shape(rng, 0)
    a, b = (np.array(rng.integers(-2, 3, broadcastable(rng, shape)), float) for _ in "ab")
    assert_agree(ag.maximum, torch.maximum, a, b)
    assert_agree(ag.minimum, torch.minimum, a, b)
    for f in (lambda a, b: a * b - abs(a) / (b + 3), lambda a, b: (a + 3) ** b + a.relu()):
        assert_agree(f, f, a, b)
    assert_agree(lambda a: a.clip(-1, 1), lambda a: a.clip(-1, 1), a)


def check_matmul(rng):
    batch, (n, k, m) = random_shape(rng, 0)[:2], rng.integers(1, 4, 3).tolist()
    left = (k,) if rng.random() < 0.3 else (*broadcastable(rng, batch), n, k)
    right = (k,) if rng.random() < 0.3 else (*broadcastable(rng, batch), k, m)
    assert_agree(ag.matmul, torch.matmul, rng.normal(size=left), rng.normal(size=right))


def check_indexing(rng):
    x = rng.normal(size=random_shape(rng))
    choices = [[slice(None), slice(1, None, 2), rng.integers(-n, n, 3).tolist()] for n in x.shape]
    key = tuple(options[rng.integers(3)] for options in choices)
    mask = rng.random(x.shape[: rng.integers(x.ndim) + 1]) < 0.5
    assert_agree(lambda x: x[key], lambda x: x[key], x)
    assert_agree(lambda x: x[mask], lambda x: x[torch.tensor(mask)], x)


@pytest.mark.parametrize(
    "check", [check_reductions, check_broadcasting, check_matmul, check_indexing]
)
def test_primitives(check):
    for rng in generators():
        check(rng)
