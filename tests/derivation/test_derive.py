"""`derive` finds the short gradient, every line of it is true, and its op is f at any size."""

import copy
import functools
import math
import re

import formulas
import numpy as np
import pytest
import sympy
from formulas import EXAMPLES, T, W, X, Z, t, y, z
from numpy.testing import assert_allclose

import autograd as ag
from autograd.derivation import algebra
from autograd.derivation.python import Python

# From the literature, or derived by hand.
EXPECTED = {
    "sigmoid": "g·σ·(1 − σ)",
    "sigmoid_by_steps": "g·σ·(1 − σ)",
    "binary": "p − t",
    "binary_mean": "(σ − t) / N",
    "squared": "σ·(σ − t)·(1 − σ)",
    "squared_by_steps": "p·(p − t)·(1 − p)",
    "softmax": "q·(g − Σ(g·q))",
    "softmax_shifted": "q·(g − Σⱼ(g·q))",
    "log_softmax": "g − q·Σg",
    "log_of_softmax": "g − q·Σⱼ g",
    "soft_targets": "q·Σt − t",
    "soft_targets_in_logs": "q·Σⱼ t − t",
    "label": "q − 1(y, j)",
    "labels": "q − 1(y, j)",
    "linear_labels": "Xᵀ @ (probs − 1(y, j)) / N",
    "linear_one_hot": "Xᵀ @ (q − 1(y, j)) / N",
    "layer_norm": "(g − meanⱼ(g) − y·meanⱼ(g·y)) / s",
    "layer_norm_in_one_line": "(g − meanⱼ(g) − y·meanⱼ(g·y)) / s",
    "batch_norm": "inverse·(g − meanᵢ(g) − y·meanᵢ(g·y))",
    "batch_norm_by_moments": "r·(g − meanᵢ(g) − y·meanᵢ(g·y))",
    "rms_norm": "(g − y·meanⱼ(g·y)) / s",
    "rms_norm_by_scale": "scale·(g − y·mean(g·y))",
    "silu": "g·σ·(1 + z·(1 − σ))",
    "silu_as_quotient": "g·σ·(1 + z·(1 − σ))",
    "focal": "−(1 − p)^gamma·(1 − p·(1 + gamma·log(p)))",
    "focal_for_classes": "(q − 1(y, j))·(1 − p)·(1 − p·(1 + 2·log(p)))",
    "entropy": "−q·(H + log(q))",
    "entropy_in_logs": "−g·q·(log_q + y)",
    "cosine": "(b_hat − L·a_hat) / s",
    "cosine_of_rows": "g·(v − u·y) / s",
}
each_example = pytest.mark.parametrize("name", EXAMPLES)


@functools.cache
def derived(name):
    f, args = EXAMPLES[name]
    return ag.derive(f, *args)


def result(derivation):
    return derivation.text.partition("Result\n")[2].splitlines()[0].partition(" = ")[2]


def resized(args, rng):
    """Other numbers, with each length n of the example changed to 2n + 1."""
    for x in args:
        shape = [2 * n + 1 for n in np.shape(x)]
        if np.asarray(x).dtype.kind == "i":
            yield rng.integers(3, size=shape) if shape else 2
        else:
            yield rng.uniform(0.1, 0.9, shape) if shape else rng.uniform(0.1, 0.9)


def value_and_gradients(f, args):
    nodes = [ag.Tensor(x) if np.asarray(x).dtype.kind == "f" else x for x in args]
    out = f(*nodes)
    out.backward(np.random.default_rng(1).uniform(0.5, 1.5, out.shape))
    leaves = [x for x in nodes if isinstance(x, ag.Tensor)]
    return out, [out.data, *(np.zeros(x.shape) if x.grad is None else x.grad for x in leaves)]


def assert_same_function(op, f, args):
    (node, ours), (_, theirs) = (value_and_gradients(each, args) for each in (op, f))
    assert all(source is None or source.op is None for source in node.record.sources)
    for a, b in zip(ours, theirs, strict=True):
        assert_allclose(a, b, rtol=1e-9, atol=1e-12, strict=True)


def pasted(derivation, **variables):
    exec(derivation.code, variables)
    return next(x for name, x in variables.items() if name.endswith("_op"))


