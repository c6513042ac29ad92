"""The written chain rule: its formulas, its numbers and its length."""

import math
import re

import numpy as np
import pytest
from op_samples import SAMPLES, slope
from picture_text import AWKWARD

import autograd as ag
from autograd import Tensor, Value
from autograd.op import Op
from autograd.view.flow import Flow
from autograd.view.formulas import Equation
from autograd.view.graph import graphs_of
from autograd.view.numerals import brief


def text(*args, **options):
    """An explanation with each equation on one line, and single spaces."""
    return re.sub(r" +", " ", re.sub(r"\n +=", " =", ag.explain(*args, **options).text))


def test_a_small_graph_in_full():
    x = Value(2.0)
    y = x * x + x.log()
    y.backward()
    assert text(y, wrt=x).splitlines() == [
        "Forward",
        " v1 = x · x = 2 · 2 = 4",
        " v2 = log(x) = log(2) = 0.6931",
        " y = v1 + v2 = 4 + 0.6931 = 4.693",
        "",
        "Local derivatives",
        " ∂y/∂v1 = 1",
        " ∂y/∂v2 = 1",
        " ∂v2/∂x = 1 / x = 1 / 2 = 0.5",
        " ∂v1/∂x = x + x = 2 + 2 = 4",
        "",
        "Chain rule",
        " ∂y/∂y = 1",
        " ∂y/∂v2 = ∂y/∂y · ∂y/∂v2 = 1 · 1 = 1",
        " ∂y/∂v1 = ∂y/∂y · ∂y/∂v1 = 1 · 1 = 1",
        " ∂y/∂x = ∂y/∂v2 · ∂v2/∂x + ∂y/∂v1 · ∂v1/∂x = 1 · 0.5 + 1 · 4 = 4.5 (2 paths meet here)",
        "",
        "Result",
        " x.grad = 4.5",
    ]


@pytest.mark.parametrize(
    ("function", "formula"),
    [
        (lambda z: z**3, "3 · z² = 3 · 0.5² = 0.75"),
        (lambda z: 1 / z, "−y / z = −2 / 0.5 = −4"),
        (ag.cos, "−sin(z)"),
        (ag.sqrt, "1 / (2 · y)"),
        (ag.relu, "1(z > 0) = 1(0.5 > 0) = 1"),
        (ag.tanh, "1 − y²"),
        (ag.arcsin, "1 / sqrt(1 − z²)"),
        (ag.sigmoid, "y · (1 − y)"),
        (ag.log_sigmoid, "1 − σ(z)"),
        (lambda z: ag.binary_cross_entropy_with_logits(z, 1), "σ(z) − t = σ(0.5) − 1 = −0.3775"),
        (ag.custom_op(lambda x: x**3, lambda g, out, x: 3 * g * x**2), "3 · z²"),
        (ag.custom_op(np.exp, lambda g, out, x: g * np.exp(x)), "exp(z)"),
        (ag.custom_op(abs, lambda g, out, x: g if x > 0 else -g), "1"),
        (
            ag.custom_op(math.sin, lambda g, out, x: g * math.cos(x), name="sine"),
            "0.8776 (by the rule of sine, run on numbers)",
        ),
    ],
)
def test_local_derivatives_read_as_in_a_textbook(function, formula):
    z = Value(0.5)
    y = function(z)
    assert f" ∂y/∂z = {formula}" in text(y, wrt=z)


def test_cross_entropy_is_q_minus_the_indicator():
    z0, z1, z2 = Value(2.0), Value(1.0), Value(-1.0)
    L = ag.cross_entropy([z0, z1, z2], 0)
    assert "q = softmax([z0, z1, z2])" in text(L)
    assert "∂L/∂z0 = q[0] − 1(y, 0) = 0.7054 − 1 = −0.2946" in text(L)
    X, W, y, T = np.eye(4, 5), Tensor(np.ones((5, 3))), np.array([0, 1, 2, 0]), np.eye(4, 3)
    Z = X @ W
    L = ag.cross_entropy(Z, y)
    assert "∂L/∂Z = (q − 1(y, j)) / 4" in text(L, wrt=W)
    assert "∂L/∂W = Xᵀ @ ∂L/∂Z" in text(L, wrt=W)
    L = ag.cross_entropy(Z, T, reduction="sum")
    assert "∂L/∂Z = q · Σ(T, axis 1) − T" in text(L, wrt=W)


def test_the_formula_follows_the_rule_even_when_the_rule_is_wrong():
    wrong = Op("softplus", ag.softplus, lambda g, out, z: g * ag.sigmoid(-z), kind="fused")
    z = Value(0.5)
    assert "= 1 − σ(z)" in text(wrong(z), wrt=z)


SOFT = np.array([[0.2, 0.3, 0.5], [1.0, 0.0, 0.0]])
ON_ARRAYS = [
    ag.sigmoid, ag.softplus, ag.log_sigmoid, ag.softmax, ag.log_softmax, ag.logsumexp, ag.tanh,
    ag.abs, ag.var, ag.std, ag.norm, ag.max, ag.mean, ag.transpose,
    lambda z: ag.softmax(z, 0),
    lambda z: ag.cross_entropy(z, [2, 0]),
    lambda z: ag.cross_entropy(z, [2, -100], weight=[1, 2, 3]),
    lambda z: ag.cross_entropy(z, [1, 0, 1], axis=0, reduction="none"),
    lambda z: ag.cross_entropy(z, SOFT, label_smoothing=0.1),
    lambda z: ag.binary_cross_entropy_with_logits(z, SOFT, weight=SOFT, pos_weight=1.3),
    lambda z: z @ SOFT.T,
    lambda z: z + np.ones((4, 2, 3)),
    lambda z: z[[0, 0], 1:],
    lambda z: ag.where(z > 0, z, 0.0),
    lambda z: ag.concatenate([z, SOFT]),
]  # fmt: skip


