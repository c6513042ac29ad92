"""Random expression graphs, with shared nodes and broadcasting, against complex-step derivatives.

Every step is analytic, so Im f(x + ih v) / h is the derivative along v, exact to rounding, and
NumPy computes it without the engine. Steps keep their results of modest size.
"""

import numpy as np
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose

import autograd as ag
from autograd import Tensor, Value


class Plain:
    """The fused functions in NumPy, for complex numbers."""

    sigmoid = staticmethod(lambda z: 1 / (1 + np.exp(-z)))
    softplus = staticmethod(lambda z: np.log(1 + np.exp(z)))
    softmax = staticmethod(lambda z: np.exp(z) / np.exp(z).sum(-1, keepdims=True))
    logsumexp = staticmethod(lambda z: np.log(np.exp(z).sum(-1)))
    cross_entropy = staticmethod(lambda z, y: np.log(np.exp(z).sum()) - z[y])


row = np.ravel
SCALAR_STEPS = [
    lambda m, a, b: a + b,
    lambda m, a, b: 0.5 - a * b / 2,
    lambda m, a, b: a / (1 + b * b),
    lambda m, a, b: (1 + a**2) ** np.sin(b),
    lambda m, a, b: np.exp(np.cos(a)) - b,
    lambda m, a, b: np.log1p(a * a) * np.tanh(b),
    lambda m, a, b: np.sqrt(2 + np.expm1(-(a**2))),
    lambda m, a, b: m.sigmoid(a) * m.softplus(np.sin(b)),
]
ARRAY_STEPS = [
    lambda m, a, b: np.mean(a) * b,
    lambda m, a, b: np.mean((a - np.mean(b)) ** 2),
    lambda m, a, b: np.sum(np.stack([a + b, a * b]), axis=-1, keepdims=True).mean(0),
    lambda m, a, b: np.tanh(row(a) @ row(a)) * b,
    lambda m, a, b: np.sin(np.outer(a, b) @ row(b))[[0, -1, 0]],
    lambda m, a, b: np.concatenate([row(a), row(b)])[-1] * row(b)[0],
    lambda m, a, b: np.where([True, False, True], a, b),
    lambda m, a, b: m.softmax(np.sin(a + b * np.arange(3))),
    lambda m, a, b: m.logsumexp(np.sin(row(a))) + m.cross_entropy(np.sin(row(b)), 0),
]
SHAPES = [None, (), (1,), (3,), (2, 1), (2, 3), (1, 2, 3)]  # None is a Value


def programs(steps):
    earlier = st.integers(0, 20)
    return st.lists(st.tuples(st.sampled_from(steps), earlier, earlier), min_size=1, max_size=8)


def evaluate(program, module, leaves):
    nodes = list(leaves)
    for step, i, j in program:
        nodes.append(np.sin(step(module, nodes[-1 - i % len(nodes)], nodes[j % len(nodes)])))
    return sum(np.sum(node) for node in nodes[len(leaves) :])


def check(program, module, shapes, seed):
    rng = np.random.default_rng(seed)
    point, u, v = ([rng.uniform(-1, 1, shape) for shape in shapes] for _ in range(3))

    def along_u(shift):
        moved = [x + 1e-30j * a + shift * b for x, a, b in zip(point, u, v, strict=True)]
        return evaluate(program, Plain, moved).imag / 1e-30

    def dot_u(parts):
        return sum(np.sum(a * b) for a, b in zip(u, parts, strict=True))

    leaves = [(Value if type(x) is float else Tensor)(x) for x in point]
    out = evaluate(program, module, leaves)
    out.backward()
    assert_allclose(out.item(), evaluate(program, Plain, point), rtol=1e-12, atol=1e-13)
    gradient = [0 if leaf.grad is None else leaf.grad for leaf in leaves]
    assert_allclose(dot_u(gradient), along_u(0), rtol=1e-10, atol=1e-12)
    product = ag.hvp(lambda leaves: evaluate(program, module, leaves))(point, v)
    assert_allclose(dot_u(product), (along_u(1e-5) - along_u(-1e-5)) / 2e-5, rtol=1e-6, atol=1e-7)


modules, seeds = st.sampled_from([ag.fused, ag.composed]), st.integers(0, 1000)


@given(programs(SCALAR_STEPS), modules, st.integers(1, 3), seeds)
def test_graphs_of_values(program, module, leaves, seed):
    check(program, module, [None] * leaves, seed)


@settings(max_examples=200)
@given(
    programs(SCALAR_STEPS + ARRAY_STEPS),
    modules,
    st.lists(st.sampled_from(SHAPES), min_size=1, max_size=4),
    seeds,
)
def test_graphs_of_tensors_and_values(program, module, shapes, seed):
    check(program, module, shapes, seed)