def assert_every_line_is_true(derivation):
    """Runs each side of each printed equality as Python, on the numbers of the checked call."""
    forward = derivation._forward
    symbols, python = forward.symbols, Python(forward)
    known = {"np": np, "ag": ag} | {n.name: size for size, n in symbols.sizes.items()}
    known |= {x.name: value for x, value in zip(forward.inputs, forward.run.values, strict=True)}
    aliases = {}

    def evaluate(x):
        code = python(x.xreplace(aliases))
        return eval(code, known | python.hidden)

    def define(symbol, value):
        aliases[symbol] = sympy.Symbol(f"line{len(aliases)}")
        symbols.shapes[aliases[symbol]] = symbols.shape(symbol)
        sizes = [evaluate(n) for n in symbols.shape(symbol)]
        known[aliases[symbol].name] = value + np.zeros(sizes)

    for symbol, definition in forward.definitions.items():
        known[python(symbol)] = evaluate(definition) + np.zeros(
            [evaluate(n) for n in symbols.shape(symbol)]
        )
    g = symbols.upstream(forward.output.expr)
    known[g.name] = np.random.default_rng(0).normal(size=[evaluate(n) for n in symbols.shape(g)])
    (backward,) = derivation._gradients.values()
    assert backward.chain
    for (name, *sides), _, used in (*backward.factors, *backward.chain):
        define(name, evaluate(sides[-1]))
        for side in sides[:-1]:
            pair = np.broadcast_arrays(evaluate(side), evaluate(sides[-1]))
            assert_allclose(*pair, rtol=1e-9, atol=1e-9, err_msg=str(name))
        for identity in used:
            left, right = identity.reason or identity[:2]
            where = 1 if identity.only is None else evaluate(identity.only)
            assert_allclose(where * (evaluate(left) - evaluate(right)), 0, atol=1e-9)


@each_example
def test_the_short_form(name):
    assert result(derived(name)) == EXPECTED[name]
    assert derived(name).short


@each_example
def test_every_line_is_true(name):
    assert_every_line_is_true(derived(name))


@each_example
def test_the_op_and_its_code_are_f_at_another_size(name, monkeypatch):
    f, args = EXAMPLES[name]
    args = list(resized(args, np.random.default_rng(0)))
    assert "vjp" not in derived(name).code and "Take care" not in derived(name).code
    monkeypatch.setattr(derived(name).op, "chain_rule", None)  # it has to use the formula
    assert_same_function(derived(name).op, f, args)
    assert_same_function(pasted(derived(name)), f, args)


def test_the_whole_derivation_of_the_binary_loss():
    assert derived("binary").text == (
        "Forward\n"
        "  p = 1 / (1 + exp(−z))   (the sigmoid)\n"
        "  L = −t·log(p) − (1 − t)·log(1 − p)\n\n"
        "Local derivatives\n"
        "  ∂p/∂z = p·exp(−z) / (1 + exp(−z)) = p·(1 − p)   "
        "(using 1 − p = exp(−z) / (1 + exp(−z)))\n\n"
        "Chain rule\n"
        "  ∂L/∂p = (1 − t) / (1 − p) − t / p = (p − t) / (p·(1 − p))\n"
        "  ∂L/∂z = ∂L/∂p·∂p/∂z = ((p − t) / (p·(1 − p)))·(p·(1 − p)) = p − t   "
        "(p·(1 − p) cancels)\n\n"
        "Result\n"
        "  ∂L/∂z = p − t"
    )
    assert "using Σⱼ y = 0" in derived("layer_norm").text
    assert r"\frac{\partial L}{\partial z} &= p - t" in derived("binary")._repr_latex_()


def test_the_formula_is_in_plain_symbols():
    sigma, target, logit, count = sympy.symbols("σ t z N")
    assert derived("binary_mean").formula == (sigma - target) / count
    assert derived("binary_mean").definitions[sigma] == 1 / (1 + sympy.exp(-logit))
    both = ag.derive(lambda a, b: a * b**2, 1.0, 2, argnums=(0, -1))
    a, b = sympy.symbols("a b")
    assert both.formula == (b**2, 2 * a * b)