@pytest.mark.parametrize("function", ON_ARRAYS)
@pytest.mark.parametrize("spread", [1, 30])
def test_each_printed_formula_has_the_value_of_the_gradient(function, spread):
    rng = np.random.default_rng(0)
    z = Tensor(spread * rng.normal(size=(2, 3)))
    out = function(z)
    out.backward(rng.normal(size=out.shape) if out.shape else None)
    (graph,) = graphs_of([out], [])
    formula = Equation(Flow(graph), graph.last).rule_formula(_place(out, z))
    np.testing.assert_allclose(np.broadcast_to(formula.value, z.shape), z.grad, 1e-9, 1e-12)
    assert "by the rule" not in text(out)


def _place(out, z):
    return [source is z for source in out.record.sources].index(True)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.id)
def test_every_op_is_explained_to_the_right_gradient(sample):
    args = [Tensor(x, label=f"arg{i}") for i, x in enumerate(sample.args)]
    out = sample.function(*args)
    explanation = ag.explain(out)
    printed = re.sub(" +", " ", explanation.text)
    for i, x in enumerate(args):
        slopes = np.zeros(x.shape)  # of the sum of the outputs, by differences in NumPy alone
        for place in np.ndindex(x.shape):
            unit = [np.zeros(arg.shape) for arg in args]
            unit[i][place] = 0.5
            slopes[place] = 2 * np.sum(slope(sample.reference, sample.args, unit))
        got = Flow(graph := graphs_of([out], [])[0]).gradient(graph.find(x))
        np.testing.assert_allclose(got, slopes, rtol=1e-7, atol=1e-9)
        assert f"{x.label}.grad = {brief(got)}" in printed
    assert explanation.latex.count("{") == explanation.latex.count("}")
    assert ag.draw(out, show="backward").source.count("->") >= len(out.inputs)


def test_masked_and_broken_logits_can_be_explained():
    for bad in (-np.inf, np.inf, np.nan):
        z = Tensor([1.0, bad, 0.0])
        loss = ag.cross_entropy(z, 0)
        loss.backward()
        entries = ", ".join(f"{g:.4g}" for g in z.grad).replace("-", "−").replace("nan", "NaN")
        assert text(loss).endswith(f"z.grad = [{entries}]")


def test_it_says_when_grad_holds_something_else():
    x = Value(3.0)
    y = x * x
    assert text(y, wrt=x).endswith("x.grad = 6 (what backward() will leave in .grad)")
    y.backward()
    y.backward()
    assert text(y, wrt=x).endswith("x.grad = 6 (from this pass alone; .grad holds 12 just now)")


def test_wrt_may_be_an_inner_node():
    h = Value(3.0).exp()
    y = h * 2
    y.backward()
    assert text(y, wrt=h).endswith("h.grad = 2")
    assert "exp" not in text(y, wrt=h)


def test_length_grows_with_nodes_and_not_with_paths_and_is_capped():
    def doubled(times):
        y = Value(1.0, label="x")
        for _ in range(times):
            y = y + y
        return text(y).splitlines()

    assert len(doubled(20)) - len(doubled(10)) == 30
    assert len(doubled(1000)) < 110
    assert doubled(1000)[-1].startswith(" x.grad = 1.072e301")
    x = Value(1.0)
    wide = text(sum(x * k for k in range(2000)), wrt=x)
    assert len(wide) < 10_000
    assert "(1,994 more)" in wide


def test_very_wide_ops():
    x = Value(1.0)
    assert "x.grad = 20000" in text(ag.stack([x] * 20_000).sum())
    for width in (30, 300, 700):
        logits = [Value(0.0) for _ in range(width)]
        loss = ag.cross_entropy(logits, 0)
        assert f"logits[1].grad = {1 / width:.4g} " in text(loss, wrt=logits[1])


def test_nodes_with_one_label_are_told_apart():
    y = Value(2.0, label="x") * Value(3.0, label="x")
    assert "∂y/∂x = x#2 = 3" in text(y)


@pytest.mark.parametrize("label", AWKWARD)
def test_labels_stay_text(label):
    explanation = ag.explain(Value(1.0, label=label).exp())
    assert re.search(rf"\n  \(?{re.escape(label)}\)?\.grad = 2\.718", explanation.text)
    latex = explanation._repr_latex_()[1:-1]
    assert not any(
        set(inside) & set("\\{$%#&_^~") for inside in re.findall(r"\\text\{(.*?)\}", latex)
    )
    bare = re.sub(r"\\[\\$%#&_{}]", "", latex)
    assert not set(bare) & set("$%#<>")
    assert bare.count("{") == bare.count("}")
    assert "\\N" not in bare


def test_a_name_that_starts_with_a_digit_does_not_read_as_a_factor():
    w = Value(2.0, label="0.weight")
    assert r"\texttt{0.weight}" in ag.explain(w * w).latex