def test_the_op_keeps_its_digits_where_the_textbook_form_breaks():
    assert ag.value_and_grad(derived("binary").op)(800.0, 0.0) == (800.0, 1.0)
    logits = np.array([[1000.0, 0.0], [0.0, -1000.0]])
    value, gradient = ag.value_and_grad(derived("labels").op)(logits, np.array([1, 1]))
    assert value == 2000 and gradient.tolist() == [[1, -1], [1, -1]]


def test_the_op_serves_every_reader():
    op, f = derived("layer_norm").op, formulas.layer_norm
    assert ag.gradcheck(op, Z, order=2).ok and ag.compare(op, f, Z).ok
    compiled = ag.jit(ag.grad(lambda x: (op(x) * T).sum()))
    for x in (Z, 2 * Z + T):
        assert_allclose(compiled(x), ag.grad(lambda x: (f(x) * T).sum())(x), atol=1e-12)
    assert op(Z.astype(np.float32)).dtype == np.float32


SIZES = {
    "len": lambda x, w: (x * w).sum() / len(x),
    "size": lambda x, w: ag.exp(x * w / x.size).sum(0),
    "root": lambda x, w: ag.tanh(x @ w / math.sqrt(x.shape[1])),
    "less one": lambda x, w: ((x - w) ** 2).sum() / (2 * (len(x) - 1)),
    "log": lambda x, w: (x * w).sum() / np.log(len(w)),
    "no simple function": lambda x, w: (x * w).sum() * math.sin(len(x)),
    "a half": lambda x, w: (x * w).sum() / (1 + len(x) // 2),
    "capped": lambda x, w: (x * w).sum() / min(len(x), 5),
    "by cases": lambda x, w: (x * w).sum() / (1 if len(x) != 6 else 2),
    "a loop": lambda x, w: sum(ag.exp(row) @ w for row in x),
    "a mask": lambda x, w: (np.tri(*x.shape) * x**2).sum() + w.sum(),
    "a slice": lambda x, w: ((x[1:] - x[:-1]) ** 2 * w).mean(),
    "the last": lambda x, w: (x * w).sum(1)[-1] ** 2,
}


@pytest.mark.parametrize("name", SIZES)
@pytest.mark.parametrize("shape", [(3, 3), (1, 3), (4, 2)])
def test_no_size_is_frozen(name, shape):
    if shape[0] == 1 and name in ("less one", "a slice"):
        shape = 2, 3
    rng = np.random.default_rng(0)
    op = ag.derive(SIZES[name], rng.normal(size=shape), rng.normal(size=shape[1])).op
    assert_same_function(op, SIZES[name], (rng.normal(size=(6, 5)), rng.normal(size=5)))


def test_other_shapes_than_the_examples():
    assert_same_function(pasted(derived("binary")), formulas.binary, (Z, T[0]))
    assert_same_function(derived("binary_mean").op, formulas.binary_mean, (Z, T))
    assert_same_function(derived("soft_targets").op, formulas.soft_targets, (z, 0.5))
    with pytest.raises(ValueError, match=re.escape("derived for z of shape (N,), t of shape (N,)")):
        pasted(derived("soft_targets"))(Z, T)

    assert_same_function(
        ag.derive(lambda x, w: x - x + w, z, z).op, lambda x, w: x - x + w, (Z, T[0])
    )

    def shared_out(x):
        return x * x / np.size(x)

    assert_same_function(ag.derive(shared_out, 2.0).op, shared_out, (Z,))


def test_targets_and_labels_as_people_hold_them():
    op, whole = pasted(derived("binary_mean")), np.array([1, 0, 0, 1])
    for targets in (whole, whole.astype(np.uint8), whole.astype(bool), whole.tolist()):
        assert_allclose(ag.grad(op)(z, targets), (ag.sigmoid(z) - whole) / 4)
    assert_same_function(
        ag.derive(formulas.binary_mean, [0, 1, 2, 3], whole).op, formulas.binary_mean, (z, t)
    )
    with pytest.raises(ValueError, match="label 3 at position 1 is out of range"):
        pasted(derived("labels"))(Z, [0, 3, 1, 1])
    with pytest.raises(IndexError):
        derived("labels").op(Z, [0, 3, 1, 1])
    assert_same_function(derived("labels").op, formulas.labels, (Z, np.array([0, -1, 1, 1])))
    assert result(ag.derive(formulas.label, z, -1)) == "q − 1(y, j)"
    op = ag.derive(ag.cross_entropy, Z, y).op
    for targets in (np.array([0, -100, 1, 1]), T):
        assert_same_function(op, ag.cross_entropy, (Z, targets))


def test_variables_from_around_f_keep_their_names_and_are_read_on_each_call():
    inputs, targets, decay = X, t, 0.1

    def loss(w):
        p = 1 / (1 + np.exp(-(inputs @ w)))
        return -np.mean(targets * np.log(p) + (1 - targets) * np.log(1 - p)) + decay * (w @ w) / 2

    derivation = ag.derive(loss, W[:, 0])
    assert result(derivation) == "w·decay + inputsᵀ @ (p − targets) / N"
    assert_same_function(pasted(derivation, inputs=inputs, targets=targets), loss, [W[:, 1]])
    compiled = ag.jit(ag.grad(derivation.op))
    compiled(W[:, 1])
    inputs, targets, decay = 2 * X[:3], t[:3], 0.3
    assert_same_function(derivation.op, loss, [W[:, 1]])
    assert_allclose(compiled(W[:, 1]), ag.grad(loss)(W[:, 1]))


def test_the_op_is_never_stale():
    power, activation, settings = 2, ag.tanh, {"rate": 2.0}

    def helper(x):
        return activation(x) ** power

    functions = [lambda x: helper(x).sum() / math.sqrt(power), lambda x: x * x * settings["rate"]]
    ops = [ag.derive(f, z).op for f in functions]
    compiled = ag.jit(lambda x: ops[0](x))
    for change in ((2, ag.tanh, 2.0), (3, ag.tanh, 1.0), (3, ag.sin, 5.0)):
        power, activation, settings["rate"] = change
        for op, f in zip(ops, functions, strict=True):
            assert_same_function(op, f, [z])
        assert_allclose(compiled(z), functions[0](z))


def test_the_op_follows_f_in_each_type():
    def f(x, mask):
        return (x * mask / (x * x + np.finfo(x.dtype).eps)).sum()

    x, mask = np.float32([1e-4, 2e-4, 1]), np.array([True, True, False])
    out = ag.derive(f, z, z > 0).op(x, mask)
    assert out.dtype == np.float32 and out == pytest.approx(f(x, mask), rel=1e-6)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, m: (x * x)[m].mean(),
        lambda x, m: -ag.log(ag.softmax(x)[x.argmax()]),
        lambda x, m: (x * x)[x > 0].sum() / int(m.sum()),
        lambda x, m: (x + (np.floor(x) - x).detach()) ** 2 / np.count_nonzero(m),
    ],
)
def test_masks_and_plain_results(f):
    assert_same_function(ag.derive(f, z, t > 0.3).op, f, (T[:, 0] * 3, np.array([True, False] * 2)))


def test_a_constant_stays_one_in_the_second_derivative():
    def f(x):
        return (x * x / x.data.max()).sum()

    assert_allclose(ag.hessian(ag.derive(f, t).op)(t), 2 * np.eye(4) / t.max(), atol=1e-14)
    assert "vjp" not in ag.derive(ag.composed.softmax, Z).code


def test_a_tracked_node_from_outside_never_loses_its_gradient_silently():
    scale = ag.Value(2.0)
    derivation = ag.derive(lambda x: scale * x**2, 3.0)
    assert result(derivation) == "2·x·scale"
    with pytest.raises(TypeError, match="not one of its inputs"):
        derivation.op(ag.Value(3.0))


KINKS = {
    "where(|p − t| > 1, sign(p − t), p − t) / N": lambda p, t: ag.where(
        abs(p - t) <= 1, (p - t) ** 2 / 2, abs(p - t) - 0.5
    ).mean(),
    "σ − t": lambda z, t: (ag.relu(z) - z * t + ag.log1p(ag.exp(-abs(z)))).sum(),
    "(σ − t) / N": ag.composed.binary_cross_entropy_with_logits,
    "g·t·1(x > 0) / (2·√x)": lambda x, t: t * ag.where(x > 0, ag.sqrt(x), 0.0),
    "g·sign(t)²": lambda x, t: x * np.sign(t) ** 2,
}


@pytest.mark.parametrize("expected", KINKS)
def test_kinks_are_taken_case_by_case(expected):
    derivation = ag.derive(KINKS[expected], z, t)
    assert result(derivation) == expected
    assert_same_function(derivation.op, KINKS[expected], ([-3.0, 0.2, 2.5], [0.0, 1.0, 0.5]))


@pytest.mark.parametrize("form", [ag.fused, ag.composed])
def test_the_engines_own_functions(form):
    assert result(ag.derive(form.cross_entropy, Z, y)) == "(q − 1(y, j)) / N"
    assert result(ag.derive(form.softmax, z)) == "q·(g − Σ(g·q))"
    assert result(ag.derive(form.logsumexp, z)) == "q"


def test_a_compiled_function_and_a_copied_op():
    derivation = ag.derive(ag.jit(formulas.binary), 0.3, 1.0)
    assert result(derivation) == "p − t"
    assert_same_function(copy.deepcopy(derivation.op), formulas.binary, (z, t))


def test_a_gradient_that_cancels_altogether():
    assert ag.derive(lambda x: (x - 0.1 / len(x) * 10 * x.sum(0)).sum(), Z).formula == 0


def test_a_branch_is_named_and_the_op_takes_both():
    def f(x):
        return x * x if x > 1 else ag.exp(x)

    derivation = ag.derive(f, 2.0)
    assert "this holds only where x > 1" in derivation.text
    assert ag.grad(derivation.op)(0.0) == 1 and ag.grad(pasted(derivation, f=f))(3.0) == 6


def test_what_has_no_short_form_says_so():
    def rosenbrock(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    cube = ag.custom_op(lambda x: x**3, lambda g, out, x: 3 * g * x * x, name="cube")
    for f in (rosenbrock, lambda x: cube(x).sum(), lambda x: (x * x.detach())[1:].sum()):
        derivation = ag.derive(f, z)
        assert not derivation.short and "this is the plain chain rule" in derivation.text
        assert_same_function(derivation.op, f, [np.arange(7.0)])


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (ag.norm, [0.0, 0.0]),
        (ag.log1p, [1e-20, 1.0]),
        (ag.expm1, [1e-20, 1.0]),
        (ag.log_sigmoid, [60.0, -800.0]),
        (ag.layer_norm, [1e200, -2e200, 3e200]),
        (lambda p: -ag.xlogy(p, p)[1:].sum() - ag.xlogy(p.detach(), p).sum(), [0.0, 0.5, 0.5]),
        (lambda z: ag.cross_entropy(z, 1.0 * (np.arange(len(z)) == 1)), [0.0, 1.0, -np.inf]),
    ],
)
def test_the_op_is_as_accurate_as_a_careful_f(f, x):
    (_, ours), (_, theirs) = (value_and_gradients(each, [x]) for each in (ag.derive(f, t).op, f))
    for a, b in zip(ours, theirs, strict=True):
        assert_allclose(a, b, rtol=1e-12)


def test_a_masked_class_with_no_target():
    derivation = ag.derive(ag.cross_entropy, z, t)
    assert_same_function(derivation.op, ag.cross_entropy, ([0, 1, -np.inf], [0.5, 0.5, 0]))
    assert "Take care" in derivation.code and "vjp" not in derivation.code


def test_the_op_takes_keywords_and_other_kinds_of_mask():
    op = derived("layer_norm").op
    assert_allclose(op(x=Z, eps=1.0), formulas.layer_norm(Z, eps=1.0))
    weighted = ag.derive(lambda x, m: x * x * m, z, z > 0)
    assert weighted.op(np.ones(2), np.array([2, 0])).tolist() == [2, 0]
    with pytest.raises(ValueError, match="derived for"):
        pasted(weighted)(np.ones(2), np.array([2, 0]))


def test_a_wrong_formula_is_not_returned(monkeypatch):
    monkeypatch.setattr(
        algebra.Algebra, "_arranged", lambda self, x: x * sympy.Rational(1000001, 1000000)
    )
    with pytest.raises(ValueError, match="exact arithmetic"):
        ag.derive(formulas.binary, 0.3, 1.0)


def test_limits(monkeypatch):
    with pytest.raises(ValueError, match="more than 1,000 steps"):
        ag.derive(lambda x: sum(ag.sin(x * k) for k in range(10**9)), 0.5)
    with pytest.raises(ValueError, match="smaller example"):
        ag.derive(lambda x: (x[1:] ** 2).sum(), np.ones(100_000))
    assert result(ag.derive(lambda x: (x**2).mean(), np.ones(100_000))) == "2·x / N"
    monkeypatch.setattr(algebra, "MAX_SECONDS", -1)
    with pytest.raises(ValueError, match="gave up"):
        ag.derive(formulas.binary, 0.3, 1.0)


@pytest.mark.parametrize(
    ("f", "args", "message"),
    [
        (lambda x: math.exp(x), [1.0], "ag.exp or np.exp for math.exp"),
        (lambda x: (x, x), [1.0], "one number or one array, got tuple"),
        (lambda x: None, [1.0], "one number or one array, got NoneType"),
        (lambda x, mode: x, [1.0, "mean"], "functools.partial"),
        (lambda x: x.sum(), [[]], "x is empty"),
        (lambda x: ag.log(x), [-1.0], "NaN for this example"),
        (lambda x: (x * np.random.rand(4)).sum(), [z], "random numbers"),
        (lambda: 1.0, [], "argnums is 0, but f was given 0 arguments"),
        (3.0, [1.0], "expected a function"),
    ],
)
def test_bad_input(f, args, message):
    with pytest.raises((TypeError, ValueError), match=re.escape(message)):
        ag.derive(f, *args)


def test_names_stay_text_and_never_clash():
    odd = ag.Tensor([1.0, 2.0], requires_grad=False, label='$\\x{"}\n')
    holder = [odd]
    derivation = ag.derive(lambda x: (holder[0] * x**2).sum(), [1.0, 3.0])
    assert r"\$\backslash" in derivation.latex and "\\x" not in derivation.code

    def f(g, N, forward):
        sigma = ag.exp(g)
        out = sigma * ag.sigmoid(N * forward)
        return out.mean()

    assert_same_function(pasted(ag.derive(f, z, t, z)), f, (t[:3], z[:3], t[1:]))


def random_formula(rng):
    """A few lines on a matrix x and a vector w, as source, so that its variables have names."""
    unary = [
        "ag.exp({} / 3)", "ag.tanh({})", "1 / (1 + ag.exp(-{}))", "ag.sqrt(1 + {} ** 2)",
        "ag.log(2 + ag.sin({}))", "ag.relu({})", "abs({})", "{} ** 2", "(1 - {})", "0.3 * {}",
        "{} / len(x)", "ag.softmax({} + x)", "({} * x).sum(0)", "({} + x).mean(1)[:, None]",
        "({} - x).max(1, keepdims=True)", "({} * x).mean()", "(({} * x) @ w)[:, None]",
        "({} + x).T.sum(1)", "({} * x).var(-1, keepdims=True)",
    ]  # fmt: skip
    binary = ["{} + {}", "{} - {}", "{} * {}", "{} / (1 + {} ** 2)", "ag.maximum({}, {} + 0.1)"]
    names, lines = ["x", "w"], []
    for k in range(rng.integers(2, 7)):
        template = rng.choice(unary if rng.random() < 0.6 else binary)
        code = template.format(names[-1] if k else "x", rng.choice(names))
        if rng.random() < 0.6:
            lines.append(f"v{k} = {code}")
        names.append(f"v{k}" if lines and lines[-1].startswith(f"v{k}") else f"({code})")
    return "\n    ".join(["def f(x, w):", *lines, f"return {names[-1]}"])


@pytest.mark.parametrize("seed", [*range(12), 444, 508, 586])
def test_random_formulas(seed):
    rng, variables = np.random.default_rng(seed), {"ag": ag}
    exec(random_formula(rng), variables)
    derivation = ag.derive(variables["f"], Z, Z[0] / 2)
    assert_every_line_is_true(derivation)
    assert_same_function(
        derivation.op, variables["f"], (rng.normal(size=(5, 7)), rng.normal(size=7))
    )
